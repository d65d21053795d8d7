"""Distributions of counts."""

from abc import abstractmethod

import numpy as np
from scipy import special

from nullcline.models.distributions.base import Cells, Distribution, Each

# Of a count. An expected count may be zero, and its information is the inverse.
_LEAST_MEAN = 1e-6
# Beyond this multiple of the mean, a size gives Poisson's variance, and its score is rounding.
_MOST_SIZE = 1e4
# The curvature with which an n that is fitted is driven up to the count.
_SHORTFALL = 100.0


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

    def quantile(self, share: Cells, *arguments: Cells) -> Cells:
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
        most = _MOST_SIZE * (1 + mean)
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
        # The size's is a long series. As an integral over log s, 32 points give it to 0.1%.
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
        # That of n is what the variance says of it, which is nearly all.
        mean, n = arguments
        odds = mean / np.maximum(n - mean, 1)
        return 1 / (mean - mean**2 / n), odds**2 / (2 * n * np.maximum(n - 1, 1))

    def curvatures(self, y: Cells, *arguments: Cells) -> Each:
        of_mean, of_n = self.information(*arguments)
        return of_mean, np.where(arguments[1] > y, of_n, _SHORTFALL)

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
