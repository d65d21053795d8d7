"""Fitting one kind of candidate without the held-out rows, and then on all the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from nullcline.choices import Networks, Neural, Sparse
from nullcline.data.dataset import Data
from nullcline.fitting.checking.holdout import Holdout, hold_out, in_blocks, working_part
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
from nullcline.fitting.learned.screening import SCREENED_ROWS, screen
from nullcline.fitting.learned.shelf import Shelf
from nullcline.fitting.learned.sparse import Search
from nullcline.fitting.learned.starts import carry_over, loose_start
from nullcline.fitting.learned.subspace import identify

# Measured values on which candidates are compared, and on which a network is finished.
_WORKING_VALUES = 9000
_NETWORK_VALUES = 40_000
_JACOBIAN_ENTRIES = 8_000_000

Finish = Callable[[Data], Estimate]


@dataclass(frozen=True, eq=False)
class Trials:
    """Candidates are compared on `part`. Terms are screened on `unheld`, which may be larger."""

    part: Data
    holdout: Holdout
    training: Data
    unheld: Data
    noise: str
    seed: int

    @classmethod
    def on(cls, data: Data, noise: str, seed: int) -> Self:
        part = working_part(data, _WORKING_VALUES // max(len(data.scales), 3))
        holdout = hold_out(part)
        if part is not data:
            holdout = replace(
                holdout, description=f"{holdout.rows.sum()} rows of a sample of {len(part)}"
            )
        wider = in_blocks(data, SCREENED_ROWS)
        unheld = wider.keep(~np.isin(wider.rows, part.rows[holdout.rows]))
        return cls(part, holdout, part.keep(~holdout.rows), unheld, noise, seed)

    def candidates(self, choice: Sparse | Networks, hidden: int) -> list[Candidate]:
        if isinstance(choice, Sparse):
            return self._sparse(choice, hidden)
        if hidden and isinstance(choice, Neural):
            trained = self._hidden_network(choice, hidden, self.training)
            if trained is None:
                return []
            finish = partial(self._finish_hidden, choice, trained)
            return [self._tested(titled("a network", hidden), trained, finish)]
        kind, rng, found = network_title(choice), np.random.default_rng(self.seed), []
        # Smooth features come first; sharp ones are for a field with narrow details that they miss.
        for title, sharpness in ((kind, 1.0), (f"{kind} with sharp features", 12.0)):
            trained = fit_network(choice, self.training, self.noise, rng, sharpness)
            found.append(self._tested(title, trained, partial(_finish_network, trained)))
            if not found[-1].misses_details or _is_enough(found[-1]):
                break
        return found

    def _tested(
        self, title: str, estimate: Estimate, finish: Finish, first_error: float | None = None
    ) -> Candidate:
        """Validate a fit, and the same with tight nodes if it is loose; the better one competes."""

        def tested(trained: Estimate, finish: Finish) -> Candidate:
            validation = validate(trained, self.part, self.holdout)
            return Candidate(title, trained, replace(validation, first_error=first_error), finish)

        candidate = tested(estimate, finish)
        if candidate.is_worth_tightening and not _is_enough(candidate):
            tight = tested(tightened(estimate), partial(_finish_tight, finish))
            return tight if tight.improves_on(candidate) else candidate
        return candidate

    def _sparse(self, choice: Sparse, hidden: int) -> list[Candidate]:
        if hidden:
            chains = _chains(self.training, hidden)
            search = Search(Shelf(choice, chains.start(self.part, self.noise), chains.parents))
            found = search.run(chains.start(self.training, self.noise), chains.linear)
        else:
            screened = screen(choice, self.unheld)
            search = Search(Shelf(choice, loose_start(self.part, self.noise), screened=screened))
            found = search.run(loose_start(self.training, self.noise))
        if found is None:
            return []
        selection = search.resume(found, carry_over(found.estimate, self.part))
        first_error = None
        if selection.chosen != found.chosen:
            # The test must be of the terms that are reported.
            first_error = validate(found.estimate, self.part, self.holdout).relative()
            near = carry_over(selection.estimate, self.training)
            found = search.fit(near, selection.chosen, search.coefficients(selection))
        if found is None:
            return []
        written, _ = as_equations(search.shelf, selection.estimate, selection.chosen)
        title, finish = titled("sparse equations", hidden), partial(_finish_sparse, written)
        return [self._tested(title, found.estimate, finish, first_error)]

    def _hidden_network(self, choice: Neural, hidden: int, data: Data) -> Estimate | None:
        rng = np.random.default_rng([self.seed, len(data)])
        return fit_hidden_network(choice, _chains(data, hidden), data, self.noise, rng)

    def _finish_hidden(self, choice: Neural, trained: Estimate, data: Data) -> Estimate:
        # Hidden states that were shaped without the held-out rows are a poor start for them.
        hidden = len(trained.model.hidden)
        estimate = (trained.is_tight and self._hidden_network(choice, hidden, self.part)) or trained
        if len(estimate.data) == len(data):
            return estimate
        return refine_hidden_network(carry_over(estimate, _network_data(estimate, data)))


def titled(kind: str, hidden: int) -> str:
    return kind + f" with {hidden} hidden state{'s' * (hidden > 1)}" * bool(hidden)


def _chains(data: Data, hidden: int) -> Chains:
    return Chains.of(data, hidden, identify(data, len(data.scales) + hidden))


def _finish_sparse(estimate: Estimate, data: Data) -> Estimate:
    whole = np.array_equal(estimate.data.rows, data.rows)
    estimate = (estimate if whole else carry_over(estimate, data)).but(most_steps=256, contrast=1e3)
    # On a long record, a gain of under 1% in variance is not worth another pass.
    creep = 0.1 if whole else 0.01 * len(data)
    return settle(estimate, rounds=10, iterations=4, looseness=True, growth=True, creep=creep)


def _finish_network(trained: Estimate, data: Data) -> Estimate:
    data = _network_data(trained, data)
    if not trained.is_tight:
        return refine_network(carry_over(trained, data))
    # Tight nodes cannot be pulled far, so those of new rows are first found as a forecast's are.
    nodes = find_states(fixed_estimate(placed_model(trained), uncertainty_of(trained), data))
    return refine_network(trained.on(data, nodes))


def _finish_tight(finish: Finish, data: Data) -> Estimate:
    return tightened(finish(data))


def _network_data(estimate: Estimate, data: Data) -> Data:
    """A network's Jacobian is held whole, which bounds the rows that it can take."""
    values = np.clip(_JACOBIAN_ENTRIES // len(estimate.free), _WORKING_VALUES, _NETWORK_VALUES)
    return working_part(data, int(values) // max(len(data.scales), 2))


def _is_enough(candidate: Candidate) -> bool:
    """A large network that is close is not worth a second fit."""
    network = candidate.estimate.precision.any() and is_large(candidate.estimate)
    return bool(network) and candidate.is_close
