"""Whether a mixture's forecasts are calibrated, and leave no memory.

If it is right, the normal scores of the jumps are independent and standard normal.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from nullcline.data.boxes import separate_jumps
from nullcline.data.dataset import Data
from nullcline.models.mixture import GaussianMixture
from nullcline.pipeline.checks import innovations
from nullcline.pipeline.checks.densities import LEAST_TESTED
from nullcline.pipeline.solution import Concern
from nullcline.shapes import PerRow, RowIndices, States

# The error in the chance of lying under any quantile that matters, as for the 95% bands.
_QUANTILE_ERROR = 0.03


def forecast_concerns(
    model: GaussianMixture, data: Data, trial: GaussianMixture, held: Data
) -> list[Concern]:
    """The first of each kind: on the `held` rows, which the `trial` has not seen, and then on all
    the data, which can show fainter patterns."""
    found: dict[str | None, Concern] = {}
    for own, part in (trial, held), (model, data):
        begins, ends = separate_jumps(part, own.lag)
        if len(begins) >= LEAST_TESTED:
            before = part.measured[begins]
            scores = own.normal_scores(before, part.measured[ends])
            chain = np.cumsum(begins != np.roll(ends, 1))
            for each in score_concerns(own.states, scores, before, part.times[begins], chain):
                found.setdefault(each.code, each)
    return list(found.values())


def score_concerns(
    names: tuple[str, ...], scores: States, before: States, times: PerRow, chain: RowIndices
) -> Iterator[Concern]:
    """Jumps of one `chain` follow each other."""
    places = innovations.broken_lines(np.column_stack([before, times]))
    follows = np.flatnonzero(chain[1:] == chain[:-1])
    # The jump before tells of a hidden velocity, of a rate of any state, and of a changing noise.
    earlier = np.column_stack([scores, before, 0 * times])[follows]
    lagged = innovations.broken_lines(earlier) if len(follows) >= LEAST_TESTED else None
    for name, own in zip(names, scores.T, strict=True):
        if innovations.memory(own, chain) > innovations.PATTERN or (
            lagged is not None and _varies(own[follows + 1], lagged)
        ):
            yield Concern(
                f"Where {name} goes next depends on more than the present state. Use a longer lag, "
                "measure another state, or fit with stochastic=True if the sensors are noisy.",
                "correlated-residuals",
            )
        if _is_misshapen(own) or innovations.wild_count(own):
            yield Concern(
                f"The values of {name} do not fall among the quantiles of their forecasts as often "
                "as they should. Try more components or a longer record, and look for mistakes.",
                "miscalibrated",
            )
        if _varies(own, places):
            yield Concern(
                f"The forecasts of {name} are off at some states or times. The system may change "
                "with time or with an input, or need more components.",
                "miscalibrated",
            )


def _is_misshapen(scores: PerRow) -> bool:
    """By Kolmogorov's distance from the normal distribution, if it is more than chance."""
    count = len(scores)
    distance = np.abs(special.ndtr(np.sort(scores)) - (np.arange(count) + 0.5) / count).max()
    return bool(distance > max(_QUANTILE_ERROR, special.kolmogi(innovations.CHANCE) / count**0.5))


def _varies(scores: PerRow, features: innovations.Features) -> bool:
    """Whether their mean or their variance changes with the features."""
    is_biased = innovations.dependence(scores, features) > innovations.PATTERN
    return is_biased or innovations.is_uneven(scores**2, features)
