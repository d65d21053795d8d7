"""Networks with hidden states. docs/algorithms.md gives the reasons for each step."""

from dataclasses import replace

import numpy as np

from nullcline.backends.points import Points
from nullcline.data.dataset import Data, half_range
from nullcline.families.learned.chains import Chains
from nullcline.families.neural import Neural
from nullcline.families.neural.networks import network_of, new_network, refine_network
from nullcline.families.sparse import Sparse
from nullcline.families.sparse.library import CandidateLibrary
from nullcline.families.sparse.shooting import ShootingSearch
from nullcline.inference.estimate import LOOSE, TIGHT, Estimate
from nullcline.inference.hyperparameters import has_independent_misfits, refine
from nullcline.shapes import Float, PerState
from nullcline.workers import everywhere

# The fewest of which one can be the most typical.
_SEEDS = 3
# Each is short, so that the prior can follow the noise.
_ROUNDS = 25


def fit_hidden_network(
    family: Neural, chains: Chains, data: Data, noise: str, rng: np.random.Generator
) -> Estimate | None:
    """From a linear fit if inputs drive it, else from a polynomial one; None if that overflows."""
    start = chains.start(data, noise)
    if start.process.stays_tight:
        search = ShootingSearch(CandidateLibrary(Sparse(1, False), start, chains.parents))
        linear = search.from_linear(start, chains.linear)
        return _around_linear(family, linear.estimate, chains, rng) if linear else None
    search = ShootingSearch(CandidateLibrary(Sparse(functions=False), start, chains.parents))
    rough = search.run(start, chains.linear)
    return _along_chains(family, rough.estimate, chains, rng) if rough else None


def refine_hidden_network(estimate: Estimate) -> Estimate:
    """With tight nodes the prior keeps its weight against the data, however small the residuals
    become: the evidence would let the hidden states memorise what the model gets wrong."""
    if not estimate.process.stays_tight:
        return refine_network(estimate)
    variance = np.mean(estimate.sigma**2) * estimate.observation.correlation_time
    least_gain = max(1.0, 0.03 * estimate.data.seen.sum())
    for _ in range(_ROUNDS):
        estimate = refine(estimate, rounds=1, iterations=8, least_gain=least_gain)
        estimate = estimate.with_observation(correlation_time=variance / np.mean(estimate.sigma**2))
        if estimate.converged:
            break
    return estimate


def _around_linear(
    family: Neural, linear: Estimate, chains: Chains, rng: np.random.Generator
) -> Estimate:
    """A bounded network beside a fixed, stable linear field: no input can make it run away."""
    size = len(linear.scales)
    # At zero, and at one unit of each state and input.
    units = np.r_[linear.scales, half_range(linear.data.inputs)]
    points = np.vstack([0 * units, np.diag(units)])
    rates = linear.kernel.rates(Points(np.zeros(len(points)), *np.hsplit(points, [size])))
    offset, (by_state, by_input) = rates[0], np.hsplit((rates[1:] - rates[0]).T / units, [size])
    # Each hidden state becomes what its parent lags behind, which has the parent's own range.
    typical_rate = np.exp(np.log(np.abs(np.linalg.eigvals(by_state)) + 1e-300).mean())
    lag, change = 1 / max(typical_rate, 1 / linear.data.duration), np.eye(size)
    for hidden, parent in enumerate(chains.parents, size - len(chains.parents)):
        change[hidden] = change[parent] + lag * change[parent] @ by_state
    nodes = linear.nodes @ change.T
    scales = np.r_[linear.data.scales, half_range(nodes)[len(linear.sigma) :]]
    start = linear.but(nodes=nodes, scales=scales).with_observation(sigma=0.7 * linear.sigma)
    start = start.with_process(level=TIGHT / 10, shares=np.ones(size))
    slopes = np.column_stack([change @ by_state @ np.linalg.inv(change), change @ by_input])
    seeds = [
        _with_linear(new_network(family, start, rng), slopes, change @ offset)
        for _ in range(_SEEDS)
    ]
    seeds = [each.with_parameters(free=each.parameters.groups >= 0) for each in seeds]
    fits = list(everywhere(refine_hidden_network, seeds))
    typical = _most_typical([fit for fit in fits if fit.converged] or fits)
    # If a weaker prior leaves only independent noise, the model was right to follow the data.
    released = typical.with_observation(correlation_time=1.0)
    released = refine(released, rounds=5, priors=True, least_gain=0.02 * len(nodes))
    return released if released.converged and has_independent_misfits(released) else typical


def _along_chains(
    family: Neural, rough: Estimate, chains: Chains, rng: np.random.Generator
) -> Estimate:
    """The network drives the end of each chain; a polynomial fit gives the first nodes."""
    size = len(rough.scales)
    slopes = np.zeros((size, size + len(rough.model.inputs)))
    slopes[list(chains.parents), range(size - len(chains.parents), size)] = 1
    level = min(max(10 * rough.process.level, LOOSE), rough.process.ceiling)
    estimate = new_network(family, rough.with_process(level=level), rng)
    model = network_of(_with_linear(estimate, slopes, np.zeros(size)))
    free = ~np.isin(model.rate_of_weight, chains.parents)
    theta = np.where(~free & (model.prior_groups >= 0), 0.0, model.theta)
    estimate = estimate.with_theta(theta).with_observation(sigma=3 * rough.sigma)
    # Zero weights are a local optimum under the prior, and the faint signal in a hidden state's
    # rate would leave the network there. So the output weights go first, under a weak prior.
    outputs = free & (model.rate_of_weight >= 0)
    estimate = estimate.with_parameters(free=outputs, precision=np.where(free, 0.03, 0.0))
    estimate = refine(estimate, rounds=1, iterations=4)
    estimate = refine(estimate.with_parameters(free=free), rounds=2)
    return refine_network(refine(estimate, rounds=6, priors=True, least_gain=1.0))


def _with_linear(
    estimate: Estimate, slopes: Float[np.ndarray, "states states+inputs"], offset: PerState
) -> Estimate:
    """Set the network's linear term to slopes·(states, inputs) + offset."""
    model = network_of(estimate)
    slopes = np.pad(slopes, ((0, 0), (0, len(model.size) - slopes.shape[1])))
    linear = np.column_stack([slopes * model.size, slopes @ model.centre + offset])
    linear /= model.speed[:, None]
    return estimate.with_theta(np.r_[linear.ravel(), model.theta[linear.size :]])


def _most_typical(fits: list[Estimate]) -> Estimate:
    """All follow their data alike. Under the inputs played backwards, an odd one stands out."""
    probe = replace(fits[0].data, inputs=fits[0].data.inputs[::-1])
    answers = [fit.columns(fit.simulate(data=probe), probe) / probe.scales for fit in fits]
    finite = np.nan_to_num(answers, nan=1e6)
    return fits[int(np.argmin(np.sum((finite - np.median(finite, axis=0)) ** 2, axis=(1, 2))))]
