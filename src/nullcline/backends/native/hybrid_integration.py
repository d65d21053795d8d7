"""Integration along stretches of pieces, through the roots and jumps of a hybrid system.

Three traced functions take the state, the share of the piece, its row of the table, and the modes:
the flow; what is watched for a root, with its slopes; and the jump, which also takes its reason.
"""

from typing import Any, NamedTuple

import numpy as np

from nullcline.backends.native.builder import Builder, Memory, Value
from nullcline.backends.native.compiling import Routine
from nullcline.backends.native.crossing import Control, Crossing
from nullcline.backends.native.integration import (
    BEGIN,
    LENGTH,
    STEPS,
    Stretches,
    coefficients,
    is_finite,
    rows_at,
)
from nullcline.backends.native.machine import Linked, Machine, load_lane, store_lane
from nullcline.backends.native.programs import Program, lanes_for
from nullcline.backends.native.steps import Coefficients, ImplicitStep, Step
from nullcline.backends.tableaus import ADAPTIVE, LEAST_STEP
from nullcline.shapes import Float

# Why the modes are decided: a run sets out, a level has reached zero, or a piece has ended.
SETTING_OUT, AT_ROOT, AT_END = 0.0, 1.0, 2.0
# In shares of a piece. A root is passed by at most the first; the jump's own Newton step does the
# rest. So many roots in a row, each within the second of the last, would go on for ever.
_PAST_ROOT, _CROWDED, _MOST_CROWDED = 1e-10, 1e-7, 8
# A step must follow what is watched to this share of its size, or it could pass over two roots.
# One that spans whole periods may do so by chance, so steps grow slowly.
_WATCHED_ERROR, _WATCHED_GROWTH = 1e-3, 2.0
# Of the largest state: a level that settles at zero is then all rounding, which no step can follow.
_ROUNDING = 1e-13
# After so many, Newton's method is not converging, and bisection takes over.
_NEWTON_STEPS = 8
# That needs 34 more, unless what is watched is undefined.
_MOST_TRIES = 100
# So many stretches in each lane, and steps at the worst, take a few seconds at most. They are not
# worth a thread, which would take longer to start than they usually do.
_FEW_LANES, _FEW_STEPS = 16, 10**6
# Nor are so many stretches of about one piece each, which usually take a few milliseconds.
_FEW_SEGMENTS = 2000


class Programs(NamedTuple):
    """The three functions."""

    flow: Program
    watched: Program
    jump: Program


class Followed(NamedTuple):
    """At the end of each piece. The Jacobians are those of its stretch so far."""

    states: Float[Any, "pieces states"]
    # The time in the piece at which events crowded without end; else NaN.
    endless: Float[Any, " pieces"]
    by_state: Float[Any, "pieces states states"]
    by_theta: Float[Any, "pieces states wanted"]


def integrate_hybrid(
    programs: Programs,
    stretches: Stretches,
    starts: Float[np.ndarray, "stretches states"],
    method: str,
    control: Control,
    derivatives: bool,
) -> Followed:
    """No step is longer than a piece's own. A piece that is in no stretch has a state of NaN."""
    (count, size), pieces = starts.shape, len(stretches.intervals)
    shape = pieces if derivatives else 0, size
    found = Followed(
        np.full((pieces, size), np.nan),
        np.full(pieces, np.nan),
        np.zeros((*shape, size)),
        np.zeros((*shape, programs.flow.wanted)),
    )
    tableau, implicit = coefficients(method)
    sweeps, lanes = 2 + size if derivatives else 1, lanes_for(count)
    calls = stretches.intervals[:, STEPS].sum() * sweeps * (30 if implicit else len(tableau.b))
    is_unbounded = count > _FEW_LANES * lanes or pieces * control.most_steps > _FEW_STEPS
    is_unbounded &= implicit or not (lanes > 1 and pieces <= min(2 * count, _FEW_SEGMENTS))
    tolerance = control.tolerance if method in ADAPTIVE else np.inf
    limits = control._replace(scales=np.array(control.scales, dtype=float), tolerance=tolerance)
    with (
        programs.watched.linked(lanes, pieces) as watched,
        programs.jump.linked(lanes, pieces) as jump,
    ):
        arguments = (
            watched,
            jump,
            stretches,
            np.ascontiguousarray(starts, dtype=float),
            tableau,
            limits,
            found,
        )
        programs.flow.run(
            _integrate, arguments, count, lanes, calls, unbounded=is_unbounded, implicit=implicit
        )
    return found


@Routine
def _integrate(
    code: Builder,
    linked: Linked,
    begin: Value,
    end: Value,
    watched: Linked,
    jump: Linked,
    stretches: Stretches,
    starts: Memory,
    tableau: Coefficients,
    control: Control,
    found: Followed,
    *,
    implicit: bool,
) -> None:
    machine, size, fields = Machine(code, linked), starts.shape[1], stretches.intervals.shape[1]
    step = (ImplicitStep if implicit else Step)(code, machine, tableau, size)
    others = Machine(code, watched), Machine(code, jump)
    crossing = _HybridCrossing(code, step, found.by_state.shape[0] > 0, *others, fields)
    counts = code.array(1)
    for first in code.range(begin, end, step=code.lanes):
        used, longest = code.minimum(end - first, code.lanes), code.variable(0)
        counts.fill(0.0)
        for lane in code.range(used):
            load_lane(crossing.x, lane, starts[first + lane])
            counts.by_lane()[0, lane] = stretches.counts[first + lane]
            longest.value = code.maximum(longest.value, stretches.counts[first + lane])
        crossing.begin()
        # The piece before a stretch ends with its first row, and gives the modes to set out with.
        for offset in code.range(-1, longest.value):
            for lane, row in rows_at(code, stretches, first, used, offset):
                load_lane(crossing.piece, lane, stretches.intervals[row])
            live = (counts[0] > code.maximum(offset, 0)) & is_finite(code, crossing.x)
            crossing.through(live & machine.is_wanted, offset < 0, control)
            with code.when(offset >= 0):
                for lane, row in rows_at(code, stretches, first, used, offset):
                    store_lane(found.states[row], crossing.x, lane)
                    found.endless[row] = crossing.endless.by_lane()[0, lane]
                    with code.when(crossing.derivatives):
                        store_lane(found.by_state[row], crossing.by_state, lane)
                        store_lane(found.by_theta[row], crossing.by_theta, lane)


class _HybridCrossing(Crossing):
    def __init__(
        self,
        code: Builder,
        step: Step,
        derivatives: Value,
        watched: Machine,
        jump: Machine,
        fields: Value,
    ) -> None:
        super().__init__(code, step, derivatives)
        self._watched, self._jump, self._switches = watched, jump, watched.outputs // 2
        # The piece's row of the table, and then the modes.
        self._setting = step.machine.arguments.after(self.size + 1)
        self.piece, self._modes = self._setting.reshape(fields), self._setting.after(fields)
        self.endless = code.array(1)
        # What is watched and its slopes, where the step begins; and the height that it must pass,
        # which is above zero where rounding has left it there.
        self._last, self._heights = code.array(2, self._switches), code.array(self._switches)
        # The next step, in units of time.
        self._proposal = code.array(1)

    def through(self, live: Value, is_setting_out: Value, control: Control) -> None:
        """Cross the piece, with a jump at each root and at its end. A failure is NaN."""
        code, zero, length = self.code, self.code.in_lanes(0.0), self.piece[LENGTH]
        self.endless[0] = np.nan
        self._proposal[0] = code.where(is_setting_out, code.in_lanes(np.inf), self._proposal[0])
        share = code.variable(code.where((length > 0) & ~is_setting_out, zero, 1.0))
        going, crowded, steps = code.variable(live), code.variable(zero), code.variable(zero)
        with code.loop(lambda: going.value):
            before = share.value
            rose, failed = self._to_root(going.value, share, steps, control)
            why = code.where(is_setting_out, SETTING_OUT, code.where(rose, AT_ROOT, AT_END))
            cascades = self._jumped(going.value & ~failed, share.value, why)
            is_close = rose & (share.value - before < _CROWDED)
            crowded.value = code.where(is_close, crowded.value + 1, zero)
            endless = going.value & (cascades | (crowded.value >= _MOST_CROWDED))
            self.endless[0] = code.where(
                endless, self.piece[BEGIN] + share.value * length, self.endless[0]
            )
            for state in code.range(self.size):
                self.x[state] = code.where(failed | endless, np.nan, self.x[state])
            going.value &= rose & ~failed & ~endless

    def _to_root(
        self, live: Value, share: Memory, steps: Memory, control: Control
    ) -> tuple[Value, Value]:
        """Step on until just past a root, or to the end. Returns which lanes rose, and failed."""
        code, zero, length = self.code, self.code.in_lanes(0.0), self.piece[LENGTH]
        going, rose = code.variable(live & (share.value < 1)), code.variable(live & 0)
        failed, tries = code.variable(live & 0), code.variable(zero)
        # The root lies between steps of these lengths.
        low, high = code.variable(zero), code.variable(zero + np.inf)
        longest = 1.0 / self.piece[STEPS]
        proposal = code.variable(code.minimum(longest, self._proposal[0] / length))
        with code.when(going.value):
            self._watch(self.x, share.value)
            self._keep(going.value, first=True)
        with code.loop(lambda: going.value):
            at, left = share.value, 1.0 - share.value
            # A step that would leave a sliver goes to the end.
            searching = high.value < np.inf
            h = code.where(searching | (proposal.value * (1 + 1e-9) < left), proposal.value, left)
            h = code.where(going.value, h, 0.0)
            self.step.take_with_error(self.x, at, h)
            error, inside = self.error(control)
            self._watch(self.step.end, at + h)
            above, root, doubtful = self._compared(h)
            accurate = going.value & (searching | ((error <= 1) & ~doubtful))
            above &= accurate
            high.value = code.where(above, h, high.value)
            low.value = code.where(searching & ~above, h, low.value)
            found = above & (h - code.maximum(root, low.value) <= _PAST_ROOT)
            searching = high.value < np.inf
            accepted = found | (accurate & ~searching)
            with code.when(accepted):
                self.accept(accepted, at, h)
                self._keep(accepted)
            share.value = code.where(accepted, code.where(h < left, at + h, 1.0), at)
            tries.value += searching
            aim = root + _PAST_ROOT / 2
            usable = (aim > low.value) & (aim < high.value) & (tries.value < _NEWTON_STEPS)
            aim = code.where(usable, aim, 0.5 * (low.value + high.value))
            aim = code.where(high.value - low.value <= _PAST_ROOT, high.value, aim)
            most = code.where(
                doubtful, 0.5, code.where(self._switches > 0, _WATCHED_GROWTH, np.inf)
            )
            following = h * code.minimum(self.factor(error), most)
            # A step that was cut short by the end says nothing against the one that was proposed.
            following = code.where(
                accepted & (h == left), code.maximum(following, proposal.value), following
            )
            proposal.value = code.where(searching, aim, code.minimum(following, longest))
            self._proposal[0] = code.where(
                going.value & ~searching, following * length, self._proposal[0]
            )
            steps.value += going.value & ~searching | found
            able = code.where(searching, tries.value < _MOST_TRIES, proposal.value > LEAST_STEP)
            able &= steps.value < control.most_steps
            arrived = accepted & (found | (share.value == 1))
            rose.value |= found
            failed.value |= going.value & ~(
                able & (inside | ~accepted) & self.step.machine.is_wanted
            )
            going.value &= ~arrived & ~failed.value
        return rose.value, failed.value

    def _load(self, machine: Machine, x: Memory, share: Value) -> None:
        machine.arguments.reshape(self.size).assign(x)
        machine.arguments[self.size] = share
        machine.arguments.after(self.size + 1).reshape(self._setting.size).assign(self._setting)

    def _watch(self, x: Memory, share: Value) -> None:
        with self.code.when(self._switches > 0):
            self._load(self._watched, x, share)
            self._watched.forward()

    def _keep(self, lanes: Value, first: bool = False) -> None:
        """The next step begins where the watched values were last found."""
        code = self.code
        for index in code.range(self._switches):
            value, slope = (self._watched.output(at) for at in (index, self._switches + index))
            height = code.maximum(value, 0.0)
            height = height if first else code.minimum(height, self._heights[index])
            self._heights[index] = code.where(lanes, height, self._heights[index])
            self._last[0, index] = code.where(lanes, value, self._last[0, index])
            self._last[1, index] = code.where(lanes, slope, self._last[1, index])

    def _compared(self, h: Value) -> tuple[Value, Value, Value]:
        """Whether any watched value has passed its height at the end of the step; the earliest root
        by Newton's method from there; and whether the step may have passed over a root unseen."""
        code = self.code
        above, doubtful = code.variable(h < 0), code.variable(h < 0)
        root, rounding = code.variable(code.in_lanes(np.inf)), code.variable(code.in_lanes(0.0))
        for state in code.range(self.size):
            rounding.value = code.maximum(rounding.value, _ROUNDING * abs(self.x[state]))
        for index in code.range(self._switches):
            height = self._heights[index]
            first, last = self._last[0, index] - height, self._watched.output(index) - height
            opening, closing = (
                h * self._last[1, index],
                h * self._watched.output(self._switches + index),
            )
            above.value |= last > 0
            own = code.where(closing > 0, h - h * last / closing, np.inf)
            root.value = code.minimum(root.value, own)
            size = abs(first) + abs(last) + abs(opening) + abs(closing)
            bend = abs(last - first - 0.5 * (opening + closing))
            doubtful.value |= bend > _WATCHED_ERROR * size + rounding.value
            # Under a peak, the tangents at both ends meet above it.
            peak = first + opening * (last - first - closing) / (opening - closing)
            doubtful.value |= (opening > 0) & (closing < 0) & (peak > rounding.value)
        is_seen = above.value & (root.value == np.inf)
        return (
            above.value,
            code.where(is_seen, -np.inf, root.value),
            doubtful.value & (h > _CROWDED),
        )

    def _jumped(self, lanes: Value, share: Value, why: Value) -> Value:
        """Apply the jump in these lanes. Returns those in which events set off others for ever."""
        code, step, jump, modes = self.code, self.step, self._jump, self._modes
        self._load(jump, self.x, share)
        jump.arguments[self.size + 1 + self._setting.size] = why
        jump.forward(slopes=True)
        for index in code.range(modes.shape[0]):
            modes[index] = code.where(lanes, jump.output(self.size + index), modes[index])
        endless = lanes & (jump.output(self.size + modes.shape[0]) > 0)
        for row in code.range(self.size):
            step.end[row] = jump.output(row)
            with code.when(self.derivatives):
                jump.pull_output(row, by_theta=True)
                for state in code.range(self.size):
                    step.by_state[row, state] = jump.by_varied(state)
                for index in code.range(jump.parameters):
                    step.by_theta[row, index] = jump.by_theta(index)
        self.move(lanes)
        return endless
