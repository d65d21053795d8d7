"""Conjugate normalisation (Nguyen Hoang Quoc Anh, 2024). docs/methods.md gives its stages."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from nullcline.backends.jax.adam import Trained, Training, train
from nullcline.backends.jax.threads import side_by_side
from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.data.dataset import Data
from nullcline.families.neural import Neural
from nullcline.families.training import Conjugate
from nullcline.families.training.direct import BATCH_ROWS
from nullcline.families.training.rates import network_rates
from nullcline.families.training.rollouts import Rollout, Units, length
from nullcline.families.training.straight_fields import (
    field_by_shooting,
    fields_by_adam,
    rows_near,
    transformed,
)
from nullcline.families.training.straightening import straighten
from nullcline.models.base import Model
from nullcline.progress import Progress, within
from nullcline.shapes import Float, PerState, RowMask, States
from nullcline.time_limit import share_of_time

# Of the time for the first three stages, under a time limit.
_STRAIGHTENING_SHARE = 0.4


class PulledBack(NamedTuple):
    """At each row of the data, or NaN."""

    images: States
    velocities: States
    # From fields that did not see the held-out rows.
    trial_velocities: States


def pull_back(
    units: Units,
    method: Conjugate,
    data: Data,
    held: RowMask,
    rng: np.random.Generator,
    progress: Progress,
) -> PulledBack:
    """Stages 1 to 3: straighten each run, fit a field to it there, and pull that field back."""
    with share_of_time(_STRAIGHTENING_SHARE):
        report = within(progress, "Straightening", 0, 0.15)
        transforms = straighten(units, method, data, rng, report)
    small, shown = Neural(time=units.model.sees_time), data.blank(held)
    # A piece with rows of both kinds is fitted twice, and last with all of them.
    owners = [(shown, each) for each in transforms if np.sum(~held[each.rows]) > 1]
    trials = len(owners)
    owners += [(data, each) for each in transforms if held[each.rows].any()]
    # A transform bends the whole space, so the images of other runs obey the same field. One run
    # alone cannot give the velocity at its first samples, where it moves fastest.
    neighbours = transforms if method.shooting else []
    masks = [rows_near(part, own, neighbours) for part, own in owners]
    runs = [
        transformed(part.keep(mask), own) for (part, own), mask in zip(owners, masks, strict=True)
    ]
    report = within(progress, "Fitting the straightened runs", 0.25, 0.5)
    fields: Iterable[Model]
    if method.shooting:
        plain = small.trained(data.keep(~held), "additive", rng, 1.0)
        fields = side_by_side(partial(field_by_shooting, small, plain), runs)
    else:
        fields = fields_by_adam(small, method, runs, rng, report)
    images = np.full(data.measured.shape, np.nan)
    velocities = np.full((len(runs), *images.shape), np.nan)
    for index, ((part, own), mask, field) in enumerate(zip(owners, masks, fields, strict=True)):
        report(index / len(runs) if method.shooting else 1)
        images[own.rows] = own(data.measured[own.rows])[0]
        rows = mask & part.seen.all(axis=1)
        bent, jacobians = own(data.measured[rows])
        pushed = Kernel(field).rates(Points(data.times[rows], bent, data.inputs[rows]))
        velocities[index, rows] = (np.linalg.pinv(jacobians) @ pushed[:, :, None])[:, :, 0]
    return PulledBack(images, _median(velocities), _median(velocities[:trials]))


def _median(velocities: Float[np.ndarray, "fields rows states"]) -> States:
    """Of all the fields that saw a row; each errs in its own way."""
    return np.ma.median(np.ma.masked_invalid(velocities), axis=0).filled(np.nan)


def train_on_velocities(
    units: Units,
    weights: PerState,
    method: Conjugate,
    data: Data,
    targets: Sequence[States],
    seed: int,
    report: Callable[[float], None],
) -> list[Trained]:
    """The last network, for each set of velocities at the rows. It needs no solver."""

    def training(velocities: States) -> Training:
        rows = np.flatnonzero(np.isfinite(velocities).all(axis=1))
        at = jax.tree.map(
            lambda each: each[:, 0], units.stretches(data, np.column_stack([rows, rows]))
        )
        scaled = velocities[rows] * units.time / units.model.size[: len(weights)]
        return Training(
            _velocity_loss,
            units.model.theta,
            Rollout(units.network, weights, method, 1),
            (at.times, at.states, units.inputs(data.inputs[rows]), scaled),
            method.final_steps,
            network_rates(units.model, method.rate),
            batch=BATCH_ROWS,
            seed=seed,
        )

    return train(*map(training, targets), report=report, is_last=True)


def _velocity_loss(theta: Array, rollout: Rollout, points: tuple[Array, ...]) -> Array:
    *where, velocities = points
    rates = jax.vmap(rollout.network.replace(theta=theta).rates)(*where)
    return length((rates - velocities) * rollout.weights).mean()
