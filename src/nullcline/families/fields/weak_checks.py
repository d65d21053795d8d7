"""Checks of equations that were fitted by their weak form."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nullcline.errors import listed
from nullcline.language.field_system import Condition
from nullcline.models.field import SplineField
from nullcline.models.parameters import Interval
from nullcline.pipeline.solution import Concern

# A misfit that the right equations seldom pass; and the share of a rate that, left unexplained,
# makes an equation useless.
_HOLDS, _USELESS = 2.0, 0.3
# Where the noise is large, a smaller misfit already leaves so much of the rate.
_HOLDS_LOOSELY, _MUCH = 1.5, 0.1
# Points at which a condition is tested.
_SITES = 500
# Of the size of a condition's terms over the box: what a spline may miss at its edge, besides so
# many times its error elsewhere. A slope there is less sure than a value.
_EDGE_SHARE, _EDGE_ERRORS, _FOR_A_SLOPE = 0.01, 4.0, 5.0


def residuals(what: str, misfit: float, unexplained: float) -> Iterator[Concern]:
    """The weak form must leave little but noise."""
    if not misfit <= (_HOLDS if unexplained < _MUCH else _HOLDS_LOOSELY):
        yield Concern(
            f"The equations leave {min(unexplained, 1):.1%} of the rate of {what} unexplained, "
            "beyond the noise. A field or a term may be missing, the points too far apart, or "
            "the noise correlated.",
            "large-residual",
            "doubtful" if unexplained <= _USELESS else "poor",
        )


def determination(intervals: Sequence[Interval]) -> Iterator[Concern]:
    """Each coefficient must be separate from the others, and larger than its errors."""
    if vague := [each.name for each in intervals if each.high - each.low > abs(each.value)]:
        yield Concern(
            f"The data leave {listed(vague)} open, or cannot tell a term from none. Give one a "
            "value, or measure where its term is large.",
            "unidentifiable",
        )


def conditions(model: SplineField) -> Iterator[Concern]:
    """The fit does not use those of the text, so the data must be seen to meet them."""
    if not all(_failure(model, each) <= 1 for each in model.system.conditions):
        yield Concern(
            "The data do not meet an initial or a boundary condition. Correct it, or drop it.",
            "large-residual",
        )


def _failure(model: SplineField, condition: Condition) -> float:
    """As a multiple of what the spline's error allows."""
    system, shares = (
        model.system,
        np.random.default_rng(0).uniform(-1, 1, (_SITES, len(model.half))),
    )
    inside = model.middle + model.half * shares
    places = [
        np.where([v is None for v in each], inside, np.array(each, float))
        for each in condition.places
    ]
    known: dict[str, Any] = dict(zip(system.coordinates, places[0].T, strict=True))
    allowed = {}
    for label, (place, field, orders) in system.derivatives(condition.residual).items():
        known[label] = model.spline.at(places[place], orders)[:, field]
        share = _EDGE_SHARE + _EDGE_ERRORS * model.error[field] / model.size[field]
        size = np.ptp(model.spline.at(inside, orders)[:, field]) / 2
        allowed[label] = share * size * _FOR_A_SLOPE ** sum(orders)
    (found,) = model.values_of([condition.residual], known)
    moved = (
        model.values_of([condition.residual], known | {n: known[n] + a})[0]
        for n, a in allowed.items()
    )
    return float(np.sqrt(np.mean(found**2) / sum(np.mean((each - found) ** 2) for each in moved)))
