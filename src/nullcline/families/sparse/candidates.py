"""Sparse equations as a candidate: terms chosen on all the rows, and tested without some."""

from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.learned.chains import Chains
from nullcline.families.learned.long_runs import joined
from nullcline.families.learned.trials import Trials, titled
from nullcline.families.sparse import Sparse
from nullcline.families.sparse.formulas import as_equations
from nullcline.families.sparse.library import CandidateLibrary
from nullcline.families.sparse.pooling import finished_in_parts, rows_in_a_part
from nullcline.families.sparse.screening import screen
from nullcline.families.sparse.search import Selection
from nullcline.families.sparse.shooting import ShootingSearch, lacks_a_term
from nullcline.inference.estimate import Estimate
from nullcline.inference.finer_steps import finer_if_exact
from nullcline.inference.first_nodes import carry_over, loose_start
from nullcline.inference.hyperparameters import refine
from nullcline.pipeline.candidate import Candidate
from nullcline.pipeline.solution import Solution
from nullcline.time_limit import out_of_time

# With fewer measured values, some rare term would often fit by chance.
_LEAST_VALUES_FOR_RARE = 1000


def entries(family: Sparse, trials: Trials, hidden: int) -> list[Candidate]:
    """One candidate, or none if every fit overflows."""
    part, training, noise = trials.holdout.data, trials.holdout.training, trials.noise
    if hidden:
        chains = Chains.identified(training, hidden)
        search = ShootingSearch(CandidateLibrary(family, chains.start(part, noise), chains.parents))
        found = search.run(chains.start(training, noise), chains.linear)
    else:
        screened = screen(family, trials.wider)
        search = ShootingSearch(CandidateLibrary(family, loose_start(part, noise), (), screened))
        found = search.run(loose_start(training, noise))
        if found and not screened:
            search, found = _with_rare_terms(family, search, found)
    if found is None:
        return []
    carried, first_error = carry_over(found.estimate, part), None
    selection = search.resume(found, carried)
    if selection.chosen != found.chosen:
        # The test must be of the terms that are reported.
        again = search.fit(
            carry_over(selection.estimate, training), selection.chosen, selection.values
        )
        if again is None:
            # A wild cell among the held-out rows can mislead the search; the first terms show it.
            selection = replace(found, estimate=carried)
        else:
            first_error, found = trials.validate(Solution.of(found.estimate)).relative(), again
    written = as_equations(search.library, selection.estimate, selection.chosen)[0]
    title, finish = titled("sparse equations", hidden), partial(_finish, written)
    refit = partial(finished_in_parts, rows_in_a_part(found.estimate))
    return [trials.tested(title, found.estimate, finish, refit, first_error)]


def _with_rare_terms(
    family: Sparse, search: ShootingSearch, found: Selection
) -> tuple[ShootingSearch, Selection]:
    """A search of a larger library and its selection, if that is needed and does better."""
    seen = found.estimate.data.seen
    # What a single column lacks is far more often a state.
    is_ample = seen.sum() >= _LEAST_VALUES_FOR_RARE and seen.shape[1] > 1
    if not is_ample or out_of_time():
        return search, found
    # Sines and the like may stand in for a rare term, so well that only noise is left.
    is_polynomial = all(search.library.slots[at][1].is_monomial for at in found.chosen)
    if is_polynomial and not lacks_a_term(found):
        return search, found
    larger = ShootingSearch(CandidateLibrary(family, search.library.start, rare=True))
    if len(larger.library.slots) == len(search.library.slots):
        return search, found
    better = larger.continued(found, search.library)
    return (larger, better) if better else (search, found)


def _finish(estimate: Estimate, data: Data) -> Estimate:
    whole = np.array_equal(estimate.data.rows, data.rows)
    estimate = estimate if whole else carry_over(estimate, data)
    estimate = estimate.with_solver(most_steps=256).with_observation(most_ratio=1e3)
    # On a long record, a gain of under 1% in variance is not worth another pass.
    gain = 0.1 if whole else 0.01 * len(data)
    estimate = refine(
        estimate, rounds=10, iterations=4, process_noise=True, growth=True, least_gain=gain
    )
    # On a record that is fitted in parts, this would double the time and gain little.
    if 2 * len(data) <= rows_in_a_part(estimate):
        estimate = joined(estimate)
    return finer_if_exact(estimate)
