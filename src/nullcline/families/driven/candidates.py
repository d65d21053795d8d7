"""Output-error models as candidates: chosen on whitened errors, confirmed on held-out rows, and
finished by their simulation error over whole runs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.families.driven.choice import best_of, pruned
from nullcline.families.driven.equations import as_estimate, dry_frictions
from nullcline.families.driven.linear import linear_plants
from nullcline.families.driven.rows import Rows, Signals
from nullcline.families.driven.search import nonlinear_plants
from nullcline.families.driven.simulation import Simulation
from nullcline.families.learned.long_runs import simulated_part
from nullcline.families.learned.trials import titled
from nullcline.inference.estimate import Estimate
from nullcline.inference.hyperparameters import refine
from nullcline.inference.shooting import shooting_posterior
from nullcline.pipeline.candidate import CLEARLY_BETTER, Candidate, Study, validate
from nullcline.pipeline.holdout import Holdout
from nullcline.pipeline.scores import root_mean_square
from nullcline.pipeline.solution import Solution
from nullcline.time_limit import out_of_time

# Rows of the search: a record is thinned to no fewer than the first, and cut to the second, in so
# many blocks as the integrator has lanes.
_LEAST_ROWS, _MOST_ROWS, _BLOCKS = 2000, 6000, 16
# Of the held-out error: what a linear model of another order must cut it to.
_OTHER_ORDER = 0.9
# Simpler plants that the search passed on its way, and that are tested beside its last.
_SIMPLER = 3
# Of a free run's error: the most to which it may grow where signs replace smoothed ones.
_AS_CLOSE = 1.25


class OutputError:
    """The search, on the rows that a holdout leaves."""

    def __init__(self, study: Study, holdout: Holdout) -> None:
        self._study, self._holdout = study, holdout
        data = simulated_part(study.data)
        self._training = Rows.of(Signals(data), np.isin(data.rows, holdout.training.rows))
        self._thinned = self._training.thinned(_LEAST_ROWS)
        self._linear: list[Simulation] = []

    def linear(self, hidden: int | None = None) -> list[Candidate]:
        """The linear model that predicts the held-out rows best; none if every fit overflows."""
        self._study.progress("Fitting linear models", 0.25)
        asked = self._study.options.hidden
        rows = self._thinned.in_blocks(_MOST_ROWS, _BLOCKS)
        self._linear = fits = linear_plants(rows, hidden if asked is None else asked)
        if not fits:
            return []
        fits = fits if asked is None else fits[-1:]
        best = best_of(fits)
        others = [each for each in fits if each is not best]
        found = self._confirmed("linear equations", best, others, _OTHER_ORDER)
        return [replace(each, is_baseline=True) for each in found]

    def nonlinear(self) -> list[Candidate]:
        """A linear model with further terms; none if no term pays."""
        self._study.progress("Adding terms to the linear model", 0.35)
        fits = nonlinear_plants(self._linear, self._study.options.hidden) if self._linear else []
        if not fits or fits[0].plant.is_linear:
            return []
        simpler = [pruned(fits[0], is_last=True)]
        for fit in fits[1:]:
            if fit.plant.complexity < simpler[-1].plant.complexity - 1 and not fit.plant.is_linear:
                simpler.append(fit)
        title = "output-error equations"
        found = self._confirmed(title, simpler[0], simpler[1 : 1 + _SIMPLER], CLEARLY_BETTER)
        # Its terms have paid their price already.
        return [replace(each, margin=1.0) for each in found]

    def _confirmed(
        self, title: str, best: Simulation, others: Sequence[Simulation], margin: float
    ) -> list[Candidate]:
        """The best fit, unless another cuts its held-out error to that share."""
        found = self._tested(title, best)
        for fit in others:
            if found and out_of_time():
                break
            other = self._tested(title, fit)
            if other and (not found or other[0].error < margin * found[0].error):
                found = other
        return found

    def _tested(self, title: str, fit: Simulation) -> list[Candidate]:
        study, plant = self._study, fit.plant
        trial = _over_whole_runs(fit, self._thinned).on(self._training)
        if not np.isfinite(trial.misfit):
            return []
        solution = Solution.of(_with_its_noise(as_estimate(trial, study.options.noise)))
        validation = validate(solution, self._holdout, np.random.default_rng(study.options.seed))
        title = titled(title, len(plant.states) - len(plant.outputs))
        refit, checks = partial(_finished, fit, trial), study.request.family.checks
        return [Candidate(title, solution, validation, refit, checks, self._holdout)]


def _over_whole_runs(fit: Simulation, rows: Rows) -> Simulation:
    """By the plain simulation error. Whitened errors lead there, since they forgive a drift."""
    return replace(fit.on(rows).fitted(6), may_drift=False, drift=()).fitted(30, 1e-4)


def _finished(fit: Simulation, trial: Simulation, study: Study) -> Solution:
    """The fit of all the rows."""
    signals, noise = fit.rows.signals, study.options.noise
    rows = Rows.of(signals, np.ones(len(signals.data), dtype=bool))
    thinned = rows.thinned(_LEAST_ROWS)
    fits = [_over_whole_runs(fit, thinned), trial.on(thinned).fitted(30, 1e-4)]
    fit = min(fits, key=lambda each: each.misfit).on(rows).fitted(15, 1e-4)
    estimate = _run_freely(as_estimate(fit, noise))
    if dry_frictions(fit):
        dry = _run_freely(as_estimate(fit, noise, dry=True))
        estimate = dry if _error(dry) < _AS_CLOSE * _error(estimate) else estimate
    is_white = fit.independent == rows.data.seen.sum()
    polished = refine(
        estimate, rounds=4, iterations=4, growth=is_white, least_gain=max(0.3, 0.005 * len(rows))
    )
    if _error(_run_freely(polished)) < _AS_CLOSE * _error(estimate):
        estimate = polished.but(converged=True)
    return Solution.by_shooting(shooting_posterior(estimate))


def _run_freely(estimate: Estimate) -> Estimate:
    return _with_its_noise(estimate.but(nodes=estimate.simulate()))


def _with_its_noise(estimate: Estimate) -> Estimate:
    """With the noise that its nodes leave."""
    data, observation = estimate.data, estimate.observation
    errors = observation.transform(estimate.columns(estimate.nodes)) - observation.transform(
        data.measured
    )
    sigma = np.array(
        [root_mean_square(own[seen]) for own, seen in zip(errors.T, data.seen.T, strict=True)]
    )
    if observation.pooled:
        sigma[:] = root_mean_square(errors[data.seen])
    return estimate.with_observation(sigma=np.maximum(sigma, observation.floor))


def _error(estimate: Estimate) -> float:
    return float(np.exp(np.log(estimate.observation.relative).mean()))
