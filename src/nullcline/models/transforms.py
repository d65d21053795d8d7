"""A smooth, rising function of one state, with its derivatives and its inverse."""

from typing import NamedTuple

import numpy as np

from nullcline.models.arrays import namespace, sigmoid
from nullcline.shapes import Array, Float, Scalar

# In units of a typical value: a positive state is taken to be no less.
_LEAST = 1e-100
# Of the space between two bends: the width of each, at which their sum has no ripple.
SOFTNESS = 0.4
# From the inverse of the unsmoothed bends, so many of Newton's steps reach rounding.
_NEWTON_STEPS = 5


class Transform(NamedTuple):
    """z = h(x), which leaves `low` and `high` in place. A noise that is additive in z has the size
    1/h'(x) in x.

    With no bends that is x^power for a `positive` state, which is Box and Cox's transform. For
    another it is the same far from the `centre`, and level within a `unit` of it.
    """

    positive: bool
    low: float
    high: float
    centre: float
    unit: float
    power: Scalar
    # What the logarithm of the slope gains at each of some even steps from low to high.
    bends: Float[Array, " bends"]

    def __call__(self, x: Array) -> tuple[Array, Array, Array]:
        """h, h' and h''/h'."""
        (first, last), (start, end) = self._ends
        level, slope, turn = self._levelled(x)
        bent, steepness, curve = self._bent((level - first) / (last - first))
        inner, outer = slope / (last - first), (self.high - self.low) / (end - start)
        return self.low + outer * (bent - start), outer * steepness * inner, turn + curve * inner

    def extended(self, x: Array, floor: Scalar) -> tuple[Array, Array]:
        """h and h', but a line below the `floor` of a positive state, whose readings may not be."""
        inside = namespace(x, floor).maximum(x, floor) if self.positive else x
        value, slope, _ = self(inside)
        return value + slope * (x - inside), slope

    def inverse(self, z: Array) -> Array:
        """The x of this z. One that lies beyond the range of h is reflected into it."""
        (first, last), (start, end) = self._ends
        share = self._unbent(start + (z - self.low) / (self.high - self.low) * (end - start))
        xp, exponent = namespace(z, self.power), self._exponent
        level = exponent * (first + share * (last - first))
        if self.positive:
            logs = xp.log1p(xp.where(level < -1, -2 - level, level)) / exponent
            return self.unit * xp.maximum(xp.exp(logs), _LEAST)
        return self.centre + self.unit * xp.sinh(_asinh(level) / exponent)

    @property
    def _exponent(self) -> Scalar:
        """1 − power, kept off zero, where the formulas tend to a logarithm."""
        exponent = 1 - self.power
        return exponent + namespace(exponent).where(abs(exponent) < 1e-6, 2e-6, 0.0)

    @property
    def _ends(self) -> tuple[list[Scalar], list[Scalar]]:
        """Of the range, after each of the two stages."""
        levels = [self._levelled(np.float64(each))[0] for each in (self.low, self.high)]
        return levels, [self._bent(np.float64(each))[0] for each in (0, 1)]

    def _levelled(self, x: Array) -> tuple[Array, Array, Array]:
        xp, exponent = namespace(x, self.power), self._exponent
        if self.positive:
            logs = xp.log(ratio := xp.maximum(x / self.unit, _LEAST))
            slope = xp.exp((exponent - 1) * logs) / self.unit
            return xp.expm1(exponent * logs) / exponent, slope, (exponent - 1) / (ratio * self.unit)
        ratio = (x - self.centre) / self.unit
        angle, root = exponent * _asinh(ratio), xp.sqrt(1 + ratio**2)
        turn = (exponent * xp.tanh(angle) - ratio / root) / (root * self.unit)
        return xp.sinh(angle) / exponent, xp.cosh(angle) / (root * self.unit), turn

    @property
    def _knots(self) -> list[tuple[float, Scalar, Scalar]]:
        """Each bend's place, and the slopes before and after it."""
        found, slope = [], 1.0
        for index, bend in enumerate(self.bends):
            before, slope = slope, slope * namespace(bend).exp(bend)
            found.append(((index + 0.5) / len(self.bends), before, slope))
        return found

    def _bent(self, share: Array) -> tuple[Array, Array, Array]:
        """A broken line with rounded corners."""
        xp, value, slope, curvature = namespace(share), share, 1.0, 0.0
        for knot, before, after in self._knots:
            width = SOFTNESS / len(self.bends)
            past = sigmoid(distance := (share - knot) / width)
            value = value + (after - before) * width * xp.logaddexp(0.0, distance)
            slope = slope + (after - before) * past
            curvature = curvature + (after - before) * past * (1 - past) / width
        return value, slope, curvature / slope

    def _unbent(self, value: Array) -> Array:
        xp, share, height, place = namespace(value), value, 0.0, 0.0
        for knot, before, after in self._knots:
            height, place = height + before * (knot - place), knot
            share = share + (1 / after - 1 / before) * xp.maximum(value - height, 0.0)
        for _ in range(_NEWTON_STEPS if len(self.bends) else 0):
            reached, slope, _ = self._bent(share)
            share = share - (reached - value) / slope
        return share


def _asinh(x: Array) -> Array:
    """From operations that every back end has, and with its slope right at zero."""
    xp = namespace(x)
    sign = xp.where(x < 0, -1.0, 1.0)
    return sign * xp.log1p(sign * x + x**2 / (1 + xp.sqrt(1 + x**2)))
