"""Starts for linear plants, which need no guess: a regression of the columns on their own past and
the inputs', through state-variable filters. A filter is a chain of equal first-order lags."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from nullcline.backends.native.recurrence import recur
from nullcline.data.dataset import interpolate
from nullcline.families.driven.plant import Entry, Plant, Term
from nullcline.families.driven.rows import Delays, Rows
from nullcline.families.driven.simulation import Simulation
from nullcline.inference.first_nodes import measured_nodes
from nullcline.shapes import Columns, Float, InputRows, PerRow, RowIndices, StateMatrix

# Of the filters, from the whole run to a few rows.
_BANDWIDTHS = 4
# Dead times are tried at each row up to this, and beyond it as far apart in proportion.
_EVERY_LAG = 12
# Of the change to a plant's states: beyond this condition number, the columns do not show them all.
_UNOBSERVABLE = 1e10

# The length of each column's chain of states.
Orders = tuple[int, ...]
Signals = Float[np.ndarray, "rows signals"]
Gains = Float[np.ndarray, "states inputs"]


class Grid(NamedTuple):
    """Some rows at even times, with the columns in units of their spreads about their means."""

    rows: Rows
    clock: PerRow
    # Each row's within its run.
    places: RowIndices
    columns: Columns

    @classmethod
    def of(cls, rows: Rows) -> "Grid":
        """At their usual spacing."""
        data, measured = rows.data, measured_nodes(rows.data)
        places = [
            np.arange(min(round(np.ptp(times) / data.spacing) + 1, 4 * len(times)))
            for times in (data.times[run] for run in data.runs)
        ]
        runs = zip(rows.clock[data.first], places, strict=True)
        clock = np.concatenate([begin + data.spacing * own for begin, own in runs])
        columns = interpolate(clock, rows.clock, measured - measured.mean(axis=0), "linear")
        return cls(rows, clock, np.concatenate(places), columns / rows.spreads)

    def inputs(self, delays: Delays) -> InputRows:
        """Their means over each step, less their overall means."""
        lines = self.rows.signals.lines(self.clock, delays)
        return np.mean(lines, axis=0) - self.rows.data.inputs.mean(axis=0)


def starts(grid: Grid, orders: Orders, has_zeros: bool) -> Iterator[Simulation]:
    """For each bandwidth: with the dead times that suit the regression best, and with none."""
    data = grid.rows.data
    least = grid.rows.least_delays
    for bandwidth in np.geomspace(20 / data.duration, 0.4 / data.spacing, _BANDWIDTHS):
        regression = _Regression(grid, orders, has_zeros, bandwidth)
        for delays in np.unique([least, np.maximum(regression.best_delays(), least)], axis=0):
            if found := _observable(grid.rows, orders, *regression.realised(delays)):
                yield _simulation(grid.rows, _links(orders), *found, has_zeros, delays)


@dataclass(frozen=True, eq=False)
class _Regression:
    grid: Grid
    orders: Orders
    has_zeros: bool
    bandwidth: float

    def _filtered(self, means: Signals, order: int) -> Float[np.ndarray, "rows order signals"]:
        """After 1 to `order` lags, given the means over each step. Each run's begin at zero."""
        lags = np.eye(order + 1, k=-1) - np.diag(np.arange(order + 1) > 0)
        step = linalg.expm(lags * self.bandwidth * self.grid.rows.data.spacing)
        goes_on = (self.grid.places > 0)[:, None, None]
        added = step[1:, :1] * means[:, None] * goes_on
        return recur(step[1:, 1:] * goes_on, added, np.zeros(added.shape[1:]))

    def _driving(self, inputs: InputRows, order: int) -> Float[np.ndarray, "rows lags inputs"]:
        """Without zeros, an input acts through all the lags alone."""
        return self._filtered(inputs, order)[:, 0 if self.has_zeros else -1 :]

    def _own_past(self, order: int) -> Signals:
        """The filtered columns, and a constant."""
        columns = self.grid.columns
        filtered = self._filtered((columns + np.roll(columns, 1, axis=0)) / 2, order)
        return np.column_stack([filtered.reshape(len(columns), -1), np.ones(len(columns))])

    @cached_property
    def _transients(self) -> list[Float[np.ndarray, "run order"]]:
        """For each run: a basis of what the filters' unknown starts may add."""
        places = self.grid.places
        ages = self.bandwidth * self.grid.rows.data.spacing * places[:, None]
        shapes = ages ** np.arange(max(self.orders)) * np.exp(-ages.clip(max=100))
        return [np.linalg.qr(each)[0] for each in np.split(shapes, np.flatnonzero(places == 0)[1:])]

    def _settled(self, values: Signals) -> Signals:
        """Less what those could explain."""
        runs = np.split(values, np.flatnonzero(self.grid.places == 0)[1:])
        pairs = zip(runs, self._transients, strict=True)
        return np.concatenate([run - basis @ (basis.T @ run) for run, basis in pairs])

    def best_delays(self) -> Delays:
        """The whole numbers of rows that leave the regression least, for one input at a time."""
        (rows, _, places, columns), order = self.grid, max(self.orders)
        most = min(rows.signals.longest_delay / rows.data.spacing, places.max() / 4)
        spaced = _EVERY_LAG * np.exp(
            np.arange(0, np.log(max(most / _EVERY_LAG, 1)), 1 / _EVERY_LAG)
        )
        lags, chosen = np.r_[:_EVERY_LAG, spaced.round()].astype(int), [0] * len(rows.least_delays)
        lags, numbers = lags[lags <= most], np.arange(len(places))
        # From rest under each run's first inputs, so that a shift in rows is a dead time.
        inputs, begins = self.grid.inputs(np.zeros(len(chosen))), numbers - places
        first = inputs[np.minimum(begins + 1, len(places) - 1)]
        filtered = self._driving(inputs - first, order) + first[:, None]

        def late(at: int, lags: RowIndices) -> Signals:
            shifted = np.maximum(numbers[:, None] - lags, begins[:, None])
            return self._settled(filtered[shifted, :, at].reshape(len(places), -1))

        past, target = self._settled(self._own_past(order)), self._settled(columns)
        for at in np.flatnonzero(rows.least_delays).tolist():
            others = [
                late(other, np.array([lag])) for other, lag in enumerate(chosen) if other != at
            ]
            basis = np.linalg.qr(np.column_stack([past, *others]))[0]
            left, tried = (each - basis @ (basis.T @ each) for each in (target, late(at, lags)))
            tried = np.ascontiguousarray(tried.T).reshape(len(lags), -1, len(places))
            sums = tried @ left
            gains = np.sum(sums * (np.linalg.pinv(tried @ tried.swapaxes(1, 2)) @ sums), axis=1)
            chosen[at] = lags[np.argmax(gains @ (1 / (np.sum(left**2, axis=0) + 1e-300)))]
        return np.array(chosen) * rows.data.spacing

    def realised(self, delays: Delays) -> tuple[StateMatrix, Gains]:
        """A and B of x' = Ax + Bu, in which each column heads a chain of its own lags. Any growing
        mode is damped."""
        columns, inputs = self.grid.columns, self.grid.inputs(delays)
        size, width, heads = sum(self.orders), columns.shape[1], _heads(self.orders)
        field, gains = -np.eye(size), np.zeros((size, len(delays)))
        for at, (head, order) in enumerate(zip(heads, self.orders, strict=True)):
            driving = self._driving(inputs, order)
            parts = self._own_past(order), driving.reshape(len(inputs), -1), columns[:, at]
            design, target = np.hsplit(self._settled(np.column_stack(parts)), [-1])
            sizes = np.linalg.norm(design, axis=0) + 1e-300
            weights = np.linalg.lstsq(design / sizes, target[:, 0], rcond=1e-9)[0] / sizes
            own = head + np.arange(order)
            field[own[:-1], own[1:]] = 1
            field[np.ix_(own, heads)] += weights[: order * width].reshape(order, width)
            gains[own[-driving.shape[1] :]] = weights[order * width + 1 :].reshape(-1, len(delays))
        rates, modes = np.linalg.eig(field)
        if rates.real.max() > 0:
            field = (modes * (-np.abs(rates.real) + 1j * rates.imag) @ np.linalg.pinv(modes)).real
        return self.bandwidth * field, self.bandwidth * gains


def _heads(orders: Orders) -> RowIndices:
    return np.cumsum((0, *orders[:-1]))


def _links(orders: Orders) -> dict[int, int]:
    """For each state of a plant whose rate is a later state: that one."""
    links: dict[int, int] = {}
    for state, order in enumerate(orders):
        for _ in range(order - 1):
            links[state] = len(orders) + len(links)
            state = links[state]
    return links


def _observable(
    rows: Rows, orders: Orders, field: StateMatrix, gains: Gains
) -> tuple[StateMatrix, Gains] | None:
    """The same system in the columns and their rates; None if those do not show all its states."""
    change = np.eye(len(field))[_heads(orders)] * rows.spreads[:, None]
    for parent in _links(orders):
        change = np.vstack([change, change[parent] @ field])
    balanced = change / (np.linalg.norm(change, axis=1)[:, None] + 1e-300)
    if not np.linalg.cond(balanced) < _UNOBSERVABLE:
        return None
    return change @ field @ np.linalg.inv(change), change @ gains


def _simulation(
    rows: Rows,
    links: dict[int, int],
    field: StateMatrix,
    gains: Gains,
    has_zeros: bool,
    delays: Delays,
) -> Simulation:
    """Of the plant that is at rest where the columns and the inputs are at their means."""
    data, (size, inputs), measured = rows.data, gains.shape, measured_nodes(rows.data)
    if not has_zeros:
        gains[list(links)] = 0
    pushes = gains @ data.inputs.mean(axis=0)
    centre = np.r_[measured.mean(axis=0), -pushes[list(links)]]
    entries: list[Entry] = []
    for state, place in enumerate(f"x{at}" for at in range(size)):
        if state in links:
            entries.append((Term(place, f"x{links[state]}", is_link=True), 1.0, 0.0))
        else:
            entries.append((Term(place, "1"), -field[state] @ centre - pushes[state], 0.0))
            entries += [(Term(place, f"x{at}"), field[state, at], 0.0) for at in range(size)]
        if has_zeros or state not in links:
            entries += [(Term(place, f"u{at}"), gains[state, at], 0.0) for at in range(inputs)]
    first = np.tile(centre, (len(data.runs), 1))
    first[:, : measured.shape[1]] = measured[data.first]
    return Simulation(Plant.of((size, measured.shape[1], inputs), entries, delays), rows, first)
