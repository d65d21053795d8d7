"""Which methods suit which models and data. An impossible pairing is refused before any work."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from nullcline.choices import (
    METHODS,
    Adam,
    Auto,
    Conjugate,
    Continuous,
    Filter,
    Filtering,
    GaussNewton,
    Hamiltonian,
    Layers,
    Learned,
    Map,
    Markov,
    Method,
    MultiStep,
    Neural,
    Sparse,
    Stable,
    name_of,
)
from nullcline.data.arranging import Arranged
from nullcline.data.dataset import Roles
from nullcline.data.even_steps import common_step, first_off_grid
from nullcline.errors import NullclineError, listed, suggest
from nullcline.language.parser import NEEDS_SPACE
from nullcline.language.system import System
from nullcline.requests.markov import settled_markov
from nullcline.requests.options import Options

# Gauss-Newton holds a matrix with a row and a column for each weight.
MOST_ENGINE_WEIGHTS = 4000
MOST_WEIGHTS = 2_000_000
MOST_DRIVEN_STATES = 10
MOST_DRIVEN_WEIGHTS = 1000


def pair(
    model: Learned | System, options: Options, arranged: Arranged
) -> tuple[Learned | System, Method]:
    """The model and the method, with what was left to the data settled."""
    asked, hidden, noise = options.method, options.hidden or 0, options.noise
    method = METHODS[asked]() if isinstance(asked, str) else asked
    if isinstance(method, Continuous):
        raise NullclineError(f"The {name_of(method)} method is for fields. {NEEDS_SPACE}")
    if isinstance(model, Markov):
        _check_markov(options, arranged.data.roles)
        return settled_markov(model, arranged), GaussNewton()
    if options.stochastic or isinstance(method, Filtering) or getattr(model, "driven", None):
        _check_stochastic(model, method, options, arranged)
        return model, method or Filter()
    if isinstance(model, Auto) and isinstance(method, Adam):
        model = Neural()
    weights = _weights(model, hidden, arranged) if isinstance(model, Layers) else 0
    trainable = isinstance(model, Neural | Map) and not hidden
    if method is None:
        method = MultiStep() if weights > MOST_ENGINE_WEIGHTS and trainable else GaussNewton()
    if isinstance(method, Adam):
        _check_adam(model, method, hidden, noise)
    if weights > (most := MOST_WEIGHTS if isinstance(method, Adam) else MOST_ENGINE_WEIGHTS):
        other = " or the multi-step method," * (isinstance(method, GaussNewton) and trainable)
        raise NullclineError(
            f"This network has {weights:,} weights, and {name_of(method)} takes at most {most:,}. "
            f"Use a smaller width or depth,{other} or fewer states."
        )
    if isinstance(model, Map):
        model = _settled_map(model, method, hidden, arranged)
    if isinstance(model, Hamiltonian):
        model = _settled_hamiltonian(model, hidden, arranged.data.roles.outputs)
    if isinstance(model, Stable):
        _check_stable(model, hidden, arranged.data.roles)
    return model, method


def _check_markov(options: Options, roles: Roles) -> None:
    extras = {
        "inputs": roles.inputs,
        "hidden": options.hidden,
        "method": options.method,
        "noise": options.noise != "additive",
    }
    for name in filter(extras.get, extras):
        raise NullclineError(
            f"A Markov grid counts jumps between measured states, and takes no {name}. Drop it, or "
            "fit equations with stochastic=True."
        )


def _check_stochastic(
    model: Learned | System, method: Method | None, options: Options, arranged: Arranged
) -> None:
    if isinstance(model, System) and not model.driven:
        raise NullclineError("The equations have no noise that drives them. Add + s*dW to a rate.")
    if not isinstance(model, System | Auto | Sparse | Neural):
        raise NullclineError(
            f"Noise can drive sparse, neural and typed equations, not a {name_of(model)} model. "
            "Choose one of those, or the model markov."
        )
    if not isinstance(method, Filtering | None):
        raise NullclineError(
            f"The {name_of(method)} method is for systems that no noise drives. Drop it, or use "
            "filter or euler-maruyama."
        )
    if options.intervals == "profile":
        raise NullclineError("Profile intervals are for equations without dW. Drop intervals.")
    hidden = options.hidden or 0
    states = len(model.states) if isinstance(model, System) else len(arranged.data.scales) + hidden
    weights = _weights(model, hidden, arranged) if isinstance(model, Neural) else 0
    if states > MOST_DRIVEN_STATES or weights > MOST_DRIVEN_WEIGHTS:
        raise NullclineError(
            f"A system that noise drives may have {MOST_DRIVEN_STATES} states, and its network "
            f"{MOST_DRIVEN_WEIGHTS:,} weights; this has {states} and {weights:,}. Make it smaller."
        )


def _weights(model: Layers, hidden: int, arranged: Arranged) -> int:
    roles = arranged.data.roles
    states = len(roles.outputs) + hidden
    seen = states + len(roles.inputs) * (1 + isinstance(model, Map)) + getattr(model, "time", 0)
    ends = 1 if isinstance(model, Hamiltonian) else states ** (1 + isinstance(model, Stable))
    sizes = (seen, *model.layers(states), ends)
    return sum((before + 1) * after for before, after in pairwise(sizes))


def _check_adam(model: Learned | System, method: Adam, hidden: int, noise: str) -> None:
    name = name_of(method)
    kinds = (Neural,) if isinstance(method, Conjugate) else (Neural, Map)
    if not isinstance(model, kinds):
        given = "typed equations" if isinstance(model, System) else f"a {name_of(model)} model"
        raise NullclineError(
            f"The {name} method trains {' and '.join(name_of(kind()) for kind in kinds)} models, "
            f"not {given}. Drop the method, or choose the model neural."
        )
    if hidden:
        raise NullclineError(
            f"The {name} method starts from measured rows, so it cannot find hidden states. Drop "
            "hidden, or use gauss-newton."
        )
    if noise == "log":
        raise NullclineError(
            f"The {name} method lowers a distance, and has no log noise. Fit the logarithms of "
            "the columns, or use gauss-newton."
        )


def _settled_map(model: Map, method: Method, hidden: int, arranged: Arranged) -> Map:
    data = arranged.data
    if hidden:
        raise NullclineError("A map has no hidden states. Drop hidden, or use the model neural.")
    if isinstance(method, Adam) and (method.adjoint or method.solver != Adam.solver):
        raise NullclineError(
            "A map takes its steps with no solver and no adjoint. Drop them, or use the model "
            "neural."
        )
    step = model.step or common_step(data)
    if (row := first_off_grid(data, step)) is not None:
        raise NullclineError(
            f"A map needs rows that are whole steps of {step:.6g} apart, but in "
            f"{arranged.run_names[data.run[row]]} time {data.times[row]:.6g} comes "
            f"{data.intervals[row]:.6g} after the row before. Use the model neural, which takes "
            "any times."
        )
    return replace(model, step=step)


def _settled_hamiltonian(model: Hamiltonian, hidden: int, states: tuple[str, ...]) -> Hamiltonian:
    """With every state named as a position or a momentum."""
    positions, momenta = list(model.positions), list(model.momenta)
    _check_states([*positions, *momenta], states)
    if positions or momenta:
        rest = [name for name in states if name not in positions + momenta]
        positions, momenta = positions or rest, momenta or rest
    else:
        half = len(states) if hidden else len(states) // 2
        positions, momenta = list(states[:half]), list(states[half:])
    if sorted(positions + momenta) != sorted(states) or len(momenta) not in (0, len(positions)):
        raise NullclineError(
            f"A Hamiltonian needs a momentum for each position, and so an even number of states; "
            f"of {listed(states)}, there would be {len(positions)} positions and {len(momenta)} "
            "momenta. Choose the states with --states, or pair them with --positions and "
            "--momenta. If only positions are measured, name them all with --positions."
        )
    if hidden not in (0, len(positions) - len(momenta)):
        raise NullclineError(
            "The hidden states of a Hamiltonian are its momenta, one for each position. Drop "
            "hidden, and name the measured positions with --positions."
        )
    return replace(model, positions=tuple(positions), momenta=tuple(momenta))


def _check_stable(model: Stable, hidden: int, roles: Roles) -> None:
    _check_states(model.equilibrium or (), roles.outputs)
    if hidden or roles.inputs:
        raise NullclineError(
            "A stable model has one fixed equilibrium among the measured states, so it takes no "
            "inputs and no hidden states. Drop them, or use the model neural."
        )


def _check_states(names: Iterable[str], states: tuple[str, ...]) -> None:
    for name in names:
        if name not in states:
            raise NullclineError(
                f"{name!r} is not a state; the states are {listed(states)}.{suggest(name, states)}"
            )
