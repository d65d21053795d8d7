"""The search for delays. The cost has a kink, and often a local optimum, wherever a delay is a
whole number of rows; and no slope toward one that is far off. So each is tried at many lengths."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nullcline.data.dataset import Data
from nullcline.data.lags import likely_dead_times
from nullcline.inference.estimate import TIGHT, Estimate
from nullcline.inference.objective import PLAUSIBLE
from nullcline.inference.shooting import Condensed, descend, predicted_cost
from nullcline.models.dead_times import with_dead_times
from nullcline.models.parameters import Parameters
from nullcline.shapes import Float, PerInput
from nullcline.time_limit import out_of_time

# Lengths that are tried: so many all over, in even ratios; and so many rows on either side of each
# promising one.
_ALL_OVER, _BESIDE = 24, 2
# Of a run: with a longer delay, little of it would show the response.
_LONGEST = 0.6
# Within a state's delay. The work grows with their square.
_MOST_ROWS = 120
# Of the lengths, the few that are fitted.
_FOLLOWED = 3
# With more free parameters, each length that is tried would cost as much as a step of the fit. They
# are then held.
_MOST_ADAPTING = 60
# Newton's method is exact at once for a plain parameter, and nearly so for a function of one.
_NEWTON_STEPS = 20
# Of turns over all the delays. The second seldom gains.
_TURNS = 3


class FittedDelay(NamedTuple):
    """A delay's place among the model's, and that of the parameter which sets it."""

    place: int
    parameter: int


def fitted_delays(estimate: Estimate) -> list[FittedDelay]:
    """One for each delay that has a free parameter which no earlier one took."""
    found: dict[int, FittedDelay] = {}
    for index, slopes in enumerate(estimate.kernel.delays().by_theta):
        own = np.flatnonzero((slopes != 0) & estimate.free).tolist()
        for parameter in [at for at in own if at not in found][-1:]:
            found[parameter] = FittedDelay(index, parameter)
    return list(found.values())


def with_length(estimate: Estimate, delay: FittedDelay, length: float) -> Estimate | None:
    """With the delay that long; None if no value within the bounds makes it so."""
    model, (index, at) = estimate.model, delay
    low, high = estimate.parameters.low[at], estimate.parameters.high[at]
    for _ in range(_NEWTON_STEPS):
        error, theta = length - float(model.delays()[index]), model.theta.copy()
        if abs(error) <= 1e-6 * estimate.data.spacing:
            return estimate.but(model=model).with_history(bool(estimate.initial.history))
        if not (slope := estimate.but(model=model).kernel.delays().by_theta[index, at]):
            return None
        aim = theta[at] + error / slope
        # Halfway to a bound, at which the delay may be undefined.
        theta[at] = aim if low <= aim <= high else (theta[at] + (low if aim < low else high)) / 2
        model = model.replace(theta=theta)
    return None


def longest_delay(estimate: Estimate, delay: FittedDelay) -> float:
    """That which is tried."""
    data = estimate.data
    if delay.place >= len(estimate.model.delayed_inputs):
        return min(_LONGEST * data.duration, _MOST_ROWS * data.spacing)
    whole, origin = data.input_record
    first, last = (whole.times[each[origin]] for each in whole.ends)
    return _LONGEST * float(np.max(last - first))


def fits_at_other_lengths(best: Estimate, delay: FittedDelay) -> Iterator[Estimate]:
    """Fits from the lengths that promise most."""
    others = best.free & (np.arange(len(best.free)) != delay.parameter)
    # A longer step is predicted better if the nodes may stray a little.
    eased = best.with_process(level=max(best.process.level, TIGHT))
    held = eased.with_parameters(free=others & (others.sum() <= _MOST_ADAPTING))
    for trial in _promising(held, delay):
        # The others adapt first, or it would be pulled straight back.
        adapted = descend(trial.with_parameters(free=others), iterations=4, tolerance=0.1)[0]
        yield descend(adapted.with_parameters(free=best.free), iterations=12, tolerance=0.02)[0]


def _promising(held: Estimate, delay: FittedDelay) -> list[Estimate]:
    """The estimate with each of a few lengths, midway between rows."""
    spacing, trials = held.data.spacing, dict[int, tuple[float, Estimate]]()
    most = max(int(longest_delay(held, delay) / spacing), 1)

    def ranked(rows: Sequence[float] | Float[np.ndarray, " lengths"]) -> list[int]:
        for row in {int(each) for each in rows if each >= 0}.difference(trials):
            trial = None if out_of_time() else with_length(held, delay, (row + 0.5) * spacing)
            trials[row] = (predicted_cost(trial), trial) if trial else (np.inf, held)
        return sorted(trials, key=lambda row: trials[row][0])

    own, beside = held.model.delays()[delay.place] / spacing, np.arange(-_BESIDE, _BESIDE + 1)
    rows = ranked(np.r_[own + beside, _first_lengths(held, delay, most)])
    # Bisect the gaps beside the best few, down to single rows.
    for _ in range(most.bit_length()):
        tried = np.array([-1, *sorted(trials), max(most, *trials) + 1])
        places = np.searchsorted(tried, rows[:2])[:, None]
        rows = ranked(((tried[places] + tried[places + np.array([-1, 1])]) // 2).ravel())
    # The predictions are rough, unless the fit is near already.
    least = trials[rows[0]][0]
    near = [row for row in rows[:_FOLLOWED] if trials[row][0] < least + 3 * PLAUSIBLE]
    far = [row for row in rows if abs(row - rows[0]) > _BESIDE][:1]
    chosen = near + [row for row in far if trials[row][0] < 2 * least and row not in near]
    return [trials[row][1] for row in chosen if trials[row][0] < np.inf]


def _first_lengths(held: Estimate, delay: FittedDelay, most: int) -> Float[np.ndarray, " lengths"]:
    """In rows: all over, and where the data alone suggest it."""
    rows, inputs = np.geomspace(1, most + 1, _ALL_OVER) - 1, held.model.delayed_inputs
    if delay.place >= len(inputs):
        return rows
    likely = [each[inputs[delay.place]] for each in likely_dead_times(held.data)]
    return np.r_[rows, np.array(likely) / held.data.spacing]


def search_dead_times(estimate: Estimate) -> Estimate:
    """The best fit over the lengths of its fitted delays, with the noise and the priors held."""
    eased = estimate.with_process(level=max(estimate.process.level, TIGHT))
    best, least = descend(eased, iterations=10)
    least += best.history_charge
    for _ in range(_TURNS):
        before = least
        for delay in fitted_delays(best):
            for found in fits_at_other_lengths(best, delay):
                if (cost := Condensed.at(found).cost + found.history_charge) < least:
                    best, least = found, cost
        if least > before - PLAUSIBLE or out_of_time():
            break
    return best


def with_dead_times_fitted(
    estimate: Estimate, data: Data, times: Sequence[float] | PerInput
) -> Estimate:
    """An estimate of `data.delayed(times)` as one of the data, with each dead time above zero a
    free parameter."""
    model, old = with_dead_times(estimate.model, times), estimate.parameters
    new, named = Parameters.of(model), old.names
    # Named parameters may have moved; whatever follows them is in its order.
    places = [new.names.index(name) for name in named if name in new.names]
    places += range(after := max(len(new.names), len(places)), after + len(old.free) - len(places))
    free, precision = model.theta > 0, np.zeros(len(model.theta))
    free[places], precision[places] = old.free, old.precision
    parameters = replace(new, free=free, precision=precision)
    return estimate.but(data=data, model=model, parameters=parameters)
