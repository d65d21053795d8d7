"""What a fit says of the decisions that were made about its data."""

from dataclasses import replace

import numpy as np

from nullcline.data.arranging import with_hold
from nullcline.data.scatter import resolution
from nullcline.inference.holds import fits_better, large_fits_better
from nullcline.inference.outliers import find_outliers
from nullcline.pipeline.checks.common import NEGLIGIBLE
from nullcline.pipeline.record import Record
from nullcline.pipeline.solution import Solution
from nullcline.spec.screening import Screening

# A plateau with no noise near it is a sensor's limit if that cuts the column's noise to this share.
_EXPLAINED = 0.5


def reviewed(screening: Screening, solution: Solution) -> Screening:
    """With the hold and the wild cells that the fitted model shows. Only a fit by shooting can."""
    if solution.straying is None and not solution.is_matrix_free:
        return screening
    estimate, straying = solution.along, solution.straying
    if screening.open_hold:
        hold = "step" if estimate.data.roles.hold == "linear" else "linear"
        other = with_hold(screening.arranged, estimate.data, hold)
        if (large_fits_better if straying is None else fits_better)(estimate, other):
            # Under the wrong hold, the cells after a step would seem wild.
            return screening.with_hold(hold)
    if straying is None:
        return screening
    part, whole = estimate.data, screening.whole
    aside, values = (whole.moved(each, part) for each in (screening.aside, whole.measured))
    restored = replace(part, measured=np.where(aside, values, part.measured))
    found = find_outliers(estimate, straying, restored)
    # The first decision stands for a spike to a sensor's limit, and outside a long record's sample.
    unseen = screening.aside & (whole.censored | ~np.isin(whole.rows, part.rows)[:, None])
    alone, together = (part.moved(each, whole) for each in found)
    return screening.with_wild(alone | unseen, together)


def rules_out_rest(screening: Screening, record: Record) -> bool:
    """Whether the fit leaves independent noise that would have scattered the readings at each of
    the `possible` limits, had the system been at rest there."""
    if is_patterned(record):
        return False
    whole, observation = screening.whole, record.uncertainty.observation
    for sensor in screening.possible:
        at = whole.roles.outputs.index(sensor.column)
        values = whole.measured[whole.seen[:, at], at]
        least = max(resolution(values), NEGLIGIBLE * whole.scales[at])
        for limit in filter(np.isfinite, (sensor.low, sensor.high)):
            # Noise that is proportional to the value leaves a zero as it is.
            if (
                limit == 0
                or not observation.deviation(np.full(len(whole.scales), limit))[at] > least
            ):
                return False
    return True


def shows_limits(screening: Screening, clipped: Record, plain: Record) -> bool:
    """Whether the fit with the `possible` limits bears them out, beside the fit without them."""
    columns = [plain.roles.outputs.index(each.column) for each in screening.possible]
    closer = all(clipped.noise[at] < _EXPLAINED * plain.noise[at] for at in columns)
    return closer or rules_out_rest(screening, clipped)


def is_patterned(record: Record) -> bool:
    """Whether the fit's errors are more than independent noise."""
    return any(each.code == "correlated-residuals" for each in record.findings)


def differs(one: Screening, other: Screening) -> bool:
    """Whether they would be fitted differently."""
    return one.whole.roles != other.whole.roles or not np.array_equal(one.aside, other.aside)
