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
from nullcline.families.latent.manifold import Coordinates
from nullcline.families.latent.regression import basis
from nullcline.shapes import Float, Int
from nullcline.time_limit import out_of_time

# Features of the warp; and the most unknowns and windows, with which a step takes a tenth of a
# second.
_WIDTH, _MOST_UNKNOWNS, _MOST_WINDOWS = 100, 900, 800
# Intervals in a window, over which a move stands clear of the noise; and the longest window, as a
# multiple of the usual one, over which the rate is nearly a cubic in time.
_WINDOW, _LONGEST = 4, 2.0
# Steps of Levenberg-Marquardt, and the share of the misfit that five of them must gain.
_STEPS, _LEAST_GAIN = 40, 0.01
# A warp, or a higher degree, must cut the misfit to this share.
_CLEARLY_BETTER = 0.9
# The least share of its median to which the warp may squeeze a volume. At none it would fold.
_LEAST_VOLUME = 0.02
# Of each latent's moves. If less is left unexplained, no hidden state is worth looking for.
_CLOSED = 0.25
# The precision of the warp's weights, and the sharpness of its kernel over the latents' spread.
_STIFFNESS, _SHARPNESS = 10.0, 0.5
# Of the misfits' distribution. A few states that the columns hardly show must not bend the rest.
_FREEDOM = 3.0


class _Fit(NamedTuple):
    powers: Int[np.ndarray, "terms variables"]
    # Those of the warp's features, then those of the field's terms.
    weights: Float[np.ndarray, "latents unknowns"]
    misfits: Float[np.ndarray, "windows latents"]
    # Of each latent's misfits, by Student's distribution.
    scales: Float[np.ndarray, " latents"]
    # Minus the logarithm of the posterior, for each misfit.
    cost: float


def simplified(data: Data) -> tuple[Coordinates, bool]:
    """The latents that the data measure, after the best warp; or as they are, if none helps. And
    whether they and the inputs are seen to settle their own motion."""
    latents, seen = data.measured, data.measured.shape[1] + data.inputs.shape[1]
    windows = _windows(data)
    # With fewer windows than features and terms, any motion could be made to look simple.
    most = min(_MOST_UNKNOWNS // latents.shape[1], len(windows) // 2)
    degrees = [_powers(seen, degree) for degree in (2, 3) if 2 * comb(seen + degree, degree) <= most]
    if not degrees:
        return latents, False
    motion = _Motion(data, windows, min(_WIDTH, most - len(degrees[-1])))
    plain = [motion.begun(powers) for powers in degrees]
    best = quadratic = motion.improved(plain[0])
    if len(degrees) > 1:
        # A quadratic field is the better guide where there is one, and misleads where there is not.
        starts = plain[1], motion.begun(degrees[1], quadratic)
        cubic = min(map(motion.improved, starts), key=lambda each: each.cost)
        best = cubic if _is_better(cubic, quadratic) else quadratic
    is_closed = bool(np.all(best.scales < _CLOSED * motion.moves.std(axis=0)))
    if _is_better(best, plain[0] if best is quadratic else plain[1]):
        latents = latents + motion.basis(latents) @ best.weights[:, : motion.width].T
    return latents, is_closed


def _is_better(fit: _Fit, other: _Fit) -> bool:
    return bool(fit.cost < other.cost + np.log(_CLEARLY_BETTER))


def _windows(data: Data) -> Int[np.ndarray, "windows rows"]:
    """Stretches of rows in one run, each of which begins where the one before ends."""
    rows = np.arange(0, len(data) - _WINDOW, _WINDOW)[:, None] + np.arange(_WINDOW + 1)
    intervals = data.intervals[rows[:, 1:]]
    is_short = intervals.sum(axis=1) < _LONGEST * _WINDOW * data.spacing
    rows = rows[is_short & np.all(intervals > 0, axis=1)]
    return rows[:: len(rows) // _MOST_WINDOWS + 1]


class _Motion:
    """The moves of the latents over windows, as integrals of the rates at their rows."""

    def __init__(self, data: Data, windows: Int[np.ndarray, "windows rows"], width: int) -> None:
        self.latents, times = data.measured[windows], data.times[windows]
        self.moves = self.latents[:, -1] - self.latents[:, 0]
        lengths = times[:, -1:] - times[:, :1]
        cubics = ((times - times[:, :1]) / lengths)[:, None] ** np.arange(4)[:, None]
        self.quadrature = np.linalg.pinv(cubics) @ (1 / np.arange(1, 5)) * lengths / data.spacing
        # An input that steps at a row counts there as the mean of its two values.
        early, late = (each[windows[:, 1:]] for each in data.input_ends)
        inputs = np.hstack([early, late[:, -1:]]) + np.hstack([early[:, :1], late])
        self.inputs = (inputs / 2 - data.inputs.mean(axis=0)) / (data.inputs.std(axis=0) + 1e-300)
        self.basis = basis(data.measured, width, _SHARPNESS / data.measured.std(axis=0).max())
        rows = np.vstack(self.latents)
        self.features = self.basis(rows).reshape(*windows.shape, -1)
        self.slopes = self.basis.slopes(rows).reshape(*self.latents.shape, -1)
        self.width = self.features.shape[-1]

    def begun(self, powers: np.ndarray, before: _Fit | None = None) -> _Fit:
        """With the warp of the fit before, or none; and the best field for it."""
        count = self.moves.shape[1]
        warp = before.weights[:, : self.width] if before else np.zeros((count, self.width))
        points, slopes = self._warped(warp)
        design = self._design(np.linalg.inv(slopes), _terms(points, powers))
        field = np.linalg.lstsq(design.reshape(self.moves.size, -1), self.moves.ravel())[0]
        return self._fit(np.hstack([warp, field.reshape(count, -1)]), powers)

    def improved(self, fit: _Fit) -> _Fit:
        """By Levenberg-Marquardt."""
        is_warp = np.indices(fit.weights.shape)[1].ravel() < self.width
        damping, costs = 1e-3, [np.inf] * 5
        prior = is_warp * _STIFFNESS / self.latents.var(axis=(0, 1)).max()
        for _ in range(_STEPS):
            weights = np.sqrt(_student(fit.misfits, fit.scales)) / fit.scales
            design = (self._jacobian(fit) * weights[..., None, None]).reshape(weights.size, -1)
            curvature = design.T @ design
            pull = design.T @ (fit.misfits * weights).ravel() - prior * fit.weights.ravel()
            units = curvature.diagonal()[is_warp].mean() * np.where(is_warp, 1, 1e-3)
            for _ in range(8):
                factor = linalg.cho_factor(curvature + np.diag(prior + damping * units))
                step = linalg.cho_solve(factor, pull).reshape(fit.weights.shape)
                if (tried := self._fit(fit.weights + step, fit.powers)).cost < fit.cost:
                    break
                damping *= 4
            else:
                break
            fit, damping = tried, max(damping / 4, 1e-10)
            costs.append(fit.cost)
            if costs[-6] - fit.cost < _LEAST_GAIN or out_of_time():
                break
        return fit

    def _warped(self, warp: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """h with the inputs beside it, and Dh."""
        points = np.concatenate([self.latents + self.features @ warp.T, self.inputs], axis=2)
        return points, np.eye(len(warp)) + np.tensordot(self.slopes, warp.T, 1).swapaxes(2, 3)

    def _fit(self, weights: np.ndarray, powers: np.ndarray) -> _Fit:
        warp, field = np.hsplit(weights, [self.width])
        points, slopes = self._warped(warp)
        volumes, scales = np.linalg.det(slopes), self.moves.std(axis=0)
        if not volumes.min() > _LEAST_VOLUME * abs(np.median(volumes)):
            return _Fit(powers, weights, self.moves, scales, np.inf)
        rates = np.linalg.solve(slopes, (_terms(points, powers) @ field.T)[..., None])[..., 0]
        misfits = self.moves - np.sum(self.quadrature[..., None] * rates, axis=1)
        scales = np.median(np.abs(misfits), axis=0) + 1e-9
        for _ in range(15):
            scales = np.sqrt(np.mean(_student(misfits, scales) * misfits**2, axis=0)) + 1e-9
        tails = np.log1p(np.sum((misfits / scales) ** 2, axis=1) / _FREEDOM).mean()
        cost = np.log(scales).mean() + (_FREEDOM + len(scales)) / (2 * len(scales)) * tails
        prior = _STIFFNESS * np.sum(warp**2) / self.latents.var(axis=(0, 1)).max() / 2
        return _Fit(powers, weights, misfits, scales, cost + prior / misfits.size)

    def _design(
        self, matrices: np.ndarray, terms: np.ndarray
    ) -> Float[np.ndarray, "windows latents latents terms"]:
        """The integral of each entry of the matrices times each term."""
        weighted = np.moveaxis(matrices * self.quadrature[..., None, None], 1, -1)
        return weighted @ terms[:, None]

    def _jacobian(self, fit: _Fit) -> Float[np.ndarray, "windows latents latents unknowns"]:
        """Of the moves that it predicts."""
        (warp, field), powers = np.hsplit(fit.weights, [self.width]), fit.powers
        points, slopes = self._warped(warp)
        back, terms = np.linalg.inv(slopes), _terms(points, powers)
        rates = (back @ (terms @ field.T)[..., None]).swapaxes(2, 3)
        by_state = [
            _terms(points, np.maximum(powers - axis, 0)) @ (field * (powers @ axis)).T
            for axis in np.eye(powers.shape[1], dtype=int)[: len(field)]
        ]
        by_warp = self._design(back @ np.stack(by_state, 3), self.features)
        by_warp -= self._design(back, (rates @ self.slopes)[:, :, 0])
        return np.concatenate([by_warp, self._design(back, terms)], axis=3)


def _student(misfits: np.ndarray, scales: np.ndarray) -> Float[np.ndarray, "windows 1"]:
    """The weight of each window's squares, in a step of least squares."""
    squares = np.sum((misfits / scales) ** 2, axis=1, keepdims=True)
    return (_FREEDOM + len(scales)) / (_FREEDOM + squares)


def _powers(variables: int, degree: int) -> Int[np.ndarray, "terms variables"]:
    """Those of each monomial up to the degree."""
    # One more variable stands for the constant.
    products = combinations_with_replacement(range(variables + 1), degree)
    return np.array([np.bincount(each, minlength=variables + 1)[1:] for each in products])


def _terms(points: np.ndarray, powers: np.ndarray) -> Float[np.ndarray, "windows rows terms"]:
    """The monomials with these powers."""
    tables = np.polynomial.polynomial.polyvander(points, powers.max())
    return np.prod([tables[:, :, at, own] for at, own in enumerate(powers.T)], axis=0)
