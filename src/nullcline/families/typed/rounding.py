"""Equations with their switches rounded off, for the stages in which nodes are loose.

Each node beside a switch puts a kink in the cost, or under the trapezoid rule a jump. Where a state
sticks, many nodes lie on one, and nearly every step fails.
"""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from nullcline.inference.estimate import LOOSE, Estimate
from nullcline.language.tree import Name
from nullcline.models.arrays import namespace
from nullcline.models.equations import Equations
from nullcline.models.schema import STATIC
from nullcline.shapes import Inputs, Scalar, State

# Of a level's root mean square: the half-width over which the rates change. Much less would jam the
# descent again, and with much more, dry friction would pass for viscous.
_WIDTH = 0.1
# A rounded body creeps where it should stick, which tighter nodes forgive less. So the width goes as
# this power of the process noise, and ends near a hundredth.
_NARROWING = 0.7


@dataclass(frozen=True, eq=False)
class Rounded(Equations):
    """Within its width of each sliding level, the rates pass smoothly from one side's to the
    other's. Elsewhere they are exact."""

    widths: tuple[float, ...] = field(default=(), metadata=STATIC)

    @property
    def is_hybrid(self) -> bool:
        return False

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        system, xp = self.system, namespace(self.theta, t, x, u)
        levels = self.evaluate(system.switches.levels, t, x, u)
        sides = list(xp.where(levels > 0, 1.0, -1.0))

        def on(sides: list[Scalar]) -> State:
            return self.evaluate(system.rate_names, t, x, u, sides)

        found = sharp = on(sides)
        for at, width in zip(system.sliding_levels, self.widths, strict=True):
            near = abs(levels[at]) / width
            other = on([*sides[:at], -sides[at], *sides[at + 1 :]])
            share = (2 - near * (3 - near**2)) / 4
            found = found + xp.where(near < 1, share * (other - sharp), 0.0)
        return found


def _can_round(estimate: Estimate) -> bool:
    """Whether all that jumps is the rates, at levels of the states that no parameter moves. Those
    that one does are placed between rows instead."""
    system = estimate.system
    levels = system.switches.levels
    if not levels or system.events or system.state_delays:
        return False
    are_plain = len(system.sliding_levels) == len(system.switches.direct_levels) == len(levels)
    parameters = (Name(name).label for name in system.parameters)
    return are_plain and system.switches.uses(*levels).isdisjoint(parameters)


def rounded(estimate: Estimate) -> Estimate:
    """With widths that suit its nodes; or as it is, if they are tight or it cannot be done."""
    if not (estimate.process.is_loose and _can_round(estimate)):
        return estimate
    levels = estimate.kernel.evaluate(estimate.system.switches.levels, estimate.points)
    share = _WIDTH * min(estimate.process.level / LOOSE, 1.0) ** _NARROWING
    # Powers of two, so that few models have to be traced.
    widths = 2 ** np.round(np.log2(share * np.sqrt(np.mean(levels**2, axis=0))))
    found = estimate.but(model=Rounded(**_fields_of(estimate), widths=tuple(widths.tolist())))
    # The rates of one side may be undefined on the other.
    is_defined = widths.all() and np.isfinite(found.kernel.rates(found.points)).all()
    return found if is_defined else estimate


def sharp(estimate: Estimate) -> Estimate:
    """With its switches as they are written."""
    return estimate.but(model=Equations(**_fields_of(estimate)))


def _fields_of(estimate: Estimate) -> dict[str, Any]:
    return {each.name: getattr(estimate.model, each.name) for each in fields(Equations)}
