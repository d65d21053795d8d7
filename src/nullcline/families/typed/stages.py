"""Taking one start of typed equations, by stages, to an exact fit."""

import numpy as np

from nullcline.backends.jax.segments import Segments
from nullcline.data.dataset import half_range
from nullcline.fitting.engine.estimate import EXACT, LOOSE, NOISE_FLOOR, Estimate
from nullcline.fitting.engine.shooting import Shooting, descend
from nullcline.fitting.engine.step_counts import plan_steps
from nullcline.fitting.engine.tuning import settle
from nullcline.fitting.forecasting.forecast import simulate_rows

# A segment is stiff if its fastest decay outruns it this many times.
_STIFF = 60.0


def deviance(estimate: Estimate) -> float:
    """−2 log likelihood, with the noise at its best; open defects count as misfit."""
    # A hidden state that has shrunk far below its scale could hide any misfit in its defects.
    estimate = _rescaled(estimate)
    problem, seen = Shooting(estimate), estimate.data.seen.sum(axis=0)
    misfits, defects = problem.residuals(estimate)
    own = np.sum(misfits[:, : len(seen)] ** 2, axis=0)
    squares = (
        own + (problem.cost(estimate, misfits, defects) - own.sum()) * seen / seen.sum()
    ) * estimate.sigma**2
    floor = (NOISE_FLOOR * estimate.column_scales) ** 2
    if estimate.noise == "shared":
        total = seen.sum() * np.log(max(squares.sum() / seen.sum(), floor.max()))
    else:
        total = seen @ np.log(
            np.maximum(squares / np.maximum(seen, 1), np.maximum(floor, estimate.sigma**2 / 30))
        )
    return float(total) if np.isfinite(total) else np.inf


def tighten(estimate: Estimate, noise: str, rival: float = np.inf) -> Estimate | None:
    """From loose nodes to the exact ODE. None if it falls far behind the `rival` deviance."""
    with_nets = bool(estimate.precision.any())
    while estimate.looseness > 0.05:
        estimate = _rescaled(estimate).but(looseness=estimate.looseness / 6, contrast=3.0)
        estimate = settle(
            estimate, rounds=4 if with_nets else 1, iterations=15, priors=with_nets, tolerance=0.1
        )
    estimate = _with_noise_model(_rescaled(estimate), noise).but(cautious=False)
    estimate = settle(estimate, rounds=3, iterations=15, priors=with_nets, creep=0.3 * with_nets)
    if not deviance(estimate) < rival + 30 + 0.1 * estimate.data.seen.sum():
        return None
    return polish(estimate)


def polish(estimate: Estimate) -> Estimate:
    """Close the defects, and iterate until each column's noise has stopped moving."""
    with_nets = bool(estimate.precision.any())
    estimate = with_suitable_scheme(
        _rescaled(estimate).but(looseness=EXACT, slack=np.ones_like(estimate.slack), most_steps=512)
    )
    if with_nets:
        return settle(estimate, rounds=6, iterations=10, priors=True, creep=0.5)
    return settle(estimate, rounds=30, iterations=30, tolerance=1e-5, steady=1e-3)


def roughness(rough: Estimate) -> float:
    """The size of the misfit, comparable between loose and tight nodes."""
    return float(np.mean(rough.sigma / rough.column_scales) * np.hypot(1, rough.looseness))


def shaken(estimate: Estimate, rng: np.random.Generator) -> Estimate:
    theta = estimate.model.theta * np.exp(0.3 * rng.normal(size=len(estimate.free)))
    return estimate.with_theta(theta.clip(*estimate.model.bounds)).but(cautious=True)


def loosened(estimate: Estimate) -> Estimate:
    """As at a start, with the nodes kept."""
    fresh = Estimate.begin(estimate.data, estimate.model, estimate.nodes, estimate.scales)
    return fresh.but(precision=estimate.precision, slack=estimate.slack, cautious=estimate.cautious)


def first_stage(start: Estimate) -> Estimate | None:
    """Trapezoid defects with the measured nodes held, then released. No guess can overflow them."""
    estimate = start.but(scheme="trapezoid", sigma=start.sigma / 100, looseness=100.0)
    if not np.isfinite(Shooting(estimate).cost(estimate, *Shooting(estimate).residuals(estimate))):
        # Noise may have carried a node below zero, where a logarithm or a ratio fails.
        estimate = estimate.but(nodes=np.maximum(estimate.nodes, 1e-3 * estimate.scales))
    estimate, cost = descend(estimate, iterations=30, tolerance=1e-3)
    if not np.isfinite(cost):
        return None
    return settle(
        _rescaled(estimate).but(sigma=start.sigma, looseness=LOOSE, contrast=1.0),
        rounds=2,
        iterations=10,
    )


def simulated(start: Estimate, free: np.ndarray | None = None) -> Estimate | None:
    """Nodes on the start's own free run, for sampling too coarse for the trapezoid rule."""
    start = with_suitable_scheme(loosened(start))
    if is_aliased(start):
        return None
    if free is not None:
        start = start.but(free=free, cautious=True)
    first = np.where(start.data.first[:, None], start.nodes, np.nan)
    nodes = simulate_rows(start.model, start.data, first, start.scales, start.solver)
    if not np.all(np.abs(nodes - start.nodes) < 1e3 * start.scales):
        return None
    return settle(
        _rescaled(start.but(nodes=nodes, looseness=0.03, contrast=1.0)), rounds=2, iterations=15
    )


def _rescaled(estimate: Estimate) -> Estimate:
    """Hidden states take the size that they have turned out to have."""
    hidden = [state in estimate.model.hidden for state in estimate.model.states]
    found = np.maximum(half_range(estimate.nodes), 0.01 * np.abs(estimate.nodes).max(axis=0))
    return estimate.but(scales=np.where(hidden, found, estimate.scales))


def _with_noise_model(estimate: Estimate, noise: str) -> Estimate:
    scales, sigma = estimate.column_scales, estimate.sigma
    if noise == "log" != estimate.noise:
        scales, sigma = np.ones(len(scales)), sigma / np.nanmean(estimate.data.measured, axis=0)
    elif noise == "shared":
        sigma = np.full(len(sigma), np.sqrt(np.mean(sigma**2)))
    return estimate.but(noise=noise, column_scales=scales, sigma=sigma, contrast=np.inf)


def with_suitable_scheme(estimate: Estimate) -> Estimate:
    """Implicit steps if some decay is far faster than the sampling."""
    stiff = _local_exponents(estimate).real.min(initial=0) < -_STIFF
    return plan_steps(estimate.but(scheme="implicit" if stiff else "explicit"))


def is_aliased(estimate: Estimate) -> bool:
    turns = np.abs(_local_exponents(estimate).imag).max(axis=1)
    return bool(np.median(turns) > np.pi)


def _local_exponents(estimate: Estimate) -> np.ndarray:
    """The eigenvalues of the field's Jacobian at the end of each segment, times its length."""
    flow = Segments(estimate.data, estimate.steps, "trapezoid").linearize(
        estimate.model, estimate.nodes
    )
    # The trapezoid defect's slope at its end is 1 − h·J/2.
    slopes = 2 * (np.eye(len(estimate.scales)) - flow.after[~estimate.data.first])
    return np.linalg.eigvals(np.nan_to_num(slopes, posinf=0, neginf=0))
