"""A fit that has been tested on held-out rows, and when it is preferred to another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np

from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.pipeline.checks.free_run import OwnErrors
from nullcline.pipeline.holdout import Holdout
from nullcline.pipeline.predictors import predictor_for
from nullcline.pipeline.scores import Validation, root_mean_square
from nullcline.pipeline.solution import Check, Evidence, Solution
from nullcline.pipeline.verdict import grade
from nullcline.progress import HELD_OUT_ERROR, Progress, report_cost
from nullcline.spec.options import Options
from nullcline.spec.request import Request
from nullcline.time_limit import unlimited

# A later candidate is less simple, so it must cut the error to this share to win.
CLEARLY_BETTER = 0.75
# Shares of the spread: errors that are as good as none, and that need no further state.
AS_GOOD_AS_EXACT = 3e-4
_CLOSE = 0.03
# Of an error that is all noise: what another model of the same rows seldom gets under by chance.
_BY_CHANCE = 0.9


@dataclass(frozen=True, eq=False)
class Study:
    """What a family is given to fit."""

    request: Request
    # All the rows that can be used.
    data: Data
    holdout: Holdout
    rng: np.random.Generator
    progress: Progress

    @property
    def options(self) -> Options:
        """What the user asked for."""
        return self.request.options

    def tested(self, title: str, trial: Solution, refit: "Refit") -> "Candidate":
        """The candidate, from a `trial` that has not seen the held-out rows."""
        validation = validate(trial, self.holdout, self.rng)
        return Candidate(title, trial, validation, refit, self.request.family.checks)


# Fits a candidate again, to all the data.
Refit: TypeAlias = Callable[[Study], Solution]


def validate(trial: Solution, holdout: Holdout, rng: np.random.Generator) -> Validation:
    """How a fit that has not seen the held-out rows predicts them."""
    if not holdout.rows.any():
        return Validation("nothing", ())
    with unlimited():
        validation = predictor_for(trial).validate(trial, holdout, rng)
    if validation.scores:
        report_cost(HELD_OUT_ERROR, validation.relative())
    return validation


@dataclass(frozen=True, eq=False)
class Candidate:
    """One of the models that a family offers."""

    title: str
    trial: Solution
    validation: Validation
    refit: Refit
    # Its family's.
    checks: tuple[Check, ...] = ()
    # The rows that it was tested on, if they are not the study's.
    holdout: Holdout | None = None
    # The share of a simpler candidate's error to which it must cut it.
    margin: float = CLEARLY_BETTER
    # Whether no candidate that does worse may be preferred, however simple.
    is_baseline: bool = False

    @property
    def error(self) -> float:
        """On held-out rows, as a share of the spread."""
        return max(self.validation.relative(), AS_GOOD_AS_EXACT)

    @cached_property
    def _evidence(self) -> Evidence:
        evidence = Evidence(self.trial, self.validation)
        grade(evidence, self.checks)
        return evidence

    @property
    def verdict(self) -> str:
        """Of the trial."""
        return self._evidence.verdict

    @property
    def patterned(self) -> bool:
        """Whether its errors on its own data hold a pattern."""
        return self._evidence.has_found("correlated-residuals")

    @property
    def misfit(self) -> float:
        """The size of those errors, as a share of the spread."""
        return root_mean_square(self._evidence.derived(OwnErrors.of).misfit)

    @property
    def leaves_room(self) -> bool:
        """Whether a richer model could do better."""
        return self.verdict != "good" or self.patterned

    @property
    def is_close(self) -> bool:
        """Whether what is left is too little to look for more states."""
        return not self.leaves_room or (self.verdict == "good" and self.error < _CLOSE)

    def adding(
        self, notes: tuple[str, ...] = (), checks: tuple[Check, ...] = (), **fields: Any
    ) -> "Candidate":
        """Whose final solution has more notes, checks that come first, and these fields."""

        def refit(study: Study) -> Solution:
            found = self.refit(study)
            return replace(found, notes=found.notes + notes, checks=checks + found.checks, **fields)

        return replace(self, refit=refit)

    def displaces(self, simpler: "Candidate") -> bool:
        """Whether it is better by enough to make up for being less simple."""
        mine, theirs = self.validation.log_densities, simpler.validation.log_densities
        if mine is not None and theirs is not None:
            # By two standard errors, as in Vuong's test.
            gains = mine.model - theirs.model
            return bool(gains.sum() > 2 * np.sqrt(np.sum(gains**2)))
        if self.verdict == "poor":
            return simpler.verdict == "poor" and self.error < 0.5 * simpler.error
        margin = self.margin if simpler.leaves_room else CLEARLY_BETTER
        if self.error < margin * simpler.error or simpler.verdict == "poor":
            return True
        # Held-out rows are few, so where they are even a large gain in misfit counts.
        even = self.error * CLEARLY_BETTER < simpler.error and simpler.error > _CLOSE
        return even and simpler.patterned and self.misfit < 0.5 * simpler.misfit


def preferred(candidates: Sequence[Candidate]) -> Candidate:
    """The best of candidates that are listed from the simplest on."""
    if not candidates:
        raise NullclineError(
            "No model could be fitted: every trial overflowed. Try fewer hidden states, or auto."
        )
    best = reduce(lambda best, other: other if other.displaces(best) else best, candidates)
    for baseline in (each for each in candidates if each.is_baseline):
        # Where only noise is left, a slightly smaller error is chance.
        if baseline.error < best.error * (1.0 if best.leaves_room else _BY_CHANCE):
            best = baseline
    return best
