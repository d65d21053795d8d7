"""Fitting a network by shooting."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nullcline.data.dataset import half_range
from nullcline.families.learned.trials import is_large
from nullcline.families.neural import Unstructured
from nullcline.inference.estimate import Estimate
from nullcline.inference.finer_steps import is_exact
from nullcline.inference.first_nodes import midrange, speeds
from nullcline.inference.hyperparameters import evidence_deviance, refine
from nullcline.limits import MOST_DENSE_WEIGHTS
from nullcline.models.held import Held, HeldPerceptron
from nullcline.models.network import ScaledNetwork
from nullcline.models.perceptron import Perceptron
from nullcline.shapes import Theta
from nullcline.time_limit import out_of_time

# The most by which one column's noise may exceed another's. A column that the linear term fits
# exactly would otherwise bend the others' paths to suit it.
NOISE_RATIO = 10.0
# Noise that has been found changes far less in a round than to this share.
_FALLING = 0.8
# Of the scale: with less noise than this, the priors can no longer move the weights.
_PRECISE = 1e-3
# A thousand times σ would undo the fit. Biases of this size put a bend anywhere in the box.
_HEATING, _WIDE_BIASES = 30.0, 3.0


def new_network(
    family: Unstructured,
    start: Estimate,
    rng: np.random.Generator,
    sharpness: float = 1.0,
    may_hold: bool = False,
) -> Estimate:
    """A near-zero field, scaled to the start's nodes. If it `may_hold` weights, it has no more to
    fit than dense steps afford."""
    data, names, size = start.data, start.model, len(start.scales)
    seen = np.column_stack([start.nodes, *family.features(data)])
    net = Perceptron((seen.shape[1], *family.layers(size), size), family.activation)
    linear, weights = np.zeros(size * (seen.shape[1] + 1)), net.draw(rng, sharpness)
    if may_hold and len(linear) + len(weights) > MOST_DENSE_WEIGHTS:
        held = Held.of(net.shapes, weights)
        net, weights = HeldPerceptron(net.sizes, net.activation, held=held), weights[held.fitted]
    model = family.build(
        data,
        theta=np.r_[linear, weights],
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


def train_network(new: Estimate) -> Estimate:
    """From a new network of any kind to a fit that can be tested."""
    # The priors wait until the network has found some shape, or they would flatten it for good.
    estimate = refine(new, rounds=2)
    # Tightening before the noise is known stalls on clean data.
    learn: Callable[..., Estimate] = partial(
        refine, iterations=10, priors=True, independent=True, **_patience(estimate, least_gain=1.0)
    )
    if is_large(estimate) or not _noise_is_falling(estimate):
        estimate = learn(estimate)
    else:
        estimate = learn(estimate, rounds=3, most_precision=_for_biases(estimate, 1.0))
        is_precise = _noise_is_falling(estimate) or np.all(estimate.observation.relative < _PRECISE)
        estimate = _annealed(estimate, new, learn) if is_precise else learn(estimate, rounds=7)
    # A fit that is exact already would be tested no better; the last one refines it.
    return estimate if is_exact(estimate) else refine_network(estimate)


def _noise_is_falling(estimate: Estimate) -> bool:
    """Whether what it takes for noise is still mostly its own error."""
    return len(estimate.history) > 1 and estimate.history[-1] < _FALLING * estimate.history[-2]


def _annealed(estimate: Estimate, new: Estimate, learn: Callable[..., Estimate]) -> Estimate:
    """Precise data soon outweigh the priors, and freeze whatever the network then does between the
    runs. So once it fits, σ is raised and falls again, while the priors remove what is needless.
    Before that, one that is stuck meets a rival, which begins from `new` with wide biases."""
    wide = _for_biases(estimate, _WIDE_BIASES)
    estimate = estimate.with_parameters(precision=np.minimum(estimate.parameters.precision, wide))
    estimate = learn(estimate, rounds=4, most_precision=wide)
    if not (is_exact(estimate) or out_of_time()) and _bends_at_centre(estimate):
        theta = np.where(np.isfinite(wide), _WIDE_BIASES, 1) * new.model.theta
        other = new.with_theta(theta).with_parameters(
            precision=np.minimum(new.parameters.precision, wide)
        )
        other = learn(refine(other, rounds=2), rounds=7, most_precision=wide)
        estimate = min(estimate, other, key=evidence_deviance)
    if out_of_time():
        return estimate
    heating = np.clip(_HEATING * _PRECISE / estimate.observation.relative.max(), 1, _HEATING)
    heated = estimate.with_observation(sigma=heating * estimate.sigma)
    return learn(heated, rounds=6, most_precision=wide)


def _for_biases(estimate: Estimate, size: float) -> Theta:
    """The greatest precision of each weight that leaves the first layer's biases this `size`.

    The evidence narrows them first, since the first shape is nearly odd. Every unit then bends at
    the centre, and makes up for it with huge weights and with inputs that it does not need.
    """
    return np.where(estimate.model.first_layer[1], size**-2, np.inf)


def _bends_at_centre(estimate: Estimate) -> bool:
    """Whether the first layer's biases are small beside its weights, which descent cannot mend."""
    weights, biases = (
        np.sum(estimate.model.theta[each] ** 2) for each in estimate.model.first_layer
    )
    return bool(biases < 0.5 * weights)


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
