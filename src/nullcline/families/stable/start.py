"""Fitting a network that comes to rest."""

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.neural.networks import NOISE_RATIO, train_network
from nullcline.families.stable import Stable
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import loose_start, speeds


def train_resting(
    family: Stable, data: Data, noise: str, rng: np.random.Generator, sharpness: float
) -> Estimate:
    """From its first weights, about the place where the runs end."""
    start, size, names = loose_start(data, noise), len(data.scales), data.roles.outputs
    ends = np.concatenate([start.nodes[run][(run.stop - run.start) // 2 :] for run in data.runs])
    given = dict(family.equilibrium or {})
    rest = [given.get(*each) for each in zip(names, ends.mean(axis=0), strict=True)]
    model = family.model_class(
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
    base = np.r_[np.zeros(size), model.first_weights(rng, sharpness)]
    model = model.replace(theta=np.pad(rest, (0, len(base) - size)).astype(float), base=base)
    free = np.ones(len(base), dtype=bool)
    free[:size] = [name not in given for name in names]
    precision = np.where(model.prior_groups >= 0, 1.0, 0.0)
    estimate = start.with_model(model).with_parameters(free=free, precision=precision)
    return train_network(estimate.with_observation(most_ratio=NOISE_RATIO))
