"""Integration along stretches of rows, a stretch in each lane.

Each interval is solved by itself, so no step can pass over a pulse or read the next one's input.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nullcline.backends.native.builder import Builder, Memory, Value
from nullcline.backends.native.compiling import Routine
from nullcline.backends.native.crossing import Control, Crossing
from nullcline.backends.native.machine import Linked, Machine, load_lane, store_lane
from nullcline.backends.native.programs import LANES, Program, lanes_for
from nullcline.backends.native.steps import Coefficients, ImplicitStep, Step
from nullcline.backends.tableaus import TABLEAUS
from nullcline.shapes import Float, Int, States

# Among the columns of `Intervals.table`.
BEGIN, LENGTH, STEPS = range(3)
# Of the function. So many take well under a millisecond in any lanes.
_FEW_CALLS = 1000


class Stretches(NamedTuple):
    """Rows that follow one another. A stretch sets out from the row before its first."""

    intervals: Float[Any, "rows fields"]
    first: Int[Any, " stretches"]
    counts: Int[Any, " stretches"]


class Reached(NamedTuple):
    """The state at each row. The Jacobians are those of its interval alone, and have no rows if
    they are not asked for."""

    states: Float[Any, "rows states"]
    by_state: Float[Any, "rows states states"]
    by_theta: Float[Any, "rows states wanted"]


def integrate(
    program: Program,
    stretches: Stretches,
    starts: States,
    method: str,
    control: Control | None = None,
    derivatives: bool = False,
) -> Reached:
    """By one of the `TABLEAUS`: adaptively under a `control`, or in each interval's own steps.

    A row that is in no stretch keeps its value in `starts`, with Jacobians of zero.
    """
    starts, (rows, size) = np.ascontiguousarray(starts, dtype=float), starts.shape
    shape = rows if derivatives else 0, size
    found = Reached(starts.copy(), np.zeros((*shape, size)), np.zeros((*shape, program.wanted)))
    tableau, implicit = coefficients(method)
    count, sweeps = len(stretches.first), 2 + size if derivatives else 1
    calls = stretches.intervals[:, STEPS].sum() * sweeps * (30 if implicit else len(tableau.b))
    limits = control or Control(())
    limits = limits._replace(scales=np.array(limits.scales, dtype=float))
    program.run(
        _integrate,
        (stretches, starts, tableau, limits, found),
        count,
        # A few segments gain less from a single lane than it takes to compile for it.
        LANES if control is None and calls < _FEW_CALLS else lanes_for(count),
        calls,
        unbounded=control is not None,
        implicit=implicit,
        adaptive=control is not None,
    )
    return found


@cache
def coefficients(method: str) -> tuple[Coefficients, bool]:
    """Of one of the `TABLEAUS`, and whether it is implicit."""
    tableau = TABLEAUS[method]
    closing = 0 * tableau.b if tableau.error is None else tableau.error
    if tableau.implicit:
        closing = np.linalg.solve(tableau.a.T, tableau.b)
    parts = tableau.a, tableau.b, tableau.c, closing
    return Coefficients(*map(np.ascontiguousarray, parts)), tableau.implicit


@Routine
def _integrate(
    code: Builder,
    linked: Linked,
    begin: Value,
    end: Value,
    stretches: Stretches,
    starts: Memory,
    tableau: Coefficients,
    control: Control,
    found: Reached,
    *,
    implicit: bool,
    adaptive: bool,
) -> None:
    machine, size = Machine(code, linked), starts.shape[1]
    step = (ImplicitStep if implicit else Step)(code, machine, tableau, size)
    crossing = Crossing(code, step, derivatives=found.by_state.shape[0] > 0)
    interval, counts = machine.arguments.after(size + 1), code.array(1)
    for first in code.range(begin, end, step=code.lanes):
        used, longest = code.minimum(end - first, code.lanes), code.variable(0)
        counts.fill(0.0)
        for lane in code.range(used):
            load_lane(crossing.x, lane, starts[stretches.first[first + lane] - 1])
            counts.by_lane()[0, lane] = stretches.counts[first + lane]
            longest.value = code.maximum(longest.value, stretches.counts[first + lane])
        # The next step, in units of time.
        proposal = code.variable(code.in_lanes(np.inf))
        for offset in code.range(longest.value):
            for lane, row in rows_at(code, stretches, first, used, offset):
                load_lane(interval, lane, stretches.intervals[row])
            live = counts[0] > offset
            if adaptive:
                length = abs(interval[LENGTH])
                live &= (length > 0) & is_finite(code, crossing.x)
                following = crossing.adaptively(live, proposal.value / length, control)
                # An interval far shorter than its neighbours says nothing against a long step.
                following = code.where(following < 1, following * length, np.inf)
                proposal.value = code.where(live, following, proposal.value)
            else:
                crossing.in_equal_steps(code.where(live, interval[STEPS], 0.0))
            for lane, row in rows_at(code, stretches, first, used, offset):
                _store(code, crossing, found, lane, row)


def rows_at(code: Builder, stretches: Stretches, first: Value, used: Value, offset: Value) -> Any:
    """A loop over the lanes whose stretch goes that far, each with its row."""
    for lane in code.range(used):
        with code.when(offset < stretches.counts[first + lane]):
            yield lane, stretches.first[first + lane] + offset


def is_finite(code: Builder, x: Memory) -> Value:
    """Whether every entry is, in each lane."""
    total = code.variable(code.in_lanes(0.0))
    for state in code.range(x.shape[0]):
        total.value += abs(x[state])
    return total.value < np.inf


def _store(code: Builder, crossing: Crossing, found: Reached, lane: Value, row: Value) -> None:
    store_lane(found.states[row], crossing.x, lane)
    with code.when(crossing.derivatives):
        store_lane(found.by_state[row], crossing.by_state, lane)
        store_lane(found.by_theta[row], crossing.by_theta, lane)
