"""Single shooting: the error of a plant's free runs, as a least-squares problem in its parameters.

Each run's start is eliminated. The steps are fixed, which is fast and nearly exact.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from nullcline.backends.intervals import Intervals, unit_rates
from nullcline.backends.kernel import Kernel
from nullcline.backends.native.integration import Reached, Stretches, integrate
from nullcline.backends.native.mapping import evaluate
from nullcline.backends.native.programs import Program, program_of
from nullcline.backends.native.recurrence import recur
from nullcline.backends.points import Observations, Points
from nullcline.data.dataset import half_range
from nullcline.families.driven.plant import Plant
from nullcline.families.driven.rows import Rows
from nullcline.inference.correlation import correlation_times
from nullcline.inference.optimize.levenberg import Quadratic, Solve, minimize
from nullcline.shapes import Columns, Float, InputRows, PerColumn, PerState, States, Unknowns

# The fastest rate times a step: for accuracy where it is usual, and for stability anywhere.
_ACCURATE, _STABLE = 0.45, 1.8
# In a usual interval. A plant that needs more has a mode that the rows cannot show.
_MOST_STEPS = 8
# Of a column's spread: an error that rounding and the fixed steps could cause.
_FLOOR = 1e-5
# The steepest smoothed sign, as its rate times a usual interval; and its least width, in scales.
_STEEPEST, _NARROWEST = 3.0, 1e-4

_DRIFTS = np.r_[0, 2.0 ** np.arange(-6, 1)]

Effects = Float[np.ndarray, "rows states effects"]
Jacobian = Float[np.ndarray, "rows columns effects"]


@dataclass(frozen=True, eq=False)
class Simulation:
    """A plant's free runs through some rows."""

    plant: Plant
    rows: Rows
    starts: Float[np.ndarray, "runs states"]
    # In a usual interval.
    steps: int = 1
    # Whether the errors may drift, as a random walk beside white noise; and if so, the share of
    # each column's error that is taken for a step of that walk.
    may_drift: bool = True
    drift: tuple[float, ...] = ()

    @cached_property
    def inputs(self) -> InputRows:
        """At each row, after their dead times."""
        return self.rows.signals.at(self.rows.clock, self.plant.delays)

    @cached_property
    def intervals(self) -> Intervals:
        """Those that lead to each row."""
        data = self.rows.data
        counts = np.ceil(self.steps * data.intervals / data.spacing - 0.3).clip(1, 1000)
        lines = self.rows.signals.lines(self.rows.clock, self.plant.delays)
        return Intervals(data.times - data.intervals, data.intervals, counts, *lines)

    @cached_property
    def _table(self) -> Float[np.ndarray, "rows fields"]:
        return self.intervals.table

    @cached_property
    def _program(self) -> Program:
        return program_of(unit_rates(self.plant, self._table), self.plant, "all")

    @cached_property
    def states(self) -> States:
        """At each row; not finite from where a run blows up."""
        first = np.flatnonzero(self.rows.data.first)
        given = np.zeros((len(self.rows), len(self.plant.states)))
        given[first] = self.starts
        stretches = Stretches(self._table, first + 1, np.diff(first, append=len(given)) - 1)
        return integrate(self._program, stretches, given, "rk4").states

    @cached_property
    def crossed(self) -> Reached:
        """The Jacobians of each interval by itself, in all of theta."""
        ends = np.flatnonzero(~self.rows.data.first)
        each = Stretches(self._table, ends, np.ones_like(ends))
        found = integrate(self._program, each, self.states, "rk4", derivatives=True)
        plant, slopes = self.plant, found.by_theta
        if plant.delays.any():
            lengths = np.where(self.rows.data.intervals > 0, self.rows.data.intervals, np.inf)
            falls = (np.roll(self.inputs, 1, axis=0) - self.inputs) / lengths[:, None]
            slopes[:, :, plant.at_delays] = slopes[:, :, -len(plant.inputs) :] * falls[:, None]
        return found

    def observed(self, derivatives: bool = False) -> Observations:
        """The columns at each row."""
        at = Points(self.rows.data.times, self.states, self.inputs)
        plant, found = self.plant, Kernel(self.plant).observe(at, derivatives)
        if derivatives and found.by_theta is not None:
            rises = self.rows.signals.slopes(self.rows.clock, plant.delays)[:, None]
            found.by_theta[:, :, plant.at_delays] = (
                -rises * found.by_theta[:, :, -len(plant.inputs) :]
            )
        return found

    @cached_property
    def errors(self) -> Columns:
        """Zero in a blank cell, and beyond the limit of a censored one."""
        data = self.rows.data
        errors = np.where(data.seen | data.censored, self.observed().values - data.readings, 0)
        if data.censoring:
            errors[data.censoring.sides * errors > 0] = 0
        return errors

    def whitened(self, values: Jacobian) -> Jacobian:
        """Less the drift that the earlier values of each run predict. It overwrites them."""
        for at, gain in enumerate(self.drift):
            if gain:
                used, goes_on = self.rows.cells[at]
                own = values[used, at]
                changes = own - np.roll(own, 1, axis=0) * goes_on[:, None]
                kept = (1 - gain) * goes_on[:, None, None]
                values[used, at] = recur(kept, changes[:, None], np.zeros((1, own.shape[1])))[:, 0]
        return values

    @cached_property
    def innovations(self) -> Columns:
        """The errors, whitened."""
        return self.whitened(self.errors[:, :, None].copy())[:, :, 0]

    def with_best_drift(self) -> "Simulation":
        """With the drift that leaves least."""
        if not self.may_drift:
            return replace(self, drift=())
        left = [
            np.sum(
                replace(self, drift=(gain,) * len(self.sigma)).whitened(
                    self.errors[:, :, None].copy()
                )
                ** 2,
                axis=(0, 2),
            )
            for gain in _DRIFTS
        ]
        # Fitting the drift costs a parameter.
        left[0] = left[0] * (1 - 8 / len(self.rows))
        drift = tuple(_DRIFTS[np.argmin(left, axis=0)].tolist())
        if drift == self.drift:
            return self
        found = replace(self, drift=drift)
        vars(found).update(states=self.states, errors=self.errors)
        return found

    @cached_property
    def sigma(self) -> PerColumn:
        """The root mean square of each column's innovations; infinite if a run blew up."""
        squares = np.sum(self.innovations**2, axis=0) / np.maximum(
            self.rows.data.seen.sum(axis=0), 1
        )
        sigma = np.hypot(np.sqrt(squares), _FLOOR * self.rows.spreads)
        return np.where(np.isfinite(sigma), sigma, np.inf)

    @cached_property
    def misfit(self) -> float:
        """The geometric mean of those, each as a share of its column's spread."""
        return float(np.exp(np.log(self.sigma / self.rows.spreads).mean()))

    @property
    def is_exact(self) -> bool:
        """Whether no further term could show."""
        return self.misfit < 3 * _FLOOR

    @cached_property
    def independent(self) -> float:
        """How many independent errors its errors are worth."""
        data = self.rows.data
        return float(np.sum(data.seen.sum(axis=0) / correlation_times(self.innovations, data)))

    @cached_property
    def scales(self) -> PerState:
        """Half the range of each state."""
        return half_range(self.states)

    @cached_property
    def speeds(self) -> Float[np.ndarray, " rows"]:
        """A close bound on the fastest rate at each row, times a usual interval."""
        table = self.intervals._replace(
            length=np.full(len(self.rows), self.rows.data.spacing)
        ).table
        slopes = evaluate(self._program, np.c_[self.states, np.ones(len(table)), table]).by_varied
        slopes = slopes * self.scales / self.scales[:, None]
        squared = slopes @ slopes
        return np.nan_to_num(np.abs(squared @ squared).sum(axis=2).max(axis=1) ** 0.25, nan=np.inf)

    def with_enough_steps(self) -> "Simulation":
        """In as many as its rates need, up to a limit."""
        if not np.isfinite(self.misfit):
            return replace(self, steps=_MOST_STEPS)
        needed = max(np.quantile(self.speeds, 0.2) / _ACCURATE, self.speeds.max() / _STABLE)
        steps = int(np.ceil(np.clip(needed, 1, _MOST_STEPS)))
        return self if steps == self.steps else replace(self, steps=steps)

    def on(self, rows: Rows) -> "Simulation":
        """Through other rows of the record. A run starts where this simulation is at that time;
        one that it does not reach starts at the measurements, with the hidden states central."""
        first = np.flatnonzero(rows.data.first)
        clock, own = rows.clock[first], self.rows.clock
        starts = np.column_stack([np.interp(clock, own, each) for each in self.states.T])
        after = np.searchsorted(own, clock).clip(max=len(own) - 1)
        is_far = (own[after] != clock) & (self.rows.data.first[after] | (own[after] < clock))
        columns = len(self.plant.outputs)
        starts[is_far, columns:] = np.median(self.states[:, columns:], axis=0)
        measured = rows.data.filled()[first]
        starts[:, :columns] = np.where(
            is_far[:, None] & ~np.isnan(measured), measured, starts[:, :columns]
        )
        steps = np.ceil(self.steps * rows.data.spacing / self.rows.data.spacing)
        return replace(self, rows=rows, starts=starts, steps=int(min(steps, _MOST_STEPS)))

    def fitted(self, iterations: int, tolerance: float = 1e-3) -> "Simulation":
        """After descending until a step would gain under that share of the squared errors."""
        start = self.with_enough_steps()
        if not np.isfinite(start.misfit):
            return start
        least = tolerance * start.rows.data.seen.sum()
        found = minimize(
            _Problem(),
            start.with_best_drift(),
            iterations=iterations,
            tolerance=least,
            damping=1e-5,
        )
        return found.point.with_best_drift()


class Linearized:
    """The errors near a simulation, in units of their size, with the starts at their best."""

    def __init__(self, point: Simulation) -> None:
        self.point, self.free = point, point.plant.free
        data, size = point.rows.data, len(point.plant.states)
        self._observed = observed = point.observed(derivatives=True)
        self._weights = (data.seen | (point.errors != 0)) / point.sigma
        self._first, self._run = np.flatnonzero(data.first), np.cumsum(data.first) - 1
        starts = data.first[:, None, None] * np.diag(point.scales)
        both = self._carried(np.concatenate([starts, point.crossed.by_theta[:, :, self.free]], 2))
        self._by_start, jacobian = both[:, :, :size], both[:, :, size:]
        if observed.by_theta is not None:
            jacobian += observed.by_theta[:, :, self.free] * self._weights[:, :, None]
        point.whitened(both)
        # A start that the errors hardly show stays within about a scale of where it is.
        self._inverse = np.linalg.inv(self._by_run(self._by_start) + np.eye(size))
        together = np.concatenate([(point.innovations / point.sigma)[:, :, None], jacobian], axis=2)
        self._shifts, left = self._without_starts(together)
        self.errors, self.jacobian = left[:, 0], left[:, 1:]

    def _carried(self, effects: Effects) -> Jacobian:
        """What is added to the state in each interval, as it shows in the errors."""
        moved = recur(self.point.crossed.by_state, effects, np.zeros(effects.shape[1:]))
        if self._observed.by_theta is None:
            return moved[:, : self._weights.shape[1]] * self._weights[:, :, None]
        return self._observed.by_state @ moved * self._weights[:, :, None]

    def _by_run(self, columns: Jacobian) -> Float[np.ndarray, "runs states effects"]:
        pieces = (np.split(each, self._first[1:]) for each in (self._by_start, columns))
        return np.array(
            [np.tensordot(*pair, ([0, 1], [0, 1])) for pair in zip(*pieces, strict=True)]
        )

    def _without_starts(
        self, columns: Jacobian
    ) -> tuple[np.ndarray, Float[np.ndarray, "cells effects"]]:
        """The starts that make up for each column as far as they can, and what is then left."""
        shifts, width = self._inverse @ self._by_run(columns), columns.shape[2]
        for run, shift in zip(self.point.rows.data.runs, shifts, strict=True):
            columns[run] -= np.tensordot(self._by_start[run], shift, 1)
        return shifts, np.concatenate([columns.reshape(-1, width), shifts.reshape(-1, width)])

    def effects(self, place: str, values: Float[np.ndarray, "rows terms"]) -> np.ndarray:
        """Further columns of the Jacobian, for terms at that place with these values."""
        plant, observed = self.point.plant, self._observed
        if place in plant.outputs:
            found = np.zeros((*self._weights.shape, values.shape[1]))
            at = plant.outputs.index(place)
            found[:, at] = self._weights[:, at, None] * values
        else:
            probe, means = plant.probes[place], (values + np.roll(values, 1, axis=0)) / 2
            found = self._carried(self.point.crossed.by_theta[:, :, probe, None] * means[:, None])
            if observed.by_theta is not None:
                found += (observed.by_theta[:, :, probe] * self._weights)[:, :, None] * values[
                    :, None
                ]
        return self._without_starts(self.point.whitened(found))[1]

    def moved(self, step: Unknowns, share: float = 1.0) -> Simulation:
        """After that share of a step in the free parameters, and of the starts' own."""
        point, theta = self.point, self.point.plant.theta.copy()
        theta[self.free] += share * step
        starts = point.starts - share * point.scales * (self._shifts @ np.r_[1.0, step])
        return replace(point, plant=point.plant.replace(theta=theta), starts=starts)

    def room(self) -> tuple[Unknowns, Unknowns]:
        """How far each free parameter may go down and up in one step."""
        point, plant = self.point, self.point.plant
        down, up = np.full((2, len(plant.theta)), [[-np.inf], [np.inf]])
        # A dead time that reached zero would no longer be fitted.
        down[plant.at_delays] = -0.9 * plant.delays
        up[plant.at_delays] = point.rows.signals.longest_delay - plant.delays
        raw, shaped = plant.scopes(point.states.T, point.inputs.T)
        for at, (term, coefficient, shape) in enumerate(plant.entries, len(plant.terms)):
            if not term.has_shape:
                continue
            # Beyond the values that occur, a shape would only mimic a linear term.
            values = (raw if term.place in plant.inputs else shaped)[term.variables[0]]
            low, high = values.min(), values.max()
            if term.is_odd:
                low, high = shape / 4, min(max(-low, high), 4 * shape)
            if term.is_friction:
                low = max(low, self._narrowest(term.place, term.variables[0], coefficient))
            down[at], up[at] = min(low - shape, 0), max(high - shape, 0)
        return down[self.free], up[self.free]

    def _narrowest(self, place: str, variable: str, coefficient: float) -> float:
        """The least width of a smoothed sign that a few steps to an interval can follow."""
        point, plant = self.point, self.point.plant
        at = plant.states.index(variable)
        effect = np.quantile(np.abs(point.crossed.by_theta[:, at, plant.probes[place]]), 0.8)
        return float(max(abs(coefficient) * effect / _STEEPEST, _NARROWEST * point.scales[at]))


class _Problem:
    """Its cost is −2 log likelihood, with each column's noise at its best."""

    def expand(self, point: Simulation) -> Quadratic[Simulation] | None:
        local = Linearized(point)
        curvature, gradient = local.jacobian.T @ local.jacobian, local.errors @ local.jacobian
        if not np.isfinite(curvature.trace()):
            return None
        cost = _deviance(point)
        reduced = (
            cost + local.errors @ local.errors - np.sum((point.innovations / point.sigma) ** 2)
        )
        move = partial(_move, local)
        return Quadratic(
            cost, reduced, gradient, curvature, move, local.room(), curvature.diagonal()
        )


def _move(local: Linearized, step: Unknowns, share: float, _: Solve) -> tuple[Simulation, float]:
    moved = local.moved(step, share)
    return moved, _deviance(moved)


def _deviance(point: Simulation) -> float:
    return float(2 * point.rows.data.seen.sum(axis=0) @ np.log(point.sigma))
