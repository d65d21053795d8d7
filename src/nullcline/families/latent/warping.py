"""Coordinates in which the motion is simple.

Any smooth warp of the latents decodes as well, and the one that the columns suggest can make a
field very hard to learn. So a warp h is sought under which h(z) follows a polynomial f. The misfit
is that of z' = Dh⁻¹ f(h(z), u) in the first coordinates, so that squeezing them gains nothing.
"""

from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import linalg

from nullcline.data.dataset import Data
from nullcline.families.latent.factors import features, random_layer
from nullcline.families.latent.manifold import Coordinates
from nullcline.shapes import Float, Int
from nullcline.time_limit import out_of_time

# Features of the warp; and the most unknowns and intervals, with which a step takes a tenth of a
# second.
_WIDTH, _MOST_UNKNOWNS, _MOST_INTERVALS = 80, 900, 3000
# Intervals whose misfits are summed, in which the noise of the inner rows cancels; and the longest,
# as a multiple of the usual one, for which the rate at its middle will do.
_WINDOW, _LONGEST = 4, 2.5
# Steps of Levenberg-Marquardt, and the share of the misfit that five of them must gain.
_FIRST_STEPS, _LATER_STEPS, _LEAST_GAIN = 35, 15, 0.02
# A warp must cut the misfit to this share.
_CLEARLY_BETTER = 0.85
# The least share of its median to which the warp may squeeze a volume. At none it would fold.
_LEAST_VOLUME = 0.02
# Of each latent's moves. If less is left unexplained, no hidden state is worth looking for.
_CLOSED = 0.25
# Of the prior on the warp. The misfits are far from independent, so it must outweigh some tens.
_STIFFNESS = 30.0
# Of the misfits' distribution. A few states that the columns hardly show must not bend the rest.
_FREEDOM = 3.0


class _Fit(NamedTuple):
    warp: Float[np.ndarray, "width latents"]
    field: Float[np.ndarray, "terms latents"]
    misfits: Float[np.ndarray, "windows latents"]
    # Minus the logarithm of the posterior, with each latent's variance at its best.
    cost: float

    @property
    def scales(self) -> Float[np.ndarray, " latents"]:
        """Of each latent's misfits, by Student's distribution."""
        variances = np.median(self.misfits**2, axis=0) + 1e-12
        for _ in range(15):
            variances = np.mean(self._weights(variances) * self.misfits**2, axis=0) + 1e-12
        return np.sqrt(variances)

    @property
    def weights(self) -> Float[np.ndarray, "windows latents"]:
        """Of each misfit, in a step of least squares."""
        return np.sqrt(self._weights(self.scales**2)) / self.scales

    @property
    def size(self) -> float:
        """Its logarithm is minus the log-likelihood of a misfit, but for a constant."""
        scales, count = self.scales, self.misfits.shape[1]
        tails = np.log1p(np.sum((self.misfits / scales) ** 2, axis=1) / _FREEDOM).mean()
        return float(np.exp(np.log(scales).mean() + (_FREEDOM + count) / (2 * count) * tails))

    def _weights(self, variances: np.ndarray) -> Float[np.ndarray, "windows 1"]:
        squares = np.sum(self.misfits**2 / variances, axis=1, keepdims=True)
        return (_FREEDOM + len(variances)) / (_FREEDOM + squares)


def simplified(data: Data, rng: np.random.Generator) -> tuple[Coordinates, bool]:
    """The latents that the data measure, which have unit variance, after the best warp; or as they
    are, if none helps. And whether they and the inputs are seen to settle their own motion."""
    latents, seen = data.measured, data.measured.shape[1] + data.inputs.shape[1]
    motion = _Motion(data, random_layer(latents, _WIDTH, rng))
    # With fewer windows than features and terms, any motion could be made to look simple.
    most = min(_MOST_UNKNOWNS, motion.moves.size) // latents.shape[1] - _WIDTH
    degrees = [_powers(seen, degree) for degree in (2, 3) if comb(seen + degree, degree) <= most]
    if not degrees:
        return latents, False
    # A quadratic field is the better guide where there is one, and misleads where there is not.
    plain, starts = np.zeros((_WIDTH, latents.shape[1])), []
    for powers in degrees:
        starts.append(motion.improved(motion.begun(plain, powers), powers, _FIRST_STEPS).warp)
    best = min(
        (motion.improved(motion.begun(each, powers), powers, _LATER_STEPS) for each in starts),
        key=lambda each: each.cost,
    )
    is_closed = bool(np.all(best.scales < _CLOSED * motion.moves.std(axis=0)))
    if best.size < _CLEARLY_BETTER * motion.begun(plain, powers).size:
        latents = latents + features(motion.layer, latents) @ best.warp
    return latents, is_closed


def _powers(variables: int, degree: int) -> Int[np.ndarray, "terms variables"]:
    """Those of each monomial up to the degree."""
    # One more variable stands for the constant.
    products = combinations_with_replacement(range(variables + 1), degree)
    return np.array([np.bincount(each, minlength=variables + 1)[1:] for each in products])


class _Motion:
    """The moves of the latents over windows, and the middles of the intervals in these."""

    def __init__(self, data: Data, layer: Float[np.ndarray, "width latents+1"]) -> None:
        is_short = (data.intervals > 0) & (data.intervals < _LONGEST * data.spacing)
        rows = np.flatnonzero(is_short)
        window = np.cumsum(~is_short | (np.arange(len(data)) % _WINDOW == 0))[rows]
        kept = window % (len(rows) // _MOST_INTERVALS + 1) == 0
        rows, self.begins = rows[kept], np.flatnonzero(np.diff(window[kept], prepend=-1))
        after, before = data.measured[rows], data.measured[rows - 1]
        self.lengths, self.middles = data.intervals[rows] / data.spacing, (after + before) / 2
        self.moves = np.add.reduceat(after - before, self.begins) if len(rows) else after
        inputs = np.mean(data.input_ends, axis=0)[rows] - data.inputs.mean(axis=0)
        self.inputs = inputs / (data.inputs.std(axis=0) + 1e-300)
        self.layer, self.features = layer, features(layer, self.middles)
        self.bends = 1 - self.features**2
        # The precision of each weight grows with the bend that it gives the warp.
        slopes = np.linalg.norm(layer[:, :-1], axis=1, keepdims=True)
        self.prior = np.tile(_STIFFNESS * slopes**4, after.shape[1])

    def begun(self, warp: np.ndarray, powers: np.ndarray) -> _Fit:
        """With the best field for this warp."""
        points, slopes = self._warped(warp)
        design = self._by_field(np.linalg.inv(slopes), _terms(points, powers))
        field = np.linalg.lstsq(design.reshape(self.moves.size, -1), self.moves.ravel())[0]
        return self._fit(warp, field.reshape(len(powers), -1), powers)

    def improved(self, fit: _Fit, powers: np.ndarray, steps: int) -> _Fit:
        """By Levenberg-Marquardt."""
        damping, prior = 1e-3, np.r_[self.prior.ravel(), np.zeros(fit.field.size)]
        costs = [np.inf] * 5
        for _ in range(steps):
            weights = fit.weights
            design = self._jacobian(fit, powers) * weights[..., None, None]
            design = design.reshape(self.moves.size, -1)
            values, curvature = np.r_[fit.warp.ravel(), fit.field.ravel()], design.T @ design
            pull = design.T @ (fit.misfits * weights).ravel() - prior * values
            unit = np.trace(curvature[: fit.warp.size, : fit.warp.size]) / fit.warp.size
            for _ in range(8):
                damped = curvature + np.diag(prior + damping * unit * np.where(prior > 0, 1, 1e-3))
                step = linalg.cho_solve(linalg.cho_factor(damped), pull)
                warp, field = np.split(
                    (values + step).reshape(-1, weights.shape[1]), [len(fit.warp)]
                )
                if (tried := self._fit(warp, field, powers)).cost < fit.cost:
                    break
                damping *= 4
            else:
                break
            fit, damping = tried, max(damping / 3, 1e-12)
            costs.append(fit.cost)
            if costs[-6] - fit.cost < _LEAST_GAIN * self.moves.size or out_of_time():
                break
        return fit

    def _warped(self, warp: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """h with the inputs beside it, and Dh."""
        count = warp.shape[1]
        outer = (warp[:, :, None] * self.layer[:, None, :-1]).reshape(len(warp), -1)
        slopes = np.eye(count) + (self.bends @ outer).reshape(-1, count, count)
        return np.column_stack([self.middles + self.features @ warp, self.inputs]), slopes

    def _summed(self, rates: np.ndarray) -> np.ndarray:
        return np.add.reduceat((rates.T * self.lengths).T, self.begins)

    def _fit(self, warp: np.ndarray, field: np.ndarray, powers: np.ndarray) -> _Fit:
        points, slopes = self._warped(warp)
        volumes = np.linalg.det(slopes)
        if not volumes.min() > _LEAST_VOLUME * abs(np.median(volumes)):
            return _Fit(warp, field, self.moves, np.inf)
        rates = np.linalg.solve(slopes, (_terms(points, powers) @ field)[..., None])[..., 0]
        fit = _Fit(warp, field, self.moves - self._summed(rates), np.inf)
        return fit._replace(
            cost=self.moves.size * np.log(fit.size) + np.sum(self.prior * warp**2) / 2
        )

    def _by_field(self, back: np.ndarray, terms: np.ndarray) -> np.ndarray:
        return self._summed(back[:, :, None] * terms[:, None, :, None])

    def _jacobian(self, fit: _Fit, powers: np.ndarray) -> np.ndarray:
        """Of the moves that it predicts, by window, latent, and the two axes of the unknowns."""
        points, slopes = self._warped(fit.warp)
        back, terms = np.linalg.inv(slopes), _terms(points, powers)
        rates = (back @ (terms @ fit.field)[..., None])[..., 0]
        by_state = [
            (_terms(points, np.maximum(powers - axis, 0)) * (powers @ axis)) @ fit.field
            for axis in np.eye(points.shape[1], dtype=int)[: rates.shape[1]]
        ]
        through, along = back @ np.stack(by_state, 2), self.bends * (rates @ self.layer[:, :-1].T)
        by_warp = self._by_field(through, self.features) - self._by_field(back, along)
        return np.concatenate([by_warp, self._by_field(back, terms)], axis=2)


def _terms(points: np.ndarray, powers: np.ndarray) -> Float[np.ndarray, "rows terms"]:
    """The monomials with these powers."""
    tables = (np.vander(column, powers.max() + 1, increasing=True) for column in points.T)
    return np.prod([table[:, own] for table, own in zip(tables, powers.T, strict=True)], axis=0)
