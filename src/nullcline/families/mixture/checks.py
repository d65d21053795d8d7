"""Whether a mixture's forecasts are calibrated, and leave no memory.

If it is right, the normal scores of the jumps are independent and standard normal.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from nullcline.data.boxes import separate_jumps
from nullcline.data.dataset import Data
from nullcline.data.scatter import resolution
from nullcline.models.mixture import GaussianMixture
from nullcline.pipeline.checks.densities import LEAST_TESTED
from nullcline.pipeline.checks.innovations import (
    PATTERN,
    Features,
    broken_lines,
    dependence,
    is_uneven,
    memory,
    wild_count,
)
from nullcline.pipeline.solution import Concern
from nullcline.shapes import PerRow, RowIndices, States

# Of the polynomials in Neyman's smooth test. Six show a skew, long tails or a missing mode.
_ORDERS = 6
# The divergence of a forecast from the truth that matters, as for a Markov grid.
_MISMATCH = 0.02


class Scores(NamedTuple):
    """The normal scores of jumps that do not overlap, and where and when each began."""

    names: tuple[str, ...]
    values: States
    before: States
    times: PerRow
    # Jumps of one chain follow each other.
    chain: RowIndices

    @classmethod
    def of(cls, model: GaussianMixture, data: Data) -> Self:
        """A value that was rounded is spread over its step, or its scores could not be normal."""
        begins, ends = separate_jumps(data, model.lag)
        before, after = data.measured[begins], data.measured[ends]
        steps = [resolution(each) for each in after.T]
        after = after + steps * np.random.default_rng(0).uniform(-0.5, 0.5, after.shape)
        chain = np.cumsum(begins != np.roll(ends, 1))
        return cls(
            model.states, model.normal_scores(before, after), before, data.times[begins], chain
        )

    def misshapen(self, by_state: bool = True) -> list[str]:
        """The states whose forecasts have the wrong shape: on the whole, or at some states."""
        if (count := len(self.values)) < LEAST_TESTED:
            return []
        bases = [np.full((count, 1), count**-0.5)]
        if by_state:
            bases.append(broken_lines(self.before))
        pairs = zip(self.names, self.values.T, strict=True)
        return [n for n, own in pairs if wild_count(own) or _divergence(own, bases) > _MISMATCH]


def forecast_concerns(held: Scores, whole: Scores) -> Iterator[Concern]:
    """From the held-out jumps, under a fit that has not seen them; and from all under the last fit,
    which can show fainter patterns."""
    if len(whole.values) < LEAST_TESTED:
        return
    follows = np.flatnonzero(whole.chain[1:] == whole.chain[:-1])
    # The jump before may tell of a hidden rate of any state, or of a noise that comes in spells.
    earlier = broken_lines(whole.values[follows]) if len(follows) >= LEAST_TESTED else None
    places = broken_lines(np.column_stack([whole.before, whole.times]))
    columns = list(zip(whole.names, whole.values.T, strict=True))
    for name, own in columns:
        recalls = earlier is not None and _varies(own[follows + 1], earlier)
        sizes = np.abs(own) - np.abs(own).mean()
        if recalls or max(memory(each, whole.chain) for each in (own, sizes)) > PATTERN:
            yield Concern(
                f"Where {name} goes next depends on more than the present state. Use a longer lag, "
                "measure another state, or fit with stochastic=True if the sensors are noisy.",
                "correlated-residuals",
            )
            break
    if names := held.misshapen(by_state=False) + whole.misshapen():
        yield Concern(
            f"The values of {names[0]} do not fall among the quantiles of their forecasts as they "
            "should. Try more components or a longer record, and look for mistakes.",
            "miscalibrated",
        )
    elif names := [name for name, own in columns if _varies(own, places)]:
        yield Concern(
            f"The forecasts of {names[0]} are off at some states or times. The system may change "
            "with time or with an input, or need more components.",
            "miscalibrated",
        )


def _divergence(scores: PerRow, bases: list[Features]) -> float:
    """Kullback and Leibler's, to second order and as far as it is more than chance: from what any
    of the bases explains of Legendre's polynomials of the quantiles."""
    polynomials = np.polynomial.legendre.legvander(2 * special.ndtr(scores) - 1, _ORDERS)
    standardised = (polynomials * np.sqrt(2 * np.arange(_ORDERS + 1) + 1))[:, 1:]
    return sum(max(dependence(own, each) for each in bases) ** 2 for own in standardised.T) / 2


def _varies(scores: PerRow, features: Features) -> bool:
    """Whether their mean or their variance changes with the features."""
    return dependence(scores, features) > PATTERN or is_uneven(scores**2, features)
