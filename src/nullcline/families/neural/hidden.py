"""Networks with hidden states. docs/architecture.md gives the reasons for each step."""

from dataclasses import replace

import numpy as np

from nullcline.backends.jax.segments import rates_at
from nullcline.choices import Neural, Sparse
from nullcline.data.dataset import Data, half_range
from nullcline.fitting.checking.validation import replay
from nullcline.fitting.engine.estimate import LOOSE, TIGHT, Estimate
from nullcline.fitting.engine.shooting import Linearization
from nullcline.fitting.engine.tuning import correlation_time, settle
from nullcline.fitting.learned.hidden import Chains
from nullcline.fitting.learned.neural import new_network, refine_network
from nullcline.fitting.learned.shelf import Shelf
from nullcline.fitting.learned.sparse import Search
from nullcline.models.network import Network
from nullcline.workers import everywhere

_SEEDS = 3
_ROUNDS = 25


def fit_hidden_network(
    choice: Neural, chains: Chains, data: Data, noise: str, rng: np.random.Generator
) -> Estimate | None:
    start = chains.start(data, noise)
    if start.is_tight:
        linear = Search(Shelf(Sparse(1, functions=False), start, chains.parents)).from_linear(
            start, chains.linear
        )
        return _around_linear(choice, linear.estimate, chains, rng) if linear else None
    rough = Search(Shelf(Sparse(functions=False), start, chains.parents)).run(start, chains.linear)
    return _along_chains(choice, rough.estimate, chains, rng) if rough else None


def refine_hidden_network(estimate: Estimate) -> Estimate:
    """With tight nodes the prior keeps its weight against the data, however small the residuals
    become: the evidence would let the hidden states memorise what the model gets wrong."""
    if not estimate.is_tight:
        return refine_network(estimate)
    variance = np.mean(estimate.sigma**2) * estimate.correlation_time
    for _ in range(_ROUNDS):
        creep = max(1.0, 0.03 * estimate.data.seen.sum())
        estimate = settle(estimate, rounds=1, iterations=8, creep=creep)
        estimate = estimate.but(correlation_time=variance / np.mean(estimate.sigma**2))
        if estimate.converged:
            break
    return estimate


def _around_linear(
    choice: Neural, linear: Estimate, chains: Chains, rng: np.random.Generator
) -> Estimate:
    """A bounded network beside a fixed, stable linear field: no input can make it run away."""
    size = len(linear.scales)
    # At zero, and at one unit of each state and input.
    units = np.r_[linear.scales, half_range(linear.data.inputs)]
    points = np.vstack([0 * units, np.diag(units)])
    rates = rates_at(linear.model, np.zeros(len(points)), points[:, :size], points[:, size:])
    offset, slopes = rates[0], (rates[1:] - rates[0]).T / units
    # Each hidden state becomes what its parent lags behind, which has the parent's own range.
    lag = 1 / max(
        np.exp(np.log(np.abs(np.linalg.eigvals(slopes[:, :size])) + 1e-300).mean()),
        1 / linear.data.duration,
    )
    change = np.eye(size)
    for hidden, parent in enumerate(chains.parents, size - len(chains.parents)):
        change[hidden] = change[parent] + lag * change[parent] @ slopes[:, :size]
    nodes = linear.nodes @ change.T
    scales = np.r_[linear.data.scales, half_range(nodes)[len(linear.sigma) :]]
    start = linear.but(
        nodes=nodes,
        scales=scales,
        slack=np.ones(size),
        looseness=TIGHT / 10,
        sigma=0.7 * linear.sigma,
    )
    field = np.column_stack(
        [change @ slopes[:, :size] @ np.linalg.inv(change), change @ slopes[:, size:]]
    )
    seeds = [
        _with_linear(new_network(choice, start, rng), field, change @ offset) for _ in range(_SEEDS)
    ]
    seeds = [each.but(free=each.model.prior_groups >= 0) for each in seeds]
    fits = list(everywhere(refine_hidden_network, seeds))
    typical = _most_typical([fit for fit in fits if fit.converged] or fits)
    # If a weaker prior leaves only independent noise, the model was right to follow the data.
    released = settle(
        typical.but(correlation_time=1.0), rounds=5, priors=True, creep=0.02 * len(nodes)
    )
    return (
        released
        if released.converged and correlation_time(Linearization.at(released)) < 1.5
        else typical
    )


def _along_chains(
    choice: Neural, rough: Estimate, chains: Chains, rng: np.random.Generator
) -> Estimate:
    """The network drives the end of each chain; a polynomial fit gives the first nodes."""
    size = len(rough.scales)
    field = np.zeros((size, size + len(rough.model.inputs)))
    field[list(chains.parents), range(size - len(chains.parents), size)] = 1
    looseness = min(max(10 * rough.looseness, LOOSE), rough.loosest)
    estimate = _with_linear(
        new_network(choice, rough.but(looseness=looseness), rng), field, np.zeros(size)
    )
    model = estimate.model
    assert isinstance(model, Network)
    chained = np.isin(model.rate_of_weight, chains.parents)
    theta = np.where(chained & (model.prior_groups >= 0), 0.0, model.theta)
    estimate = estimate.with_theta(theta).but(
        free=~chained, precision=1.0 * ~chained, sigma=3 * rough.sigma
    )
    # Zero weights are a local optimum under the prior, and the faint signal in a hidden state's
    # rate would leave the network there. So the output weights go first, under a weak prior.
    weak = estimate.but(precision=0.03 * estimate.precision)
    weak = settle(weak.but(free=~chained & (model.rate_of_weight >= 0)), rounds=1, iterations=4)
    estimate = settle(weak.but(free=~chained), rounds=2)
    return refine_network(settle(estimate, rounds=6, priors=True, creep=1.0))


def _with_linear(estimate: Estimate, field: np.ndarray, offset: np.ndarray) -> Estimate:
    """Set the network's linear term to field·(states, inputs) + offset."""
    model = estimate.model
    assert isinstance(model, Network)
    field = np.pad(field, ((0, 0), (0, len(model.size) - field.shape[1])))
    linear = (
        np.column_stack([field * model.size, field @ model.centre + offset]) / model.speed[:, None]
    )
    return estimate.with_theta(np.r_[linear.ravel(), model.theta[linear.size :]])


def _most_typical(fits: list[Estimate]) -> Estimate:
    """All follow their data alike. Under the inputs played backwards, an odd one stands out."""
    data = fits[0].data
    probe = replace(data, inputs=data.inputs[::-1])
    answers = np.nan_to_num(
        [replay(fit.but(data=probe)).values / data.scales for fit in fits], nan=1e6
    )
    return fits[int(np.argmin(np.sum((answers - np.median(answers, axis=0)) ** 2, axis=(1, 2))))]
