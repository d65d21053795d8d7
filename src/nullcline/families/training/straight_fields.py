"""Stage 2 of conjugate normalisation: a vector field for each transformed run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jax import Array
from scipy.spatial import KDTree

from nullcline.backends.jax.adam import Training, train
from nullcline.data.dataset import Data
from nullcline.families.neural import Neural
from nullcline.families.neural.networks import network_of, new_network
from nullcline.families.training import USUAL_STEPS, Adam
from nullcline.families.training.direct import substeps_for
from nullcline.families.training.rates import SHARPNESS, network_rates
from nullcline.families.training.rollouts import Rollout, Stretch, Units, after_first
from nullcline.families.training.straightening import Transform
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.hyperparameters import refine
from nullcline.models.base import Model
from nullcline.shapes import RowMask

# The rows of other runs that help to fit the field of one.
_NEIGHBOUR_ROWS = 400


def field_by_shooting(family: Neural, plain: Estimate, runs: Data) -> Model:
    """The transforms are mild, so `plain`, a fit to the runs as they are, is a near start."""
    start = loose_start(runs, "additive")
    estimate = new_network(family, start, np.random.default_rng(0)).with_theta(plain.model.theta)
    estimate = estimate.with_parameters(precision=np.minimum(plain.parameters.precision, 1.0))
    learn = partial(refine, iterations=6, priors=True, independent=True, least_gain=1.0)
    # Nodes that stay loose follow the noise, but tightening before the noise is known stalls.
    return learn(learn(estimate, rounds=4), rounds=8, process_noise=True).model


def fields_by_adam(
    family: Neural,
    method: Adam,
    runs: list[Data],
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> list[Model]:
    """Each run alone, by the multi-step loss."""
    models = [
        network_of(new_network(family, loose_start(run, "additive"), rng, SHARPNESS))
        for run in runs
    ]
    units = [Units.of(model, run) for model, run in zip(models, runs, strict=True)]
    most = max(map(len, runs))
    stretches = jax.tree.map(
        lambda *each: np.concatenate(each),
        *(
            unit.stretches(run, np.array([[0, len(run) - 1]]), most)
            for unit, run in zip(units, runs, strict=True)
        ),
    )
    speeds = np.array([unit.network.speed for unit in units])
    rollout = Rollout(
        units[0].network, np.ones(speeds.shape[1]), method, substeps_for(units[0], stretches)
    )
    (trained,) = train(
        Training(
            _own_loss,
            np.array([model.theta for model in models]),
            rollout,
            (stretches, speeds),
            method.steps or USUAL_STEPS,
            network_rates(units[0].model, method.rate),
            apart=True,
        ),
        report=report,
    )
    return [model.replace(theta=theta) for model, theta in zip(models, trained.theta, strict=True)]


def transformed(data: Data, transform: Transform) -> Data:
    """The images of the measurements. A row with a blank has none."""
    return replace(data, measured=transform(data.measured)[0])


def _own_loss(theta: Array, rollout: Rollout, run: tuple[Stretch, Array]) -> Array:
    stretch, speed = run
    rollout = replace(rollout, network=rollout.network.replace(theta=theta, speed=speed))
    return rollout.distance(rollout.free_run(stretch), after_first(stretch))


def rows_near(data: Data, own: Transform, transforms: list[Transform]) -> RowMask:
    """The rows of its own run, and of those among `transforms` that pass nearest."""
    points = np.nan_to_num(data.filled() / data.scales)
    distances = [KDTree(points[each.rows]).query(points[own.rows])[0].mean() for each in transforms]
    kept = np.zeros(len(data), dtype=bool)
    for each in [own, *(transforms[index] for index in np.argsort(distances))]:
        rows = each.rows[data.seen[each.rows].all(axis=1)]
        if len(rows) and kept.sum() < _NEIGHBOUR_ROWS:
            kept[rows[0] : rows[-1] + 1] = True
    return kept
