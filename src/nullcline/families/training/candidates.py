"""Training a network by Adam, with and without the held-out rows, and assessing it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nullcline.backends.jax.adam import Trained
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.families.neural import Unstructured
from nullcline.families.neural.networks import NOISE_RATIO, network_of, new_network
from nullcline.families.training import Adam, Conjugate
from nullcline.families.training.direct import train_on_rollouts
from nullcline.families.training.rates import SHARPNESS
from nullcline.families.training.rollouts import Units
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.hyperparameters import refine, with_best_process_noise
from nullcline.models.base import Model
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.record import History
from nullcline.pipeline.review import reviewed
from nullcline.pipeline.sampling import working_part
from nullcline.pipeline.solution import Solution
from nullcline.progress import within
from nullcline.shapes import Columns, PerState
from nullcline.spec.request import Request
from nullcline.time_limit import share_of_time

# Rows from which the noise is estimated; more would not change it.
_ASSESSED_ROWS = 20_000
# Rows in which spikes are judged again. Among more, the loss of a few cells matters little.
_REVIEWED_ROWS = 2000
# Of the search's time, under a time limit: what the conjugate method may take before its last
# network, without which it has no model.
_PULLING_SHARE = 0.75


class TrainedPair(NamedTuple):
    """Both are trained at once, on a core each."""

    trial: Trained
    final: Trained
    # For the conjugate method: the transformed states at each row of the tables.
    conjugates: Columns | None = None


def candidate(family: Unstructured, method: Adam, study: Study) -> Candidate:
    """From the same first weights for the trial and for the final network."""
    holdout, data, noise = study.holdout, study.holdout.data, study.options.noise
    if (
        np.bincount(holdout.training.run, holdout.training.seen.all(axis=1)).max()
        < method.least_full_rows
    ):
        raise NullclineError(
            f"The {method.name} method needs runs in which at least {method.least_full_rows} rows, "
            "besides those held out, measure every state. Add such rows, or use gauss-newton."
        )
    start = new_network(family, loose_start(data, noise), study.rng, SHARPNESS)
    pooled = start.observation.pooled
    weights = data.scales / data.scales.max() if pooled else np.ones(len(data.scales))
    pair = method.train(Units.of(network_of(start), data), weights, study)
    study.progress("Checking the model", 0.9)
    trial, final = (start.model.replace(theta=each.theta) for each in (pair.trial, pair.final))

    def refit(study: Study) -> Solution:
        estimate = _assessed(final, working_part(data, _ASSESSED_ROWS), noise)
        if holdout.rows.any():
            unseen = data.keep(
                holdout.rows | (np.roll(holdout.rows, -1) & ~np.roll(data.first, -1))
            )
            estimate = _no_surer_than(estimate, _assessed(trial, unseen, noise))
        return replace(
            Solution.of(estimate),
            freedom=estimate.observations,
            rows=len(data),
            history=History(pair.final.history, "hundred steps", "least loss"),
            conjugates=pair.conjugates,
        )

    title = f"{family.noun}, trained by the {method.name} method"
    return study.tested(title, Solution.of(_assessed(trial, holdout.training, noise)), refit)


def with_cells_restored(family: Unstructured, request: Request) -> Request:
    """With any spikes put back that a small network, fitted by shooting, explains.

    With no model, the fast start of a noisy run can pass for a spike, and Adam's fit cannot tell.
    """
    screening, small = request.screening, replace(family, width=None, depth=1, activation="tanh")
    if screening is None or not screening.aside.any():
        return request
    if small.is_large(request.data.roles, request.options):
        return request
    data = working_part(request.usable_data(), _REVIEWED_ROWS)
    fitted = small.trained(data, "additive", np.random.default_rng(request.options.seed), 1.0)
    solution = replace(Solution.of(fitted), straying=with_best_process_noise(fitted))
    wild = reviewed(replace(screening, open_hold=False), solution).aside
    return request.screened(replace(screening, aside=screening.aside & wild))


def by_rollouts(method: Adam, units: Units, weights: PerState, study: Study) -> TrainedPair:
    """By the one-step or the multi-step loss."""
    parts, seed = [study.holdout.training, study.holdout.data], study.options.seed
    report = within(study.progress, "Training the network", 0, 0.9)
    trial, final = train_on_rollouts(units, weights, method, parts, seed, report)
    return TrainedPair(trial, final)


def by_conjugates(method: Conjugate, units: Units, weights: PerState, study: Study) -> TrainedPair:
    """On the velocities that are pulled back from the straightened runs."""
    from nullcline.families.training.conjugate import pull_back, train_on_velocities

    data, seed = study.holdout.data, study.options.seed
    with share_of_time(_PULLING_SHARE):
        pulled = pull_back(units, method, data, study.holdout.rows, study.rng, study.progress)
    targets = pulled.trial_velocities, pulled.velocities
    report = within(study.progress, "Training the network", 0.75, 0.15)
    trial, final = train_on_velocities(units, weights, method, targets, seed, report)
    rows = sum(len(table.frame) for table in study.request.tables)
    conjugates = np.full((rows, len(data.scales)), np.nan)
    conjugates[data.rows] = pulled.images
    return TrainedPair(trial, final, conjugates)


def _assessed(model: Model, data: Data, noise: str) -> Estimate:
    """The nodes and both kinds of noise in these rows, under a model that is left as it is."""
    fixed = loose_start(data, noise).with_model(model).frozen()
    fixed = fixed.with_observation(most_ratio=NOISE_RATIO)
    return refine(fixed, rounds=8, iterations=4, process_noise=True).but(converged=True)


def _no_surer_than(own: Estimate, unseen: Estimate) -> Estimate:
    """Adam gives no posterior, and a large network can follow its own noise. So the bands are at
    least as wide as held-out rows show them to be."""
    wider = own.with_observation(sigma=np.maximum(own.sigma, unseen.sigma))
    levels = np.maximum(own.defect_deviation, unseen.defect_deviation) / wider.state_noise
    return wider.with_process(level=levels.max(), shares=levels / levels.max())
