"""What a fit says of the decisions that were made about its data."""

from dataclasses import replace

import numpy as np

from nullcline.data.arranging import with_hold
from nullcline.inference.holds import fits_better
from nullcline.inference.outliers import find_outliers
from nullcline.pipeline.solution import Solution
from nullcline.spec.screening import Screening


def reviewed(screening: Screening, solution: Solution) -> Screening:
    """With the hold and the wild cells that the fitted model shows. Only a fit by shooting can."""
    if solution.straying is None:
        return screening
    estimate, straying = solution.along, solution.straying
    if screening.open_hold:
        hold = "step" if estimate.data.roles.hold == "linear" else "linear"
        other = with_hold(screening.arranged, estimate.data, hold)
        if fits_better(straying.with_parameters(free=estimate.free), other):
            # Under the wrong hold, the cells after a step would seem wild.
            return screening.with_hold(hold)
    part, whole = estimate.data, screening.whole
    aside, values = (whole.moved(each, part) for each in (screening.aside, whole.measured))
    restored = replace(part, measured=np.where(aside, values, part.measured))
    found = find_outliers(estimate, straying, restored)
    # A long record is fitted on a sample, and elsewhere the first decision stands.
    unseen = screening.aside & ~np.isin(whole.rows, part.rows)[:, None]
    alone, together = (part.moved(each, whole) for each in found)
    return screening.with_wild(alone | unseen, together)


def differs(one: Screening, other: Screening) -> bool:
    """Whether they would be fitted differently."""
    return one.whole.roles != other.whole.roles or not np.array_equal(one.aside, other.aside)
