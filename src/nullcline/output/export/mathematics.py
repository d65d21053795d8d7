"""LaTeX and SymPy, built from our own trees. No text is ever parsed as code."""

import operator
from typing import Any

from nullcline.errors import NullclineError
from nullcline.language.tree import Apply, Equation, Name, Number, Relation, Start, fold
from nullcline.language.typesetting import LATEX
from nullcline.models.base import Model

_OPERATORS: dict[str, Any] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "neg": operator.neg,
}
_SYMPY_NAMES = {"ln": "log", "abs": "Abs", "min": "Min", "max": "Max"}


def statements_of(model: Model, digits: int) -> list[Equation | Start | Relation]:
    """Its equations, starts and relations, without bounds or guesses."""
    found = model.statements(digits)
    return [each for each in found if isinstance(each, Equation | Start | Relation)]


def latex(model: Model) -> str:
    """An `aligned` environment with a line for each statement."""
    pieces = (LATEX.pieces(each) for each in statements_of(model, digits=6))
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

    def leaf(expression: Number | Name) -> Any:
        if isinstance(expression, Number):
            whole = expression.value.is_integer() and expression.value < 1e15
            return sympy.Integer(int(expression.value)) if whole else sympy.Float(expression.value)
        return known[expression.label]

    def applied(part: Apply, arguments: list[Any]) -> Any:
        operation = part.operation
        if operation == "log10":
            return sympy.log(arguments[0], 10)
        return (
            _OPERATORS.get(operation) or getattr(sympy, _SYMPY_NAMES.get(operation, operation))
        )(*arguments)

    known |= {name.label: moving(name) for name in system.state_names}
    for label, expression in system.definitions.items():
        if label in system.driven:
            known["dW"] = moving(Name(f"W{system.driven.index(label) + 1}", 1))
        known[label] = fold(expression, leaf, applied)
    targets = [each.target for each in system.statements if isinstance(each, Equation)]
    shown = [name for name in targets if name.primes or name.name in system.outputs]
    return [sympy.Eq(moving(name), known[name.label], evaluate=False) for name in shown]


def sympy_source(model: Model) -> str:
    """Python source that builds the list `equations` in SymPy."""
    import sympy

    lines = "".join(f"    {sympy.srepr(each)},\n" for each in sympy_equations(model))
    return f"from sympy import *\n\nequations = [\n{lines}]\n"
