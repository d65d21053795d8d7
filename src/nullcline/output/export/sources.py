"""The functions that exported modules are made of."""

from typing import Any, TypeAlias

# A module's constants, and the source of its functions.
Parts: TypeAlias = tuple[dict[str, Any], list[str]]

_HELD = '''
def held(inputs, t):
    """Inputs are numbers in the order of INPUTS, a dict, or a function of time that gives those."""
    given = inputs(t) if callable(inputs) else inputs
    if hasattr(given, "keys"):
        given = [{} for name in INPUTS]
    values = np.atleast_1d(np.asarray(given, float))
    if len(values) != len(INPUTS):
        raise ValueError(f"Give the inputs {{INPUTS}}, as solve_ivp(..., args=(inputs,)).")
    return values
'''
HELD, HELD_WITH_TEXTS = _HELD.format("given[name]"), _HELD.format("cell(given, name)")
CELL = '''
def cell(row, name):
    """A number from a dict, or NaN if it is blank. One of the TEXTS is 1 if its column holds it."""
    column, text = (name, None) if name in row else TEXTS.get(name, (name, None))
    value = row[column]
    if value is None or str(value).strip() in ("", ".", "nan", "NA", "<NA>"):
        return np.nan
    if text is None:
        return float(value)
    return float(text == (" ".join(value.split()) if isinstance(value, str) else f"{value:.15g}"))
'''
_ACTIVATION = '''
def activation(z):
    """Its value and its slope."""
    value = {}
    return value, {}
'''
_ACTIVATIONS = {
    "tanh": _ACTIVATION.format("np.tanh(z)", "1 - value**2"),
    "elu": _ACTIVATION.format(
        "np.maximum(z, 0) + np.expm1(np.minimum(z, 0))", "np.minimum(value, 0) + 1"
    ),
    "relu": _ACTIVATION.format("np.maximum(z, 0)", "np.heaviside(z, 0)"),
    "sigmoid": _ACTIVATION.format("(1 + np.tanh(z / 2)) / 2", "value * (1 - value)"),
}
_NETWORK = '''
def network(layers, z):
    """Its value and its Jacobian. The last column of each layer is the bias."""
    jacobian = np.eye(len(z))
    for index, layer in enumerate(layers):
        if index:
            z, slope = activation(z)
            jacobian = slope[:, None] * jacobian
        z, jacobian = layer[:, :-1] @ z + layer[:, -1], layer[:, :-1] @ jacobian
    return z, jacobian
'''
EQUATIONS = '''
def rhs(t, state, inputs=()):
    """The rates of the STATES, for scipy.integrate.solve_ivp."""
    return evaluate(t, np.asarray(state, float), held(inputs, t), np.zeros(NOISES))[0]
'''
OBSERVE_INCREASE = '''
def observe(t, state, inputs=(), before=None):
    """The OUTPUTS. An increase is since `before`, a pair of a time and a state; or else NaN."""
    totals = {}

    def at(time, values, increase):
        given = np.asarray(values, float), held(inputs, time), np.zeros(NOISES)
        return evaluate(time, *given, increase)[1]

    if before is not None:
        at(*before, totals.setdefault)
    return at(t, state, lambda index, total: total - totals.get(index, np.nan))
'''
OBSERVE = '''
def observe(t, state, inputs=()):
    """The OUTPUTS."""
    return evaluate(t, np.asarray(state, float), held(inputs, t), np.zeros(NOISES))[1]
'''
DIFFUSION = '''
def diffusion(t, state, inputs=()):
    """G in the Ito equation d(state) = rhs dt + G dW."""
    given = t, np.asarray(state, float), held(inputs, t)
    driven = [evaluate(*given, unit)[0] for unit in np.eye(NOISES)]
    return np.transpose(driven - rhs(t, state, inputs))
'''
POWER = '''
def power(base, exponent):
    """A root is zero from zero down, so that a tank may empty."""
    if base > 0 or exponent == round(exponent):
        return np.float64(base) ** exponent
    return 0.0 if exponent > 0 else np.nan
'''
NET = """
def net(index, *arguments):
    centre, size = SCALINGS[index]
    return size[-1] * network(NETS[index], (np.array(arguments) - centre[:-1]) / size[:-1])[0][0]
"""
NEURAL = '''
def rhs(t, state, inputs=()):
    """The rates of the STATES, for scipy.integrate.solve_ivp."""
    z = (np.concatenate([state, held(inputs, t), [t] if SEES_TIME else []]) - CENTRE) / SIZE
    return SPEED * (network(LINEAR, z)[0] + network(LAYERS, z)[0])
'''
NOISE = '''
def diffusion(t, state, inputs=()):
    """G in the Ito equation d(state) = rhs dt + G dW."""
    powers = np.column_stack([np.ones(len(state)), np.maximum(state, 0), np.square(state)])
    return np.diag(np.sqrt(np.sum(VARIANCES * powers, axis=1)))
'''
MAP = '''
def advance(t, state, inputs=()):
    """The STATES one STEP later."""
    z = (np.concatenate([state, held(inputs, t), held(inputs, t + STEP)]) - CENTRE) / SIZE
    return state + STEP * SPEED * (network(LINEAR, z)[0] + network(LAYERS, z)[0])
'''
HAMILTONIAN = '''
def energy(t, state, inputs=()):
    """H, and its gradient in the states and the inputs."""
    where = np.concatenate([state, held(inputs, t)])
    factors = np.append((where - ORIGIN) / SIZE, 1)
    value, slope = factors @ FORM @ factors / 2, (FORM @ factors)[:-1]
    for seen, layers in zip(SEEN, NETS):
        own, jacobian = network(layers, ((where - CENTRE) / SIZE)[seen])
        value += own[0] - network(layers, ((ORIGIN - CENTRE) / SIZE)[seen])[0][0]
        slope[seen] += jacobian[0]
    return UNIT * value, UNIT * slope / SIZE


def rhs(t, state, inputs=()):
    """The rates of the STATES, for scipy.integrate.solve_ivp."""
    slope, rates = energy(t, state, inputs)[1], np.zeros(len(state))
    rates[POSITIONS] = slope[MOMENTA]
    rates[MOMENTA] = -slope[POSITIONS] - FRICTION * slope[MOMENTA]
    return rates
'''
STABLE = '''
def rhs(t, state, inputs=()):
    """The rates of the STATES, for scipy.integrate.solve_ivp. `slope` is the gradient of V."""
    z, directions, biases = (state - EQUILIBRIUM) / SIZE, RIDGES[:, :-1], RIDGES[:, -1]
    bends = (np.tanh((directions @ z + biases) / 2) - np.tanh(biases / 2)) / 2
    slope = BOWL @ z + (HEIGHTS * bends) @ directions
    matrix = (CONSTANT + network(LAYERS, z)[0]).reshape(len(z), -1)
    upper, lower = np.triu(matrix, 1), np.tril(matrix)
    return SPEED * SIZE * ((upper - upper.T - lower @ lower.T) @ slope - LEAST * slope)
'''
DIFFEOMORPHIC = '''
def forward(state):
    """The coordinates z in which z' = MATRIX @ z, and their Jacobian."""
    z, jacobian = (state - EQUILIBRIUM) / SIZE, np.diag(1 / SIZE)
    for direction, bias, move in zip(DIRECTIONS, BIASES, MOVES):
        value, slope = activation(direction @ z + bias)
        z = z + (value - activation(bias)[0]) * move
        jacobian = jacobian + slope * np.outer(move, direction @ jacobian)
    return z, jacobian


def rhs(t, state, inputs=()):
    """The rates of the STATES, for scipy.integrate.solve_ivp."""
    z, jacobian = forward(state)
    return np.linalg.solve(jacobian, MATRIX @ z)
'''
FIELD = '''
def field(*point):
    """The STATES at one point, given in the order of COORDINATES."""
    features = []
    for z, joined in zip((np.array(point) - MIDDLE) / HALF, PERIODIC):
        features += [np.sin(np.pi * z), np.cos(np.pi * z)] if joined else [z]
    return CENTRE + SIZE * network(LAYERS, np.array(features))[0]
'''
MARKOV = '''
def advance(shares):
    """The share in each box one LAG later. The boxes lie at CENTRES."""
    return np.bincount(TARGETS, CHANCES * np.asarray(shares)[SOURCES], len(CENTRES))
'''


def activation(name: str) -> str:
    """The function that gives an activation's value and slope."""
    return _ACTIVATIONS[name]


def network(name: str) -> list[str]:
    """The functions that evaluate a network with this activation."""
    return [activation(name), _NETWORK]
