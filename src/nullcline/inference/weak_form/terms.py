"""The library of terms for a field's equation."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import TypeAlias

from nullcline.language.field_system import MOST_ORDER, Orders

# A field, and how often it is differentiated along each coordinate; and a product of those.
Factor: TypeAlias = tuple[int, Orders]
Product: TypeAlias = tuple[Factor, ...]


@dataclass(frozen=True, order=True)
class FieldTerm:
    """A derivative of a product. If no factor is a derivative itself, it has a weak form."""

    outer: Orders
    factors: Product

    @property
    def is_weak(self) -> bool:
        """Whether it needs no derivative of the data."""
        return not any(any(orders) for _, orders in self.factors)

    @property
    def order(self) -> int:
        """Of all its derivatives together."""
        return sum(self.outer) + sum(sum(orders) for _, orders in self.factors)

    def expanded(self) -> Counter[Product]:
        """By Leibniz's rule: each product, and how often it comes."""
        found = Counter({self.factors: 1})
        for side in (side for side, count in enumerate(self.outer) for _ in range(count)):
            before, found = found, Counter()
            for factors, count in before.items():
                for at, (field, orders) in enumerate(factors):
                    raised = field, (*orders[:side], orders[side] + 1, *orders[side + 1 :])
                    found[_sorted((*factors[:at], raised, *factors[at + 1 :]))] += count
        return found


def _sorted(factors: Product) -> Product:
    return tuple(sorted(factors, key=lambda each: (sum(each[1]), each[0], each[1][::-1])))


def rate(field: int, order: int, coordinates: int) -> FieldTerm:
    """A field's first or second derivative in time."""
    return FieldTerm((order, *[0] * (coordinates - 1)), ((field, (0,) * coordinates),))


def library(fields: int, coordinates: int) -> list[FieldTerm]:
    """For time and `coordinates` − 1 of space. With more fields or space, the degrees are lower,
    so that there are never more than a few hundred."""
    none, is_small = (0,) * coordinates, fields == 1 and coordinates == 2

    def monomials(degree: int) -> Iterator[Product]:
        return combinations_with_replacement([(field, none) for field in range(fields)], degree)

    def derivatives(order: int) -> list[Orders]:
        every = product(range(order + 1), repeat=coordinates - 1)
        return [(0, *each) for each in every if sum(each) == order][::-1]

    most = 5 if fields == 1 else 3
    found = [FieldTerm(none, each) for degree in range(most + 1) for each in monomials(degree)]
    for order in range(1, MOST_ORDER + 1):
        degrees = 4 if is_small else 1 if order > 2 else 3 if fields < 3 else 2
        for degree, outer in product(range(1, degrees + 1), derivatives(order)):
            found += [FieldTerm(outer, each) for each in monomials(degree)]
        for inner, field in product(derivatives(order), range(fields)):
            degrees = 3 if is_small else 0 if order > 2 else 2 if fields == 1 else 1
            for each in (each for n in range(1, degrees + 1) for each in monomials(n)):
                # A power of a field times its own slope is the derivative of a power.
                if order > 1 or any(other != field for other, _ in each):
                    found.append(FieldTerm(none, (*each, (field, inner))))
    slopes = product(range(fields), derivatives(1))
    return found + [FieldTerm(none, (slope, slope)) for slope in slopes]
