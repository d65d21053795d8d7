"""From an estimate to a generator whose units suit float32, and back."""

import numpy as np

from nullcline.backends.jax.generator import Generator
from nullcline.families.stochastic.diffusion import offered_powers
from nullcline.inference.estimate import Estimate
from nullcline.models.network import ScaledNetwork
from nullcline.models.noisy import POWERS, Noisy

# A power's share of the variance at first. At zero it would have no gradient.
_FIRST_SHARE = 0.05
# Added to the generator's metric, so that what the data hardly determine moves slowly. The inner
# layers need more, since their effect is far from linear.
_DAMPING, _INNER_DAMPING = 1e-3, 1e-2


def drift_of(estimate: Estimate) -> tuple[Noisy, ScaledNetwork]:
    """The model of an estimate that `linear_start` began, and its drift."""
    model = estimate.model
    assert isinstance(model, Noisy)
    network = model.drift
    assert isinstance(network, ScaledNetwork)
    return model, network


def generator_of(start: Estimate, spacing: float) -> Generator:
    """The start's model and sensors, in units of the network's sizes and of this interval."""
    model, network = drift_of(start)
    states = len(model.states)
    centre, size = network.centre[:states], network.size[:states]
    scaled = network.replace(
        centre=np.zeros_like(network.centre),
        size=np.ones_like(network.size),
        speed=network.speed * spacing / size,
        timed=False,
    )
    reach, offered = np.abs(centre) + size, offered_powers(start)
    units = model.units * reach[:, None] ** np.arange(POWERS) * spacing / size[:, None] ** 2
    shares = offered * np.maximum(model.shares, _FIRST_SHARE)
    weights = np.r_[network.theta, np.sqrt(shares).ravel(), np.ones(states)]
    damping = np.full(len(weights), _DAMPING)
    damping[np.flatnonzero(network.rate_of_weight < 0)] = _INNER_DAMPING
    return Generator(
        weights,
        Noisy.of(scaled, units, shares),
        sensor_unit=start.sigma / size,
        offset=centre / reach,
        stretch=size / reach,
        free=np.r_[np.ones(len(network.theta)), offered.ravel(), np.ones(states)],
        damping=damping,
    )


def estimate_of(generator: Generator, start: Estimate) -> Estimate:
    """The start from which the generator came, with the weights and sensors that it now has."""
    weights = np.asarray(generator.weights, float)
    drift, roots, sensors = np.split(weights, generator.ends)
    sigma = np.maximum(start.sigma * np.abs(sensors), start.observation.floor)
    return start.with_theta(np.r_[drift, roots**2]).with_observation(sigma=sigma)
