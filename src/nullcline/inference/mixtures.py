"""A mixture of the next state, by expectation-maximisation.

The features are fixed, so each part of the maximisation is a weighted regression. Each has normal
priors, on its linear terms and on its basis functions, whose precisions follow MacKay's updates.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from typing import Self

import numpy as np
from scipy import special
from scipy.cluster.vq import kmeans2, vq

from nullcline.data.scatter import resolution
from nullcline.models.mixture import ByComponent, Coefficients, GaussianMixture
from nullcline.shapes import Float, Int, PerRow, States
from nullcline.time_limit import out_of_time
from nullcline.workers import stop_if_cancelled

# Basis functions for one state, two, and more; and the jumps that each needs.
_BASES, _JUMPS_A_BASIS = (8, 25, 40), 30
# Normal scores at which a state's quantiles are kept. The ends stand for its range.
_LEVELS = np.linspace(-3.5, 3.5, 15)
# In the offsets' units. It keeps a component from shrinking onto values that repeat exactly.
_LEAST_WIDTH = 1e-6
# The precisions of the priors on the constant, the linear terms and the basis functions: at first,
# when they are weak so that a component can take shape; and their limits.
_FIRST_PRECISIONS, _PRECISIONS = np.array([0.01, 1.0, 1.0]), (1e-2, 1e14)
# Steps between looks at the gain, the most looks, and the gain in log likelihood at which to stop:
# in all, and for each jump. What is left is then far below what held-out jumps could show.
_STEPS, _MOST_LOOKS, _GAIN, _GAIN_EACH = 5, 60, 0.1, 5e-5
# The most that one step may change the logarithm of a width, and of a weight, at any jump.
_WIDTH_STEP, _WEIGHT_STEP = 1.0, 4.0


def blank_mixture(
    names: tuple[str, ...], before: States, after: States, lag: float, rng: np.random.Generator
) -> GaussianMixture:
    """With no components yet, but with features and a linear forecast that suit these jumps."""
    centre, intercept = before.mean(axis=0), after.mean(axis=0)
    spread = np.where(np.ptp(before, axis=0) > 0, before.std(axis=0), 1.0)
    slopes = np.linalg.lstsq((before - centre) / spread, after - intercept)[0] / spread[:, None]
    errors = after - intercept - (before - centre) @ slopes
    shares = np.r_[0, special.ndtr(_LEVELS[1:-1]), 1]
    model = GaussianMixture(
        np.zeros(0),
        names,
        names,
        (),
        lag=lag,
        centre=centre,
        slopes=slopes,
        intercept=intercept,
        units=np.maximum(errors.std(axis=0), _LEAST_WIDTH * spread),
        spread=spread,
        quantiles=np.quantile(before, shares, axis=0).T,
        levels=_LEVELS,
        centres=np.zeros((0, len(names))),
        radii=np.zeros(0),
    )
    count = min(_BASES[min(len(names), 3) - 1], len(before) // _JUMPS_A_BASIS)
    centres = _clusters(model.scaled(before).mean(axis=0).T, count, rng)
    if len(centres) < 3:
        return model
    distances = np.sort(np.linalg.norm(centres - centres[:, None], axis=2), axis=1)
    return model.replace(centres=centres, radii=distances[:, 1:3].mean(axis=1))


def _clusters(points: States, count: int, rng: np.random.Generator) -> States:
    """The means of at most that many."""
    distinct = np.unique(points, axis=0)
    if not 0 < count < len(distinct):
        return distinct[:count]
    return kmeans2(points, count, minit="++", missing="warn", rng=rng)[0]


class MixtureFit:
    """A fit in progress, which its methods advance in place."""

    def __init__(self, blank: GaussianMixture, before: States, after: States) -> None:
        size = len(blank.states)
        self._blank, self._after = blank, after
        self._features, self._offsets = blank.features(before), blank.offsets(before, after)
        self._groups = np.repeat([0, 1, 2], [1, 2 * size, len(blank.radii)])
        # A rounded value counts as spread over its step, or each level would get a component.
        steps = np.array([resolution(each) for each in after.T]) / blank.units
        self._floor = np.maximum(steps / 12**0.5, _LEAST_WIDTH)[:, None] ** 2
        self.log_likelihood, self.converged = -np.inf, False
        self._begin(np.ones((1, len(before))))

    @property
    def model(self) -> GaussianMixture:
        """As it stands."""
        return self._blank.replace(theta=self._own.theta)

    def on(self, before: States, after: States) -> MixtureFit:
        """The same components, for other jumps."""
        other = MixtureFit(self._blank, before, after)
        other._own, other._precisions = deepcopy((self._own, self._precisions))
        other._expect()
        return other

    def improved(self, looks: int = _MOST_LOOKS) -> Self:
        """After steps until they gain little."""
        tolerance = _GAIN + _GAIN_EACH * len(self._after)
        for _ in range(looks):
            stop_if_cancelled()
            before = self.log_likelihood
            for _ in range(_STEPS):
                self._maximise()
                self._expect()
            self.converged = abs(self.log_likelihood - before) < tolerance
            if self.converged or out_of_time():
                break
        return self

    def larger(self, rng: np.random.Generator) -> MixtureFit:
        """With one more component: the best of a few starts, after some steps from each."""
        starts = [deepcopy(self)._begin(shares).improved(2) for shares in self._divisions(rng)]
        return max(starts, key=lambda each: np.nan_to_num(each.log_likelihood, nan=-np.inf))

    def _divisions(self, rng: np.random.Generator) -> Iterator[ByComponent]:
        """Of the jumps: by where they end, as between wells; and with the largest component cut
        into two sides, or into a core and tails."""
        shares, ends = self._shares, (self._after - self._blank.centre) / self._blank.spread
        labels = vq(ends, _clusters(ends, len(shares) + 1, rng))[0]
        yield np.eye(len(shares) + 1)[:, labels]
        largest = shares.sum(axis=1).argmax()
        errors = self._own.standardised(self._features, self._offsets)[0][largest]
        # A state with two modes has a low kurtosis, and one with jumps a high one.
        kurtosis = errors**4 @ shares[largest]
        for part in errors[kurtosis.argmin()] > 0, np.abs(errors[kurtosis.argmax()]) > 1.5:
            others = np.delete(shares, largest, axis=0)
            yield np.vstack([others, shares[largest] * part, shares[largest] * ~part])

    def _begin(self, shares: ByComponent) -> Self:
        """From each component's share of each jump."""
        count, size, features = len(shares), len(self._offsets), len(self._features)
        means, widths = np.zeros((2, count, size, features))
        couplings = np.zeros((count, size, size))
        self._own = Coefficients(np.zeros((count, features)), means, widths, couplings)
        # By component, for its weight and then for each state's mean and width.
        self._precisions = np.tile(_FIRST_PRECISIONS, (count, 1 + 2 * size, 1))
        self._shares, self.log_likelihood = shares, -np.inf
        # Newton's steps need a few turns to reach the widths and the weights of those shares.
        for _ in range(3):
            self._maximise()
        return self

    def _expect(self) -> None:
        errors, logs = self._own.standardised(self._features, self._offsets)
        costs = (errors**2 + self._floor * np.exp(-2 * logs)) / 2 + logs
        joint = self._own.log_weights(self._features) - costs.sum(axis=1)
        chances = np.exp(joint - (highest := joint.max(axis=0)))
        self._shares = chances / (totals := chances.sum(axis=0))
        self.log_likelihood = float(np.sum(highest + np.log(totals)))

    def _maximise(self) -> None:
        own, features = self._own, self._features
        logits = own.weights @ features
        for at, (shares, precisions) in enumerate(zip(self._shares, self._precisions, strict=True)):
            for state in range(len(self._offsets)):
                self._fit_state(at, state, *precisions[1 + 2 * state :][:2])
            if len(logits) > 1:
                chance = special.softmax(logits, axis=0)[at]
                slopes, curvatures = shares - chance, chance * (1 - chance)
                self._newton(own.weights[at], slopes, curvatures, precisions[0], _WEIGHT_STEP)
                logits[at] = own.weights[at] @ features

    def _fit_state(
        self,
        at: int,
        state: int,
        of_mean: Float[np.ndarray, " groups"],
        of_width: Float[np.ndarray, " groups"],
    ) -> None:
        """Its mean in that component, and a step in its width; with their priors' precisions."""
        own, shares, offsets = self._own, self._shares[at], self._offsets[state]
        design = np.vstack([self._features, self._offsets[:state]])
        inverse_variances = np.exp(-2 * own.widths[at, state] @ self._features)
        weighted, groups = design * (shares * inverse_variances), np.pad(self._groups, (0, state))
        covariance = _inverse(weighted @ design.T + np.diag(of_mean[groups]))
        found = covariance @ (weighted @ offsets)
        own.means[at, state], own.couplings[at, state, :state] = np.split(
            found, [len(self._groups)]
        )
        _update_precisions(of_mean, groups, found, covariance)
        # With the mean's own variance, a component cannot shrink onto a few jumps that it can meet.
        unsure = np.einsum("fr,fr->r", covariance @ design, design).clip(0)
        squares = (
            (offsets - found @ design) ** 2 + unsure + self._floor[state]
        ) * inverse_variances
        slopes = shares * (squares - 1)
        self._newton(own.widths[at, state], slopes, 2 * shares, of_width, _WIDTH_STEP)

    def _newton(
        self,
        values: Float[np.ndarray, " features"],
        slopes: PerRow,
        curvatures: PerRow,
        precisions: Float[np.ndarray, " groups"],
        most: float,
    ) -> None:
        """One step in place, from the log likelihood's derivatives in the sum at each jump."""
        features, prior = self._features, precisions[self._groups]
        covariance = _inverse((features * curvatures) @ features.T + np.diag(prior))
        step = covariance @ (features @ slopes - prior * values)
        values += step * (most / max(np.abs(step @ features).max(), most))
        _update_precisions(precisions, self._groups, values, covariance)


def _inverse(matrix: Float[np.ndarray, "n n"]) -> Float[np.ndarray, "n n"]:
    """With a ridge at the level of rounding, for states that determine each other."""
    return np.linalg.inv(matrix + np.diag(1e-12 * matrix.diagonal()))


def _update_precisions(
    precisions: Float[np.ndarray, " groups"],
    groups: Int[np.ndarray, " features"],
    values: Float[np.ndarray, " features"],
    covariance: Float[np.ndarray, "features features"],
) -> None:
    """MacKay's update in place, but of the constant's, and by at most a factor of two."""
    determined = np.bincount(groups, 1 - precisions[groups] * covariance.diagonal(), minlength=3)
    wanted = determined / (np.bincount(groups, values**2, minlength=3) + 1e-300)
    precisions[1:] = wanted.clip(precisions / 2, 2 * precisions).clip(*_PRECISIONS)[1:]
