"""Using a fitted model on tables: filling blanks, simulating, and scoring."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nullcline.choices import SOLVERS, check_choice, check_positive
from nullcline.data.arranging import Arranged, arrange, output_columns
from nullcline.data.dataset import Data
from nullcline.data.even_steps import first_off_grid
from nullcline.data.roles import choose_run
from nullcline.data.table import Table
from nullcline.errors import NullclineError, NullclineWarning, listed, suggest
from nullcline.fitting.checking.validation import after_warm_up, scores, spreads
from nullcline.fitting.engine.segments import readings
from nullcline.fitting.forecasting.bands import bands
from nullcline.fitting.forecasting.forecast import Forecast, forecast, simulate_rows
from nullcline.language.tree import Name
from nullcline.models.base import Model
from nullcline.models.domain import Domain
from nullcline.result import Record
from nullcline.solve.interval import Solver


def predict(record: Record, tables: list[Table], with_bands: bool) -> pd.DataFrame:
    arranged = _arrange(record, tables)
    result = _forecast(record, arranged, arranged.data)
    data, trust = result.estimate.data, record.uncertainty
    layers = {"": np.where(data.seen, data.measured, result.values)}
    if with_bands:
        layers["_low"], layers["_high"] = np.full((2, *data.seen.shape), np.nan)
        known = np.isfinite(result.estimate.nodes).all(axis=1)
        if known.any():
            path = result.estimate.on(data.keep(known), result.estimate.nodes[known])
            ends = bands(path, result.values[known], trust.root, trust.quantile)
            layers["_low"][known], layers["_high"][known] = ends
    names, frame = _own_names(record, tables[0]), joined(record, tables)
    for suffix, values in layers.items():
        placed = np.full((len(frame), len(names)), np.nan)
        placed[data.rows[data.rows >= 0]] = values[data.rows >= 0]
        for name, column in zip(names, placed.T, strict=True):
            if suffix and name + suffix in (*record.roles.outputs, *record.roles.inputs):
                raise NullclineError(
                    f"The band of {name!r} would overwrite the column {name + suffix!r}."
                )
            frame[name + suffix] = column
    return frame


def score(record: Record, tables: list[Table]) -> pd.DataFrame:
    arranged = _arrange(record, tables)
    data = arranged.data
    blank = after_warm_up(record.model, data)
    if not data.seen[blank].any():
        raise NullclineError(
            f"There is nothing to score in {tables[0].source}: it needs measurements of "
            f"{listed(record.roles.outputs)} after those that set the state."
        )
    result = _forecast(record, arranged, data.blank(blank))
    values = result.values[result.estimate.data.rows >= 0]
    found = scores(
        data,
        blank & result.begun[result.estimate.data.rows >= 0],
        values,
        np.array(record.means),
        spreads(data),
        record.uncertainty,
    )
    return pd.DataFrame(map(vars, found)).set_index("column")


def simulate(
    record: Record, start: Mapping[str, float], table: Table, solver: str | None, step: float | None
) -> pd.DataFrame:
    """`table` holds the times and the inputs."""
    model, trust = record.model, record.uncertainty
    roles = replace(record.roles, time=table.names[0], step=None, run=None)
    arranged = _on_grid(model, arrange([table], roles))
    data = arranged.data.with_times(_earlier_starts(record, start, arranged.data))
    starts = np.full((len(data), len(model.states)), np.nan)
    starts[0] = _start_state(record, start, data)
    _check_solver(model, solver, step, trust.solver)
    states = simulate_rows(
        model,
        data,
        starts,
        trust.state_scales,
        solver or trust.solver,
        step or trust.step_for(solver),
    )
    _warn_of_trouble(record, arranged, data, states, np.ones(len(data), dtype=bool))
    quoted = {Name(name).label: name for name in model.outputs}
    columns = {
        quoted.get(state, state): path for state, path in zip(model.states, states.T, strict=True)
    }
    columns |= dict(zip(model.outputs, readings(model.bare(), data, states).values.T, strict=False))
    values = pd.DataFrame(columns, index=data.rows).reindex(table.frame.index)
    return pd.concat([table.frame.iloc[:, :1], values, table.frame.iloc[:, 1:]], axis=1)


def _arrange(record: Record, tables: list[Table]) -> Arranged:
    """The tables may mark their runs otherwise than those that the model was fitted to."""
    roles = record.roles
    if not (roles.run and tables[0].match(roles.run)):
        roles = replace(roles, run=choose_run(tables[0], None, [*roles.outputs, *roles.inputs]))
    return _on_grid(record.model, arrange(tables, roles))


def _on_grid(model: Model, arranged: Arranged) -> Arranged:
    data = arranged.data
    if model.interval and (row := first_off_grid(data, model.interval)) is not None:
        raise NullclineError(
            f"This map was trained for steps of {model.interval:.6g}, but in "
            f"{arranged.run_names[data.run[row]]} time {data.times[row]:.6g} comes "
            f"{data.intervals[row]:.6g} after the row before. Ask for whole steps, or fit the "
            "model neural, which serves any times."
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


def joined(record: Record, tables: list[Table]) -> pd.DataFrame:
    """The tables one under another, with the measured columns spelled as in the first."""
    names = _own_names(record, tables[0])

    def renamed(table: Table) -> pd.DataFrame:
        own = zip(output_columns(table, record.roles), names, strict=True)
        return table.frame.rename(columns={old: new for old, new in own if old})

    return pd.concat(map(renamed, tables), ignore_index=True)


def _own_names(record: Record, table: Table) -> list[str]:
    own = zip(output_columns(table, record.roles), record.roles.outputs, strict=True)
    return [match or name for match, name in own]


def _forecast(record: Record, arranged: Arranged, data: Data) -> Forecast:
    model = record.model
    if record.uncertainty.noise_model == "log" and (data.measured <= 0).any():
        raise NullclineError("The model has log noise, so every measured value must be positive.")
    unknown = len(model.states) - len(model.stated_starts)
    for run in data.runs:
        count, name = data.seen[run].sum(), arranged.run_names[data.run[run.start]]
        if count == 0 < unknown:
            raise NullclineError(
                f"Nothing sets the state in {name}: give values of {listed(model.outputs)} in "
                "its first rows."
            )
        if count < unknown:
            _warn(
                f"In {name}, {count} measured values cannot set {unknown} states; the rest start "
                "at typical values. Give more rows."
            )
    result = forecast(model, record.uncertainty, data)
    full = result.estimate.data
    # Cutting may have renumbered the runs; messages need the user's own.
    own = data.with_times(full.times[full.rows < 0].tolist())
    _warn_of_trouble(record, arranged, own, result.estimate.nodes, result.begun)
    return result


def _warn_of_trouble(
    record: Record, arranged: Arranged, data: Data, states: np.ndarray, begun: np.ndarray
) -> None:
    domain = record.model.domain
    assert domain is not None
    points = np.column_stack([states, data.inputs])
    outside = domain.outside(points)
    failed = np.isnan(states).any(axis=1) & begun

    def places(rows: np.ndarray) -> str:
        firsts = [run.start + int(rows[run].argmax()) for run in data.runs if rows[run].any()]
        shown = [
            f"{arranged.run_names[data.run[row]]} at time {data.times[row]:.6g}" for row in firsts
        ]
        return ", ".join(shown[:5]) + f" and {len(shown) - 5} more runs" * (len(shown) > 5)

    if outside.any():
        _warn(
            f"outside-data: {_why_outside(domain, points[outside.argmax()])}, and is "
            f"extrapolating in {places(outside)}."
        )
    if failed.any():
        _warn(f"The simulation blew up in {places(failed)}; the values from there on are NaN.")
    if not begun.all():
        _warn(f"Rows before the first measurement stay blank, as in {places(~begun)}.")


def _why_outside(domain: Domain, point: np.ndarray) -> str:
    beyond = domain.beyond_box(point)
    if not beyond.any():
        where = ", ".join(f"{n} = {v:.4g}" for n, v in zip(domain.names[:6], point, strict=False))
        return f"the model saw no data near {where}"
    side = int(beyond.argmax())
    return (
        f"the model was fitted for {domain.names[side]} from {domain.low[side]:.4g} to "
        f"{domain.high[side]:.4g}"
    )


def _warn(message: str) -> None:
    warnings.warn(message, NullclineWarning, stacklevel=6)
