"""The methods for systems that noise drives."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nullcline.declarations import count
from nullcline.errors import NullclineError
from nullcline.pipeline.family import Family, Method, Wrapper
from nullcline.spec.options import Options

if TYPE_CHECKING:
    import numpy as np

    from nullcline.data.arranging import Arranged
    from nullcline.data.dataset import Data
    from nullcline.inference.estimate import Estimate
    from nullcline.pipeline.candidate import Candidate, Study
    from nullcline.pipeline.holdout import Holdout

# The filter carries a covariance, and differentiates each entry of it by each weight.
_MOST_STATES, _MOST_WEIGHTS = 10, 1000


@dataclass(frozen=True)
class FilteringMethod(Method):
    """What the filter and its simplest form share."""

    stochastic = True

    def applied_to(self, family: Family, arranged: Arranged, options: Options) -> Family:
        family.check_driven()
        if options.intervals == "profile":
            raise NullclineError("Profile intervals are for equations without dW. Drop intervals.")
        states, weights = family.size(arranged.data.roles, options)
        if states > _MOST_STATES or weights > _MOST_WEIGHTS:
            raise NullclineError(
                f"A system that noise drives may have {_MOST_STATES} states, and its network "
                f"{_MOST_WEIGHTS:,} weights; this has {states} and {weights:,}. Make it smaller."
            )
        return Driven(family, self)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the result says of the method."""
        return ()

    @abstractmethod
    def start(self, estimate: Estimate) -> Estimate:
        """The estimate with this method's sub-steps, and a guess at the sensors' noise."""


@dataclass(frozen=True)
class Filter(FilteringMethod):
    """For a system that noise drives: the likelihood of a filter, which tells that noise from the
    sensors'. By default the `substeps` between rows are doubled until they no longer matter."""

    name = "filter"

    substeps: int | None = count(None, 1, 256, "filter: the sub-steps between rows.")

    def start(self, estimate: Estimate) -> Estimate:
        from nullcline.inference.filter_fits import filter_start

        return filter_start(estimate, self.substeps, euler_maruyama=False)


@dataclass(frozen=True)
class EulerMaruyama(FilteringMethod):
    """The filter with one Euler sub-step and exact sensors. Coarse or noisy samples bias it."""

    name = "euler-maruyama"

    @property
    def notes(self) -> tuple[str, ...]:
        return ("Euler-Maruyama's steps are biased by coarse sampling and by sensor noise.",)

    def start(self, estimate: Estimate) -> Estimate:
        from nullcline.inference.filter_fits import filter_start

        return filter_start(estimate, 1, euler_maruyama=True)


@dataclass(frozen=True)
class Driven(Wrapper):
    """A family, with noise that drives its states."""

    method: FilteringMethod

    def hold_out(self, data: Data, rng: np.random.Generator) -> Holdout:
        """Of all the rows, since one pass of the filter tests them."""
        return Family.hold_out(self, data, rng)

    def candidates(self, study: Study) -> list[Candidate]:
        found = self.inner.stochastic_candidates(study, self.method)
        return [each.adding(notes=self.method.notes) for each in found]
