"""What `auto` tries in latents that are the whole state."""

from dataclasses import dataclass
from functools import partial
from math import comb

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.learned import Entrant, Learned
from nullcline.families.learned.trials import Contest, Trials
from nullcline.families.neural import Neural
from nullcline.families.sparse import Sparse
from nullcline.families.sparse.formulas import as_equations
from nullcline.families.sparse.library import CandidateLibrary
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import carry_over, loose_start
from nullcline.inference.hyperparameters import refine
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.time_limit import out_of_time

# Coefficients of a polynomial. With more it is no quicker to fit than a network.
_MOST_TERMS = 300
# With fewer, any motion could be made to look simple.
_ROWS_TO_A_TERM = 4
DEGREES = 2, 3
# Of the spread: a held-out error that is mostly the encoding's, which no network would mend.
_ENOUGH = 0.05


@dataclass(frozen=True)
class Polynomial(Entrant):
    """Every term up to a degree."""

    degree: int = 3

    @property
    def activity(self) -> str:
        return "Fitting polynomial equations"

    def entries(self, trials: Trials, hidden: int) -> list[Candidate]:
        found = first_polynomial(trials.holdout.training, trials.noise, self.degree)
        if found is None or not np.isfinite((estimate := _refined(found[0])).model.theta).all():
            return []
        written = as_equations(found[1], estimate, found[1].up_to(self.degree))[0]
        title = f"polynomial equations of degree {self.degree}"
        return [trials.tested(title, written, partial(_finish, written))]


def first_polynomial(
    data: Data, noise: str, degree: int
) -> tuple[Estimate, CandidateLibrary] | None:
    """A fit with loose nodes of every term up to the degree, and their library; None if they are
    too many."""
    states = len(data.scales)
    terms = comb(states + data.inputs.shape[1] + degree, degree)
    if states * terms > _MOST_TERMS or _ROWS_TO_A_TERM * terms > len(data):
        return None
    start = loose_start(data, noise)
    library = CandidateLibrary(Sparse(degree, functions=False), start)
    chosen = library.up_to(degree)
    estimate = library.estimate(start, chosen, np.zeros(len(chosen)))
    estimate = estimate.with_parameters(precision=np.where(estimate.free, 0.1, 0.0))
    return refine(estimate, rounds=3, iterations=5, least_gain=1.0), library


def _is_enough(candidate: Candidate) -> bool:
    """Forecasts of chaos err in any model, but a path with tight nodes shows that it is right."""
    follows_chaos = candidate.validation.horizon and not candidate.trial.along.process.is_loose
    is_close = bool(follows_chaos or candidate.error < _ENOUGH)
    return candidate.is_close or (candidate.verdict == "good" and is_close)


def _refined(estimate: Estimate) -> Estimate:
    gain = 0.005 * estimate.data.seen.sum()
    return refine(estimate, rounds=6, iterations=5, process_noise=True, least_gain=gain)


def _finish(estimate: Estimate, data: Data) -> Estimate:
    return _refined(carry_over(estimate, data))


@dataclass(frozen=True)
class PolynomialOrNetwork(Learned):
    """The latents were warped to suit a polynomial, but not to make it sparse."""

    def candidates(self, study: Study) -> list[Candidate]:
        contest = Contest(study)
        for enter in [contest.begin(each, 0) for each in (*map(Polynomial, DEGREES), Neural())]:
            enter()
            if contest.candidates and (_is_enough(contest.best) or out_of_time()):
                break
        return contest.candidates
