"""States that rest by sticking to a switch, as a body with dry friction does over a whole range."""

import numpy as np

from nullcline.analysis.flow import SEARCHED, Flow
from nullcline.shapes import Bool, Float, PointStates

STUCK = "stuck"
# In the box's half-sides: the most that a state at rest moves in a tenth of the fastest time scale.
_STILL = 1e-9
# Runs, and their samples at half that time scale: several dozen swings of an oscillator.
_RUNS, _SAMPLES = 64, 512
# An end is found among so many points, so many times over, and so to about a ten-millionth.
_POINTS, _ROUNDS = 33, 5


def are_stuck(flow: Flow, z: PointStates) -> Bool[np.ndarray, " points"]:
    """Whether each point stays where it is, although the rates beside it do not vanish."""
    if not (flow.may_stick and len(z)) or flow.has_resets:
        return np.zeros(len(z), dtype=bool)
    moved = np.abs(flow.orbits(z, 0.1 / flow.fastest_rate, 1)[:, 0] - z).max(axis=1)
    # In a direction that no switch is likely to lie along.
    beside = (flow.linearize(z + each * flow.scattered(1))[0] for each in (1e-8, -1e-8))
    return (moved < _STILL) & (np.abs(np.hstack([*beside])).max(axis=1) > 1e-5 * flow.fastest_rate)


def stuck_ranges(flow: Flow) -> Float[np.ndarray, "ranges 2 states"]:
    """The ends of each range in which some runs come to rest, as far as it is searched. Of a set
    that is more than a line, they are those of its longest direction."""
    if not flow.may_stick or flow.has_resets:
        return np.zeros((0, 2, flow.size))
    starts = np.vstack([flow.typical(_RUNS // 2), flow.scattered(_RUNS // 2, SEARCHED)])
    ends = flow.orbits(starts, 0.5 / flow.fastest_rate, _SAMPLES)[:, -1]
    ends = ends[np.abs(ends).max(axis=1) <= SEARCHED]
    if not len(points := ends[are_stuck(flow, ends)]):
        return np.zeros((0, 2, flow.size))
    along = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][0]
    points = points[np.argsort(points @ along * np.sign(along[np.abs(along).argmax()]))]
    shares = np.linspace(0, 1, 9)[1:-1, None, None]
    between = (points[:-1] + shares * np.diff(points, axis=0)).reshape(-1, flow.size)
    are_joined = are_stuck(flow, between).reshape(len(shares), len(points) - 1).all(axis=0)
    groups = np.split(points, np.flatnonzero(~are_joined) + 1)
    return np.array([[_end(flow, own[0], own[-1]), _end(flow, own[-1], own[0])] for own in groups])


def _end(flow: Flow, point: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The last state that sticks, on from `point` and away from `other`."""
    if (length := np.abs(point - other).max()) < 1e3 * _STILL:
        return point
    stride = 2 * SEARCHED * (point - other) / length
    for _ in range(_ROUNDS):
        stride = stride / (_POINTS - 1)
        tried = point + np.arange(1, _POINTS)[:, None] * stride
        holds = are_stuck(flow, tried) & (np.abs(tried).max(axis=1) <= SEARCHED)
        point = point + np.logical_and.accumulate(holds).sum() * stride
    return point
