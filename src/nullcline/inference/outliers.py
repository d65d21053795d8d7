"""Cells that the rest of the data, through the model, predict very badly.

A plain residual will not do: a run's first cell sets its own node, so its residual is small however
wrong it is. Each cell is judged by its deletion residual, its error had it been left out.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from nullcline.data.dataset import Data
from nullcline.data.scatter import robust_deviation, running_deviation
from nullcline.data.spikes import stretches, without_excursions
from nullcline.inference.estimate import TIGHT, Estimate
from nullcline.inference.hyperparameters import refine, with_best_process_noise
from nullcline.inference.objective import Posterior
from nullcline.inference.shooting import Condensed, Shooting
from nullcline.shapes import CellMask, Columns, PerRow, RowIndices, RowMask
from nullcline.time_limit import out_of_time

# The share of clean tables that may lose a cell.
_FALSE_ALARMS = 0.004
# Of a column: the most cells that are tested, so that the rest can still show the noise.
_MOST_TESTED = 0.25
# Each round takes the cells within half of the worst, since those bend the fit and hide the others.
_ROUNDS = 10
# As a share of the column's scale: an error that is too small to matter, as the solver's is.
_TINY = 1e-3
# Problems that are solved to find the leverages; a prime, so that it falls in step with nothing.
# On a long record no cell has much, and fewer will do.
_PROBES, _FEW_PROBES, _LONG = 61, 13, 20_000
# A cell that sets its own fit more than this cannot be judged at all.
_MOST_LEVERAGE = 0.98
# In standard deviations, and beyond chance: a neighbour's error; and the largest of some defects.
_RAISED, _JUMP = 3.0, 4.0
# Of a column's sum of squares: a cell that is worth a fit without it; and further wild cells that
# together change nothing, as a few do in a long record.
_DOMINANT, _SLIGHT = 0.7, 0.02
# Where the model strays, a cell must be this many times further out. Its misfit is not normal, and
# it must not drop the cells that refute it.
_BESIDE_MISFIT = 2.0


class Wild(NamedTuple):
    """Cells far from the fit."""

    # Those that stand alone; and those that move with their neighbours, as the system might.
    alone: CellMask
    together: CellMask


def find_outliers(estimate: Estimate, straying: Estimate, whole: Data) -> Wild:
    """Among the cells of `whole`, which are the estimate's rows with nothing set aside.

    `straying` is the same fit with the process noise that the evidence prefers. That takes up any
    smooth misfit, so a cell must stand out from its neighbours too.
    """
    suspected = tried = aside = whole.seen & ~estimate.data.seen
    for _ in range(_ROUNDS):
        errors = deletion_residuals(straying.with_parameters(free=estimate.free), whole)
        wild = _significant(errors, straying, whole)
        if straying.process.is_loose and (wild & ~suspected).any():
            wild &= suspected | _significant(errors, straying, whole, _BESIDE_MISFIT)
        squares = np.where(aside, 0, errors**2)
        wild &= aside | (np.sum(squares, axis=0, where=wild) > _SLIGHT * squares.sum(axis=0))
        revised = wild & (aside | _worst(np.where(wild & ~aside, np.abs(errors), 0)))
        if np.array_equal(revised, aside):
            revised = aside | _dominant(np.where(tried, 0, errors), straying)
        if np.array_equal(revised, aside) or out_of_time():
            break
        aside, tried = revised, tried | revised
        estimate = refine(
            estimate.but(data=whole.without(aside)),
            rounds=3,
            iterations=5,
            process_noise=estimate.process.level > TIGHT,
            growth=True,
            least_gain=0.5,
        )
        straying = with_best_process_noise(estimate)
    alone, jumps = np.zeros_like(wild), _jumps(straying) if wild.any() else whole.first
    for column, seen in enumerate(whole.seen.T):
        own, doubted = errors[seen, column], suspected[seen, column]
        alone[seen, column] = _alone(own, wild[seen, column], doubted, jumps[seen], whole.run[seen])
    return Wild(alone, wild & ~alone)


def deletion_residuals(estimate: Estimate, whole: Data) -> Columns:
    """For each cell of `whole`: its error from a fit of the estimate's other cells, over the
    standard deviation of that. To first order; zero where it cannot be told."""
    restored, columns = estimate.but(data=whole), len(estimate.sigma)
    local = Condensed.at(restored)
    if not local.finite:
        return np.zeros(whole.seen.shape)
    misfits = -local.problem.residuals(restored)[0][:, :columns]
    kept = 1 - _leverages(Posterior(local))
    root = np.sqrt(kept.clip(1 - _MOST_LEVERAGE, 1))
    errors = np.where(estimate.data.seen, misfits / root, misfits * root)
    # The residuals of small counts are skewed, and their own dispersion is checked.
    errors[:, estimate.count_columns] = 0
    return np.where(whole.seen & ((kept > 1 - _MOST_LEVERAGE) | ~estimate.data.seen), errors, 0)


def _leverages(posterior: Posterior[Condensed]) -> Columns:
    """The share of a change in each cell that its own fitted value follows.

    Cells that are far apart are changed at once, with random signs, so the work is linear.
    """
    local, seen = posterior.local, posterior.local.point.data.seen
    rows, columns = np.nonzero(seen)
    count = min(_PROBES if len(seen) < _LONG else _FEW_PROBES, len(rows))
    probe, signs = np.arange(len(rows)) % count, np.random.default_rng(0).choice([-1, 1], len(rows))
    changes = np.zeros((*local.misfits.shape[:2], count))
    changes[rows, columns, probe] = signs
    _, left, _ = local.chain.solve(changes, np.zeros((*local.defects.shape[:2], count)))
    found = np.zeros(seen.shape)
    found[rows, columns] = 1 - signs * left[rows, columns, probe]
    return found + np.sum((local.misfits[:, : seen.shape[1], 1:] @ posterior.factor) ** 2, axis=2)


def _significant(errors: Columns, estimate: Estimate, whole: Data, margin: float = 1.0) -> CellMask:
    observation, wild = estimate.observation, np.zeros(errors.shape, dtype=bool)
    typical = observation.relative * observation.growth_at(observation.scales)
    for column, seen in enumerate(whole.seen.T):
        own = errors[seen, column]
        # Where the errors around it are clearly larger than elsewhere, a cell is held to them.
        around = running_deviation(own, np.arange(len(own))) / (
            1.5 * robust_deviation(own) + 1e-300
        )
        extreme = _extreme(
            own / np.maximum(around, 1),
            _used_up(estimate),
            _FALSE_ALARMS / whole.seen.sum(),
            margin,
        )
        wild[seen, column] = extreme & (np.abs(own) * typical[column] > _TINY)
    return wild


def _dominant(errors: Columns, estimate: Estimate) -> CellMask:
    """The worst cell, if it holds most of its column's squares. Among few cells it bends the fit so
    far that the others seem wild too, and only a fit without it can tell."""
    shares = errors**2 / np.maximum(estimate.data.seen.sum(axis=0) - _used_up(estimate), 1)
    return (shares == shares.max()) & (shares > _DOMINANT)


def _used_up(estimate: Estimate) -> float:
    """Roughly how many of each column's degrees of freedom the starts and the parameters take."""
    starts = estimate.data.seen.sum() - estimate.observations
    return float(starts + len(estimate.parameters.names)) / len(estimate.sigma)


def _extreme(errors: PerRow, used: float, chance: float, margin: float) -> RowMask:
    """Rosner's (1983) test: the largest errors, down to the last that is beyond belief beside all
    the smaller ones. So several cannot hide each other."""
    order = np.argsort(-np.abs(errors))
    squares, tested = errors[order] ** 2, np.arange(int(_MOST_TESTED * len(errors)))
    rest = len(errors) - 1 - tested
    variances = np.cumsum(squares[::-1])[::-1][tested + 1] / rest
    # The degrees of freedom are counted down twice as fast, since the rest are the smallest.
    limits = margin * special.stdtrit(np.maximum(rest - tested - used, 1), 1 - chance / 2)
    beyond = np.flatnonzero(squares[tested] > limits**2 * variances)
    found = np.zeros(len(errors), dtype=bool)
    found[order[: beyond.max(initial=-1) + 1]] = True
    return found


def _worst(sizes: Columns) -> CellMask:
    """The cells within half of the largest, that are also the largest within two rows."""
    by_row = np.pad(sizes.max(axis=1), 2)
    around = np.lib.stride_tricks.sliding_window_view(by_row, 5).max(axis=1)
    return (sizes >= around[:, None]) & (sizes > sizes.max() / 2)


def _jumps(straying: Estimate) -> RowMask:
    """The rows beside which the state itself leaves the model, far more than it does elsewhere."""
    if not straying.process.is_loose:
        return np.zeros(len(straying.data), dtype=bool)
    problem = Shooting(straying)
    defects = problem.residuals(straying)[1] / problem.deviations
    usual = np.array([robust_deviation(each[~straying.data.first]) for each in defects.T])
    large = np.any(np.abs(defects) > _JUMP * usual, axis=1) & ~straying.data.first
    return large | np.roll(large, -1)


def _alone(
    errors: PerRow, wild: RowMask, suspected: RowMask, jumps: RowMask, run: RowIndices
) -> RowMask:
    """The wild cells whose neighbours are ordinary. Beside a jump or a pulse, they are not."""
    sizes, trailed = np.abs(errors) / (robust_deviation(errors) + 1e-300), np.zeros_like(wild)
    lengths = np.bincount(run)
    for places in stretches(wild, run):
        beside = [at for at in (places[0] - 1, places[-1] + 1) if 0 <= at < len(run)]
        raised = max((sizes[at] for at in beside if run[at] == run[places[0]]), default=0)
        crowded = len(places) > 2 or 1 < len(places) == lengths[run[places[0]]]
        is_raised = raised > max(_RAISED, sizes[places].min() / 4)
        trailed[places] = crowded or is_raised or jumps[places].any()
    # A spike that was seen with no model, and that the model does not explain, needs no more proof.
    return (wild & suspected) | without_excursions(errors, wild & ~suspected, trailed, run)
