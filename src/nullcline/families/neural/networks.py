"""Fitting a network."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nullcline.choices import Hamiltonian, Map, Networks, Neural, Stable
from nullcline.data.dataset import Data, half_range
from nullcline.fitting.engine.estimate import NOISE_FLOOR, Estimate
from nullcline.fitting.engine.tuning import settle
from nullcline.fitting.learned.starts import loose_start, speeds
from nullcline.fitting.learned.structured import new_hamiltonian, new_stable, with_momenta_found
from nullcline.models.network import FlowMap, Network, ScaledNetwork
from nullcline.models.perceptron import Perceptron

# Entries, at which a step takes a tenth of a second.
_LARGE_JACOBIAN = 200_000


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
    sizes = (seen.shape[1], *choice.layers(len(names.states)), len(names.states))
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


def network_title(choice: Networks) -> str:
    titles = {Map: "a flow map", Hamiltonian: "a Hamiltonian network", Stable: "a stable network"}
    return titles.get(type(choice), "a network")


def fit_network(
    choice: Networks, data: Data, noise: str, rng: np.random.Generator, sharpness: float = 1.0
) -> Estimate:
    if isinstance(choice, Neural | Map):
        return _trained(new_network(choice, loose_start(data, noise), rng, sharpness))
    if isinstance(choice, Stable):
        return _trained(new_stable(choice, data, noise, rng, sharpness))
    first = new_hamiltonian(choice, data, noise, rng, sharpness)
    return _trained(first) if choice.momenta else refine_network(with_momenta_found(first))


def _trained(estimate: Estimate) -> Estimate:
    # The priors wait until the network has found some shape, or they would flatten it for good.
    estimate = settle(estimate, rounds=2)
    # Tightening before the noise has settled stalls on clean data.
    patience = _patience(estimate, creep=1.0)
    estimate = settle(estimate, iterations=10, priors=True, independent=True, **patience)
    # A fit that is exact already would be tested no better; the last one refines it.
    exact = np.all(estimate.sigma <= NOISE_FLOOR * estimate.column_scales)
    return estimate if exact else refine_network(estimate)


def refine_network(estimate: Estimate) -> Estimate:
    patience = _patience(estimate, creep=max(1.0, 0.01 * estimate.data.seen.sum()))
    return settle(estimate, iterations=8, priors=True, looseness=True, growth=True, **patience)


def is_large(estimate: Estimate) -> bool:
    return estimate.nodes.size * len(estimate.free) > _LARGE_JACOBIAN


def _patience(estimate: Estimate, creep: float) -> dict[str, Any]:
    """A network can go on improving long after it matters, which only a small fit can afford."""
    if is_large(estimate):
        return {
            "rounds": 8,
            "creep": 0.02 * estimate.data.seen.sum(),
            "steady": 0.7,
            "enough": 2e-4,
        }
    return {"rounds": 10, "creep": creep}
