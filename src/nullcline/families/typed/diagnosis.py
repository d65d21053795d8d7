"""What can be wrong with the parameters of typed equations."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from nullcline.families.typed.optima import EQUAL, named_values
from nullcline.inference.estimate import Estimate
from nullcline.inference.multistart import Optimum
from nullcline.inference.objective import PLAUSIBLE, Posterior
from nullcline.inference.optimize.subsets import triangle
from nullcline.pipeline.checks.common import at_bounds, joined
from nullcline.pipeline.solution import Concern
from nullcline.shapes import CovarianceFactor, Float

# A direction is flat if the parameters' effects along it cancel to this share, which is about the
# solver's error. Those with under _INVOLVED of it are there by rounding.
_FLAT, _INVOLVED = 1e-5, 0.02

Named: TypeAlias = Float[np.ndarray, " named"]


def diagnose(
    posterior: Posterior, optima: list[Optimum[Estimate]]
) -> tuple[list[Concern], list[int]]:
    """The concerns, and the places of the parameters that can take any value."""
    estimate, (messages, lost) = posterior.local.point, flat_parameters(posterior)
    advice = "Fix one of them or a start to a known value, or measure more."
    found = [Concern(f"{message}. {advice}", "unidentifiable") for message in messages]
    found += at_bounds(estimate.model)
    if not lost and not estimate.model.has_network:
        found += _several_optima(optima, posterior.covariance_factor)
    return found, lost


def flat_parameters(posterior: Posterior) -> tuple[list[str], list[int]]:
    """What the data do not determine, in sentences; and the places of those left wholly open."""
    estimate = posterior.local.point
    names, values = np.array(estimate.parameters.names, dtype=object), named_values(estimate)
    if not (len(names) and posterior.local.finite):
        return [], []
    effects, raw_sizes = posterior.local.effects()
    lengths = np.linalg.norm(effects, axis=0)
    # What a hidden state's start can make up for leaves only rounding behind.
    idle = (lengths == 0) | ((lengths * np.abs(values) < 1e-3) & (lengths < _FLAT * raw_sizes))
    messages, lost = [f"The data say nothing about {name}" for name in names[idle]], idle.copy()
    _, sizes, directions = np.linalg.svd(triangle(effects[:, ~idle] / lengths[~idle]))
    for direction in _separate(directions[np.sum(sizes > _FLAT) :]):
        large = np.abs(direction) > _INVOLVED
        involved = np.flatnonzero(~idle)[large]
        steps = direction[large] / lengths[involved]
        messages.append(_combination(names[involved].tolist(), values[involved], steps))
        lost[involved] = True
    # Wider than its own value because others can make up for it, not because it is near zero.
    errors = np.linalg.norm(posterior.factor[: len(names)], axis=1)
    vague = (errors > np.abs(values)) & (np.abs(values) * lengths > 10) & ~lost
    if vague.any():
        messages.append(f"The data hardly determine {joined(names[vague])}")
    return messages, np.flatnonzero(lost).tolist()


def _separate(directions: Float[np.ndarray, "flat named"]) -> Float[np.ndarray, "flat named"]:
    """The same span in reduced echelon form, so that unrelated combinations are not mixed."""
    directions = directions.copy()
    for row in range(len(directions)):
        pivot = np.abs(directions[row]).argmax()
        directions[row] /= directions[row, pivot]
        others = np.arange(len(directions)) != row
        directions[others] -= np.outer(directions[others, pivot], directions[row])
    return directions


def _combination(names: list[str], values: Named, steps: Named) -> str:
    """`steps` are changes that together leave the fit as it is."""
    if values.all():
        changes, unit = steps / values / (steps[0] / values[0]), "%"
    else:
        changes, unit = steps / steps[0], ""
    # Between two values of one size, a product and a sum look alike.
    alike, equal = np.isclose(np.abs([changes[-1], steps[-1] / steps[0]]), 1, atol=1e-3)
    if len(names) == 2 and alike and not equal:
        known = ("/" if changes[1] > 0 else "*").join(names)
        return f"The data determine only {known}, not each of the two"
    each = joined(f"{name} by {by:+.3g}{unit}" for name, by in zip(names, changes, strict=True))
    return f"The data determine only a combination of {joined(names)}: changing {each} fits as well"


def _several_optima(optima: list[Optimum[Estimate]], factor: CovarianceFactor) -> Iterator[Concern]:
    """Other fits about as likely as the best, which its intervals do not cover."""
    best, names = named_values(optima[0].point), optima[0].point.parameters.names
    errors = np.maximum(np.linalg.norm(factor[: len(names)], axis=1), 0.01 * np.abs(best))
    found = [best]
    for other in optima[1:]:
        values, behind = named_values(other.point), other.deviance - optima[0].deviance
        mirrored = behind < EQUAL and np.sum(values < 0) > np.sum(best < 0)
        apart = all(np.any(np.abs(np.abs(values) - np.abs(each)) > 3 * errors) for each in found)
        if behind < PLAUSIBLE and other.point.converged and apart and not mirrored:
            found.append(values)
    if len(found) > 1:
        sets = "; ".join(
            ", ".join(f"{name} = {value:.4g}" for name, value in zip(names, each, strict=True))
            for each in found[:4]
        )
        yield Concern(
            f"Several sets of parameters fit about as well. They are: {sets}. The first is "
            "reported; add a bound to choose.",
            "several-optima",
        )
