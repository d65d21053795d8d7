"""Conjugate normalisation (Nguyen Hoang Quoc Anh, 2024). docs/methods.md gives its stages."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.spatial import KDTree

from nullcline.backends.jax.adam import Trained, Training, train
from nullcline.backends.jax.threads import side_by_side
from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.data.dataset import Data
from nullcline.families.neural import Neural
from nullcline.families.neural.networks import refine_network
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
from nullcline.families.training.straightening import Transform, straighten, straighten_under_noise
from nullcline.inference.first_nodes import carry_over
from nullcline.inference.optimize.spread import spread_out_rows
from nullcline.models.base import Model
from nullcline.progress import Progress, within
from nullcline.shapes import Float, Int, PerState, PointStates, RowMask, States
from nullcline.time_limit import share_of_time

# Of the time for the first three stages, under a time limit.
_STRAIGHTENING_SHARE = 0.4
# Points between the rows: those to choose from in each interval, and those chosen for each row.
_PLACES, _BETWEEN_SHARE = 7, 0.5


class Velocities(NamedTuple):
    """What the last network is fitted to."""

    at: Points
    rates: PointStates


class PulledBack(NamedTuple):
    """What the first three stages give."""

    # At each row of the data, or NaN.
    images: States
    velocities: Velocities
    # From fields that did not see the held-out rows.
    trial_velocities: Velocities


class _Task(NamedTuple):
    """A field to fit, to the images of some rows of the data."""

    transform: Transform
    data: Data
    rows: RowMask
    # The networks that it gives velocities to.
    is_trial: bool
    is_final: bool


class _Sites(NamedTuple):
    """Points along the runs, and the full rows on either side of each."""

    at: Points
    rows: Int[np.ndarray, "points 2"]


def pull_back(
    units: Units,
    method: Conjugate,
    data: Data,
    held: RowMask,
    rng: np.random.Generator,
    progress: Progress,
) -> PulledBack:
    """Stages 1 to 3: straighten each run, fit a field to it there, and pull that field back."""
    small, shown = Neural(time=units.model.sees_time), data.blank(held)
    report = within(progress, "Straightening", 0, 0.15)
    with share_of_time(_STRAIGHTENING_SHARE):
        if method.conditioning or method.shooting:
            plain = small.trained(data.keep(~held), "additive", rng, 1.0)
            smoothed = refine_network(carry_over(plain, data))
        if method.conditioning:
            transforms = straighten_under_noise(units, method, smoothed, rng, report)
        else:
            transforms = straighten(units, method, data, rng, report)
    # A transform bends the whole space, so the images of other runs obey the same field. One run
    # alone cannot give the velocity at its first samples, where it moves fastest.
    neighbours = transforms if method.shooting else []
    tasks = _tasks(shown, data, transforms, neighbours)
    runs = [transformed(each.data.keep(each.rows), each.transform) for each in tasks]
    report = within(progress, "Fitting the straightened runs", 0.25, 0.5)
    fields: Iterable[Model]
    if method.shooting:
        starts = [plain if each.is_trial else smoothed for each in tasks]
        fields = side_by_side(
            lambda pair: field_by_shooting(small, *pair), zip(starts, runs, strict=True)
        )
    else:
        fields = fields_by_adam(small, method, runs, rng, report)
    sites = _sites(data, between=method.shooting)
    images = np.full(data.measured.shape, np.nan)
    rates = np.full((len(runs), *sites.at.states.shape), np.nan)
    for index, (task, field) in enumerate(zip(tasks, fields, strict=True)):
        report(index / len(runs) if method.shooting else 1)
        own = task.transform
        images[own.rows] = own(data.measured[own.rows])[0]
        saw = (task.rows & task.data.seen.all(axis=1))[sites.rows].all(axis=1)
        rates[index, saw] = _pulled(field, own, sites.at.take(saw))
    final, trial = [each.is_final for each in tasks], [each.is_trial for each in tasks]
    return PulledBack(images, _median(sites.at, rates[final]), _median(sites.at, rates[trial]))


def _tasks(
    shown: Data, data: Data, transforms: list[Transform], neighbours: list[Transform]
) -> list[_Task]:
    """A transform has two fields if any held-out rows are among those that its field is to see."""
    trials, finals = [], []
    for each in transforms:
        rows = rows_near(data, each, neighbours)
        sees_held = bool((data.seen & ~shown.seen)[rows].any())
        if sees_held:
            finals.append(_Task(each, data, rows, is_trial=False, is_final=True))
        if shown.seen[each.rows].all(axis=1).sum() > 1:
            rows = rows_near(shown, each, neighbours) if sees_held else rows
            trials.append(_Task(each, shown, rows, is_trial=True, is_final=not sees_held))
    return trials + finals


def _sites(data: Data, between: bool) -> _Sites:
    """The full rows and, if asked, points on the lines between them, wherever the rows leave the
    widest gaps. A fast start has a row or two, which leave the last network free on its way."""
    full = np.flatnonzero(data.seen.all(axis=1))
    rows = Points(data.times, data.measured, data.inputs)
    later = np.repeat(full[np.isin(full - 1, full) & (data.intervals[full] > 0)], _PLACES)
    if not (between and len(later)):
        return _Sites(rows.take(full), np.column_stack([full, full]))
    shares = np.resize(np.linspace(0, 1, _PLACES + 2)[1:-1], len(later))
    begin, end = rows.take(later - 1), rows.take(later)
    begin, end = (
        each._replace(inputs=inputs[later])
        for each, inputs in zip((begin, end), data.input_ends, strict=True)
    )
    lines = Points(*(a + (shares * (b - a).T).T for a, b in zip(begin, end, strict=True)))
    gaps = KDTree(data.measured[full] / data.scales).query(lines.states / data.scales)[0]
    chosen = spread_out_rows(lines.states / data.scales, int(_BETWEEN_SHARE * len(full)), gaps)
    at = Points(*map(np.concatenate, zip(rows.take(full), lines.take(chosen), strict=True)))
    return _Sites(at, np.column_stack([np.r_[full, later[chosen] - 1], np.r_[full, later[chosen]]]))


def _pulled(field: Model, transform: Transform, at: Points) -> PointStates:
    """(∂h/∂x)⁻¹ g(h(x))."""
    bent, jacobians = transform(at.states)
    pushed = Kernel(field).rates(at._replace(states=bent))
    return (np.linalg.pinv(jacobians) @ pushed[:, :, None])[:, :, 0]


def _median(at: Points, rates: Float[np.ndarray, "fields points states"]) -> Velocities:
    """Of all the fields that saw a point's rows; each errs in its own way."""
    medians = np.ma.median(np.ma.masked_invalid(rates), axis=0).filled(np.nan)
    known = np.isfinite(medians).all(axis=1)
    return Velocities(at.take(known), medians[known])


def train_on_velocities(
    units: Units,
    weights: PerState,
    method: Conjugate,
    targets: Sequence[Velocities],
    seed: int,
    report: Callable[[float], None],
) -> list[Trained]:
    """The last network, for each set of velocities. It needs no solver."""

    def training(velocities: Velocities) -> Training:
        at, size = velocities.at, units.model.size[: len(weights)]
        states = (at.states - units.model.centre[: len(weights)]) / size
        where = (at.times - units.origin) / units.time, states, units.inputs(at.inputs)
        return Training(
            _velocity_loss,
            units.model.theta,
            Rollout(units.network, weights, method, 1),
            (*where, velocities.rates * units.time / size),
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
