"""The most likely parameters of typed equations with dW, from several starts."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.stochastic import FilteringMethod
from nullcline.families.stochastic.candidates import (
    LEARNING_ROWS,
    filter_posterior,
    filter_solution,
)
from nullcline.families.typed.candidates import TITLE, described
from nullcline.families.typed.diagnosis import diagnose
from nullcline.families.typed.likelihoods import first_observation, refuted_sensors
from nullcline.families.typed.optima import STARTS_WITH_NETS, EquationSearch
from nullcline.families.typed.starts import Starts
from nullcline.inference.estimate import Estimate
from nullcline.inference.filter_fits import (
    most_likely,
    moved_to,
    recentred,
    with_best_priors,
    with_enough_substeps,
)
from nullcline.inference.filtering import Filtering
from nullcline.inference.multistart import Optimum
from nullcline.language.driving_noise import DW
from nullcline.language.system import System
from nullcline.language.tree import Number, rewrite
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.holdout import Holdout
from nullcline.pipeline.sampling import in_blocks
from nullcline.pipeline.solution import Solution
from nullcline.time_limit import out_of_time
from nullcline.workers import everywhere

# Rows on which starts are tried. They tell the optima apart, and more would only sharpen each.
_START_ROWS = 1000
# Deviance for each measurement that further steps are unlikely to make up.
_HOPELESS = 0.1
# The first few starts are alike, so they agree too easily. Hidden states double the least.
_LEAST_STARTS, _MOST_STARTS = 4, 16


def candidate(system: System, study: Study, method: FilteringMethod) -> Candidate:
    """The best optimum on a sample of the training rows, fitted again on more of them."""
    search = _FilterSearch(system, _sample(system, study.holdout, _START_ROWS), study, method)
    optima, training = search.run().ranked(), _sample(system, study.holdout, LEARNING_ROWS)
    trained = with_enough_substeps(recentred(with_best_priors(moved_to(optima[0].point, training))))

    def refit(study: Study) -> Solution:
        posterior = filter_posterior(trained, study.data)
        (concerns, lost), best = diagnose(posterior, optima), posterior.local.point
        if best.stated_columns:
            free, cost = most_likely(best.but(least_squares=True))
            concerns += refuted_sensors(best, free, posterior.local.cost - cost)
        return described(filter_solution(posterior), concerns, lost, study)

    return study.tested(TITLE, Solution.of(trained), refit)


class _FilterSearch(EquationSearch):
    def __init__(self, system: System, data: Data, study: Study, method: FilteringMethod) -> None:
        super().__init__(system, data, study)
        self._begin, self._tried = partial(_first_steps, system, self.noise, method), 0

    def deviance(self, estimate: Estimate) -> float:
        return Filtering(estimate).cost(estimate)

    def batches(self) -> Iterator[Iterable[Optimum[Estimate] | None]]:
        draws = Starts(_with_usual_noise(self.system, self.data.spacing), self.data, self.rng)
        starts = islice(draws, STARTS_WITH_NETS if self.system.nets else _MOST_STARTS)
        for estimate, cost in everywhere(self._begin, starts):
            self.progress("Fitting from several starts", 0.5 * (1 - 0.8**self._tried))
            self._tried += 1
            hopeful = cost - self.least_deviance < _HOPELESS * self.data.seen.sum()
            if hopeful and not estimate.converged:
                estimate, cost = most_likely(estimate, 45, tolerance=0.01)
            yield [self.optimum(estimate) if np.isfinite(cost) else None]

    def is_enough(self) -> bool:
        least = 2 * _LEAST_STARTS if self.best.point.model.hidden else _LEAST_STARTS
        return out_of_time() or (self._tried >= least and super().is_enough())


def _sample(system: System, holdout: Holdout, most: int) -> Data:
    """Rows that are not held out. Where the equations state a start, no run may begin later."""
    if not system.starts:
        return in_blocks(holdout.training, most)
    shown = holdout.data.blank(holdout.rows).trimmed(leading=False)
    early = np.arange(len(shown)) - shown.run_begin < max(most // len(shown.runs), 50)
    return shown.take(early).take(slice(2 * most))


def _first_steps(
    system: System, noise: str, method: FilteringMethod, drawn: Estimate
) -> tuple[Estimate, float]:
    model = drawn.model.replace(system=system)
    start = Estimate.begin(drawn.data, model, drawn.nodes, drawn.scales)
    observation = first_observation(start, noise)
    start = method.start(start.but(parameters=drawn.parameters, observation=observation))
    if not np.isfinite(Filtering(start).cost(start)):
        start = moved_to(start, drawn.data, min(8, start.solver.most_steps))
    return most_likely(start, 15, tolerance=0.01)


def _with_usual_noise(system: System, spacing: float) -> System:
    """With dW at its size over one interval, so that its factors can be sized as any others."""
    usual = Number(spacing**-0.5)
    definitions = {
        label: rewrite(expression, lambda part: usual if part == DW else part)
        for label, expression in system.definitions.items()
    }
    shared = system.shared and _with_usual_noise(system.shared, spacing)
    return replace(system, definitions=definitions, shared=shared)
