"""Fitting a Hamiltonian network, with its momenta measured or hidden."""

import re

import numpy as np

from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data, half_range
from nullcline.families.hamiltonian import Hamiltonian
from nullcline.families.learned.chains import Chains
from nullcline.families.neural.networks import NOISE_RATIO, refine_network, train_network
from nullcline.inference.estimate import TIGHT, Estimate, ProcessNoise
from nullcline.inference.first_nodes import loose_start, midrange, speeds
from nullcline.inference.hyperparameters import refine, tightened
from nullcline.models.hamiltonian import HamiltonianNetwork

# The field is the slope of H, in which a nearly straight unit shows only as a constant.
_LEAST_SHARPNESS = 2.5


def train_hamiltonian(
    family: Hamiltonian, data: Data, noise: str, rng: np.random.Generator, sharpness: float
) -> Estimate:
    """H starts near zero. Momenta that are not measured start as the rates of their positions."""
    sharpness, count = max(sharpness, _LEAST_SHARPNESS), len(family.positions)
    if family.momenta:
        start = loose_start(data, noise)
    else:
        start = Chains.of(data, count, None).start(data, noise)
    model = _blank(family, start)
    fixed = len(model.parameter_names) + len(model.products)
    theta = np.concatenate([np.zeros(fixed), *(net.draw(rng, sharpness) for _, net in model.parts)])
    model = model.replace(theta=theta)
    precision = np.full(len(theta), sharpness**-2)
    precision[:fixed] = np.where(model.prior_groups[:fixed] >= 0, 0.01, 0.0)
    estimate = start.with_model(model).with_parameters(precision=precision)
    estimate = estimate.with_observation(most_ratio=NOISE_RATIO)
    if family.momenta:
        return train_network(estimate)
    return refine_network(_with_momenta_found(estimate, model))


def _blank(family: Hamiltonian, start: Estimate) -> HamiltonianNetwork:
    """Scaled to the start's nodes, with no parameters yet."""
    data, count = start.data, len(family.positions)
    outputs = states = data.roles.outputs
    positions, momenta = (
        tuple(map(outputs.index, each)) for each in (family.positions, family.momenta)
    )
    if not momenta:
        states += tuple(_momentum_name(name, data.roles) for name in outputs)
        momenta = tuple(count + at for at in positions)
    seen = np.column_stack([start.nodes, data.inputs])
    centre, size = midrange(seen), half_range(seen)
    hidden = np.isin(np.arange(len(size)), range(len(outputs), len(states)))
    return HamiltonianNetwork(
        np.zeros(0),
        states,
        outputs,
        data.roles.inputs,
        centre=centre,
        size=size,
        # Zero is often a point of symmetry, about which the quadratic has few terms.
        origin=np.where((np.abs(centre) < size) | hidden, 0.0, centre),
        unit=np.exp(np.log(speeds(data, start.nodes) * size[: 2 * count]).mean()),
        positions=positions,
        momenta=momenta,
        layers=family.layers(2 * count),
        activation=family.activation,
        separable=family.separable,
        friction=family.friction,
    )


def _with_momenta_found(estimate: Estimate, model: HamiltonianNetwork) -> Estimate:
    """Fit H on its first, random features, and tighten the nodes; then free all masses but one.

    Through loose nodes the force shows so faintly that the priors would flatten the features. They
    would also shrink the momenta, and their defects with them, so at first p is q'.
    """
    ((_, net),) = model.parts
    of_momenta = np.isin(model.products, model.momenta).all(axis=1)
    kinetic = len(model.parameter_names) + np.flatnonzero(of_momenta)
    one, other = model.products[of_momenta].T
    theta, free = model.theta.copy(), estimate.free.copy()
    theta[kinetic] = np.where(one == other, model.size[one] ** 2 / model.unit, 0.0)
    free[kinetic] = free[-len(net) : -net.shapes[-1][1]] = False
    warm = refine(estimate.with_theta(theta).with_parameters(free=free), rounds=2, iterations=4)
    tight = tightened(warm, priors=False).with_parameters(free=np.arange(len(free)) != kinetic[0])
    return tight.but(process=ProcessNoise(TIGHT / 10, np.ones(len(tight.scales)), ceiling=TIGHT))


def _momentum_name(position: str, roles: Roles) -> str:
    name = "p" + position[1:] if re.fullmatch(r"q\d*", position) else f"p_{position}"
    while name in (*roles.outputs, *roles.inputs, roles.time, roles.run):
        name += "_"
    return name
