"""A network with many states or many weights as a candidate, fitted by matrix-free steps."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.interpolate import CubicSpline

from nullcline.data.dataset import Data
from nullcline.families.learned import most_large_rows
from nullcline.families.learned.trials import Trials
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import loose_start, measured_nodes
from nullcline.inference.matrix_free.fitting import refine
from nullcline.inference.matrix_free.objective import MatrixFree
from nullcline.inference.matrix_free.posterior import (
    covariance_factor,
    determined,
    log_likelihood,
    widening,
)
from nullcline.inference.uncertainty import Uncertainty
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.record import History
from nullcline.pipeline.sampling import working_part
from nullcline.pipeline.solution import Solution
from nullcline.shapes import States

# The most updates of the noise and the priors: without the held-out rows, and then with them.
_ROUNDS, _FINAL_ROUNDS = 30, 4
# The last fit takes few steps, and so affords this multiple of the rows.
_FINAL_MULTIPLE = 3
# With fewer measurements, a spline is no better than straight lines.
_SPLINE_POINTS = 4
_UNREVIEWED = "A network of this size is not searched for wild cells or for a cause of its misfit."


def large_start(trials: Trials) -> Estimate:
    """Nodes on the measurements to which a large candidate is fitted."""
    data = _training(trials)
    return loose_start(data, trials.noise).but(nodes=_interpolated(data))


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


def _interpolated(data: Data) -> States:
    """The measurements, with splines through the blanks between them. A straight line would err by
    more than the noise, and mislead a regression on the nodes."""
    nodes = measured_nodes(data).copy()
    for run in data.runs:
        times, seen, own = data.times[run], data.seen[run], nodes[run]
        for column in np.flatnonzero(~seen.all(axis=0)):
            known, first = np.unique(times[seen[:, column]], return_index=True)
            if len(known) >= _SPLINE_POINTS:
                values = own[seen[:, column], column][first]
                inside = ~seen[:, column] & (known[0] < times) & (times < known[-1])
                curve = CubicSpline(known, values, bc_type="natural")(times[inside])
                # It may swing far over a long gap.
                own[inside, column] = curve.clip(values.min(), values.max())
    return nodes


def _moved(estimate: Estimate, data: Data) -> Estimate:
    """On other rows, with its own nodes where it has them, and steps that are no longer."""
    if data is estimate.data:
        return estimate
    nodes = _interpolated(data)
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
        likelihood=log_likelihood(estimate, problem),
        is_matrix_free=True,
        notes=(_UNREVIEWED,),
        converged=estimate.converged or trained.converged,
        history=History(estimate.history, "round", "misfit, over half the range"),
        freedom=max(estimate.observations - determined(estimate, problem).sum(), 1.0),
    )
