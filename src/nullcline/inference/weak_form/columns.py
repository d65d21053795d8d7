"""A library's terms under the test functions, and how the noise enters them."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from nullcline.data.grids import Grid, Values
from nullcline.inference.weak_form.modes import Modes, PerMode
from nullcline.inference.weak_form.smoothing import undersmoothed
from nullcline.inference.weak_form.terms import Factor, FieldTerm, Product
from nullcline.language.field_system import Orders
from nullcline.models.splines import Spline
from nullcline.shapes import Complex, Float, PerColumn

# Points over which the slopes of the terms are averaged.
_SAMPLE = 3000
# The noise is compared among so many ranges of a field's values. It varies with them if one has
# this many times the variance of another, which chance does not give.
_RANGES, _VARIES = 8, 2.0
# Times the spline's coefficients, for terms with no weak form. With fewer a slope is flattened, and
# with more its square gains the noise's: either brings in a false term.
_FINER = 1.4
# Of the assumed variance: with less of it measured, departures from the spline are not noise.
_MEASURED = 0.7


class Slope(NamedTuple):
    """A part of a term's change with one field: this derivative of (multiplier × change)."""

    field: int
    orders: Orders
    times: int
    multiplier: Product


def slopes_of(term: FieldTerm) -> list[Slope]:
    """For a term with no weak form, the multiplier is taken to vary slowly."""
    found = []
    for (field, inner), count in Counter(term.factors).items():
        others = list(term.factors)
        others.remove((field, inner))
        orders = tuple(a + b for a, b in zip(term.outer, inner, strict=True))
        found.append(Slope(field, orders, count, tuple(others)))
    return found


class NoiseMap(NamedTuple):
    """A linear map from the values of a grid to the modes."""

    modes: Modes
    shape: tuple[int, ...]
    # For each equation, by field and derivative: what multiplies the values first.
    multipliers: list[dict[tuple[int, Orders], Any]]

    def forward(self, values: Float[np.ndarray, " fields *grid"]) -> PerMode:
        """What these errors add to each mode, one equation after another."""
        found = np.zeros((len(self.multipliers), len(self.modes)), complex)
        for own, multipliers in zip(found, self.multipliers, strict=True):
            for (field, orders), multiplier in multipliers.items():
                own += self.modes.tested(multiplier * values[field], [orders])[0]
        return found.ravel()

    def adjoint(self, weights: PerMode) -> Float[np.ndarray, " fields *grid"]:
        """What each value adds to the real part of Σ conj(weights)·modes."""
        found, parts = np.zeros(self.shape), weights.reshape(len(self.multipliers), -1)
        for own, multipliers in zip(parts, self.multipliers, strict=True):
            for (field, orders), multiplier in multipliers.items():
                found[field] += multiplier * self.modes.spread_back(own, orders)
        return found


class WeakForm:
    """Of a grid without blanks, which holds this `noise`. Terms that have no weak form are taken
    from its `spline`. `levels` are the errors that its values are weighed by."""

    def __init__(
        self, grid: Grid, spline: Spline, noise: PerColumn, levels: PerColumn, modes: Modes
    ) -> None:
        self.grid, self.spline, self.modes = grid, spline, modes
        self.noise, self.levels = noise, levels
        self._tested: dict[FieldTerm, np.ndarray] = {}
        self._multiplier = cache(self._sampled_product)
        self._covariance = cache(self._pair_covariance)
        self._noise_curve = cache(self._noise_by_value)
        self._overlap = cache(self.modes.overlap)
        self._sampled_factor = cache(partial(spline.at, self._sample[0]))

    @cached_property
    def coarse(self) -> Self:
        """The same modes on the spline's values at fewer places, with noise of equal effect."""
        tests = tuple(each.on_fewer() for each in self.modes.tests)
        axes = tuple(each.axis for each in tests)
        grid = Grid(axes, self.spline.on_grid(axes))
        levels = self.levels * np.sqrt(grid.values.size / self.grid.values.size)
        return type(self)(grid, self.spline, 0 * levels, levels, Modes(tests, self.modes.chosen))

    def with_levels(self, levels: PerColumn) -> Self:
        """With the modes that stand clear of these larger errors."""
        return type(self)(self.grid, self.spline, self.noise, levels, Modes.of(self.grid, levels))

    @property
    def measured_share(self) -> float:
        """Of the assumed noise's variance, the share that the data show."""
        return float(np.max(self.noise / self.levels) ** 2)

    @property
    def sampled(self) -> Float[np.ndarray, "points fields"]:
        """The spline at some points, where the test functions lie."""
        return self._sampled_factor((0,) * len(self.grid.axes))

    def columns(self, terms: Sequence[FieldTerm]) -> Complex[np.ndarray, "modes terms"]:
        """Each term under each mode."""
        wanted: dict[Product, list[FieldTerm]] = defaultdict(list)
        for term in (each for each in terms if each not in self._tested):
            wanted[term.factors].append(term)
        smooth = cache(self._smooth)
        for factors, own in wanted.items():
            values = self._product(factors, smooth)
            tested = self.modes.tested(values, [term.outer for term in own])
            self._tested |= dict(zip(own, tested, strict=True))
        return np.column_stack([self._tested[term] for term in terms])

    def covariances(self, terms: Sequence[FieldTerm]) -> Float[np.ndarray, "terms terms modes"]:
        """Of the noise in their columns, for each mode by itself."""
        return np.array([[self._covariance(*sorted((a, b))) for b in terms] for a in terms])

    def noise_map(self, terms: Sequence[FieldTerm], coefficients: np.ndarray) -> NoiseMap:
        """How a standard error in each value enters the sum of these terms."""
        multipliers: dict[tuple[int, Orders], Any] = defaultdict(float)
        smooth = cache(self._smooth)
        for term, coefficient in zip(terms, coefficients, strict=True):
            for field, orders, count, others in slopes_of(term):
                size = coefficient * count * self.levels[field]
                if curve := self._noise_curve(field):
                    size *= np.sqrt(np.interp(smooth((field, (0,) * len(orders))), *curve))
                multipliers[field, orders] += size * (
                    self._product(others, smooth) if others else 1
                )
        return NoiseMap(self.modes, self.grid.values.shape, [multipliers])

    def _smooth(self, factor: Factor) -> Values:
        field, orders = factor
        return self._finer.on_grid(self.grid.axes, orders, slice(field, field + 1))[0]

    @cached_property
    def _finer(self) -> Spline:
        return undersmoothed(self.grid, self.spline, _FINER) if self.noise.any() else self.spline

    def _product(self, factors: Product, smooth: Callable[[Factor], Values]) -> Values:
        if any(any(orders) for _, orders in factors):
            return math.prod(map(smooth, factors[1:]), start=smooth(factors[0]))
        powers = Counter(field for field, _ in factors).items()
        parts = [unbiased_power(self.grid.values[f], n, self.noise[f]) for f, n in powers]
        return math.prod(parts[1:], start=parts[0]) if parts else np.ones(self.grid.shape)

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Points, each as likely as the window's square is large there; and the fields at them."""
        rng, places = np.random.default_rng(0), []
        for tests in self.modes.tests:
            places.append(
                rng.choice(len(tests.axis), _SAMPLE, p=tests.window**2 / np.sum(tests.window**2))
            )
        points = np.column_stack([a[p] for a, p in zip(self.grid.axes, places, strict=True)])
        return points, self.grid.values.transpose(*range(1, len(places) + 1), 0)[tuple(places)]

    def _noise_by_value(self, field: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Values of a field, and the noise's variance at each as a multiple of the usual; None if
        it is the same at all."""
        if self.noise[field] ** 2 < _MEASURED * self.levels[field] ** 2:
            return None
        smooth = self.sampled[:, field]
        ranges = np.argsort(smooth).reshape(_RANGES, -1)
        shares = (self._sample[1][:, field] - smooth)[ranges] / self.levels[field]
        variances = np.mean(shares**2, axis=1)
        varies = variances.max() > _VARIES * variances.min()
        return (smooth[ranges].mean(axis=1), variances) if varies else None

    @cached_property
    def _sampled_variances(self) -> list[Any]:
        fields = enumerate(self.sampled.T)
        return [np.interp(v, *c) if (c := self._noise_curve(f)) else 1.0 for f, v in fields]

    def _sampled_product(self, factors: Product) -> np.ndarray:
        """With half of the noise's variance, which gives a square its exact variance."""
        found = np.ones(_SAMPLE)
        for (field, orders), power in Counter(factors).items():
            smooth = self._sampled_factor(orders)[:, field]
            if any(orders):
                found = found * smooth**power
            else:
                halved = smooth + (self._sample[1][:, field] - smooth) / np.sqrt(2)
                found = found * unbiased_power(halved, power, self.noise[field] / np.sqrt(2))
        return found

    def _pair_covariance(self, first: FieldTerm, second: FieldTerm) -> Float[np.ndarray, " modes"]:
        found = np.zeros(len(self.modes))
        for a in slopes_of(first):
            for b in (each for each in slopes_of(second) if each.field == a.field):
                own = self._multiplier(a.multiplier) * self._sampled_variances[a.field]
                mean = own @ self._multiplier(b.multiplier) / _SAMPLE
                size = a.times * b.times * mean * self.levels[a.field] ** 2
                found += size * self._overlap(a.orders, b.orders).real
        return found


def unbiased_power(values: Values, power: int, noise: float) -> Values:
    """Hermite's polynomial, whose mean under normal noise is that power of the true value."""
    before, found = np.ones(()), values
    for degree in range(1, power):
        before, found = found, values * found - degree * noise**2 * before
    return found
