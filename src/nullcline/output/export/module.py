"""A Python module that needs NumPy alone.

A user's name enters it only as a quoted string, or cut down to ASCII letters and digits.
"""

import keyword
import re
from dataclasses import replace
from importlib import metadata
from pprint import pformat
from typing import Any

import numpy as np

from nullcline.language.printer import show
from nullcline.language.tree import NET, Apply, Expression, Name, Number, rewrite, walk
from nullcline.models.base import Model
from nullcline.models.equations import Equations
from nullcline.models.field import FieldNetwork
from nullcline.models.hamiltonian import HamiltonianNetwork
from nullcline.models.markov import MarkovGrid
from nullcline.models.network import FlowMap, ScaledNetwork
from nullcline.models.noisy import Noisy
from nullcline.models.perceptron import Perceptron
from nullcline.models.stable import LEAST, StableNetwork
from nullcline.output.export import sources

_NUMPY_NAMES = {
    **{name: "arc" + name[1:] for name in ("asin", "acos", "atan", "atan2")},
    "ln": "log",
    "min": "minimum",
    "max": "maximum",
}
_RESERVED = {"t", "np", "state", "inputs", "kicks", "power", "net", "network", "held", "evaluate"}
# Python compiles by recursion, and takes 200 nested brackets. Longer expressions are cut up.
_MOST_PARTS = 190
Parts = tuple[dict[str, Any], list[str]]


def numpy_module(model: Model) -> str:
    constants, functions = _parts(model)
    names = {"STATES": model.states, "INPUTS": model.inputs, "OUTPUTS": model.outputs}
    lines = [f"{name} = {_literal(value)}" for name, value in (names | constants).items()]
    version = metadata.version("nullcline")
    heading = f'"""A model of the kind {model.kind}, exported by nullcline {version}."""'
    top = "\n\n".join([heading, "import numpy as np", "\n".join(lines)])
    return "\n\n\n".join([top, *(each.strip() for each in functions)]) + "\n"


def _parts(model: Model) -> Parts:
    if isinstance(model, Equations):
        return _equations(model)
    if isinstance(model, Noisy):
        constants, functions = _parts(model.drift)
        return constants | {"VARIANCES": model.shares * model.units}, [*functions, sources.NOISE]
    if isinstance(model, ScaledNetwork):
        linear, weights = np.split(model.theta, [len(model.linear)])
        constants = {"CENTRE": model.centre, "SIZE": model.size, "SPEED": model.speed}
        constants |= {
            "LINEAR": _layers(model.linear, linear),
            "LAYERS": _layers(model.net, weights),
        }
        constants |= (
            {"STEP": model.step} if isinstance(model, FlowMap) else {"SEES_TIME": model.sees_time}
        )
        own = sources.MAP if isinstance(model, FlowMap) else sources.NEURAL
        return constants, [sources.HELD, *_network(model.net.activation), own]
    if isinstance(model, HamiltonianNetwork):
        return _hamiltonian(model), [sources.HELD, *_network(model.activation), sources.HAMILTONIAN]
    if isinstance(model, StableNetwork):
        return _stable(model), [*_network(model.activation), sources.STABLE]
    if isinstance(model, FieldNetwork):
        coefficients, weights = np.split(model.theta, [len(model.parameter_names)])
        constants = {
            name.upper(): getattr(model, name)
            for name in ("middle", "half", "centre", "size", "periodic")
        }
        constants |= {
            "COORDINATES": model.system.coordinates,
            "LAYERS": _layers(model.net, weights),
        }
        constants |= {
            "PARAMETERS": dict(zip(model.parameter_names, coefficients.tolist(), strict=True))
        }
        return constants, [*_network("tanh"), sources.FIELD]
    assert isinstance(model, MarkovGrid)
    constants = {
        name.upper(): getattr(model, name) for name in ("lag", "centres", "sources", "targets")
    }
    return constants | {"CHANCES": model.theta}, [sources.MARKOV]


def _network(activation: str) -> list[str]:
    return [sources.ACTIVATIONS[activation], sources.NETWORK]


def _layers(net: Perceptron, weights: np.ndarray) -> list[np.ndarray]:
    parts = np.split(
        np.asarray(weights), np.cumsum([rows * columns for rows, columns in net.shapes])
    )
    return [part.reshape(shape) for part, shape in zip(parts, net.shapes, strict=False)]


def _hamiltonian(model: HamiltonianNetwork) -> dict[str, Any]:
    counts = [
        len(model.parameter_names),
        len(model.products),
        *(len(net) for _, net in model.parts),
    ]
    friction, quadratic, *weights = np.split(model.theta, np.cumsum(counts)[:-1])
    form = np.zeros((len(model.size) + 1,) * 2)
    form[tuple(model.products.T)] = quadratic
    return {
        **{
            name.upper(): np.asarray(getattr(model, name))
            for name in ("centre", "size", "origin", "unit", "positions", "momenta")
        },
        "FRICTION": friction if model.friction else 0.0,
        "FORM": (form + form.T) / 2,
        "SEEN": [np.array(seen) for seen, _ in model.parts],
        "NETS": [_layers(net, own) for (_, net), own in zip(model.parts, weights, strict=True)],
    }


def _stable(model: StableNetwork) -> dict[str, Any]:
    rest, root, ridges, constant, weights = map(np.asarray, model.pieces())
    first, last = _layers(model.ridges, ridges)
    root = root.reshape(len(rest), -1)
    return {
        "EQUILIBRIUM": rest,
        "SIZE": model.size,
        "PACE": np.asarray(model.pace),
        "LEAST": LEAST,
        "BOWL": root.T @ root + LEAST * np.eye(len(rest)),
        "RIDGES": first,
        "HEIGHTS": last[0, :-1] ** 2,
        "CONSTANT": constant,
        "LAYERS": _layers(model.net, weights),
    }


def _equations(model: Equations) -> Parts:
    system, places = model.system, [call.at for call in model.system.nets]
    identifiers = {Name(name).label: "t" for name in system.time_names}

    def named(label: str) -> str:
        if label not in identifiers:
            word = re.sub("[^A-Za-z0-9]+", "_", label.replace("'", " dot")).strip("_")
            word = word if word[:1].isalpha() else f"v_{word}"
            while keyword.iskeyword(word) or word in (
                *_RESERVED,
                "PARAMETERS",
                *identifiers.values(),
            ):
                word += "_"
            identifiers[label] = word
        return identifiers[label]

    def python(part: Expression) -> Expression:
        if not isinstance(part, Apply):
            return Name(named(part.label)) if isinstance(part, Name) else part
        last = part.arguments[-1]
        if part.operation == NET:
            return Apply("net", (Number(places.index(part.at)), *part.arguments))
        if part.operation == "sqrt":
            return Apply("power", (last, Number(0.5)))
        if part.operation == "^":
            return (
                part
                if isinstance(last, Number) and last.value.is_integer()
                else replace(part, operation="power")
            )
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
    lines += [f"{named(Name(n).label)} = inputs[{at}]" for at, n in enumerate(system.inputs)]
    lines += [f"{named(Name(n).label)} = PARAMETERS[{n!a}]" for n in system.parameters]
    for label, expression in system.definitions.items():
        if label in system.driven:
            lines.append(f"{named('dW')} = kicks[{system.driven.index(label)}]")
        assign(named(label), rewrite(expression, shortened))
    rates = ", ".join(named(Name(s.name, s.primes + 1).label) for s in system.state_names)
    columns = ", ".join(named(name.label) for _, name in system.observed)
    lines.append(f"return np.array([{rates}], float), np.array([{columns}], float)")
    own = 'def evaluate(t, state, inputs, kicks):\n    """The rates, and the measured columns."""\n'
    constants: dict[str, Any] = {"NOISES": len(system.driven)}
    constants["PARAMETERS"] = dict(zip(system.parameters, model.theta.tolist(), strict=False))
    functions = [own + "".join(f"    {line}\n" for line in lines), sources.EQUATIONS, sources.HELD]
    if model.nets:
        constants["NETS"] = [_layers(net, model.theta[weights]) for net, weights in model.nets]
        constants["SCALINGS"] = list(model.net_scaling)
        functions += [*_network("tanh"), sources.NET]
    return constants, functions + [sources.DIFFUSION] * model.is_stochastic + [sources.POWER] * (
        "power(" in functions[0]
    )


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return "[\n" + "".join(f"{_literal(each)},\n" for each in value) + "]"
    if isinstance(value, np.ndarray):
        return f"np.array({pformat(value.tolist(), width=100, compact=True)})"
    return ascii(value)
