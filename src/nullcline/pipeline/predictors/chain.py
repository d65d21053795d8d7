"""Forecasts of a Markov chain: of single jumps, or of a population's later snapshots."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from nullcline.data.arranging import Arranged
from nullcline.data.boxes import are_snapshots, full_rows, jumps
from nullcline.data.dataset import Data
from nullcline.inference.populations import Snapshots, fit_random_walk
from nullcline.models.markov import MarkovGrid
from nullcline.pipeline.holdout import Holdout
from nullcline.pipeline.predictors.base import nothing_to_score
from nullcline.pipeline.predictors.densities import density_table
from nullcline.pipeline.predictors.ensemble import Draw, EnsemblePredictor
from nullcline.pipeline.scores import ColumnScore, LogDensities, Validation, spreads
from nullcline.pipeline.solution import Solution
from nullcline.shapes import Float, Members, PerColumn, PerInput, PerRow, RowMask, States


@dataclass(frozen=True)
class JumpPredictor(EnsemblePredictor):
    """A jump is of all the states together, so each column has the same log densities."""

    def starts(
        self, data: Data, count: int, rng: np.random.Generator
    ) -> tuple[Data, RowMask, Draw]:
        """A chain starts from full rows; from all of a snapshot, if several share a time."""
        full, moment = np.asarray(data.seen.all(axis=1)), data.snapshot

        def draw(row: int) -> Members:
            together = np.arange(*np.searchsorted(moment, [moment[row], moment[row] + 1]))
            members = together[full[together]]
            if not len(members):
                return np.full((count, len(self.model.states)), np.nan)
            return data.measured[rng.choice(members, count)]

        return data, np.isin(moment, moment[full]), draw

    @abstractmethod
    def of_jumps(self, data: Data, rng: np.random.Generator) -> Validation:
        """Of each row that comes a lag after another."""

    def validate(self, trial: Solution, holdout: Holdout, rng: np.random.Generator) -> Validation:
        if not self._has_jumps(tested := holdout.data.keep(holdout.rows)):
            return Validation("nothing", ())
        return replace(self.of_jumps(tested, rng), held_out=holdout.description)

    def score(self, arranged: Arranged, means: PerColumn) -> Validation:
        if not self._has_jumps(data := full_rows(arranged.data)):
            raise nothing_to_score(f"two full rows that are {self.model.interval:g} apart")
        rng = np.random.default_rng(0)
        return self.of_population(data, rng) if are_snapshots(data) else self.of_jumps(data, rng)

    def of_population(self, data: Data, rng: np.random.Generator) -> Validation:
        """Of the members of each snapshot, given the first."""
        raise nothing_to_score("tracked runs, and here many rows share each time")

    def validation(self, data: Data, errors: list[States], each: LogDensities) -> Validation:
        """The errors are the model's and the two baselines'."""
        names = self.model.states
        scores = tuple(
            ColumnScore.of(name, (part[:, at] for part in errors), spread, np.nan)
            for at, (name, spread) in enumerate(zip(names, spreads(data), strict=True))
        )
        return Validation("", scores, densities=tuple(map(each.score, names)), log_densities=each)

    def _has_jumps(self, data: Data) -> bool:
        assert self.model.interval
        return len(jumps(data, self.model.interval)[0]) > 0


@dataclass(frozen=True)
class ChainPredictor(JumpPredictor):
    """For a Markov grid."""

    model: MarkovGrid

    def validate(self, trial: Solution, holdout: Holdout, rng: np.random.Generator) -> Validation:
        if not are_snapshots(holdout.data):
            return super().validate(trial, holdout, rng)
        found = self.of_snapshots(holdout.data, holdout.rows, rng)
        return replace(found, held_out=holdout.description)

    def of_population(self, data: Data, rng: np.random.Generator) -> Validation:
        return self.of_snapshots(data, np.ones(len(data), dtype=bool), rng)

    def density(
        self, starts: States | None, time: float, inputs: PerInput, sides: list[int], seed: int
    ) -> pd.DataFrame:
        model = self.model
        shares = model.stationary() if starts is None else self._shares_after(starts, time)
        cells = model.cells[:, sides]
        density = np.zeros(cells.max(axis=0) + 1)
        np.add.at(density, tuple(cells.T), shares / model.width[sides].prod())
        axes = [
            model.low[side] + (np.arange(count) + 0.5) * model.width[side]
            for side, count in zip(sides, density.shape, strict=True)
        ]
        return density_table(model, sides, axes, density)

    def of_snapshots(self, data: Data, rows: RowMask, rng: np.random.Generator) -> Validation:
        """Of each member in those rows, but for a run's first; the errors are of their means."""
        model = self.model
        snapshots = Snapshots.of(data, model.box_of(data.measured), len(model.cells), model.lag)
        scored = (np.bincount(data.snapshot, rows) > 0) & (snapshots.lags > 0)
        shares, counts = snapshots.expected(model.matrix), snapshots.counts
        repeats = np.where(scored[:, None], counts, 0).ravel().astype(int)
        members = np.unravel_index(np.repeat(np.arange(counts.size), repeats), counts.shape)
        walk = snapshots.expected(fit_random_walk(snapshots, model.cells).matrix())
        pooled = np.broadcast_to(counts.sum(axis=0) / counts.sum(), counts.shape)
        # The 95% region is the likeliest boxes, and a part of the last.
        order, ahead = np.argsort(-shares, axis=1), np.empty_like(shares)
        np.put_along_axis(ahead, order, np.take_along_axis(shares, order, 1).cumsum(axis=1), 1)
        place = ahead[members] - shares[members] * rng.random(len(members[0]))
        means = counts / counts.sum(axis=1, keepdims=True) @ model.centres
        guesses = shares @ model.centres, pooled @ model.centres, np.roll(means, 1, axis=0)
        chances = [each[members] for each in (shares, walk, pooled)]
        return self._of_chances(data, [(means - each)[scored] for each in guesses], chances, place)

    def of_jumps(self, data: Data, rng: np.random.Generator) -> Validation:
        """A jump that the model never saw gets a share of a random walk's chance, as large as that
        of the jumps seen once (Good and Turing)."""
        model, matrix, counted = self.model, self.model.matrix, self.model.counted
        (begins, ends), box = jumps(data, model.lag), model.box_of(data.measured)
        source, target = box[begins], box[ends]
        weights = model.theta * model.occupancy[model.sources]
        cells = model.cells
        moves = cells[np.r_[model.targets, target]] - cells[np.r_[model.sources, source]]
        kinds = np.unique(moves, axis=0, return_inverse=True)[1].ravel()
        shares = np.bincount(kinds[: len(weights)], weights, kinds.max() + 1)
        independent, rare = model.occupancy[target], len(shares) / (counted + len(shares))
        walk = (1 - rare) * shares[kinds[len(weights) :]] + rare * independent
        once = np.bincount(model.sources, counted * weights < 1.5)[source]
        novel = (once + 0.5) / (np.maximum(once, counted * model.occupancy[source]) + 1)
        own = matrix[target, source]
        # The 95% region is the likeliest boxes, and a part of the last.
        order, ahead = np.lexsort((-model.theta, model.sources)), np.empty(len(model.theta))
        ahead[order] = np.cumsum(model.theta[order]) - model.theta[order] - model.sources[order]
        before = scipy.sparse.csc_array((ahead, (model.targets, model.sources)), matrix.shape)
        place = np.where(
            own > 0,
            (1 - novel) * (before[target, source] + own * rng.random(len(own))),
            1 - novel * rng.random(len(own)),
        )
        mean = model.occupancy @ model.centres
        guesses = next_means(model, data)[begins], mean, data.measured[begins]
        chances = [(1 - novel) * own + novel * walk, walk, independent]
        return self._of_chances(data, [data.measured[ends] - g for g in guesses], chances, place)

    def _of_chances(
        self, data: Data, errors: list[States], chances: list[PerRow], place: PerRow
    ) -> Validation:
        """Errors and chances are the model's and the two baselines'. A value's `place` is the
        model's chance of all that are likelier."""
        own, walk, independent = np.log(np.array(chances) / self.model.width.prod())
        return self.validation(data, errors, LogDensities(own, walk, independent, place < 0.95))

    def _shares_after(self, starts: States, time: float) -> Float[np.ndarray, " boxes"]:
        model, matrix = self.model, self.model.matrix
        shares = np.bincount(model.box_of(starts), minlength=len(model.cells)) / len(starts)
        for _ in range(round(time / model.lag)):
            shares, before = matrix @ shares, shares
            if np.abs(shares - before).sum() < 1e-15:
                break
        return shares


def next_means(model: MarkovGrid, data: Data) -> States:
    """The mean of the state one lag after each row."""
    return (model.matrix.T @ model.centres)[model.box_of(data.measured)]
