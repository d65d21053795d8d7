"""What a phase portrait shows: nullclines, separatrices, basins, and slow and fast regions."""

from collections.abc import Sequence
from typing import Any

import contourpy
import numpy as np
import pandas as pd

from nullcline.analysis.cycles import REACHED, find_cycles
from nullcline.analysis.flow import SEARCHED, Box, Flow, Values
from nullcline.analysis.rest import find_equilibria, kinds_at
from nullcline.analysis.sticking import STUCK, are_stuck
from nullcline.arguments import check_count
from nullcline.errors import NullclineError
from nullcline.numerics import numerics
from nullcline.shapes import Float, Orbit, PointStates

Names = Sequence[str] | None
# Grid points along a side: enough for a contour to look smooth.
_SIDE = 200
# Each round of runs is 1.6 times as long as the last, so slow approaches are seen too.
_ROUNDS = 9
# Multiples of the median speed over the box.
_SLOW, _FAST = 0.2, 2.0


@numerics()
def nullclines(
    model: Any, states: Names = None, *, at: Values = None, inputs: Values = None, box: Box = None
) -> pd.DataFrame:
    """Points along each numbered `curve` on which the `rate` of one of two states is zero."""
    flow = Flow.of(model, inputs, box, maps=True)
    points, sides = flow.slice(states, at, _SIDE)
    if len(sides) < 2:
        raise NullclineError("Nullclines are curves in a plane. For one state, see its equilibria.")
    rates, curves, names = flow.linearize(points)[0], [], []
    for side in sides:
        mesh = (each.reshape(_SIDE, _SIDE) for each in (*points[:, sides].T, rates[:, side]))
        for line in contourpy.contour_generator(*mesh).lines(0):
            curve = np.tile(points[0], (len(line), 1))
            curve[:, sides] = line
            # A rate also changes its sign across a pole, where it is far from small.
            along = np.median(np.abs(flow.linearize(curve)[0][:, side]))
            if along <= 0.1 * np.nanmedian(np.abs(rates[:, side])):
                curves.append(curve)
                names.append(flow.model.states[side])
    return _curves(flow, curves, "rate", names)


@numerics()
def separatrices(model: Any, *, inputs: Values = None, box: Box = None) -> pd.DataFrame:
    """In the plane, the runs into each saddle (`stable`, which part the basins) and out of it."""
    flow = Flow.of(model, inputs, box)
    flow.check_runs("Separatrices")
    if flow.size != 2:
        raise NullclineError("Separatrices are curves only for two states. See the basins instead.")
    points, curves, kinds = find_equilibria(flow), [], []
    for saddle in points[np.array(kinds_at(flow, points), dtype=str) == "saddle"]:
        rates, directions = np.linalg.eig(flow.linearize(saddle[None])[1][0])
        for rate, direction in zip(rates.real, directions.real.T, strict=True):
            step = np.sign(rate) * 0.1 / max(flow.fastest_rate, abs(rate))
            # Nearly forty of the saddle's own time scales, of which leaving it takes ten.
            count = int(np.clip(38 / abs(rate * step), 750, 10_000))
            # So near the saddle, its manifolds are as good as straight.
            for orbit in flow.orbits(saddle + np.outer([1e-4, -1e-4], direction), step, count):
                inside = np.logical_and.accumulate(np.abs(orbit).max(axis=1) < SEARCHED)
                curves.append(_until_return(np.vstack([saddle, orbit[inside]]), points))
                kinds.append("unstable" if rate > 0 else "stable")
    return _curves(flow, curves, "kind", kinds)


@numerics()
def basins(
    model: Any,
    states: Names = None,
    *,
    points: int = 48,
    at: Values = None,
    inputs: Values = None,
    box: Box = None,
) -> pd.DataFrame:
    """The `attractor` that each start on a grid goes to: a row of `equilibria` or `limit_cycles`,
    as in "cycle 0"; or "stuck", "escapes", or "none found"."""
    # A grid holds at most 100,000 points.
    check_count("points", points, 2, 316)
    flow = Flow.of(model, inputs, box, maps=True)
    flow.check_runs("Basins")
    starts, _ = flow.slice(states, at, points)
    rests, cycles = find_equilibria(flow), [] if flow.model.interval else find_cycles(flow)
    stable = [at for at, kind in enumerate(kinds_at(flow, rests)) if kind.startswith("stable")]
    labels = np.full(len(starts), "none found", dtype=object)
    attracting = stable or flow.may_stick or any(each.multiplier < 1 for each in cycles)
    rows, z, step = np.arange(len(starts)), starts, 0.5 / flow.fastest_rate
    for index in range(_ROUNDS if attracting else 2):
        z = flow.orbits(z, flow.stride(step * 1.6**index), 64)[:, -1]
        escaped, z = np.isnan(z).any(axis=1), np.nan_to_num(z)
        # Well within reach, since a run that only passes by must not be counted.
        for number in stable:
            arrived = np.abs(z - rests[number]).max(axis=1) < REACHED / 10
            labels[rows[arrived]] = f"equilibrium {number}"
        for number, cycle in enumerate(cycles):
            arrived = (cycle.distance(z) < REACHED / 4) & (cycle.multiplier < 1)
            labels[rows[arrived]] = f"cycle {number}"
        labels[rows[are_stuck(flow, z)]] = STUCK
        labels[rows[escaped]] = "escapes"
        left = labels[rows] == "none found"
        if not len(rows := rows[left]):
            break
        z = z[left]
    return flow.table(starts, attractor=labels)


@numerics()
def speeds(
    model: Any, states: Names = None, *, at: Values = None, inputs: Values = None, box: Box = None
) -> pd.DataFrame:
    """On a grid: the `speed`, in half-sides of the box in unit time, and its `region`."""
    flow = Flow.of(model, inputs, box, maps=True)
    points, _ = flow.slice(states, at, _SIDE // 2)
    speed = np.linalg.norm(flow.linearize(points)[0], axis=1)
    usual = np.nanmedian(speed)
    region = np.select([speed < _SLOW * usual, speed > _FAST * usual], ["slow", "fast"], "between")
    return flow.table(points, speed=speed, region=region)


def _until_return(curve: Orbit, rests: PointStates) -> Float[np.ndarray, "kept states"]:
    """Past an equilibrium that it runs into, only rounding would steer it."""
    # A thousandth of the box, which is about a pixel.
    near = np.abs(curve[:, None] - rests).max(axis=2).min(axis=1) < 2e-3
    arrivals = np.flatnonzero(near[1:] & ~near[:-1])
    return curve[: arrivals[0] + 2] if len(arrivals) else curve


def _curves(flow: Flow, curves: list[np.ndarray], heading: str, labels: list[str]) -> pd.DataFrame:
    number = np.repeat(np.arange(len(curves)), [len(each) for each in curves]).astype(int)
    points = np.vstack([np.zeros((0, flow.size)), *curves])
    return flow.table(points, {"curve": number, heading: np.array(labels, dtype=object)[number]})
