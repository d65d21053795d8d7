"""The interval of a function of the parameters.

It is the function's range over the parameters' confidence ellipsoid for one degree of freedom,
which is its profile interval where the likelihood is normal: Fieller's for a ratio, and the image
of one parameter's interval for a function of it alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeAlias

import numpy as np

from nullcline.shapes import Bool, Float

Values: TypeAlias = Float[np.ndarray, " named"]
Points: TypeAlias = Float[np.ndarray, "points named"]
Factor: TypeAlias = Float[np.ndarray, "named directions"]
Function: TypeAlias = Callable[[Points], Float[np.ndarray, " points"]]

# Beside a direction that the data leave open, a determined one is narrower by far more than this,
# and a determined function has far less of its slope along it.
_FLAT = 1e-3
# In ranges between its bounds: the half-width of a parameter that the data leave open.
_OPEN = 100.0
# Of the error that a function would have if its parameters were independent. Under this share, the
# data determine the function rather than its parameters. They then lie along a valley that curves
# with the function, and which the ends of a straight ellipsoid would leave.
_CANCELLED = 0.5
# Points along a line, and the times that the search closes in: to a billionth of its length.
_POINTS, _ZOOMS = 65, 6
# Directions that are tried for one end. Two or three are usual.
_TURNS = 20
# In half-widths: what stands for an infinite end of a parameter. An end of the function beyond its
# square root is infinite too.
_FAR = 1e12


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """Where the named parameters may lie."""

    centre: Values
    # Each row's length is the half-width of a 95% interval. No open direction is among the columns.
    factor: Factor
    # The lower and upper bounds; and the distances down and up to the ends of each interval, which
    # differ for a profile or on a logarithmic scale.
    bounds: Float[np.ndarray, "2 named"]
    reach: Float[np.ndarray, "2 named"]
    # The directions that the data leave open, as orthonormal columns in units of `sizes`. Those
    # are zero for a parameter that is not involved.
    flat: Float[np.ndarray, "named flat"]
    sizes: Values

    @classmethod
    def of(
        cls,
        centre: Values,
        factor: Factor,
        ends: Float[np.ndarray, "2 named"],
        bounds: Float[np.ndarray, "2 named"],
    ) -> Self:
        """From a factor of the covariance times the quantile, and the intervals as reported."""
        widths, room = np.linalg.norm(factor, axis=1), bounds[1] - bounds[0]
        is_cut = ends == bounds
        lost = is_cut.all(axis=0) & (np.isinf(room) | (widths > _OPEN * room))
        sizes = np.where(lost, np.where(widths > 0, widths, 1.0), 0.0)
        flat, factor = _without_flat(factor, sizes, lost)
        widths, reach = np.linalg.norm(factor, axis=1), np.abs(ends - centre)
        reach = np.minimum(np.where(is_cut, np.maximum(reach, widths), reach), _FAR * widths)
        return cls(centre, factor, bounds, np.where(lost, widths, reach), flat, sizes)

    @property
    def widths(self) -> Values:
        """Half of each parameter's interval, by the curvature."""
        return np.linalg.norm(self.factor, axis=1)

    def interval(self, function: Function) -> tuple[float, float]:
        """The 95% interval of the function. Where it meets a pole, that end is infinite."""
        value = function(self.centre[None])[0]
        slopes = self._slopes(function)
        scaled = slopes * self.sizes
        is_open = np.linalg.norm(scaled @ self.flat) > _FLAT * np.linalg.norm(scaled)
        if is_open or not np.isfinite([value, *slopes]).all():
            return -np.inf, np.inf
        width, apart = np.linalg.norm(slopes @ self.factor), np.linalg.norm(slopes * self.widths)
        if width < _CANCELLED * apart or scaled.any():
            low, high = self._one_at_a_time(function, slopes, float(width))
        else:
            low, high = (self._extreme(function, sign) for sign in (-1, 1))
        is_endless = np.any((self.reach >= _FAR * self.widths) & (slopes * self.widths != 0))
        far = np.sqrt(_FAR) * apart if is_endless else np.inf
        return -np.inf if value - low > far else low, np.inf if high - value > far else high

    def _slopes(self, function: Function) -> Values:
        sizes = np.where(self.centre != 0, np.abs(self.centre), self.widths)
        return _gradient(function, self.centre, 1e-6 * np.where(sizes > 0, sizes, 1.0))

    def _one_at_a_time(
        self, function: Function, slopes: Values, width: float
    ) -> tuple[float, float]:
        """The widest ends to which one parameter takes the function, when it moves as far as the
        function's own half-width asks. The likelihood may be normal in a ratio or in its inverse,
        and this covers both."""
        effects = np.abs(slopes) * np.maximum(self.widths, self.sizes)
        able = (effects >= min(width, effects.max())) & (slopes != 0)
        steps = np.diag(width / slopes)[able]

        def signed(sign: int, shifts: Points) -> Float[np.ndarray, " points"]:
            return sign * function((self.centre + shifts).clip(*self.bounds))

        low, high = (
            sign * max(_first_peak(partial(signed, sign), sign * step)[0] for step in steps)
            for sign in (-1, 1)
        )
        # A ratio whose denominator may be zero keeps its sign, as it does over the ellipsoid.
        value = function(self.centre[None])[0]
        if np.isinf(high) and np.isfinite(low) and value > 0:
            return max(low, 0.0), high
        if np.isinf(low) and np.isfinite(high) and value < 0:
            return low, min(high, 0.0)
        return low, high

    def _extreme(self, function: Function, sign: int) -> float:
        """Over the ellipsoid: the upper end for a `sign` of 1, and the lower for -1. It looks along
        the gradient, and then along the gradient at the end that it has found."""
        unit = self.factor / np.where(self.widths > 0, self.widths, 1.0)[:, None]

        def signed(standard: Points) -> Float[np.ndarray, " points"]:
            return sign * function(self._at(standard))

        reached, aim = np.zeros(len(self.centre)), np.zeros(unit.shape[1])
        best = signed(reached[None])[0]
        for _ in range(_TURNS):
            slopes = _gradient(signed, reached, np.full(len(reached), 1e-6)) @ unit
            if not 0 < (length := np.linalg.norm(slopes)) < np.inf:
                break
            # Half of the way, since a full turn can overshoot from side to side.
            turned = aim + slopes / length
            turned /= np.linalg.norm(turned) or 1.0
            if np.linalg.norm(turned - aim) < 1e-3:
                break
            aim = turned
            height, reached = _first_peak(signed, unit @ aim)
            best = max(best, height)
            if np.isinf(best):
                break
        if not aim.any():
            # On a plateau, as of max(a, 0), the end of a parameter's own interval may lie beyond.
            ends = np.vstack([unit, -unit]) @ unit.T
            best = max(_first_peak(signed, end)[0] for end in ends)
        return float(sign * best)

    def _at(self, standard: Points) -> Points:
        """The parameters whose own intervals end at -1 and 1. Each is a shifted exponential, which
        is a line for an even interval."""
        down, up = self.reach
        rate = np.where((down > 0) & (up > 0), np.log(up / down), 0.0)
        shares = np.where(np.abs(rate) > 1e-9, np.expm1(rate * standard) / np.expm1(rate), standard)
        return (self.centre + np.where(up > 0, up, down) * shares).clip(*self.bounds)


def _without_flat(
    factor: Factor, sizes: Values, lost: Bool[np.ndarray, " named"]
) -> tuple[Float[np.ndarray, "named flat"], Factor]:
    """The open directions of the `lost` parameters, and the factor less those."""
    alone = lost & ~factor.any(axis=1)
    flat, moving = np.eye(len(lost))[:, alone], lost & ~alone
    if not moving.any():
        return flat, factor
    left, values, right = np.linalg.svd(factor[moving] / sizes[moving, None], full_matrices=False)
    left, right = left[:, values > _FLAT], right[values > _FLAT]
    return np.hstack([flat, np.eye(len(lost))[:, moving] @ left]), factor - factor @ right.T @ right


def _gradient(function: Function, at: Values, steps: Values) -> Values:
    up, down = np.split(function(np.vstack([at + np.diag(steps), at - np.diag(steps)])), 2)
    return (up - down) / (2 * steps)


def _first_peak(function: Function, end: Values) -> tuple[float, Values]:
    """The height at which the function first stops rising on the line from zero to `end`, and the
    point. The height is infinite if it keeps growing as the search closes in."""
    low, high, heights = 0.0, 1.0, [function(0 * end[None])[0]]
    for _ in range(_ZOOMS):
        shares = np.linspace(low, high, _POINTS)
        values = function(shares[:, None] * end)
        at = int(np.argmin(np.r_[values[1:] >= values[:-1], False]))
        heights.append(values[at])
        if shares[at] == 1 or np.isinf(values[at]):
            return float(values[at]), shares[at] * end
        low, high = shares[max(at - 1, 0)], shares[min(at + 1, _POINTS - 1)]
    has_settled = heights[-1] - heights[-3] <= 1e-2 * abs(heights[-1] - heights[0])
    return float(heights[-1]) if has_settled else np.inf, low * end
