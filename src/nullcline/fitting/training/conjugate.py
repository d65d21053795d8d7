"""Conjugate normalisation (Nguyen Hoang Quoc Anh, 2024). docs/methods.md gives its stages."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from nullcline.choices import Conjugate, Neural
from nullcline.data.dataset import Data
from nullcline.fitting.engine.segments import rates_at
from nullcline.fitting.learned.neural import fit_network
from nullcline.fitting.learned.starts import loose_start
from nullcline.fitting.progress import Progress, within
from nullcline.fitting.training.direct import BATCH_ROWS
from nullcline.fitting.training.rates import network_rates
from nullcline.fitting.training.rollouts import Follower, Units, length
from nullcline.fitting.training.straight_fields import (
    field_by_shooting,
    fields_by_adam,
    transformed,
)
from nullcline.fitting.training.straightening import Transform, straighten
from nullcline.models.base import Model
from nullcline.optimize.adam import Training, train
from nullcline.optimize.threads import side_by_side


class PulledBack(NamedTuple):
    """At each row of the data, or NaN."""

    images: np.ndarray
    velocities: np.ndarray
    # From fields that did not see the held-out rows.
    trial_velocities: np.ndarray


def pull_back(
    units: Units,
    method: Conjugate,
    data: Data,
    held: np.ndarray,
    rng: np.random.Generator,
    progress: Progress,
) -> PulledBack:
    transforms = straighten(units, method, data, rng, within(progress, "Straightening", 0, 0.15))
    small, shown = Neural(time=units.model.sees_time), data.blank(held)
    start = loose_start(data.keep(~held), "additive")
    plain = fit_network(small, start, rng, 1.0) if method.shooting else None
    # A piece with rows of both kinds is fitted twice, and last with all of them.
    tasks = [(shown, each) for each in transforms if np.sum(~held[each.rows]) > 1]
    trials = len(tasks)
    tasks += [(data, each) for each in transforms if held[each.rows].any()]
    report = within(progress, "Fitting the straightened runs", 0.25, 0.5)
    fields: Iterable[Model]
    if plain:
        fields = side_by_side(
            lambda task: field_by_shooting(small, plain, transforms, *task), tasks
        )
    else:
        fields = fields_by_adam(small, method, [_own_run(*task) for task in tasks], rng, report)
    found = PulledBack(*np.full((3, *data.measured.shape), np.nan))
    for index, ((_, transform), field) in enumerate(zip(tasks, fields, strict=True)):
        report(index / len(tasks) if plain else 1)
        rows = transform.rows
        found.images[rows], jacobians = transform(data.measured[rows])
        pushed = rates_at(field, data.times[rows], found.images[rows], data.inputs[rows])
        found.velocities[rows] = (np.linalg.pinv(jacobians) @ pushed[:, :, None])[:, :, 0]
        if index < trials:
            found.trial_velocities[rows] = np.where(
                held[rows, None], np.nan, found.velocities[rows]
            )
    return found


def train_on_velocities(
    units: Units,
    weights: np.ndarray,
    method: Conjugate,
    data: Data,
    targets: Sequence[np.ndarray],
    seed: int,
    report: Callable[[float], None],
) -> list[np.ndarray]:
    """The last network, for each set of velocities at the rows. It needs no solver."""

    def training(velocities: np.ndarray) -> Training:
        rows = np.flatnonzero(np.isfinite(velocities).all(axis=1))
        at = jax.tree.map(
            lambda each: each[:, 0], units.stretches(data, np.column_stack([rows, rows]))
        )
        scaled = velocities[rows] * units.time / units.model.size[: len(weights)]
        return Training(
            _velocity_loss,
            units.model.theta,
            Follower(units.network, weights, method, 1),
            (at.times, at.states, units.inputs(data.inputs[rows]), scaled),
            method.final_steps,
            network_rates(units.model, method.rate),
            batch=BATCH_ROWS,
            seed=seed,
        )

    return [each.theta for each in train(*map(training, targets), report=report)]


def _own_run(data: Data, transform: Transform) -> Data:
    rows = transform.rows[data.seen[transform.rows].all(axis=1)]
    return transformed(data.take(slice(rows[0], rows[-1] + 1)), transform)


def _velocity_loss(theta: Array, follower: Follower, points: tuple[Array, ...]) -> Array:
    *where, velocities = points
    rates = jax.vmap(follower.network.replace(theta=theta).rates)(*where)
    return length((rates - velocities) * follower.weights).mean()
