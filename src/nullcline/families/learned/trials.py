"""Testing learned models on the same held-out rows, and finishing the best on all the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeAlias

import numpy as np

from nullcline.data.dataset import Data
from nullcline.errors import counted
from nullcline.families.learned import Entrant, working_hold_out
from nullcline.families.learned.long_runs import as_whole_runs, long_hold_out
from nullcline.inference.estimate import Estimate
from nullcline.inference.hyperparameters import tightened
from nullcline.inference.shooting import shooting_posterior
from nullcline.pipeline.candidate import (
    AS_GOOD_AS_EXACT,
    CLEARLY_BETTER,
    Candidate,
    Study,
    preferred,
    validate,
)
from nullcline.pipeline.holdout import Holdout
from nullcline.pipeline.sampling import in_blocks
from nullcline.pipeline.scores import Validation
from nullcline.pipeline.solution import Check, Solution
from nullcline.workers import later

# Rows on which a large library's terms are screened, which is cheap.
_SCREENED_ROWS = 6000
# Entries of a network's Jacobian, at which a step takes a tenth of a second.
_LARGE_JACOBIAN = 200_000
# As a share of the spread: a held-out error that tight nodes will not mend.
_HOPELESS = 0.7

# Continues a fit on other rows.
Finish: TypeAlias = Callable[[Data], Estimate]


def finished(finish: Finish, study: Study) -> Solution:
    """The fit of all the data."""
    return Solution.by_shooting(shooting_posterior(finish(study.data)))


@dataclass(frozen=True, eq=False)
class Trials:
    """What a candidate needs of a study. It is small enough to send to another machine."""

    holdout: Holdout
    # A larger sample that has no held-out row either.
    wider: Data
    noise: str
    seed: int
    checks: tuple[Check, ...]
    # Long runs that the holdout's sample leaves out, and on which candidates are tested instead.
    long_runs: Holdout | None = None

    @classmethod
    def of(cls, study: Study) -> Self:
        """With the study's own holdout."""
        holdout, options, wider = (
            study.holdout,
            study.options,
            in_blocks(study.data, _SCREENED_ROWS),
        )
        wider = wider.keep(~np.isin(wider.rows, holdout.data.rows[holdout.rows]))
        return cls(holdout, wider, options.noise, options.seed, study.request.family.checks)

    def validate(self, trial: Solution) -> Validation:
        """Its free runs through the held-out rows."""
        return validate(trial, self.long_runs or self.holdout, np.random.default_rng(self.seed))

    def tested(
        self,
        title: str,
        estimate: Estimate,
        finish: Finish,
        refit: Callable[[Finish, Study], Solution] = finished,
        first_error: float | None = None,
    ) -> Candidate:
        """The fit or, if it is loose and imperfect, the same with tight nodes: the better one."""

        def candidate(fitted: Estimate, finish: Finish) -> Candidate:
            trial = Solution.of(fitted)
            validation = replace(self.validate(trial), first_error=first_error)
            return Candidate(title, trial, validation, partial(refit, finish), self.checks)

        loose = candidate(estimate, finish)
        if not _is_worth_tightening(loose):
            return loose
        tight = candidate(tightened(estimate), partial(_finish_tight, finish))
        return tight if _improves(tight, loose) else loose


class Contest:
    """On a cluster, candidates that may be needed are begun early. The same ones are entered."""

    def __init__(self, study: Study) -> None:
        self._study, self._progress = study, study.progress
        self.holdout = long_hold_out(study.data) or study.holdout
        if self.holdout is study.holdout:
            self._trials = Trials.of(study)
        else:
            training = self.holdout.training
            sample = replace(study, data=training, holdout=working_hold_out(training))
            self._trials = replace(Trials.of(sample), long_runs=as_whole_runs(self.holdout))
        self.candidates: list[Candidate] = []

    @property
    def best(self) -> Candidate:
        """Of those that have been entered."""
        return preferred(self.candidates)

    def begin(
        self, family: Entrant, hidden: int, holdout: Holdout | None = None
    ) -> Callable[[], None]:
        """Returns the call that enters the family's candidates, perhaps on another holdout."""
        trials = Trials.of(replace(self._study, holdout=holdout)) if holdout else self._trials
        found = later(family.entries, trials, hidden)

        def enter() -> None:
            self._progress(titled(family.activity, hidden), 0.8 * (1 - 0.7 ** len(self.candidates)))
            self.candidates += [replace(each, holdout=holdout or self.holdout) for each in found()]

        return enter


def titled(kind: str, hidden: int) -> str:
    """With the number of hidden states, if there are any."""
    return f"{kind} with {counted(hidden, 'hidden state')}" if hidden else kind


def is_large(estimate: Estimate) -> bool:
    """Whether each step takes a noticeable time."""
    return len(estimate.nodes) > most_small_rows(estimate)


def most_small_rows(estimate: Estimate) -> int:
    """The most rows on which a fit of its model is not large."""
    return _LARGE_JACOBIAN // (len(estimate.scales) * len(estimate.free))


def is_enough(candidate: Candidate) -> bool:
    """A large network that is close is not worth a second fit."""
    trial = candidate.trial
    return trial.model.has_network and is_large(trial.along) and candidate.is_close


def _is_worth_tightening(loose: Candidate) -> bool:
    """Imperfect but not hopeless, and not chaotic."""
    return (
        loose.trial.along.process.is_loose
        and loose.validation.horizon is None
        and loose.leaves_room
        and 10 * AS_GOOD_AS_EXACT < loose.error < _HOPELESS
        and not is_enough(loose)
    )


def _improves(tight: Candidate, loose: Candidate) -> bool:
    """The same model with tight nodes is no less simple, and so needs less proof."""
    even = tight.error * CLEARLY_BETTER < loose.error
    closer = tight.misfit < CLEARLY_BETTER * loose.misfit
    return tight.verdict != "poor" and ((even and closer) or tight.displaces(loose))


def _finish_tight(finish: Finish, data: Data) -> Estimate:
    return tightened(finish(data))
