"""The one search of a library for the few terms that the evidence supports.

Around any fit that follows the data, the objective is nearly quadratic in every term's
coefficient. So one linearisation ranks all subsets cheaply, and only the best few are fitted.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nullcline.families.sparse.library import CandidateLibrary, Subset
from nullcline.families.sparse.proposals import Proposal
from nullcline.inference.estimate import Estimate
from nullcline.shapes import Coefficients
from nullcline.time_limit import out_of_time


@dataclass(frozen=True, eq=False)
class Selection:
    """A fit of some of the library's slots."""

    chosen: Subset
    values: Coefficients
    estimate: Estimate
    deviance: float
    penalty: float
    correlation_time: float = 1.0

    def beats(self, other: "Selection") -> bool:
        """Correlated residuals, those of the closer fit, weaken the difference in deviance."""
        closer = min(self, other, key=lambda selection: selection.deviance)
        gain = (other.deviance - self.deviance) / closer.correlation_time
        return gain > self.penalty - other.penalty


class TermSearch(ABC):
    """A subclass says how its objective fits a subset, and which subsets look best."""

    # Times that the library is linearised afresh. The choice seldom changes after the third.
    passes: ClassVar[int] = 5

    def __init__(self, library: CandidateLibrary) -> None:
        self.library = library
        # Each subset that was proposed, with the deviance of the fit that proposed it.
        self.tried: dict[Subset, float] = {}

    @abstractmethod
    def fit(
        self, near: Estimate, chosen: Subset, values: Coefficients, rival: Selection | None = None
    ) -> Selection | None:
        """From these coefficients; None if it fails, or stays far behind the rival."""

    @abstractmethod
    def proposals(self, around: Selection) -> list[Proposal]:
        """The few subsets that look best from there."""

    @abstractmethod
    def ends_pass(self, gained: Selection) -> bool:
        """Whether to linearise again at this new best, rather than fit the other proposals."""

    def prepared(self, best: Selection) -> Selection:
        """The best so far, with whatever is chosen besides the terms brought up to date."""
        return best

    def improve(self, around: Selection, best: Selection | None) -> Selection | None:
        """A local search from `around`. Returns the best of what it finds and `best`."""
        for _ in range(self.passes):
            if best is not None and out_of_time():
                break
            if best is around:
                best = around = self.prepared(around)
            before = best
            for chosen, values, _ in self.proposals(around):
                # A subset that failed from a poor fit gets another chance from a far better one.
                stale = self.tried.get(chosen, np.inf) - around.estimate.data.seen.sum()
                if chosen == around.chosen or stale < around.deviance:
                    continue
                if best is not None and out_of_time():
                    break
                self.tried[chosen] = around.deviance
                fitted = self.fit(around.estimate, chosen, values, rival=best)
                if fitted and (best is None or fitted.beats(best)):
                    best = fitted
                    if self.ends_pass(best):
                        break
            if best is None or best is before:
                break
            around = best
        return best
