"""Setting the state from measured cells, and simulating on from there."""

from dataclasses import dataclass

import numpy as np

from nullcline.backends.jax.rows import integrate
from nullcline.backends.jax.segments import readings
from nullcline.data.dataset import Data
from nullcline.fitting.engine.estimate import EXACT, LOOSE, Estimate
from nullcline.fitting.engine.shooting import descend, start_rows
from nullcline.fitting.engine.step_counts import plan_steps
from nullcline.models.base import Model
from nullcline.result import Uncertainty


@dataclass(frozen=True)
class Forecast:
    """The state at each row (the estimate's nodes), and the columns that follow from it."""

    estimate: Estimate
    values: np.ndarray
    # The rows from whose measurements the state was set, or which it was simulated on to.
    begun: np.ndarray


def simulate_rows(
    model: Model,
    data: Data,
    starts: np.ndarray,
    scales: np.ndarray,
    solver: str,
    step: float = np.inf,
) -> np.ndarray:
    """The state at each row. Rows of `starts` that are not NaN set it; a run with none is NaN."""
    unset = data.first & np.isnan(starts).any(axis=1)
    # An infinite start keeps one run's last state from passing to the next run.
    starts = np.where(unset[:, None], np.inf, starts)
    states = integrate(model.bare(), starts, data.times, data.input_ends, scales, solver, step)
    return np.where(np.isfinite(states), states, np.nan)


def fixed_estimate(model: Model, trust: Uncertainty, data: Data) -> Estimate:
    """An estimate in which only the nodes can move. They start at the measurements."""
    assert model.domain is not None
    size = len(model.states)
    centre = ((model.domain.low + model.domain.high) / 2)[:size]
    nodes, anchor = np.tile(centre, (len(data), 1)), centre.copy()
    for state, column in zip(model.measured_states, data.filled().T, strict=True):
        if state is not None:
            nodes[:, state] = np.where(np.isnan(column), centre[state], column)
            anchor[state] = np.nan
    complete = _complete_rows(model, data).any()
    anchor[[state for state, _ in model.stated_starts]] = np.nan
    estimate = Estimate.begin(data, model.bare(), nodes, trust.state_scales, trust.noise_model).but(
        column_scales=trust.column_scales,
        sigma=trust.sigma,
        growth=trust.growth,
        free=np.zeros(len(model.theta), dtype=bool),
        scheme="implicit" if trust.stiff else "explicit",
        use_starts=not complete,
        anchor=anchor,
        most_steps=512,
    )
    slack = trust.drift / estimate.state_noise * np.sqrt(data.spacing / trust.spacing)
    return estimate.but(looseness=max(slack.max(), EXACT), slack=slack / slack.max())


def warm_up(
    model: Model, trust: Uncertainty, data: Data
) -> tuple[Estimate, np.ndarray, np.ndarray, np.ndarray]:
    """An estimate; and its rows that tell of the state, those from each run's first of them on, and
    those up to its last. It has a row more wherever a stated start lies at a time that the
    data lack."""
    complete = _complete_rows(model, data)
    if not complete.any():
        data = data.with_times([time for _, time in model.stated_starts if time is not None])
    else:
        # A full row after a blank one is a fresh start, so no forecast looks ahead.
        data = data.cut(complete & ~np.roll(data.seen.any(axis=1), 1))
    estimate = fixed_estimate(model, trust, data)
    telling = np.column_stack([data.seen, start_rows(estimate)]).sum(axis=1) > 0
    begun, warm = np.zeros(len(data), dtype=bool), np.zeros(len(data), dtype=bool)
    for run in data.runs:
        rows = run.start + np.flatnonzero(telling[run])
        if len(rows):
            begun[rows[0] : run.stop] = warm[rows[0] : rows[-1] + 1] = True
    return estimate, telling, begun, warm


def forecast(model: Model, trust: Uncertainty, data: Data) -> Forecast:
    estimate, _, begun, warm = warm_up(model, trust, data)
    data = estimate.data
    starts = np.full(estimate.nodes.shape, np.nan)
    if warm.any():
        starts[warm] = find_states(estimate.on(data.take(warm), estimate.nodes[warm]))
    states = simulate_rows(model, data, starts, trust.state_scales, trust.solver, trust.step_for())
    return Forecast(
        estimate.but(nodes=states),
        readings(estimate.model, data, states).values[:, : len(model.outputs)],
        begun,
    )


def find_states(estimate: Estimate) -> np.ndarray:
    """Smooth the nodes under a fixed model, tightening by stages so that no guess is needed."""
    data = estimate.data
    if data.first.all() and _complete_rows(estimate.model, data).all():
        return estimate.nodes
    final, slack = estimate.looseness, estimate.slack
    looseness = max(LOOSE, final)
    while True:
        stage = estimate.but(
            looseness=looseness, slack=np.maximum(slack, looseness / LOOSE * (looseness > final))
        )
        estimate, _ = descend(plan_steps(stage), iterations=25, tolerance=1e-4)
        if looseness == final:
            return estimate.nodes
        looseness = max(looseness / 20, final)


def _complete_rows(model: Model, data: Data) -> np.ndarray:
    """The rows that measure every state."""
    columns = {
        state: column for column, state in enumerate(model.measured_states) if state is not None
    }
    measured = data.seen[:, list(columns.values())].sum(axis=1)
    return np.asarray(measured == len(model.states))
