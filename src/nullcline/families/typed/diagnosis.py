"""What can be wrong with the parameters of typed equations."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.posterior import Posterior
from nullcline.fitting.forecasting.forecast import simulate_rows
from nullcline.fitting.typed.search import EQUAL, Optimum
from nullcline.inference.optimize.subsets import triangle
from nullcline.language.system import System
from nullcline.models.base import Model
from nullcline.result import Finding, Interval

# A direction is flat if the parameters' effects along it cancel to this share.
_FLAT = 1e-5
# The 95% point of χ² with two degrees of freedom.
_PLAUSIBLE = 6.0


class Influence(NamedTuple):
    """How the named parameters act on a fit, whatever its likelihood."""

    # Their columns of the Jacobian; and the size of each before any state makes up for it.
    effects: np.ndarray
    raw_sizes: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, posterior: Posterior) -> "Influence":
        linear, count = posterior.linear, len(posterior.linear.point.model.parameter_names)
        errors = np.linalg.norm(posterior.root[:count], axis=1)
        return cls(linear.matrix[:, 1 : 1 + count], linear.raw_effects[:count], errors)


def diagnose(
    optima: list[Optimum], estimate: Estimate, influence: Influence, root: np.ndarray
) -> tuple[list[Finding], set[str]]:
    """The findings, and the parameters that can take any value."""
    model = estimate.model
    found, lost = _unidentifiable(model, influence)
    found += _at_bound(model)
    if not lost and not estimate.precision.any():
        found += _several_optima(optima, model.parameter_names, root)
    return found, lost


def unbounded(
    intervals: tuple[Interval, ...], lost: set[str], system: System
) -> tuple[Interval, ...]:
    return tuple(
        Interval(each.name, each.value, *system.bounds[each.name]) if each.name in lost else each
        for each in intervals
    )


def _unidentifiable(model: Model, influence: Influence) -> tuple[list[Finding], set[str]]:
    names = np.array(model.parameter_names, dtype=object)
    if not len(names):
        return [], set()
    values, effects = model.theta[: len(names)], influence.effects
    lengths = np.linalg.norm(effects, axis=0)
    # What a hidden state's start can make up for leaves only rounding behind.
    idle = (lengths * np.abs(values) < 1e-3) & (lengths < _FLAT * influence.raw_sizes) | (
        lengths == 0
    )
    messages = [f"The data say nothing about {name}" for name in names[idle]]
    lost = set(names[idle])
    _, sizes, directions = np.linalg.svd(triangle(effects[:, ~idle] / lengths[~idle]))
    for direction in _separate(directions[np.sum(sizes > _FLAT) :]):
        involved = np.flatnonzero(~idle)[np.abs(direction) > 0.02]
        shares = direction[np.abs(direction) > 0.02] / lengths[involved] / values[involved]
        messages.append(_combination(names[involved].tolist(), shares))
        lost.update(names[involved])
    # Wider than its own value because others can make up for it, not because it is near zero.
    wide = (influence.errors > np.abs(values)) & (np.abs(values) * lengths > 10)
    vague = [name for name in names[wide] if name not in lost]
    if vague:
        messages.append(f"The data hardly determine {_and(vague)}")
    advice = ". Fix one of them or a start to a known value, or measure more."
    return [Finding("unidentifiable", message + advice) for message in messages], lost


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


def _several_optima(
    optima: list[Optimum], names: tuple[str, ...], root: np.ndarray
) -> list[Finding]:
    """Other fits about as likely as the best, which its intervals do not cover."""
    best = optima[0]
    errors = np.maximum(np.linalg.norm(root[: len(names)], axis=1), 0.01 * np.abs(best.values))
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
        ", ".join(f"{name} = {v:.4g}" for name, v in zip(names, each.values, strict=True))
        for each in listed[:4]
    ]
    message = "Several sets of parameters fit about as well. They are: " + "; ".join(sets)
    return [Finding("several-optima", message + ". The first is reported; add a bound to choose.")]


def _at_bound(model: Model) -> list[Finding]:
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
