"""The delays with which each start of typed equations begins, and the history of their runs."""

from collections.abc import Iterable, Iterator

import numpy as np

from nullcline.backends.history import state_delays
from nullcline.data.lags import likely_dead_times
from nullcline.families.typed.stages import polish, profiled_deviance
from nullcline.inference.dead_times import fitted_delays, longest_delay, with_length
from nullcline.inference.estimate import TIGHT, Estimate
from nullcline.inference.history import is_biased, with_other_history
from nullcline.inference.hyperparameters import refine
from nullcline.pipeline.solution import Concern

# Multiples of it fill the unit interval evenly, however few are taken.
_GOLDEN = (5**0.5 - 1) / 2


def with_first_delays(starts: Iterable[Estimate], rng: np.random.Generator) -> Iterator[Estimate]:
    """Two starts of three take dead times that the data suggest. Other delays are spread from half
    a row to the longest, in even ratios. One that is guessed stays, in every other start."""
    likely = None
    for count, start in enumerate(starts):
        data, system, inputs = start.data, start.system, start.model.delayed_inputs
        if likely is None:
            likely = likely_dead_times(data) if inputs else []
        shortest = data.spacing / 2
        for place, delay in enumerate(fitted_delays(start)):
            if system.parameters[delay.parameter] in system.first_values and count % 2 == 0:
                continue
            ratio = max(longest_delay(start, delay) / 2 / shortest, 1.0)
            length = shortest * ratio ** (rng.random() if place else (0.5 + count * _GOLDEN) % 1)
            is_first = (
                delay.place < len(inputs) and inputs[delay.place] not in inputs[: delay.place]
            )
            if is_first and likely and count % 3 < 2:
                length = likely[count // 3 % len(likely)][inputs[delay.place]] + shortest
            start = with_length(start, delay, length) or start
        yield start


def with_best_history(best: Estimate) -> Estimate:
    """An exact fit from a constant history, if that is the likelier and leaves the parameters as
    they are without it; and else from a fitted one."""
    if (other := with_other_history(best.with_process(level=TIGHT))) is None:
        return best
    constant, fitted = sorted(
        (best, polish(refine(other, rounds=2))), key=lambda each: each.initial.history
    )
    if profiled_deviance(fitted) < profiled_deviance(constant):
        return fitted
    return fitted if fitted.converged and is_biased(constant, fitted) else constant


def fitted_history(estimate: Estimate) -> Iterator[Concern]:
    """What was decided, if the history is not the constant one that the language states."""
    if estimate.initial.history:
        runs = "each run" if len(estimate.data.runs) > 1 else "the run"
        yield Concern(
            f"The data do not begin from a constant history, so the first "
            f"{state_delays(estimate.model).max():.3g} in time of {runs} is taken as its history. "
            "To go on from measured rows, use predict; simulate holds its start.",
            "fitted-history",
            "good",
        )
