"""LaTeX and SymPy, built from our own trees. No text is ever parsed as code."""

import operator
from typing import Any

from nullcline.errors import NullclineError
from nullcline.language.evaluation import OPERATORS
from nullcline.language.tree import (
    INCREASE,
    Apply,
    Equation,
    Name,
    fold,
    leaves,
    only,
)
from nullcline.language.typesetting import LATEX
from nullcline.models.base import Model

_OPERATORS = OPERATORS | {"^": operator.pow}
_SYMPY_NAMES = {"ln": "log", "abs": "Abs", "min": "Min", "max": "Max"}


def latex(model: Model) -> str:
    """An `aligned` environment with a line for each statement."""
    pieces = (LATEX.pieces(each) for each in model.statements(digits=6))
    lines = ["  " + "".join([first, " &", *rest]) for first, *rest in pieces]
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}\n"


def sympy_equations(model: Model) -> list[Any]:
    """The rates, and the columns that are functions of the states, with the fitted values."""
    import sympy

    if (system := model.ode_system) is None or model.has_network:
        raise NullclineError(
            "SymPy takes ordinary equations that hold no network. Export this model to python."
        )
    t = sympy.Symbol("t")
    known: dict[str, Any] = {Name(name).label: t for name in system.time_names}
    known |= {
        Name(n).label: sympy.Float(v) for n, v in zip(system.parameters, model.theta, strict=True)
    }
    known |= {Name(name).label: sympy.Function(name)(t) for name in system.inputs}

    def moving(name: Name) -> Any:
        return sympy.Function(name.name)(t).diff(t, name.primes)

    def number(value: float) -> Any:
        # Beyond this a float no longer holds every whole number.
        whole = value.is_integer() and value < 1e15
        return sympy.Integer(int(value)) if whole else sympy.Float(value)

    def applied(part: Apply, arguments: list[Any]) -> Any:
        operation = part.operation
        if operation == "log10":
            return sympy.log(arguments[0], 10)
        if operation == INCREASE:
            return sympy.Function(INCREASE)(*arguments)
        if operation in _OPERATORS:
            return _OPERATORS[operation](*arguments)
        return getattr(sympy, _SYMPY_NAMES.get(operation, operation))(*arguments)

    known |= {name.label: moving(name) for name in system.state_names}
    for label, expression in system.definitions.items():
        if label in system.driven:
            known["dW"] = moving(Name(f"W{system.driven.index(label) + 1}", 1))
        known[label] = fold(expression, leaves(number, lambda name: known[name.label]), applied)
    targets = [each.target for each in only(Equation, system.statements)]
    shown = [name for name in targets if name.primes or name.name in system.outputs]
    sides = [(name, known[name.label]) for name in shown]
    # A stated column is given by its centre, unless it is a state or a definition itself.
    stated = [(Name(c), known[n.label]) for c, n in system.observed if c in system.measurements]
    sides += [(name, value) for name, value in stated if name.label not in known]
    return [sympy.Eq(moving(name), value, evaluate=False) for name, value in sides]


def sympy_source(model: Model) -> str:
    """Python source that builds the list `equations` in SymPy."""
    import sympy

    lines = "".join(f"    {sympy.srepr(each)},\n" for each in sympy_equations(model))
    return f"from sympy import *\n\nequations = [\n{lines}]\n"
