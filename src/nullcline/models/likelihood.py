"""How the measurements of one column scatter about the model's value."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from nullcline.data.dataset import half_range

# Of any one shape. The transforms and `innovation` also take the filter's traced arrays.
Cells: TypeAlias = Any
# Relative to the squared value. A known value's variance is zero, and the update divides by it.
_LEAST_VARIANCE = 1e-18


class Innovation(NamedTuple):
    """What one measurement tells a filter."""

    # The transformed measurement less its forecast, and the variance of that.
    error: Cells
    variance: Cells
    # With c the covariance of the states and the value: their mean gains shift·c, and their
    # covariance loses shrinkage·c·cᵀ.
    shift: Cells
    shrinkage: Cells


@dataclass(frozen=True)
class Likelihood(ABC):
    """Errors that are normal, with the standard deviation σ, once the values are transformed."""

    # As in `noise=`, and in model files.
    name: ClassVar[str]
    # Whether the transform leaves the values as they are.
    additive: ClassVar[bool] = False
    # Whether all the columns have one σ.
    pooled: ClassVar[bool] = False
    # Whether σ may grow with the value, if the data show that.
    may_grow: ClassVar[bool] = False
    # Completes "the value ...", for one that it cannot take.
    refusal: ClassVar[str] = "is outside the range of the noise model"

    @abstractmethod
    def transform(self, values: Cells) -> Cells:
        """The values on the scale on which errors are normal."""

    @abstractmethod
    def slope(self, values: Cells) -> Cells:
        """The derivative of `transform`."""

    @abstractmethod
    def perturbed(self, values: Cells, errors: Cells) -> Cells:
        """What is measured when the transformed values have these errors."""

    def floor(self, measured: Cells) -> Cells:
        """The least value that is transformed, so that any trial has a finite cost."""
        return measured - np.inf

    def scale(self, measured: Cells) -> Cells:
        """The size against which σ is small or large."""
        return half_range(self.transform(measured))

    def refuses(self, measured: Cells) -> Cells:
        """Which measurements have no transform. A blank is not refused."""
        with np.errstate(all="ignore"):
            return ~np.isfinite(self.transform(measured)) & ~np.isnan(measured)

    def residuals(self, values: Cells, measured: Cells, sigma: Cells) -> Cells:
        """The standardised residuals, stacked on their derivatives in the values. Below the floor,
        the transform goes on as a line."""
        # A column with no measurement has no weight, so any floor serves it.
        least = np.nan_to_num(np.fmin.reduce(measured, axis=0), nan=1.0)
        inside = np.maximum(values, self.floor(least))
        slopes = self.slope(inside)
        errors = self.transform(inside) + slopes * (values - inside) - self.transform(measured)
        return np.array([errors / sigma, slopes / sigma])

    def transformed_moments(self, mean: Cells, variance: Cells) -> tuple[Cells, Cells]:
        """The median of a value with these moments, and the variance of its transform. By default,
        to first order."""
        return mean, variance * self.slope(mean) ** 2

    def moments(self, median: Cells, variance: Cells) -> tuple[Cells, Cells]:
        """The inverse of `transformed_moments`."""
        return median, variance / self.slope(median) ** 2

    def innovation(
        self, measured: Cells, mean: Cells, variance: Cells, noise_variance: Cells
    ) -> Innovation:
        """A Kalman update of the transformed value, which is taken to be normal too."""
        maximum = mean.__array_namespace__().maximum
        variance = maximum(variance, _LEAST_VARIANCE * measured**2)
        median, before = self.transformed_moments(maximum(mean, self.floor(measured)), variance)
        error, total = self.transform(measured) - self.transform(median), before + noise_variance
        gain = before / total
        moved, left = self.moments(self.perturbed(median, gain * error), gain * noise_variance)
        return Innovation(error, total, (moved - mean) / variance, (1 - left / variance) / variance)

    def log_density(self, measured: Cells, mean: Cells, variance: Cells, sigma: Cells) -> Cells:
        """Of each measurement, where the model's value has that mean and variance."""
        error, spread, *_ = self.innovation(measured, mean, variance, sigma**2)
        return np.log(self.slope(measured)) - (error**2 / spread + np.log(2 * np.pi * spread)) / 2

    def quantile(self, mean: Cells, variance: Cells, sigma: Cells, deviations: float) -> Cells:
        """The new measurement that lies so many standard deviations above the median."""
        spread = variance * self.slope(mean) ** 2 + sigma**2
        return self.perturbed(mean, deviations * np.sqrt(spread))


class Normal(Likelihood):
    """Errors are added to the value."""

    name = "additive"
    additive = True

    def transform(self, values: Cells) -> Cells:
        return values

    def slope(self, values: Cells) -> Cells:
        return values.__array_namespace__().ones_like(values)

    def perturbed(self, values: Cells, errors: Cells) -> Cells:
        return values + errors

    def residuals(self, values: Cells, measured: Cells, sigma: Cells) -> Cells:
        # The general form gives the same, but this is a fit's inner loop.
        weights = 1 / sigma
        return np.array([(values - measured) * weights, weights])

    def innovation(
        self, measured: Cells, mean: Cells, variance: Cells, noise_variance: Cells
    ) -> Innovation:
        error, total = measured - mean, variance + noise_variance
        return Innovation(error, total, error / total, 1 / total)


class GrowingNormal(Normal):
    """The same, with a σ that is constant or grows with the value."""

    name = "auto"
    may_grow = True


class PooledNormal(Normal):
    """The same, with one σ for all the columns."""

    name = "shared"
    pooled = True


class LogNormal(Likelihood):
    """Errors multiply the value, which is the median."""

    name = "log"
    refusal = "is not positive, so it has no logarithm"

    def transform(self, values: Cells) -> Cells:
        return values.__array_namespace__().log(values)

    def slope(self, values: Cells) -> Cells:
        return 1 / values

    def perturbed(self, values: Cells, errors: Cells) -> Cells:
        return values * errors.__array_namespace__().exp(errors)

    def transformed_moments(self, mean: Cells, variance: Cells) -> tuple[Cells, Cells]:
        # Exactly, since first order would mistake the mean for the median at every row.
        xp = mean.__array_namespace__()
        spread = xp.log1p(variance / mean**2)
        return mean * xp.exp(-spread / 2), spread

    def moments(self, median: Cells, variance: Cells) -> tuple[Cells, Cells]:
        xp = median.__array_namespace__()
        mean = median * xp.exp(variance / 2)
        return mean, mean**2 * xp.expm1(variance)

    def floor(self, measured: Cells) -> Cells:
        # Far enough below the data that no good fit comes near it.
        return 0.01 * measured

    def scale(self, measured: Cells) -> Cells:
        # σ is a relative error already.
        return np.ones(measured.shape[1:])


LIKELIHOODS: dict[str, Likelihood] = {
    each.name: each for each in (GrowingNormal(), Normal(), PooledNormal(), LogNormal())
}
