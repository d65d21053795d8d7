"""The defect of every segment between two nodes, with its derivatives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from nullcline.backends.intervals import Intervals, unit_rates
from nullcline.backends.native.integration import Reached, Stretches, integrate
from nullcline.backends.native.mapping import evaluate
from nullcline.backends.native.programs import Program, program_of
from nullcline.data.dataset import Data
from nullcline.models.base import Model
from nullcline.shapes import Float, RowIndices, States, ThetaMask

# Dormand-Prince steps, Radau IIA steps, or the trapezoid rule between the two nodes.
Scheme = Literal["explicit", "implicit", "trapezoid"]


class Defects(NamedTuple):
    """Each node less the flow from the one before, and the Jacobians of that. Zero at starts."""

    values: States
    before: Float[np.ndarray, "rows states states"]
    after: Float[np.ndarray, "rows states states"]
    by_theta: Float[np.ndarray, "rows states wanted"]


@dataclass(frozen=True, eq=False)
class Segments:
    """The intervals between the rows of some data, each crossed in its own number of steps."""

    data: Data
    counts: RowIndices
    scheme: Scheme

    @cached_property
    def stretches(self) -> Stretches:
        """One for each segment, by their counts, so that lanes side by side take as many steps."""
        data, ends = self.data, np.flatnonzero(~self.data.first)
        ends = ends[np.argsort(self.counts[ends], kind="stable")]
        begins = data.times - data.intervals
        table = Intervals(begins, data.intervals, self.counts, *data.input_ends).table
        return Stretches(table, ends, np.ones_like(ends))


def defects(model: Model, segments: Segments, nodes: States) -> States:
    """Each node less the flow from the one before; zero where a run begins."""
    function = unit_rates(model, segments.stretches.intervals)
    if segments.scheme == "trapezoid" and not model.interval:
        return _by_trapezoid(program_of(function, model), segments, nodes).values
    # With derivatives, though none is needed yet, so that a model is traced once.
    program = program_of(function, model, "all")
    return _less(nodes, _flow(program, segments, nodes, derivatives=False).states, segments)


def linearize(model: Model, segments: Segments, nodes: States, wanted: ThetaMask | None) -> Defects:
    """The defects with their Jacobians."""
    program = program_of(unit_rates(model, segments.stretches.intervals), model, "all", wanted)
    if segments.scheme == "trapezoid" and not model.interval:
        return _by_trapezoid(program, segments, nodes)
    found = _flow(program, segments, nodes, derivatives=True)
    before, by_theta = (np.negative(each, out=each) for each in (found.by_state, found.by_theta))
    after = np.eye(nodes.shape[1]) * ~segments.data.first[:, None, None]
    return Defects(_less(nodes, found.states, segments), before, after, by_theta)


def _less(nodes: States, ends: States, segments: Segments) -> States:
    return np.where(segments.data.first[:, None], 0.0, nodes - ends)


def _flow(program: Program, segments: Segments, nodes: States, derivatives: bool) -> Reached:
    method: str = segments.scheme
    if step := program.model.interval:
        counts = np.round(segments.data.intervals / step).astype(int)
        segments, method = Segments(segments.data, counts, "explicit"), "euler"
    return integrate(program, segments.stretches, nodes, method, derivatives=derivatives)


def _by_trapezoid(program: Program, segments: Segments, nodes: States) -> Defects:
    """A defect that needs the field at the nodes alone, so no guess can make it overflow."""
    (rows, size), earlier = nodes.shape, np.roll(nodes, 1, axis=0)
    points = np.empty((2, rows, program.arguments))
    points[:, :, :size] = earlier, nodes
    points[:, :, size] = [[0.0], [1.0]]
    points[:, :, size + 1 :] = segments.stretches.intervals
    rates, slopes, by_theta = (
        each.reshape(2, rows, *each.shape[1:])
        for each in evaluate(program, points.reshape(2 * rows, program.arguments))
    )
    identity = np.eye(size, program.varied)
    found = Defects(
        nodes - earlier - (rates[0] + rates[1]) / 2,
        -identity - slopes[0] / 2,
        identity - slopes[1] / 2,
        (by_theta[0] + by_theta[1]) / -2,
    )
    for each in found:
        each[segments.data.first] = 0
    return found
