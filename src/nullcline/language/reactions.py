"""Reactions, as terms of their species' rates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import ClassVar, Self, TypeAlias

from nullcline.language.parser import mistake
from nullcline.language.tree import (
    Equation,
    Expression,
    Name,
    Number,
    Phrase,
    Rewriting,
    Statement,
    apply,
    only,
)

# Each species, after its stoichiometric coefficient.
Side: TypeAlias = tuple[tuple[float, Name], ...]


@dataclass(frozen=True)
class Reaction(Statement):
    """Either side may be empty."""

    in_model: ClassVar[bool] = True
    reactants: Side
    products: Side
    rate: Expression

    @property
    def phrases(self) -> tuple[Phrase, ...]:
        return ("", _written(self.reactants)), ("->", _written(self.products)), (":", self.rate)

    @property
    def values(self) -> tuple[Expression, ...]:
        return (self.rate,)

    def rewritten(self, change: Rewriting) -> Self:
        return replace(self, rate=change(self.rate))


def _written(side: Side) -> Expression:
    terms = [_times(amount, name) for amount, name in side]
    return reduce(partial(apply, "+"), terms) if terms else Number(0.0)


def _times(amount: float, name: Name) -> Expression:
    return name if amount == 1 else apply("*", Number(amount), name)


def as_rates(text: str, statements: Sequence[Statement]) -> list[Statement]:
    """The statements with equations in place of the reactions. These add to a rate that is stated,
    and leave alone a species that is defined, as a reservoir is by a number."""
    stated = {each.target.name: each for each in only(Equation, statements)}
    found: list[Statement] = []
    rates: dict[str, Equation] = {}
    for number, reaction in enumerate(only(Reaction, statements), 1):
        flux, net = Name(f"reaction {number}"), dict[Name, float]()
        found.append(Equation(flux, reaction.rate))
        for sign, side in ((-1, reaction.reactants), (1, reaction.products)):
            for amount, name in side:
                net[name] = net.get(name, 0.0) + sign * amount
        for name, amount in net.items():
            own = rates.get(name.name) or stated.get(name.name)
            if name.primes or (own and own.target.primes > 1):
                raise mistake(text, name.at, "a species has a rate of the first order.")
            if own is None or own.target.primes:
                before = Number(0.0) if own is None else own.value
                rates[name.name] = Equation(replace(name, primes=1), _added(before, amount, flux))
    replaced = [stated[name] for name in rates if name in stated]
    others = [each for each in statements if not isinstance(each, Reaction)]
    return [*found, *rates.values(), *(e for e in others if not any(e is r for r in replaced))]


def _added(total: Expression, amount: float, flux: Name) -> Expression:
    term = _times(abs(amount), flux)
    if amount and total == Number(0.0):
        return term if amount > 0 else apply("neg", term)
    return apply("+" if amount > 0 else "-", total, term) if amount else total
