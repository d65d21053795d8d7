"""Limit cycles: runs that nearly return, closed by Newton's method."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from nullcline.analysis.flow import SEARCHED, Box, Flow, Values
from nullcline.numerics import numerics
from nullcline.shapes import Orbit, PerPoint, PerState, PointStates

# Each round of runs is twice as long as the last, to reach slow cycles without missing fast ones.
_SAMPLES, _ROUNDS = 512, 6
# In the box's half-sides: the smallest cycle, and how near to one a run has reached it.
_SMALLEST = 2e-3
REACHED = 0.02
# So many draw a smooth curve, even through a relaxation cycle's jumps.
_CYCLE_POINTS = 1024
# A closed orbit whose neighbours neither approach nor leave is one of a family, not a limit.
_NEUTRAL = 1e-5


@dataclass(frozen=True, eq=False)
class Cycle:
    """A closed orbit, as scaled points at even times."""

    points: Orbit
    period: float
    # The largest Floquet multiplier, besides that along the cycle.
    multiplier: float

    @cached_property
    def _tree(self) -> "scipy.spatial.KDTree":
        ahead = np.roll(self.points, -1, axis=0) - self.points
        return scipy.spatial.KDTree(
            np.vstack([self.points + share * ahead for share in np.arange(8) / 8])
        )

    def distance(self, z: PointStates) -> PerPoint:
        """From each point to the cycle."""
        return self._tree.query(z)[0]


@numerics()
def limit_cycles(model: Any, *, inputs: Values = None, box: Box = None) -> pd.DataFrame:
    """A state on each, its `period`, `kind` and Floquet `multiplier`, and whether the data support
    all of it. Unstable ones are found in the plane only."""
    flow = Flow.of(model, inputs, box)
    flow.check_runs("Limit cycles")
    cycles = find_cycles(flow)
    return flow.table(
        np.reshape([each.points[each.points[:, 0].argmax()] for each in cycles], (-1, flow.size)),
        period=[each.period for each in cycles],
        kind=["stable" if each.multiplier < 1 else "unstable" for each in cycles],
        multiplier=[each.multiplier for each in cycles],
        supported=[bool(flow.supported(each.points).all()) for each in cycles],
    )


def find_cycles(flow: Flow) -> list[Cycle]:
    """The limit cycles that runs from the box lead to, by rising period."""
    cycles: list[Cycle] = []
    slopes = flow.linearize(flow.scattered(512, SEARCHED))[1]
    growths = np.trace(slopes, axis1=1, axis2=2) / flow.fastest_rate
    # A flow that keeps volume has none; nor has a plane one that only shrinks it (Bendixson).
    # The first is judged to rounding, the second by a divergence that stays well clear of zero.
    shrinks = np.all(growths * growths[0] > 0) and np.ptp(growths) < abs(growths[0])
    # A switch changes volume too, which no slope shows.
    if not flow.may_stick and (np.all(np.abs(growths) < 1e-10) or (flow.size == 2 and shrinks)):
        return cycles
    # A line has no cycles. In a plane, unstable ones attract when time runs backwards.
    # Runs that have stuck to a switch have no one past.
    for sign in {1: (), 2: (1,) if flow.may_stick else (1, -1)}.get(flow.size, (1,)):
        starts = np.vstack(
            [flow.typical(16), flow.scattered(16) * np.linspace(0.1, 1, 16)[:, None]]
        )
        # About sixteen samples to the fastest turn.
        step = sign * 0.4 / flow.fastest_rate
        for index in range(_ROUNDS):
            orbits = flow.orbits(starts, step, _SAMPLES)[:, _SAMPLES // 8 :]
            undecided = [not _resolved(flow, orbit, step, cycles, index > 0) for orbit in orbits]
            starts, step = orbits[undecided, -1], 2 * step
            if not len(starts):
                break
    return sorted(cycles, key=lambda each: each.period)


def _resolved(flow: Flow, orbit: Orbit, step: float, cycles: list[Cycle], late: bool) -> bool:
    """Whether the run has escaped, rests, or lies on a closed orbit; a new cycle is added."""
    if np.isnan(orbit[-1]).any():
        return True
    extent = np.ptp(orbit[len(orbit) // 2 :], axis=0).max()
    # In the first round a small orbit may still be growing, as it leaves an unstable focus.
    if extent < 0.01 * _SMALLEST or (late and extent < _SMALLEST):
        return True
    # Near a small cycle, the distance must be small beside the orbit too.
    if any(each.distance(orbit[-8:]).max() < min(REACHED, 0.1 * extent) for each in cycles):
        return True
    period = _return_time(flow, orbit, step, extent)
    cycle = _closed(flow, orbit[-1], period) if period else None
    if cycle is None:
        return False
    if abs(np.log(cycle.multiplier + 1e-300)) < _NEUTRAL:
        return True
    # Chaos is full of unstable closed orbits, which are not what runs converge to.
    if cycle.multiplier > 1 and flow.size > 2:
        return False
    if all(each.distance(cycle.points).max() > _SMALLEST for each in cycles):
        cycles.append(cycle)
    return True


def _return_time(flow: Flow, orbit: Orbit, step: float, extent: float) -> float | None:
    """Since the run last passed through the plane across its end, close to that end."""
    offsets = orbit[:-2] - orbit[-1]
    heights = offsets @ flow.linearize(orbit[-1:])[0][0] * np.sign(step)
    before = np.flatnonzero((heights[:-1] < 0) & (heights[1:] >= 0))
    shares = heights[before] / (heights[before] - heights[before + 1])
    gaps = offsets[before] + shares[:, None] * (offsets[before + 1] - offsets[before])
    # From within a twentieth of the orbit's size, Newton's method can close it.
    close = np.flatnonzero(np.abs(gaps).max(axis=1, initial=0) < 0.05 * extent)
    return float((len(orbit) - 1 - (before + shares)[close[-1]]) * step) if len(close) else None


def _closed(flow: Flow, z: PerState, period: float) -> Cycle | None:
    """A negative period follows an unstable cycle backwards, where it attracts."""
    size, first = flow.size, period
    for _ in range(15):
        end, frame, triangle, _ = flow.tangents(z, np.eye(size), period)
        monodromy, (along, arriving) = frame @ triangle, flow.linearize(np.array([z, end]))[0]
        system = np.block(
            [[monodromy - np.eye(size), period * arriving[:, None]], [along * period, 0]]
        )
        if not np.isfinite(system).all():
            return None
        # A hundred times the solver's tolerance.
        if np.abs(end - z).max() < 1e-7:
            break
        step = np.linalg.lstsq(system, np.r_[z - end, 0], rcond=1e-7)[0]
        z, period = z + step[:-1], period * (1 + step[-1])
        # The return time was a fair guess, so such a change means that the iteration diverges.
        if not 0.5 < period / first < 2:
            return None
    else:
        return None
    points = flow.orbits(z[None], period / _CYCLE_POINTS, _CYCLE_POINTS)[0]
    if not np.ptp(points, axis=0).max() > _SMALLEST:
        return None
    for turns in (2, 3, 5):
        # The run may have come near enough only after several turns. The distance allowed is well
        # above the error of closing, and well below the smallest cycle.
        if np.abs(flow.tangents(z, np.eye(size), period / turns).state - z).max() < 1e-4:
            return _closed(flow, z, period / turns)
    across = np.linalg.svd(along[None])[2][1:]
    largest = np.abs(np.linalg.eigvals(across @ monodromy @ across.T)).max() + 1e-300
    return Cycle(points, abs(period), float(largest ** np.sign(period)))
