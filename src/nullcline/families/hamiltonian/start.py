"""First estimates for models that keep a physical structure."""

import re

import numpy as np

from nullcline.choices import Hamiltonian, Stable
from nullcline.data.dataset import Data, half_range
from nullcline.fitting.engine.estimate import TIGHT, Estimate
from nullcline.fitting.engine.tuning import settle, tightened
from nullcline.fitting.learned.hidden import Chains
from nullcline.fitting.learned.starts import loose_start, speeds
from nullcline.models.hamiltonian import HamiltonianNetwork
from nullcline.models.stable import StableNetwork

# The field is the slope of H, in which a nearly straight unit shows only as a constant.
_LEAST_SHARPNESS = 2.5


def new_hamiltonian(
    choice: Hamiltonian, data: Data, noise: str, rng: np.random.Generator, sharpness: float
) -> Estimate:
    """H starts near zero. Momenta that are not measured start as the rates of their positions."""
    sharpness = max(sharpness, _LEAST_SHARPNESS)
    outputs, count = data.roles.outputs, len(choice.positions)
    positions = tuple(map(outputs.index, choice.positions))
    if choice.momenta:
        start, momenta = loose_start(data, noise), tuple(map(outputs.index, choice.momenta))
        states = outputs
    else:
        start = Chains.of(data, count, None).start(data, noise)
        states = outputs + tuple(_momentum_name(name, data) for name in outputs)
        momenta = tuple(count + at for at in positions)
    seen = np.column_stack([start.nodes, data.inputs])
    centre, size = (seen.min(axis=0) + seen.max(axis=0)) / 2, half_range(seen)
    model = HamiltonianNetwork(
        np.zeros(0),
        states,
        outputs,
        data.roles.inputs,
        centre=centre,
        size=size,
        # Zero is often a point of symmetry, about which the quadratic has few terms.
        origin=np.where(
            (np.abs(centre) < size)
            | np.isin(np.arange(len(size)), range(len(outputs), len(states))),
            0.0,
            centre,
        ),
        unit=np.exp(np.log(speeds(data, start.nodes) * size[: 2 * count]).mean()),
        positions=positions,
        momenta=momenta,
        layers=choice.layers(2 * count),
        activation=choice.activation,
        separable=choice.separable,
        friction=choice.friction,
    )
    fixed = len(model.parameter_names) + len(model.products)
    theta = np.concatenate([np.zeros(fixed), *(net.draw(rng, sharpness) for _, net in model.parts)])
    free, precision = np.ones(len(theta), dtype=bool), np.full(len(theta), sharpness**-2)
    precision[:fixed] = 0.01 * (model.prior_groups[:fixed] >= 0)
    if not choice.momenta:
        # Loose nodes would shrink the momenta, and their defects with them, so at first p is q'.
        free[_kinetic(model)] = False
        one, other = model.products[_kinetic(model) - len(model.parameter_names)].T
        theta[_kinetic(model)] = (one == other) * size[one] ** 2 / model.unit
    return start.with_model(model.replace(theta=theta)).but(
        free=free, precision=precision, contrast=10.0
    )


def with_momenta_found(estimate: Estimate) -> Estimate:
    """Fit H on its first, random features, and tighten the nodes; then free all masses but one.

    Through loose nodes the force shows so faintly that the priors would flatten the features.
    """
    model = estimate.model
    assert isinstance(model, HamiltonianNetwork)
    ((_, net),) = model.parts
    features = np.zeros(len(model.theta), dtype=bool)
    features[-len(net) : -net.shapes[-1][1]] = True
    warm = settle(estimate.but(free=estimate.free & ~features), rounds=2, iterations=4)
    return tightened(warm, priors=False).but(
        free=np.arange(len(features)) != _kinetic(model)[0],
        looseness=TIGHT / 10,
        loosest=TIGHT,
        slack=np.ones(len(warm.slack)),
    )


def _kinetic(model: HamiltonianNetwork) -> np.ndarray:
    """Where the coefficients of products of momenta lie in theta."""
    both = np.isin(model.products, model.momenta).all(axis=1)
    return len(model.parameter_names) + np.flatnonzero(both)


def _momentum_name(position: str, data: Data) -> str:
    roles = data.roles
    name = "p" + position[1:] if re.fullmatch(r"q\d*", position) else f"p_{position}"
    while name in (*roles.outputs, *roles.inputs, roles.time, roles.run):
        name += "_"
    return name


def new_stable(
    choice: Stable, data: Data, noise: str, rng: np.random.Generator, sharpness: float
) -> Estimate:
    """A round bowl and mild damping, about the place where the runs end."""
    start, size = loose_start(data, noise), len(data.scales)
    ends = np.concatenate([start.nodes[run][(run.stop - run.start) // 2 :] for run in data.runs])
    given = dict(choice.equilibrium or {})
    rest = [given.get(*each) for each in zip(data.roles.outputs, ends.mean(axis=0), strict=True)]
    model = StableNetwork(
        np.zeros(0),
        data.roles.outputs,
        data.roles.outputs,
        (),
        base=np.zeros(0),
        size=data.scales,
        pace=np.sqrt(np.mean((speeds(data, start.nodes) / data.scales) ** 2)),
        layers=choice.layers(size),
        activation=choice.activation,
    )
    ridges = model.ridges.draw(rng, 2 * sharpness)
    # Their heights are squared, so at zero they would have no slope.
    ridges[-model.ridges.sizes[1] - 1 :] = 0.1
    identity = np.eye(size).ravel()
    base = np.r_[
        np.zeros(size),
        identity,
        ridges,
        0.3 * identity,
        model.net.draw(rng, max(sharpness, _LEAST_SHARPNESS)),
    ]
    theta, free = np.pad(rest, (0, len(base) - size)).astype(float), np.ones(len(base), dtype=bool)
    free[:size] = [name not in given for name in model.states]
    return start.with_model(model.replace(theta=theta, base=base)).but(
        free=free, precision=1.0 * (model.prior_groups >= 0), contrast=10.0
    )
