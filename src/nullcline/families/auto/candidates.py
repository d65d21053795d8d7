"""Choosing among candidate models by their held-out free runs."""

from collections.abc import Callable

import numpy as np

from nullcline.choices import Learned, Networks, Neural, Sparse
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.learned.candidate import Candidate
from nullcline.fitting.learned.neural import network_title
from nullcline.fitting.learned.pooling import interleaved, pooled
from nullcline.fitting.learned.subspace import identify
from nullcline.fitting.learned.trials import Trials, titled
from nullcline.fitting.progress import Progress
from nullcline.models.library import Library
from nullcline.requests.options import Options
from nullcline.requests.series import MOST_NETWORK_COLUMNS
from nullcline.result import Rival
from nullcline.workers import later

_MOST_ADDED = 5
_LEAST_ROWS_FOR_HIDDEN = 40


class Contest:
    """On a cluster, candidates that may be needed are begun early. The same ones are entered."""

    def __init__(self, data: Data, options: Options, progress: Progress) -> None:
        self.data, self.options, self.progress = data, options, progress
        self.trials = Trials.on(data, options.noise, options.seed)
        self.candidates: list[Candidate] = []

    @property
    def best(self) -> Candidate:
        if not self.candidates:
            raise NullclineError(
                "No model could be fitted: every trial overflowed. Check the data for wild values."
            )
        best = self.candidates[0]
        for candidate in self.candidates[1:]:
            best = candidate if candidate.displaces(best) else best
        return best

    @property
    def rivals(self) -> tuple[Rival, ...]:
        return tuple(Rival(each.title, each.validation.relative()) for each in self.candidates)

    @property
    def held(self) -> np.ndarray:
        return self.trials.part.rows[self.trials.holdout.rows]

    def run(self, choice: Learned) -> Candidate:
        hidden, roles = self.options.hidden, self.data.roles
        if isinstance(choice, Networks):
            self._begin(choice, hidden or 0)()
        elif isinstance(choice, Sparse) or len(roles.outputs + roles.inputs) > MOST_NETWORK_COLUMNS:
            self._begin(choice if isinstance(choice, Sparse) else Sparse(), hidden or 0)()
        else:
            sparse, neural = (self._begin(each, hidden or 0) for each in (Sparse(), Neural()))
            sparse()
            if not self.candidates or self.best.leaves_room:
                neural()
            if hidden is None and not self.best.is_close:
                self._add_hidden_states()
        return self.best

    def finish(self, best: Candidate) -> tuple[Estimate, np.ndarray | None, int]:
        """The winner on all the data; the root of its covariance, if they were taken in parts;
        and the rows that it has seen."""
        sparse = isinstance(best.estimate.model, Library)
        parts = interleaved(self.data, best.estimate) if sparse else [self.data]
        if len(parts) > 1:
            return *pooled(best.finish, parts, self.progress), len(self.data)
        estimate = best.finish(self.data)
        return estimate, None, len(estimate.data)

    def _add_hidden_states(self) -> None:
        """One, two, and as many as a linear model shows; then a network."""
        columns, training = len(self.data.scales), self.trials.training
        subspace = identify(training, columns + 1)
        if subspace is None or training.seen.any(axis=1).sum() < _LEAST_ROWS_FOR_HIDDEN:
            return
        shown = subspace.order - columns
        # A second state may show too weakly for a linear model to count it.
        if shown < 1 and not (subspace.order == columns == 1):
            return
        counts = [n for n in range(1, _MOST_ADDED + 1) if n <= 2 or n == shown]
        for hidden, enter in [(n, self._begin(Sparse(), n)) for n in counts]:
            if hidden <= shown or len(self.best.estimate.model.hidden) == hidden - 1:
                enter()
            if not self.best.leaves_room:
                return
        if not self.best.is_close:
            self._begin(Neural(), max(len(self.best.estimate.model.hidden), 1))()

    def _begin(self, choice: Sparse | Networks, hidden: int) -> Callable[[], None]:
        """Returns the call that enters its candidates."""
        found = later(self.trials.candidates, choice, hidden)
        doing = (
            "Searching for sparse equations"
            if isinstance(choice, Sparse)
            else f"Training {network_title(choice)}"
        )

        def enter() -> None:
            self.progress(titled(doing, hidden), 0.8 * (1 - 0.7 ** len(self.candidates)))
            self.candidates += found()

        return enter
