"""Fitting a contractive network by an interior-point method, among the weights that contract."""

from dataclasses import dataclass, field, replace

import numpy as np

from nullcline.backends.native.mapping import evaluate
from nullcline.backends.native.programs import Function, program_of
from nullcline.data.dataset import Data
from nullcline.families.neural import Layers, Neural
from nullcline.families.neural.networks import (
    network_of,
    new_network,
    refine_network,
    train_network,
)
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.hyperparameters import evidence_deviance, refine
from nullcline.models.arrays import namespace
from nullcline.models.contractive import ContractiveNetwork
from nullcline.models.lyapunov import LEAST
from nullcline.models.priors import StatedPriors
from nullcline.shapes import Array, Float, Theta
from nullcline.time_limit import out_of_time

# About the share of the cost that is given up to stay clear of the edge. With the last from the
# start, fits of precise data jam against it; with the first to the end, it biases them.
_FIRST_WEIGHT, _LAST_WEIGHT = 0.03, 0.003
# Units that bend at the centre follow a growing slope only by cancelling, which the bound charges.
_WIDE_BIASES = 2.0
# The first damping, and the share of it that the units take.
_DAMPING, _FIRST_SHARE = 0.5, 0.1
# Of the metric and the multipliers. The barrier sets all but their common size.
_FAINT_PRECISION = 0.1
# A unit whose weights are smaller is straight across the data.
_FLAT = 0.05


@dataclass(frozen=True)
class Barrier(StatedPriors):
    """weight·log det(I + P/H), for the metric P and the margin H beyond the least.

    It is infinite where the network would need damping, and fades where it contracts fast.
    """

    model: ContractiveNetwork = field(kw_only=True)
    weight: float = field(kw_only=True)

    def penalty(self, theta: Theta) -> float:
        metric, margin, _ = _parts(self.model.replace(theta=theta))
        if not (np.isfinite(margin).all() and (values := np.linalg.eigvalsh(margin))[0] > 0):
            return np.inf
        return float(self.weight * (np.linalg.slogdet(margin + metric)[1] - np.log(values).sum()))

    def derivatives(self, theta: Theta, expected: bool = False) -> tuple[Theta, Theta]:
        (metric, margin, _), (by_metric, by_margin, _) = self._linearized(theta)
        gradient = np.tensordot(np.linalg.inv(margin + metric), by_margin + by_metric)
        gradient -= np.tensordot(np.linalg.inv(margin), by_margin)
        return self.weight * gradient / 2, np.zeros(len(theta))

    def coupling(self, theta: Theta) -> Float[np.ndarray, "theta theta"]:
        """Gauss-Newton's part, and that from the squares in the margin: the edge is curved."""
        (_, margin, shares), (_, by_margin, by_shares) = self._linearized(theta)
        values, vectors = np.linalg.eigh(margin)
        root = vectors / np.sqrt(values)
        whitened = np.einsum("ia,ijk,jb->abk", root, by_margin, root, optimize=True)
        rows = np.concatenate([whitened, np.sqrt(2) * root.T @ by_shares]).reshape(-1, len(theta))
        curvature, logs = rows.T @ rows, np.arange(-len(shares), 0)
        # A share's second derivative in its multiplier's logarithm is the share itself.
        curvature[logs, logs] += 2 * np.sum((shares @ root) ** 2, axis=1)
        return self.weight * curvature / 2

    def _linearized(self, theta: Theta) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The `_parts`, and their derivatives in theta."""
        program = program_of(Function(_stacked, ((1,),)), self.model.replace(theta=theta), "all")
        found, size = evaluate(program, np.zeros((1, 1))), len(self.model.states)
        values, slopes = (
            found.values.reshape(-1, size),
            found.by_theta.reshape(-1, size, len(theta)),
        )
        return np.split(values, [size, 2 * size]), np.split(slopes, [size, 2 * size])


def _parts(model: ContractiveNetwork) -> list[Float[Array, "_ states"]]:
    """The metric, the margin beyond the least, and the units' shares."""
    metric, margin, shares = model.bound()
    return [metric, margin - LEAST * metric, shares]


def _stacked(model: ContractiveNetwork, _: Array) -> Float[Array, "_ states"]:
    return namespace(model.theta).concatenate(_parts(model))


def train_contractive(
    family: Layers, data: Data, noise: str, rng: np.random.Generator, sharpness: float
) -> Estimate:
    """From mild damping toward the middle of the data, and random features."""
    neural = Neural(width=family.width, activation=family.activation)
    plain = new_network(neural, loose_start(data, noise), rng, sharpness)
    network, size = network_of(plain), len(data.scales)
    (weights, biases), width = network.first_layer, network.net.sizes[1]
    widths = np.where(biases, _WIDE_BIASES, 1.0)
    theta = widths * network.theta
    theta[: len(network.linear)] = -_DAMPING * np.eye(*network.linear.shapes[0]).ravel()
    balance = np.sqrt(4 * _FIRST_SHARE * _DAMPING / np.sum(theta[weights] ** 2))
    theta = np.r_[theta, np.zeros(size**2), np.full(width, np.log(balance))]
    model = ContractiveNetwork(**vars(network) | {"theta": theta})
    precision = np.full(len(theta), _FAINT_PRECISION)
    precision[: len(widths)] = plain.parameters.precision / widths**2
    cells = data.seen.sum() / size
    barrier = Barrier(model=model, weight=_FIRST_WEIGHT * cells)
    new = plain.with_model(model).with_parameters(precision=precision, stated=barrier)
    # The features are held at first, or the barrier and the priors would flatten them for good.
    held = refine(new.with_parameters(free=~np.logical_or(*model.first_layer)), rounds=3)
    trained = train_network(held.with_parameters(free=new.free))
    if out_of_time():
        return trained
    lower = replace(barrier, weight=_LAST_WEIGHT * cells)
    trained = refine_network(trained.with_parameters(stated=lower))
    if np.abs(trained.model.theta[model.first_layer[0]]).max() > _FLAT or out_of_time():
        return trained
    first = new.with_parameters(free=held.free, stated=lower)
    return min(trained, _revived(trained, first), key=evidence_deviance)


def _revived(flat: Estimate, first: Estimate) -> Estimate:
    """A fit whose units were all flattened, continued with the `first` ones in their place.

    Loose nodes hide a slight bend, which then loses to the barrier. Tight ones may show it.
    """
    model, theta = network_of(flat), first.model.theta.copy()
    width, linear = model.net.sizes[1], len(model.linear)
    for kept in (slice(linear), slice(linear + len(model.net), -width)):
        theta[kept] = model.theta[kept]
    # Smaller multipliers, since the margin may be less than it was at first.
    theta[-width:] -= 1
    if np.isinf(first.parameters.stated.penalty(theta)):
        return flat
    held = refine(flat.with_theta(theta).but(parameters=first.parameters), rounds=2)
    return refine_network(refine(held.with_parameters(free=flat.free), rounds=2))
