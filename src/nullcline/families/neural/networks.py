"""Fitting a network by shooting."""

from typing import Any

import numpy as np

from nullcline.data.dataset import half_range
from nullcline.families.learned.trials import is_large
from nullcline.families.neural import Unstructured
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import midrange, speeds
from nullcline.inference.hyperparameters import refine
from nullcline.models.network import ScaledNetwork
from nullcline.models.perceptron import Perceptron

# The most by which one column's noise may exceed another's. A column that the linear term fits
# exactly would otherwise bend the others' paths to suit it.
NOISE_RATIO = 10.0


def new_network(
    family: Unstructured, start: Estimate, rng: np.random.Generator, sharpness: float = 1.0
) -> Estimate:
    """A near-zero field, scaled to the start's nodes."""
    data, names, size = start.data, start.model, len(start.scales)
    seen = np.column_stack([start.nodes, *family.features(data)])
    net = Perceptron((seen.shape[1], *family.layers(size), size), family.activation)
    model = family.build(
        data,
        theta=np.r_[np.zeros(size * (seen.shape[1] + 1)), net.draw(rng, sharpness)],
        states=names.states,
        outputs=names.outputs,
        inputs=names.inputs,
        centre=midrange(seen),
        size=half_range(seen),
        speed=speeds(data, start.nodes),
        net=net,
    )
    estimate = start.with_model(model).with_observation(most_ratio=NOISE_RATIO)
    return estimate.with_parameters(precision=np.full(len(model.theta), sharpness**-2))


def network_of(estimate: Estimate) -> ScaledNetwork:
    """The model of an estimate that `new_network` began."""
    assert isinstance(estimate.model, ScaledNetwork)
    return estimate.model


def train_network(estimate: Estimate) -> Estimate:
    """From a new network to a fit that can be tested."""
    # The priors wait until the network has found some shape, or they would flatten it for good.
    estimate = refine(estimate, rounds=2)
    # Tightening before the noise is known stalls on clean data.
    patience = _patience(estimate, least_gain=1.0)
    estimate = refine(estimate, iterations=10, priors=True, independent=True, **patience)
    # A fit that is exact already would be tested no better; the last one refines it.
    exact = np.all(estimate.sigma <= estimate.observation.floor)
    return estimate if exact else refine_network(estimate)


def refine_network(estimate: Estimate) -> Estimate:
    """With every hyperparameter set by the evidence."""
    patience = _patience(estimate, least_gain=max(1.0, 0.01 * estimate.data.seen.sum()))
    return refine(estimate, iterations=8, priors=True, process_noise=True, growth=True, **patience)


def _patience(estimate: Estimate, least_gain: float) -> dict[str, Any]:
    """A network can go on improving long after it matters, which only a small fit can afford."""
    if is_large(estimate):
        least_gain = 0.02 * estimate.data.seen.sum()
        return {"rounds": 8, "least_gain": least_gain, "steady": 0.7, "enough": 2e-4}
    return {"rounds": 10, "least_gain": least_gain}
