"""What the statements of a field mean."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from nullcline.errors import NullclineError, listed, suggest
from nullcline.language import tree
from nullcline.language.evaluation import labels_used, only_compared, value_of
from nullcline.language.field_parser import parse_field
from nullcline.language.parser import mistake
from nullcline.language.resolver import UNBOUNDED, distinct_calls, in_order, narrow
from nullcline.language.slips import unfitted_switch
from nullcline.language.system import Bounds
from nullcline.language.tree import AT, Expression, Name, Relation, calls, names, only

# As in a beam, or Kuramoto-Sivashinsky. Each further order costs a network's derivatives accuracy.
MOST_ORDER = 4
# How often a derivative is taken along each coordinate.
Orders = tuple[int, ...]
# The value of each coordinate, or None where it is free.
Place = tuple[float | None, ...]


@dataclass(frozen=True)
class Condition:
    """It holds where its residual is zero. There `u@1` is u at the second of its places."""

    residual: Expression
    places: tuple[Place, ...]


@dataclass(frozen=True)
class FieldSystem:
    """Partial differential equations. The text, coordinates and fields determine the rest."""

    text: str
    coordinates: tuple[str, ...]
    fields: tuple[str, ...]
    statements: tuple[tree.Statement, ...] = field(compare=False)
    # Each is zero everywhere.
    equations: tuple[Expression, ...] = field(compare=False)
    conditions: tuple[Condition, ...] = field(compare=False)
    definitions: dict[str, Expression] = field(compare=False)
    parameters: tuple[str, ...] = field(compare=False)
    # Of the parameters and the coordinates.
    bounds: Bounds = field(compare=False)
    guesses: dict[str, float] = field(compare=False)

    @property
    def timed(self) -> bool:
        """Whether the first coordinate is time."""
        return self.coordinates[0] == "t"

    @property
    def orders_in_time(self) -> list[int]:
        """1 or 2 for each field; none, unless the equations give the highest rate of each."""
        used = [each[1:] for each in self.derivatives(*self.equations).values()]
        found = [
            max((o[0] for f, o in used if f == own), default=0) for own in range(len(self.fields))
        ]
        is_mixed = any(orders[0] == found[own] and any(orders[1:]) for own, orders in used)
        is_square = self.timed and len(self.equations) == len(found)
        return found if is_square and {*found} <= {1, 2} and not is_mixed else []

    @cached_property
    def nets(self) -> tuple[tree.Apply, ...]:
        """Each `net(...)`, in the order of the text."""
        parts = (
            *self.equations,
            *(each.residual for each in self.conditions),
            *self.definitions.values(),
        )
        return tuple(sorted(distinct_calls(tree.NET, parts), key=lambda call: call.at))

    def derivatives(self, *expressions: Expression) -> dict[str, tuple[int, int, Orders]]:
        """By label, the place, the field and the orders of each that these expressions use."""
        found = {}
        for label in sorted(set().union(*(self.uses(each) for each in expressions))):
            name, _, place = label.partition("@")
            base, orders = _split(name, self.coordinates, self.fields)
            if base in self.fields:
                found[label] = int(place or 0), self.fields.index(base), orders
        return found

    def uses(self, expression: Expression) -> set[str]:
        """Every label that an expression depends on, through any definitions."""
        return labels_used(expression, self.definitions)


def mentions_time(text: str) -> bool:
    """Whether the text uses t, or a derivative along it."""
    used = (name for each in only(Relation, parse_field(text)) for name in names(*each.sides))
    return any(re.fullmatch(r"t|.+_[xyz]*t[txyz]*", name.name) for name in used)


def resolve_field(
    text: str, coordinates: tuple[str, ...], measured: Collection[str]
) -> FieldSystem:
    """The system that a text states. The `measured` names are fields, since columns hold them."""
    return _Resolver(text, coordinates, measured).system()


def _split(
    name: str, coordinates: tuple[str, ...], fields: Collection[str] = ()
) -> tuple[str, Orders]:
    """u_xxt is u with its orders; any other name is itself, with none."""
    base, _, suffix = name.rpartition("_")
    letters = re.findall("|".join(map(re.escape, sorted(coordinates, key=len)[::-1])), suffix)
    # A coefficient that is named after its term, as in `u_t: u_xx`, is no derivative.
    if not (base and suffix) or ": " in name or "".join(letters) != suffix or name in fields:
        return name, (0,) * len(coordinates)
    return base, tuple(map(letters.count, coordinates))


class _Resolver:
    def __init__(self, text: str, coordinates: tuple[str, ...], measured: Collection[str]) -> None:
        self.text, self.coordinates, self.statements = text, coordinates, parse_field(text)
        equalities = [
            Relation("=", sides, each.at)
            for each in only(Relation, self.statements)
            if each.sign == "="
            for sides in pairwise(each.sides)
        ]
        self.used = [name for each in equalities for name in names(*each.sides)]
        self.placed = [each for each in equalities if calls(AT, *each.sides)]
        general = [each for each in equalities if not calls(AT, *each.sides)]
        self.fields = self._evident_fields(measured)
        self.equations, defining = [], []
        for each in general:
            left, right = each.sides
            if isinstance(left, Name) and self._base(left) not in self.fields:
                defining.append(tree.Equation(left, right))
            else:
                self.equations.append(each)
        self.definitions = self._definitions(defining)
        # A field such as pressure shows only by its slope, and by there being an equation for it.
        undefined = (name.name for name in self.used if name.name not in self.definitions)
        splits = (_split(name, coordinates) for name in undefined)
        for base in dict.fromkeys(base for base, orders in splits if any(orders)):
            if base not in self.fields and len(self.fields) < len(self.equations):
                self.fields.append(base)

    def _evident_fields(self, measured: Collection[str]) -> list[str]:
        """D_x may be a coefficient. A field is measured, has a condition, or has a higher or a
        time derivative."""
        placed = {
            part.arguments[0]
            for each in self.placed
            for part in calls(AT, *each.sides)
            if len(part.arguments) == 1 + len(self.coordinates)
        }
        found = []
        for name in self.used:
            base, orders = _split(name.name, self.coordinates, measured)
            timed = self.coordinates[0] == "t" and orders[0]
            if base in measured or name in placed or timed or sum(orders) > 1:
                found.append(base)
            if base in found and sum(orders) > MOST_ORDER:
                raise mistake(self.text, name.at, f"the highest order is {MOST_ORDER}.")
        return list(dict.fromkeys(found))

    def _base(self, name: Name) -> str:
        return _split(name.name, self.coordinates, self.fields)[0]

    def _definitions(self, equations: list[tree.Equation]) -> dict[str, Expression]:
        defined: set[str] = set()
        for target in (each.target for each in equations):
            if target.name in (*defined, *self.coordinates):
                raise mistake(self.text, target.at, f"{target.name!r} already has a meaning.")
            defined.add(target.name)
        constants = {} if "pi" in (*defined, *self.fields) else {"pi": tree.Number(math.pi)}
        return {**constants, **in_order(self.text, equations)}

    def system(self) -> FieldSystem:
        conditions = tuple(map(self._condition, self.placed))
        if not self.equations:
            raise NullclineError("There is no equation for a field. Write one as u_t = nu*u_xx.")
        known = (*self.coordinates, *self.definitions)
        free = [n for n in self.used if n.name not in known and self._base(n) not in self.fields]
        for name in free:
            self._check_parameter(name)
        parameters = tuple(dict.fromkeys(name.name for name in free))
        sides = [side for each in (*self.equations, *self.placed) for side in each.sides]
        stepped = only_compared(sides, self.definitions)
        for name in (each for each in free if each.label in stepped):
            raise mistake(self.text, name.at, f"in a field, {unfitted_switch(name.name)}")
        guesses = only(tree.Guess, self.statements)
        return FieldSystem(
            self.text,
            self.coordinates,
            tuple(self.fields),
            self.statements,
            tuple(tree.apply("-", *each.sides) for each in self.equations),
            conditions,
            self.definitions,
            parameters,
            self._bounds((*parameters, *self.coordinates)),
            {self._one_of(each.target, parameters): each.value for each in guesses},
        )

    def _check_parameter(self, name: Name) -> None:
        base, _, suffix = name.name.rpartition("_")
        if name.name in tree.FUNCTIONS:
            message = f"{name.name} is a function; its argument goes in brackets."
        elif name.comparison:
            message = "a field's equations have no columns of text."
        elif name.name == "dW":
            message = "noise cannot drive a field; dW is for ordinary equations."
        elif base in self.fields and re.fullmatch("[txyz]+", suffix):
            message = f"this is no derivative: the coordinates are {listed(self.coordinates)}."
        elif self._base(name) != name.name and self._base(name) in self.definitions:
            message = f"{base} is a definition, which cannot be differentiated. Write it out."
        else:
            return
        raise mistake(self.text, name.at, message)

    def _condition(self, relation: Relation) -> Condition:
        places = list(dict.fromkeys(map(self._place, calls(AT, *relation.sides))))
        if len({tuple(value is None for value in place) for place in places}) > 1:
            message = "both sides must leave the same coordinates free."
            raise mistake(self.text, relation.at, message)

        def named(part: Expression) -> Expression:
            if part.operation == AT:
                return Name(f"{names(part)[0].name}@{places.index(self._place(part))}")
            return part

        return Condition(tree.rewrite(tree.apply("-", *relation.sides), named), tuple(places))

    def _place(self, part: Expression) -> Place:
        name, arguments = names(part)[0], part.arguments[1:]
        form = f"{name.name}({', '.join(self.coordinates)})"
        if self._base(name) not in self.fields:
            hint = suggest(name.name, tree.FUNCTIONS) or f" A condition has the form {form}."
            message = f"{name.name!r} is not a function; a product needs *.{hint}"
            if name.name == tree.IF:
                message = "if takes a comparison and two values, as in if(x > 0, a, b)."
            raise mistake(self.text, name.at, message)
        given = zip(arguments, self.coordinates, strict=False)
        if len(arguments) != len(self.coordinates) or all(a == Name(c) for a, c in given):
            message = f"write {form} with a number for some coordinate, or the name alone."
            raise mistake(self.text, name.at, message)
        return tuple(
            None if each == Name(own) else self._constant(each, name.at, f"{own} or a number")
            for each, own in zip(arguments, self.coordinates, strict=True)
        )

    def _constant(self, expression: Expression, at: int, wanted: str = "a number") -> float:
        needed = labels_used(expression, self.definitions)
        if needed <= self.definitions.keys() and not calls(AT, expression):
            value = float(value_of(expression, self.definitions, {}))
            if math.isfinite(value):
                return value
        order = ", ".join(self.coordinates)
        raise mistake(self.text, at, f"expected {wanted} here; the order is {order}.")

    def _bounds(self, bounded: tuple[str, ...]) -> Bounds:
        bounds = dict.fromkeys(bounded, UNBOUNDED)
        for relation in (each for each in only(Relation, self.statements) if each.sign == "<"):
            free = [n for n in only(Name, relation.sides) if n.name not in self.definitions]
            if len(free) != 1:
                raise mistake(self.text, relation.at, "bound one name, as in -1 < x < 1.")
            name, at = self._one_of(free[0], bounded), relation.sides.index(free[0])
            ends = [self._constant(side, relation.at) for side in relation.sides if side != free[0]]
            narrow(bounds, name, ends[:at], ends[at:], self.text, relation.at)
        return bounds

    def _one_of(self, name: Name, known: tuple[str, ...]) -> str:
        if name.name not in known:
            message = f"{name.name!r} is not one of {listed(known)}.{suggest(name.name, known)}"
            raise mistake(self.text, name.at, message)
        return name.name
