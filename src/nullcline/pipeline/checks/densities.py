"""Checks of a random process, by the likelihood and calibration of its one-step forecasts."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from nullcline.pipeline.checks.common import NOT_CONVERGED
from nullcline.pipeline.scores import LogDensities
from nullcline.pipeline.solution import Concern, Evidence
from nullcline.shapes import Bool

# Fewer values say nothing of a 95% band.
LEAST_TESTED = 20
# A departure of the coverage from 95% that is too small to matter, however sure.
_COVERAGE = 0.03
# The chance with which a model that adds nothing to a baseline may pass.
_FALSE_GAIN = 0.01


def baselines(evidence: Evidence) -> Iterator[Concern]:
    """The model must not lose to a baseline on held-out values, and must win on all of them.

    Held-out values are few, so the gain is shown on all, less what its parameters get by chance.
    """
    solution, held = evidence.solution, _held(evidence).gain()
    loses = len(held) and held.mean() < -2 * np.nan_to_num(held.std()) / np.sqrt(len(held))
    by_chance = special.chdtri(max(solution.determined, 1), _FALSE_GAIN)
    if loses or not 2 * solution.log_densities.gain().sum() > by_chance:
        yield Concern(
            "The measurements are no more likely under the model than under a random walk or "
            "independent draws. Try a longer record, the inputs, hidden states, or other "
            "equations.",
            "no-better-than-baseline",
            "poor",
        )


def convergence(evidence: Evidence) -> Iterator[Concern]:
    """The optimiser must have stopped by itself."""
    if not evidence.solution.converged:
        yield NOT_CONVERGED


def held_out(evidence: Evidence) -> Iterator[Concern]:
    """There must be enough held-out values, likelier than under a baseline and within the bands."""
    held, own = _held(evidence), evidence.solution.log_densities
    if len(held.model) < LEAST_TESTED:
        yield Concern("There are too few measurements to test a random process.")
    elif held.gain().mean() <= 0:
        yield Concern("On held-out data the model is no better than a random walk or the mean.")
    # Data with no noise at all lie inside any band.
    elif own.covered.mean() < 1 and not evidence.has_found("miscalibrated"):
        yield from miscalibration("held-out values", held.covered)


def miscalibration(what: str, covered: Bool[np.ndarray, " values"]) -> Iterator[Concern]:
    """If the share in the 95% bands is three standard errors off, and by enough to matter."""
    share = covered.mean()
    if abs(share - 0.95) > max(_COVERAGE, 3 * np.sqrt(0.95 * 0.05 / len(covered))):
        yield Concern(
            f"The 95% bands hold {share:.0%} of the {what}. The noise may depend on the state, or "
            "come in jumps.",
            "miscalibrated",
        )


def _held(evidence: Evidence) -> LogDensities:
    return evidence.validation.log_densities or LogDensities.none()
