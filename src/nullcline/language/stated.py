"""What `name ~ distribution(...)` states: how a column is measured, or a parameter's prior."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from nullcline.language.parser import mistake
from nullcline.language.tree import (
    DISTRIBUTIONS,
    INCREASE,
    Distributed,
    Expression,
    Name,
    Start,
    apply,
    calls,
    names,
)

COUNTS = ("poisson", "negbin", "binomial")
# Arguments with no meaning at zero or below.
_POSITIVE = ("median", "sd", "scale", "df", "size")


class Measurement(NamedTuple):
    """How a column is measured. Each argument is the name of a definition."""

    distribution: str
    arguments: tuple[Name, ...]
    # Whether its scatter has parameters of its own.
    fitted_noise: bool = False

    @classmethod
    def of(cls, statement: Distributed) -> "Measurement":
        """With a name for each argument that no equation would choose."""
        kind = statement.value.operation
        label = statement.target.label
        return cls(kind, tuple(Name(f"{label} ~ {role}") for role in DISTRIBUTIONS[kind]))

    @property
    def roles(self) -> tuple[str, ...]:
        """What each argument is called."""
        return DISTRIBUTIONS[self.distribution]

    @property
    def location(self) -> Name:
        """The argument that follows the system. The others describe the scatter about it."""
        return self.arguments[1 if self.distribution == "binomial" else 0]

    @property
    def centre(self) -> Expression:
        """The model's value of the column."""
        return apply("*", *self.arguments) if self.distribution == "binomial" else self.location


class Prior(NamedTuple):
    """A parameter's distribution, whose first argument is its centre."""

    distribution: str
    arguments: tuple[float, ...]


def centre_name(target: Name) -> Name:
    """The definition that holds the model's value of a column that is stated with ~."""
    return Name(f"{target.label} ~")


def requirement(role: str, values: Any) -> tuple[str, Any]:
    """What an argument must be, in words; and which of the values are."""
    if role in _POSITIVE:
        return "positive", np.isfinite(values) & (values > 0)
    if role == "p":
        return "between 0 and 1", (values >= 0) & (values <= 1)
    if role == "n":
        return "a whole number", (values >= 0) & (values == np.round(values))
    return "finite", np.isfinite(values)


def holding_increase(
    text: str, definitions: dict[str, Expression], rates: Iterable[str], starts: Iterable[Start]
) -> set[str]:
    """The definitions that hold an increase(...). It is refused where there is no row before."""
    holding: set[str] = set()

    def place(expression: Expression) -> int | None:
        direct = [call.at for call in calls(INCREASE, expression)]
        return min(direct + [n.at for n in names(expression) if n.label in holding], default=None)

    for label, expression in definitions.items():
        if place(expression) is not None:
            holding.add(label)
    for call in calls(INCREASE, *definitions.values()):
        if (at := place(call.arguments[0])) is not None:
            raise mistake(text, at, "one increase(...) cannot stand inside another.")
    for expression in [*(definitions[rate] for rate in rates), *(each.value for each in starts)]:
        if (at := place(expression)) is not None:
            message = "increase(...) belongs in how a column is measured, not in a rate or a start."
            raise mistake(text, at, message)
    return holding
