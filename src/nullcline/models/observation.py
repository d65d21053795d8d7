"""How all the columns are measured: a likelihood and a noise level for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nullcline.models.likelihood import LIKELIHOODS, Cells, Likelihood, Normal
from nullcline.shapes import Bool, Columns, PerColumn

# No column is taken to be more precise than this share of its scale: the solver's own error is
# not far below, and would be mistaken for a pattern.
NOISE_FLOOR = 2e-5
# A first guess at σ, as a share of the scale. The first update replaces it.
_FIRST_NOISE = 0.03


@dataclass(frozen=True, eq=False)
class ObservationModel:
    """Each column's noise is σ·sqrt(1 + (growth·value/scale)²), in the terms of its likelihood."""

    likelihoods: tuple[Likelihood, ...]
    sigma: PerColumn
    scales: PerColumn
    growth: PerColumn
    # The most by which one column's relative noise may be taken to exceed another's.
    most_ratio: float = np.inf
    # Rows to one independent residual. It weakens the data against the priors.
    correlation_time: float = 1.0

    @classmethod
    def first_guess(cls, measured: Columns, noise: str | Sequence[str] = "additive") -> Self:
        """The likelihood of that name, for every column or for each, with a guess at σ."""
        likelihoods = tuple(LIKELIHOODS[n] for n in np.broadcast_to(noise, measured.shape[1]))
        scales = np.array([each.scale(measured[:, [at]])[0] for at, each in enumerate(likelihoods)])
        return cls(likelihoods, _FIRST_NOISE * scales, scales, 0 * scales)

    @classmethod
    def normal(cls, sigma: PerColumn, scales: PerColumn) -> Self:
        """Additive noise of a known size."""
        return cls((Normal(),) * len(sigma), sigma, scales, 0 * scales)

    @property
    def additive(self) -> bool:
        """Whether every σ is in its column's own units."""
        return all(each.additive for each in self.likelihoods)

    @property
    def pooled(self) -> bool:
        """Whether the columns have one σ."""
        return all(each.pooled for each in self.likelihoods)

    @property
    def may_grow(self) -> Bool[np.ndarray, " columns"]:
        """The columns whose growth is left to the data."""
        return np.array([each.may_grow for each in self.likelihoods])

    @property
    def relative(self) -> PerColumn:
        """σ as a share of each column's scale."""
        return self.sigma / self.scales

    def growth_at(self, values: Cells) -> Cells:
        """σ where the columns have these values, as a multiple of that at zero."""
        return np.hypot(1, self.growth * values / self.scales)

    @property
    def floor(self) -> PerColumn:
        """The least σ."""
        return NOISE_FLOOR * self.scales

    @cached_property
    def _are_alike(self) -> bool:
        return len(set(self.likelihoods)) == 1

    def by_column(self, operation: Callable[..., Cells], *arrays: Cells) -> Cells:
        """`operation(likelihood, *arrays)` for every column, which is the arrays' last axis."""
        if self._are_alike:
            return operation(self.likelihoods[0], *arrays)
        found = [
            operation(each, *(array[..., column] for array in arrays))
            for column, each in enumerate(self.likelihoods)
        ]
        return np.stack(found, axis=-1)

    def transform(self, values: Cells) -> Cells:
        """The values on the scales on which errors are normal."""
        return self.by_column(lambda each, own: each.transform(own), values)

    def slope(self, values: Cells) -> Cells:
        """The derivative of `transform`."""
        return self.by_column(lambda each, own: each.slope(own), values)

    def residuals(self, values: Columns, measured: Columns, sigma: Columns) -> Cells:
        """The standardised residuals, stacked on their derivatives in the values."""
        return self.by_column(lambda each, *own: each.residuals(*own), values, measured, sigma)

    def sigma_at(self, values: Cells) -> Cells:
        """σ where the columns have these values."""
        return self.sigma * self.growth_at(values)

    def deviation(self, values: Cells) -> Cells:
        """The standard deviation of measuring these values, in their units, to first order."""
        return self.sigma_at(values) / np.abs(self.slope(values))

    def quantile(self, mean: Columns, variance: Columns, deviations: float) -> Columns:
        """The new measurement that lies so many standard deviations above the median."""
        return self.by_column(
            lambda each, *own: each.quantile(*own, deviations), mean, variance, self.sigma_at(mean)
        )

    def draw(self, values: Cells, rng: np.random.Generator) -> Cells:
        """A random measurement of each value."""
        errors = rng.normal(size=values.shape) * self.sigma_at(values)
        return self.by_column(lambda each, *own: each.perturbed(*own), values, errors)
