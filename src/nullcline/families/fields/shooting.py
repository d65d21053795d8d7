"""A few noisy snapshots, fitted by solving the equations from the first.

A network obeys the equations only nearly, and that freedom takes up much of what noisy snapshots
tell of a small coefficient. A solution has no freedom but its start and its edges.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from nullcline.backends import fields
from nullcline.backends.boundaries import Boundary, edge_conditions
from nullcline.backends.lines import Lines
from nullcline.data.dataset import Data
from nullcline.data.grids import Axis
from nullcline.models.field import Field
from nullcline.models.splines import basis, knots_over
from nullcline.shapes import Columns, Float, PerColumn
from nullcline.time_limit import out_of_time

Unknowns = Float[np.ndarray, " unknowns"]

# Nodes are doubled until the values at the data change by less than this χ². A few points
# in a front may hold all that is known of a coefficient.
_NODES, _RESOLVED = (128, 256, 512, 1024, 2048), 0.1
# Coefficients of the first snapshot's spline.
_SIZES = (6, 8, 10, 13, 17, 22, 29, 38)
_TOLERANCE, _STEP = 1e-4, 1e-5
# Steps of Gauss-Newton; the gain in χ² at which they stop; and the longest, in a logarithm.
_MOST_STEPS, _LEAST_GAIN, _LONGEST = 8, 0.05, 0.7


@dataclass(frozen=True, eq=False)
class Shot:
    """The unknowns are the logarithms of the coefficients over the model's; each field's spline at
    the first time; and at an edge with no condition, its change by each later time."""

    model: Field
    data: Data
    noise: PerColumn
    knots: Axis
    count: int
    unknowns: Unknowns

    @classmethod
    def like(cls, model: Field, data: Data, noise: PerColumn) -> Self | None:
        """From a fitted field. None if no grid resolves its solution."""
        found = cls(model, data, noise, _first_knots(model, data), _NODES[0], np.zeros(0))
        places = np.linspace(found.knots[0], found.knots[-1], 200)
        first, *later = (
            fields.values(model, np.column_stack([t + 0 * places, places])) for t in found.times
        )
        spline = np.linalg.lstsq(basis(found.knots, places).toarray(), first)[0]
        changes = (np.array(later) - first)[:, [0, -1]] if found.is_open else np.zeros(0)
        parts = (
            np.zeros(len(model.parameter_names)),
            spline / model.size,
            changes / model.size if found.is_open else changes,
        )
        return replace(found, unknowns=np.concatenate([each.ravel() for each in parts])).resolved()

    @cached_property
    def times(self) -> Axis:
        """Of the snapshots."""
        return np.unique(self.data.inputs[:, 0])

    @property
    def is_open(self) -> bool:
        """Whether the text says nothing of the edges."""
        return not edge_conditions(self.model)

    @cached_property
    def nodes(self) -> Axis:
        """Those of a periodic side leave out its far end."""
        return np.linspace(
            self.knots[0], self.knots[-1], self.count, endpoint=not self.model.periodic[1]
        )

    @property
    def coefficients(self) -> Unknowns:
        """In the user's units."""
        count = len(self.model.parameter_names)
        return self.model.theta[:count] * np.exp(self.unknowns[:count])

    @cached_property
    def errors(self) -> Columns:
        """The solution less the data, over the noise."""
        return self._errors(self.unknowns[:, None])[..., 0]

    @property
    def cost(self) -> float:
        """χ²; infinite if the solution blows up."""
        return float(np.nan_to_num(np.sum(self.errors[self.data.seen] ** 2), nan=np.inf))

    @cached_property
    def jacobian(self) -> Float[np.ndarray, "values unknowns"]:
        """By differences between runs that are solved together, and so take the same steps."""
        count = len(self.unknowns)
        errors = self._errors(self.unknowns[:, None] + _STEP * np.eye(count, count + 1))
        return ((errors[..., :-1] - errors[..., -1:]) / _STEP)[self.data.seen]

    def resolved(self) -> Self | None:
        """On the fewest nodes, from its own on, that more would not change."""
        found = self
        for count in (each for each in _NODES if each > self.count):
            finer = replace(self, count=count)
            if np.sum((finer.errors - found.errors)[self.data.seen] ** 2) < _RESOLVED:
                return found
            found = finer
        return None

    def descended(self) -> Self | None:
        """The optimum. None if it is not reached, or not resolved."""
        found: Self | None = self
        for _ in range(_MOST_STEPS):
            if found is None or out_of_time() or not np.isfinite(found.jacobian).all():
                return None
            errors = found.errors[self.data.seen]
            step = -np.linalg.lstsq(found.jacobian, errors, rcond=1e-6)[0]
            if np.sum((found.jacobian @ step) ** 2) < _LEAST_GAIN:
                return found
            step /= max(np.abs(step[: len(self.coefficients)]).max() / _LONGEST, 1)
            trials = (replace(found, unknowns=found.unknowns + step / n) for n in (1, 3, 9))
            if (better := next((each for each in trials if each.cost < found.cost), None)) is None:
                return found
            found = better.resolved()
        return None

    def solve(
        self, times: Axis, unknowns: np.ndarray
    ) -> Float[np.ndarray, "fields times nodes runs"]:
        """For each column of unknowns."""
        model, count, runs = self.model, len(self.model.parameter_names), unknowns.shape[1]
        design, size = basis(self.knots, self.nodes), model.size[:, None]
        logs, spline, changes = np.split(unknowns, [count, count + design.shape[1] * len(size)])
        first = (design @ spline.reshape(design.shape[1], -1)).reshape(self.count, -1, runs) * size
        boundary = Boundary.stated(model, (self.nodes,), model.periodic[1:])
        if self.is_open:
            moved = changes.reshape(-1, 2, len(size), runs) * size
            ends = first[[0, -1]] + np.concatenate([0 * moved[:1], moved])
            line = scipy.interpolate.make_interp_spline(self.times, ends.swapaxes(1, 2), 1)
            boundary.setters.append(((slice(None), [0, -1]), line))
        varied = model.replace(theta=model.theta[:count, None] * np.exp(logs))
        return Lines(varied, boundary, _TOLERANCE).solve(first.swapaxes(0, 1), times)

    def _errors(self, unknowns: np.ndarray) -> Float[np.ndarray, "rows columns runs"]:
        values, inputs = self.solve(self.times, unknowns), self.data.inputs
        found = np.empty((*self.data.measured.shape, unknowns.shape[1]))
        for at, time in enumerate(self.times):
            own = inputs[:, 0] == time
            curve = scipy.interpolate.make_interp_spline(
                self.nodes, values[:, at].swapaxes(0, 1), 5, check_finite=False
            )
            found[own] = curve(inputs[own, 1])
        return (found - self.data.measured[..., None]) / self.noise[:, None]


def _first_knots(model: Field, data: Data) -> Axis:
    """One size more than Schwarz's criterion gives for the first snapshot, since the later ones
    tell of it too."""
    first = data.take(data.inputs[:, 0] == data.inputs[:, 0].min())
    places = model.middle[1] + model.half[1] * np.linspace(-1, 1, 1000)

    def score(size: int) -> float:
        design, found = basis(knots_over(places, size), first.inputs[:, 1]).toarray(), 0.0
        for values, seen in zip(first.measured.T, first.seen.T, strict=True):
            fitted = design[seen] @ np.linalg.lstsq(design[seen], values[seen])[0]
            left, count = np.sum((values[seen] - fitted) ** 2), seen.sum()
            found += count * np.log(left) + size * np.log(count) if 2 * size < count else np.inf
        return found

    return knots_over(places, _SIZES[1 + int(np.argmin([score(each) for each in _SIZES[:-1]]))])
