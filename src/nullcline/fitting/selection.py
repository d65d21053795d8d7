"""Fitting candidate models, and choosing among them by their held-out free runs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nullcline.choices import Auto, Learned, Neural, Sparse
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.fitting.estimate import Estimate
from nullcline.fitting.formulas import as_equations
from nullcline.fitting.holdout import hold_out, working_part
from nullcline.fitting.neural import fit_network, refine_network
from nullcline.fitting.progress import Progress
from nullcline.fitting.sparse import Search
from nullcline.fitting.starts import carry_over, loose_start
from nullcline.fitting.tuning import settle
from nullcline.fitting.validation import validate
from nullcline.fitting.verdict import leaves_room
from nullcline.request import Options
from nullcline.result import Rival, Validation

_WORKING_ROWS = 3000
# A later candidate is less simple, so it must cut the error to this share to win.
_CLEARLY_BETTER = 0.75
# Errors under this share of the spread are all as good as exact.
_EXACT = 3e-4


@dataclass(frozen=True)
class Candidate:
    title: str
    estimate: Estimate
    validation: Validation
    # Continues the fit on all the data.
    finish: Callable[[], Estimate]

    @property
    def error(self) -> float:
        return max(self.validation.relative(), _EXACT)


class Contest:
    def __init__(self, data: Data, options: Options, progress: Progress) -> None:
        self.data, self.options, self.progress = data, options, progress
        self.part = working_part(data, _WORKING_ROWS)
        self.holdout = hold_out(self.part)
        self.training = self.part.keep(~self.holdout.rows)
        self.rng = np.random.default_rng(options.seed)
        self.candidates: list[Candidate] = []

    @property
    def best(self) -> Candidate:
        if not self.candidates:
            raise NullclineError(
                "No model could be fitted: every trial overflowed. Check the data for wild values."
            )
        best = self.candidates[0]
        for candidate in self.candidates[1:]:
            if candidate.error < _CLEARLY_BETTER * best.error:
                best = candidate
        return best

    @property
    def rivals(self) -> tuple[Rival, ...]:
        return tuple(Rival(each.title, each.validation.relative()) for each in self.candidates)

    def run(self, choice: Learned) -> Candidate:
        if not isinstance(choice, Neural):
            self._sparse(choice if isinstance(choice, Sparse) else Sparse())
        if isinstance(choice, Neural) or (isinstance(choice, Auto) and self._room_left()):
            self._neural(choice if isinstance(choice, Neural) else Neural())
        return self.best

    def _room_left(self) -> bool:
        return not self.candidates or leaves_room(self.best.estimate, self.best.validation)

    def _enter(self, title: str, estimate: Estimate, finish: Callable[[], Estimate]) -> None:
        validation = validate(estimate, self.part, self.holdout)
        self.candidates.append(Candidate(title, estimate, validation, finish))

    def _announce(self, stage: str) -> None:
        self.progress(stage, 0.8 * (1 - 0.6 ** len(self.candidates)))

    def _sparse(self, choice: Sparse) -> None:
        self._announce("Searching for sparse equations")
        search = Search(choice, loose_start(self.part, self.options.noise))
        found = search.run(loose_start(self.training, self.options.noise))
        if found is None:
            return

        def finish() -> Estimate:
            selection = search.resume(found, carry_over(found.estimate, self.part))
            estimate = as_equations(search, selection)
            if self.part is not self.data:
                estimate = carry_over(estimate, self.data)
            return settle(
                estimate.but(most_steps=256, contrast=1e3),
                rounds=8,
                looseness=True,
                growth=True,
                creep=0.1,
            )

        self._enter("sparse equations", found.estimate, finish)

    def _neural(self, choice: Neural) -> None:
        self._announce("Training a network")
        estimate = fit_network(choice, loose_start(self.training, self.options.noise), self.rng)
        self._enter("a network", estimate, lambda: refine_network(carry_over(estimate, self.data)))
