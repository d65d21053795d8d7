"""A Python module that needs NumPy alone.

A user's name enters it only as a quoted string, or cut down to ASCII letters and digits.
"""

import keyword
import re
from dataclasses import replace
from functools import singledispatch
from importlib import metadata
from pprint import pformat
from typing import Any

import numpy as np

from nullcline.errors import NullclineError
from nullcline.language.evaluation import NUMPY_NAMES
from nullcline.language.printer import show
from nullcline.language.tree import INCREASE, NET, Apply, Expression, Name, Number, rewrite, walk
from nullcline.models.base import Model
from nullcline.models.custom import CustomField
from nullcline.models.equations import Equations
from nullcline.models.field import FieldNetwork
from nullcline.models.hamiltonian import HamiltonianNetwork
from nullcline.models.markov import MarkovGrid
from nullcline.models.network import ScaledNetwork
from nullcline.models.noisy import Noisy
from nullcline.models.stable import LEAST, StableNetwork
from nullcline.output.export import sources

_NUMPY_NAMES = NUMPY_NAMES | {name: "arc" + name[1:] for name in ("asin", "acos", "atan", "atan2")}
# The names that the function `evaluate` uses for itself.
_RESERVED = ("t", "np", "float", "state", "inputs", "noises", "power", "net", "PARAMETERS")
# Python compiles by recursion, and takes 200 nested brackets. Longer expressions are cut up.
_MOST_PARTS = 190
Parts = tuple[dict[str, Any], list[str]]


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
        "BOWL": factor.T @ factor + LEAST * np.eye(len(equilibrium)),
        "RIDGES": first,
        "HEIGHTS": last[0, :-1] ** 2,
        "CONSTANT": constant,
        "LAYERS": model.net.layers(weights),
    }, [*sources.network(model.activation), sources.STABLE]


@parts.register
def _equations(model: Equations) -> Parts:
    system, places = model.system, [call.at for call in model.system.nets]
    totals = [call.at for call in system.increases]
    identifiers = {Name(name).label: "t" for name in system.time_names}

    def named(label: str) -> str:
        if label not in identifiers:
            word = re.sub("[^A-Za-z0-9]+", "_", label.replace("'", " dot")).strip("_")
            word = word if word[:1].isalpha() else f"v_{word}"
            while keyword.iskeyword(word) or word in (*_RESERVED, INCREASE, *identifiers.values()):
                word += "_"
            identifiers[label] = word
        return identifiers[label]

    def python(part: Expression) -> Expression:
        if not isinstance(part, Apply):
            return Name(named(part.label)) if part.label else part
        last = part.arguments[-1]
        if part.operation == NET:
            return Apply("net", (Number(places.index(part.at)), *part.arguments))
        if part.operation == INCREASE:
            return Apply(INCREASE, (Number(totals.index(part.at)), last))
        if part.operation == "sqrt":
            return Apply("power", (last, Number(0.5)))
        if part.operation == "^":
            whole = last.constant is not None and last.constant.is_integer()
            return part if whole else replace(part, operation="power")
        if part.operation in ("+", "-", "*", "/", "neg"):
            return part
        return replace(part, operation="np." + _NUMPY_NAMES.get(part.operation, part.operation))

    def assign(name: str, value: Expression) -> Name:
        lines.append(f"{name} = {show(value).replace('^', '**')}")
        return Name(name)

    def shortened(part: Expression) -> Expression:
        part = python(part)
        return assign(f"_{len(lines)}", part) if len(list(walk(part))) > _MOST_PARTS else part

    lines = [f"{named(label)} = state[{at}]" for at, label in enumerate(system.states)]
    lines += [f"{named(Name(n).label)} = inputs[{at}]" for at, n in enumerate(model.inputs)]
    usual = zip(system.descriptors, model.usual, strict=True)
    lines += [f"{named(Name(n).label)} = {value!r}" for n, value in usual]
    lines += [f"{named(Name(n).label)} = PARAMETERS[{n!a}]" for n in system.parameters]
    for label, expression in system.definitions.items():
        if label in system.driven:
            lines.append(f"{named('dW')} = noises[{system.driven.index(label)}]")
        assign(named(label), rewrite(expression, shortened))
    rates = ", ".join(named(name.label) for name in system.rate_names)
    columns = ", ".join(named(name.label) for _, name in system.observed)
    lines.append(f"return np.array([{rates}], float), np.array([{columns}], float)")
    extra = ", increase=lambda index, total: np.nan" if totals else ""
    own = f"def evaluate(t, state, inputs, noises{extra}):\n"
    own += '    """The rates, and the measured columns."""\n'
    constants: dict[str, Any] = {"NOISES": len(system.driven)}
    constants["PARAMETERS"] = dict(zip(system.parameters, model.theta.tolist(), strict=False))
    functions = [own + "".join(f"    {line}\n" for line in lines), sources.EQUATIONS, sources.HELD]
    functions.insert(2, sources.OBSERVE_INCREASE if totals else sources.OBSERVE)
    if model.nets:
        constants["NETS"] = [net.layers(model.theta[weights]) for net, weights in model.nets]
        constants["SCALINGS"] = list(model.net_scaling)
        functions += [*sources.network("tanh"), sources.NET]
    if model.is_stochastic:
        functions.append(sources.DIFFUSION)
    if "power(" in functions[0]:
        functions.append(sources.POWER)
    return constants, functions


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return "[\n" + "".join(f"{_literal(each)},\n" for each in value) + "]"
    if isinstance(value, np.ndarray):
        return f"np.array({pformat(value.tolist(), width=100, compact=True)})"
    return ascii(value)
