"""A linearised shooting problem with effects as further regressors, and the nodes eliminated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from nullcline.inference.misfit.effects import Effect, Expansion
from nullcline.inference.shooting import Condensed
from nullcline.inference.stated import Channels
from nullcline.shapes import Curvature, Float, Int, PerRow, RowMask, Unknowns

# Relative to the diagonal. It keeps a step out of the directions that the data leave open.
_RIDGE = 1e-9
# Shares of an effect's sum of squares. With less left by the nodes, or then by the parameters, it
# is one of theirs, but for the error with which it was worked out.
_LEFT_BY_NODES, _LEFT_BY_PARAMETERS = 1e-8, 1e-5

PerEffect = Float[np.ndarray, " effects"]
ByRun = Float[np.ndarray, "runs effects"]


class Score(NamedTuple):
    """How much of the sum of squares one more effect would remove."""

    gain: float
    # The coefficients that it takes, and the degrees of freedom and the variance that are left.
    taken: float
    freedom: float
    variance: float

    def chance(self, inflation: float = 1.0) -> float:
        """Of so large a gain from noise, which may gain `inflation` times what white noise does."""
        if self.gain <= 0 or self.freedom < 1 or self.taken < 0.5:
            return 1.0
        ratio = self.gain / self.taken / self.variance / inflation
        return float(special.fdtrc(self.taken, self.freedom, ratio))


class Step(NamedTuple):
    """The least-squares change of the free parameters and of the effects' coefficients."""

    parameters: Unknowns
    # A row for each run, or one for all.
    coefficients: ByRun
    # Of the parameters, for residuals of unit variance.
    covariance: Curvature
    # For effects by run: how many coefficients of each the data determine, and the logarithm of
    # the factor by which they narrow their prior.
    determined: PerEffect
    volume: float


@dataclass(frozen=True, eq=False)
class Regressors:
    """The first axis is the row; the second holds its misfits, and then its defects."""

    local: Condensed
    effects: Float[np.ndarray, "rows residuals effects"]
    # The squares of each effect in each row before the nodes were eliminated.
    raw_squares: Float[np.ndarray, "rows effects"]

    @classmethod
    def of(
        cls, local: Condensed, at: Expansion, slopes: Channels, effects: Sequence[Effect]
    ) -> Self:
        """`local`, `at` and the `slopes` of the misfits in what is observed are at one point."""
        misfits = np.zeros((*slopes.shape, len(effects)))
        defects = np.zeros((*at.flow.values.shape, len(effects)))
        for index, effect in enumerate(effects):
            change = effect.change(at)
            misfits[:, :, index] = np.where(slopes > 0, slopes * change.values, 0)
            defects[:, :, index] = change.defects / at.problem.unit
        undefined = ~np.isfinite(misfits.sum(axis=(0, 1)) + defects.sum(axis=(0, 1)))
        misfits[:, :, undefined] = defects[:, :, undefined] = 0
        squares = np.sum(misfits**2, axis=1) + np.sum(defects**2, axis=1)
        if effects:
            _, misfits, defects = local.chain.solve(misfits, defects)
        return cls(local, np.concatenate([misfits, defects], axis=1), squares)

    def shared_scores(self, used: int, freedom: float) -> list[Score]:
        """Of each effect after the first `used`, which are fitted too."""
        return self._scores(self._products, self._size + used, freedom - used, used)

    def run_scores(self, used: int, freedom: float) -> list[Score]:
        """The same, with a coefficient in each run."""
        before, count = self._unpooled(np.arange(used))
        scores = []
        for index in range(used, self.effects.shape[2]):
            after, more = self._unpooled(np.r_[np.arange(used), index])
            left = freedom - more
            scores.append(Score(before - after, more - count, left, self._variance(after, left)))
        return scores

    def scores_beside_runs(self, used: int, freedom: float) -> list[Score]:
        """Of each later effect as one that all runs share, where the first `used` are by run."""
        chosen = np.arange(used)
        products = self._without_runs(chosen, self._inverses(chosen, np.zeros(used)))
        kept = np.delete(np.arange(len(products)), self._size + chosen)
        left = freedom - self._unpooled(chosen)[1]
        return self._scores(products[np.ix_(kept, kept)], self._size, left, used)

    def shared_step(self) -> Step:
        """With one coefficient for each effect."""
        covariance, count = _inverse(self._products[1:, 1:]), self._size - 1
        step = -covariance @ self._products[1:, 0]
        nothing = np.zeros(self.effects.shape[2])
        return Step(step[:count], step[None, count:], covariance[:count, :count], nothing, 0.0)

    def run_step(self, coefficients: ByRun, precision: PerEffect) -> Step:
        """From these coefficients, which are drawn from normal distributions about zero."""
        chosen, size = np.arange(len(precision)), self._size
        inverses, crossed = self._inverses(chosen, precision), self._by_run[:, :size].copy()
        crossed[:, 0] += precision * coefficients
        slopes = inverses @ crossed.transpose(0, 2, 1)
        products = self._products[:size, :size] - np.tensordot(crossed, slopes, ([0, 2], [0, 1]))
        covariance = _inverse(products[1:, 1:])
        step = -covariance @ products[1:, 0]
        variances = np.einsum("rii->ri", inverses)
        variances = variances + np.sum(slopes[:, :, 1:] @ covariance * slopes[:, :, 1:], axis=2)
        volume = -np.linalg.slogdet(inverses * precision)[1].sum()
        volume += np.linalg.slogdet(_inverse(self.local.curvature))[1]
        volume -= np.linalg.slogdet(covariance)[1]
        determined = np.sum(1 - precision * variances, axis=0)
        return Step(step, -slopes @ np.r_[1.0, step], covariance, determined, float(volume))

    def mimicked(self) -> Float[np.ndarray, "unknowns effects"]:
        """The change of the free parameters that comes nearest to each effect."""
        return _inverse(self.local.curvature) @ self._products[1 : self._size, self._size :]

    @cached_property
    def run_squares(self) -> ByRun:
        """Each effect's sum of squares in each run."""
        return np.einsum("rii->ri", self._by_run[:, self._size :])

    @property
    def _size(self) -> int:
        """The residual and the free parameters, which come before the effects."""
        return self.local.misfits.shape[2]

    @cached_property
    def _begins(self) -> Int[np.ndarray, " runs"]:
        return np.flatnonzero(self.local.point.data.first)

    def _crossed(self, rows: slice) -> Float[np.ndarray, "all effects"]:
        """The products over these rows of the residual, the parameters and the effects, with the
        effects."""
        local, effects, over = self.local, self.effects[rows], ([0, 1], [0, 1])
        channels = local.misfits.shape[1]
        own = np.tensordot(local.misfits[rows], effects[:, :channels], over)
        own += np.tensordot(local.defects[rows], effects[:, channels:], over)
        return np.vstack([own, np.tensordot(effects, effects, over)])

    @cached_property
    def _by_run(self) -> Float[np.ndarray, "runs all effects"]:
        return np.array([self._crossed(run) for run in self.local.point.data.runs])

    @cached_property
    def _products(self) -> Float[np.ndarray, "all all"]:
        local, crossed, size = self.local, self._crossed(slice(None)), self._size
        products = np.zeros((len(crossed), len(crossed)))
        products[:, size:], products[size:] = crossed, crossed.T
        products[0, 0] = np.sum(local.misfits[:, :, 0] ** 2) + np.sum(local.defects[:, :, 0] ** 2)
        products[0, 1:size] = products[1:size, 0] = local.quadratic().gradient
        products[1:size, 1:size] = local.curvature
        return products

    def _scores(
        self, products: Float[np.ndarray, "all all"], fitted: int, freedom: float, used: int
    ) -> list[Score]:
        """Of each column from `fitted` on, which are the effects from `used` on."""
        kept = np.r_[0, np.arange(fitted, len(products))]
        crossed = products[1:fitted, kept]
        left = products[np.ix_(kept, kept)]
        left = left - crossed.T @ _inverse(products[1:fitted, 1:fitted]) @ crossed
        squares, whole = np.diag(left)[1:], np.diag(self._products)[self._size + used :]
        distinct = squares > _LEFT_BY_PARAMETERS * whole
        distinct &= whole > _LEFT_BY_NODES * self.raw_squares[:, used:].sum(axis=0)
        gains = np.where(distinct, left[0, 1:] ** 2 / np.where(distinct, squares, 1), 0)
        return [
            Score(gain, 1.0, freedom - 1, self._variance(left[0, 0] - gain, freedom - 1))
            for gain in gains.tolist()
        ]

    @cached_property
    def _other_squares(self) -> float:
        """Those of a stated distribution's further arguments, which are no measurements."""
        local = self.local
        others = local.problem.working & (
            np.arange(local.misfits.shape[1]) >= len(local.point.sigma)
        )
        return float(np.sum(local.misfits[:, :, 0] ** 2, where=others))

    def _variance(self, squares: float, freedom: float) -> float:
        return max((squares - self._other_squares) / max(freedom, 1.0), self.local.least_variance)

    def _inverses(
        self, chosen: Int[np.ndarray, " chosen"], precision: PerEffect
    ) -> Float[np.ndarray, "runs chosen chosen"]:
        """Of the curvature in each run's own coefficients."""
        raw = np.add.reduceat(self.raw_squares[:, chosen], self._begins)
        ridge = precision + _LEFT_BY_NODES * (raw + raw.mean(axis=0)) + 1e-200
        own = self._by_run[:, self._size + chosen][:, :, chosen]
        return np.linalg.inv(own + ridge[:, :, None] * np.eye(len(chosen)))

    def _without_runs(
        self, chosen: Int[np.ndarray, " chosen"], inverses: Float[np.ndarray, "runs chosen chosen"]
    ) -> Float[np.ndarray, "all all"]:
        """The products, once these effects are fitted in each run."""
        crossed = self._by_run[:, :, chosen]
        return self._products - np.tensordot(crossed @ inverses, crossed, ([0, 2], [0, 2]))

    def _unpooled(self, chosen: Int[np.ndarray, " chosen"]) -> tuple[float, float]:
        """The sum of squares with these effects free in each run, and how many more coefficients
        that takes."""
        size, faint = self._size, _LEFT_BY_PARAMETERS * self.run_squares[:, chosen].mean(axis=0)
        inverses = self._inverses(chosen, faint)
        products = self._without_runs(chosen, inverses)[:size, :size]
        covariance = _inverse(products[1:, 1:])
        own = self._by_run[:, size + chosen][:, :, chosen]
        slopes = inverses @ self._by_run[:, 1:size, chosen].transpose(0, 2, 1)
        shared = np.sum(slopes @ covariance * slopes * faint[:, None])
        count = np.einsum("rij,rji->", inverses, own) - shared
        return float(products[0, 0] - products[0, 1:] @ covariance @ products[0, 1:]), float(count)


def per_row(coefficients: ByRun, first: RowMask) -> list[PerRow]:
    """Each effect's coefficient at each row, given the rows that begin a run."""
    return list(coefficients[np.minimum(np.cumsum(first), len(coefficients)) - 1].T)


def _inverse(matrix: Curvature) -> Curvature:
    unit = np.sqrt(np.where(np.diag(matrix) > 1e-200, np.diag(matrix), 1.0))
    scaled = matrix / unit / unit[:, None] + _RIDGE * np.eye(len(unit))
    return np.linalg.inv(scaled) / unit / unit[:, None]
