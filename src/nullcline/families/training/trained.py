"""Training a network by Adam, with and without the held-out rows, and assessing it."""

from dataclasses import dataclass

import numpy as np

from nullcline.choices import Adam, Conjugate, Map, Neural, name_of
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.fitting.checking.holdout import hold_out, working_part
from nullcline.fitting.checking.validation import validate
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.tuning import settle
from nullcline.fitting.learned.neural import new_network
from nullcline.fitting.learned.starts import loose_start
from nullcline.fitting.progress import Progress, within
from nullcline.fitting.training.conjugate import pull_back, train_on_velocities
from nullcline.fitting.training.direct import train_on_rollouts
from nullcline.fitting.training.rates import SHARPNESS
from nullcline.fitting.training.rollouts import Units
from nullcline.models.base import Model
from nullcline.requests.options import Options
from nullcline.result import History, Validation

_CONJUGATE_ROWS = 2000
_ASSESSED_ROWS = 20_000


@dataclass(frozen=True)
class TrainedNetwork:
    estimate: Estimate
    validation: Validation
    # The rows that it was trained on.
    data: Data
    held: np.ndarray
    history: History
    # Their transformed values, for the conjugate method.
    conjugates: np.ndarray | None


def train_network(
    choice: Neural | Map, method: Adam, data: Data, options: Options, progress: Progress
) -> TrainedNetwork:
    if isinstance(method, Conjugate):
        data = working_part(data, _CONJUGATE_ROWS)
    rng, holdout = np.random.default_rng(options.seed), hold_out(data)
    parts = [data.keep(~holdout.rows), data]
    for part in parts:
        _check_full_rows(part, method)
    model = new_network(choice, loose_start(data, options.noise), rng, SHARPNESS).model
    units, sizes = Units.of(model, data), data.scales
    weights = sizes / sizes.max() if options.noise == "shared" else np.ones(len(sizes))
    conjugates = None
    if isinstance(method, Conjugate):
        pulled = pull_back(units, method, data, holdout.rows, rng, progress)
        conjugates, targets = pulled.images, (pulled.trial_velocities, pulled.velocities)
        report = within(progress, "Training the network", 0.75, 0.15)
        both = train_on_velocities(units, weights, method, data, targets, options.seed, report)
    else:
        report = within(progress, "Training the network", 0, 0.9)
        both = train_on_rollouts(units, weights, method, parts, options.seed, report)
    progress("Checking the model", 0.9)
    trial, final = (model.replace(theta=each.theta) for each in both)
    validation = validate(_assessed(trial, parts[0], options.noise), data, holdout)
    estimate = _assessed(final, working_part(data, _ASSESSED_ROWS), options.noise)
    unseen = data.keep(holdout.rows | (np.roll(holdout.rows, -1) & ~np.roll(data.first, -1)))
    if holdout.rows.any():
        estimate = _no_surer_than(estimate, _assessed(trial, unseen, options.noise))
    history = History(both[-1].history, "hundred steps", "least loss")
    return TrainedNetwork(estimate, validation, data, data.rows[holdout.rows], history, conjugates)


def _check_full_rows(data: Data, method: Adam) -> None:
    least = 3 if isinstance(method, Conjugate) else 2
    if np.bincount(data.run, data.seen.all(axis=1)).max() < least:
        raise NullclineError(
            f"The {name_of(method)} method needs runs in which at least {least} rows, besides "
            "those held out, measure every state. Add such rows, or use gauss-newton."
        )


def _assessed(model: Model, data: Data, noise: str) -> Estimate:
    """The nodes, the noise and the drift of these rows, under a model that is left as it is."""
    fixed = (
        loose_start(data, noise)
        .with_model(model)
        .but(free=np.zeros(len(model.theta), bool), contrast=10.0)
    )
    return settle(fixed, rounds=8, iterations=4, looseness=True).but(converged=True)


def _no_surer_than(own: Estimate, unseen: Estimate) -> Estimate:
    """Adam gives no posterior, and a large network can follow its own noise. So the bands are at
    least as wide as held-out rows show them to be."""
    wider = own.but(sigma=np.maximum(own.sigma, unseen.sigma))
    drift = np.maximum(own.drift, unseen.drift) / wider.state_noise
    return wider.but(looseness=drift.max(), slack=drift / drift.max())
