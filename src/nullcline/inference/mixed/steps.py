"""Steps in values whose size is unknown, or that have bounds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nullcline.inference.mixed.population import Values
from nullcline.models.parameters import Parameters
from nullcline.shapes import Unknowns

# Widths at which the scale is a logarithm, and a straight line, for any value.
_LOGARITHMIC, _STRAIGHT = 1e-100, 1e100
# On that scale: a factor of 4.5, beyond which a linearisation seldom holds.
_LONGEST = 1.5
# Of the way to a bound. An sd of zero has no slope, so a fit that landed there could never leave.
_TOWARD_BOUND = 0.8


@dataclass(frozen=True, eq=False)
class Steps:
    """A step is straight in asinh(value/width): it multiplies a value that is far from zero."""

    values: Values
    parameters: Parameters
    widths: Values

    @classmethod
    def of(cls, values: Values, parameters: Parameters, widths: Values | None = None) -> Self:
        """Logarithmic for what must be positive; else with these widths, by default straight."""
        others = _STRAIGHT if widths is None else np.where(widths > 0, widths, _STRAIGHT)
        is_positive = (parameters.low >= 0) & (values > 0)
        return cls(values, parameters, np.where(is_positive, _LOGARITHMIC, others))

    @cached_property
    def units(self) -> Unknowns:
        """The change of each free value for a unit on that scale."""
        return np.hypot(self.values, self.widths)[self.parameters.free]

    @property
    def room(self) -> tuple[Unknowns, Unknowns]:
        """How far a step may go down and up."""
        bounds = np.array([self.parameters.low, self.parameters.high])
        ends = self.values + _TOWARD_BOUND * (bounds - self.values)
        down, up = (self.units * self.distance(end).clip(-_LONGEST, _LONGEST) for end in ends)
        return down, up

    def distance(self, other: Values) -> Unknowns:
        """To other values, on that scale."""
        there, here = (np.arcsinh(each / self.widths) for each in (other, self.values))
        return (there - here)[self.parameters.free]

    def moved(self, step: Unknowns) -> Values:
        """The values after a step, which is in their own units to first order."""
        free, moved = self.parameters.free, self.values.copy()
        widths = self.widths[free]
        moved[free] = widths * np.sinh(np.arcsinh(moved[free] / widths) + step / self.units)
        return self.parameters.clipped(moved)
