"""Runs that are followed from box to box. Counting their jumps maximises the likelihood."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from nullcline.data.boxes import Boxes, jumps
from nullcline.data.dataset import Data
from nullcline.fitting.checking.validation import root_mean_square as size
from nullcline.fitting.checking.validation import spreads
from nullcline.fitting.stochastic.judging import Odds, memory
from nullcline.models.markov import MarkovGrid
from nullcline.result import ColumnScore, Finding

_MEMORY = 0.2
_LONGER, _DISAGREEMENT = 4, 1.5
_LEAST_RELAXATIONS = 10


def counted(data: Data, boxes: int, lag: float) -> MarkovGrid | None:
    """None if no two rows are a lag apart."""
    begins, ends = jumps(data, lag)
    if not len(begins):
        return None
    grid = Boxes.over(data.measured, boxes)
    # A box that no run was seen to leave counts as the nearest that one was.
    grid = replace(grid, cells=grid.cells[np.unique(grid.of_row[begins])])
    blank = MarkovGrid.of(data.roles.outputs, grid, sparse.eye_array(len(grid.cells)), lag)
    grid = replace(grid, of_row=blank.box_of(data.measured))
    places = grid.of_row[ends], grid.of_row[begins]
    counts = sparse.coo_array((np.ones(len(ends)), places), shape=blank.matrix.shape)
    return MarkovGrid.of(data.roles.outputs, grid, counts, lag)


def jump_odds(model: MarkovGrid, data: Data, rng: np.random.Generator) -> Odds:
    """Of each jump in the data. One that the model never saw gets a share of a random walk's
    chance, as large as that of the jumps seen once (Good and Turing)."""
    shown = model.counted
    box, matrix = model.box_of(data.measured), model.matrix
    source, target = (box[rows] for rows in jumps(data, model.lag))
    weights = model.theta * model.occupancy[model.sources]
    moves = model.cells[np.r_[model.targets, target]] - model.cells[np.r_[model.sources, source]]
    kinds = np.unique(moves, axis=0, return_inverse=True)[1].ravel()
    shares = np.bincount(kinds[: len(weights)], weights, kinds.max() + 1)
    independent = model.occupancy[target]
    rare = len(shares) / (shown + len(shares))
    walk = (1 - rare) * shares[kinds[len(weights) :]] + rare * independent
    once = np.bincount(model.sources, shown * weights < 1.5)[source]
    novel = (once + 0.5) / (np.maximum(once, shown * model.occupancy[source]) + 1)
    own = matrix[target, source]
    chances = (1 - novel) * own + novel * walk, walk, independent
    # The 95% region is the likeliest boxes, and a part of the last.
    order = np.lexsort((-model.theta, model.sources))
    ahead = np.empty(len(order))
    ahead[order] = np.cumsum(model.theta[order]) - model.theta[order] - model.sources[order]
    ahead = sparse.csc_array((ahead, (model.targets, model.sources)), matrix.shape)[target, source]
    place = np.where(
        own > 0,
        (1 - novel) * (ahead + own * rng.random(len(own))),
        1 - novel * rng.random(len(own)),
    )
    logs = np.log(np.array(chances) / model.width.prod())
    return Odds(logs[0], logs[1], logs[2], place < 0.95)


def jump_errors(model: MarkovGrid, data: Data) -> tuple[ColumnScore, ...]:
    begins, ends = jumps(data, model.lag)
    guesses = _expected(model, data)[begins], model.occupancy @ model.centres, data.measured[begins]
    return errors_of(model, data, [data.measured[ends] - guess for guess in guesses])


def errors_of(model: MarkovGrid, data: Data, misses: list[np.ndarray]) -> tuple[ColumnScore, ...]:
    """From the misses of the model, of the mean and of the last value."""
    columns = zip(model.states, *(each.T for each in misses), spreads(data), strict=True)
    return tuple(
        ColumnScore(name, size(own), size(mean), size(last), float(spread), np.nan)
        for name, own, mean, last, spread in columns
    )


def tracked_faults(model: MarkovGrid, data: Data, boxes: int) -> list[Finding]:
    begins, ends = jumps(data, model.lag)
    stride = max(int(np.median(ends - begins)), 1)
    misses = (data.measured[ends] - _expected(model, data)[begins])[::stride]
    recalled = max(memory(each, data.run[ends][::stride]) for each in misses.T)
    slowest = model.relaxation_times(1).max(initial=0)
    if slowest * _LEAST_RELAXATIONS > data.intervals.sum():
        message = (
            f"The slowest relaxation takes {slowest:.3g}, too long for this record to show the "
            "stationary density. Record for longer, or add runs."
        )
        return [Finding("unidentifiable", message)]
    # If the box tells all, the relaxation times are the same at any lag.
    coarse = counted(data, boxes, _LONGER * model.lag) if slowest > _LONGER * model.lag else None
    later = coarse.relaxation_times(1).max(initial=0) if coarse else slowest
    message = (
        "Where a run goes next depends on more than its box, so the relaxation times are off. Use "
        "a longer lag or more boxes, or measure another state."
    )
    return [Finding("correlated-residuals", message)] * bool(
        recalled > _MEMORY or later > _DISAGREEMENT * slowest
    )


def _expected(model: MarkovGrid, data: Data) -> np.ndarray:
    return (model.matrix.T @ model.centres)[model.box_of(data.measured)]
