"""Trees as text that parses back to the same tree."""

import math
import re
from collections.abc import Iterable

from nullcline.language.tree import (
    AT,
    Apply,
    Bound,
    Equation,
    Expression,
    Guess,
    Name,
    Number,
    Relation,
    Statement,
    apply,
    number,
    rewrite,
)

PLAIN_NAME = r"[^\W\d]\w*"
QUOTED_NAME = r"`(?:[^`]|``)+`"
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "neg": 3, "^": 4}


def quote(name: str) -> str:
    return name if re.fullmatch(PLAIN_NAME, name) else "`" + name.replace("`", "``") + "`"


def unquoted(texts: Iterable[str]) -> tuple[str, ...]:
    """Printed expressions as names for a reader, without their backticks.

    All stay as they are if two would become the same, as a*b and `a*b` would.
    """
    texts = tuple(texts)
    plain = tuple(
        re.sub(QUOTED_NAME, lambda name: name[0][1:-1].replace("``", "`"), text) for text in texts
    )
    return plain if len(set(plain)) == len(set(texts)) else texts


def show_statements(statements: Iterable[Statement]) -> str:
    return "\n".join(map(_show_statement, statements))


def show(expression: Expression, least: int = 0) -> str:
    """An expression, in brackets if it binds less tightly than `least`."""
    if isinstance(expression, Number):
        return _show_number(expression.value)
    if isinstance(expression, Name):
        return quote(expression.name) + "'" * expression.primes
    operation, arguments = expression.operation, expression.arguments
    if operation == AT:
        return f"{show(arguments[0])}({', '.join(map(show, arguments[1:]))})"
    if operation not in _BINDING:
        return f"{operation}({', '.join(map(show, arguments))})"
    binding = _BINDING[operation]
    if operation == "neg":
        text = "-" + show(arguments[0], binding)
    elif operation == "^":
        text = f"{show(arguments[0], binding + 1)}^{show(arguments[1], binding - 1)}"
    else:
        sign = f" {operation} " if binding == 1 else operation
        text = show(arguments[0], binding) + sign + show(arguments[1], binding + 1)
    return f"({text})" if binding < least else text


def with_values(expression: Expression, values: dict[Name, float]) -> Expression:
    """Numbers in place of names, with each term's sign moved to its front."""

    def change(part: Expression) -> Expression:
        if isinstance(part, Name):
            return number(values[part]) if part in values else part
        if (
            isinstance(part, Apply)
            and part.operation in ("*", "/")
            and part.arguments[0] == Number(1)
        ):
            return part.arguments[1] if part.operation == "*" else part
        if isinstance(part, Apply) and part.operation == "+":
            flipped = _without_minus(part.arguments[1])
            return part if flipped is None else apply("-", part.arguments[0], flipped)
        return part

    return rewrite(expression, change)


def _without_minus(term: Expression) -> Expression | None:
    """A product without its leading minus sign, if it has one."""
    if not isinstance(term, Apply) or term.operation not in ("neg", "*", "/"):
        return None
    if term.operation == "neg":
        return term.arguments[0]
    first = _without_minus(term.arguments[0])
    if first == Number(1) and term.operation == "*":
        return term.arguments[1]
    return None if first is None else apply(term.operation, first, term.arguments[1])


def _show_statement(statement: Statement) -> str:
    if isinstance(statement, Relation):
        return f" {statement.sign} ".join(map(show, statement.sides))
    target = show(statement.target)
    if isinstance(statement, Equation):
        return f"{target} = {show(statement.value)}"
    if isinstance(statement, Guess):
        return f"{target} ~ {_show_number(statement.value)}"
    if isinstance(statement, Bound):
        low = f"{_show_number(statement.low)} < " if math.isfinite(statement.low) else ""
        high = f" < {_show_number(statement.high)}" if math.isfinite(statement.high) else ""
        return low + target + high
    time = "start" if statement.time is None else _show_number(statement.time)
    return f"{target}({time}) = {show(statement.value)}"


def _show_number(value: float) -> str:
    return min(repr(float(value)).removesuffix(".0"), _scientific(value), key=len)


def _scientific(value: float) -> str:
    """The shortest exact form with an exponent, for numbers too long to read without one."""
    if abs(value) < 1e7:
        return repr(float(value))
    return next(text for digits in range(17) if float(text := f"{value:.{digits}e}") == value)
