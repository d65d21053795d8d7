"""Starts for parameters that decide when a switch or an event happens.

The cost has a kink, and often a local optimum, wherever such a moment crosses a row; and no slope
while it lies outside the record. So each is placed between chosen rows.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from nullcline.backends.jumps import timed_jumps
from nullcline.backends.points import Points
from nullcline.families.typed.optima import EQUAL
from nullcline.families.typed.stages import as_free_run, polish, profiled_deviance
from nullcline.inference.dead_times import fitted_delays
from nullcline.inference.estimate import Estimate
from nullcline.inference.shooting import descend, predicted_cost
from nullcline.language.groups import label_number
from nullcline.language.levels import own_name
from nullcline.language.system import System
from nullcline.language.tree import Expression, Name
from nullcline.shapes import RowIndices

# Places that are tried for one switch: so many rows on either side of it, and so many all over.
_BESIDE, _ALL_OVER = 3, 16
# Of those, the few that are fitted.
_FOLLOWED = 4
# The secant method is exact at once for a time or a threshold, and nearly so for a function of one.
_SECANT_STEPS = 20


class Movable(NamedTuple):
    """A parameter, and what it moves."""

    parameter: int
    # Zero where that happens midway to the row from the one before.
    distance: Callable[[Estimate, int], float]
    # If it is one label's value: the place of the descriptor that numbers them, and its number.
    label: tuple[int, int] | None = None


def movables(system: System) -> list[Movable]:
    """One for each switch or timed event that has a parameter which no earlier one took."""
    if system.shared:
        return [own for each in movables(system.shared) for own in _for_labels(each, system)]
    offered: list[tuple[Sequence[Expression], Callable[[Estimate, int], float]]] = [
        (jump.timing, partial(_to_event, kind)) for kind, jump in enumerate(timed_jumps(system))
    ]
    offered += [([level], partial(_level, level)) for level in system.switches.direct_levels]
    found: dict[int, Movable] = {}
    for expressions, distance in offered:
        used = {label for each in expressions for label in system.uses(each)}
        own = [at for at, name in enumerate(system.parameters) if Name(name).label in used]
        for index in [at for at in own if at not in found][-1:]:
            found[index] = Movable(index, distance)
    return list(found.values())


def _for_labels(shared: Movable, system: System) -> Iterator[Movable]:
    """One for each of its values, if it differs by a column."""
    assert system.shared is not None
    name = system.shared.parameters[shared.parameter]
    labels: dict[str, tuple[int, int] | None] = {name: None}
    for column in (each.column.name for each in system.grouped if each.target.name == name):
        place, own = system.inputs.index(label_number(column)), dict(system.levels)[column]
        labels = {own_name(name, label): (place, at) for at, label in enumerate(own, 1)}
    for index, each in enumerate(system.parameters):
        if each in labels:
            yield Movable(index, shared.distance, labels[each])


def placed_at_random(
    start: Estimate, each: Sequence[Movable], rng: np.random.Generator
) -> Estimate:
    """With each between rows of its own."""
    for movable in each:
        tries = (placed(start, movable, row) for row in rng.choice(_later_rows(start, movable), 3))
        start = next(filter(None, tries), start)
    return start


def fits_elsewhere(best: Estimate, movable: Movable) -> Iterator[Estimate]:
    """Fits from the places for it that promise most."""
    others = best.free & (np.arange(len(best.free)) != movable.parameter)
    trials = (as_free_run(each.with_parameters(free=others)) for each in _elsewhere(best, movable))
    for trial in sorted(filter(None, trials), key=predicted_cost)[:_FOLLOWED]:
        # The others adapt first, or it would be pulled straight back.
        adapted = descend(trial, iterations=4, tolerance=0.1)[0]
        yield descend(adapted.with_parameters(free=best.free), iterations=12, tolerance=0.1)[0]


def settled_at_kinks(best: Estimate) -> Estimate:
    """An optimum may lie where a switch or a delay meets a row. Steps in all the parameters fail
    there, so it has converged if the others do while those are held, and freeing them gains
    nothing."""
    system = best.system
    places = [each.parameter for each in movables(system)]
    places += [each.parameter for each in fitted_delays(best)]
    # A reset makes the cost jump, and a step may fail there far from any optimum.
    if best.converged or not places or system.switches.conditions:
        return best
    others = best.free & ~np.isin(np.arange(len(best.free)), places)
    held = polish(best.with_parameters(free=others))
    freed = descend(held.with_parameters(free=best.free), iterations=10, tolerance=1e-5)[0]
    gain = profiled_deviance(held) - profiled_deviance(freed)
    return freed.but(converged=held.converged and gain < EQUAL)


def _elsewhere(best: Estimate, movable: Movable) -> Iterator[Estimate]:
    """With it between other rows: those beside its own, and others all over the record."""
    rows = _later_rows(best, movable)
    spread = np.linspace(0, len(rows) - 1, _ALL_OVER).astype(int)
    coarse = np.abs([movable.distance(best, row) for row in rows[spread]])
    middle = int(np.nan_to_num(coarse, nan=np.inf).argmin())
    low, high = spread[max(middle - 1, 0)], spread[min(middle + 1, _ALL_OVER - 1)]
    around = np.unique(np.linspace(low, high, _ALL_OVER).astype(int))
    fine = np.abs([movable.distance(best, row) for row in rows[around]])
    own = around[np.nan_to_num(fine, nan=np.inf).argmin()]
    beside = np.clip(own + np.arange(-_BESIDE, _BESIDE + 1), 0, len(rows) - 1)
    return filter(None, (placed(best, movable, row) for row in rows[np.union1d(spread, beside)]))


def placed(estimate: Estimate, movable: Movable, row: int) -> Estimate | None:
    """With the switch midway to that row; None if no value within the bounds puts it there."""

    def at(value: float) -> Estimate:
        theta = estimate.model.theta.copy()
        theta[movable.parameter] = value
        return estimate.with_theta(theta)

    low, high = (
        each[movable.parameter] for each in (estimate.parameters.low, estimate.parameters.high)
    )
    old = float(estimate.model.theta[movable.parameter])
    new, before = 1.01 * old or 1.0, movable.distance(estimate, row)
    least = 1e-6 * abs(before)
    with suppress(ZeroDivisionError):
        for _ in range(_SECANT_STEPS):
            if abs(now := movable.distance(at(new), row)) <= least:
                return at(new) if low <= new <= high else None
            aim = new - now * (new - old) / (now - before)
            # Halfway to a bound, beyond which the time may not depend on it.
            inside = aim if low < aim < high else (new + (low if aim <= low else high)) / 2
            old, new, before = new, inside, now
    return None


def _later_rows(estimate: Estimate, movable: Movable) -> RowIndices:
    """Those at which it may act, in the order of their times."""
    data = estimate.data
    rows = np.flatnonzero(data.intervals > 0)
    if movable.label and (own := data.inputs[rows, movable.label[0]] == movable.label[1]).any():
        rows = rows[own]
    return rows[np.argsort(data.times[rows], kind="stable")]


def _level(level: Expression, estimate: Estimate, row: int) -> float:
    both = estimate.points.take(slice(row - 1, row + 1))
    middle = Points(*(each.mean(axis=0, keepdims=True) for each in both))
    return float(estimate.kernel.evaluate([level], middle).item())


def _to_event(kind: int, estimate: Estimate, row: int) -> float:
    """To the first of that kind in the row's run."""
    pair = estimate.data.take(slice(row - 1, row + 1))
    events = estimate.kernel.timed_events(pair)
    times = events.times[events.kind == kind]
    return float(times[0] - pair.times.mean()) if len(times) else np.nan
