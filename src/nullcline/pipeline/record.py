"""The plain record of a fit."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from nullcline.data.dataset import Data, Roles
from nullcline.data.table import Table
from nullcline.models.autoencoder import Autoencoder
from nullcline.models.base import Model

TYPED = "typed equations"


@dataclass(frozen=True)
class Finding:
    """Something that is wrong with a fit, and what to do about it."""

    code: str
    message: str


@dataclass(frozen=True)
class Interval:
    """A value with its 95% interval."""

    name: str
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ColumnScore:
    """Root-mean-square errors in one column: the model's free run, and two baselines."""

    column: str
    rmse: float
    mean: float
    last: float
    # The standard deviation of the column.
    spread: float
    # The part of any error that the noise in these rows accounts for.
    noise: float


@dataclass(frozen=True)
class DensityScore:
    """Mean log densities of a column's next value: under the model, and two baselines."""

    column: str
    likelihood: float
    walk: float
    independent: float
    # The share of the values that lay in the model's 95% band.
    covered: float


@dataclass(frozen=True)
class Validation:
    """How a model that had not seen some of the data simulated them."""

    held_out: str
    scores: tuple[ColumnScore, ...]
    # For chaos: the time in which an error grows e-fold, and for which forecasts stayed right.
    lyapunov_time: float | None = None
    horizon: float | None = None
    # If the terms changed once the held-out rows were seen: the relative error of the first ones.
    first_error: float | None = None
    # For a field: how far its equations and conditions fail at fresh points, over its size.
    residual: float | None = None
    conditions: float | None = None
    # For a random process, whose errors are then those of one step.
    densities: tuple[DensityScore, ...] = ()

    def table(self) -> pd.DataFrame:
        errors = pd.DataFrame(map(vars, self.scores), columns=[f.name for f in fields(ColumnScore)])
        if self.densities:
            errors = errors.merge(pd.DataFrame(map(vars, self.densities)))
        return errors.set_index("column")

    def relative(self, error: str = "rmse") -> float:
        """One of the errors as a share of the spread, pooled over the columns."""
        shares = [getattr(score, error) / score.spread for score in self.scores]
        return float(np.sqrt(np.mean(np.square(shares)))) if shares else np.inf


@dataclass(frozen=True)
class Rival:
    """A model that `auto` compared, with its held-out error as a share of the spread."""

    name: str
    error: float


@dataclass(frozen=True)
class LearnedTerm:
    """A `net(...)` in typed equations, the range of its arguments, and a formula for it."""

    call: str
    arguments: tuple[str, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    formula: str | None = None


@dataclass(frozen=True)
class History:
    """How a fit improved: a `measure` after each `unit` of work."""

    values: tuple[float, ...]
    unit: str
    measure: str


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """How far measurements, dynamics and parameters are trusted in a forecast."""

    noise_model: str
    # Each column's noise is sigma·sqrt(1 + (growth·value/scale)²).
    sigma: np.ndarray
    growth: float
    column_scales: np.ndarray
    state_scales: np.ndarray
    # How far each state strays from the model over an interval of `spacing`.
    drift: np.ndarray
    spacing: float
    # R, with R·Rᵀ the covariance of the parameters; and standard errors to a 95% half-width.
    root: np.ndarray
    quantile: float
    stiff: bool
    # For a Hamiltonian: a step that resolves its fastest motion.
    symplectic_step: float | None = None
    # For a system that noise drives: the steps of its filter, and of its random paths.
    substep: float | None = None
    path_step: float | None = None

    @property
    def solver(self) -> str:
        return "symplectic" if self.symplectic_step else "stiff" if self.stiff else "adaptive"

    def step_for(self, solver: str | None = None) -> float:
        """The longest step of a fixed solver, if none is asked for."""
        return (
            self.symplectic_step
            if self.symplectic_step and solver in (None, "symplectic")
            else np.inf
        )

    def noise_at(self, values: np.ndarray) -> np.ndarray:
        """The standard deviation of measuring each of these values of the columns."""
        if self.noise_model == "log":
            return self.sigma * np.abs(values)
        return self.sigma * np.hypot(1, self.growth * values / self.column_scales)


@dataclass(frozen=True, eq=False)
class Shown:
    """What a fit was shown. It is a copy of the measurements, so no model file holds it."""

    tables: list[Table]
    data: Data
    # The rows of the tables that the test held out.
    held: np.ndarray
    # For the conjugate method: the transformed states at each row of the tables.
    conjugates: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Record:
    model: Model
    roles: Roles
    # What kind of model it is, in words.
    title: str
    parameters: tuple[Interval, ...]
    noise: tuple[float, ...]
    uncertainty: Uncertainty
    verdict: str
    reason: str
    findings: tuple[Finding, ...]
    validation: Validation
    # The mean of each column, which is the baseline that a score is compared with.
    means: tuple[float, ...]
    # How the data were read.
    reading: tuple[str, ...]
    notes: tuple[str, ...] = ()
    # For a system that noise drives: that noise in each state, and each sensor's.
    noise_intervals: tuple[Interval, ...] = ()
    rivals: tuple[Rival, ...] = ()
    # For typed equations: the first state of each run, by the run's name.
    starts: tuple[tuple[str, tuple[float, ...]], ...] = ()
    learned_terms: tuple[LearnedTerm, ...] = ()
    # The equations with formulas in place of their nets, refitted.
    formula_equations: str | None = None
    history: History | None = None
    # The command and the versions that made it, each with a heading.
    provenance: tuple[tuple[str, str], ...] = ()
    # For video: how frames become the model's columns.
    autoencoder: Autoencoder | None = None
    shown: Shown | None = None
    # For a field: the coordinates and values that it was fitted to. No model file holds them.
    samples: np.ndarray | None = None
