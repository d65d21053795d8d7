"""Checks of a fitted field. docs/fields.md lists them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from nullcline.errors import listed
from nullcline.pipeline.checks.common import NO_BETTER, NOISIEST, at_bounds
from nullcline.pipeline.solution import Concern, Evidence

if TYPE_CHECKING:
    from nullcline.families.fields.assessment import FieldErrors, FreshResiduals

# Shares of a field's size, beyond a tenth of its noise: residuals that a converged fit stays
# under, and that no fit of the right equations reaches.
_HOLDS, _FAILS = 1e-3, 3e-2
# Shares of a field's spread or size. A network interpolates, so it is held to less than a free
# run is: a systematic error, a held-out error, and the field's own uncertainty.
_SYSTEMATIC, _ACCURATE, _MOST_DEVIATION = 0.01, 0.05, 0.1
# The residual as a share of a coefficient's term, beyond which it may bias the coefficient.
_DROWNED = 0.2


def baseline(evidence: Evidence) -> Iterator[Concern]:
    """The field must beat the mean on held-out points."""
    validation = evidence.validation
    if validation.scores and validation.relative() > NO_BETTER * validation.relative("mean"):
        yield Concern(
            "On held-out points the field is no better than their mean. Check the equations.",
            "no-better-than-baseline",
            "poor",
        )


def coefficients(fresh: FreshResiduals, evidence: Evidence) -> Iterator[Concern]:
    """Each must be separate from the others, inside its bounds, and larger than its errors."""
    model, intervals = evidence.solution.model, evidence.solution.parameters
    if lost := [each.name for each, flat in zip(intervals, fresh.lost, strict=True) if flat]:
        message = f"The equations do not separate {listed(lost)}. Give one of them a value."
        yield Concern(message, "unidentifiable")
    yield from at_bounds(model)
    effects = np.linalg.norm(fresh.effects, axis=0)
    for each, effect, *bounds in zip(intervals, effects, *model.bounds, strict=False):
        width, size = (each.high - each.low) / 2, abs(each.value)
        if each.name in lost or each.value in bounds:
            continue
        if width > 0.5 * size and width * effect > _SYSTEMATIC:
            message = f"The data hardly determine {each.name}. Measure where its term is large."
            yield Concern(message, "unidentifiable")
        elif width < size and fresh.size > _DROWNED * size * effect:
            yield Concern(
                f"The residual is {fresh.size / (size * effect):.0%} of the term with {each.name}, "
                "so its value may be wrong. Raise the method's steps or points.",
                "large-residual",
            )


def residuals(errors: FieldErrors, evidence: Evidence) -> Iterator[Concern]:
    """The equations and the conditions must hold at fresh points."""
    validation, relative = evidence.validation, evidence.solution.uncertainty.observation.relative
    allowance = 0.1 * relative[errors.correlation == 0].max(initial=0)
    for what, error in (("equations", validation.residual), ("conditions", validation.conditions)):
        if error and error > _HOLDS + allowance:
            yield Concern(
                f"At fresh points the {what} fail by {error:.2%} of the field's size. They may be "
                "wrong or at odds with each other; if not, raise the method's steps, points or "
                "width.",
                "large-residual",
                "poor" if error > _FAILS + allowance else "doubtful",
            )


def identifiability(errors: FieldErrors, evidence: Evidence) -> Iterator[Concern]:
    """The data and the conditions must pin each field down."""
    if (worst := errors.deviation.max()) > _MOST_DEVIATION:
        name = evidence.solution.model.states[errors.deviation.argmax()]
        yield Concern(
            f"The data and the conditions leave {name} uncertain by {min(worst, 1):.0%} of its "
            "size. Add conditions, or more data.",
            "unidentifiable",
        )


def correlation(errors: FieldErrors, evidence: Evidence) -> Iterator[Concern]:
    """The errors of neighbouring points must not share a large part."""
    for score, alike in zip(evidence.validation.scores, errors.correlation, strict=True):
        if (share := score.noise * np.sqrt(alike) / score.spread) > _SYSTEMATIC:
            yield Concern(
                f"The errors in {score.column} follow a pattern of {share:.1%} of its spread. The "
                "equations may lack a term; intervals are widened.",
                "correlated-residuals",
            )


def accuracy(evidence: Evidence) -> Iterator[Concern]:
    """Each column's held-out error must be small, or near its noise."""
    for each in evidence.validation.scores:
        if each.rmse > min(max(_ACCURATE * each.spread, 2 * each.noise), NOISIEST * each.spread):
            share = each.rmse / each.spread
            yield Concern(f"The held-out error in {each.column} is {share:.0%} of its spread.")
