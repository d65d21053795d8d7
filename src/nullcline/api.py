"""`fit`, `load`, and the Fit that they return."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nullcline import storage
from nullcline.data.cells import Conventions
from nullcline.data.reading import Source, load_tables
from nullcline.data.schedule import Inputs, schedule
from nullcline.errors import NullclineError, listed, suggest
from nullcline.fitting import prediction
from nullcline.fitting.pipeline import fit_request
from nullcline.fitting.progress import Progress, silent
from nullcline.models.base import Model
from nullcline.models.equations import Equations
from nullcline.report.summary import as_json, summary
from nullcline.request import ModelChoice, Options, Request, prepare
from nullcline.result import Finding, Record

Tables: TypeAlias = Source | Sequence[Source]


@contextmanager
def _numerics() -> Iterator[None]:
    """Float64 for this call alone. A trial that overflows is a rejected step, not a warning.

    BLAS gets one thread: its matrices here are small, and more would compete with XLA's.
    """
    with jax.enable_x64(True), np.errstate(all="ignore"), threadpool_limits(1, user_api="blas"):
        yield


class Fit:
    """A model with its uncertainty, held-out score, verdict and findings."""

    def __init__(self, record: Record) -> None:
        self._record = record

    def __repr__(self) -> str:
        return summary(self._record)

    @property
    def model(self) -> Model:
        return self._record.model

    @property
    def equations(self) -> str:
        """Text in the equation language."""
        return self.model.text()

    @property
    def parameters(self) -> pd.DataFrame:
        """By name: `value`, and `low` and `high` of its 95% interval."""
        rows = map(vars, self._record.parameters)
        return (
            pd.DataFrame(rows, columns=["name", "value", "low", "high"])
            .set_index("name")
            .astype(float)
        )

    @property
    def noise(self) -> pd.Series:
        """The measurement standard deviation of each column; of its logarithm for log noise."""
        return pd.Series(self._record.noise, index=list(self.model.outputs), name="noise")

    @property
    def verdict(self) -> str:
        """`good`, `doubtful` or `poor`."""
        return self._record.verdict

    @property
    def findings(self) -> list[Finding]:
        return list(self._record.findings)

    @property
    def validation(self) -> pd.DataFrame:
        """The held-out errors, in the form that `score` returns."""
        rows = map(vars, self._record.validation.scores)
        return pd.DataFrame(
            rows, columns=["column", "rmse", "mean", "last", "spread", "noise"]
        ).set_index("column")

    @property
    def starts(self) -> pd.DataFrame:
        """For typed equations, the state at which each run began."""
        return pd.DataFrame.from_dict(
            dict(self._record.starts), orient="index", columns=list(self.model.states)
        )

    def summary(self) -> str:
        return summary(self._record)

    def to_dict(self) -> dict[str, Any]:
        """What `nullcline fit --json` prints."""
        return as_json(self._record)

    def learned_term(self, index: int = 0, points: int = 41) -> pd.DataFrame:
        """A `net(...)` of typed equations on a grid over the range of its arguments."""
        terms = self._record.learned_terms
        if not isinstance(self.model, Equations) or not 0 <= index < len(terms):
            raise NullclineError(
                f"There is no learned term {index}; the equations have {len(terms)} net(...)."
            )
        term = terms[index]
        points = min(points, max(2, int(1e5 ** (1 / len(term.arguments)))))
        axes = np.meshgrid(*np.linspace(term.low, term.high, points).T, indexing="ij")
        grid = np.column_stack([axis.ravel() for axis in axes])
        with _numerics():
            values = np.asarray(
                jax.vmap(self.model.net_value, (None, 0))(index, jax.numpy.array(grid))
            )
        return pd.DataFrame(np.column_stack([grid, values]), columns=[*term.arguments, term.call])

    def predict(
        self,
        table: Tables,
        bands: bool = False,
        *,
        decimal: str | None = None,
        dates: str | None = None,
    ) -> pd.DataFrame:
        """The same rows with the blank measured cells filled in.

        In each run the measured cells set the state, and the blanks after them are simulated.
        `bands` adds `<column>_low` and `<column>_high`: 95% for a new measurement.
        """
        tables = load_tables(table, Conventions(decimal, dates))
        with _numerics():
            filled = prediction.predict(self._record, tables, bands)
        if isinstance(table, pd.DataFrame):
            from_index = tables[0].names[: len(tables[0].names) - len(table.columns)]
            spelled = {str(name).strip(): name for name in table.columns}
            return filled.drop(columns=from_index).rename(columns=spelled).set_axis(table.index)
        return filled

    def simulate(
        self, start: Mapping[str, float], times: Any, inputs: Inputs = None
    ) -> pd.DataFrame:
        """Run the model from `start` at the first of `times`.

        `inputs` gives each input as a number or a value for each time; or it is a table with a
        time column of its own.
        """
        if not isinstance(start, Mapping | pd.Series):
            raise NullclineError(
                "The start must map each state to a value; the states are "
                f"{listed(self.model.states)}."
            )
        table, wanted = schedule(self._record.roles, times, inputs)
        with _numerics():
            result = prediction.simulate(self._record, dict(start), table).iloc[wanted]
        return result.reset_index(drop=True).assign(**{table.names[0]: pd.Series(times).array})

    def score(
        self, table: Tables, *, decimal: str | None = None, dates: str | None = None
    ) -> pd.DataFrame:
        """By column: the errors `rmse`, `mean` and `last` (the baselines), `spread` and `noise`."""
        tables = load_tables(table, Conventions(decimal, dates))
        with _numerics():
            return prediction.score(self._record, tables)

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.save(self._record, Path(path))


def fit(table: Tables, model: ModelChoice = "auto", **options: Any) -> Fit:
    """Learn or fit a differential equation, and validate it.

    `table` is a file, a DataFrame, or a list of them (a run each). `model` is "auto", "sparse",
    "neural", one of their classes, or equations as text or as a `pathlib.Path`. The options are
    time, run, states, inputs, step, hidden, hold, noise, method, intervals, seed, decimal, dates.
    """
    known = [each.name for each in fields(Options)]
    for name in options.keys() - known:
        raise NullclineError(
            f"There is no option {name!r}; the options are "
            f"{listed(known, 20)}.{suggest(name, known)}"
        )
    return fit_prepared(prepare(table, model, Options(**options)))


def fit_prepared(request: Request, progress: Progress = silent) -> Fit:
    with _numerics():
        return Fit(fit_request(request, progress))


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a file written by `Fit.save`."""
    return Fit(storage.load(Path(path)))
