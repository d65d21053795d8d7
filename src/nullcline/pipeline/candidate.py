"""A validated fit, and when it should be preferred to another."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from nullcline.data.dataset import Data
from nullcline.fitting.checking.verdict import Judgement, judge
from nullcline.fitting.engine.estimate import Estimate
from nullcline.result import Validation

# A later candidate is less simple, so it must cut the error to this share to win.
_CLEARLY_BETTER = 0.75
# Shares of the spread: errors that are as good as none, and that need no further state.
_EXACT = 3e-4
_CLOSE = 0.03


@dataclass(frozen=True)
class Candidate:
    title: str
    estimate: Estimate
    validation: Validation
    # Continues the fit on all the data.
    finish: Callable[[Data], Estimate]

    @property
    def error(self) -> float:
        return max(self.validation.relative(), _EXACT)

    @cached_property
    def judgement(self) -> Judgement:
        return judge(self.estimate, self.validation)

    @property
    def leaves_room(self) -> bool:
        """Whether a richer model could do better."""
        return self.judgement.verdict != "good" or self.judgement.patterned

    @property
    def is_close(self) -> bool:
        """Whether what is left is too little to look for more states."""
        return not self.leaves_room or (self.judgement.verdict == "good" and self.error < _CLOSE)

    def displaces(self, simpler: "Candidate") -> bool:
        """Held-out rows are few, so where they are even a large gain in misfit counts."""
        mine, theirs = self.judgement, simpler.judgement
        if mine.verdict == "poor" and (
            theirs.verdict != "poor" or self.error > 0.5 * simpler.error
        ):
            return False
        if self.error < _CLEARLY_BETTER * simpler.error or theirs.verdict == "poor" != mine.verdict:
            return True
        even = self.error * _CLEARLY_BETTER < simpler.error and simpler.error > _CLOSE
        return even and theirs.patterned and mine.misfit < 0.5 * theirs.misfit

    @property
    def is_worth_tightening(self) -> bool:
        """Loose, imperfect but not hopeless, and not chaotic."""
        loose = self.estimate.is_loose and self.validation.horizon is None
        return loose and self.leaves_room and 10 * _EXACT < self.error < 0.7

    @property
    def misses_details(self) -> bool:
        return self.judgement.patterned and self.judgement.misfit > 10 * _EXACT

    def improves_on(self, loose: "Candidate") -> bool:
        """For the same model with tight nodes, which is no less simple and so needs less proof."""
        even = self.error * _CLEARLY_BETTER < loose.error
        closer = self.judgement.misfit < _CLEARLY_BETTER * loose.judgement.misfit
        return self.judgement.verdict != "poor" and ((even and closer) or self.displaces(loose))
