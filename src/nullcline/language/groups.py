"""Parameters that differ between runs or subjects: freely, or as draws from a population.

A drawn parameter becomes a definition, in the population's parameters and in independent standard
normal draws. So the spreads and correlations are ordinary parameters of the equations.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import ClassVar, Self

from nullcline.errors import listed, suggest
from nullcline.language.parser import mistake
from nullcline.language.tree import (
    Apply,
    Bound,
    Equation,
    Expression,
    Name,
    Number,
    Phrase,
    Rewriting,
    Statement,
    apply,
    only,
    total,
)

# At ±1 the factor of the correlations would have no slope.
_MOST_CORRELATION = 0.9999


@dataclass(frozen=True)
class Grouped(Statement):
    """A parameter that has a value of its own for each value of the column."""

    in_model: ClassVar[bool] = True
    target: Name
    column: Name

    @property
    def phrases(self) -> tuple[Phrase, ...]:
        return ("", self.target), ("by", self.column)


@dataclass(frozen=True)
class Drawn(Statement):
    """A parameter that is drawn once for each value of the column."""

    in_model: ClassVar[bool] = True
    target: Name
    # A call of normal or lognormal.
    distribution: Apply
    column: Name

    @property
    def phrases(self) -> tuple[Phrase, ...]:
        return ("", self.target), ("~", self.distribution), ("by", self.column)

    @property
    def values(self) -> tuple[Expression, ...]:
        return self.distribution.arguments

    def rewritten(self, change: Rewriting) -> Self:
        changed = replace(self.distribution, arguments=tuple(map(change, self.values)))
        return replace(self, distribution=changed)

    @property
    def draw(self) -> Name:
        """Its standard normal draw, which is zero for the typical subject."""
        return Name(f"draw of {self.target.name}")


@dataclass(frozen=True)
class Correlated(Statement):
    """Drawn parameters, each pair of which has a fitted correlation."""

    in_model: ClassVar[bool] = True
    targets: tuple[Name, ...]

    @property
    def phrases(self) -> tuple[Phrase, ...]:
        return tuple(("," if at else "correlated", name) for at, name in enumerate(self.targets))

    def correlation(self, first: int, second: int) -> Name:
        """The parameter for two of them."""
        return Name(f"corr({self.targets[first].name}, {self.targets[second].name})")

    @property
    def correlations(self) -> list[Name]:
        """All of those."""
        count = len(self.targets)
        return [
            self.correlation(first, second) for second in range(count) for first in range(second)
        ]


def label_number(column: str) -> str:
    """The descriptor that numbers each row's label in that column from 1, as `Roles` has it."""
    return f"by {column}: number"


def as_definitions(text: str, statements: Sequence[Statement]) -> list[Statement]:
    """The statements with equations in place of the draws from a population."""
    drawn = only(Drawn, statements)
    for each in drawn:
        if each.distribution.operation not in ("normal", "lognormal"):
            raise mistake(text, each.distribution.at, "a population is normal or lognormal.")
        if each.target.primes:
            raise mistake(text, each.target.at, "only a parameter is drawn from a population.")
        if each.column != drawn[0].column:
            message = (
                f"all draws must be by one column, and the first are by {drawn[0].column.name}."
            )
            raise mistake(text, each.column.at, message)
    draws = {each.target: each.draw for each in drawn}
    scores: dict[Name, Expression] = {}
    factors: list[Statement] = []
    for block in only(Correlated, statements):
        _check_block(text, block, draws, scores)
        factors += _cholesky(block)
        for row, name in enumerate(block.targets):
            own = enumerate(block.targets[: row + 1])
            scores[name] = total([apply("*", _entry(block, row, at), draws[n]) for at, n in own])

    def defined(each: Statement) -> Statement:
        if not isinstance(each, Drawn):
            return each
        centre, sd = each.values
        deviation = apply("*", sd, scores.get(each.target, each.draw))
        if each.distribution.operation == "normal":
            return Equation(each.target, apply("+", centre, deviation))
        return Equation(each.target, apply("*", centre, apply("exp", deviation)))

    return [*map(defined, statements), *factors]


def spread_power(drawn: Drawn) -> tuple[str, int]:
    """The name that is its whole sd or variance, or else ""; and the power of that which is the
    variance."""
    sd = drawn.values[1]
    whole, power = (sd.arguments[0], 1) if sd.operation == "sqrt" else (sd, 2)
    return next((name.name for name in only(Name, [whole])), ""), power


def implied_bounds(statements: Sequence[Statement], parameters: Collection[str]) -> Iterator[Bound]:
    """Of each correlation, and of each parameter that is a whole sd, variance or median."""
    found = [
        Bound(name, -_MOST_CORRELATION, _MOST_CORRELATION)
        for block in only(Correlated, statements)
        for name in block.correlations
    ]
    for each in only(Drawn, statements):
        centre = each.values[:1] if each.distribution.operation == "lognormal" else ()
        positive = *centre, Name(spread_power(each)[0])
        found += [Bound(name, 0.0, math.inf) for name in only(Name, positive)]
    return (each for each in found if each.target in map(Name, parameters))


def _check_block(text: str, block: Correlated, draws: Collection[Name], taken: Collection) -> None:
    known = [name.name for name in draws]
    for at, name in enumerate(block.targets):
        if name not in draws:
            hint = suggest(name.name, known) or f" Those that are: {listed(known) or 'none'}."
            raise mistake(text, name.at, f"{name.label} is not drawn from a population.{hint}")
        if name in (*taken, *block.targets[:at]):
            message = f"{name.label} is listed twice; name all that are correlated in one line."
            raise mistake(text, name.at, message)
    if len(block.targets) < 2:
        raise mistake(text, block.targets[0].at, "list two or more, as in correlated CL, V.")


def _entry(block: Correlated, row: int, column: int) -> Name:
    return Name(f"factor of {block.targets[row].name} on {block.targets[column].name}")


def _cholesky(block: Correlated) -> Iterator[Equation]:
    """The entries of L, where L·Lᵀ is the matrix of the correlations."""
    entry = partial(_entry, block)
    for row in range(len(block.targets)):
        for column in range(row + 1):
            whole: Expression = Number(1.0) if row == column else block.correlation(column, row)
            taken = [apply("*", entry(row, at), entry(column, at)) for at in range(column)]
            left = reduce(partial(apply, "-"), taken, whole)
            # A negative power is undefined where the correlations are impossible; a root is zero.
            root = apply("*", left, apply("^", left, apply("neg", Number(0.5))))
            value = root if row == column else apply("/", left, entry(column, column))
            yield Equation(entry(row, column), value)
