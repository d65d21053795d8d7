"""What can be wrong with the parameters of typed equations."""

from collections.abc import Iterable

import numpy as np

from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.posterior import Posterior
from nullcline.fitting.forecasting.forecast import simulate_rows
from nullcline.fitting.typed.search import EQUAL, Optimum
from nullcline.optimize.subsets import triangle
from nullcline.result import Finding, Interval

# A direction is flat if the parameters' effects along it cancel to this share.
_FLAT = 1e-5
# The 95% point of χ² with two degrees of freedom.
_PLAUSIBLE = 6.0


def unidentifiable(
    posterior: Posterior, intervals: tuple[Interval, ...]
) -> tuple[list[Finding], set[str]]:
    """The findings, and the parameters that can take any value."""
    linear, model = posterior.linear, posterior.linear.point.model
    names = np.array(model.parameter_names, dtype=object)
    if not len(names):
        return [], set()
    values, effects = model.theta[: len(names)], linear.matrix[:, 1 : 1 + len(names)]
    lengths = np.linalg.norm(effects, axis=0)
    # What a hidden state's start can make up for leaves only rounding behind.
    idle = (lengths * np.abs(values) < 1e-3) & (
        lengths < _FLAT * linear.raw_effects[: len(names)]
    ) | (lengths == 0)
    messages = [f"The data say nothing about {name}" for name in names[idle]]
    lost = set(names[idle])
    _, sizes, directions = np.linalg.svd(triangle(effects[:, ~idle] / lengths[~idle]))
    for direction in _separate(directions[np.sum(sizes > _FLAT) :]):
        involved = np.flatnonzero(~idle)[np.abs(direction) > 0.02]
        shares = direction[np.abs(direction) > 0.02] / lengths[involved] / values[involved]
        messages.append(_combination(names[involved].tolist(), shares))
        lost.update(names[involved])
    vague = [
        each.name
        for each in intervals
        if each.name not in lost and _is_vague(each, model.theta, posterior)
    ]
    if vague:
        messages.append(f"The data hardly determine {_and(vague)}")
    advice = ". Fix one of them or a start to a known value, or measure more."
    return [Finding("unidentifiable", message + advice) for message in messages], lost


def _is_vague(interval: Interval, theta: np.ndarray, posterior: Posterior) -> bool:
    """Wider than its own value because others can make up for it, not because it is near zero."""
    index = posterior.linear.point.model.parameter_names.index(interval.name)
    error = np.linalg.norm(posterior.root[index])
    alone = 1 / np.sqrt(posterior.linear.curvature[index, index])
    return bool(error > abs(theta[index]) > 10 * alone)


def _separate(directions: np.ndarray) -> np.ndarray:
    """The same span in reduced echelon form, so that unrelated combinations are not mixed."""
    directions = directions.copy()
    for row in range(len(directions)):
        pivot = np.abs(directions[row]).argmax()
        directions[row] /= directions[row, pivot]
        others = np.arange(len(directions)) != row
        directions[others] -= np.outer(directions[others, pivot], directions[row])
    return directions


def _and(parts: Iterable[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def _combination(names: list[str], shares: np.ndarray) -> str:
    """`shares` are relative changes that together leave the fit as it is."""
    shares = shares / shares[0]
    changes = _and(f"{name} by {share:+.3g}%" for name, share in zip(names, shares, strict=True))
    if len(names) == 2 and np.isclose(abs(shares[1]), 1, atol=1e-3):
        return (
            f"The data determine only {names[0]}{'/' if shares[1] > 0 else '*'}{names[1]}, not "
            "each of the two"
        )
    return (
        f"The data determine only a combination of {_and(names)}: changing {changes} fits as well"
    )


def several_optima(
    optima: list[Optimum], intervals: tuple[Interval, ...], root: np.ndarray
) -> list[Finding]:
    """Other fits about as likely as the best, which its intervals do not cover."""
    best = optima[0]
    errors = np.maximum(np.linalg.norm(root[: len(intervals)], axis=1), 0.01 * np.abs(best.values))
    listed = [best]
    for other in optima[1:]:
        behind = other.deviance - best.deviance
        mirrored = behind < EQUAL and np.sum(other.values < 0) > np.sum(best.values < 0)
        apart = all(
            np.any(np.abs(np.abs(other.values) - np.abs(each.values)) > 3 * errors)
            for each in listed
        )
        if behind < _PLAUSIBLE and other.estimate.converged and apart and not mirrored:
            listed.append(other)
    if len(listed) == 1:
        return []
    sets = [
        ", ".join(f"{i.name} = {v:.4g}" for i, v in zip(intervals, each.values, strict=True))
        for each in listed[:4]
    ]
    message = "Several sets of parameters fit about as well. They are: " + "; ".join(sets)
    return [Finding("several-optima", message + ". The first is reported; add a bound to choose.")]


def at_bound(estimate: Estimate) -> list[Finding]:
    model = estimate.model
    return [
        Finding(
            "at-bound",
            f"{name} stopped at its bound, {value:.6g}. The data ask for a value beyond it: "
            "widen the bound, or question the equations.",
        )
        for name, value, *bounds in zip(
            model.parameter_names, model.theta, *model.bounds, strict=False
        )
        if value in bounds
    ]


def confirmed(estimate: Estimate) -> bool:
    """Whether the adaptive solver, crossing each segment, lands on the nodes too."""
    data = estimate.data
    ends = np.flatnonzero(~data.first)
    ends = ends[:: len(ends) // 2000 + 1]
    pairs = np.column_stack([ends - 1, ends]).ravel()
    begins = np.arange(len(pairs)) % 2 == 0
    starts = np.where(begins[:, None], estimate.nodes[pairs], np.nan)
    landed = simulate_rows(
        estimate.model,
        data.take(pairs).cut(begins),
        starts,
        estimate.scales,
        estimate.solver,
    )
    return bool(np.all(np.abs(landed - estimate.nodes[pairs]) < 0.1 * estimate.state_noise))
