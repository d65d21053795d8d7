"""The three functions of a model whose states or rates jump, as the native solver traces them.

Their state is the model's, followed by the rate of infusion into each state that has one. The modes
are the side of each switch; and then, for each along which the state may slide, 1 if it does.

A jump at the time τ(θ) is written as x⁺ = g(x⁻ + f⁻·δ) − f⁺·δ, with δ = τ(θ) − τ. That is g(x⁻) in
value, since δ is zero, and its derivative is the jump in the sensitivities.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from nullcline.backends.intervals import Intervals
from nullcline.backends.native.hybrid_integration import AT_END, AT_ROOT, SETTING_OUT
from nullcline.backends.sliding import Sides, Sliding, coupled_levels, sweeps
from nullcline.language.events import Change, Event
from nullcline.language.system import System
from nullcline.language.tree import Expression
from nullcline.models.arrays import jvp, namespace
from nullcline.models.base import Model
from nullcline.shapes import Array, Float, Inputs, Scalar, State

# One `when` may set off another, to this depth. More at one instant count as never ending.
_MOST_CASCADES = 3


class Piece(NamedTuple):
    """A stretch of time that ends with a row or an event; or a table of them."""

    interval: Intervals
    u_after: Inputs
    # A time so short that it counts as none.
    grain: Scalar
    # Whether it ends with a row that comes before the events of its time.
    early: Scalar
    # Among the `timed_jumps`; −1 for none.
    kind: Scalar
    # Of that event: its row's or its stated time, the place of that among the stated times, the
    # inputs of its run, and the columns of its dose.
    source: Array

    @property
    def table(self) -> Float[np.ndarray, "pieces fields"]:
        """The fields side by side."""
        return np.ascontiguousarray(np.column_stack([*self.interval, *self[1:]]), dtype=float)

    @classmethod
    def of_row(cls, row: Array, dose_columns: int) -> "Piece":
        """One row of a `table`."""
        inputs = (len(row) - 8 - dose_columns) // 4
        own, after = 3 + 2 * inputs, 3 + 3 * inputs
        grain, early, kind = row[after : after + 3]
        return cls(
            Intervals.of_row(row[:own]), row[own:after], grain, early, kind, row[after + 3 :]
        )


class TimedJump(NamedTuple):
    """Changes that happen together."""

    event: Event
    changes: tuple[Change, ...]
    phase: Literal["at once", "beginning", "end"] = "at once"

    @property
    def timing(self) -> list[Expression]:
        """The expressions that decide when."""
        parts = self.changes[0].timing.items()
        own = [part for role, part in parts if role == "lag" or self.phase == "end"]
        return [*self.event.times, *own]


def timed_jumps(system: System) -> list[TimedJump]:
    """Every kind that the doses and the stated times give."""
    found = []
    for event in (each for each in system.events if each.condition is None):
        if plain := tuple(each for each in event.changes if not each.timing):
            found.append(TimedJump(event, plain))
        for change in (each for each in event.changes if each.timing):
            phases: Any = ("beginning", "end") if change.is_infusion else ("at once",)
            found += [TimedJump(event, (change,), phase) for phase in phases]
    return found


def infused_states(system: System) -> list[int]:
    """The places of the states that have a rate of infusion."""
    changes = (change for event in system.events for change in event.changes)
    return sorted({system.states.index(each.target.label) for each in changes if each.is_infusion})


def timing(model: Model, _: Array, kind: Scalar, source: Array) -> Array:
    """Of one event: its time; how long that is after its source's; its amount, or NaN if it does
    more than add; and what it adds to the rate of each infusion."""
    hybrid = _Hybrid(model)
    zero = hybrid.xp.array(np.zeros(len(model.states) + len(hybrid.infused)))
    found = hybrid.xp.array(np.zeros(3 + len(hybrid.infused)))
    for index, jump in enumerate(timed_jumps(hybrid.system)):
        base, lag, amount, change = hybrid.planned(jump, source, zero)
        own = hybrid.xp.array([base + lag, lag, amount, *change[len(model.states) :]])
        found = hybrid.xp.where(kind == index, own, found)
    return found


def flow(model: Model, z: State, share: Scalar, row: Array, modes: Array) -> State:
    """The rates, in units of the piece's length."""
    hybrid = _Hybrid(model, row)
    interval = hybrid.piece.interval
    return interval.length * hybrid.rates(*interval.point(share, z), modes)


def levels_at_end(model: Model, z: State, row: Array) -> Array:
    """Of a piece. One that uses the side of another takes that as zero."""
    hybrid = _Hybrid(model, row)
    sides = np.zeros(len(hybrid.system.switches.levels))
    return hybrid.levels(*hybrid.piece.interval.point(1.0, z), sides)


def watched(model: Model, z: State, share: Scalar, row: Array, modes: Array) -> Array:
    """For each switch, what turns positive when its mode must change; and then their slopes."""
    hybrid = _Hybrid(model, row)
    xp, interval = hybrid.xp, hybrid.piece.interval

    def values(at: Array) -> Array:
        point, (sides, slides) = interval.point(at[-1], at[:-1]), hybrid.split(modes)
        levels = hybrid.levels(*point, sides)
        found = list(xp.where(sides == 0, abs(levels), -sides * levels))
        sliding = hybrid.sliding(*point, modes)
        pulls = sliding.pulls(sliding.shares(slides)).items()
        for (index, (below, above)), is_sliding in zip(pulls, slides, strict=True):
            found[index] = xp.where(is_sliding, xp.maximum(above, -below), found[index])
        return xp.array(found)

    if not hybrid.system.switches.levels:
        return xp.zeros(0)
    along = xp.append(flow(model, z, share, row, modes), 1.0)
    return xp.concatenate(jvp(xp.append(z, share), along, values))


def jumped(model: Model, z: State, share: Scalar, row: Array, modes: Array, why: Scalar) -> Array:
    """The state and the modes after whatever happens there; and 1 if that never ends."""
    hybrid = _Hybrid(model, row)
    xp, piece = hybrid.xp, hybrid.piece
    t, _, u = piece.interval.point(share, z)
    kind = xp.where(why == AT_END, piece.kind, -1.0)
    modes = xp.where(why == SETTING_OUT, 0.0, modes)
    before = hybrid.rates(t, z, u, modes)
    delay = xp.where(why == SETTING_OUT, 0.0, hybrid.delay_to_root(t, z, u, modes, before))
    jumps = timed_jumps(hybrid.system)
    for index, jump in enumerate(jumps):
        base, lag, *_ = hybrid.planned(jump, piece.source, z)
        delay = xp.where(kind == index, base + lag - t, delay)
    truths, arriving = hybrid.truths(t, z, u, modes), modes
    now, unchanged, shifted = t, z, z + before * delay
    t, z, u = t + delay, shifted, xp.where(why == AT_ROOT, u, piece.u_after)
    z = z + sum(
        xp.where(kind == index, hybrid.timed_change(jump, t, z, u), 0.0)
        for index, jump in enumerate(jumps)
    )
    # A row that comes before the events of its time takes each level as it stands.
    is_waiting = xp.where(why == AT_ROOT, 0.0, piece.early)
    z, modes = hybrid.decided(t, z, u, modes, is_waiting)
    z, modes, is_endless = hybrid.triggered(t, z, u, modes, truths, why != SETTING_OUT)
    # In this form, a root at which nothing changes leaves no rounding in the derivatives, which the
    # optimiser would take for a slope.
    landed = unchanged + (z - shifted)
    after = hybrid.rates(now, landed, u, modes)
    if hybrid.system.switches.conditions and hybrid.system.switches.levels:
        is_endless = is_endless + (why == AT_ROOT) * hybrid.is_spent(
            t, z, u, arriving, modes, after
        )
    return xp.concatenate([landed + (before - after) * delay, modes, xp.array([is_endless])])


class _Hybrid:
    def __init__(self, model: Model, row: Array | None = None) -> None:
        assert model.ode_system is not None
        self.model, self.system, self.xp = model, model.ode_system, namespace(model.theta)
        self.size, self.infused = len(model.states), infused_states(self.system)
        self._coupled = coupled_levels(self.system)
        if row is not None:
            self.piece = Piece.of_row(row, len(self.system.dose_columns))

    def split(self, modes: Array) -> tuple[Array, Array]:
        """The sides, and whether the state slides."""
        count = len(self.system.switches.levels)
        return modes[:count], modes[count:]

    def _values(
        self, expressions: Sequence[Expression], t: Scalar, z: State, u: Inputs, **given: Any
    ) -> Array:
        return self.model.evaluate(expressions, t, z[: self.size], u, **given)

    def levels(self, t: Scalar, z: State, u: Inputs, sides: Array) -> Array:
        return self._values(self.system.switches.levels, t, z, u, sides=sides)

    def truths(self, t: Scalar, z: State, u: Inputs, modes: Array) -> Array:
        return self._values(self.system.switches.conditions, t, z, u, sides=self.split(modes)[0])

    def _rates_on(self, t: Scalar, z: State, u: Inputs, sides: Array) -> State:
        rates = list(self._values(self.system.rate_names, t, z, u, sides=sides))
        for state, rate in zip(self.infused, z[self.size :], strict=True):
            rates[state] = rates[state] + rate
        return self.xp.array([*rates, *[0.0] * len(self.infused)])

    def _rises(
        self, t: Scalar, z: State, u: Inputs, sides: Array, rates: State
    ) -> tuple[Array, Array]:
        """The levels, and how fast they change under these rates."""
        xp, interval = self.xp, self.piece.interval
        length = interval.length
        drift = xp.where(length > 0, (interval.u_end - interval.u_begin) / length, 0.0)
        at, along = xp.concatenate([[t], z, u]), xp.concatenate([[1.0], rates, drift])
        return jvp(
            at, along, lambda v: self.levels(v[0], v[1 : len(z) + 1], v[len(z) + 1 :], sides)
        )

    def _held_sides(self, modes: Array) -> list[Scalar]:
        """With the lower side of each switch along which the state slides."""
        sides, slides = map(list, self.split(modes))
        for index, is_sliding in zip(self.system.sliding_levels, slides, strict=True):
            sides[index] = self.xp.where(is_sliding, -1.0, sides[index])
        return sides

    def sliding(self, t: Scalar, z: State, u: Inputs, modes: Array) -> Sliding:
        """What holds on either side of each switch along which the state may slide."""
        found, held, sides = {}, self._held_sides(modes), self.split(modes)[0]
        for index in self.system.sliding_levels:
            low, high = (
                self._rates_on(t, z, u, self.xp.array([*held[:index], side, *held[index + 1 :]]))
                for side in (-1, 1)
            )
            below, above = (self._rises(t, z, u, sides, each)[1] for each in (low, high))
            found[index] = Sides(low, high, below, above)
        return Sliding(self.xp, found, self._coupled)

    def rates(
        self, t: Scalar, z: State, u: Inputs, modes: Array, sliding: Sliding | None = None
    ) -> State:
        """While sliding, Filippov's: the mixture of the sides' that leaves the levels at zero."""
        sliding, slides = sliding or self.sliding(t, z, u, modes), self.split(modes)[1]
        lower = self._rates_on(t, z, u, self.xp.array(self._held_sides(modes)))
        return sliding.mixed(lower, slides, sliding.shares(slides))

    def delay_to_root(self, t: Scalar, z: State, u: Inputs, modes: Array, rates: State) -> Scalar:
        """Newton's step to a level that is just passing through zero; or zero, if none is."""
        xp, found = self.xp, 0.0
        if self.system.switches.levels:
            levels, rises = self._rises(t, z, u, self.split(modes)[0], rates)
            for level, rise, side in zip(levels, rises, modes, strict=False):
                passing = (side * rise < 0) * (abs(level) <= self.piece.grain * abs(rise))
                found = xp.where(passing, -level / xp.where(passing, rise, 1.0), found)
        return found

    def decided(
        self, t: Scalar, z: State, u: Inputs, modes: Array, is_waiting: Scalar = 0.0
    ) -> tuple[State, Array]:
        """The modes that the state calls for. A level at zero takes the side that it moves to; if
        both sides lead back to it, the state is put on it, and slides."""
        xp, moved = self.xp, z
        for _ in range(sweeps(self.system)):
            (sides, slides), sliding = self.split(modes), self.sliding(t, z, u, modes)
            levels, rises = self._rises(t, z, u, sides, self.rates(t, z, u, modes, sliding))
            pulls, found, sticking = sliding.pulls(sliding.shares(slides)), [], []
            for index, (level, rise) in enumerate(zip(levels, rises, strict=True)):
                below, above = pulls.get(index, (rise, rise))
                at_zero = abs(level) <= self.piece.grain * xp.maximum(abs(below), abs(above))
                heading = (above > 0) - (below < 0)
                side = xp.where(at_zero * heading * (1 - is_waiting), heading, xp.sign(level))
                if index in pulls:
                    sticking.append(at_zero * (above <= 0) * (below >= 0) * (below > above))
                    side = xp.where(sticking[-1], 0.0, side)
                found.append(side)
            moved, modes = sliding.onto(z, sticking, levels), xp.array([*found, *sticking])
        return moved, modes

    def triggered(
        self, t: Scalar, z: State, u: Inputs, modes: Array, before: Array, may_fire: Scalar
    ) -> tuple[State, Array, Scalar]:
        """After each `when` whose condition has turned true, and any that those set off."""
        xp, events = self.xp, [each for each in self.system.events if each.condition is not None]
        for _ in range(min(len(events), _MOST_CASCADES)):
            now = self.truths(t, z, u, modes)
            for event, was, holds in zip(events, before, now, strict=True):
                fires = may_fire * (was == 0) * (holds != 0)
                z = xp.where(fires, z + self._change(event.changes, t, z, u), z)
            (z, modes), before = self.decided(t, z, u, modes), now
        again = zip(before, self.truths(t, z, u, modes), strict=True)
        return z, modes, may_fire * sum((was == 0) * (holds != 0) for was, holds in again)

    def is_spent(
        self, t: Scalar, z: State, u: Inputs, arriving: Array, modes: Array, rates: State
    ) -> Scalar:
        """Whether an event has turned a level back too slowly to clear its rounding, as at the
        last bounce that can be told. The state would then fall through."""
        levels, rises = self._rises(t, z, u, self.split(modes)[0], rates)
        rounding = 1e-14 * sum(abs(each) for each in z)
        return sum(
            (was * side < 0) * (side * rise < 0) * (abs(level) <= rounding)
            for level, rise, was, side in zip(levels, rises, arriving, modes, strict=False)
        )

    def _change(
        self, changes: Sequence[Change], t: Scalar, z: State, u: Inputs, **given: Any
    ) -> State:
        """What they add to the state, each from the values before any."""
        found: list[Any] = [0.0] * len(z)
        amounts = self._values([each.amount for each in changes], t, z, u, **given)
        for change, amount in zip(changes, amounts, strict=True):
            at = self.system.states.index(change.target.label)
            found[at] = {"+=": amount, "-=": -amount, "=": amount - z[at]}[change.sign]
        return self.xp.array(found)

    def planned(
        self, jump: TimedJump, source: Array, z: State
    ) -> tuple[Scalar, Scalar, Scalar, State]:
        """The time of its source; how long after that it happens; its amount, or NaN if it does
        more than add; and what it adds to the state, under its source's inputs."""
        xp, change, split = self.xp, jump.changes[0], len(source) - len(self.system.dose_columns)
        base, u, dose = source[0], source[2:split], source[split:]
        fitted = {at: each for at, each in enumerate(jump.event.times) if each.constant is None}
        for at, time in zip(fitted, self._values([*fitted.values()], base, z, u), strict=True):
            base = xp.where(source[1] == at, time, base)
        added = self._change(jump.changes, base, z, u, dose=dose)
        parts = dict(
            zip(
                change.timing,
                self._values([*change.timing.values()], base, z, u, dose=dose),
                strict=True,
            )
        )
        lag, at = parts.get("lag", 0.0), self.system.states.index(change.target.label)
        lag, amount = xp.where(lag < 0, 0.0, lag), added[at]
        if not change.is_infusion:
            only_adds = len(jump.changes) == 1 and change.sign != "="
            only_adds &= self.system.uses(change.amount).isdisjoint(self.system.states)
            return base, lag, amount if only_adds else np.nan, added
        rate = parts.get("rate", 0.0)
        duration = parts.get("duration", xp.where(rate > 0, abs(amount) / rate, 0.0))
        lasts, found = duration > 0, [0.0] * len(z)
        rate = xp.where(lasts, amount / xp.where(lasts, duration, 1.0), 0.0)
        if jump.phase == "end":
            found[self.size + self.infused.index(at)] = -rate
            return base, lag + duration, xp.where(lasts, amount, 0.0), xp.array(found)
        found[self.size + self.infused.index(at)], found[at] = rate, xp.where(lasts, 0.0, amount)
        return base, lag, amount, xp.array(found)

    def timed_change(self, jump: TimedJump, t: Scalar, z: State, u: Inputs) -> State:
        """What it adds to the state. A stated event that is no infusion sees the present inputs."""
        if jump.event.times and jump.phase == "at once":
            return self._change(jump.changes, t, z, u)
        return self.planned(jump, self.piece.source, z)[3]
