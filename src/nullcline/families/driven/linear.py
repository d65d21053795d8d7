"""Linear plants of rising order, each fitted by its simulation error.

The states are the columns, and then their rates less any direct effect of the inputs. A start
comes from a regression of the columns on their own past and the inputs', through state-variable
filters, which needs no guess.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from nullcline.backends.native.recurrence import recur
from nullcline.data.dataset import interpolate
from nullcline.families.driven.choice import best_of, pruned
from nullcline.families.driven.fitting import fitted
from nullcline.families.driven.plant import Plant, Term
from nullcline.families.driven.rows import Delays, Rows
from nullcline.families.driven.simulation import Simulation
from nullcline.inference.first_nodes import measured_nodes
from nullcline.shapes import Float
from nullcline.time_limit import out_of_time

# States beyond the columns. More are seldom told apart by one record.
_MOST_HIDDEN = 5
# Bandwidths of the filters, from the whole run to a few rows; and the starts that are followed.
_BANDWIDTHS, _FOLLOWED = 5, 2
# Dead times are tried at each row up to this, and beyond it as far apart in proportion.
_EVERY_LAG = 12

# The length of each column's chain of states.
Orders = tuple[int, ...]


def linear_plants(rows: Rows, hidden: int | None = None) -> list[Simulation]:
    """The best of each order, from the lowest on, until two in a row bring nothing; or up to
    so many `hidden` states."""
    regression, columns = _Regression(rows), len(rows.spreads)
    orders, found = (1,) * columns, list[Simulation]()
    options = [orders]
    while options and not (found and out_of_time()):
        fits = {each: fit for each in options if (fit := _of_orders(regression, each))}
        if not fits:
            break
        orders = min(fits, key=lambda each: fits[each].misfit)
        found.append(fits[orders])
        best = best_of(found)
        is_settled = best.is_exact or len(found) - found.index(best) > 2
        if sum(orders) - columns == (_MOST_HIDDEN if hidden is None else hidden) or (
            is_settled and hidden is None
        ):
            break
        options = [tuple(n + (at == i) for i, n in enumerate(orders)) for at in range(columns)]
    return found


def with_lags(fit: Simulation) -> Iterator[Simulation]:
    """The plant with a first-order lag before an input: a fast one, and a slow one."""
    plant, spacing = fit.plant, fit.rows.data.spacing
    states, columns, inputs = plant.sizes
    new, slow = f"x{states}", min(time_constant(fit), fit.rows.data.duration / 10)
    for at, name in enumerate(plant.inputs):
        for lag in (max(plant.dead_times[at] / 2, slow / 10, spacing), 2 * max(slow, spacing)):
            entries = [
                (term._replace(text=new) if term.text == name else term, *values)
                for term, *values in plant.entries
            ]
            entries.append((Term(new, f"{name} - {new}"), 1 / lag, 0.0))
            delays = plant.dead_times.copy()
            delays[at] = max(delays[at] - lag, delays[at] / 4)
            lagged = Plant.of((states + 1, columns, inputs), entries, delays)
            starts = np.c_[fit.starts, fit.inputs[fit.rows.data.first, at]]
            yield replace(fit, plant=lagged, starts=starts)


def time_constant(fit: Simulation) -> float:
    """That of a plant's slowest mode which is no integrator, where it usually is."""
    decays = -np.linalg.eigvals(np.median(fit.jacobians, axis=0)).real / fit.rows.data.spacing
    return float(
        1 / decays[decays * fit.rows.data.duration > 1].min(initial=1 / fit.rows.data.spacing)
    )


def _of_orders(regression: "_Regression", orders: Orders) -> Simulation | None:
    """With zeros or without, from the starts that promise most."""
    fits = []
    for has_zeros in (False, True) if max(orders) > 1 else (False,):
        starts = [fitted(each, 1) for each in regression.starts(orders, has_zeros)]
        starts = sorted(
            (each for each in starts if np.isfinite(each.misfit)), key=lambda s: s.misfit
        )
        fits += [fitted(each, 12) for each in starts[:_FOLLOWED]]
    return pruned(fitted(best_of(fits), 20)) if fits else None


@dataclass(frozen=True, eq=False)
class _Regression:
    """The rows on an even grid, in units of their spreads about their means."""

    rows: Rows

    @cached_property
    def _grid(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its readings of the clock, its places within their runs, and the columns there."""
        rows, spacing = self.rows, self.rows.data.spacing
        places = [
            np.arange(min(round(np.ptp(rows.clock[run]) / spacing) + 1, 4 * (run.stop - run.start)))
            for run in rows.data.runs
        ]
        begins = rows.clock[rows.data.first]
        clock = np.concatenate([at + spacing * own for at, own in zip(begins, places, strict=True)])
        columns = interpolate(clock, rows.clock, measured_nodes(rows.data), "linear")
        return clock, np.concatenate(places), (columns - self.centres[0]) / rows.spreads

    @cached_property
    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        return measured_nodes(self.rows.data).mean(axis=0), self.rows.data.inputs.mean(axis=0)

    def _inputs(self, delays: Delays) -> np.ndarray:
        """Their means over each step of the grid."""
        return np.mean(self.rows.signals.lines(self._grid[0], delays), axis=0) - self.centres[1]

    def _filtered(self, means: np.ndarray, bandwidth: float, order: int) -> list[np.ndarray]:
        """After 1 to `order` lags, given the means over each step. Each run's begin at zero."""
        lags = bandwidth * (np.eye(order + 1, k=-1) - np.diag(np.arange(order + 1) > 0))
        step, goes_on = linalg.expm(lags * self.rows.data.spacing), self._grid[1] > 0
        added = step[1:, 0, None] * (means * goes_on[:, None])[:, None]
        found = recur(step[1:, 1:] * goes_on[:, None, None], added, np.zeros(added.shape[1:]))
        return list(found.swapaxes(0, 1))

    def starts(self, orders: Orders, has_zeros: bool) -> Iterator[Simulation]:
        """For each bandwidth: with the dead times that suit the regression best, and with none."""
        data = self.rows.data
        for bandwidth in np.geomspace(10 / data.duration, 0.5 / data.spacing, _BANDWIDTHS):
            delays = self._delays(orders, has_zeros, bandwidth)
            # So short a dead time changes nothing, but is free to grow.
            least = np.where(self.rows.signals.may_lag, 0.2 * data.spacing, 0)
            for own in np.unique([least, np.maximum(delays, least)], axis=0):
                if (found := self._start(orders, has_zeros, bandwidth, own)) is not None:
                    yield found

    def _own_past(self, bandwidth: float, order: int) -> np.ndarray:
        """The filtered columns, and a constant; and the rows that the filters' starts still sway."""
        columns = self._grid[2]
        means = (columns + np.roll(columns, 1, axis=0)) / 2
        return np.column_stack([*self._filtered(means, bandwidth, order), np.ones(len(columns))])

    def _settled(self, values: np.ndarray, bandwidth: float, order: int) -> np.ndarray:
        """Less what the filters' unknown starts could explain in each run."""
        places, found = self._grid[1], []
        ages = bandwidth * self.rows.data.spacing * np.arange(places.max() + 1)[:, None]
        transients = ages ** np.arange(order) * np.exp(-ages.clip(max=100))
        for run in np.split(values, np.flatnonzero(places == 0)[1:]):
            basis = np.linalg.qr(transients[: len(run)])[0]
            found.append(run - basis @ (basis.T @ run))
        return np.concatenate(found)

    def _delays(self, orders: Orders, has_zeros: bool, bandwidth: float) -> Delays:
        """The whole numbers of rows that leave the regression least, for one input at a time."""
        (_, places, columns), order, spacing = self._grid, max(orders), self.rows.data.spacing
        most = min(self.rows.signals.longest_delay / spacing, places.max() / 4)
        count = 2 + int(_EVERY_LAG * np.log(max(most / _EVERY_LAG, 1)))
        lags = np.unique(
            np.r_[:_EVERY_LAG, np.geomspace(_EVERY_LAG, max(most, 1), count)].astype(int)
        )
        lags, chosen = lags[lags <= most], np.zeros(len(self.rows.signals.may_lag), dtype=int)
        inputs = self._inputs(np.zeros(len(chosen)))
        # From rest under each run's first inputs, so that a shift in rows is a dead time.
        begin = np.arange(len(places)) - places
        first = inputs[np.minimum(begin + 1, len(places) - 1)]
        filtered = np.stack(self._filtered(inputs - first, bandwidth, order), 2) + first[:, :, None]
        filtered = filtered if has_zeros else filtered[:, :, -1:]

        def late(at: int, lags: np.ndarray) -> np.ndarray:
            shifted = np.maximum(np.arange(len(places))[:, None] - lags, begin[:, None])
            return self._settled(filtered[shifted, at].reshape(len(places), -1), bandwidth, order)

        past, target = (
            self._settled(each, bandwidth, order)
            for each in (self._own_past(bandwidth, order), columns)
        )
        for at in np.flatnonzero(self.rows.signals.may_lag):
            others = [late(other, chosen[[other]]) for other in range(len(chosen)) if other != at]
            basis = np.linalg.qr(np.column_stack([past, *others]))[0]
            left, tried = (each - basis @ (basis.T @ each) for each in (target, late(at, lags)))
            tried = np.ascontiguousarray(tried.T).reshape(len(lags), -1, len(places))
            sums = tried @ left
            gains = np.sum(sums * (np.linalg.pinv(tried @ tried.swapaxes(1, 2)) @ sums), axis=1)
            chosen[at] = lags[np.argmax(np.sum(gains / (np.sum(left**2, axis=0) + 1e-300), axis=1))]
        return chosen * spacing

    def _start(
        self, orders: Orders, has_zeros: bool, bandwidth: float, delays: Delays
    ) -> Simulation | None:
        """The regression as a plant, with any growing mode damped; None if it has no such form."""
        columns, inputs = self._grid[2], self._inputs(delays)
        size, width = sum(orders), columns.shape[1]
        field, gains = bandwidth * -np.eye(size), np.zeros((size, len(delays)))
        heads = np.cumsum((0, *orders[:-1]))
        for at, (head, order) in enumerate(zip(heads, orders, strict=True)):
            driving = self._filtered(inputs, bandwidth, order)[0 if has_zeros else -1 :]
            design = np.column_stack([self._own_past(bandwidth, order), *driving, columns[:, at]])
            design = self._settled(design, bandwidth, order)
            sizes = np.linalg.norm(design[:, :-1], axis=0) + 1e-300
            weights = np.linalg.lstsq(design[:, :-1] / sizes, design[:, -1], rcond=1e-9)[0] / sizes
            own = head + np.arange(order)
            field[own[:-1], own[1:]] = bandwidth
            field[np.ix_(own, heads)] += bandwidth * weights[: order * width].reshape(order, width)
            gains[own[-len(driving) :]] = bandwidth * weights[order * width + 1 :].reshape(
                len(driving), -1
            )
        rates, modes = np.linalg.eig(field)
        if rates.real.max() > 0:
            field = (modes * (-np.abs(rates.real) + 1j * rates.imag) @ np.linalg.pinv(modes)).real
        links = _links(orders)
        change = list(np.eye(size)[heads] * self.rows.spreads[:, None])
        for parent in links:
            change.append(change[parent] @ field)
        balanced = np.array(change) / (np.linalg.norm(change, axis=1)[:, None] + 1e-300)
        if not np.linalg.cond(balanced) < 1e10:
            return None
        field, gains = change @ field @ np.linalg.inv(change), np.array(change) @ gains
        return self._as_plant(field, gains, links, has_zeros, delays)

    def _as_plant(
        self,
        field: Float[np.ndarray, "states states"],
        gains: Float[np.ndarray, "states inputs"],
        links: dict[int, int],
        has_zeros: bool,
        delays: Delays,
    ) -> Simulation:
        """At rest where the columns and the inputs are at their means."""
        data, (size, inputs), columns = self.rows.data, gains.shape, len(self.rows.spreads)
        gains[list(links)] *= has_zeros
        centre = np.r_[self.centres[0], -gains[list(links)] @ self.centres[1]]
        entries = []
        for state in range(size):
            place = f"x{state}"
            if state in links:
                entries.append((Term(place, f"x{links[state]}", is_link=True), 1.0, 0.0))
            else:
                entries.append(
                    (Term(place, "1"), -field[state] @ centre - gains[state] @ self.centres[1], 0.0)
                )
                entries += [(Term(place, f"x{at}"), field[state, at], 0.0) for at in range(size)]
            if has_zeros or state not in links:
                entries += [(Term(place, f"u{at}"), gains[state, at], 0.0) for at in range(inputs)]
        starts = np.tile(centre, (len(data.runs), 1))
        starts[:, :columns] = measured_nodes(data)[data.first]
        return Simulation(Plant.of((size, columns, inputs), entries, delays), self.rows, starts)


def _links(orders: Orders) -> dict[int, int]:
    """For each state whose rate is a later state: that one."""
    links: dict[int, int] = {}
    for state, order in enumerate(orders):
        for _ in range(order - 1):
            links[state] = len(orders) + len(links)
            state = links[state]
    return links
