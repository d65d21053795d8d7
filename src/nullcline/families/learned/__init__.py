"""Models that are learned from the data alone, and the method that fits them by default."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from nullcline.errors import NullclineError
from nullcline.limits import MOST_DENSE_STATES, MOST_DENSE_WEIGHTS
from nullcline.pipeline.family import Family, Method, Wrapper, chosen_method
from nullcline.spec.options import Options

if TYPE_CHECKING:
    import numpy as np

    from nullcline.data.arranging import Arranged
    from nullcline.data.column_roles import Roles
    from nullcline.data.dataset import Data
    from nullcline.families.learned.trials import Trials
    from nullcline.pipeline.candidate import Candidate, Study
    from nullcline.pipeline.holdout import Holdout

# Measured values on which candidates are compared. More would seldom change the choice.
WORKING_VALUES = 9000
# What matrix-free steps take: states, states and inputs together, and weights.
MOST_STATES, _MOST_VARIABLES, _MOST_WEIGHTS = 200, 250, 300_000
# From here on, a dense step affords too few rows or weights to determine a network.
SEVERAL_STATES = 10
# The rows and the measured values on which they fit a candidate.
_LARGE_ROWS, _LARGE_VALUES = 6000, 800_000


def most_large_rows(states: int) -> int:
    """The rows to which a candidate is fitted by matrix-free steps."""
    return min(_LARGE_ROWS, _LARGE_VALUES // states)


@dataclass(frozen=True)
class GaussNewton(Method):
    """Multiple shooting, with the noise and the priors set by the evidence."""

    name = "gauss-newton"

    def applied_to(self, family: Family, arranged: Arranged, options: Options) -> Family:
        roles = arranged.data.roles
        is_large = family.is_large(roles, options)
        most = _MOST_WEIGHTS if family.takes_many_weights(options) else MOST_DENSE_WEIGHTS
        self.check_weights(family.size(roles, options)[1], most)
        family = family.resolved(arranged, options)
        return LargeNetwork(family) if is_large else family


@dataclass(frozen=True)
class Learned(Family):
    """Its candidates are compared on a sample of the rows, and the best is fitted to all."""

    @property
    def compares(self) -> bool:
        return True

    def hold_out(self, data: Data, rng: np.random.Generator) -> Holdout:
        return working_hold_out(data)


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


@dataclass(frozen=True)
class Scalable(Entrant):
    """A network that is fitted by matrix-free steps if it has many states, or several and many
    weights. With few states and many weights, some of those are held."""

    # From so many states on, whatever its weights.
    least_large_states: ClassVar[int] = MOST_DENSE_STATES + 1

    def is_large(self, roles: Roles, options: Options) -> bool:
        states, weights = self.size(roles, options)
        least = SEVERAL_STATES if weights > MOST_DENSE_WEIGHTS else self.least_large_states
        return states >= least and allows_matrix_free(options)

    def takes_many_weights(self, options: Options) -> bool:
        return allows_matrix_free(options)

    def most_columns(self, options: Options) -> int:
        return _MOST_VARIABLES if allows_matrix_free(options) else super().most_columns(options)

    def check_data(self, data: Data, source: str, options: Options) -> None:
        if (count := len(data.roles.outputs)) > MOST_STATES:
            raise NullclineError(
                f"{source} has {count} states, and a network takes at most {MOST_STATES}. Choose "
                "some with --states."
            )
        super().check_data(data, source, options)


@dataclass(frozen=True)
class LargeNetwork(Wrapper):
    """A large network, which needs more rows than other candidates are compared on."""

    def hold_out(self, data: Data, rng: np.random.Generator) -> Holdout:
        return large_hold_out(data)


def most_working_rows(data: Data) -> int:
    """The rows on which candidates are fitted to be compared."""
    return WORKING_VALUES // max(len(data.scales), 3)


def working_hold_out(data: Data) -> Holdout:
    """Among those."""
    from nullcline.pipeline.holdout import hold_out_of_sample
    from nullcline.pipeline.sampling import until_rest

    return hold_out_of_sample(until_rest(data), most_working_rows(data))


def large_hold_out(data: Data) -> Holdout:
    """Among the rows that matrix-free steps afford."""
    from nullcline.pipeline.holdout import hold_out_of_sample

    return hold_out_of_sample(data, most_large_rows(len(data.scales)))


def allows_matrix_free(options: Options) -> bool:
    """Whether every state is measured, no noise drives them, and the method is Gauss-Newton."""
    is_default = chosen_method(options.method) in (None, GaussNewton())
    return is_default and not (options.hidden or options.stochastic)
