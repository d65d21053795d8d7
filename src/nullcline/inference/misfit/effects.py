"""What a model may lack. Each effect has one coefficient, and needs no new compiled program."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple, Self

import numpy as np

from nullcline.backends.kernel import Defects, Observations, Points
from nullcline.data.dataset import Data, interpolate
from nullcline.inference.estimate import Estimate
from nullcline.inference.shooting import Shooting
from nullcline.shapes import Float, PerRow, PointStates, States

# Of a finite difference, relative to the size of what is changed.
_NUDGE = 1e-5
# Missing terms that are tried. With many states, their degree is lowered to keep within it.
_MOST_TERMS, _MOST_DEGREE = 120, 3

Channels = Float[np.ndarray, "rows channels"]
Links = Float[np.ndarray, "rows states states"]


@dataclass(frozen=True, eq=False)
class Expansion:
    """What is observed at an estimate's nodes and its defects, with their derivatives."""

    point: Estimate
    problem: Shooting
    observed: Observations
    flow: Defects

    @classmethod
    def at(cls, point: Estimate, problem: Shooting | None = None) -> Self:
        """By default of the estimate's own problem."""
        problem = problem or Shooting(point)
        return cls(point, problem, *problem.derivatives(point))

    @cached_property
    def elapsed(self) -> PerRow:
        """The time since the earliest row."""
        return self.point.data.times - self.point.data.times.min()

    def unchanged(self) -> "Change":
        """Zeros, to be filled in."""
        return Change(np.zeros_like(self.observed.values), np.zeros_like(self.flow.values))


class Change(NamedTuple):
    """In what is observed and in the defects, in the user's units."""

    values: Channels
    defects: States


class Effect(ABC):
    """One way in which the data may depart from the model."""

    @abstractmethod
    def change(self, at: Expansion) -> Change:
        """For a coefficient of 1, to first order."""

    def slopes(self, at: Expansion) -> Links | float:
        """The derivative of its change of each defect in the node before. Leaving that out only
        slows a fit."""
        return 0.0


@dataclass(frozen=True)
class SensorError(Effect):
    """A column reads high: by a constant, or by so much more in each unit of time."""

    column: int
    drifts: bool = False

    def change(self, at: Expansion) -> Change:
        change = at.unchanged()
        change.values[:, self.column] = at.elapsed if self.drifts else 1.0
        return change


@dataclass(frozen=True)
class ParameterChange(Effect):
    """An entry of theta is larger: by a constant, or by so much more in each unit of time."""

    index: int
    drifts: bool = False

    def change(self, at: Expansion) -> Change:
        change = at.unchanged()
        if at.observed.by_theta is not None:
            change.values[:] = at.observed.by_theta[:, :, self.index]
        if self.drifts:
            change.values[:] *= at.elapsed[:, None]
        change.defects[:] = at.flow.by_theta[:, :, self.index] * self._profile(at)[:, None]
        return change

    def slopes(self, at: Expansion) -> Links:
        theta = at.point.model.theta.copy()
        nudge = _NUDGE * (abs(theta[self.index]) or 1.0)
        theta[self.index] += nudge
        moved = at.point.with_theta(theta).kernel.linearize(at.problem.segments, at.point.nodes)
        return (moved.before - at.flow.before) / nudge * self._profile(at)[:, None, None]

    def _profile(self, at: Expansion) -> PerRow:
        middle = at.elapsed - at.point.data.intervals / 2
        return middle if self.drifts else np.ones(len(middle))


@dataclass(frozen=True)
class RateChange(Effect):
    """One state moves faster, by a share. It stands in for the parameters of a network."""

    state: int

    def change(self, at: Expansion) -> Change:
        change, path = at.unchanged(), at.point.nodes[:, self.state]
        steps = np.diff(path, prepend=0) - at.flow.values[:, self.state]
        change.defects[:, self.state] = np.where(at.point.data.first, 0, -steps)
        return change


@dataclass(frozen=True)
class Term(Effect):
    """One state's rate lacks a product of states and inputs, which are numbered in that order."""

    state: int
    factors: tuple[int, ...]

    def change(self, at: Expansion) -> Change:
        """By the trapezoid rule, with what enters at the beginning carried along by the flow."""
        change, value = at.unchanged(), self._product(at.point.points, self.factors)
        change.defects[:] = at.flow.before[:, :, self.state] * np.roll(value, 1)[:, None]
        change.defects[:, self.state] -= value
        change.defects[:] *= at.point.data.intervals[:, None] / 2
        return change

    def slopes(self, at: Expansion) -> Links:
        slopes, intervals = np.zeros_like(at.flow.before), at.point.data.intervals
        for place, factor in enumerate(self.factors):
            if factor < slopes.shape[1]:
                others = self._product(
                    at.point.points, self.factors[:place] + self.factors[place + 1 :]
                )
                slopes[:, self.state, factor] -= intervals * (others + np.roll(others, 1)) / 2
        return slopes

    def rates(self, points: Points) -> PointStates:
        """What it adds to the vector field."""
        rates = np.zeros_like(points.states)
        rates[:, self.state] = self._product(points, self.factors)
        return rates

    @staticmethod
    def _product(points: Points, factors: tuple[int, ...]) -> PerRow:
        return np.column_stack([points.states, points.inputs])[:, list(factors)].prod(axis=1)


@dataclass(frozen=True)
class Delay(Effect):
    """An input acts later. The change is the mean of that over a delay of `span`."""

    input: int
    span: float
    # The delay that the data's input has been given already.
    applied: float = 0.0

    def change(self, at: Expansion) -> Change:
        data = at.point.data
        later = delayed(data, self.input, self.span).inputs
        return _with_inputs(at, (later - data.inputs) / self.span, self.span)


@dataclass(frozen=True)
class Lag(Effect):
    """An input acts through a state that the model lacks, which follows it with this time
    constant. It is the usual rival of a delay."""

    input: int
    time: float

    def change(self, at: Expansion) -> Change:
        data = at.point.data
        begins, ends = (each[:, self.input] for each in data.input_ends)
        given, shares = data.inputs[:, self.input], data.intervals / self.time
        kept, averaged = np.exp(-shares), -np.expm1(-shares) / np.maximum(shares, 1e-12)
        gained = ends - begins * kept - (ends - begins) * averaged
        followed = given.copy()
        for row in np.flatnonzero(~data.first):
            followed[row] = kept[row] * followed[row - 1] + gained[row]
        if data.roles.hold == "step":
            # A held value stands for the whole interval that follows it.
            followed = given + (followed - given) * np.roll(averaged, -1)
        direction = np.zeros_like(data.inputs)
        direction[:, self.input] = (followed - given) / self.time
        return _with_inputs(at, direction, self.time)


def _with_inputs(at: Expansion, direction: Float[np.ndarray, "rows inputs"], size: float) -> Change:
    """The derivative along a direction of the inputs, of which `size` is a large step."""
    nudge, point = _NUDGE * size, at.point
    moved = point.but(data=replace(point.data, inputs=point.data.inputs + nudge * direction))
    defects = moved.kernel.defects(replace(at.problem.segments, data=moved.data), moved.nodes)
    defects = np.where(point.data.first[:, None], 0, defects - at.flow.values)
    values = moved.kernel.observe(moved.points).values - at.observed.values
    return Change(values / nudge, defects / nudge)


def delayed(data: Data, index: int, delay: float) -> Data:
    """With one input that much later. Before a run's first row it holds its first value.

    Interpolating a held input gives its mean over each interval, which is what acts.
    """
    inputs = data.inputs.copy()
    for run in data.runs:
        times, given = data.times[run], data.inputs[run, index : index + 1]
        inputs[run, index] = interpolate(times - delay, times, given, "linear")[:, 0]
    return replace(data, inputs=inputs)


def polynomial_terms(states: int, inputs: int) -> list[Term]:
    """For each rate, the products of up to the highest degree that keeps them few."""
    count = states + inputs
    degrees = [d for d in range(_MOST_DEGREE + 1) if states * comb(count + d, d) <= _MOST_TERMS]
    products = [p for d in degrees for p in combinations_with_replacement(range(count), d)]
    return [
        Term(state, factors)
        for state in range(states)
        for factors in dict.fromkeys([*products, (), (state,), (state, state)])
    ]
