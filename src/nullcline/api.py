"""`fit`, `load`, the Fit that they return, and `generate`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import jax
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nullcline import storage
from nullcline.choices import check_count
from nullcline.data.cells import Conventions
from nullcline.data.frames import is_video, load_video
from nullcline.data.reading import Source, load_tables
from nullcline.data.schedule import Inputs, schedule
from nullcline.errors import NullclineError, listed, suggest
from nullcline.fields import prediction as field_prediction
from nullcline.fields.pipeline import fit_field
from nullcline.fitting import prediction, simulation, video
from nullcline.fitting.pipeline import fit_request
from nullcline.fitting.progress import Progress, silent
from nullcline.models.base import Model
from nullcline.models.domain import REACH, grid
from nullcline.models.equations import Equations
from nullcline.models.markov import MarkovGrid
from nullcline.report.summary import as_json, summary
from nullcline.requests import AnyRequest, prepare_any
from nullcline.requests.field import FieldRequest
from nullcline.requests.options import ModelChoice, Options
from nullcline.requests.video import VideoRequest
from nullcline.result import Finding, Interval, Record
from nullcline.systems.sampling import MOST_ROWS, SystemChoice, known_system, sample

Tables: TypeAlias = Source | np.ndarray | Sequence[Source | np.ndarray]


@contextmanager
def _numerics() -> Iterator[None]:
    """Float64 for this call alone. A trial that overflows is a rejected step, not a warning.

    BLAS gets one thread: its matrices here are small, and more would compete with XLA's.
    """
    with jax.enable_x64(True), np.errstate(all="ignore"), threadpool_limits(1, user_api="blas"):
        yield


def _interval_table(intervals: tuple[Interval, ...]) -> pd.DataFrame:
    table = pd.DataFrame(map(vars, intervals), columns=["name", "value", "low", "high"])
    return table.set_index("name").astype(float)


class Fit:
    """A model with its uncertainty, held-out score, verdict and findings."""

    def __init__(self, record: Record) -> None:
        self.record = record

    def __repr__(self) -> str:
        return summary(self.record)

    @property
    def model(self) -> Model:
        return self.record.model

    @property
    def equations(self) -> str:
        """Text in the equation language."""
        return self.model.text()

    @property
    def parameters(self) -> pd.DataFrame:
        """By name: `value`, and `low` and `high` of its 95% interval."""
        return _interval_table(self.record.parameters)

    @property
    def noise_intervals(self) -> pd.DataFrame:
        """Where noise drives the system: `process: <state>` and `sensor: <column>`, as
        `parameters`."""
        return _interval_table(self.record.noise_intervals)

    @property
    def noise(self) -> pd.Series:
        """The measurement standard deviation of each column; of its logarithm for log noise."""
        return pd.Series(self.record.noise, index=list(self.model.outputs), name="noise")

    @property
    def verdict(self) -> str:
        """`good`, `doubtful` or `poor`."""
        return self.record.verdict

    @property
    def findings(self) -> list[Finding]:
        return list(self.record.findings)

    @property
    def validation(self) -> pd.DataFrame:
        """The held-out errors, in the form that `score` returns."""
        return self.record.validation.table()

    @property
    def starts(self) -> pd.DataFrame:
        """For typed equations, the state at which each run began."""
        return pd.DataFrame.from_dict(
            dict(self.record.starts), orient="index", columns=list(self.model.states)
        )

    @property
    def conjugates(self) -> pd.DataFrame:
        """After the conjugate method: the table, with each run's states transformed."""
        shown = self.record.shown
        if shown is None or shown.conjugates is None:
            raise NullclineError(
                'Only a fit by method="conjugate" has conjugates. A model file does not keep them, '
                "since they are a copy of the measurements."
            )
        frame = prediction.joined(self.record, shown.tables)
        frame[list(self.model.outputs)] = shown.conjugates
        return frame

    def coverage(self, table: Tables | None = None) -> pd.DataFrame:
        """Whether the data support the model at each row's states and inputs, or over their box.

        `distance` is to the nearest data, as a share of the box's side.
        """
        domain = self.model.domain
        assert domain is not None
        points = grid(domain.low, domain.high) if table is None else self._points(table)
        distance = domain.distance(points)
        found = pd.DataFrame({"distance": distance, "supported": distance <= REACH})
        return pd.concat([pd.DataFrame(points, columns=list(domain.names)), found], axis=1)

    def energy(self, table: Tables) -> pd.Series:
        """At each row's states and inputs: a Hamiltonian's H, or a stable model's V."""
        points = np.split(self._points(table), [len(self.model.states)], axis=1)
        with _numerics():
            values = np.asarray(jax.vmap(self.model.energy)(*map(jax.numpy.asarray, points)))
        return pd.Series(
            values, table.index if isinstance(table, pd.DataFrame) else None, name="energy"
        )

    def encode(self, frames: Any) -> pd.DataFrame:
        """For a model of video: the run, the time and the latent positions of each frame."""
        with _numerics():
            return video.encoded(self.record, load_video(frames))

    def decode(self, table: Source) -> np.ndarray:
        """For a model of video: the frame that each row's latent positions stand for."""
        shape = video.autoencoder_of(self.record).frame_shape
        with _numerics():
            return video.decoded(self.record, *load_tables(table, Conventions())).reshape(
                -1, *shape
            )

    def residuals(self, table: Tables) -> pd.DataFrame:
        """For a field: each equation's left side less its right, at each row's coordinates."""
        with _numerics():
            return field_prediction.residuals(self.record, load_tables(table, Conventions()))

    @property
    def _predictor(self) -> ModuleType:
        return field_prediction if self.record.roles.space else prediction

    def _points(self, table: Tables, names: tuple[str, ...] = ()) -> np.ndarray:
        assert self.model.domain is not None
        names = names or self.model.domain.names
        return np.vstack(
            [
                np.column_stack(
                    [each.numbers(each.find(name, "a state or input")) for name in names]
                )
                for each in load_tables(table, Conventions())
            ]
        )

    def summary(self) -> str:
        return summary(self.record)

    def to_dict(self) -> dict[str, Any]:
        """What `nullcline fit --json` prints."""
        return as_json(self.record)

    def learned_term(self, index: int = 0, points: int = 41) -> pd.DataFrame:
        """A `net(...)` of typed equations on a grid over the range of its arguments."""
        terms = self.record.learned_terms
        if not isinstance(self.model, Equations) or not 0 <= index < len(terms):
            raise NullclineError(
                f"There is no learned term {index}; the equations have {len(terms)} net(...)."
            )
        term = terms[index]
        where = grid(np.array(term.low), np.array(term.high), points)
        with _numerics():
            values = np.asarray(
                jax.vmap(self.model.net_value, (None, 0))(index, jax.numpy.array(where))
            )
        return pd.DataFrame(np.column_stack([where, values]), columns=[*term.arguments, term.call])

    def predict(
        self,
        table: Tables,
        bands: bool = False,
        *,
        decimal: str | None = None,
        dates: str | None = None,
    ) -> Any:
        """The same rows with the blank measured cells filled in.

        In each run the measured cells set the state, and the blanks after them are simulated.
        `bands` adds `<column>_low` and `<column>_high`: 95% for a new measurement. For a model
        of video, it fills the frames that are all NaN.
        """
        if is_video(table):
            if bands:
                raise NullclineError("Frames have no bands. Predict the table from encode instead.")
            with _numerics():
                return video.predict_frames(self.record, load_video(table))
        tables = load_tables(table, Conventions(decimal, dates))
        with _numerics():
            filled = self._predictor.predict(self.record, tables, bands)
        if isinstance(table, pd.DataFrame):
            from_index = tables[0].names[: len(tables[0].names) - len(table.columns)]
            spelled = {str(name).strip(): name for name in table.columns}
            return filled.drop(columns=from_index).rename(columns=spelled).set_axis(table.index)
        return filled

    def simulate(
        self,
        start: Mapping[str, float],
        times: Any,
        inputs: Inputs = None,
        paths: int | None = None,
        *,
        seed: int = 0,
        solver: str | None = None,
        step: float | None = None,
    ) -> pd.DataFrame:
        """Run the model from `start` at the first of `times`.

        `inputs` gives each input as a number or a value for each time; or it is a table with a
        time column of its own. `solver` is "adaptive", "stiff", "rk4" or "euler"; the last two
        take steps of at most `step`, or one from each time to the next. A random model gives one path,
        or that many `paths`, numbered in a column `path`.
        """
        if self.record.roles.space:
            raise NullclineError("A field has no state to run on from. Use predict, on its domain.")
        if not isinstance(start, Mapping | pd.Series):
            raise NullclineError(
                "The start must map each state to a value; the states are "
                f"{listed(self.model.states)}."
            )
        table, wanted = schedule(self.record.roles, times, inputs)
        with _numerics():
            found = simulation.simulate(self.record, dict(start), table, solver, step, paths, seed)
        asked = table.frame.iloc[wanted].assign(**{table.names[0]: pd.Series(times).array})
        given = asked.iloc[np.tile(np.arange(len(asked)), paths or 1)].reset_index(drop=True)
        values = pd.DataFrame({name: each[:, wanted].ravel() for name, each in found.items()})
        result = pd.concat([given.iloc[:, :1], values, given.iloc[:, 1:]], axis=1)
        if paths:
            result.insert(0, "path" + "_" * ("path" in result), result.index // len(asked) + 1)
        return result

    def density(
        self,
        start: Mapping[str, float] | Tables,
        time: float,
        inputs: Mapping[str, float] | None = None,
        *,
        states: Sequence[str] | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """For a random model: the density on a grid of one or two `states`, that long after
        `start`, which is one state or a table of a population's."""
        first: Any = (
            dict(start)
            if isinstance(start, Mapping | pd.Series)
            else self._points(start, self.model.states)
        )
        if isinstance(first, np.ndarray) and np.isnan(first).any():
            raise NullclineError("Each member of the population needs a value of every state.")
        with _numerics():
            return simulation.density(self.record, first, time, inputs, states, seed)

    def stationary_density(
        self,
        inputs: Mapping[str, float] | None = None,
        *,
        states: Sequence[str] | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The density that a random model settles to, under constant inputs."""
        with _numerics():
            return simulation.density(self.record, None, 1.0, inputs, states, seed)

    def relaxation_times(self, count: int = 5) -> np.ndarray:
        """For a Markov grid: the times in which its slowest modes fall e-fold, longest first."""
        if not isinstance(self.model, MarkovGrid):
            raise self.model.lacks("a transition matrix")
        check_count("count", count, 1, 100)
        return self.model.relaxation_times(count)

    def score(
        self, table: Tables, *, decimal: str | None = None, dates: str | None = None
    ) -> pd.DataFrame:
        """By column: the errors `rmse`, `mean` and `last` (the baselines), `spread` and `noise`."""
        tables = load_tables(
            self.encode(table) if is_video(table) else table, Conventions(decimal, dates)
        )
        with _numerics():
            return self._predictor.score(self.record, tables)

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.save(self.record, Path(path))


def fit(table: Tables | None, model: ModelChoice = "auto", **options: Any) -> Fit:
    """Learn or fit a differential equation, and validate it.

    `table` is a file, a DataFrame, an array of video frames, or a list of them (a run each).
    `model` is "auto", "sparse", "neural", "map", "hamiltonian", "stable", "markov", one of their
    classes, or equations as text or as a `pathlib.Path`. The options are time, run, states, inputs,
    space, step, hidden, latents, hold, noise, stochastic, method, intervals, seed, decimal and
    dates. A field whose equations hold its conditions needs no table: give None.
    """
    known = [each.name for each in fields(Options)]
    for name in options.keys() - known:
        raise NullclineError(
            f"There is no option {name!r}; the options are "
            f"{listed(known, 20)}.{suggest(name, known)}"
        )
    return fit_prepared(prepare_any(table, model, Options(**options)))


def fit_prepared(request: AnyRequest, progress: Progress = silent) -> Fit:
    with _numerics():
        if isinstance(request, FieldRequest):
            return Fit(fit_field(request, progress))
        if isinstance(request, VideoRequest):
            return Fit(video.fit_video(request, progress))
        return Fit(fit_request(request, progress))


def generate(
    system: SystemChoice,
    *,
    runs: int | None = None,
    samples: int | None = None,
    pairs: int | None = None,
    step: float | None = None,
    noise: float = 0.0,
    seed: int = 0,
    parameters: Mapping[str, float] | None = None,
    box: Mapping[str, tuple[float, float]] | None = None,
    start: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Simulate a table: 10 `runs` of 21 `samples` a `step` apart, or `pairs`, which are runs of 2.

    `system` is a name or a model from `nc.systems`, typed equations, or a fitted model. Starts
    are uniform on its box; `box` and `start` give ranges or values for some states.
    """
    if pairs is not None:
        if (runs, samples) != (None, None):
            raise NullclineError("Give either pairs, or runs and samples, not both.")
        check_count("pairs", pairs, 1, MOST_ROWS // 2)
        runs, samples = pairs, 2
    counts = 10 if runs is None else runs, 21 if samples is None else samples
    model = known_system(system, parameters)
    with _numerics():
        return sample(model, *counts, step, noise, seed, box or {}, start or {})


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a file written by `Fit.save`."""
    return Fit(storage.load(Path(path)))
