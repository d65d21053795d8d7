"""The distributions that equations can state with ~.

Each is written in arguments that are orthogonal, so that its Fisher information is diagonal. The
first is the centre: the model's value of the column.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, TypeAlias

import numpy as np
from scipy import special

from nullcline.models.arrays import namespace

# Of any one shape, or scalars.
Cells: TypeAlias = Any
# An array for each argument.
Each: TypeAlias = tuple[Cells, ...]

# Of a count. An expected count may be zero, and its information is the inverse.
_LEAST_MEAN = 1e-6
# Beyond this df, or this size for each count, the limit is reached to within any test; and the
# scores would be lost in rounding.
_AS_INFINITE = 1e4
# In scales: Laplace's kink is rounded over this much, which moves a fit far less than its error.
_ROUNDING = 0.01


class Distribution(ABC):
    """Its methods take measurements `y`, and then the `orthogonal` arguments."""

    name: ClassVar[str]
    counts: ClassVar[bool] = False
    # The `noise=` that is most like it, and in whose terms its `deviation` is given.
    noise: ClassVar[str] = "additive"

    def orthogonal(self, *arguments: Cells) -> Each:
        """From the arguments as the equations give them, in any array library."""
        return arguments

    @abstractmethod
    def log_density(self, y: Cells, *arguments: Cells) -> Cells:
        """With every constant; NaN where an argument is out of its range."""

    @abstractmethod
    def scores(self, y: Cells, *arguments: Cells) -> Each:
        """The derivatives of `fitted_log_density` in the arguments."""

    @abstractmethod
    def information(self, *arguments: Cells) -> Each:
        """The expected squares of the scores."""

    @abstractmethod
    def log_tail(self, y: Cells, above: Cells, *arguments: Cells) -> Cells:
        """The log probability of a value over y where `above`; elsewhere, of one up to y."""

    @abstractmethod
    def deviation(self, *arguments: Cells) -> Cells:
        """The standard deviation of a measurement."""

    @abstractmethod
    def quantile(self, share: float, *arguments: Cells) -> Cells:
        """The least value that this share of the measurements do not exceed."""

    def fitted_log_density(self, y: Cells, *arguments: Cells) -> Cells:
        """What a fit maximises: the same, but smooth."""
        return self.log_density(y, *arguments)

    def curvatures(self, y: Cells, *arguments: Cells) -> Each:
        """What a step of the optimiser takes for the information."""
        return self.information(*arguments)

    def inside(self, y: Cells, *arguments: Cells) -> Each:
        """The nearest arguments at which y is possible, for those that a trial may carry past."""
        return arguments

    def band(self, side: int, variance: Cells, widening: float, *arguments: Cells) -> Cells:
        """One end of the 95% range of a new measurement, whose centre has that variance."""
        centre = arguments[0]
        own = self.quantile(0.5 + 0.475 * side, *arguments) - centre
        return centre + side * widening * np.sqrt(own**2 + special.ndtri(0.975) ** 2 * variance)


class Normal(Distribution):
    """normal(mean, sd)."""

    name = "normal"

    def log_density(self, y: Cells, *arguments: Cells) -> Cells:
        mean, sd = arguments
        return -(((y - mean) / sd) ** 2 + np.log(2 * np.pi)) / 2 - np.log(sd)

    def scores(self, y: Cells, *arguments: Cells) -> Each:
        mean, sd = arguments
        z = (y - mean) / sd
        return z / sd, (z**2 - 1) / sd

    def information(self, *arguments: Cells) -> Each:
        return 1 / arguments[1] ** 2, 2 / arguments[1] ** 2

    def log_tail(self, y: Cells, above: Cells, *arguments: Cells) -> Cells:
        return special.log_ndtr(_toward_tail(y, above, *arguments))

    def deviation(self, *arguments: Cells) -> Cells:
        return arguments[1]

    def quantile(self, share: float, *arguments: Cells) -> Cells:
        return arguments[0] + arguments[1] * special.ndtri(share)


class LogNormal(Normal):
    """lognormal(median, sd of the logarithm)."""

    name = "lognormal"
    noise = "log"

    def log_density(self, y: Cells, *arguments: Cells) -> Cells:
        return super().log_density(np.log(y), *_logged(arguments)) - np.log(y)

    def scores(self, y: Cells, *arguments: Cells) -> Each:
        by_log, by_sd = super().scores(np.log(y), *_logged(arguments))
        return by_log / arguments[0], by_sd

    def information(self, *arguments: Cells) -> Each:
        of_log, of_sd = super().information(*arguments)
        return of_log / arguments[0] ** 2, of_sd

    def log_tail(self, y: Cells, above: Cells, *arguments: Cells) -> Cells:
        return super().log_tail(np.log(y), above, *_logged(arguments))

    def quantile(self, share: float, *arguments: Cells) -> Cells:
        return np.exp(super().quantile(share, *_logged(arguments)))

    def inside(self, y: Cells, *arguments: Cells) -> Each:
        # No fit that is any good comes ten deviations below a measurement.
        median, sd = arguments
        return np.maximum(median, y * np.exp(-np.clip(10 * sd, 5, 30))), sd

    def band(self, side: int, variance: Cells, widening: float, *arguments: Cells) -> Cells:
        median, sd = np.maximum(arguments[0], 0), arguments[1]
        spread = np.sqrt(sd**2 + np.where(median > 0, variance / median**2, 0))
        return median * np.exp(side * widening * special.ndtri(0.975) * spread)


class Student(Distribution):
    """student(centre, scale, df). Its second argument here is scale·(1 + 1/df)."""

    name = "student"

    def orthogonal(self, *arguments: Cells) -> Each:
        centre, scale, df = arguments
        df = namespace(df).minimum(df, _AS_INFINITE)
        return centre, scale * (1 + 1 / df), df

    def _usual(self, arguments: Each) -> Each:
        centre, width, df = arguments
        df = np.where(df > 0, df, np.nan)
        return centre, width * df / (df + 1), df

    def log_density(self, y: Cells, *arguments: Cells) -> Cells:
        centre, scale, df = self._usual(arguments)
        constant = special.betaln(0.5, df / 2) + np.log(scale * np.sqrt(df))
        return -(df + 1) / 2 * np.log1p(((y - centre) / scale) ** 2 / df) - constant

    def scores(self, y: Cells, *arguments: Cells) -> Each:
        centre, scale, df = self._usual(arguments)
        z = (y - centre) / scale
        weight = (df + 1) / (df + z**2)
        by_log_scale = weight * z**2 - 1
        by_df = special.digamma((df + 1) / 2) - special.digamma(df / 2) - np.log1p(z**2 / df)
        by_df = by_df / 2 + by_log_scale / df * (0.5 + 1 / (df + 1))
        return weight * z / scale, by_log_scale / arguments[1], by_df

    def information(self, *arguments: Cells) -> Each:
        _, scale, df = self._usual(arguments)
        exact = (special.polygamma(1, df / 2) - special.polygamma(1, (df + 1) / 2)) / 4
        exact -= (df + 5 + 4 / (df + 1)) / (2 * df * (df + 1) * (df + 3))
        # The terms cancel as df grows, and leave the first of a series.
        of_df = np.where(df < 300, exact, 1.5 / (df + 2) ** 4)
        return (df + 1) / (df + 3) / scale**2, 2 * df / (df + 3) / arguments[1] ** 2, of_df

    def log_tail(self, y: Cells, above: Cells, *arguments: Cells) -> Cells:
        centre, scale, df = self._usual(arguments)
        return np.log(special.stdtr(df, _toward_tail(y, above, centre, scale)))

    def deviation(self, *arguments: Cells) -> Cells:
        # Up to two degrees of freedom there is no variance, so three stand in.
        _, scale, df = self._usual(arguments)
        return scale * np.sqrt(1 + 2 / np.maximum(df - 2, 1))

    def quantile(self, share: float, *arguments: Cells) -> Cells:
        centre, scale, df = self._usual(arguments)
        return centre + scale * special.stdtrit(df, share)


class Laplace(Distribution):
    """laplace(centre, scale)."""

    name = "laplace"

    def log_density(self, y: Cells, *arguments: Cells) -> Cells:
        centre, scale = arguments
        return -np.abs(y - centre) / scale - np.log(2 * scale)

    def fitted_log_density(self, y: Cells, *arguments: Cells) -> Cells:
        centre, scale = arguments
        return -np.hypot((y - centre) / scale, _ROUNDING) - np.log(2 * scale)

    def scores(self, y: Cells, *arguments: Cells) -> Each:
        centre, scale = arguments
        z = (y - centre) / scale
        sign = z / np.hypot(z, _ROUNDING)
        return sign / scale, (sign * z - 1) / scale

    def information(self, *arguments: Cells) -> Each:
        return 1 / arguments[1] ** 2, 1 / arguments[1] ** 2

    def curvatures(self, y: Cells, *arguments: Cells) -> Each:
        # Reweighted least squares, whose steps never overshoot a kink.
        centre, scale = arguments
        return 1 / np.hypot(y - centre, _ROUNDING * scale) / scale, 1 / scale**2

    def log_tail(self, y: Cells, above: Cells, *arguments: Cells) -> Cells:
        z = _toward_tail(y, above, *arguments)
        return np.where(z < 0, z - np.log(2), np.log1p(-np.exp(-np.abs(z)) / 2))

    def deviation(self, *arguments: Cells) -> Cells:
        return np.sqrt(2) * arguments[1]

    def quantile(self, share: float, *arguments: Cells) -> Cells:
        centre, scale = arguments
        return centre - np.sign(share - 0.5) * scale * np.log(2 * min(share, 1 - share))


class Count(Distribution):
    """Of whole numbers from zero."""

    counts = True

    @abstractmethod
    def _tails(self, y: Cells, *arguments: Cells) -> tuple[Cells, Cells]:
        """The probabilities of a count up to y, which is not negative, and of one over it."""

    def log_tail(self, y: Cells, above: Cells, *arguments: Cells) -> Cells:
        up_to, over = self._tails(np.maximum(y, 0), *arguments)
        found = np.log(np.where(y < 0, above, np.where(above, over, up_to)))
        # Where a tail underflows, its nearest count is nearly all of it.
        nearest = self.log_density(np.maximum(y + above, 0), *arguments)
        return np.where(np.isinf(found) & (y >= 0), nearest, found)

    def inside(self, y: Cells, *arguments: Cells) -> Each:
        return np.maximum(arguments[0], _LEAST_MEAN), *arguments[1:]

    def quantile(self, share: float, *arguments: Cells) -> Cells:
        # Bisection, from Cantelli's bound.
        high = np.ceil(arguments[0] + self.deviation(*arguments) * np.sqrt(share / (1 - share)))
        low = np.full(np.shape(high), -1.0)
        for _ in range(64):
            middle = np.ceil((low + high) / 2)
            if not np.any(middle < high):
                break
            enough = self._tails(middle, *arguments)[0] >= share
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return high

    def band(self, side: int, variance: Cells, widening: float, *arguments: Cells) -> Cells:
        arguments = self.inside(0.0, *arguments)
        centre, own = arguments[0], self.quantile(0.5 + 0.475 * side, *arguments)
        # The quantile may lie on the other side of a mean that is near zero.
        reach = np.maximum(side * (own - centre), 0)
        total = widening * np.sqrt(reach**2 + special.ndtri(0.975) ** 2 * variance)
        return np.maximum(np.round(own + side * (total - reach)), 0)


class Poisson(Count):
    """poisson(mean)."""

    name = "poisson"

    def log_density(self, y: Cells, *arguments: Cells) -> Cells:
        return special.xlogy(y, arguments[0]) - arguments[0] - special.gammaln(y + 1)

    def scores(self, y: Cells, *arguments: Cells) -> Each:
        return (y / arguments[0] - 1,)

    def information(self, *arguments: Cells) -> Each:
        return (1 / arguments[0],)

    def _tails(self, y: Cells, *arguments: Cells) -> tuple[Cells, Cells]:
        return special.gammaincc(y + 1, arguments[0]), special.gammainc(y + 1, arguments[0])

    def deviation(self, *arguments: Cells) -> Cells:
        return np.sqrt(arguments[0])


class NegativeBinomial(Count):
    """negbin(mean, size), whose variance is mean + mean²/size."""

    name = "negbin"

    def _usual(self, arguments: Each) -> Each:
        """The mean, the size, and whether that still matters."""
        mean, size = arguments
        most = _AS_INFINITE * (1 + mean)
        return mean, np.where(size > 0, np.minimum(size, most), np.nan), size < most

    def log_density(self, y: Cells, *arguments: Cells) -> Cells:
        mean, size, _ = self._usual(arguments)
        ways = -special.betaln(size, y + 1) - np.log(size + y)
        return ways - size * np.log1p(mean / size) + special.xlogy(y, mean / (mean + size))

    def scores(self, y: Cells, *arguments: Cells) -> Each:
        mean, size, matters = self._usual(arguments)
        by_size = special.digamma(y + size) - special.digamma(size) - np.log1p(mean / size)
        by_size += (mean - y) / (mean + size)
        return (y - mean) / (mean + mean**2 / size), by_size * matters

    def information(self, *arguments: Cells) -> Each:
        mean, size, matters = self._usual(arguments)
        # The size's is a long series. As an integral over log s, a few points give it to 1%.
        s = np.multiply.outer(np.exp(np.arange(-12.0, 3.6, 0.5)), 1 / size)
        lost = -np.expm1(-s)
        over = -np.expm1(-size * np.log1p(mean * lost / size))
        plain = -np.expm1(-mean * s)
        series = np.sum(s**2 * np.exp(-size * s) * (over / lost - plain / s), axis=0) / 2
        return 1 / (mean + mean**2 / size), series * matters

    def _tails(self, y: Cells, *arguments: Cells) -> tuple[Cells, Cells]:
        mean, size, _ = self._usual(arguments)
        share = mean / (mean + size)
        return special.betainc(size, y + 1, 1 - share), special.betainc(y + 1, size, share)

    def deviation(self, *arguments: Cells) -> Cells:
        mean, size, _ = self._usual(arguments)
        return np.sqrt(mean + mean**2 / size)


class Binomial(Count):
    """binomial(n, p). Its arguments here are the mean and n, which need not be whole."""

    name = "binomial"

    def orthogonal(self, *arguments: Cells) -> Each:
        n, p = arguments
        return n * p, n

    def log_density(self, y: Cells, *arguments: Cells) -> Cells:
        mean, n = arguments
        ways = -special.betaln(n - y + 1, y + 1) - np.log1p(n)
        return ways + special.xlogy(y, mean / n) + special.xlog1py(n - y, -mean / n)

    def scores(self, y: Cells, *arguments: Cells) -> Each:
        mean, n = arguments
        by_n = special.digamma(n + 1) - special.digamma(n - y + 1) + np.log1p(-mean / n)
        return (y - mean) / (mean - mean**2 / n), by_n + (mean - y) / (n - mean)

    def information(self, *arguments: Cells) -> Each:
        # That of n is what the variance says of it, as for a normal distribution.
        mean, n = arguments
        return 1 / (mean - mean**2 / n), (mean / (n + 1) / (n - mean + 1)) ** 2 / 2

    def curvatures(self, y: Cells, *arguments: Cells) -> Each:
        # An n that is fitted must be driven up to the count.
        of_mean, of_n = self.information(*arguments)
        return of_mean, np.where(arguments[1] > y, of_n, 1 / _ROUNDING)

    def inside(self, y: Cells, *arguments: Cells) -> Each:
        n = np.maximum(arguments[1], np.maximum(y, 3 * _LEAST_MEAN))
        return np.clip(arguments[0], _LEAST_MEAN, n - _LEAST_MEAN), n

    def _tails(self, y: Cells, *arguments: Cells) -> tuple[Cells, Cells]:
        mean, n = arguments
        rest, share = np.where(y < n, n - y, 1), mean / n
        up_to, over = special.betainc(rest, y + 1, 1 - share), special.betainc(y + 1, rest, share)
        return np.where(y < n, up_to, 1), np.where(y < n, over, 0)

    def deviation(self, *arguments: Cells) -> Cells:
        mean, n = arguments
        return np.sqrt(mean - mean**2 / n)

    def band(self, side: int, variance: Cells, widening: float, *arguments: Cells) -> Cells:
        most = np.ceil(np.maximum(arguments[1], 0))
        return np.minimum(super().band(side, variance, widening, *arguments), most)


def _logged(arguments: Each) -> Each:
    return np.log(arguments[0]), arguments[1]


def _toward_tail(y: Cells, above: Cells, centre: Cells, scale: Cells) -> Cells:
    """The standardised value, with the sign that makes the tail a lower one."""
    return np.where(above, centre - y, y - centre) / np.where(scale > 0, scale, np.nan)


DISTRIBUTIONS: dict[str, Distribution] = {
    each.name: each
    for each in (
        Normal(),
        LogNormal(),
        Student(),
        Laplace(),
        Poisson(),
        NegativeBinomial(),
        Binomial(),
    )
}
