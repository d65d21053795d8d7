"""The test functions of the weak form: Fourier modes under a window, where they hold signal.

A derivative is moved onto them by summation by parts, so none is taken of noisy values.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self, TypeAlias

import numpy as np
import scipy

from nullcline.data.grids import Axis, Grid, Values, along, differences
from nullcline.language.field_system import Orders
from nullcline.models.splines import basis, knots_over
from nullcline.shapes import Complex, Int, PerColumn

PerMode: TypeAlias = Complex[np.ndarray, " modes"]

# Places in a finite difference, and at an end; and the radians from place to place up to which its
# error is under 0.1%.
WIDTH, WIDTH_AT_ENDS, _FASTEST = 13, 7, 1.3
# Of an axis: the window's taper at each end. That in time is short, since a field often does most
# at first; those in space are smoother, for their higher derivatives.
_TIME_TAPER, _SPACE_TAPER = 0.1, 0.2
# Places on which the shortest taper is resolved.
_LEAST_PLACES = 40
# A step so many times the one beside it makes an axis irregular. Its spline then has a coefficient
# for this share of the places, and follows waves of half the usual frequency.
_IRREGULAR, _COEFFICIENTS = 1.3, 0.6
# A step so many times the mean of those around it is a gap, in which no test function may lie.
_GAP, _AROUND = 5.0, 11
# Frequencies along an axis, and modes in all: more would cost time and add nothing.
_MOST_FREQUENCIES, _MOST_MODES = 128, 2000
# So many are taken even from noise, to show that it is nothing else.
_LEAST_MODES = 20
# Times the noise's: the power that a mode and its neighbours must have.
_CLEAR = 5.0


@dataclass(frozen=True, eq=False)
class Tests:
    """The test functions along one axis."""

    axis: Axis
    taper: float
    # Whole waves along the axis.
    waves: Int[np.ndarray, " frequencies"]
    # The ends of each, as shares of the axis.
    gaps: tuple[tuple[float, float], ...] = ()

    @cached_property
    def window(self) -> Axis:
        """At each place, times the length that it stands for."""
        return self._height(self._shares) * np.gradient(self._shares)

    @cached_property
    def matrix(self) -> Callable[[int], Complex[np.ndarray, "frequencies places"]]:
        """For an order: what gives the tested derivative of that order from the values."""
        if is_irregular(self.axis):
            return self._through_spline()
        axis, plain = self.axis, self._waves_at(self._shares) * self.window
        return cache(lambda n: plain @ differences(axis, n, WIDTH, WIDTH_AT_ENDS) if n else plain)

    def _through_spline(self) -> Callable[[int], Complex[np.ndarray, "frequencies places"]]:
        """Finite differences over irregular places would magnify the noise."""
        knots = knots_over(self.axis, max(int(_COEFFICIENTS * len(self.axis)), WIDTH_AT_ENDS))
        design, shares = basis(knots, self.axis), np.linspace(0, 1, 4 * len(self.axis))
        gram = scipy.sparse.linalg.splu((design.T @ design).tocsc())
        plain = self._waves_at(shares) * self._height(shares) * shares[1]
        fine = self.axis[0] + shares * np.ptp(self.axis)
        on_fine = basis(knots, fine)

        def matrix(order: int) -> Complex[np.ndarray, "frequencies places"]:
            tested = (plain @ differences(fine, order, WIDTH_AT_ENDS) if order else plain) @ on_fine
            return (design @ (gram.solve(tested.real.T) + 1j * gram.solve(tested.imag.T))).T

        return cache(matrix)

    def _waves_at(self, shares: Axis) -> Complex[np.ndarray, "frequencies places"]:
        # As products of two smaller tables, since the exponentials are dear.
        coarse, fine = np.divmod(self.waves, 16)
        every = np.arange(coarse.min(), coarse.max() + 1)
        tables = [np.exp(-2j * np.pi * np.outer(n, shares)) for n in (16 * every, np.arange(16))]
        return tables[0][coarse - every[0]] * tables[1][fine]

    def _height(self, shares: Axis) -> Axis:
        room = np.minimum(shares, 1 - shares)
        for begin, end in self.gaps:
            room = np.minimum(room, np.maximum(begin - shares, shares - end))
        taper = min(max(self.taper, 4 / len(self.axis)), 0.5)
        return np.sin(np.pi / 2 * np.clip(room / taper, 0, 1)) ** 3

    def on_fewer(self, least: int = 0) -> Self:
        """The same functions on the fewest even places that resolve them, or at `least` so many."""
        count = max(int(2 * np.pi / _FASTEST * np.abs(self.waves).max()), _LEAST_PLACES, least)
        axis = np.linspace(self.axis[0], self.axis[-1], count)
        return replace(self, axis=axis) if count < len(self.axis) else self

    @property
    def _shares(self) -> Axis:
        return (self.axis - self.axis[0]) / np.ptp(self.axis)


def is_irregular(axis: Axis) -> bool:
    """Whether its steps change abruptly."""
    return bool(np.abs(np.diff(np.log(np.diff(axis)))).max(initial=0) > np.log(_IRREGULAR))


def _gaps_in(axis: Axis) -> tuple[tuple[float, float], ...]:
    shares, steps = (axis - axis[0]) / np.ptp(axis), np.diff(axis)
    around = scipy.ndimage.uniform_filter1d(steps, _AROUND, mode="mirror") * _AROUND - steps
    wide = np.flatnonzero(steps > _GAP * around / (_AROUND - 1))
    return tuple((shares[at], shares[at + 1]) for at in wide)


@dataclass(frozen=True, eq=False)
class Modes:
    """Some products of one test function from each axis."""

    tests: tuple[Tests, ...]
    chosen: tuple[Int[np.ndarray, " modes"], ...]

    @classmethod
    def of(cls, grid: Grid, noise: PerColumn) -> Self:
        """Those that stand clear of the noise. Of a mode and its conjugate, one is taken."""
        tests = []
        for side, axis in enumerate(grid.axes):
            fastest = _FASTEST / 2 if is_irregular(axis) else _FASTEST
            most = min(int(fastest / (2 * np.pi) * len(axis)), _MOST_FREQUENCIES)
            waves = np.arange(-most if side else 0, most + 1)
            tests.append(Tests(axis, _SPACE_TAPER if side else _TIME_TAPER, waves, _gaps_in(axis)))
        shape, none = tuple(len(each.waves) for each in tests), (0,) * len(tests)
        every = cls(tuple(tests), tuple(np.indices(shape).reshape(len(shape), -1)))
        power = np.zeros(shape)
        for values, level in zip(grid.values, noise, strict=True):
            (tested,) = every.tested(values - values.mean(), [none])
            own = np.abs(tested) ** 2 / every.overlap(none, none).real / level**2
            power = np.maximum(power, own.reshape(shape))
        # Mostly by the neighbours, or a mode would be chosen for its own noise.
        near = scipy.ndimage.uniform_filter(np.log1p(power), 3, mode="mirror").ravel()
        is_half = np.arange(near.size) >= np.prod(shape[1:]) // 2
        count = np.clip(np.sum(is_half & (near > np.log(_CLEAR))), _LEAST_MODES, _MOST_MODES)
        strongest = np.flatnonzero(is_half)[np.argsort(-near[is_half])[:count]]
        kept = np.unravel_index(np.sort(strongest), shape)
        used, chosen = zip(*(np.unique(each, return_inverse=True) for each in kept), strict=True)
        fewer = (replace(t, waves=t.waves[own]) for t, own in zip(tests, used, strict=True))
        return cls(tuple(fewer), chosen)

    def __len__(self) -> int:
        return len(self.chosen[0])

    def tested(self, values: Values, derivatives: list[Orders]) -> list[PerMode]:
        """Each of these derivatives of the values, under each mode."""
        done: dict[Orders, np.ndarray] = {(): values}
        for orders in derivatives:
            for side, order in enumerate(orders):
                if orders[: side + 1] not in done:
                    matrix, before = self.tests[side].matrix(order), done[orders[:side]]
                    if side:
                        done[orders[: side + 1]] = along(matrix, before, side)
                    else:
                        # Apart, so that the real values are not copied as complex ones.
                        parts = along(np.vstack([matrix.real, matrix.imag]), before, 0)
                        done[(order,)] = parts[: len(matrix)] + 1j * parts[len(matrix) :]
        return [done[orders][self.chosen] for orders in derivatives]

    def spread_back(self, weights: PerMode, orders: Orders) -> Values:
        """The adjoint: what each value adds to the real part of Σ conj(weights)·tested."""
        found = np.zeros([len(each.waves) for each in self.tests], complex)
        found[self.chosen] = weights.conj()
        for side in range(len(orders) - 1, 0, -1):
            found = along(self.tests[side].matrix(orders[side]).T, found, side)
        matrix = self.tests[0].matrix(orders[0]).T
        return along(np.hstack([matrix.real, -matrix.imag]), np.vstack([found.real, found.imag]), 0)

    def overlap(self, first: Orders, second: Orders) -> PerMode:
        """The covariance of two tested derivatives of white noise."""
        found = np.ones(len(self), complex)
        for tests, chosen, a, b in zip(self.tests, self.chosen, first, second, strict=True):
            found *= np.einsum("ij,ij->i", tests.matrix(a), tests.matrix(b).conj())[chosen]
        return found
