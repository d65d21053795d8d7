"""The method of steps: Dormand-Prince steps that look back on the dense output of earlier ones.

A step ends wherever a delay reaches a kink of the solution, which leaves a milder one there. A step
that is longer than a delay looks back on itself, and is repeated until it agrees with itself.
"""

from typing import Any, NamedTuple

import numpy as np

from nullcline.backends.native.builder import WHOLE, Builder, Memory, Value
from nullcline.backends.native.compiling import Routine
from nullcline.backends.native.crossing import Control, Crossing
from nullcline.backends.native.integration import BEGIN, LENGTH, coefficients, is_finite
from nullcline.backends.native.machine import Linked, Machine, store_lane
from nullcline.backends.native.programs import Program
from nullcline.backends.native.steps import Coefficients, Step
from nullcline.backends.tableaus import DENSE_OUTPUT, LEAST_STEP, ORDER
from nullcline.shapes import Float, Int, States

# A kept step: its beginning and length; the lowest derivative that may jump where it begins; and
# then the coefficients of each delayed state.
_BEGIN, _LENGTH, _KINK, _FIELDS = range(4)
_TERMS = 5
# Steps are kept in a ring, which must reach back over the longest delay: so many at least, and so
# many for each row.
_LEAST_KEPT, _KEPT_A_ROW = 2**15, 8
# Each repeat gains about two digits, at the steps that the tolerance allows.
_MOST_REPEATS = 10
# Of an interval: a kink that is nearer to a step's beginning or end lies there.
_GRAIN = 1e-9


class Course(NamedTuple):
    """The rows, and the pieces into which their intervals are cut."""

    table: Float[Any, "pieces fields"]
    # The piece that each row ends; and for each piece, the lowest derivative of the state that may
    # jump where it begins.
    of_rows: Int[Any, " rows"]
    kinks: Float[Any, " pieces"]
    # The row from which each run sets out, and its last.
    first: Int[Any, " runs"]
    last: Int[Any, " runs"]


class Memories(NamedTuple):
    """What the rates look back on."""

    states: Int[Any, " delays"]
    lengths: Float[Any, " delays"]
    # Unless they are NaN, the interval before the row is remembered as a cubic between its ends,
    # with these slopes in units of its length.
    bridges: Float[Any, "rows delays 2"]
    # That is so only if the flow misses the row by at least this share of the states' scales.
    least_miss: Any


def integrate_delayed(
    program: Program, course: Course, memories: Memories, given: States, control: Control
) -> States:
    """Where the flow arrives at each row. It goes on from there, or from a row of `given` that is
    not NaN, to which the interval is then tilted. The function's last arguments are the earlier
    values."""
    found, runs = np.full(given.shape, np.nan), len(course.first)
    kept = max(_LEAST_KEPT, 1 << (_KEPT_A_ROW * len(course.table) // max(runs, 1)).bit_length())
    limits = control._replace(scales=np.array(control.scales, dtype=float))
    method = coefficients("adaptive")[0], DENSE_OUTPUT
    given = np.ascontiguousarray(given, dtype=float)
    arguments = course, memories, given, *method, limits, kept, found
    program.run(_integrate, arguments, runs, 1, 20 * len(course.table), unbounded=True)
    return found


class _History:
    """The steps of one run, in the time since it began."""

    def __init__(self, code: Builder, memories: Memories, kept: Value) -> None:
        self.code, self.memories, self.count = code, memories, code.variable(0)
        self.delays, self._kept = memories.states.shape[0], kept
        self._steps = code.array(kept, _FIELDS + _TERMS * self.delays)
        # For each delay: the step that it last looked at, and the next at which it meets a kink.
        self._seen, self._ahead = (code.array(self.delays, kind=WHOLE) for _ in range(2))

    def __getitem__(self, index: Value) -> Memory:
        return self._steps[index & (self._kept - 1)]

    def terms(self, index: Value, delay: Value) -> Memory:
        """Of one state in one step."""
        return self[index].after(_FIELDS + _TERMS * delay)

    def begin(self, x: Memory) -> None:
        """With the state constant until now."""
        self.count.value = 0
        self._seen.fill(0)
        self._ahead.fill(1)
        self.open(-1e300, 1e300, ORDER, x)
        self.count.value = 1

    def open(self, begin: Any, length: Any, kink: Any, x: Memory) -> None:
        """Put a constant in the place of the next step."""
        step = self[self.count.value]
        step.fill(0.0)
        step[_BEGIN], step[_LENGTH], step[_KINK] = begin, length, kink
        for delay in self.code.range(self.delays):
            self.terms(self.count.value, delay)[0] = x[self.memories.states[delay]]

    def rewind(self, count: Value) -> None:
        """Forget the steps from that one on."""
        self.count.value = count
        for delay in self.code.range(self.delays):
            for places in (self._seen, self._ahead):
                places[delay] = self.code.minimum(places[delay], count)

    def value(self, delay: Value, now: Value) -> Value:
        """NaN if the ring no longer reaches so far back."""
        code, at, count = self.code, now - self.memories.lengths[delay], self.count.value
        index, oldest = code.variable(self._seen[delay]), code.maximum(count - self._kept + 1, 0)
        with code.loop(lambda: (self[index.value][_BEGIN] > at) & (index.value > oldest)):
            index.value -= 1
        with code.loop(lambda: (self[index.value + 1][_BEGIN] < at) & (index.value < count)):
            index.value += 1
        self._seen[delay] = index.value
        step, c = self[index.value], self.terms(index.value, delay)
        s = (at - step[_BEGIN]) / step[_LENGTH]
        found = c[0] + s * (c[1] + (1.0 - s) * (c[2] + s * (c[3] + (1.0 - s) * c[4])))
        return code.where(s >= 0, found, np.nan)

    def next_kink(self, after: Value) -> tuple[Value, Value]:
        """The first time at which a delay reaches one, and the derivative that then jumps."""
        code = self.code
        time, kink = (code.variable(code.in_lanes(each)) for each in (np.inf, ORDER))
        for delay in code.range(self.delays):
            index, length = code.variable(self._ahead[delay]), self.memories.lengths[delay]

            def is_passed(index: Memory = index, length: Value = length) -> Value:
                step = self[index.value]
                is_smooth = (step[_KINK] >= ORDER - 1) | (step[_BEGIN] + length <= after)
                return is_smooth & (index.value < self.count.value)

            with code.loop(is_passed):
                index.value += 1
            self._ahead[delay], step = index.value, self[index.value]
            with code.when((step[_BEGIN] + length < time.value) & (index.value < self.count.value)):
                time.value, kink.value = step[_BEGIN] + length, step[_KINK] + 1.0
        return time.value, kink.value


class _DelayedStep(Step):
    """Within the piece that the machine's arguments hold, which begins at the time `begin`."""

    def __init__(
        self, machine: Machine, tableau: Coefficients, size: Value, history: _History, dense: Memory
    ) -> None:
        super().__init__(machine.code, machine, tableau, size)
        self.history, self._dense = history, dense
        self.piece, self.begin = machine.arguments.after(size + 1), self.code.array(1)
        self._earlier = machine.arguments.after(machine.arguments.shape[0] - history.delays)

    def time(self, share: Any) -> Value:
        """At that share of the piece."""
        return self.begin[0] + share * self.piece[LENGTH]

    def evaluate(self, x: Memory, share: Value, slopes: bool = False) -> None:
        for delay in self.code.range(self.history.delays):
            self._earlier[delay] = self.history.value(delay, self.time(share))
        super().evaluate(x, share, slopes)

    def remember(self, x: Memory, h: Value, control: Control) -> Value:
        """Write the step that was taken as the history's next. Returns how far that changed, over
        what is allowed."""
        code, history = self.code, self.history
        moved = code.variable(code.in_lanes(0.0))
        for delay in code.range(history.delays):
            state, terms = history.memories.states[delay], history.terms(history.count.value, delay)
            change, size = self.end[state] - x[state], control.scales[state] + abs(x[state])
            slopes = h * self._rates[0, state], h * self._rates[self.stages - 1, state]
            moved.value += abs(change - terms[1]) / (control.tolerance * size)
            moved.value += abs(slopes[0] - change - terms[2]) / (control.tolerance * size)
            _set_cubic(terms, change, *slopes)
            terms[4] = h * self._weighted(self._dense, self.stages, self._rates, state)
        return moved.value


def _set_cubic(terms: Memory, change: Value, leaving: Value, arriving: Value) -> None:
    terms[1], terms[2], terms[3] = change, leaving - change, 2.0 * change - leaving - arriving


@Routine
def _integrate(
    code: Builder,
    linked: Linked,
    begin: Value,
    end: Value,
    course: Course,
    memories: Memories,
    given: Memory,
    tableau: Coefficients,
    dense: Memory,
    control: Control,
    kept: Value,
    found: Memory,
) -> None:
    history, size = _History(code, memories, kept), given.shape[1]
    step = _DelayedStep(Machine(code, linked), tableau, size, history, dense)
    crossing, leaving = Crossing(code, step, derivatives=size < 0), code.array(size)
    x, (proposal, kink) = crossing.x, (code.variable(code.in_lanes(0.0)) for _ in range(2))
    for run in code.range(begin, end):
        first = course.first[run]
        x.assign(given[first])
        history.begin(x)
        proposal.value, kink.value = np.inf, 1.0
        origin = course.table[course.of_rows[code.minimum(first + 1, course.last[run])], BEGIN]
        for row in code.range(first + 1, course.last[run] + 1):
            pieces, opening = (
                (course.of_rows[row - 1] + 1, course.of_rows[row] + 1),
                history.count.value,
            )
            opened = course.table[pieces[0], BEGIN] - origin
            leaving.assign(x)
            for piece in code.range(*pieces):
                step.piece.reshape(course.table.shape[1]).assign(course.table[piece])
                step.begin[0] = course.table[piece, BEGIN] - origin
                kink.value = code.minimum(kink.value, course.kinks[piece])
                with code.when((step.piece[LENGTH] > 0) & is_finite(code, x)):
                    _cross(crossing, step, proposal, kink, control)
            store_lane(found[row], x, code.variable(0).value)
            # After a failure there is no history to go on from.
            may_bridge = memories.bridges[row, 0, 0] < np.inf
            with code.when((given[row, 0] < np.inf) & (is_finite(code, x) | may_bridge)):
                length = step.time(1.0) - opened
                _tilt(history, opening, opened, length, x, given[row])
                is_near = _miss(x, given[row], control) < memories.least_miss
                x.assign(given[row])
                with code.when(may_bridge & (length > 0) & ~is_near):
                    _bridge(history, opening, (opened, length), leaving, x, memories.bridges[row])
                    kink.value = 1.0


def _cross(
    crossing: Crossing, step: _DelayedStep, proposal: Memory, kink: Memory, control: Control
) -> None:
    """One piece. `proposal` is the next step, in time. A failure is NaN."""
    code, history, x, length = step.code, step.history, crossing.x, step.piece[LENGTH]
    share, count, shortest = (
        code.variable(code.in_lanes(0.0)),
        code.variable(0),
        code.variable(np.inf),
    )
    for delay in code.range(history.delays):
        shortest.value = code.minimum(shortest.value, history.memories.lengths[delay])

    def is_going() -> Value:
        is_able = (proposal.value > LEAST_STEP * length) & (count.value < control.most_steps)
        return (share.value < 1) & is_able & step.machine.is_wanted

    with code.loop(is_going):
        at = share.value
        meeting, milder = history.next_kink(step.time(at + _GRAIN))
        meets = (meeting - step.begin[0]) / length
        target = code.where(meets < 1 - _GRAIN, meets, 1.0)
        h = code.minimum(proposal.value / length, target - at)
        history.open(step.time(at), h * length, kink.value, x)
        repeats, moved = code.variable(0), code.variable(code.in_lanes(np.inf))
        with code.loop(lambda: (moved.value > 1) & (repeats.value < _MOST_REPEATS)):
            step.take_with_error(x, at, h)
            moved.value = code.where(h * length > shortest.value, step.remember(x, h, control), 0.0)
            repeats.value += 1
        error = code.maximum(crossing.error(control)[0], code.where(moved.value > 1, 1e3, 0.0))
        following = h * length * crossing.factor(error)
        # A step that was cut short says nothing against a longer one.
        is_cut = (error <= 1) & (h * length < proposal.value)
        proposal.value = code.where(is_cut, code.maximum(following, proposal.value), following)
        with code.when(error <= 1):
            x.assign(step.end)
            share.value = code.where(h < target - at, at + h, target)
            kink.value = code.where(share.value >= meets - _GRAIN, milder, float(ORDER))
            history.count.value += 1
        count.value += 1
    with code.when(share.value < 1):
        x.fill(np.nan)
        proposal.value = np.inf


def _miss(x: Memory, wanted: Memory, control: Control) -> Value:
    total = x.code.variable(x.code.in_lanes(0.0))
    for state in x.code.range(x.shape[0]):
        total.value += abs(wanted[state] - x[state]) / control.scales[state]
    return total.value


def _tilt(
    history: _History, opening: Value, opened: Value, length: Value, x: Memory, wanted: Memory
) -> None:
    """Add a straight line to the steps of one interval, so that they end where is `wanted`."""
    code = history.code
    for index in code.range(opening, history.count.value):
        for delay in code.range(history.delays):
            state, terms = history.memories.states[delay], history.terms(index, delay)
            slope = (wanted[state] - x[state]) / length
            terms[0] += slope * (history[index][_BEGIN] - opened)
            terms[1] += slope * history[index][_LENGTH]


def _bridge(
    history: _History,
    opening: Value,
    span: tuple[Value, Value],
    leaving: Memory,
    arriving: Memory,
    slopes: Memory,
) -> None:
    """Put one cubic in the place of the steps of an interval."""
    history.rewind(opening)
    history.open(*span, 2.0, leaving)
    for delay in history.code.range(history.delays):
        state = history.memories.states[delay]
        change = arriving[state] - leaving[state]
        _set_cubic(history.terms(opening, delay), change, slopes[delay, 0], slopes[delay, 1])
    history.count.value += 1
