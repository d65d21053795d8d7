"""What a family hands to the pipeline, and what a check sees of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Self, TypeAlias, TypeVar

import numpy as np

from nullcline.inference.estimate import Estimate
from nullcline.inference.evidence import best_sigma
from nullcline.inference.hyperparameters import with_best_process_noise
from nullcline.inference.log_likelihood import shooting_log_likelihood
from nullcline.inference.objective import Posterior
from nullcline.inference.shooting import Condensed
from nullcline.inference.uncertainty import Uncertainty, symplectic_step, with_domain
from nullcline.models.parameters import Parameters
from nullcline.pipeline.explanation import Explanation, explain
from nullcline.pipeline.record import Fitted, History
from nullcline.pipeline.scores import LogDensities, Validation

VERDICTS = ("poor", "doubtful", "good")


@dataclass(frozen=True)
class Concern:
    """What a check found. The first sentence of its message may become the verdict's reason."""

    message: str
    # With a code it is listed among the findings.
    code: str | None = None
    # The best verdict that the fit can still have.
    verdict: Literal["poor", "doubtful", "good"] = "doubtful"
    # Whether it names why the model misses the data, where others name symptoms.
    is_cause: bool = False


Check: TypeAlias = Callable[["Evidence"], Iterable[Concern]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(Fitted):
    """A fitted model that is not yet graded."""

    # Its states along its own data, if it has states.
    estimate: Estimate | None = None
    converged: bool = True
    # The measurements that are left once the model is determined, and the parameters that it took.
    freedom: float = np.inf
    determined: float = 1.0
    # How many rows it was fitted to, if that may be fewer than it was given.
    rows: int | None = None
    # The same fit with the process noise that the evidence prefers.
    straying: Estimate | None = None
    # Whether it is a finished fit by matrix-free steps, which has none.
    is_matrix_free: bool = False
    # What the model lacks, if anything does better than noise.
    explanation: Explanation | None = None
    # For a random process: those of its own data.
    log_densities: LogDensities = field(default_factory=LogDensities.none)
    # The held-out test, if the last fit adds to it.
    validation: Validation | None = None
    # Checks that need what only this fit knows. They come before all others.
    checks: tuple[Check, ...] = ()

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        """With the parameters taken as exact, which is enough for a test on held-out rows."""
        return cls(
            model=with_domain(estimate),
            uncertainty=Uncertainty.of(estimate),
            noise=tuple(estimate.sigma.tolist()),
            estimate=estimate,
            converged=estimate.converged,
            rows=len(estimate.data),
        )

    @classmethod
    def by_shooting(cls, posterior: Posterior[Condensed], explained: bool = True) -> Self:
        """With intervals, the process noise for its bands, the course of its fit and, if it is to
        be `explained`, what it lacks."""
        estimate = posterior.local.point
        straying = with_best_process_noise(estimate)
        uncertainty = Uncertainty.of(straying).with_posterior(posterior)
        explanation = explain(posterior, straying) if explained else None
        sigma = best_sigma(posterior)
        if explanation and (scatter := explanation.scatter):
            if scatter.band_sigma is not None:
                # The process noise stood in for the scatter, which is now known.
                steady = estimate.with_observation(sigma=scatter.band_sigma).with_process(level=0.0)
                uncertainty = Uncertainty.of(steady).with_posterior(posterior)
            uncertainty = replace(
                uncertainty,
                covariance_factor=scatter.covariance_factor,
                run_factor=scatter.run_factor,
            )
            sigma = scatter.sigma if explanation.is_complete else sigma
        return replace(
            cls.of(estimate),
            noise=tuple((sigma * estimate.typical_growth).tolist()),
            likelihood=shooting_log_likelihood(posterior) if posterior.local.finite else None,
            history=History(estimate.history, "round", "misfit, over half the range"),
            freedom=posterior.freedom,
            straying=straying,
            explanation=explanation,
        ).with_uncertainty(replace(uncertainty, symplectic_step=symplectic_step(estimate)))

    def with_uncertainty(self, uncertainty: Uncertainty) -> Self:
        """And with the intervals that follow from it."""
        intervals = Parameters.of(self.model).intervals(self.model.theta, uncertainty.half_widths)
        return replace(self, uncertainty=uncertainty, parameters=intervals)

    @property
    def only_scatters(self) -> bool:
        """Whether its runs differ, and nothing but noise is left once that is allowed for."""
        found = self.explanation
        return found is not None and found.scatter is not None and found.is_complete

    @property
    def along(self) -> Estimate:
        """The estimate, for a model that has states."""
        assert self.estimate is not None
        return self.estimate


Derived = TypeVar("Derived")


@dataclass(eq=False)
class Evidence:
    """What a fit is graded on."""

    solution: Solution
    validation: Validation
    # What earlier checks found.
    concerns: list[Concern] = field(default_factory=list)
    _derived: dict[Any, Any] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        """As the concerns so far leave it."""
        return min((each.verdict for each in self.concerns), key=VERDICTS.index, default="good")

    def has_found(self, *codes: str) -> bool:
        """Whether an earlier check gave any of these codes."""
        return any(each.code in codes for each in self.concerns)

    @property
    def has_cause(self) -> bool:
        """Whether an earlier check named a cause."""
        return any(each.is_cause for each in self.concerns)

    def derived(self, compute: Callable[[Solution], Derived]) -> Derived:
        """`compute(solution)`, worked out once for all the checks that need it."""
        if compute not in self._derived:
            self._derived[compute] = compute(self.solution)
        return self._derived[compute]


def raising(*concerns: Concern) -> Check:
    """A check that gives these, for what a fit has found along the way."""
    return partial(_known, concerns)


def _known(concerns: tuple[Concern, ...], evidence: Evidence) -> tuple[Concern, ...]:
    return concerns
