"""Learning a drift, as sparse terms or as a network, and the noise that drives each state."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from nullcline.choices import Filtering, Neural, Sparse
from nullcline.data.dataset import Data
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.learned.formulas import as_equations, with_named_terms
from nullcline.fitting.learned.hidden import Chains
from nullcline.fitting.learned.neural import new_network
from nullcline.fitting.learned.shelf import Shelf
from nullcline.fitting.learned.starts import loose_start
from nullcline.fitting.stochastic.likelihood import (
    Likelihood,
    begun,
    climb,
    climb_with_priors,
    recentred,
    refined,
)
from nullcline.inference.optimize.levenberg import promise
from nullcline.inference.optimize.subsets import Regression
from nullcline.language.printer import show
from nullcline.language.tree import Equation, Name, apply
from nullcline.models.equations import Equations
from nullcline.models.library import FewTerms, Library
from nullcline.models.network import Network
from nullcline.models.noisy import POWERS, Noisy, noise_coefficients, noise_term

_PASSES = 6
_PROPOSALS = 3
# Noise limits what a network can learn, so a small one is enough.
_UNITS_A_STATE = 8


@dataclass(frozen=True)
class _Trial:
    estimate: Estimate
    # The cost, plus the price of the terms.
    score: float


def first_estimate(data: Data, hidden: int, noise: str, method: Filtering) -> Estimate:
    start = Chains.of(data, hidden, None).start(data, noise) if hidden else loose_start(data, noise)
    return begun(start, method)


def learn_sparse(choice: Sparse, start: Estimate) -> Estimate:
    """As equations. One model holds the whole library, and what is chosen is what is free."""
    shelf = Shelf(choice, start, tuple(range(len(start.model.hidden))))
    whole = shelf.estimate(start, shelf.offered, np.zeros(len(shelf.offered)))
    linear, library = shelf.up_to(1), whole.model
    assert isinstance(library, Library)
    estimate = _with_noise(
        whole.with_theta(_with_values(shelf, whole, linear, _first(shelf, linear)))
    )

    def tried(near: Estimate, chosen: tuple[int, ...], values: np.ndarray) -> _Trial:
        free = near.free.copy()
        free[: -POWERS * len(near.scales)] = False
        free[shelf.places(chosen)] = free[shelf.constants(chosen)] = True
        field = FewTerms.within(
            library, {at: shelf.slots[at] for at in (*range(shelf.fixed), *chosen)}
        )
        model = near.model.replace(theta=_with_values(shelf, near, chosen, values), field=field)
        moved = near.but(model=model, free=free)
        fitted, cost = climb(moved, 20, tolerance=0.1)
        return _Trial(fitted, cost + shelf.price(chosen, fitted.model.theta[shelf.places(chosen)]))

    chosen = linear
    best = tried(estimate, chosen, estimate.model.theta[shelf.places(chosen)])
    best = replace(best, estimate=recentred(best.estimate))
    seen = {chosen}
    for _ in range(_PASSES):
        around = _with_best_noise(best.estimate)
        best = before = tried(around, chosen, around.model.theta[shelf.places(chosen)])
        for subset, values in _proposals(shelf, _with_field(before.estimate, library), chosen):
            if subset not in seen:
                seen.add(subset)
                if (trial := tried(before.estimate, subset, values)).score < best.score:
                    best, chosen = trial, subset
                    break
        if best is before:
            break
    return _as_equations(shelf, best.estimate, chosen)


def learn_network(choice: Neural, start: Estimate, rng: np.random.Generator) -> Estimate:
    choice = replace(choice, width=choice.width or min(_UNITS_A_STATE * len(start.scales), 24))
    estimate = new_network(choice, start, rng, sharpness=2.0)
    network = estimate.model
    assert isinstance(network, Network)
    seen = [start.nodes, start.data.inputs, *[start.data.times] * choice.time]
    features = np.pad(
        (np.column_stack(seen) - network.centre) / network.size, [(0, 0), (0, 1)], constant_values=1
    )
    theta = network.theta.copy()
    theta[: len(network.linear)] = (_regressed(start, features) / network.speed).T.ravel()
    weak = np.where(network.prior_groups >= 0, 0.3, 0.0)
    estimate = _with_noise(estimate.with_theta(theta).but(precision=weak))
    # The priors wait until the network has found some shape, or they would flatten it for good.
    estimate = recentred(climb(estimate, 25, tolerance=0.1)[0])
    return refined(climb_with_priors(_with_best_noise(estimate), rounds=6))


def _regressed(start: Estimate, features: np.ndarray) -> np.ndarray:
    """The rates of the nodes on these features. A measured state's start the interval, as Itô's
    do; with hidden states, whose nodes are smoothed, they stand at its middle."""
    moving = np.flatnonzero(start.data.intervals > 0)
    roots = np.sqrt(start.data.intervals[moving, None])
    design = features[moving - 1]
    if start.model.hidden:
        design = (design + features[moving]) / 2
    norms = np.linalg.norm(design, axis=0) + 1e-300
    changes = (start.nodes[moving] - start.nodes[moving - 1]) / roots
    return np.linalg.lstsq(design / norms * roots, changes)[0] / norms[:, None]


def _first(shelf: Shelf, linear: tuple[int, ...]) -> np.ndarray:
    start = shelf.start
    features = np.column_stack([start.nodes, start.data.inputs, np.ones(len(start.data))])
    found, slots = _regressed(start, features), [shelf.slots[at] for at in linear]
    values = [found[term.factors[0][0] if term.factors else -1, state] for state, term in slots]
    return np.array(values) / shelf.units[list(linear)]


def _with_values(
    shelf: Shelf, near: Estimate, chosen: tuple[int, ...], values: np.ndarray
) -> np.ndarray:
    theta = near.model.theta.copy()
    theta[shelf.places(shelf.offered)] = 0
    theta[shelf.places(chosen)] = values
    return theta


def _with_field(estimate: Estimate, field: Library) -> Estimate:
    return estimate.but(model=estimate.model.replace(field=field))


def _with_noise(estimate: Estimate) -> Estimate:
    """Each state is driven by a constant noise, at first as large as its jumps."""
    data, nodes = estimate.data, estimate.nodes
    moving = np.flatnonzero(data.intervals > 0)
    jumps = np.mean((nodes[moving] - nodes[moving - 1]) ** 2 / data.intervals[moving, None], axis=0)
    sizes = np.column_stack(
        [np.ones(len(jumps)), np.abs(nodes).mean(axis=0), np.mean(nodes**2, axis=0)]
    )
    constant = np.tile(np.arange(POWERS) == 0, (len(jumps), 1))
    return estimate.but(
        model=Noisy.of(estimate.model, jumps[:, None] / sizes, 1.0 * constant),
        free=np.r_[estimate.free, constant.ravel()],
        precision=np.pad(estimate.precision, (0, constant.size)),
    )


def _with_best_noise(estimate: Estimate) -> Estimate:
    """Let each state's noise depend on it, where that earns its price."""
    size, price = len(estimate.scales), np.log(estimate.data.seen.sum())
    places = len(estimate.free) - POWERS * size + np.arange(POWERS * size).reshape(size, POWERS)
    offered = np.ones((size, POWERS), dtype=bool)
    offered[:, 1] = estimate.nodes.min(axis=0) > -0.05 * estimate.nodes.max(axis=0)

    def tried(near: Estimate, used: np.ndarray) -> _Trial:
        free, theta = near.free.copy(), near.model.theta.copy()
        free[places], kept = used, (theta[places] + 1e-9) * used
        theta[places] = kept * (theta[places].sum(axis=1) / (kept.sum(axis=1) + 1e-300))[:, None]
        fitted, cost = climb(near.with_theta(theta).but(free=free), 15, tolerance=0.1)
        return _Trial(fitted, cost + price * used.sum() + 4 * used[:, 1:].sum())

    plain = tried(estimate, estimate.free[places])
    wider = plain.estimate.free.copy()
    wider[places] = offered
    local = Likelihood(estimate).local(plain.estimate.but(free=wider))
    if not local.finite or promise(local.quadratic()) < 4:
        return plain.estimate
    rich = tried(plain.estimate, offered)
    best, counts = rich, range(1, POWERS)
    for state in range(size):
        around = best.estimate
        for powers in (p for n in counts for p in combinations(np.flatnonzero(offered[state]), n)):
            used = around.free[places]
            used[state] = np.isin(np.arange(POWERS), powers)
            best = min(best, tried(around, used), key=lambda trial: trial.score)
    return min(plain, best, key=lambda trial: trial.score).estimate


def _proposals(
    shelf: Shelf, around: Estimate, chosen: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Near a fit, the likelihood is a linear regression on every term, with the noises refitted."""
    free, places = around.free.copy(), shelf.places(shelf.offered)
    free[: -POWERS * len(around.scales)] = False
    free[places] = True
    local = Likelihood(around).local(around.but(free=free))
    if local.finite:
        own, noises = np.hsplit(local.effects, [1 + len(places)])
        own = own - noises @ np.linalg.lstsq(noises, own)[0]
        target = own[:, 1:] @ around.model.theta[places] - own[:, 0]
        count = float(own[:, 0] @ own[:, 0])
        regression = Regression(own[:, 1:], target, shelf.prices[shelf.fixed :], count, 0.0)

        def score(subset: tuple[int, ...]) -> float:
            return regression.solve([at - shelf.fixed for at in subset])[1]

        yield from sorted(
            (
                each
                for each in shelf.proposals(regression, chosen)
                if score(each[0]) < score(chosen) + 1
            ),
            key=lambda each: score(each[0]),
        )[:_PROPOSALS]


def _as_equations(shelf: Shelf, estimate: Estimate, chosen: tuple[int, ...]) -> Estimate:
    noisy = estimate.model
    assert isinstance(noisy, Noisy)
    field = estimate.but(model=noisy.drift, free=estimate.free[: -noisy.units.size])
    values, variances = noisy.theta[shelf.places(chosen)], noisy.shares * noisy.units
    # A state that noise drives is not exactly the integral of the next.
    driven = set(np.flatnonzero(variances.any(axis=1)).tolist())
    plain, order = as_equations(shelf, shelf.estimate(field, chosen, values), chosen, driven)
    assert isinstance(plain.model, Equations)
    system = plain.model.system
    known = dict(zip(system.parameters, plain.model.theta, strict=True))
    statements = []
    for rate in (each for each in system.statements if isinstance(each, Equation)):
        state = Name(rate.target.name, rate.target.primes - 1)
        found = noise_coefficients(variances[order[system.state_names.index(state)]])
        parts = {p: "dW" if len(found) == 1 else f"variance by power {p}" for p in found}
        names = {power: Name(f"{show(rate.target)}: {part}") for power, part in parts.items()}
        known |= {names[power].name: value for power, value in found.items()}
        value = apply("+", rate.value, noise_term(state, names)) if found else rate.value
        statements.append(Equation(rate.target, value))
    model = with_named_terms(statements, known, dict(system.observed), system.inputs)
    assert estimate.anchor is not None
    return plain.with_model(model).but(anchor=estimate.anchor[order])
