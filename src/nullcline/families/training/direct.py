"""The one-step and multi-step losses."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import numpy as np
from jax import Array

from nullcline.backends.jax.adam import Trained, Training, train
from nullcline.data.dataset import Data
from nullcline.families.training import USUAL_STEPS, Adam
from nullcline.families.training.rates import most_haste, network_rates
from nullcline.families.training.rollouts import Rollout, Stretch, Units, rollout_loss, spans_of
from nullcline.pipeline.sampling import rare_rows
from nullcline.shapes import Int, PerState, Theta
from nullcline.time_limit import deadline

# Rows that a step of Adam sees; with more, it draws a minibatch.
BATCH_ROWS = 256
# Stretches in a minibatch, however long they are, or its gradient would be mostly noise.
_LEAST_BATCH = 8
# A field that needs more is too stiff for rk4, and each doubling trains it again.
_MOST_SUBSTEPS = 32
# Of the other stretches' weight: what rare ones get together. The network would learn the noise of
# one that is repeated without limit.
_RARE_SHARE, _MOST_REPEATS = 0.25, 100


def train_on_rollouts(
    units: Units,
    weights: PerState,
    method: Adam,
    parts: Sequence[Data],
    seed: int,
    report: Callable[[float], None],
) -> list[Trained]:
    """The weights after training on each part of the data, from the same start."""
    spans = [spans_of(part, method.steps_ahead) for part in parts]
    rows = max(int(np.ptp(each, axis=1).max()) for each in spans)
    batch, most = max(BATCH_ROWS // rows, _LEAST_BATCH), max(map(len, spans))
    substeps = substeps_for(units, units.stretches(parts[-1], spans[-1]))
    if most <= batch:
        # Empty stretches give all the parts one shape, which is compiled once.
        spans = [np.pad(each, ((0, most - len(each)), (0, 0))) for each in spans]
    else:
        spans = [favouring_rare(*each) for each in zip(parts, spans, strict=True)]
    stretches = [units.stretches(*each, rows + 1) for each in zip(parts, spans, strict=True)]
    rollout = Rollout(units.network, weights, method, substeps)
    thetas = [units.model.theta] * len(parts)
    haste = most_haste(units.model.net) if most <= batch and method.rate is None else 1.0
    # These leave an error no larger than all the steps do without haste.
    steps = method.steps or int(round(USUAL_STEPS / haste**0.4, -2))
    rates = network_rates(units.model, method.rate, haste)
    while True:
        trained = train(
            *(
                Training(rollout_loss, theta, rollout, each, steps, rates, batch, seed=seed)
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


def favouring_rare(
    data: Data, spans: Int[np.ndarray, "stretches 2"]
) -> Int[np.ndarray, "repeated 2"]:
    """With those in rare regions repeated, or a minibatch would seldom hold one."""
    before = np.r_[0, np.cumsum(rare_rows(data, int(_RARE_SHARE * len(data))))]
    is_rare = before[spans[:, 1] + 1] > before[spans[:, 0]]
    repeats = np.clip(int(_RARE_SHARE * len(spans) / max(is_rare.sum(), 1)), 1, _MOST_REPEATS)
    return np.repeat(spans, np.where(is_rare, repeats, 1), axis=0)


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
            float(_loss_with(count, theta, rollout, sample))
            for count in (rollout.substeps, 4 * rollout.substeps)
        )
    return rollout.substeps < _MOST_SUBSTEPS and fine > 1.5 * coarse + 1e-3


@jax.jit
def _loss_with(substeps: int, theta: Array, rollout: Rollout, stretches: Stretch) -> Array:
    """Without a gradient, one program serves any count."""
    return rollout_loss(theta, replace(rollout, substeps=substeps), stretches)
