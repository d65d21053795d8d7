"""Fitting candidate models, and choosing among them by their held-out free runs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.choices import Learned, Networks, Neural, Sparse
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.fitting.checking.holdout import hold_out, working_part
from nullcline.fitting.checking.uncertainty import placed_model, uncertainty_of
from nullcline.fitting.checking.validation import validate
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.tuning import settle, tightened
from nullcline.fitting.forecasting.forecast import find_states, fixed_estimate
from nullcline.fitting.learned.candidate import Candidate
from nullcline.fitting.learned.formulas import as_equations
from nullcline.fitting.learned.hidden import Chains
from nullcline.fitting.learned.hidden_network import fit_hidden_network, refine_hidden_network
from nullcline.fitting.learned.neural import fit_network, is_large, network_title, refine_network
from nullcline.fitting.learned.shelf import Shelf
from nullcline.fitting.learned.sparse import Search
from nullcline.fitting.learned.starts import carry_over, loose_start
from nullcline.fitting.learned.subspace import Subspace, identify
from nullcline.fitting.progress import Progress
from nullcline.requests.options import Options
from nullcline.result import Rival

# Measured values on which candidates are compared, and on which a network is finished.
_WORKING_VALUES = 9000
_NETWORK_VALUES = 60_000
_JACOBIAN_ENTRIES = 8_000_000
_MOST_ADDED = 5
_LEAST_ROWS_FOR_HIDDEN = 40


class Contest:
    def __init__(self, data: Data, options: Options, progress: Progress) -> None:
        self.data, self.options, self.progress = data, options, progress
        self.part = working_part(data, _WORKING_VALUES // max(len(data.scales), 3))
        self.holdout = hold_out(self.part)
        if self.part is not data:
            held = f"{self.holdout.rows.sum()} rows of a sample of {len(self.part)}"
            self.holdout = replace(self.holdout, description=held)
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
            best = candidate if candidate.displaces(best) else best
        return best

    @property
    def rivals(self) -> tuple[Rival, ...]:
        return tuple(Rival(each.title, each.validation.relative()) for each in self.candidates)

    def run(self, choice: Learned) -> Candidate:
        hidden = self.options.hidden
        if isinstance(choice, Sparse):
            self._sparse(choice, hidden or 0)
        elif isinstance(choice, Networks):
            self._neural(choice, hidden or 0)
        else:
            self._sparse(Sparse(), hidden or 0)
            if not self.candidates or self.best.leaves_room:
                self._neural(Neural(), hidden or 0)
            if hidden is None and not self.best.is_close:
                self._add_hidden_states()
        return self.best

    def _add_hidden_states(self) -> None:
        """One, two, and as many as a linear model shows; then a network."""
        columns = len(self.data.scales)
        subspace = self._subspace(1)
        if subspace is None or self.training.seen.any(axis=1).sum() < _LEAST_ROWS_FOR_HIDDEN:
            return
        shown = subspace.order - columns
        # A second state may show too weakly for a linear model to count it.
        if shown < 1 and not (subspace.order == columns == 1):
            return
        for hidden in range(1, _MOST_ADDED + 1):
            helped = len(self.best.estimate.model.hidden) == hidden - 1
            if hidden == shown or (hidden <= 2 and (helped or hidden < shown)):
                self._sparse(Sparse(), hidden)
            if not self.best.leaves_room:
                return
        if not self.best.is_close:
            self._neural(Neural(), max(len(self.best.estimate.model.hidden), 1))

    def _subspace(self, hidden: int) -> Subspace | None:
        return identify(self.training, len(self.data.scales) + hidden)

    def _enter(
        self,
        title: str,
        estimate: Estimate,
        finish: Callable[[], Estimate],
        first_error: float | None = None,
    ) -> Candidate:
        """Validate a fit, and the same with tight nodes if it is loose; the better one competes."""

        def tested(trained: Estimate, finish: Callable[[], Estimate]) -> Candidate:
            validation = replace(
                validate(trained, self.part, self.holdout), first_error=first_error
            )
            return Candidate(title, trained, validation, finish)

        candidate = tested(estimate, finish)
        if candidate.is_worth_tightening and not _is_enough(candidate):
            tight = tested(tightened(estimate), lambda: tightened(finish()))
            candidate = tight if tight.improves_on(candidate) else candidate
        self.candidates.append(candidate)
        return candidate

    def _announce(self, stage: str) -> None:
        self.progress(stage, 0.8 * (1 - 0.7 ** len(self.candidates)))

    def _sparse(self, choice: Sparse, hidden: int) -> None:
        title = _titled("sparse equations", hidden)
        self._announce(f"Searching for {title}")
        noise = self.options.noise
        if hidden:
            chains = Chains.of(self.training, hidden, self._subspace(hidden))
            search = Search(Shelf(choice, chains.start(self.part, noise), chains.parents))
            found = search.run(chains.start(self.training, noise), chains.linear)
        else:
            search = Search(Shelf(choice, loose_start(self.part, noise)))
            found = search.run(loose_start(self.training, noise))
        if found is None:
            return
        selection = search.resume(found, carry_over(found.estimate, self.part))
        first_error = None
        if selection.chosen != found.chosen:
            # The test must be of the terms that are reported.
            first_error = validate(found.estimate, self.part, self.holdout).relative()
            near = carry_over(selection.estimate, self.training)
            found = search.fit(near, selection.chosen, search.coefficients(selection))
        if found:
            written, _ = as_equations(search.shelf, selection.estimate, selection.chosen)
            self._enter(
                title,
                found.estimate,
                lambda: self._finish_sparse(written),
                first_error,
            )

    def _finish_sparse(self, estimate: Estimate) -> Estimate:
        if self.part is not self.data:
            estimate = carry_over(estimate, self.data)
        estimate = estimate.but(most_steps=256, contrast=1e3)
        # On a long record, a gain of under 1% in variance is not worth another pass.
        creep = 0.1 if self.part is self.data else 0.01 * len(self.data)
        return settle(estimate, rounds=10, iterations=4, looseness=True, growth=True, creep=creep)

    def _neural(self, choice: Networks, hidden: int) -> None:
        if hidden and isinstance(choice, Neural):
            self._hidden_network(choice, hidden)
            return
        kind = network_title(choice)
        # Smooth features come first; sharp ones are for a field with narrow details that they miss.
        for title, sharpness in ((kind, 1.0), (f"{kind} with sharp features", 12.0)):
            self._announce(f"Training {title}")
            trained = fit_network(choice, self.training, self.options.noise, self.rng, sharpness)
            candidate = self._enter(title, trained, partial(self._finish_network, trained))
            if not candidate.misses_details or _is_enough(candidate):
                break

    def _finish_network(self, trained: Estimate) -> Estimate:
        data = self._network_data(trained)
        if not trained.is_tight:
            return refine_network(carry_over(trained, data))
        # Tight nodes cannot be pulled far, so those of new rows are first found as a forecast's
        # are.
        nodes = find_states(fixed_estimate(placed_model(trained), uncertainty_of(trained), data))
        return refine_network(trained.on(data, nodes))

    def _network_data(self, estimate: Estimate) -> Data:
        """A network's Jacobian is held whole, which bounds the rows that it can take."""
        values = np.clip(_JACOBIAN_ENTRIES // len(estimate.free), _WORKING_VALUES, _NETWORK_VALUES)
        return working_part(self.data, int(values) // max(len(self.data.scales), 2))

    def _hidden_network(self, choice: Neural, hidden: int) -> None:
        title = _titled("a network", hidden)
        self._announce(f"Training {title}")

        def fit_on(data: Data) -> Estimate | None:
            chains = Chains.of(data, hidden, identify(data, len(data.scales) + hidden))
            return fit_hidden_network(choice, chains, data, self.options.noise, self.rng)

        def finish(trained: Estimate) -> Estimate:
            # Hidden states that were shaped without the held-out rows are a poor start for them.
            estimate = (trained.is_tight and fit_on(self.part)) or trained
            return (
                estimate
                if estimate.data is self.data
                else refine_hidden_network(carry_over(estimate, self._network_data(estimate)))
            )

        if trained := fit_on(self.training):
            self._enter(title, trained, partial(finish, trained))


def _is_enough(candidate: Candidate) -> bool:
    """A large network that is close is not worth a second fit."""
    network = candidate.estimate.precision.any() and is_large(candidate.estimate)
    return bool(network) and candidate.is_close


def _titled(kind: str, hidden: int) -> str:
    return kind + f" with {hidden} hidden state{'s' * (hidden > 1)}" * bool(hidden)
