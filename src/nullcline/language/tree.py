"""What the parser builds. Equal trees mean the same; their place in the text does not count."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

# The allow-list: each function with the number of arguments it takes.
FUNCTIONS = {
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"), 1),
    **dict.fromkeys(("exp", "log", "ln", "log10", "sqrt", "abs", "sign"), 1),
    **dict.fromkeys(("min", "max", "atan2"), 2),
}
NET = "net"
# A field at a place, as in u(0, x). Its arguments are the name and then the coordinates.
AT = "at"


@dataclass(frozen=True)
class Number:
    """Never negative: a sign is an operation."""

    value: float


@dataclass(frozen=True)
class Name:
    name: str
    primes: int = 0
    at: int = field(default=0, compare=False)

    @property
    def label(self) -> str:
        """Unique: a column that is named x' is not the rate of x."""
        return (f"`{self.name}`" if "'" in self.name else self.name) + "'" * self.primes


@dataclass(frozen=True)
class Apply:
    """An operator (`+ - * / ^`, or `neg`) or a function, applied to arguments."""

    operation: str
    arguments: tuple["Expression", ...]
    # Tells one `net(...)` from another with the same arguments.
    at: int = field(default=0, compare=False)


Expression = Number | Name | Apply


@dataclass(frozen=True)
class Equation:
    """A rate if the target has primes; else a constant, a named expression or an observation."""

    target: Name
    value: Expression


@dataclass(frozen=True)
class Start:
    """A state's value at a time; None is the first row of each run."""

    target: Name
    time: float | None
    value: Expression


@dataclass(frozen=True)
class Bound:
    target: Name
    low: float
    high: float


@dataclass(frozen=True)
class Guess:
    target: Name
    value: float


@dataclass(frozen=True)
class Relation:
    """In the text of a field: expressions joined by "=", or by "<" in rising order."""

    sign: str
    sides: tuple[Expression, ...]
    at: int = field(default=0, compare=False)


Statement = Equation | Start | Bound | Guess | Relation


def apply(operation: str, *arguments: Expression) -> Apply:
    return Apply(operation, arguments)


def number(value: float) -> Expression:
    return apply("neg", Number(-float(value))) if value < 0 else Number(abs(float(value)))


def walk(expression: Expression) -> Iterator[Expression]:
    """Every part of an expression, from left to right."""
    yield expression
    if isinstance(expression, Apply):
        for argument in expression.arguments:
            yield from walk(argument)


def depth(expression: Expression) -> int:
    """Found level by level, so that it can measure a tree too deep to recurse into."""
    level, count = [expression], 0
    while level:
        level = [part for node in level if isinstance(node, Apply) for part in node.arguments]
        count += 1
    return count


def names(expression: Expression) -> list[Name]:
    return [part for part in walk(expression) if isinstance(part, Name)]


def rewrite(expression: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """Apply a change to every part, from the leaves up."""
    if isinstance(expression, Apply):
        arguments = tuple(rewrite(argument, change) for argument in expression.arguments)
        expression = replace(expression, arguments=arguments)
    return change(expression)
