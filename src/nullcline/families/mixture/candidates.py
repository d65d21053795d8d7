"""Mixtures of more and more components, for as long as held-out jumps become likelier."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nullcline.data.boxes import jumps
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.families.markov.candidates import chain_solution
from nullcline.families.mixture.checks import Scores, forecast_concerns
from nullcline.inference.mixtures import MixtureFit, blank_mixture
from nullcline.models.domain import Domain
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.scores import LogDensities
from nullcline.pipeline.solution import Solution, raising
from nullcline.shapes import States
from nullcline.time_limit import out_of_time

# Jumps on which components are added, and on which the last fit is made. More would add time in
# proportion, and little accuracy.
_LEARNING_JUMPS, _FINAL_JUMPS = 10_000, 40_000
# The most components that are tried unasked; and how many in a row may fail to be better.
_MOST_COMPONENTS, _PATIENCE = 10, 2
# In the log likelihood of a jump. A smaller gain is not worth a component, however sure.
_LEAST_GAIN = 0.005
# For each component and state. Fewer leave its mean and width to chance.
_JUMPS_EACH = 10


def candidate(components: int | None, lag: float, study: Study) -> Candidate:
    """Of that many components; else of the fewest that no more are clearly better than."""
    training = study.holdout.training
    before, after = _pairs(training, lag, _LEARNING_JUMPS)
    affordable = len(before) // (_JUMPS_EACH * before.shape[1])
    if affordable < (components or 1):
        raise NullclineError(
            f"A mixture needs {_JUMPS_EACH} jumps for each component and state, besides those held "
            f"out, and has {len(before)}. Add measurements, or ask for fewer components or states."
        )
    most = components or min(_MOST_COMPONENTS, affordable)
    blank = blank_mixture(study.data.roles.outputs, before, after, lag, study.rng)
    fits = _growing(MixtureFit(blank, before, after), most, study)
    if components:
        return _tested([*fits][-1], study)
    tried: list[tuple[Candidate, MixtureFit]] = []
    likelihoods: list[float] = []
    best = 0
    for at, fit in enumerate(fits):
        if not (found := _tested(fit, study)).validation.densities:
            return found
        tried.append((found, fit))
        likelihoods.append(found.validation.densities[0].likelihood)
        if likelihoods[at] > likelihoods[best] + _LEAST_GAIN and (
            found.displaces(tried[best][0])
            # Held-out jumps may be too few to prove a gain that the others show to be needed.
            or Scores.of(tried[best][1].model, training).misshapen()
        ):
            best = at
        if at - best >= _PATIENCE or out_of_time():
            break
    listed = ", ".join(f"{value:.3f} with {count}" for count, value in enumerate(likelihoods, 1))
    note = f"By the number of components, the held-out log likelihood is {listed}."
    return tried[best][0].adding(notes=(note,))


def _growing(fit: MixtureFit, most: int, study: Study) -> Iterator[MixtureFit]:
    yield fit.improved()
    for count in range(2, most + 1):
        study.progress(f"Fitting a mixture of {count}", 0.8 * (1 - 0.7**count))
        yield (fit := fit.larger(study.rng).improved())


def _tested(fit: MixtureFit, study: Study) -> Candidate:
    def refit(study: Study) -> Solution:
        data, holdout = study.holdout.data, study.holdout
        final = fit.on(*_pairs(data, fit.model.lag, _FINAL_JUMPS)).improved()
        model = final.model.replace(domain=Domain.around(fit.model.states, data.measured))
        held = Scores.of(fit.model, data.keep(holdout.rows))
        return replace(
            chain_solution(model, data),
            converged=final.converged,
            rows=_FINAL_JUMPS if len(jumps(data, model.lag)[0]) > _FINAL_JUMPS else None,
            # So many coefficients flatter their own data, so held-out jumps must show the gain.
            log_densities=found.validation.log_densities or LogDensities.none(),
            checks=(raising(*forecast_concerns(held, Scores.of(model, data))),),
        )

    count = fit.model.components
    title = f"a mixture of {count} normal densities" if count > 1 else "one normal density"
    trial = chain_solution(fit.model, study.data)
    found = study.tested(f"{title} for the next state", trial, refit)
    return found


def _pairs(data: Data, lag: float, most: int) -> tuple[States, States]:
    """The states before and after at most that many jumps, from all over the record."""
    begins, ends = jumps(data, lag)
    kept = np.linspace(0, len(begins) - 1, min(len(begins), most)).astype(int)
    return data.measured[begins[kept]], data.measured[ends[kept]]
