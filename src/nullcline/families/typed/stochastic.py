"""The most likely parameters of typed equations with dW, from several starts."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from nullcline.choices import Filtering
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.progress import Progress
from nullcline.fitting.stochastic.likelihood import Likelihood, begun, climb, moved_to
from nullcline.fitting.typed.search import EQUAL, NO_START, Optimum
from nullcline.fitting.typed.stages import is_aliased
from nullcline.fitting.typed.starts import Starts
from nullcline.language.driving_noise import KICK
from nullcline.language.system import System
from nullcline.language.tree import Number, rewrite
from nullcline.workers import everywhere

# Deviance for each measurement that further steps are unlikely to make up.
_HOPELESS = 0.1
_LEAST_STARTS = 4
_MOST_STARTS = 16
_AGREEING = 3
_ALIAS_PENALTY = 20.0


def find_likely(
    system: System,
    data: Data,
    noise: str,
    method: Filtering,
    rng: np.random.Generator,
    progress: Progress,
) -> list[Optimum]:
    """The optima that were reached, the preferred one first."""
    optima: list[Optimum] = []
    draws = Starts(_with_usual_kicks(system, data.spacing), data, rng)
    starts = islice(draws, 3 if system.nets else _MOST_STARTS)
    begin = partial(_first_climb, system, noise, method)
    for index, (estimate, cost) in enumerate(everywhere(begin, starts)):
        progress("Fitting from several starts", 0.5 * (1 - 0.8**index))
        behind = cost - min((each.deviance for each in optima), default=np.inf)
        if not estimate.converged and behind < _HOPELESS * data.seen.sum():
            estimate, cost = climb(estimate, iterations=45)
        if np.isfinite(cost):
            estimate = _positive(estimate, cost)
            optima.append(Optimum(estimate, cost + _ALIAS_PENALTY * is_aliased(estimate)))
        best = min((each.deviance for each in optima), default=np.inf)
        agreeing = sum(each.deviance < best + 1 for each in optima)
        if agreeing >= _AGREEING and index + 1 >= _LEAST_STARTS * (1 + bool(estimate.model.hidden)):
            break
    if not optima:
        raise NullclineError(NO_START)
    return sorted(
        optima, key=lambda each: (max(each.deviance, best + EQUAL), np.sum(each.values < 0))
    )


def _first_climb(
    system: System, noise: str, method: Filtering, drawn: Estimate
) -> tuple[Estimate, float]:
    model = drawn.model.replace(system=system)
    start = Estimate.begin(drawn.data, model, drawn.nodes, drawn.scales, noise)
    start = begun(start.but(precision=drawn.precision), method)
    if not np.isfinite(Likelihood(start).cost(start)):
        start = moved_to(start, drawn.data, min(8, start.most_steps))
    return climb(start, iterations=15)


def _with_usual_kicks(system: System, spacing: float) -> System:
    """With dW at its size over one interval, so that its factors can be sized as any others."""
    usual = Number(spacing**-0.5)
    definitions = {
        label: rewrite(expression, lambda part: usual if part == KICK else part)
        for label, expression in system.definitions.items()
    }
    return replace(system, definitions=definitions)


def _positive(estimate: Estimate, cost: float) -> Estimate:
    """The sign of a noise's factor makes no difference, and so may others'."""
    problem, model = Likelihood(estimate), estimate.model
    negative = np.flatnonzero(model.theta[: len(model.parameter_names)] < 0).tolist()
    for flips in [negative] * (len(negative) > 1) + [[index] for index in negative]:
        theta = estimate.model.theta.copy()
        theta[flips] = np.abs(theta[flips])
        flipped = estimate.with_theta(theta)
        if (theta <= model.bounds[1]).all() and abs(problem.cost(flipped) - cost) < 1e-6:
            estimate = flipped
    return estimate
