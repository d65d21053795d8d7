"""Running a fitted model from a given state: one path, many random ones, or their density."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nullcline.arguments import SOLVERS, check_choice, check_count, check_finite, check_positive
from nullcline.backends.jax.interval import Solver
from nullcline.data.arranging import Arranged, arrange
from nullcline.data.dataset import Data
from nullcline.data.even_steps import first_off_grid
from nullcline.data.schedule import Inputs, schedule
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed, suggest
from nullcline.fitting.cautions import warn_of_trouble
from nullcline.fitting.forecasting.forecast import simulate_rows
from nullcline.fitting.stochastic import densities, spreading
from nullcline.models.base import Model
from nullcline.models.domain import plane
from nullcline.result import Record

MOST_PATH_ROWS = 10_000_000


def simulate(
    record: Record,
    start: Any,
    times: Any,
    inputs: Inputs,
    solver: str | None,
    step: float | None,
    paths: int | None,
    seed: int,
) -> pd.DataFrame:
    if record.roles.space:
        raise NullclineError("A field has no state to run on from. Use predict, on its domain.")
    if not isinstance(start, Mapping | pd.Series):
        raise NullclineError(
            f"The start must map each of the states {listed(record.model.states)} to a value."
        )
    table, wanted = schedule(record.roles, times, inputs)
    found = _followed(record, dict(start), table, solver, step, paths, seed)
    asked = table.frame.iloc[wanted].assign(**{table.names[0]: pd.Series(times).array})
    given = asked.iloc[np.tile(np.arange(len(asked)), paths or 1)].reset_index(drop=True)
    values = pd.DataFrame({name: each[:, wanted].ravel() for name, each in found.items()})
    result = pd.concat([given.iloc[:, :1], values, given.iloc[:, 1:]], axis=1)
    if paths:
        result.insert(0, "path" + "_" * ("path" in result), result.index // len(asked) + 1)
    return result


def _followed(
    record: Record,
    start: Mapping[str, float],
    table: Table,
    solver: str | None,
    step: float | None,
    paths: int | None,
    seed: int,
) -> dict[str, np.ndarray]:
    """The states and the columns, each by path and row. `table` holds the times and the inputs."""
    model, trust = record.model, record.uncertainty
    arranged = _arranged(record, table)
    data = arranged.data.with_times(_earlier_starts(record, start, arranged.data))
    first = _start_state(record, start, data)
    if model.is_stochastic:
        _check_random(solver, step, paths, seed, len(data))
        chosen, cloud = (
            replace(trust, path_step=step or trust.path_step),
            np.tile(first, (paths or 1, 1)),
        )
        parts = spreading.walk(
            model, chosen, data, data.first, lambda _: cloud, np.random.default_rng(seed)
        )
        states = np.concatenate([part for _, part in parts])
        shown = spreading.witness(model, states, data.inputs)
    else:
        if paths is not None:
            raise model.lacks("noise that drives its states, to draw paths from")
        _check_solver(model, solver, step, trust.solver)
        starts = np.where(data.first[:, None], first, np.nan)
        longest = step or trust.step_for(solver)
        shown = simulate_rows(
            model, data, starts, trust.state_scales, solver or trust.solver, longest
        )
        states = shown[:, None]
    warn_of_trouble(record, arranged, data, shown, np.ones(len(data), dtype=bool))
    asked = np.flatnonzero(data.rows >= 0)[np.argsort(data.rows[data.rows >= 0])]
    names = [*model.states, *model.outputs]
    values = np.concatenate([states, spreading.observed(model, data, states)], axis=2)
    return dict(zip(names, values[asked].transpose(2, 1, 0), strict=True))


def density(
    record: Record,
    start: Mapping[str, float] | np.ndarray | None,
    time: float,
    inputs: Mapping[str, float] | None,
    states: Sequence[str] | None,
    seed: int,
) -> pd.DataFrame:
    """From one state or from rows of them; from none, the stationary density."""
    model, trust = record.model, record.uncertainty
    if not model.is_stochastic:
        raise model.lacks("noise that drives its states, to spread them into a density")
    check_count("seed", seed, 0, 2**63)
    check_positive("time", time)
    for name, value in (inputs or {}).items():
        check_finite(f"The input {name!r}", value)
    table, _ = schedule(
        record.roles,
        [0.0, -time if record.roles.backward else time][: 1 + (start is not None)],
        inputs,
    )
    data, sides = _arranged(record, table).data, plane(model.states, states)
    rng = np.random.default_rng(seed)
    if start is None:
        return densities.stationary_density(model, trust, data.inputs[0], sides, rng)
    first = start if isinstance(start, np.ndarray) else _start_state(record, start, data)[None]
    return densities.density_after(model, trust, first, time, data.inputs[0], sides, rng)


def _arranged(record: Record, table: Table) -> Arranged:
    roles = replace(record.roles, time=table.names[0], step=None, run=None)
    return on_grid(record.model, arrange([table], roles))


def _check_random(
    solver: str | None, step: float | None, paths: int | None, seed: int, rows: int
) -> None:
    if solver is not None:
        raise NullclineError("Random paths have a solver of their own. Drop solver.")
    if step is not None:
        check_positive("step", step)
    check_count("paths", 1 if paths is None else paths, 1, max(MOST_PATH_ROWS // rows, 1))
    check_count("seed", seed, 0, 2**63)


def on_grid(model: Model, arranged: Arranged) -> Arranged:
    data = arranged.data
    other = "with stochastic=True" if model.is_stochastic else "the model neural"
    if model.interval and (row := first_off_grid(data, model.interval)) is not None:
        raise NullclineError(
            f"This {'grid' if model.is_stochastic else 'map'} was trained for steps of "
            f"{model.interval:.6g}, but in {arranged.run_names[data.run[row]]} time "
            f"{data.times[row]:.6g} comes {data.intervals[row]:.6g} after the row before. Ask "
            f"for whole steps, or fit {other}, which serves any times."
        )
    return arranged


def _check_solver(model: Model, solver: str | None, step: float | None, usual: str) -> None:
    if model.interval and (solver, step) != (None, None):
        raise NullclineError(
            "A map takes its own steps, with no solver. Drop solver and step, or fit the model "
            "neural."
        )
    if solver is not None:
        check_choice("solver", solver, SOLVERS)
    if step is not None:
        check_positive("step", step)
        if not Solver(solver or usual).is_fixed:
            raise NullclineError(
                "step is for the solvers euler, rk4 and symplectic. Name one, or drop step."
            )


def _given_states(record: Record, start: Mapping[str, float]) -> dict[int, float]:
    model = record.model
    places = {
        name: at
        for name, at in zip(model.outputs, model.measured_states, strict=True)
        if at is not None
    }
    places |= {name: at for at, name in enumerate(model.states)}
    given = {}
    for name, value in start.items():
        if name not in places:
            raise NullclineError(
                f"{name!r} is not a state; the states are "
                f"{listed(model.states)}.{suggest(str(name), places)}"
            )
        given[places[name]] = float(pd.to_numeric(value, errors="coerce"))
        if not np.isfinite(given[places[name]]):
            raise NullclineError(f"The start of {name!r} is {value!r}; it must be a finite number.")
    return given


def _earlier_starts(record: Record, start: Mapping[str, float], data: Data) -> Sequence[float]:
    """With no start given, a simulation begins at the time at which the equations state theirs."""
    return (
        []
        if start
        else [
            time
            for _, time in record.model.stated_starts
            if time is not None and time < data.times[0]
        ]
    )


def _start_state(record: Record, start: Mapping[str, float], data: Data) -> np.ndarray:
    model = record.model
    stated = np.asarray(model.start_values(data.times[0], data.inputs[0]))
    values = {
        state: value
        for (state, time), value in zip(model.stated_starts, stated, strict=True)
        if time in (None, data.times[0])
    } | _given_states(record, start)
    missing = [name for at, name in enumerate(model.states) if at not in values]
    if missing:
        hint = " To find hidden states from measurements, use predict." * bool(
            set(missing) & set(model.hidden)
        )
        raise NullclineError(f"The start needs a value for {listed(missing)}.{hint}")
    return np.array([values[at] for at in range(len(model.states))])
