"""What every distribution answers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, TypeAlias

import numpy as np
from scipy import special

# Of any one shape, or scalars.
Cells: TypeAlias = Any
# An array for each argument.
Each: TypeAlias = tuple[Cells, ...]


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
    def quantile(self, share: Cells, *arguments: Cells) -> Cells:
        """The least value that this share of the measurements do not exceed."""

    def fitted_log_density(self, y: Cells, *arguments: Cells) -> Cells:
        """What a fit maximises: the same, but smooth."""
        return self.log_density(y, *arguments)

    def curvatures(self, y: Cells, *arguments: Cells) -> Each:
        """What a step of the optimiser takes for the information."""
        return self.information(*arguments)

    def excess_variance(self, cells: float) -> float:
        """The variance of a centre that rests on so many cells, over the inverse information."""
        return 1.0

    def inside(self, y: Cells, *arguments: Cells) -> Each:
        """The nearest arguments at which y is possible, for those that a trial may carry past."""
        return arguments

    def band(self, side: int, variance: Cells, widening: float, *arguments: Cells) -> Cells:
        """One end of the 95% range of a new measurement, whose centre has that variance."""
        centre = arguments[0]
        own = self.quantile(0.5 + 0.475 * side, *arguments) - centre
        return centre + side * widening * np.sqrt(own**2 + special.ndtri(0.975) ** 2 * variance)
