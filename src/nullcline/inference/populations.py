"""A matrix with A·s_{j−1} ≈ s_j, for the shares s of a population whose members are not followed.

The shares alone leave nearly all of A open, so each box's jumps are taken as a discrete Gaussian
whose drift and width change smoothly from box to box. Each s_j is carried on from the run's first
snapshot: fitted to the counted s_{j−1}, A would widen so as to smooth away their sampling noise.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.polynomial import legendre

from nullcline.data.dataset import Data
from nullcline.inference.optimize.levenberg import Quadratic, Solve, minimize
from nullcline.shapes import Float, Int, Unknowns
from nullcline.time_limit import out_of_time

# A weak prior on each coefficient, and the share of a population that may turn up anywhere. Both
# only keep the cost finite.
_PRECISION = 1e-2
_STRAYS = 1e-6

BoxIndices: TypeAlias = Int[np.ndarray, "boxes sides"]
Transitions: TypeAlias = Float[np.ndarray, "targets sources"]


@dataclass(frozen=True, eq=False)
class Snapshots:
    """For each snapshot: its count in each box, and the lags since the last; 0 begins a run."""

    counts: Float[np.ndarray, "snapshots boxes"]
    lags: Int[np.ndarray, " snapshots"]

    @classmethod
    def of(cls, data: Data, box: Int[np.ndarray, " rows"], boxes: int, lag: float) -> Self:
        """Rows of a run that share a time are one snapshot."""
        counts = np.zeros((data.snapshot[-1] + 1, boxes))
        np.add.at(counts, (data.snapshot, box), 1)
        return cls(counts, np.round(data.intervals[data.begins_snapshot] / lag).astype(int))

    def expected(self, matrix: Any) -> Float[np.ndarray, "snapshots boxes"]:
        """The shares that the matrix expects at each snapshot."""
        found = self.counts / self.counts.sum(axis=1, keepdims=True).clip(1)
        for at in np.flatnonzero(self.lags):
            found[at] = found[at - 1]
            for _ in range(self.lags[at]):
                found[at] = matrix @ found[at]
        return (1 - _STRAYS) * found + _STRAYS / found.shape[1]


@dataclass(frozen=True, eq=False)
class GaussianJumps:
    """The chance of a jump δ is in proportion to exp(drift·δ − precision·δ²/2), along each side.

    The drift and the logarithm of the precision are polynomials in the box's place.
    """

    cells: BoxIndices
    drifts: Float[np.ndarray, "boxes drift_terms"]
    widths: Float[np.ndarray, "boxes width_terms"]
    theta: Float[np.ndarray, "sides drift_terms+width_terms"]
    converged: bool = False

    def logits(self) -> tuple[Transitions, list[Transitions]]:
        """The logarithms of the odds; and their slopes in each side's drift and log precision."""
        total, slopes = 0.0, []
        for side, theta in zip(self.cells.T, self.theta, strict=True):
            jump, (drift, width) = side[:, None] - side, np.split(theta, [self.drifts.shape[1]])
            slopes += [jump, -np.exp(self.widths @ width) * jump**2 / 2]
            total = total + jump * (self.drifts @ drift) + slopes[-1]
        return np.asarray(total), slopes

    def matrix(self) -> Transitions:
        """The chance of each jump."""
        logits = self.logits()[0]
        odds = np.exp(logits - logits.max(axis=0))
        return odds / odds.sum(axis=0)

    def enriched(self, drift_degree: int, width_degree: int) -> "GaussianJumps":
        """The same chances, in polynomials of higher degrees."""
        drifts, widths = (_polynomials(self.cells, each) for each in (drift_degree, width_degree))
        old_drifts, old_widths = np.hsplit(self.theta, [self.drifts.shape[1]])
        theta = [
            np.pad(old, [(0, 0), (0, new.shape[1] - old.shape[1])])
            for old, new in ((old_drifts, drifts), (old_widths, widths))
        ]
        return GaussianJumps(self.cells, drifts, widths, np.hstack(theta))


@dataclass(frozen=True)
class _Multinomial:
    """The likelihood of the later snapshots."""

    snapshots: Snapshots

    def cost(self, jumps: GaussianJumps) -> float:
        logs = self.snapshots.counts * np.log(self.snapshots.expected(jumps.matrix()))
        total = -2 * logs[self.snapshots.lags > 0].sum() + _PRECISION * np.sum(jumps.theta**2)
        return float(np.nan_to_num(total, nan=np.inf))

    def expand(self, jumps: GaussianJumps) -> Quadratic[GaussianJumps] | None:
        matrix, size = jumps.matrix(), jumps.theta.size
        changes = [matrix * (each - np.sum(matrix * each, axis=0)) for each in jumps.logits()[1]]
        features = [jumps.drifts, jumps.widths] * len(jumps.theta)
        gradient, curvature = _PRECISION * jumps.theta.ravel(), _PRECISION * np.eye(size)
        for counts, lags in zip(self.snapshots.counts, self.snapshots.lags, strict=True):
            if not lags:
                shares, response = counts / counts.sum(), np.zeros((len(counts), size))
            for _ in range(lags):
                direct = [c @ (shares[:, None] * f) for c, f in zip(changes, features, strict=True)]
                shares, response = matrix @ shares, matrix @ response + np.hstack(direct)
            floored = shares + _STRAYS / len(shares)
            gradient = gradient - (counts / floored) @ response
            # A box that is counted where none was expected curves the cost more than Fisher's mean.
            weights = np.maximum(counts.sum() / floored, counts / floored**2 / 4)
            curvature += response.T @ (response * weights[:, None])

        def move(step: Unknowns, share: float, _: Solve) -> tuple[GaussianJumps, float]:
            moved = replace(jumps, theta=jumps.theta + share * step.reshape(jumps.theta.shape))
            return moved, self.cost(moved)

        # The coefficients are exponentiated, so a step of more than 1 is never sound.
        cost, room = self.cost(jumps), (np.full(size, -1.0), np.full(size, 1.0))
        if not np.isfinite(cost + curvature.sum()):
            return None
        return Quadratic(cost, cost, gradient, curvature, move, room, np.diag(curvature))


def fit_random_walk(snapshots: Snapshots, cells: BoxIndices) -> GaussianJumps:
    """With no drift, and one width along each side."""
    return refitted(snapshots, _wide_walk(cells))


def fit_jumps(snapshots: Snapshots, cells: BoxIndices) -> GaussianJumps:
    """With the degrees that the Bayesian information criterion prefers."""
    sides, penalty = cells.shape[1], np.log(snapshots.counts.sum())
    start, trials = _wide_walk(cells), []
    # With more sides, each degree brings far more coefficients.
    for degree in (1, 2, 3, 5) if sides == 1 else (1, 3) if sides < 4 else (1,):
        start = refitted(snapshots, start.enriched(degree, 0))
        trials += [start, refitted(snapshots, start.enriched(degree, 2 if sides < 3 else 1))]
        if out_of_time():
            break
    likelihood = _Multinomial(snapshots)
    return min(trials, key=lambda trial: likelihood.cost(trial) + penalty * trial.theta.size)


def refitted(snapshots: Snapshots, jumps: GaussianJumps) -> GaussianJumps:
    """The most likely coefficients, of the same degrees."""
    descent = minimize(_Multinomial(snapshots), jumps, iterations=60, tolerance=0.1)
    return replace(descent.point, converged=descent.converged)


def _wide_walk(cells: BoxIndices) -> GaussianJumps:
    flat = _polynomials(cells, 0)
    return GaussianJumps(cells, flat[:, :0], flat, np.full((cells.shape[1], 1), -2.0))


def _polynomials(cells: BoxIndices, degree: int) -> Float[np.ndarray, "boxes terms"]:
    """Legendre's, in rising order of their total degree."""
    values = [legendre.legvander(2 * side / max(side.max(), 1) - 1, degree) for side in cells.T]
    powers = sorted(product(range(degree + 1), repeat=len(values)), key=sum)
    return np.column_stack(
        [
            np.prod([each[:, power] for each, power in zip(values, own, strict=True)], axis=0)
            for own in powers
            if sum(own) <= degree
        ]
    )
