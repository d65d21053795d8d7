"""A network with many states or many weights as a candidate, fitted by matrix-free steps."""

from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.learned import most_large_rows
from nullcline.families.learned.trials import Trials
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import loose_start, measured_nodes
from nullcline.inference.matrix_free.fitting import refine
from nullcline.inference.matrix_free.objective import MatrixFree
from nullcline.inference.matrix_free.posterior import covariance_factor, determined, widening
from nullcline.inference.uncertainty import Uncertainty
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.record import History
from nullcline.pipeline.sampling import working_part
from nullcline.pipeline.solution import Solution

# The most updates of the noise and the priors: without the held-out rows, and then with them.
_ROUNDS, _FINAL_ROUNDS = 30, 4
# The last fit takes few steps, and so affords this multiple of the rows.
_FINAL_MULTIPLE = 3
_UNREVIEWED = "A network of this size is not searched for wild cells or for a cause of its misfit."


def large_start(trials: Trials) -> Estimate:
    """Nodes on the measurements to which a large candidate is fitted."""
    return loose_start(_training(trials), trials.noise)


def large_entry(title: str, trials: Trials, start: Estimate) -> Candidate:
    """From a `large_start` that has been given a model and its priors."""
    trained = refine(start, _ROUNDS)
    trial = Solution.of(_moved(trained, trials.holdout.training))
    return Candidate(
        title, trial, trials.validate(trial), partial(_finished, trained), trials.checks
    )


def _training(trials: Trials) -> Data:
    """Where other candidates are compared on a small sample, the wider one, without any row that
    lies between two that are held out."""
    holdout, wider = trials.holdout, trials.wider
    if len(holdout.data) >= min(most_large_rows(len(wider.scales)), len(wider)):
        return holdout.training
    # The held-out rows cut the wider sample, and leave those as runs of their own.
    longest, kept = holdout.data.intervals.max(), np.ones(len(wider), dtype=bool)
    for run in wider.runs:
        kept[run] = np.ptp(wider.times[run]) >= longest
    return wider.keep(kept)


def _moved(estimate: Estimate, data: Data) -> Estimate:
    """On other rows, with its own nodes where it has them, and steps that are no longer."""
    if data is estimate.data:
        return estimate
    nodes = measured_nodes(data)
    _, here, there = np.intersect1d(data.rows, estimate.data.rows, return_indices=True)
    nodes[here] = estimate.nodes[there]
    length = np.max(estimate.data.intervals / estimate.solver.counts)
    counts = np.ceil(data.intervals / length - 1e-6).clip(1, estimate.solver.most_steps)
    return estimate.on(data, nodes).with_solver(counts=counts.astype(int))


def _finished(trained: Estimate, study: Study) -> Solution:
    """The fit of all the data, with bands that are as wide as the held-out rows show."""
    data = working_part(study.data, _FINAL_MULTIPLE * most_large_rows(len(trained.scales)))
    estimate = refine(_moved(trained, data), _FINAL_ROUNDS)
    problem = MatrixFree(estimate)
    factor, holdout = covariance_factor(estimate, problem), study.holdout
    wider = 1.0
    if holdout.rows.any():
        unseen = _moved(estimate, holdout.data.keep(holdout.rows)).but(model=trained.model)
        wider = widening(unseen, factor)
    uncertainty = replace(
        Uncertainty.of(estimate),
        covariance_factor=wider * factor,
        process_noise=wider * estimate.defect_deviation,
    )
    return replace(
        Solution.of(estimate),
        uncertainty=uncertainty,
        is_matrix_free=True,
        notes=(_UNREVIEWED,),
        converged=estimate.converged or trained.converged,
        history=History(estimate.history, "round", "misfit, over half the range"),
        freedom=max(estimate.observations - determined(estimate, problem).sum(), 1.0),
    )
