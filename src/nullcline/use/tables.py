"""Using a fitted model on tables: filling blanks, and scoring."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nullcline.data.arranging import Arranged, arrange, output_columns
from nullcline.data.dataset import Data
from nullcline.data.roles import choose_run
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed, warn
from nullcline.fitting.cautions import warn_of_trouble
from nullcline.fitting.checking.validation import after_warm_up, scores, spreads
from nullcline.fitting.forecasting.bands import bands
from nullcline.fitting.forecasting.forecast import fixed_estimate, forecast
from nullcline.fitting.markov.pipeline import score_markov
from nullcline.fitting.simulation import on_grid
from nullcline.fitting.stochastic.judging import Forecasts
from nullcline.fitting.stochastic.spreading import Spread, filter_ready, spread
from nullcline.models.markov import MarkovGrid
from nullcline.result import Record, Shown, Validation


def predict(record: Record, tables: list[Table], with_bands: bool) -> pd.DataFrame:
    arranged = on_grid(record.model, _arrange(record, tables))
    _check_starts(record, arranged, arranged.data)
    found = outlook(record, arranged.data, with_bands)
    _warn_along(record, arranged, arranged.data, found)
    data = found.data
    layers = {"": np.where(data.seen, data.measured, found.values)}
    layers |= {"_low": found.low, "_high": found.high} if with_bands else {}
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


def outlook(record: Record, data: Data, with_bands: bool) -> Spread:
    """The forecast of every cell from the measured ones."""
    trust = record.uncertainty
    if record.model.is_stochastic:
        return spread(record.model, trust, data, np.random.default_rng(0))
    result = forecast(record.model, trust, data)
    data, nodes = result.estimate.data, result.estimate.nodes
    low, high = np.full((2, *data.seen.shape), np.nan)
    if with_bands and (known := np.isfinite(nodes).all(axis=1)).any():
        path = result.estimate.on(data.keep(known), nodes[known])
        low[known], high[known] = bands(path, result.values[known], trust.root, trust.quantile)
    return Spread(data, result.values, low, high, nodes, result.begun)


def score(record: Record, tables: list[Table]) -> pd.DataFrame:
    arranged = _arrange(record, tables)
    if record.model.is_stochastic:
        return _score_random(record, arranged.data).table()
    data = on_grid(record.model, arranged).data
    blank = after_warm_up(record.model, data)
    if not data.seen[blank].any():
        raise NullclineError(
            f"There is nothing to score in {tables[0].source}: it needs measurements of "
            f"{listed(record.roles.outputs)} after those that set the state."
        )
    _check_starts(record, arranged, shown := data.blank(blank))
    result = outlook(record, shown, with_bands=False)
    _warn_along(record, arranged, shown, result)
    values = result.values[result.data.rows >= 0]
    found = scores(
        data,
        blank & result.begun[result.data.rows >= 0],
        values,
        np.array(record.means),
        spreads(data),
        record.uncertainty,
    )
    return Validation("", found).table()


def one_step_forecasts(record: Record, data: Data) -> Forecasts:
    model, trust = record.model, record.uncertainty
    data = data.with_times([time for _, time in model.stated_starts if time is not None])
    return Forecasts(filter_ready(fixed_estimate(model, trust, data).but(model=model), trust))


def _score_random(record: Record, data: Data) -> Validation:
    if isinstance(record.model, MarkovGrid):
        return score_markov(record.model, data)
    forecasts = one_step_forecasts(record, data)
    found = forecasts.validation(np.ones(len(forecasts.values), dtype=bool), "")
    if not found.scores:
        raise NullclineError("There is nothing to score: no column is measured twice in a run.")
    return found


def with_data(record: Record, tables: list[Table]) -> Record:
    data = on_grid(record.model, _arrange(record, tables)).data
    if not data.seen.any():
        raise NullclineError(f"{tables[0].source} has no values of {listed(record.roles.outputs)}.")
    return replace(record, shown=Shown(tables, data, np.zeros(0, dtype=int)))


def _arrange(record: Record, tables: list[Table]) -> Arranged:
    """The tables may mark their runs otherwise than those that the model was fitted to."""
    roles = record.roles
    if not (roles.run and tables[0].match(roles.run)):
        roles = replace(roles, run=choose_run(tables[0], None, [*roles.outputs, *roles.inputs]))
    return arrange(tables, roles)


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


def _check_starts(record: Record, arranged: Arranged, data: Data) -> None:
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
            warn(
                f"In {name}, {count} measured values cannot set {unknown} states; the rest start "
                "at typical values. Give more rows."
            )


def _warn_along(record: Record, arranged: Arranged, data: Data, found: Spread) -> None:
    """Cutting may have renumbered the runs of the forecast; messages need the user's own."""
    own = data.with_times(found.data.times[found.data.rows < 0].tolist())
    warn_of_trouble(record, arranged, own, found.states, found.begun)
