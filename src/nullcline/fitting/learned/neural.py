"""Fitting a network."""

import numpy as np

from nullcline.choices import Neural
from nullcline.data.dataset import half_range
from nullcline.errors import NullclineError
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.tuning import settle
from nullcline.fitting.learned.starts import speeds
from nullcline.models.network import Network
from nullcline.models.perceptron import Perceptron

MOST_WEIGHTS = 4000


def new_network(
    choice: Neural, start: Estimate, rng: np.random.Generator, sharpness: float = 1.0
) -> Estimate:
    """A near-zero field, scaled to the start's nodes."""
    data, names = start.data, start.model
    seen = np.column_stack([start.nodes, data.inputs, *[data.times] * choice.time])
    sizes = (seen.shape[1], *[choice.width] * choice.depth, len(names.states))
    net = Perceptron(sizes, choice.activation)
    if len(net) > MOST_WEIGHTS:
        raise NullclineError(
            f"This network has {len(net):,} weights, and Gauss-Newton takes at most "
            f"{MOST_WEIGHTS:,}. Use a smaller width or depth, or fewer states."
        )
    model = Network(
        np.r_[np.zeros(len(names.states) * (sizes[0] + 1)), net.draw(rng, sharpness)],
        names.states,
        names.outputs,
        names.inputs,
        centre=(seen.min(axis=0) + seen.max(axis=0)) / 2,
        size=half_range(seen),
        speed=speeds(data, start.nodes),
        net=net,
        timed=choice.time,
    )
    # A column that the linear term fits exactly would otherwise bend the others' paths to suit it.
    return start.with_model(model).but(
        precision=np.full(len(model.theta), sharpness**-2), contrast=10.0
    )


def fit_network(
    choice: Neural, start: Estimate, rng: np.random.Generator, sharpness: float
) -> Estimate:
    # The priors wait until the network has found some shape, or they would flatten it for good.
    estimate = settle(new_network(choice, start, rng, sharpness), rounds=2)
    # Tightening before the noise has settled stalls on clean data.
    estimate = settle(estimate, rounds=10, iterations=10, priors=True, independent=True, creep=1.0)
    return refine_network(estimate)


def refine_network(estimate: Estimate) -> Estimate:
    creep = max(1.0, 0.01 * estimate.data.seen.sum())
    return settle(
        estimate, rounds=10, iterations=8, priors=True, looseness=True, growth=True, creep=creep
    )
