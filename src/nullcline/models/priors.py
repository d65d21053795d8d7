"""The priors that equations state for their parameters."""

from dataclasses import dataclass

import numpy as np

from nullcline.language.stated import Prior
from nullcline.models.distributions import DISTRIBUTIONS
from nullcline.models.scoring import Scored, scored
from nullcline.shapes import Float, Theta


@dataclass(frozen=True)
class StatedPriors:
    """Each counts as one measurement of its parameter, whose reading is the prior's centre.

    For a lognormal that is the density of the logarithm, so its most likely value is the median.
    """

    # Each with its place in theta.
    entries: tuple[tuple[int, Prior], ...] = ()

    def penalty(self, theta: Theta) -> float:
        """−2 log prior, less its least value."""
        if not self.entries:
            return 0.0
        return float(
            sum(
                _scored(prior, theta[at]).deviance - _scored(prior, prior.arguments[0]).deviance
                for at, prior in self.entries
            )
        )

    def derivatives(self, theta: Theta, expected: bool = False) -> tuple[Theta, Theta]:
        """Half the gradient of the penalty, and half its curvature."""
        gradient, curvature = np.zeros((2, len(theta)))
        for at, prior in self.entries:
            found = _scored(prior, theta[at], expected)
            gradient[at], curvature[at] = -found.scores[0], found.curvatures[0]
        return gradient, curvature

    def coupling(self, theta: Theta) -> Float[np.ndarray, "theta theta"] | None:
        """Any further half curvature, of a penalty that joins several entries. Only shooting
        takes it."""
        return None


def with_prior_rows(
    effects: Float[np.ndarray, "residuals named"],
    lengths: Float[np.ndarray, " named"],
    curvature: Theta,
) -> tuple[Float[np.ndarray, "residuals named"], Float[np.ndarray, " named"]]:
    """A Jacobian and the lengths of its columns, with a row for each prior of that curvature."""
    roots = np.sqrt(curvature[: len(lengths)])
    return np.vstack([effects, np.diag(roots)[roots > 0]]), np.hypot(lengths, roots)


def _scored(prior: Prior, value: float, expected: bool = False) -> Scored:
    distribution, (centre, *others) = DISTRIBUTIONS[prior.distribution], np.array(prior.arguments)
    arguments = distribution.orthogonal(np.float64(value), *others)
    return scored(distribution, centre, arguments, expected=expected)
