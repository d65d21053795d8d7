"""A Gaussian process as a candidate, and its fit of all the data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.gaussian_process.kernels import (
    cautious_precision,
    new_process,
    process_of,
    with_best_kernel,
)
from nullcline.families.gaussian_process.stable import rests_elsewhere, stabilised
from nullcline.families.learned.trials import Finish, Trials
from nullcline.families.neural.candidates import finish_network
from nullcline.families.neural.networks import refine_network
from nullcline.families.stable.checks import comes_to_rest
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.hyperparameters import refine
from nullcline.inference.objective import Posterior
from nullcline.inference.shooting import Condensed, shooting_posterior
from nullcline.models.gaussian_process import StableKernelField
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.solution import Concern, Evidence, Solution
from nullcline.shapes import CovarianceFactor, Theta
from nullcline.time_limit import out_of_time

# Choices of the kernel, at most. Clean data need the most, as their noise falls in each.
_ROUNDS = 6
# The evidence is broad in the scales, so a change of the noise by this share would not move them.
_STEADY = 0.25


@dataclass(frozen=True)
class _Cautious(Posterior[Condensed]):
    """Its covariance is that under wider priors."""

    wider: Posterior[Condensed]

    @property
    def covariance_factor(self) -> CovarianceFactor:
        return self.wider.covariance_factor


def candidate(trials: Trials, stable: bool) -> Candidate:
    """Fitted without the held-out rows, and tested on them."""
    trained = _trained(trials.holdout.training, trials.noise)
    finish = partial(_finish, trained)
    if stable:
        return trials.tested("a stable Gaussian process", stabilised(trained), finish, _stable)
    return trials.tested("a Gaussian process", trained, finish, _free)


def _trained(data: Data, noise: str) -> Estimate:
    """Alternate between the noise and the kernel, until the noise is steady."""
    # Tightening before the noise is known stalls on clean data.
    estimate = with_best_kernel(refine(new_process(loose_start(data, noise)), rounds=2))
    for _ in range(_ROUNDS):
        before = estimate.sigma
        estimate = with_best_kernel(refine(estimate, rounds=2, process_noise=True, least_gain=1.0))
        if np.abs(np.log(estimate.sigma / before)).max() < _STEADY or out_of_time():
            break
    return refine_network(estimate)


def _finish(trained: Estimate, data: Data) -> Estimate:
    return refine_network(with_best_kernel(finish_network(trained, data)))


def _free(finish: Finish, study: Study) -> Solution:
    free = finish(study.data)
    return _solution(free, cautious_precision(free))


def _stable(finish: Finish, study: Study) -> Solution:
    free = finish(study.data)
    estimate = stabilised(free)
    own = estimate.parameters.precision[: -len(free.free)]
    found = _solution(estimate, np.r_[own, cautious_precision(free)])
    model = found.model
    assert isinstance(model, StableKernelField)
    halving = np.log(2) / model.decay
    note = f"From any start, its Lyapunov function halves within a time of {halving:.3g}."
    return replace(found, notes=(*found.notes, note), checks=(partial(_settles, free),))


def _settles(free: Estimate, evidence: Evidence) -> Iterator[Concern]:
    """For what the family's own check misses, so that the finding is given once."""
    if not any(comes_to_rest(evidence)):
        yield from rests_elsewhere(free, evidence.solution.model.theta[: len(free.scales)])


def _solution(estimate: Estimate, precision: Theta) -> Solution:
    """With bands under those priors, and a note that names the kernel and its scales."""
    model = process_of(estimate)
    lengths = _listed(model.states + model.inputs, model.lengths * model.size)
    amplitudes = _listed([f"{name}'" for name in model.states], model.amplitudes * model.speed)
    note = (
        f"The evidence chose the {model.kernel} kernel, with lengths of {lengths}, and amplitudes "
        f"of {amplitudes}."
    )
    wider = shooting_posterior(estimate.with_parameters(precision=precision))
    posterior = _Cautious(shooting_posterior(estimate).local, wider)
    return replace(Solution.by_shooting(posterior), notes=(note,))


def _listed(names: Iterable[str], values: Iterable[float]) -> str:
    return ", ".join(f"{value:.3g} in {name}" for name, value in zip(names, values, strict=True))
