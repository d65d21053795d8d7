"""Free runs through data that the model has not seen."""

from dataclasses import dataclass, replace

import numpy as np

from nullcline.backends.jax.segments import rates_at, readings
from nullcline.data.dataset import Data
from nullcline.fitting.checking.holdout import Holdout
from nullcline.fitting.checking.uncertainty import placed_model, uncertainty_of
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.forecasting.bands import lyapunov_exponent
from nullcline.fitting.forecasting.forecast import forecast, simulate_rows
from nullcline.models.base import Model
from nullcline.result import ColumnScore, Uncertainty, Validation

WARM_UP = 50
# In Lyapunov times: the shortest record in which chaos shows, and the forecast that is scored.
_CHAOS_SHOWS = 3.0
_CHAOS_SCORED = 1.5
_WINDOWS = 8


@dataclass(frozen=True)
class Replay:
    """A free run of each training run from its first node."""

    states: np.ndarray
    values: np.ndarray


def replay(estimate: Estimate) -> Replay:
    starts = np.where(estimate.data.first[:, None], estimate.nodes, np.nan)
    states = _simulate(estimate, estimate.data, starts)
    return Replay(states, _columns(estimate.model, estimate.data, states))


def validate(estimate: Estimate, data: Data, holdout: Holdout) -> Validation:
    """`estimate` was fitted to `data` without the held-out rows."""
    held = holdout.rows
    if not held.any():
        return Validation("nothing", ())
    exponent = chaos_exponent(estimate, data.duration)
    if exponent and (chaotic := _validate_chaos(estimate, data, holdout, exponent)):
        return chaotic
    means = _means(estimate.data, data)
    whole = np.repeat([held[run].all() for run in data.runs], [r.stop - r.start for r in data.runs])
    if whole.any():
        tested = data.take(whole)
        blank = after_warm_up(estimate.model, tested, least=7)
        values = free_run(estimate, tested, blank)
    else:
        last_shown = ~held & np.roll(held, -1)
        tested, blank = data.keep(held | last_shown), held[held | last_shown]
        starts = np.full((len(tested), len(estimate.scales)), np.nan)
        starts[~blank] = estimate.nodes[_same_rows(estimate.data, tested.take(~blank))]
        values = _columns(estimate.model, tested, _simulate(estimate, tested, starts))
    return Validation(
        holdout.description,
        scores(tested, blank, values, means, spreads(data), uncertainty_of(estimate)),
    )


def after_warm_up(model: Model, data: Data, least: int | None = None) -> np.ndarray:
    """The rows of each run after those that set its state.

    One full row is enough; `least` asks for up to that share of the run, against noise. Hidden
    states take 50 rows or a third of the run. With every start stated, none is needed.
    """
    blank = np.ones(len(data), dtype=bool)
    unstated = set(model.hidden) - {model.states[state] for state, _ in model.stated_starts}
    if len(model.stated_starts) == len(model.states):
        return blank
    for run in data.runs:
        seen = data.seen[run]
        count = len(seen)
        # Up to the row by which every column has been measured.
        needed = 1 + max(int(column.argmax()) for column in seen.T)
        wanted = min(WARM_UP, max(count // 3, len(model.states))) if unstated else 1
        wanted = max(wanted, min(10, count // least)) if least else wanted
        blank[run.start : run.start + max(min(max(needed, wanted), count - 1), 1)] = False
    return blank


def free_run(estimate: Estimate, data: Data, blank: np.ndarray) -> np.ndarray:
    """The columns at each row of `data`, simulated from the rows that are not `blank`."""
    numbered = replace(data, rows=np.arange(len(data)))
    result = forecast(placed_model(estimate), uncertainty_of(estimate), numbered.blank(blank))
    return result.values[result.estimate.data.rows >= 0]


def _means(training: Data, data: Data) -> np.ndarray:
    """Each column's mean in the training rows; in all rows, if only held-out ones measure it."""
    counts = training.seen.sum(axis=0)
    means = np.nansum(training.measured, axis=0) / np.maximum(counts, 1)
    return np.where(counts > 0, means, np.nanmean(data.measured, axis=0))


def spreads(data: Data) -> np.ndarray:
    deviations = np.nanstd(data.measured, axis=0)
    return np.where(deviations > 0, deviations, data.scales)


def scores(
    data: Data,
    scored: np.ndarray,
    values: np.ndarray,
    means: np.ndarray,
    spread: np.ndarray,
    trust: Uncertainty,
) -> tuple[ColumnScore, ...]:
    """Errors on the `scored` rows. A simulation that blew up has an infinite error."""
    noise, found = trust.noise_at(data.measured), []
    for index, name in enumerate(data.roles.outputs):
        column, seen = data.measured[:, index], data.seen[:, index]
        known = (seen & ~scored) | data.first
        last = column[np.maximum.accumulate(np.where(known, np.arange(len(data)), 0))]
        if (rows := seen & scored).any():
            guesses = (values[:, index], means[index], np.where(np.isnan(last), means[index], last))
            rmse, mean, held = (root_mean_square((column - guess)[rows]) for guess in guesses)
            found.append(
                ColumnScore(
                    name,
                    rmse,
                    mean,
                    held,
                    float(spread[index]),
                    root_mean_square(noise[rows, index]),
                )
            )
    return tuple(found)


def root_mean_square(errors: np.ndarray) -> float:
    value = float(np.sqrt(np.mean(errors**2)))
    return value if np.isfinite(value) else np.inf


def chaos_exponent(estimate: Estimate, duration: float) -> float | None:
    """The Lyapunov exponent, if the model is chaotic and not merely unstable.

    An unstable field can be steered through any data by tiny defects. Left alone it leaves them,
    where a chaotic one goes on filling the same region.
    """
    model = estimate.model
    # A flow needs three dimensions for it; a map, one.
    if len(estimate.scales) + bool(model.inputs or model.sees_time) < 3 and not model.interval:
        return None
    exponent = lyapunov_exponent(estimate)
    if not exponent * duration > _CHAOS_SHOWS or _is_linear(estimate):
        return None
    states, nodes = replay(estimate).states, estimate.nodes
    stays = np.abs(states - (nodes.max(axis=0) + nodes.min(axis=0)) / 2) < np.ptp(nodes, axis=0)
    fills = np.abs(np.log(states.std(axis=0) / nodes.std(axis=0))) < np.log(2)
    return exponent if stays.all() and fills.all() else None


def _is_linear(estimate: Estimate) -> bool:
    """Whether the rate midway between two states is the mean of their rates."""
    if estimate.model.interval:
        return False
    rows = slice(None, None, len(estimate.data) // 64 + 1)
    times, inputs, nodes = (
        estimate.data.times[rows],
        estimate.data.inputs[rows],
        estimate.nodes[rows],
    )
    one, other, between = (
        rates_at(estimate.model, times, states, inputs)
        for states in (nodes, nodes[::-1], (nodes + nodes[::-1]) / 2)
    )
    return bool(np.all(np.abs(one + other - 2 * between) <= 1e-8 * np.abs(one).max(axis=0)))


def _validate_chaos(
    estimate: Estimate, data: Data, holdout: Holdout, exponent: float
) -> Validation | None:
    """Many short forecasts, each from a state that is set by the rows before it; None if no run is
    long enough."""
    candidates = np.flatnonzero(holdout.rows)
    stop = np.repeat([run.stop for run in data.runs], [run.stop - run.start for run in data.runs])
    shown = np.r_[np.flatnonzero(~holdout.rows), len(data)]
    ends = np.minimum(stop[candidates], shown[np.searchsorted(shown, candidates)])
    begun = data.run_begin[candidates]
    room = np.where(candidates - begun >= 5, data.times[ends - 1] - data.times[candidates], -1)
    if room.max() <= 0:
        return None
    fitting = np.flatnonzero(room >= min(_CHAOS_SCORED / exponent, room.max()))
    windows = []
    for at in np.unique(fitting[np.linspace(0, len(fitting) - 1, _WINDOWS).astype(int)]):
        rows = np.arange(int(max(begun[at], candidates[at] - WARM_UP)), int(ends[at]))
        lead = (data.times[rows] - data.times[candidates[at] - 1]) * exponent
        windows.append(np.column_stack([rows, lead, np.full(len(rows), at)])[lead < 12])
    rows, lead, window = np.concatenate(windows).T
    tested = replace(data.take(rows.astype(int)), run=window.astype(int))
    unstarted = estimate.but(model=estimate.model.without_starts())
    values = free_run(unstarted, tested, lead > 0)
    spread = spreads(data)
    misses = np.where(
        tested.seen, np.nan_to_num((values - tested.measured) / spread, nan=np.inf), 0
    )
    wrong = (np.sqrt(np.mean(misses**2, axis=1)) > 0.5) & (lead > 0)
    lasted = [lead[run][wrong[run].argmax() if wrong[run].any() else -1] for run in tested.runs]
    near = lead <= max(_CHAOS_SCORED, lead[lead > 0].min())
    means = _means(estimate.data, data)
    found = scores(
        tested.take(near), lead[near] > 0, values[near], means, spread, uncertainty_of(estimate)
    )
    return Validation(holdout.description, found, 1 / exponent, float(np.median(lasted)) / exponent)


def _same_rows(data: Data, part: Data) -> np.ndarray:
    """Where the rows of `part` lie in `data`."""
    order = np.argsort(data.rows)
    return order[np.searchsorted(data.rows, part.rows, sorter=order)]


def _simulate(estimate: Estimate, data: Data, starts: np.ndarray) -> np.ndarray:
    return simulate_rows(estimate.model, data, starts, estimate.scales, estimate.solver)


def _columns(model: Model, data: Data, states: np.ndarray) -> np.ndarray:
    return readings(model, data, states).values[:, : len(model.outputs)]
