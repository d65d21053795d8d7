"""The one-step and multi-step losses."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import numpy as np

from nullcline.backends.jax.adam import Trained, Training, train
from nullcline.data.dataset import Data
from nullcline.families.training import Adam
from nullcline.families.training.rates import network_rates
from nullcline.families.training.rollouts import Rollout, Stretch, Units, rollout_loss, spans_of
from nullcline.shapes import PerState, Theta
from nullcline.time_limit import deadline

# Rows that a step of Adam sees; with more, it draws a minibatch.
BATCH_ROWS = 256
# Stretches in a minibatch, however long they are, or its gradient would be mostly noise.
_LEAST_BATCH = 8
# A field that needs more is too stiff for rk4, and each doubling trains it again.
_MOST_SUBSTEPS = 32


def train_on_rollouts(
    units: Units,
    weights: PerState,
    method: Adam,
    parts: Sequence[Data],
    seed: int,
    report: Callable[[float], None],
) -> list[Trained]:
    """The weights after training on each part of the data, from the same start."""
    stretches = [units.stretches(part, spans_of(part, method.steps_ahead)) for part in parts]
    rollout = Rollout(units.network, weights, method, substeps_for(units, stretches[-1]))
    thetas = [units.model.theta] * len(parts)
    rates = network_rates(units.model, method.rate)
    while True:
        trained = train(
            *(
                Training(
                    rollout_loss,
                    theta,
                    rollout,
                    each,
                    method.steps,
                    rates,
                    batch=max(BATCH_ROWS // (each.times.shape[1] - 1), _LEAST_BATCH),
                    seed=seed,
                )
                for theta, each in zip(thetas, stretches, strict=True)
            ),
            report=report,
            is_last=True,
        )
        thetas = [each.theta for each in trained]
        # Training that was cut short has no time for a second round, nor for the test of one.
        if deadline().reached or not _leans_on_the_solver(rollout, thetas[-1], stretches[-1]):
            return trained
        rollout = replace(rollout, substeps=2 * rollout.substeps)


def substeps_for(units: Units, stretches: Stretch) -> int:
    """Enough that a step seldom moves a state by more than half its size."""
    if units.model.interval:
        return int(np.round(stretches.lengths[:, 1:].max()))
    both = stretches.seen[:, 1:] * stretches.seen[:, :-1]
    moves = np.abs(np.diff(stretches.states, axis=1) * both).max(axis=2)
    longest = np.quantile(stretches.lengths[:, 1:], 0.99)
    return int(np.clip(np.ceil(max(2 * np.quantile(moves, 0.99), longest / 2)), 1, 8))


def _leans_on_the_solver(rollout: Rollout, theta: Theta, stretches: Stretch) -> bool:
    """Whether the field has absorbed the error of fixed steps, and so fails with finer ones.

    Euler's method is taken at its word: it would need hundreds of steps.
    """
    if rollout.network.interval or rollout.method.solver != "rk4":
        return False
    sample = jax.tree.map(lambda each: each[:: len(each) // BATCH_ROWS + 1], stretches)
    with jax.enable_x64(False):
        coarse, fine = (
            float(jax.jit(rollout_loss)(theta, replace(rollout, substeps=count), sample))
            for count in (rollout.substeps, 4 * rollout.substeps)
        )
    return rollout.substeps < _MOST_SUBSTEPS and fine > 1.5 * coarse + 1e-3
