"""A start for equations whose `when` resets a measured state, as a neuron's does.

Their cost jumps wherever a reset crosses a row, so no slope leads to the right threshold. But the
data show the resets, and the rates can be fitted between them.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.backends.points import Points
from nullcline.data.spikes import robust_deviation
from nullcline.families.typed.stages import as_free_run, profiled_deviance, run_freely
from nullcline.families.typed.switching import Movable, placed
from nullcline.inference.estimate import Estimate
from nullcline.inference.objective import Posterior
from nullcline.inference.shooting import Condensed
from nullcline.inference.tightening import first_stage
from nullcline.language.events import Change
from nullcline.language.system import System
from nullcline.language.tree import Expression, Name, apply
from nullcline.shapes import CovarianceFactor, RowIndices

# A reset is a change from the row before of so many usual ones, and of this share of the scale.
_UNUSUAL, _LARGE = 8.0, 0.5
# Rows on either side of a reset that are left out while its time is still uncertain.
_MARGIN = 2
# Tries to put each reset between its own two rows, and the largest relative change of one.
_DRAWS, _WIDEST = 60, 0.02


def reset_rows(start: Estimate) -> RowIndices:
    """The rows before which a measured state that a `when` changes seems to have jumped."""
    data, system, found = start.data, start.system, np.zeros(len(start.data), dtype=bool)
    for state in (system.states.index(each.target.label) for each in _measured_changes(system)):
        steps = np.where(data.first, 0, np.diff(start.nodes[:, state], prepend=0))
        sizes, least = (
            np.abs(steps),
            max(_UNUSUAL * robust_deviation(steps), _LARGE * start.scales[state]),
        )
        # The rise to a spike may be steep too, but the reset is the larger step.
        found |= (sizes > least) & (sizes > np.roll(sizes, 1)) & (sizes >= np.roll(sizes, -1))
    return np.flatnonzero(found)


def from_resets(start: Estimate, rows: RowIndices, seed: int) -> Estimate | None:
    """A rough fit, given those rows."""
    data, system = start.data, start.system
    smooth = start.model.replace(system=replace(system, events=(), starts=()))
    between = first_stage(
        start.but(model=smooth, data=data.cut(np.isin(np.arange(len(data)), rows)))
    )
    if between is None:
        return None
    start = start.with_theta(between.model.theta).but(nodes=between.nodes)
    for movable in _conditions(start, rows):
        start = placed(start, movable, 0) or start
    is_near = np.isin(np.arange(len(data)), rows[:, None] + np.arange(-_MARGIN, _MARGIN))
    found = run_freely(start.but(data=data.blank(is_near)), growing=True)
    if found is None or not (local := Condensed.at(found)).finite:
        return None
    return _between_own_rows(found.but(data=data), Posterior(local).covariance_factor, seed)


def _between_own_rows(best: Estimate, factor: CovarianceFactor, seed: int) -> Estimate:
    """A random walk that keeps each gain, in the directions that the other rows leave open."""
    rng, least, sizes = (
        np.random.default_rng(seed),
        profiled_deviance(best),
        np.abs(best.model.theta) + 1e-300,
    )
    directions, lengths, _ = np.linalg.svd(factor / sizes[:, None], full_matrices=False)
    for _ in range(_DRAWS):
        reach = np.minimum(lengths, _WIDEST * 10 ** rng.uniform(-2, 0))
        theta = best.model.theta + sizes * (directions @ (reach * rng.normal(size=len(reach))))
        trial = as_free_run(best.with_theta(best.parameters.clipped(theta)))
        if trial and (deviance := profiled_deviance(trial)) < least:
            best, least = trial, deviance
    return best


def _measured_changes(system: System) -> list[Change]:
    changes = (c for each in system.events if each.condition is not None for c in each.changes)
    return [
        each for each in changes if system.states.index(each.target.label) in system.measured_states
    ]


def _conditions(start: Estimate, rows: RowIndices) -> list[Movable]:
    """Midway to each row the levels are zero, and the changes lead to the state that follows."""
    system, halves = start.system, start.data.intervals[rows] / 2
    before, after = (_moved(start, rows + at, sign * halves) for at, sign in ((-1, 1), (0, -1)))
    wanted: list[tuple[Expression, float]] = [
        (level, 0.0) for level in system.switches.direct_levels
    ]
    for change in _measured_changes(system):
        value = (
            change.amount
            if change.sign == "="
            else apply(change.sign[0], change.target, change.amount)
        )
        wanted.append((value, after.states[:, system.states.index(change.target.label)].mean()))
    taken, found = {n for rate in system.rate_names for n in system.uses(rate)}, []
    for expression, target in wanted:
        own = system.uses(expression) - taken
        places = [at for at, name in enumerate(system.parameters) if Name(name).label in own]
        for index in places[-1:]:
            found.append(Movable(index, partial(_mean_error, expression, before, target)))
            taken.add(Name(system.parameters[index]).label)
    return found


def _moved(estimate: Estimate, rows: RowIndices, lengths: np.ndarray) -> Points:
    """Those nodes after an Euler step."""
    at = estimate.points.take(rows)
    return Points(
        at.times + lengths, at.states + lengths[:, None] * estimate.kernel.rates(at), at.inputs
    )


def _mean_error(
    expression: Expression, at: Points, wanted: float, estimate: Estimate, _: int
) -> float:
    return float(estimate.kernel.evaluate([expression], at).mean() - wanted)
