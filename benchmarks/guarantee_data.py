"""Systems that contract, systems that do not, and strokes of a pen."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import solve
from scipy.interpolate import CubicSpline


class System(NamedTuple):
    field: Callable  # of the states and the input
    states: int
    reach: float  # of the starts
    duration: float
    drive: float = 0.0  # the input's amplitude
    starts: tuple = ()  # of the first state, if they are not random


CONTRACTING = {
    "cubic": System(lambda x, u: -0.5 * x - x**3, 1, 2, 4),
    "rotating": System(
        lambda x, u: np.array([4 * x[1], -4 * x[0]]) - (0.2 + 0.3 * x @ x) * x, 2, 1.5, 5
    ),
    "stiff": System(lambda x, u: [-0.5 * x[0], -20 * (x[1] - np.sin(x[0]))], 2, 2, 4),
    "coupled": System(lambda x, u: -x + 0.8 * np.sin(x[::-1]) * [1, -1], 2, 2.5, 5),
    "hardening spring, driven": System(
        lambda x, u: [x[1], -x[0] - 0.3 * x[0] ** 3 - 1.2 * x[1] + u], 2, 1, 12, 1.5
    ),
    "slow mode": System(lambda x, u: [-0.05 * x[0], np.tanh(x[0]) - 2 * x[1]], 2, 2, 6),
    "enzyme chain": System(
        lambda x, u: [1 - 0.3 * x[0] - np.tanh(x[0]), np.tanh(x[0]) - 0.5 * x[1]], 2, 2, 6
    ),
    "fast rotation, driven": System(
        lambda x, u: [8 * x[1] - 0.3 * x[0], -2 * x[0] - 0.3 * x[1] - np.tanh(x[1]) + 2 * u],
        2,
        1,
        5,
        1,
    ),
    "valve": System(lambda x, u: -(1 + 0.5 * u) * x + u**2, 1, 2, 10, 1),
    "recurrent, driven": System(
        lambda x, u: (
            -x + np.tanh([[0.3, -1.2, 0], [1.2, 0.2, 0.4], [0, -0.6, 0.3]] @ x + [u, 0, 0])
        ),
        3,
        1.5,
        8,
        1.5,
    ),
}
_BOTH, _ONE_LEFT = (-2, 1.8, -1.2, 0.4, -0.3, 1.5, 0.8, -1.6), (2, 1.8, 1.2, 0.4, -1.5, 1.5, 0.8, 1)
NOT_CONTRACTING = {
    "two wells": System(lambda x, u: x - x**3, 1, 2, 8, starts=_BOTH),
    "two wells, from outside": System(lambda x, u: x - x**3, 1, 2, 5, starts=(-2, 2, -1.5, 1.4)),
    "one run to the other well": System(
        lambda x, u: [x[1], x[0] - x[0] ** 3 - 1.5 * x[1]], 2, 0.3, 12, starts=_ONE_LEFT
    ),
    "close wells": System(
        lambda x, u: [0.05 * np.tanh(x[0] / 0.01) - x[0], x[0] - 2 * x[1]], 2, 2, 10, starts=_BOTH
    ),
    "close wells, one run": System(
        lambda x, u: 0.04 * np.tanh(x / 0.01) - x, 1, 2, 8, starts=_ONE_LEFT
    ),
    "two wells, driven": System(lambda x, u: x - x**3 + u, 1, 2, 12, 0.2, _BOTH[:3] + _BOTH[5:]),
    "limit cycle": System(lambda x, u: [x[1], (1 - x[0] ** 2) * x[1] - x[0]], 2, 2, 15),
    "small limit cycle": System(
        lambda x, u: 2 * np.array([x[1], -x[0]]) + (0.08 / np.hypot(*x) - 1) * x, 2, 2, 12
    ),
    "limit cycle, driven": System(
        lambda x, u: np.array([3 * x[1] + u, -3 * x[0]]) + (1 - x @ x) * x, 2, 2, 10, 0.5
    ),
}


def runs(system, noise, seed, count=10, rows=50):
    """`noise` is a share of each state's spread."""
    rng, times, tables = np.random.default_rng(seed), np.linspace(0, system.duration, rows), []
    names = list("xyzw"[: system.states])
    for run in range(len(system.starts) or count):
        start = rng.uniform(-system.reach, system.reach, system.states)
        if system.starts:
            start[0] = system.starts[run] * rng.uniform(0.9, 1.1)
        waves = np.sin(np.outer(times, rng.uniform(0.3, 2, 3)) + rng.uniform(0, 7, 3))
        u = system.drive * waves.sum(axis=1) / 2

        def field(t, x, u=u):
            return system.field(x, np.interp(t, times, u))

        table = pd.DataFrame(solve(field, start, times), columns=names).assign(run=run, t=times)
        tables.append(table.assign(u=u) if system.drive else table)
    table = pd.concat(tables, ignore_index=True)
    table[names] += noise * table[names].std().to_numpy() * rng.normal(size=table[names].shape)
    return table


# The points that each stroke passes, on its way to the origin.
STROKES = {
    "angle": [(-4, 0), (-3.2, 2), (-2.2, 3.6), (-1, 2), (0, 0)],
    "C": [(0.5, 4), (-1.5, 4.2), (-3, 2.5), (-2.2, 0.4), (0, 0)],
    "S": [(3.5, 4.5), (1.2, 4.6), (0.6, 3.2), (2.8, 2), (2.8, 0.4), (0, 0)],
    "G": [(1, 2.5), (-1.5, 2.2), (-2.5, 0), (-1, -2), (1.5, -1.6), (1.6, -0.2), (0, 0)],
    "wave": [(-5, 0), (-4.2, 1.2), (-3, -1), (-1.8, 1), (-0.8, -0.4), (0, 0)],
    "hook": [(1.5, 4), (1.8, 1.5), (1.3, -1.2), (0.1, -1.3), (0, 0)],
}
# The share of the way that is done at each share of the time.
PACES = {
    "slowing": lambda s: (1 - np.exp(-4 * s)) / (1 - np.exp(-4)),
    # The end of a minimum-jerk movement, from when the pen is under way.
    "hand": lambda s: (_jerk(0.15 + 0.85 * s) - _jerk(0.15)) / (1 - _jerk(0.15)),
}


def _jerk(s):
    return s**3 * (10 - 15 * s + 6 * s**2)


def demonstrations(stroke, pace, seed, count=7, rows=60, noise=0.01, wobble=0.05):
    """Each starts elsewhere, keeps to its side of the stroke, and wobbles in its own way."""
    rng, points, tables = np.random.default_rng(seed), np.array(STROKES[stroke], float), []
    knots, shares = np.linspace(0, 1, len(points)), np.linspace(0, 1, rows)
    for run in range(count):
        offsets = rng.normal(0, 0.25, 2) + rng.normal(0, wobble, points.shape)
        path = CubicSpline(knots, points + (1 - knots[:, None]) * offsets)(PACES[pace](shares))
        table = pd.DataFrame(rng.normal(path, noise), columns=["x", "y"])
        tables.append(table.assign(run=run, t=3 * shares))
    return pd.concat(tables, ignore_index=True)
