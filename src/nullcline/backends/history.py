"""Equations in which a state is delayed. Before a run's first row the state holds its first value.

Simulations and the defects of tight nodes come from the method of steps. Their Jacobians, and the
defects of loose nodes, take each earlier value from a cubic through the nodes around it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nullcline.backends import dead_times
from nullcline.backends.intervals import rates_across
from nullcline.backends.native.crossing import Control
from nullcline.backends.native.delay_integration import Course, Memories, integrate_delayed
from nullcline.backends.native.programs import Function, program_of
from nullcline.backends.points import Points
from nullcline.backends.segments import Defects, FarLinks, Segments
from nullcline.backends.tableaus import ORDER
from nullcline.data.dataset import Data
from nullcline.data.past import Past, WholeRuns
from nullcline.language.system import HISTORY_TERMS
from nullcline.models.arrays import namespace
from nullcline.models.base import Model
from nullcline.shapes import Array, Float, Int, PerRow, RowMask, Scalar, State, States, ThetaMask

# The shares of an interval at which an earlier value is sampled: Gauss's points. And the
# coefficients of the parabola through those samples, as derivatives at the interval's beginning.
_SHARES = (1 + np.polynomial.legendre.leggauss(HISTORY_TERMS)[0]) / 2
_TAYLOR = np.linalg.inv(_SHARES[:, None] ** np.arange(HISTORY_TERMS)) * np.c_[[1, 1, 2]]
# Of the states' scales: rows that the flow misses by less are a solution, and need no cubic.
_SOLVED = 1e-6


class _Cubics(NamedTuple):
    """For some times: the four nodes around each, and their weights in the value and its rate."""

    rows: Int[np.ndarray, "*times 4"]
    values: Float[np.ndarray, "*times 4"]
    rates: Float[np.ndarray, "*times 4"]


def with_history_states(model: Model) -> Model:
    """With `HISTORY_TERMS` more states for each of the `delayed_states`, and none delayed."""
    assert model.ode_system is not None
    system = model.ode_system.with_history_states
    return model.replace(system=system, states=system.states)


def held_history(model: Model, at: Points) -> Points:
    """Points of that model, at which each state has long been as it is."""
    added = np.zeros((len(at.times), len(model.delayed_states), HISTORY_TERMS))
    added[:, :, 0] = at.states[:, list(model.delayed_states)]
    return at._replace(states=np.hstack([at.states, added.reshape(len(added), -1)]))


def state_delays(model: Model) -> dead_times.Lengths:
    """The length of each."""
    return dead_times.delay_lengths(model).values[len(model.delayed_inputs) :]


def looking_back(data: Data, delay: float, begins: PerRow | None = None) -> RowMask:
    """The rows in whose interval that delay reaches back past their run, or past these times."""
    begins = data.times[data.run_begin] if begins is None else begins
    return (data.intervals > 0) & (data.times - data.intervals - begins < delay)


def simulate(model: Model, data: Data, starts: States, control: Control) -> States:
    """`Kernel.simulate`. Rows of `starts` within the first delay are joined by cubics."""
    given = ~np.isnan(starts).any(axis=1)
    starts = np.where(given[:, None], starts, np.nan)
    firsts = np.minimum.reduceat(np.where(given, data.times, np.inf), np.flatnonzero(data.first))
    # A fitted history is up to two rows longer than the delay.
    reach = state_delays(model).max() + 2 * data.spacing
    early = looking_back(data, reach, firsts[np.cumsum(data.first) - 1])
    found = _arrivals(model, data, starts, early & given & np.roll(given, 1), control, _SOLVED)
    return np.where(given[:, None], starts, np.where(np.isfinite(found), found, np.nan))


def _arrivals(
    model: Model,
    data: Data,
    given: States,
    bridged: RowMask,
    control: Control,
    least_miss: float = 0.0,
) -> States:
    lengths, sources = dead_times.delay_lengths(model).values, np.array(model.delayed_states)
    if np.isnan(lengths).any():
        return np.full(given.shape, np.nan)
    extended, known = with_history_states(model), ~np.isnan(given[:, 0])
    pieces = dead_times.pieces_of(extended, data, lengths)
    fine, (leaving, arriving) = pieces.data, pieces.data.input_ends
    table = Segments(fine, np.ones(len(fine), dtype=int), "explicit").intervals.table
    turns = (leaving != arriving).any(axis=1)
    kinks = np.where(turns | np.roll(turns, 1), 2.0, ORDER)
    kinks[(leaving != np.roll(arriving, 1, axis=0)).any(axis=1)] = 1
    begins = np.flatnonzero(data.first)
    first = np.minimum.reduceat(np.where(known, np.arange(len(data)), len(data)), begins)
    last = np.r_[begins[1:], len(data)] - 1
    course = Course(table, pieces.of_rows, kinks, first[first < last], last[first < last])
    bridges, rows = np.full((len(data), len(sources), 2), np.nan), np.flatnonzero(bridged)
    around, slopes = _end_slopes(data, rows - 1, rows, len(data), known)
    bridges[rows] = np.einsum("rek,rkd->rde", slopes, given[around][:, :, sources])
    memories = Memories(
        sources, np.ascontiguousarray(lengths[-len(sources) :]), bridges, least_miss
    )
    function = Function(_rates, (given.shape[1:], (), table.shape[1:], sources.shape))
    return integrate_delayed(
        program_of(function, extended.undelayed), course, memories, given, control
    )


def _rates(model: Model, x: State, share: Scalar, row: Array, earlier: Array) -> State:
    added = [value for each in earlier for value in (each, *[0.0] * (HISTORY_TERMS - 1))]
    return rates_across(model, namespace(x).array([*x, *added]), share, row)[: len(x)]


def crossed(
    model: Model, between: Segments, nodes: States, wanted: ThetaMask | None, derivatives: bool
) -> Defects:
    """As `segments.crossed`."""
    if not model.delayed_states:
        return dead_times.crossed(model, between, nodes, wanted, derivatives)
    if between.bridged is None or between.scheme == "trapezoid":
        return _interpolated(model, between, nodes, wanted, derivatives)
    assert between.control is not None
    values = nodes - _arrivals(model, between.data, nodes, between.bridged, between.control)
    values[between.starts] = 0
    if derivatives:
        return _interpolated(model, between, nodes, wanted, True)._replace(values=values)
    none = np.zeros((0, nodes.shape[1], 0))
    return Defects(values, none, none, none)


def _interpolated(
    model: Model, between: Segments, nodes: States, wanted: ThetaMask | None, derivatives: bool
) -> Defects:
    data, (rows, size), sources = between.data, nodes.shape, np.array(model.delayed_states)
    lengths, by_theta = (
        each[len(model.delayed_inputs) :] for each in dead_times.delay_lengths(model)
    )
    is_trapezoid = between.scheme == "trapezoid"
    back = data.intervals[:, None] * (np.zeros(1) if is_trapezoid else 1 - _SHARES)
    cubics = _cubics(
        data, (data.times[:, None] - back)[:, None, :] - np.nan_to_num(lengths)[:, None]
    )
    around = nodes[cubics.rows, sources[:, None, None]]
    samples = np.sum(cubics.values * around, axis=3) + 0 * lengths[:, None]
    # From the samples to the further states: of the row itself, or else of the node before.
    if is_trapezoid:
        terms = np.broadcast_to(np.eye(HISTORY_TERMS, 1), (rows, HISTORY_TERMS, 1))
    else:
        units = np.where(data.intervals > 0, data.intervals, np.inf)[:, None, None]
        terms = _TAYLOR / units ** np.arange(HISTORY_TERMS)[:, None]
    added = np.einsum("rts,rds->rdt", terms, samples).reshape(rows, -1)
    both = np.hstack([nodes, added if is_trapezoid else np.roll(added, -1, axis=0)])
    if model.is_hybrid and (control := between.control):
        # The further states are polynomials, which have no error.
        scales = np.pad(control.scales, (0, added.shape[1]), constant_values=np.inf)
        between = replace(between, control=control._replace(scales=scales))
    found = dead_times.crossed(with_history_states(model), between, both, wanted, derivatives)
    values = np.ascontiguousarray(found.values[:, :size])
    if not derivatives:
        return found._replace(values=values)
    by_added = [
        each[:, :size, size:].reshape(rows, size, len(sources), -1) @ terms[:, None]
        for each in (found.before, found.after)[: 1 + is_trapezoid]
    ]
    if is_trapezoid:
        *parts, around = (
            np.concatenate([np.roll(each, 1, axis=0), each], axis=2) for each in (*cubics, around)
        )
        cubics = _Cubics(*parts)
    by_samples = np.concatenate(by_added, axis=3)
    by_lengths = -np.einsum("rnds,rds->rnd", by_samples, np.sum(cubics.rates * around, axis=3))
    far = FarLinks(
        np.where(data.first[:, None], np.arange(rows)[:, None], cubics.rows.reshape(rows, -1)),
        sources.repeat(cubics.rows[0, 0].size),
        (by_samples[..., None] * cubics.values[:, None]).reshape(rows, size, -1),
    )
    own = by_lengths @ (by_theta if wanted is None else by_theta[:, wanted])
    links = (np.ascontiguousarray(each[:, :size, :size]) for each in (found.before, found.after))
    return Defects(values, next(links), next(links), found.by_theta[:, :size] + own, far)


def _cubics(data: Data, at: Float[np.ndarray, "rows delays samples"]) -> _Cubics:
    """At each row's own times, from no node after that row."""
    own, times = np.arange(len(data)).repeat(at[0].size), at.ravel()
    run = np.cumsum(data.first) - 1
    begin, end = Past(WholeRuns(data.times, run, data.inputs), run[own]).around(times)
    begin, end = np.minimum(begin, own), np.minimum(end, own)
    rows, slopes = _end_slopes(data, begin, end, own, np.ones(len(data), dtype=bool))
    lengths = np.where(end > begin, data.times[end] - data.times[begin], np.inf)[:, None]
    s = (times - data.times[begin])[:, None] / lengths
    # In the form of the dense output.
    change = np.array([0.0, -1.0, 1.0, 0.0])
    bow, twist = slopes[:, 0] - change, 2 * change - slopes[:, 0] - slopes[:, 1]
    values = np.eye(4)[1] + s * (change + (1 - s) * (bow + s * twist))
    rates = (change + (1 - 2 * s) * bow + s * (2 - 3 * s) * twist) / lengths
    return _Cubics(*(each.reshape(*at.shape, 4) for each in (rows, values, rates)))


def _end_slopes(
    data: Data,
    begin: Int[np.ndarray, " intervals"],
    end: Int[np.ndarray, " intervals"],
    latest: Int[np.ndarray, " intervals"] | int,
    known: RowMask,
) -> tuple[Int[np.ndarray, "intervals 4"], Float[np.ndarray, "intervals 2 4"]]:
    """The nodes around each interval; and their weights in the slope at either end, in units of its
    length. That is the slope between the end's neighbours, which close rows cannot inflate; or if
    it lacks one, a parabola's."""
    has_before = ~data.first[begin] & known[begin - 1]
    following = np.minimum(end + 1, len(data) - 1)
    has_after = (
        (end < following) & (following <= latest) & ~data.first[following] & known[following]
    )
    rows = np.column_stack([begin - has_before, begin, end, end + has_after])
    times = data.times[rows]
    spans = times[:, 2:] - times[:, :2]
    shares = (times[:, 2] - times[:, 1])[:, None] / np.where(spans > 0, spans, np.inf)
    slopes = shares[:, :, None] * np.array([[-1.0, 0, 1, 0], [0, -1, 0, 1]])
    mirrored = np.array([0.0, -2, 2, 0]) - slopes[:, ::-1]
    is_lacking = np.column_stack([has_after & ~has_before, has_before & ~has_after])
    return rows, np.where(is_lacking[:, :, None], mirrored, slopes)
