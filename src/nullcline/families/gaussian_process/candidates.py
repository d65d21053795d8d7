"""A Gaussian process as a candidate, and its fit of all the data."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.gaussian_process.kernels import new_process, process_of, with_best_kernel
from nullcline.families.learned.trials import Finish, Trials, finished
from nullcline.families.neural.networks import refine_network
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import carry_over, loose_start
from nullcline.inference.hyperparameters import refine
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.solution import Solution
from nullcline.time_limit import out_of_time

# Choices of the kernel, at most. Clean data need the most, as their noise falls in each.
_ROUNDS = 6
# The evidence is broad in the scales, so a change by this share is as good as none.
_STEADY = 0.25


def candidate(trials: Trials, stable: bool) -> Candidate:
    """Fitted without the held-out rows, and tested on them."""
    start = new_process(loose_start(trials.holdout.training, trials.noise))
    # Tightening before the noise is known stalls on clean data.
    trained = _learned(with_best_kernel(refine(start, rounds=2)))
    return trials.tested("a Gaussian process", trained, partial(_finish, trained), _solution)


def _learned(estimate: Estimate) -> Estimate:
    """Alternate between the noise and the kernel, until both are steady."""
    for _ in range(_ROUNDS):
        before = estimate
        estimate = refine(estimate, rounds=2, process_noise=True, least_gain=1.0)
        if out_of_time():
            break
        estimate = with_best_kernel(estimate)
        if np.abs(np.log(estimate.sigma / before.sigma)).max() < _STEADY:
            break
    return refine_network(estimate)


def _finish(trained: Estimate, data: Data) -> Estimate:
    from nullcline.families.neural.candidates import finish_network
    return refine_network(with_best_kernel(finish_network(trained, data)))


def _solution(finish: Finish, study: Study) -> Solution:
    found = finished(finish, study)
    model = process_of(found.along)
    lengths = _listed(model.states + model.inputs, model.lengths * model.size)
    amplitudes = _listed([f"{name}'" for name in model.states], model.amplitudes * model.speed)
    note = (
        f"The evidence chose the {model.kernel} kernel. Its lengths are {lengths}; and its "
        f"standard deviations about a linear term are {amplitudes}."
    )
    return replace(found, notes=(*found.notes, note))


def _listed(names: Iterable[str], values: Iterable[float]) -> str:
    return ", ".join(f"{value:.3g} in {name}" for name, value in zip(names, values, strict=True))
