"""A matrix with A·s_{j−1} ≈ s_j, for the shares s of a population whose members are not followed.

The shares alone leave nearly all of A open, so each box's jumps are taken as a bell whose pull and
width change smoothly from box to box. Each s_j is carried on from the run's first snapshot: fitted
to the counted s_{j−1}, A would widen so as to smooth away their sampling noise.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.polynomial import legendre

from nullcline.data.dataset import Data
from nullcline.inference.optimize.levenberg import Answer, Quadratic, minimize

# A weak prior on each coefficient, and the share of a population that may turn up anywhere.
_PRECISION = 1e-2
_STRAYS = 1e-6


@dataclass(frozen=True, eq=False)
class Census:
    """For each snapshot: its count in each box, and the lags since the last; 0 begins a run."""

    counts: np.ndarray
    lags: np.ndarray

    @classmethod
    def of(cls, data: Data, box: np.ndarray, boxes: int, lag: float) -> Self:
        begins = data.first | (data.intervals > 0)
        counts = np.zeros((begins.sum(), boxes))
        np.add.at(counts, (np.cumsum(begins) - 1, box), 1)
        return cls(counts, np.round(data.intervals[begins] / lag).astype(int))

    def carried(self, matrix: Any) -> np.ndarray:
        """The shares that the matrix expects at each snapshot."""
        found = self.counts / self.counts.sum(axis=1, keepdims=True).clip(1)
        for at in np.flatnonzero(self.lags):
            found[at] = found[at - 1]
            for _ in range(self.lags[at]):
                found[at] = matrix @ found[at]
        return (1 - _STRAYS) * found + _STRAYS / found.shape[1]


@dataclass(frozen=True, eq=False)
class Bells:
    """The chance of a jump δ is in proportion to exp(pull·δ − sharpness·δ²/2), along each side.

    The pull and the logarithm of the sharpness are polynomials in the box's place.
    """

    cells: np.ndarray
    pulls: np.ndarray
    widths: np.ndarray
    # For each side, the coefficients of the pulls and then of the widths.
    theta: np.ndarray
    converged: bool = False

    def logits(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """By target and source; and their slopes in each side's pull and log sharpness."""
        total, slopes = 0.0, []
        for side, theta in zip(self.cells.T, self.theta, strict=True):
            jump, (pull, width) = side[:, None] - side, np.split(theta, [self.pulls.shape[1]])
            slopes += [jump, -np.exp(self.widths @ width) * jump**2 / 2]
            total = total + jump * (self.pulls @ pull) + slopes[-1]
        return np.asarray(total), slopes

    def matrix(self) -> np.ndarray:
        logits = self.logits()[0]
        odds = np.exp(logits - logits.max(axis=0))
        return odds / odds.sum(axis=0)

    def enriched(self, pull_degree: int, width_degree: int) -> "Bells":
        pulls, widths = (_polynomials(self.cells, each) for each in (pull_degree, width_degree))
        theta = np.zeros((len(self.theta), pulls.shape[1] + widths.shape[1]))
        theta[:, : self.pulls.shape[1]] = self.theta[:, : self.pulls.shape[1]]
        theta[:, pulls.shape[1] :][:, : self.widths.shape[1]] = self.theta[:, self.pulls.shape[1] :]
        return Bells(self.cells, pulls, widths, theta)


@dataclass(frozen=True)
class _Shares:
    """The multinomial likelihood of the later snapshots."""

    census: Census

    def cost(self, bells: Bells) -> float:
        logs = self.census.counts * np.log(self.census.carried(bells.matrix()))
        total = -2 * logs[self.census.lags > 0].sum() + _PRECISION * np.sum(bells.theta**2)
        return float(np.nan_to_num(total, nan=np.inf))

    def expand(self, bells: Bells) -> Quadratic[Bells] | None:
        matrix, size = bells.matrix(), bells.theta.size
        changes = [matrix * (each - np.sum(matrix * each, axis=0)) for each in bells.logits()[1]]
        features = [bells.pulls, bells.widths] * len(bells.theta)
        gradient, curvature = _PRECISION * bells.theta.ravel(), _PRECISION * np.eye(size)
        for counts, lags in zip(self.census.counts, self.census.lags, strict=True):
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

        def move(step: np.ndarray, share: float, _: Answer) -> tuple[Bells, float]:
            moved = replace(bells, theta=bells.theta + share * step.reshape(bells.theta.shape))
            return moved, self.cost(moved)

        cost, room = self.cost(bells), (np.full(size, -1.0), np.full(size, 1.0))
        finite = np.isfinite(cost + curvature.sum())
        return (
            Quadratic(cost, cost, gradient, curvature, move, room, np.diag(curvature))
            if finite
            else None
        )


def fit_bells(census: Census, cells: np.ndarray, walk_only: bool = False) -> Bells:
    """With the degrees that the information criterion prefers; or with no pull, a random walk."""
    sides, price, flat = cells.shape[1], np.log(census.counts.sum()), _polynomials(cells, 0)
    start, trials = Bells(cells, flat[:, :0], flat, np.full((sides, 1), -2.0)), []
    if walk_only:
        return refitted(census, start)
    for degree in (1, 2, 3, 5) if sides == 1 else (1, 3) if sides < 4 else (1,):
        start = refitted(census, start.enriched(degree, 0))
        trials += [start, refitted(census, start.enriched(degree, 2 if sides < 3 else 1))]
    return min(trials, key=lambda trial: _Shares(census).cost(trial) + price * trial.theta.size)


def refitted(census: Census, bells: Bells) -> Bells:
    descent = minimize(_Shares(census), bells, iterations=60, tolerance=0.1)
    return replace(descent.point, converged=descent.converged)


def _polynomials(cells: np.ndarray, degree: int) -> np.ndarray:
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
