"""How far a fitted field is to be trusted. docs/fields.md explains each threshold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nullcline.backends.jax.field import BATCH
from nullcline.errors import listed
from nullcline.fields.demands import Demand, conditions_of, uniform, usual_reach
from nullcline.fields.posterior import FieldPosterior
from nullcline.models.field import FieldNetwork
from nullcline.result import Finding, Interval, Validation

FRESH_POINTS = 20_000
# Shares of a field's size or spread.
_HOLDS = 1e-3
_FAILS = 3e-2
_SYSTEMATIC = 0.01
_ACCURATE = 0.05
_NOISIEST = 0.6
_NO_BETTER = 0.95
_MOST_SWAY = 0.1
# The residual as a share of a coefficient's term; and how far terms must cancel to be one.
_DROWNED = 0.2
_FLAT = 1e-6


@dataclass(frozen=True)
class Fresh:
    """The equations at sites that were not trained on, as shares of the fields' sizes."""

    residual: float
    # By row, the effect of a unit of each coefficient, scaled so that lengths are root mean
    # squares.
    effects: np.ndarray

    @classmethod
    def of(cls, model: FieldNetwork, demand: Demand, count: int, rng: np.random.Generator) -> Self:
        sites = uniform(model, count, rng)
        reach = usual_reach(model, demand, sites)
        values = demand.residuals(model, sites) / reach
        effects = np.zeros((values.size, len(model.parameter_names)))
        for index, value in enumerate(model.theta[: effects.shape[1]]):
            # Differences, because the whole Jacobian at this many sites would be large.
            step = 1e-4 * (abs(value) or 1.0) * np.eye(1, len(model.theta), index)[0]
            up, down = (
                demand.residuals(model.replace(theta=model.theta + s), sites) for s in (step, -step)
            )
            effects[:, index] = ((up - down) / reach).ravel() / (2 * step[index])
        residual = np.nan_to_num(np.sqrt(np.mean(values**2)), nan=np.inf)
        return cls(float(residual), np.nan_to_num(effects) / np.sqrt(values.size))


def condition_error(model: FieldNetwork, rng: np.random.Generator) -> float:
    return max(
        (Fresh.of(model, each, 4 * BATCH, rng).residual for each in conditions_of(model)),
        default=0.0,
    )


def lost_coefficients(model: FieldNetwork, fresh: Fresh) -> list[str]:
    """Those that can change together, or alone, and leave the equations as they are."""
    lengths = np.linalg.norm(fresh.effects, axis=0)
    _, sizes, directions = np.linalg.svd(fresh.effects / (lengths + 1e-300), full_matrices=False)
    flat = np.abs(directions[sizes < _FLAT]).max(axis=0, initial=0) > 0.02
    return [name for name, lost in zip(model.parameter_names, flat, strict=True) if lost]


def judge(
    model: FieldNetwork,
    validation: Validation,
    posterior: FieldPosterior,
    fresh: Fresh,
    intervals: tuple[Interval, ...],
    failures: list[Finding],
    found: list[Finding],
) -> tuple[str, str, tuple[Finding, ...]]:
    """The verdict, its reason and the findings. Each of `found` undermines the fit."""
    failures, doubts = list(failures), [*found, *_of_coefficients(model, fresh, intervals)]
    if validation.scores and validation.relative() > _NO_BETTER * validation.relative("mean"):
        message = "On held-out points the field is no better than their mean. Check the equations."
        failures.insert(0, Finding("no-better-than-baseline", message))
    noise = np.max(
        posterior.noise / model.size[list(model.measured)] * (posterior.correlation == 0), initial=0
    )
    for what, error in (("equations", fresh.residual), ("conditions", validation.conditions or 0)):
        if error > _HOLDS + 0.1 * noise:
            message = (
                f"At fresh points the {what} fail by {error:.2%} of the field's size. They may be "
                "wrong or at odds with each other; if not, raise the method's steps, points or "
                "width."
            )
            (failures if error > _FAILS + 0.1 * noise else doubts).append(
                Finding("large-residual", message)
            )
    if posterior.sway.max() > _MOST_SWAY:
        message = (
            f"The data and the conditions leave {model.states[posterior.sway.argmax()]} uncertain "
            f"by {min(posterior.sway.max(), 1):.0%} of its size. Add conditions, or more data."
        )
        doubts.append(Finding("unidentifiable", message))
    doubts += _patterns(validation, posterior)
    reasons = [each.message.split(". ")[0].rstrip(".") + "." for each in failures + doubts]
    reasons += _inaccuracies(validation)
    verdict = "poor" if failures else "doubtful" if reasons else "good"
    return verdict, reasons[0] if reasons else _praise(validation, fresh), (*failures, *doubts)


def _of_coefficients(
    model: FieldNetwork, fresh: Fresh, intervals: tuple[Interval, ...]
) -> list[Finding]:
    lost, findings = lost_coefficients(model, fresh), []
    if lost:
        message = f"The equations do not separate {listed(lost)}. Give one of them a value."
        findings.append(Finding("unidentifiable", message))
    for each, effect in zip(intervals, np.linalg.norm(fresh.effects, axis=0), strict=True):
        width, size = (each.high - each.low) / 2, abs(each.value)
        if each.name in lost:
            continue
        if each.value in model.system.bounds[each.name]:
            findings.append(Finding("at-bound", f"{each.name} stopped on its bound. Widen it."))
        elif width > 0.5 * size and width * effect > _SYSTEMATIC:
            message = f"The data hardly determine {each.name}. Measure where its term is large."
            findings.append(Finding("unidentifiable", message))
        elif width < size and fresh.residual > _DROWNED * size * effect:
            message = (
                f"The residual is {fresh.residual / (size * effect):.0%} of the term with "
                f"{each.name}, so its value may be wrong. Raise the method's steps or points."
            )
            findings.append(Finding("large-residual", message))
    return findings


def _patterns(validation: Validation, posterior: FieldPosterior) -> list[Finding]:
    findings = []
    for score, noise, alike in zip(
        validation.scores, posterior.noise, posterior.correlation, strict=True
    ):
        if (share := noise * np.sqrt(alike) / score.spread) > _SYSTEMATIC:
            message = (
                f"The errors in {score.column} follow a pattern of {share:.1%} of its spread. The "
                "equations may lack a term; intervals are widened."
            )
            findings.append(Finding("correlated-residuals", message))
    return findings


def _inaccuracies(validation: Validation) -> list[str]:
    return [
        f"The held-out error in {each.column} is {each.rmse / each.spread:.0%} of its spread."
        for each in validation.scores
        if each.rmse > min(max(_ACCURATE * each.spread, 2 * each.noise), _NOISIEST * each.spread)
    ]


def _praise(validation: Validation, fresh: Fresh) -> str:
    held = f"The held-out error is {100 * validation.relative():.2g}% of the spread, and at"
    return (
        f"{held if validation.scores else 'At'} fresh points the equations hold to "
        f"{fresh.residual:.1e} of the field's size."
    )
