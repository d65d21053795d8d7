"""How well some measurements were predicted, beside two baselines."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from nullcline.data.dataset import Data
from nullcline.shapes import Bool, CellMask, Columns, Float, PerColumn, PerRow


@dataclass(frozen=True)
class ColumnScore:
    """Root-mean-square errors in one column: the model's, and the baselines'."""

    column: str
    rmse: float
    mean: float
    last: float
    # The standard deviation of the column.
    spread: float
    # The part of any error that the noise in these rows accounts for.
    noise: float

    @classmethod
    def of(cls, column: str, errors: Iterable[PerRow], spread: float, noise: Any) -> Self:
        """From the errors of the model, of the mean and of the last value."""
        own, mean, last = map(root_mean_square, errors)
        return cls(column, own, mean, last, float(spread), float(np.sqrt(np.mean(noise**2))))


@dataclass(frozen=True)
class DensityScore:
    """Mean log densities of a column's next value: under the model, and two baselines."""

    column: str
    likelihood: float
    walk: float
    independent: float
    # The share of the values that lay in the model's 95% band.
    covered: float


class LogDensities(NamedTuple):
    """Of each of some measurements: under the model, a random walk and independent draws."""

    model: Float[np.ndarray, " values"]
    walk: Float[np.ndarray, " values"]
    independent: Float[np.ndarray, " values"]
    # Whether the model's 95% region held it.
    covered: Bool[np.ndarray, " values"]

    @classmethod
    def none(cls) -> "LogDensities":
        """Of no measurements."""
        return cls(*np.zeros((4, 0)))

    def take(self, index: Any) -> "LogDensities":
        """Of those measurements alone."""
        return LogDensities(*(each[index] for each in self))

    def score(self, column: str) -> DensityScore:
        """The means."""
        return DensityScore(column, *(float(each.mean()) for each in self))

    def gain(self) -> Float[np.ndarray, " values"]:
        """The model's, less the better baseline's."""
        return self.model - max(self.walk, self.independent, key=np.sum)


@dataclass(frozen=True)
class Validation:
    """How a model predicted data that it had not seen."""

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
    # The same of each value, for the checks. No model file holds them.
    log_densities: LogDensities | None = field(default=None, compare=False)
    # If the scores are of a table's latents: those of the same forecasts in its own columns.
    decoded: "Validation | None" = field(default=None, compare=False)

    @property
    def in_columns(self) -> "Validation":
        """As the user is shown it."""
        return self.decoded or self

    def table(self) -> pd.DataFrame:
        """The scores, with a row for each column."""
        errors = pd.DataFrame(map(vars, self.scores), columns=[f.name for f in fields(ColumnScore)])
        if self.densities:
            errors = errors.merge(pd.DataFrame(map(vars, self.densities)))
        return errors.set_index("column")

    def relative(self, error: str = "rmse") -> float:
        """One of the errors as a share of the spread, pooled over the columns."""
        shares = [getattr(score, error) / score.spread for score in self.scores]
        return float(np.sqrt(np.mean(np.square(shares)))) if shares else np.inf


def column_scores(
    data: Data,
    scored: CellMask,
    guesses: tuple[Columns, PerColumn, Columns],
    spread: PerColumn,
    noise: Columns,
) -> tuple[ColumnScore, ...]:
    """For each column with `scored` cells. The guesses are the model's, the mean and the last."""
    errors = [data.measured - guess for guess in guesses]
    return tuple(
        ColumnScore.of(name, (each[rows, at] for each in errors), spread[at], noise[rows, at])
        for at, (name, rows) in enumerate(zip(data.roles.outputs, scored.T, strict=True))
        if rows.any()
    )


def root_mean_square(errors: Float[np.ndarray, " values"]) -> float:
    """Infinite if any is NaN, as after a simulation that blew up."""
    value = float(np.sqrt(np.mean(errors**2)))
    return value if np.isfinite(value) else np.inf


def spreads(data: Data) -> PerColumn:
    """Each column's standard deviation; its size, if it is constant."""
    squares = np.nansum((data.measured - column_means(data)) ** 2, axis=0)
    deviations = np.sqrt(squares / np.maximum(data.seen.sum(axis=0), 1))
    return np.where(deviations > 0, deviations, data.scales)


def column_means(data: Data) -> PerColumn:
    """Zero for a column with no measurement."""
    return np.nansum(data.measured, axis=0) / np.maximum(data.seen.sum(axis=0), 1)
