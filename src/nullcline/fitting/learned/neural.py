"""Fitting a network."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nullcline.choices import Map, Neural
from nullcline.data.dataset import half_range
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.tuning import settle
from nullcline.fitting.learned.starts import speeds
from nullcline.models.network import FlowMap, Network, ScaledNetwork
from nullcline.models.perceptron import Perceptron


def new_network(
    choice: Neural | Map, start: Estimate, rng: np.random.Generator, sharpness: float = 1.0
) -> Estimate:
    """A near-zero field, scaled to the start's nodes."""
    data, names = start.data, start.model
    kind: Callable[..., ScaledNetwork]
    if isinstance(choice, Map):
        seen = np.column_stack([start.nodes, data.inputs, data.inputs])
        kind = partial(FlowMap, step=choice.step or data.spacing)
    else:
        seen = np.column_stack([start.nodes, data.inputs, *[data.times] * choice.time])
        kind = partial(Network, timed=choice.time)
    sizes = (seen.shape[1], *[choice.width] * choice.depth, len(names.states))
    net = Perceptron(sizes, choice.activation)
    model = kind(
        np.r_[np.zeros(len(names.states) * (sizes[0] + 1)), net.draw(rng, sharpness)],
        names.states,
        names.outputs,
        names.inputs,
        centre=(seen.min(axis=0) + seen.max(axis=0)) / 2,
        size=half_range(seen),
        speed=speeds(data, start.nodes),
        net=net,
    )
    # A column that the linear term fits exactly would otherwise bend the others' paths to suit it.
    return start.with_model(model).but(
        precision=np.full(len(model.theta), sharpness**-2), contrast=10.0
    )


def network_title(choice: Neural | Map) -> str:
    return "a flow map" if isinstance(choice, Map) else "a network"


def fit_network(
    choice: Neural | Map, start: Estimate, rng: np.random.Generator, sharpness: float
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
