"""Models that are learned from the data alone, and the method that fits them by default."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nullcline.pipeline.family import Family, Method
from nullcline.spec.options import Options

if TYPE_CHECKING:
    import numpy as np

    from nullcline.data.arranging import Arranged
    from nullcline.data.dataset import Data
    from nullcline.families.learned.trials import Trials
    from nullcline.pipeline.candidate import Candidate, Study
    from nullcline.pipeline.holdout import Holdout

# Gauss-Newton holds a matrix with a row and a column for each weight.
MOST_DENSE_WEIGHTS = 4000
# Measured values on which candidates are compared. More would seldom change the choice.
WORKING_VALUES = 9000


@dataclass(frozen=True)
class GaussNewton(Method):
    """Multiple shooting, with the noise and the priors set by the evidence."""

    name = "gauss-newton"

    def applied_to(self, family: Family, arranged: Arranged, options: Options) -> Family:
        roles = arranged.data.roles
        other = family.default_method(roles, options)
        remedy = "" if other == self.name else f" or the {other} method,"
        self.check_weights(family.size(roles, options)[1], MOST_DENSE_WEIGHTS, remedy)
        return family.resolved(arranged, options)


@dataclass(frozen=True)
class Learned(Family):
    """Its candidates are compared on a sample of the rows, and the best is fitted to all."""

    @property
    def compares(self) -> bool:
        return True

    def hold_out(self, data: Data, rng: np.random.Generator) -> Holdout:
        from nullcline.pipeline.holdout import hold_out_of_sample

        return hold_out_of_sample(data, WORKING_VALUES // max(len(data.scales), 3))


@dataclass(frozen=True)
class Entrant(Learned):
    """A learned family that `auto` can enter in a comparison, with any number of hidden states."""

    @property
    @abstractmethod
    def activity(self) -> str:
        """What the progress bar says of it."""

    @abstractmethod
    def entries(self, trials: Trials, hidden: int) -> list[Candidate]:
        """Its candidates. This may run on another machine."""

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.learned.trials import Contest

        contest = Contest(study)
        contest.begin(self, study.options.hidden or 0)()
        return contest.candidates
