"""What one long run shows: Lyapunov exponents, and Poincaré sections."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nullcline.analysis.flow import Box, Flow, Values
from nullcline.arguments import check_count, check_positive
from nullcline.errors import NullclineError, warn
from nullcline.language.parser import holds_equations
from nullcline.numerics import numerics
from nullcline.shapes import PerState, PointStates

# Of the fastest time scale: enough for two digits of Lorenz's exponents; and minutes of work.
_STEPS, _MOST_STEPS = 20_000, 10**7
# The share of a run that may lie outside the data, since an attractor's edge is seldom sampled.
_STRAYED = 0.05
# Samples in a stretch; and stretches with no crossing, after which a section is given up.
_SAMPLES, _PATIENCE = 256, 25


@numerics()
def lyapunov_exponents(
    model: Any,
    start: Values = None,
    *,
    duration: float | None = None,
    inputs: Values = None,
    box: Box = None,
) -> PerState:
    """The rates at which neighbouring runs part, largest first, over a run of that `duration`."""
    flow = Flow.of(model, inputs, _or_around(model, box, start), maps=True, timed=True)
    flow.check_runs("Lyapunov exponents")
    z = _start(flow, start)
    orbit = flow.orbits(z[None], flow.stride(1 / flow.fastest_rate), 256)[0]
    _check_finite(orbit)
    # The attractor's own time scale; but a run that comes to rest would make the step too long.
    rate = max(flow.fastest_rate_at(orbit[len(orbit) // 2 :]), 0.05 * flow.fastest_rate)
    step = flow.stride(1 / rate)
    # Each state adds a tangent vector, so larger systems get shorter runs.
    count = _STEPS if flow.size <= 4 else max(_STEPS * 4 // flow.size, 2000)
    if duration is not None:
        check_positive("duration", duration)
        count = int(np.ceil(duration / step))
        check_count("The steps in that duration", count, 1, _MOST_STEPS)
    piece, frame, visited, growths = -(-count // 100), np.eye(flow.size), [], []
    # The first tenth lets the run reach its attractor, and the frame turn to suit it.
    for index in range(110):
        z, frame, _, growth = flow.tangents(z, frame, step, piece, index * piece * step)
        _check_finite(z)
        visited.append(z)
        growths.append(growth)
    if np.mean(~flow.supported(np.array(visited[10:]))) > _STRAYED:
        warn("outside-data: the run behind these Lyapunov exponents leaves the region of the data.")
    return np.sort(np.mean(growths[10:], axis=0) / (piece * step))[::-1]


@numerics()
def poincare_section(
    model: Any,
    section: Values = None,
    start: Values | pd.DataFrame = None,
    *,
    period: float | None = None,
    count: int = 500,
    inputs: Values = None,
    box: Box = None,
) -> pd.DataFrame:
    """The states at which each `run` rises through a `section` such as {"x": 0}; or after each
    `period`. `start` is one state, or a table of them."""
    check_count("count", count, 1, 100_000)
    rows = start.to_dict(orient="records") if isinstance(start, pd.DataFrame) else [start]
    check_count("The number of starts", len(rows), 1, 1000)
    flow = Flow.of(model, inputs, _or_around(model, box, rows[0]), timed=True)
    flow.check_runs("Poincaré sections")
    z = np.array([_start(flow, row) for row in rows])
    if (period is None) == (section is None) or len(section or "x") != 1:
        raise NullclineError(
            "Give either one state's value as the section, as in x=0, or a period."
        )
    if period is None:
        level = flow.scaled(section or {}, np.full(flow.size, np.nan))
        run, times, points = _crossings(flow, z, level, count)
    else:
        check_positive("period", period)
        points = flow.orbits(z, period, count).reshape(-1, flow.size)
        run, index = np.divmod(np.arange(len(points)), count)
        times = (index + 1) * period
    kept = np.flatnonzero(np.isfinite(points).all(axis=1))
    kept = kept[np.argsort(run[kept], kind="stable")]
    if len(kept) < count * len(z):
        warn(f"The runs escaped or stopped crossing the section after {len(kept)} points.")
    return flow.table(points[kept], {"run": run[kept], "t": times[kept]})


def _crossings(flow: Flow, z: PointStates, level: PerState, count: int) -> list[np.ndarray]:
    # Hermite's cubic errs as the fourth power of the step: here, by about 1e-6 of the box.
    side, step = int(np.isfinite(level).argmax()), 0.15 / flow.fastest_rate
    found, counts, waited, time = [], np.zeros(len(z), dtype=int), 0, 0.0
    while waited < _PATIENCE and np.any((counts < count) & np.isfinite(z).all(axis=1)):
        orbits = np.concatenate([z[:, None], flow.orbits(z, step, _SAMPLES, time=time)], axis=1)
        heights = orbits[:, :, side] - level[side]
        rising = (heights[:, :-1] < 0) & (heights[:, 1:] >= 0)
        run, index = np.nonzero(rising & (counts[:, None] + rising.cumsum(axis=1) <= count))
        found.append((run, time + index * step, orbits[run, index], orbits[run, index + 1]))
        counts += np.bincount(run, minlength=len(z))
        z, time = orbits[:, -1], time + _SAMPLES * step
        waited = 0 if len(run) else waited + 1
    run, times, before, after = map(np.concatenate, zip(*found, strict=True))
    leaving, arriving = (
        step * flow.linearize(p, time=t)[0] for p, t in ((before, times), (after, times + step))
    )

    def between(share: np.ndarray) -> np.ndarray:
        """Hermite's cubic."""
        bend = (1 - 2 * share) * (after - before) + (share - 1) * leaving + share * arriving
        return before + share * (after - before) + share * (share - 1) * bend

    share = np.full((len(run), 1), 0.5)
    for halving in range(2, 40):
        share -= np.sign(between(share)[:, [side]] - level[side]) / 2**halving
    return [run, times + share[:, 0] * step, between(share)]


def _or_around(model: Any, box: Box, start: Values) -> Box:
    """Typed equations have no box of their own, and here a start is enough to size the states."""
    if box or not start or not (isinstance(model, str) and holds_equations(model)):
        return box
    return {name: (value, value) for name, value in start.items()}


def _start(flow: Flow, start: Mapping[str, float] | None) -> PerState:
    """By default, a point where the data lay from which the run does not escape."""
    if start is None:
        points = flow.typical(16)
        ends = flow.orbits(points, flow.stride(1 / flow.fastest_rate), 256)[:, -1]
        finite = np.isfinite(ends).all(axis=1)
        supported = finite & flow.supported(np.nan_to_num(ends))
        return points[np.argmax(supported if supported.any() else finite)]
    if not isinstance(start, Mapping | pd.Series):
        if np.shape(start) != (flow.size,):
            raise NullclineError(f"The start must give a value for each of the {flow.size} states.")
        start = dict(zip(flow.model.states, start, strict=True))
    return flow.scaled(dict(start))


def _check_finite(states: np.ndarray) -> None:
    if not np.isfinite(states).all():
        raise NullclineError("The run escapes, so it has no Lyapunov exponents. Try another start.")
