"""The rows of each subject, and how well any values of the channels explain them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.inference.estimate import predictable
from nullcline.inference.stated import Channels, StatedCells
from nullcline.language.system import System
from nullcline.models.base import Model, StatedColumn
from nullcline.shapes import Bool, Float, Int, RowIndices, RowMask

PerSubject: TypeAlias = Float[np.ndarray, " subjects"]
SubjectIndices: TypeAlias = Int[np.ndarray, " subjects"]


def labels_of(system: System, data: Data) -> tuple[tuple[str, ...], RowIndices]:
    """The subjects' labels, and the place of each row's. Those that a fit has seen come first."""
    return data.group(system.drawn[0].column.name)


def check_starts(system: System, data: Data) -> None:
    """Refuse a start that is stated part-way through a run, since each is solved forward."""
    earliest = min(data.times.min(), *system.start_times, np.inf)
    for start in system.starts:
        if start.time is not None and start.time > earliest:
            raise NullclineError(
                f"The start of {start.target.label} is stated at time {start.time:g}, and a run "
                f"begins at {earliest:g}. In a population every start is that of a whole run: "
                f"write {start.target.label}(start), or drop the earlier rows."
            )


def stacked(values: np.ndarray) -> np.ndarray:
    """With the first two axes as one."""
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


class Scores(NamedTuple):
    """Zero in the channels that no cell uses."""

    # −2 log likelihood, given the draws.
    deviance: PerSubject
    # The derivative of the log likelihood in each channel, and its Fisher information.
    scores: Channels
    weights: Channels


@dataclass(frozen=True, eq=False)
class Subjects:
    """A subject's runs lie together, and each begins with the row at which its start holds."""

    data: Data
    # For each row: its subject, counted from zero; and its place in the data that were given.
    of_rows: RowIndices
    source: RowIndices
    cells: tuple[StatedCells, ...]

    @classmethod
    def of(
        cls, model: Model, columns: tuple[StatedColumn, ...], data: Data, subject: RowIndices
    ) -> Self:
        """`subject` has a number for each row. They keep their order."""
        used = (data.seen | data.censored) & predictable(model, data)
        cells = tuple(StatedCells.each(columns, data, used))
        of_rows = np.unique(subject, return_inverse=True)[1]
        order = np.argsort(of_rows, kind="stable")
        return cls(data, of_rows, np.arange(len(data)), cells)._at(order, of_rows[order])

    def __len__(self) -> int:
        return int(self.of_rows[-1]) + 1

    @cached_property
    def begins(self) -> RowIndices:
        """The first row of each subject."""
        return np.searchsorted(self.of_rows, np.arange(len(self)))

    @cached_property
    def occasions(self) -> Int[np.ndarray, " rows"]:
        """For each row, how many runs of its subject come before its own."""
        return self.data.run - self.data.run[self.begins][self.of_rows]

    @cached_property
    def measured(self) -> RowMask:
        """The rows with a cell that takes part."""
        return np.asarray(np.any([each.rows for each in self.cells], axis=0))

    @cached_property
    def counts(self) -> Int[np.ndarray, " subjects"]:
        """The cells of each subject."""
        return self.sum(np.sum([each.rows for each in self.cells], axis=0))

    @property
    def size(self) -> int:
        """Its rows and doses, at each of which a solver stops."""
        data = self.data
        doses = np.sum((data.dosing.end - data.dosing.begin)[data.first]) if data.dosing else 0
        return len(data) + int(doses)

    def take(self, subjects: SubjectIndices) -> Self:
        """These alone, numbered anew. One that is named twice is two subjects."""
        sizes = np.diff(self.begins, append=len(self.data))[subjects]
        rows = (self.begins[subjects] - sizes.cumsum() + sizes).repeat(sizes)
        return self._at(rows + np.arange(len(rows)), np.arange(len(subjects)).repeat(sizes))

    def copies(self, count: int) -> Self:
        """All of them, so many times over."""
        return self.take(np.tile(np.arange(len(self)), count))

    def without_blanks(self, model: Model) -> Self:
        """Without the rows that change nothing. Doses are kept apart from the rows."""
        changes = np.diff(self.data.inputs[:, : self.data.roles.driving], axis=0)
        if model.increases or changes[~self.data.first[1:]].any():
            return self
        rows = np.flatnonzero(self.measured | self.data.first)
        return self._at(rows, self.of_rows[rows])

    def sum(self, values: Float[np.ndarray, "rows ..."]) -> Float[np.ndarray, "subjects ..."]:
        """Over each subject's rows."""
        return np.add.reduceat(values, self.begins)

    def used(self, channels: int) -> Bool[np.ndarray, "rows channels"]:
        """The entries that some cell depends on."""
        found = np.zeros((len(self.data), channels), dtype=bool)
        for each in self.cells:
            each.mark(found)
        return found

    def scored(self, values: Channels) -> Scores:
        """The deviance is infinite where it is undefined."""
        deviance, (scores, weights) = np.zeros(len(values)), np.zeros((2, *values.shape))
        for each in (each for each in self.cells if len(each.readings)):
            found = each.scored(values, expected=True)
            deviance[each.rows] += found.deviance
            for channel, score, weight in zip(each.stated.channels, *found[1:], strict=True):
                scores[each.rows, channel], weights[each.rows, channel] = score, weight
        total = self.sum(deviance)
        return Scores(np.where(np.isfinite(total), total, np.inf), scores, np.maximum(weights, 0))

    def derivatives(
        self, values: Channels, slopes: Float[np.ndarray, "rows channels unknowns"]
    ) -> tuple[PerSubject, np.ndarray, np.ndarray]:
        """Each subject's deviance, half its gradient, and its Fisher information. Where any is
        undefined, the first is infinite and the others are zero."""
        deviance, scores, weights = self.scored(values)
        slopes = np.where(((scores != 0) | (weights != 0))[:, :, None], slopes, 0)
        gradients = -self.sum((scores[:, None] @ slopes)[:, 0])
        information = self.sum(slopes.mT @ (weights[:, :, None] * slopes))
        lost = ~np.isfinite(deviance + gradients.sum(axis=1) + information.sum(axis=(1, 2)))
        deviance[lost], gradients[lost], information[lost] = np.inf, 0, 0
        return deviance, gradients, information

    def _at(self, rows: RowIndices, of_rows: RowIndices) -> Self:
        data, run = self.data.take(rows), np.cumsum(self.data.first[rows]) - 1
        data = replace(data, run=run, dosing=data.dosing and replace(data.dosing, origin=run))
        cells = tuple(each.take(rows) for each in self.cells)
        return type(self)(data, of_rows, self.source[rows], cells)
