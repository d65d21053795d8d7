"""What a field does at the edges of its grid, for the method of lines."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product, starmap
from typing import Any, NamedTuple, Self

import numpy as np

from nullcline.data.grids import Axis, Values
from nullcline.errors import NullclineError
from nullcline.language.field_system import Condition
from nullcline.language.printer import show
from nullcline.models.field import Field
from nullcline.shapes import Bool, Float

# Nodes beyond each end, which a central difference of nine needs.
GHOSTS = 4
Fields = Float[np.ndarray, " fields *grid"]


class End(NamedTuple):
    """One end of one side, for one field."""

    field: int
    side: int
    is_upper: bool

    @property
    def nodes(self) -> tuple[Any, ...]:
        """Their index in the fields. The side is kept, with one node."""
        own = slice(-1, None) if self.is_upper else slice(1)
        return self.field, *[slice(None)] * self.side, own


@dataclass(frozen=True, eq=False)
class Boundary:
    """An end that is not periodic and has no slope is reflected through its value."""

    nodes: tuple[Axis, ...]
    periodic: tuple[bool, ...]
    # The nodes that the equations do not move. Each setter is an index, and what gives the values
    # there at a time; held nodes that have none keep their first values.
    held: Bool[np.ndarray, " fields *grid"]
    setters: list[tuple[Any, Callable[[float], Values]]] = field(default_factory=list)
    # What gives the slope along the side, from the time and the fields.
    slopes: dict[End, Callable[[float, Fields], Values]] = field(default_factory=dict)

    @classmethod
    def fixed(
        cls, nodes: tuple[Axis, ...], periodic: tuple[bool, ...], fields: int, width: int = 1
    ) -> Self:
        """With so many nodes held at each end that is not periodic."""
        held = np.ones((fields, *map(len, nodes)), bool)
        held[:, *(slice(None) if each else slice(width, -width) for each in periodic)] = False
        return cls(nodes, periodic, held)

    @classmethod
    def stated(cls, model: Field, nodes: tuple[Axis, ...], periodic: tuple[bool, ...]) -> Self:
        """By the conditions of its text. An end of which they say nothing is fixed."""
        found = cls.fixed(nodes, periodic, len(model.states))
        conditions = [each for each in edge_conditions(model) if not periodic[_side(each)]]
        ends = [_Stated.of(model, each, nodes) for each in conditions]
        for each in (each for each in ends if each.order == 1):
            found.slopes[each.end] = each.slope
        for end in found.slopes:
            found.held[end.nodes] = False
        # A corner belongs to the end that is held.
        for end in starmap(
            End, product(range(len(model.states)), range(len(nodes)), (False, True))
        ):
            if not periodic[end.side] and end not in found.slopes:
                found.held[end.nodes] = True
        for each in (each for each in ends if each.order == 0):
            found.held[each.end.nodes] = True
            found.setters.append((each.end.nodes, each.value))
        return found

    def impose(self, t: float, fields: Fields) -> None:
        """Set the held nodes that change."""
        for index, values in self.setters:
            fields[index] = values(t)

    def padded(self, t: float, fields: Fields) -> Fields:
        """With the ghost nodes."""
        found = fields
        for side, axis in enumerate(self.nodes):
            lines = found.swapaxes(1, side + 1)
            below, above = lines[:, -GHOSTS:], lines[:, :GHOSTS]
            if not self.periodic[side]:
                below = 2 * lines[:, :1] - lines[:, GHOSTS:0:-1]
                above = 2 * lines[:, -1:] - lines[:, -2 : -2 - GHOSTS : -1]
            for end in (each for each in self.slopes if each.side == side):
                slope = np.broadcast_to(self.slopes[end](t, fields), fields[end.nodes].shape)
                slope = np.pad(
                    slope, [(GHOSTS * (each < side),) * 2 for each in range(slope.ndim)], "edge"
                )
                steps = np.arange(1, GHOSTS + 1).reshape(-1, *[1] * (slope.ndim - 1))
                rise, own = (
                    2 * steps * (axis[1] - axis[0]) * slope.swapaxes(0, side),
                    lines[end.field],
                )
                if end.is_upper:
                    above[end.field] = own[-2 : -2 - GHOSTS : -1] + rise
                else:
                    below[end.field] = own[GHOSTS:0:-1] - rise[::-1]
            found = np.concatenate([below, lines, above], axis=1).swapaxes(1, side + 1)
        return found


def edge_conditions(model: Field) -> list[Condition]:
    """Those of its text that hold at all times."""
    return [each for each in model.system.conditions if each.places[0][0] is None]


def _side(condition: Condition) -> int:
    return next(side for side, value in enumerate(condition.places[0][1:]) if value is not None)


@dataclass(frozen=True, eq=False)
class _Stated:
    """A condition on a field's value or on its slope, solved for that."""

    model: Field
    condition: Condition
    end: End
    order: int
    # Of what it is solved for; and of each field's value that it uses besides.
    label: str
    others: dict[str, int]
    places: tuple[Values, ...]

    @classmethod
    def of(cls, model: Field, condition: Condition, nodes: tuple[Axis, ...]) -> Self:
        side, used = _side(condition), model.system.derivatives(condition.residual)
        label, (_, own, orders) = max(used.items(), key=lambda each: sum(each[1][2]))
        others = {name: each[1] for name, each in used.items() if name != label}
        fixed = [value for value in condition.places[0] if value is not None]
        at_end = np.abs(nodes[side][[0, -1]] - fixed[0]) <= 0.02 * np.ptp(nodes[side])
        is_plain = len(condition.places) == len(fixed) == 1 and sum(orders) == orders[side + 1] <= 2
        is_plain &= not any(any(used[name][2]) for name in others) and (
            orders[side + 1] == 1 or not others
        )
        # Reflection through the value makes the curvature zero.
        is_plain &= orders[side + 1] < 2 or show(condition.residual.arguments[1]) == "0"
        if not (is_plain and at_end.any()):
            raise NullclineError(
                f"simulate takes conditions on a value or a slope at the ends of the snapshot, and "
                f"that on {label.partition('@')[0]} at {fixed[0]:.6g} is another. Give a boundary."
            )
        axes = [*nodes[:side], np.array(fixed), *nodes[side + 1 :]]
        end = End(own, side, bool(at_end[1]))
        return cls(model, condition, end, orders[side + 1], label, others, np.ix_(*axes))

    def value(self, t: float) -> Values:
        """At the end's nodes."""
        return self._solved(t, {})

    def slope(self, t: float, fields: Fields) -> Values:
        """At the end's nodes."""
        known = {name: fields[self.end._replace(field=f).nodes] for name, f in self.others.items()}
        return self._solved(t, known)

    def _solved(self, t: float, known: dict[str, Any]) -> Values:
        known = known | dict(zip(self.model.system.coordinates, (t, *self.places), strict=True))
        size, residual = self.model.size[self.end.field], [self.condition.residual]
        at_zero, at_size = (
            self.model.values_of(residual, known | {self.label: v})[0] for v in (0.0, size)
        )
        return size * at_zero / (at_zero - at_size)
