"""Reactions, as terms of their species' rates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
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
    total,
)

# Each species, after its stoichiometric coefficient.
Side: TypeAlias = tuple[tuple[float, Name], ...]
# An empty side.
NOTHING = Number(0.0)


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

    @property
    def net(self) -> dict[Name, float]:
        """How much of each species it makes, less what it uses."""
        found: dict[Name, float] = {}
        for sign, side in ((-1, self.reactants), (1, self.products)):
            for amount, name in side:
                found[name] = found.get(name, 0.0) + sign * amount
        return found

    def rewritten(self, change: Rewriting) -> Self:
        return replace(self, rate=change(self.rate))


def _written(side: Side) -> Expression:
    terms = [_times(amount, name) for amount, name in side]
    return total(terms) if terms else NOTHING


def _times(amount: float, name: Name) -> Expression:
    return name if amount == 1 else apply("*", Number(amount), name)


def as_rates(text: str, statements: Sequence[Statement]) -> list[Statement]:
    """The statements with equations in place of the reactions. These add to a rate that is stated,
    and leave alone a species that is defined, as a reservoir is by a number."""
    stated = {each.target.name: each for each in only(Equation, statements)}
    # A name of the user's is written somewhere in the text.
    fluxes = (f"reaction {at}" for at in count(1) if f"reaction {at}" not in text)
    rates: dict[str, Equation] = {}
    # A species' name stands for its rate, in the place where it is first written.
    found: list[Statement | str] = []
    for each in statements:
        if not isinstance(each, Reaction):
            is_stated = isinstance(each, Equation) and each is stated[each.target.name]
            found.append(each.target.name if is_stated else each)  # type: ignore[attr-defined]
            continue
        flux = Name(next(fluxes))
        found.append(Equation(flux, each.rate))
        for name, amount in each.net.items():
            own = rates.get(name.name) or stated.get(name.name)
            if name.primes or (own and own.target.primes > 1):
                raise mistake(text, name.at, "a species has a rate of the first order.")
            if own is None or own.target.primes:
                before = Number(0.0) if own is None else own.value
                rates[name.name] = Equation(replace(name, primes=1), _added(before, amount, flux))
                found.append(name.name)
    waiting = stated | rates
    placed = (waiting.pop(each, None) if isinstance(each, str) else each for each in found)
    return [each for each in placed if each is not None]


def _added(before: Expression, amount: float, flux: Name) -> Expression:
    term = _times(abs(amount), flux)
    if amount and before == Number(0.0):
        return term if amount > 0 else apply("neg", term)
    return apply("+" if amount > 0 else "-", before, term) if amount else before
