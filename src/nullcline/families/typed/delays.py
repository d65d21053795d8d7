"""The delays with which each start of typed equations begins, and the history of their runs."""

from collections.abc import Iterable, Iterator

import numpy as np

from nullcline.backends.history import state_delays
from nullcline.data.lags import likely_dead_times, likely_delays
from nullcline.families.typed.stages import polish, profiled_deviance
from nullcline.inference.dead_times import FittedDelay, fitted_delays, longest_delay, with_length
from nullcline.inference.estimate import TIGHT, Estimate
from nullcline.inference.history import is_biased, with_other_history
from nullcline.inference.hyperparameters import refine
from nullcline.pipeline.solution import Concern

# Multiples of it fill the unit interval evenly, however few are taken.
_GOLDEN = (5**0.5 - 1) / 2
# Of the delays that the data suggest for a state, those that are tried.
_SUGGESTED = 4
# The factor by which a state's delay may change, while the nodes are loose.
_TETHER = 2.0


def with_first_delays(starts: Iterable[Estimate], rng: np.random.Generator) -> Iterator[Estimate]:
    """Two starts of three take delays that the data suggest. The others' are spread from half a row
    to the longest, in even ratios. One that is guessed stays, in every other start."""
    suggested: dict[FittedDelay, list[float]] = {}
    for count, start in enumerate(starts):
        system, spacing = start.system, start.data.spacing
        for turn, delay in enumerate(fitted_delays(start)):
            if delay not in suggested:
                suggested[delay] = _suggested(start, delay)
            own, ratio = suggested[delay], max(longest_delay(start, delay) / spacing, 1.0)
            length = spacing / 2 * ratio ** (rng.random() if turn else (0.5 + count * _GOLDEN) % 1)
            if own and count % 3 < 2:
                length = own[count % 3 * (count // 3) % len(own)]
            if count % 2 or system.parameters[delay.parameter] not in system.first_values:
                start = with_length(start, delay, length) or start
            if delay.place >= len(start.model.delayed_inputs):
                start = _tethered(start, delay)
        yield start


def _suggested(start: Estimate, delay: FittedDelay) -> list[float]:
    """The best first. Of one source's several delays, each begins with another."""
    model, data, delays = start.model, start.data, start.system.delays
    own = delays[delay.place]
    if delay.place < len(model.delayed_inputs):
        at = model.delayed_inputs[delay.place]
        found = [each[at] + data.spacing / 2 for each in likely_dead_times(data)]
    else:
        columns, state = model.measured_states, start.system.states.index(own.source.label)
        seeing = [own.name.label in start.system.uses(rate) for rate in start.system.rate_names]
        targets = [at for at, each in enumerate(columns) if each is not None and seeing[each]]
        if state not in columns or not targets:
            return []
        most = int(longest_delay(start, delay) / data.spacing / 2)
        found = likely_delays(data, columns.index(state), targets, most)[:_SUGGESTED]
    earlier = sum(each.source == own.source for each in delays[: delay.place])
    return found[earlier:]


def _tethered(start: Estimate, delay: FittedDelay) -> Estimate:
    """With a state's delay bounded near its length, and at a row or more. Under that,
    (x - x(t - d))/d is the rate itself, and would fit any loose nodes."""
    spacing, at = start.data.spacing, delay.parameter
    length = max(float(start.model.delays()[delay.place]), spacing)
    lengths = max(length / _TETHER, spacing), length, length * _TETHER
    shorter, middle, longer = (with_length(start, delay, each) for each in lengths)
    start = middle or start
    ends = sorted((each or start).model.theta[at] for each in (shorter, longer))
    low, high = start.parameters.low.copy(), start.parameters.high.copy()
    low[at], high[at] = ends
    return start.with_parameters(low=low, high=high) if shorter and longer else start


def untethered(rough: Estimate) -> Estimate:
    """With the bounds that its model has."""
    low, high = rough.model.bounds
    return rough.with_parameters(low=low, high=high) if rough.model.delayed_states else rough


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
