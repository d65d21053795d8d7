"""Fitting a stable network."""

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.neural.networks import NOISE_RATIO, train_network
from nullcline.families.stable import Stable
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import loose_start, speeds
from nullcline.models.stable import StableNetwork

# The network gives a matrix, in which a nearly straight unit would add little to the constant.
_LEAST_SHARPNESS = 2.5


def train_stable(
    family: Stable, data: Data, noise: str, rng: np.random.Generator, sharpness: float
) -> Estimate:
    """From a round bowl and mild damping, about the place where the runs end."""
    start, size, names = loose_start(data, noise), len(data.scales), data.roles.outputs
    ends = np.concatenate([start.nodes[run][(run.stop - run.start) // 2 :] for run in data.runs])
    given = dict(family.equilibrium or {})
    rest = [given.get(*each) for each in zip(names, ends.mean(axis=0), strict=True)]
    model = StableNetwork(
        np.zeros(0),
        names,
        names,
        (),
        base=np.zeros(0),
        size=data.scales,
        speed=np.sqrt(np.mean((speeds(data, start.nodes) / data.scales) ** 2)),
        layers=family.layers(size),
        activation=family.activation,
    )
    ridges = model.ridges.draw(rng, 2 * sharpness)
    # Their heights are squared, so at zero they would have no slope.
    ridges[-model.ridges.sizes[1] - 1 :] = 0.1
    identity, weights = np.eye(size).ravel(), model.net.draw(rng, max(sharpness, _LEAST_SHARPNESS))
    base = np.r_[np.zeros(size), identity, ridges, 0.3 * identity, weights]
    model = model.replace(theta=np.pad(rest, (0, len(base) - size)).astype(float), base=base)
    free = np.ones(len(base), dtype=bool)
    free[:size] = [name not in given for name in names]
    precision = np.where(model.prior_groups >= 0, 1.0, 0.0)
    estimate = start.with_model(model).with_parameters(free=free, precision=precision)
    return train_network(estimate.with_observation(most_ratio=NOISE_RATIO))
