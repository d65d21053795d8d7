"""A Python module that needs NumPy alone, and SciPy to simulate through events and switches.

A user's name enters it only as a quoted string, or cut down to ASCII letters and digits.
"""

from functools import singledispatch
from importlib import metadata
from pprint import pformat
from typing import Any

import numpy as np

from nullcline.errors import NullclineError
from nullcline.models.base import Model
from nullcline.models.contractive import ContractiveNetwork
from nullcline.models.custom import CustomField
from nullcline.models.dead_times import DeadTimes
from nullcline.models.diffeomorphic import DiffeomorphicNetwork
from nullcline.models.equations import Equations
from nullcline.models.field import FieldNetwork, SplineField
from nullcline.models.gaussian_process import KernelField, StableKernelField
from nullcline.models.hamiltonian import HamiltonianNetwork
from nullcline.models.lamperti import Conjugated
from nullcline.models.lyapunov import LEAST
from nullcline.models.markov import MarkovGrid
from nullcline.models.mixture import GaussianMixture
from nullcline.models.network import ScaledNetwork
from nullcline.models.noisy import Noisy
from nullcline.models.stable import StableNetwork, positive_definite
from nullcline.output.export import sources
from nullcline.output.export.delays import with_dead_times
from nullcline.output.export.equations import equation_parts
from nullcline.output.export.gaussian_process import process_parts, stable_process_parts
from nullcline.output.export.sources import Parts
from nullcline.output.export.transitions import lamperti_parts, mixture_parts

_SPLINE = '''
def field(*point):
    """The STATES at one point, given in the order of COORDINATES."""
    values = COEFFICIENTS
    for knots, z in zip(KNOTS, point):
        z = np.clip(z, knots[0], np.nextafter(knots[-1], knots[0]))
        basis = 1.0 * ((knots[:-1] <= z) & (z < knots[1:]))
        for degree in range(1, np.sum(knots == knots[0])):
            spans = knots[degree:] - knots[:-degree]
            rising = (z - knots[:-degree]) / np.where(spans > 0, spans, np.inf)
            basis = rising[:-1] * basis[:-1] + (1 - rising[1:]) * basis[1:]
        values = np.tensordot(values, basis, (1, 0))
    return values
'''


def numpy_module(model: Model) -> str:
    """The source of the module."""
    constants, functions = parts(model)
    names = {"STATES": model.states, "INPUTS": model.inputs, "OUTPUTS": model.outputs}
    lines = [f"{name} = {_literal(value)}" for name, value in (names | constants).items()]
    version = metadata.version("nullcline")
    heading = f'"""A model of the kind {model.kind}, exported by nullcline {version}."""'
    top = "\n\n".join([heading, "import numpy as np", "\n".join(lines)])
    return "\n\n\n".join([top, *(each.strip() for each in functions)]) + "\n"


@singledispatch
def parts(model: Model) -> Parts:
    """The module's constants, and the source of its functions. Each kind registers its own."""
    raise model.lacks("a form in NumPy")


@parts.register
def _custom(model: CustomField) -> Parts:
    raise NullclineError(
        "Your own module cannot be written out as NumPy code. fit.model.module is that module, "
        "with the fitted weights."
    )


@parts.register
def _noisy(model: Noisy) -> Parts:
    constants, functions = parts(model.drift)
    return constants | {"VARIANCES": model.shares * model.units}, [*functions, sources.NOISE]


@parts.register
def _lamperti(model: Conjugated) -> Parts:
    return lamperti_parts(model, parts(model.conjugacy.model.drift))


@parts.register
def _dead_times(model: DeadTimes) -> Parts:
    constants, functions = parts(model.undelayed)
    return with_dead_times(model, (constants | {"DEAD_TIMES": model.delays()}, functions))


@parts.register
def _network(model: ScaledNetwork) -> Parts:
    linear, weights = np.split(model.theta, [len(model.linear)])
    constants = {"CENTRE": model.centre, "SIZE": model.size, "SPEED": model.speed}
    constants |= {"LINEAR": model.linear.layers(linear), "LAYERS": model.net.layers(weights)}
    functions = [sources.HELD, *sources.network(model.net.activation)]
    if model.interval:
        return constants | {"STEP": model.interval}, [*functions, sources.MAP]
    return constants | {"SEES_TIME": model.sees_time}, [*functions, sources.NEURAL]


@parts.register
def _field(model: FieldNetwork) -> Parts:
    coefficients, weights = np.split(model.theta, [len(model.parameter_names)])
    return {
        "MIDDLE": model.middle,
        "HALF": model.half,
        "CENTRE": model.centre,
        "SIZE": model.size,
        "PERIODIC": model.periodic,
        "COORDINATES": model.system.coordinates,
        "LAYERS": model.net.layers(weights),
        "PARAMETERS": dict(zip(model.parameter_names, coefficients.tolist(), strict=True)),
    }, [*sources.network("tanh"), sources.FIELD]


@parts.register
def _spline_field(model: SplineField) -> Parts:
    return {
        "COORDINATES": model.system.coordinates,
        "EQUATIONS": model.text(),
        "PARAMETERS": dict(zip(model.parameter_names, model.theta.tolist(), strict=True)),
        "KNOTS": list(model.spline.knots),
        "COEFFICIENTS": model.spline.coefficients,
    }, [_SPLINE]


@parts.register
def _markov(model: MarkovGrid) -> Parts:
    jumps = {"SOURCES": model.sources, "TARGETS": model.targets, "CHANCES": model.theta}
    return {"LAG": model.lag, "CENTRES": model.centres, **jumps}, [sources.MARKOV]


@parts.register
def _hamiltonian(model: HamiltonianNetwork) -> Parts:
    friction, quadratic, *weights = model.pieces()
    form = np.zeros((len(model.size) + 1,) * 2)
    form[tuple(model.products.T)] = quadratic
    return {
        "CENTRE": model.centre,
        "SIZE": model.size,
        "ORIGIN": model.origin,
        "UNIT": np.asarray(model.unit),
        "POSITIONS": np.array(model.positions),
        "MOMENTA": np.array(model.momenta),
        "FRICTION": friction if model.friction else 0.0,
        "FORM": (form + form.T) / 2,
        "SEEN": [np.array(seen) for seen, _ in model.parts],
        "NETS": [net.layers(own) for (_, net), own in zip(model.parts, weights, strict=True)],
    }, [sources.HELD, *sources.network(model.activation), sources.HAMILTONIAN]


@parts.register
def _stable(model: StableNetwork) -> Parts:
    equilibrium, factor, ridges, constant, weights = model.pieces()
    factor, (first, last) = factor.reshape(len(equilibrium), -1), model.ridges.layers(ridges)
    return {
        "EQUILIBRIUM": equilibrium,
        "SIZE": model.size,
        "SPEED": np.asarray(model.speed),
        "LEAST": LEAST,
        "BOWL": positive_definite(factor),
        "RIDGES": first,
        "HEIGHTS": last[0, :-1] ** 2,
        "CONSTANT": constant,
        "LAYERS": model.net.layers(weights),
    }, [*sources.network(model.activation), sources.STABLE]


@parts.register
def _contractive(model: ContractiveNetwork) -> Parts:
    (constants, functions), size = _network(model), len(model.states)
    (linear,), pace = constants["LINEAR"], model.speed / model.size[:size]
    damping = model.pace * model.damping() / pace[:, None] * np.eye(*linear.shape)
    guarantee = {"METRIC": model.metric, "RATE": model.contraction_rate}
    return constants | {"LINEAR": [linear - damping]} | guarantee, functions


@parts.register
def _diffeomorphic(model: DiffeomorphicNetwork) -> Parts:
    directions, biases, moves = model.units()
    return {
        "EQUILIBRIUM": model.pieces()[0],
        "SIZE": model.size,
        "MATRIX": model.matrix,
        "DIRECTIONS": directions,
        "BIASES": biases,
        "MOVES": moves,
    }, [sources.activation(model.activation), sources.DIFFEOMORPHIC]


parts.register(Equations, equation_parts)
parts.register(GaussianMixture, mixture_parts)
parts.register(KernelField, process_parts)
parts.register(StableKernelField, stable_process_parts)


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return "[\n" + "".join(f"{_literal(each)},\n" for each in value) + "]"
    if isinstance(value, np.ndarray):
        return f"np.array({pformat(value.tolist(), width=100, compact=True)})"
    return ascii(value)
