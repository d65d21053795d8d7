"""What an exported module holds for the delays of its model."""

from nullcline.models.base import Model
from nullcline.output.export.sources import Parts

_DEAD_TIMES = '''
def dead_times():
    """How late each of the DELAYED acts."""
    return DEAD_TIMES
'''
_HELD = '''
def held(inputs, t):
    """What the equations see: {seen}

    Inputs that are a function of time are asked for earlier times too, even before the start.
    """
    if isinstance(inputs, (np.ndarray, tuple)) and np.size(inputs) == {count}:
        return np.ravel(inputs).astype(float)
    late = zip(DELAYED, dead_times())
    earlier = [present(inputs, t - delay)[INPUTS.index(name)] for name, delay in late]
    return np.array({values})
'''
_METHOD_OF_STEPS = '''
def rhs(t, state, inputs=(), past=None):
    """The rates of the STATES. `past` is a function that gives them at an earlier time."""
    if past is None:
        raise ValueError("A state is delayed, so rhs needs past=. To solve it, call simulate.")
    late = zip(DELAYED_STATES, delays())
    earlier = [past(t - delay)[at] if delay else state[at] for at, delay in late]
    return evaluate(t, np.asarray(state, float), held(inputs, t), [], earlier=np.array(earlier))[0]


def simulate(start, times, inputs=()):
    """A dict of arrays: "t", the STATES and the OUTPUTS, by the method of steps.

    `start` is a list or a dict of the STATES, which have been so until the first of the `times`; or
    a function that gives that list at any time up to then.
    """
    from bisect import bisect_left

    from scipy import integrate

    times = np.asarray(times, float)
    if not (len(times) and np.isfinite(times).all() and (np.diff(times) >= 0).all()):
        raise ValueError("The times must rise, with none blank.")
    if hasattr(start, "keys"):
        start = [start[name] for name in STATES]
    ends, paths = [times[0]], [start if callable(start) else lambda t: np.array(start, float)]
    given = (lambda t: inputs(max(t, times[0]))) if callable(inputs) else inputs

    def past(t):
        return np.asarray(paths[min(bisect_left(ends, t), len(ends) - 1)](t), float)

    first = past(times[0])
    longest = min([*delays()[delays() > 0], np.ptp(times) or 1.0])
    solver = integrate.RK45(
        lambda t, state: rhs(t, state, given, past),
        times[0],
        first,
        times[-1],
        max_step=longest,
        rtol=1e-10,
        atol=1e-12 * (np.abs(first).max() or 1.0),
    )
    while solver.t < times[-1]:
        if solver.step() or not np.isfinite(solver.y).all():
            raise RuntimeError(f"The solution blows up, or is undefined, at t = {{solver.t:g}}.")
        ends.append(solver.t)
        paths.append(solver.dense_output())
    points = [(time, past(time)) for time in times]
    columns = [observe(*each, given{before}) for each, before in zip(points, [None, *points])]
    values = np.column_stack([times, [state for _, state in points], columns])
    return dict(zip(("t", *STATES, *OUTPUTS), values.T))
'''


def method_of_steps(has_increases: bool) -> str:
    """The source of `rhs` and `simulate`, where a state is delayed."""
    return _METHOD_OF_STEPS.format(before=", before" if has_increases else "")


def with_dead_times(model: Model, undelayed: Parts, dead_times: str = _DEAD_TIMES) -> Parts:
    """From the parts of its `undelayed` model, and the source of a function that gives them."""
    (constants, functions), count = undelayed, len(model.undelayed.inputs)
    seen, values = "each of the DELAYED inputs, at its earlier time.", "earlier"
    if count > len(model.delayed_inputs):
        seen, values = f"the INPUTS, and then {seen}", "[*present(inputs, t), *earlier]"
    functions = [each.replace("def held(", "def present(") for each in functions]
    delayed = tuple(model.inputs[at] for at in model.delayed_inputs)
    held = _HELD.format(seen=seen, count=count, values=values)
    return constants | {"DELAYED": delayed}, [*functions, dead_times, held]
