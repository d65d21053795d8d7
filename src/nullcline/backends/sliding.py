"""Filippov's motion along any number of switches at once, as in bodies that stick.

Each switch along which the state slides adds a share of the step that the rates take across it.
The shares are those that leave all such levels as they are, which is a small linear system.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from nullcline.language.switches import side_name
from nullcline.language.system import System
from nullcline.shapes import Array, Scalar, State

# Levels may depend on one another, as the speeds of two bodies and their difference do. This much
# of its row, taken from the diagonal, spreads the load over them. The creep that it allows in one
# piece is a tenth of what counts as zero.
_GIVE = 1e-10
# For switches that act on one another. This is Newton's method on the set that sticks, which seldom
# takes more steps.
_MOST_SWEEPS = 4


def coupled_levels(system: System) -> set[tuple[int, int]]:
    """The pairs of sliding levels in which the side of the first moves the second."""
    switches, found = system.switches, set()
    used = dict(zip(system.states, map(switches.uses, system.rate_names), strict=True))
    for level in system.sliding_levels:
        moving = [used[each] for each in switches.uses(switches.levels[level]) & used.keys()]
        for other in system.sliding_levels:
            if other != level and any(side_name(other).label in each for each in moving):
                found.add((other, level))
    return found


def sweeps(system: System) -> int:
    """How often the modes are decided at one instant, each time under those of the last."""
    if not system.sliding_levels or len(system.switches.levels) == 1:
        return system.switches.depth
    # Whether the state slides along one level depends on the modes of the others.
    coupled = {level for _, level in coupled_levels(system)}
    return system.switches.depth + 1 + min(len(coupled), _MOST_SWEEPS)


class Sides(NamedTuple):
    """Below and above one switch: the rates, and how fast every level changes under them."""

    low: State
    high: State
    below: Array
    above: Array


class Sliding:
    """The switches at one point, by the places of their levels. In a `coupled` pair, the side of
    the first moves the level of the second. `slides` holds 1 or 0 for each switch."""

    def __init__(self, xp: Any, sides: dict[int, Sides], coupled: Collection[tuple[int, int]]):
        self._xp, self._sides = xp, sides
        # For each level, how much faster it rises above each other switch than below it.
        self._effects = {
            level: {
                other: own.above[level] - own.below[level]
                for other, own in sides.items()
                if (other, level) in coupled
            }
            for level in sides
        }

    def shares(self, slides: Array) -> list[Scalar]:
        """Of each step in the rates; zero where the state does not slide."""
        wanted = [-own.below[level] - self._give(level) / 2 for level, own in self._sides.items()]
        return self._solved(slides, wanted)

    def mixed(self, values: State, slides: Array, shares: Sequence[Scalar]) -> State:
        """The values, plus those shares of the steps."""
        for is_sliding, share, own in zip(slides, shares, self._sides.values(), strict=True):
            values = self._xp.where(is_sliding, values + share * (own.high - own.low), values)
        return values

    def pulls(self, shares: Sequence[Scalar]) -> dict[int, tuple[Scalar, Scalar]]:
        """For each level: how fast it would rise below and above zero, under the others' shares."""
        found, share_of = {}, dict(zip(self._sides, shares, strict=True))
        for level, own in self._sides.items():
            others = sum(effect * share_of[other] for other, effect in self._effects[level].items())
            found[level] = own.below[level] + others, own.above[level] + others
        return found

    def onto(self, z: State, slides: Array, levels: Array) -> State:
        """The state, put on the switches along which it slides."""
        return self.mixed(z, slides, self._solved(slides, [-levels[at] for at in self._sides]))

    def _own_effect(self, level: int) -> Scalar:
        return self._sides[level].above[level] - self._sides[level].below[level]

    def _give(self, level: int) -> Scalar:
        if not (others := self._effects[level].values()):
            return 0.0
        return _GIVE * sum(map(abs, [self._own_effect(level), *others]))

    def _solved(self, slides: Array, changes: list[Scalar]) -> list[Scalar]:
        """The shares that change the levels by so much. The tracer drops all work on zeros."""
        xp, rows, sliding = self._xp, [], dict(zip(self._sides, slides, strict=True))
        for (level, is_sliding), change in zip(sliding.items(), changes, strict=True):
            row: dict[int, Any] = dict.fromkeys(sliding, 0.0)
            for other, effect in self._effects[level].items():
                row[other] = xp.where(is_sliding * sliding[other], effect, 0.0)
            row[level] = xp.where(is_sliding, self._own_effect(level) - self._give(level), 1.0)
            rows.append(xp.array([*row.values(), xp.where(is_sliding, change, 0.0)]))
        for at in range(len(rows)):
            pivot = rows[at] * (1 / xp.where(rows[at][at] == 0, 1.0, rows[at][at]))
            rows = [pivot if row is rows[at] else row - row[at] * pivot for row in rows]
        return [row[-1] for row in rows]
