"""How the equilibria and the oscillations change with one parameter or input."""

from typing import Any

import numpy as np
import pandas as pd

from nullcline.analysis.flow import SEARCHED, Box, Flow, Values
from nullcline.analysis.rest import NOT_ISOLATED, ON_A_SWITCH, distinct, kinds_at, newton
from nullcline.arguments import check_count, check_finite
from nullcline.errors import NullclineError, warn
from nullcline.numerics import numerics
from nullcline.shapes import PerPoint, PointStates

SPECIAL = ("hopf", "fold", "branch point")
# For each value. Few are enough, since the equilibria at its neighbours are tried too.
_STARTS = 32
# Peaks kept of each run: enough to show a period that has doubled three times.
_TURNS = 12
# Points along one branch lie nearer to each other than this.
_JUMP = 0.25
# The value, the state and the kind of each point.
_Found = tuple[np.ndarray, ...]


@numerics()
def bifurcations(
    model: Any,
    parameter: str,
    low: float,
    high: float,
    *,
    points: int = 128,
    inputs: Values = None,
    box: Box = None,
) -> pd.DataFrame:
    """Over the parameter's range, by `kind`: the equilibria; each "hopf", "fold" and "branch
    point"; and where a run that never rests has a "peak" or a "trough" of its first state."""
    check_finite("low", low)
    check_finite("high", high)
    check_count("points", points, 8, 5000)
    if low >= high:
        raise NullclineError(f"The range of {parameter!r} must rise, but is {low:g} to {high:g}.")
    flow, values = Flow.of(model, inputs, box).varying(parameter), np.linspace(low, high, points)
    index, z = _branches(flow, values)
    kinds = np.array(kinds_at(flow, z, values[index]), dtype=object)
    alone = (kinds != NOT_ISOLATED) & (kinds != ON_A_SWITCH)
    parts = [
        (values[index], z, kinds),
        _special(flow, values, index[alone], z[alone]),
    ]
    if flow.has_resets:
        warn("Oscillations are left out of the diagram, since the equations have a when event.")
    else:
        parts.append(_turns(flow, values))
    value, z, kind = map(np.concatenate, zip(*parts, strict=True))
    table = flow.table(z, {parameter: value}, kind=kind, supported=flow.supported(z, value))
    return table.iloc[np.argsort(value, kind="stable")].reset_index(drop=True)


def _branches(flow: Flow, values: PerPoint) -> tuple[np.ndarray, np.ndarray]:
    """Each equilibrium with the index of its value: from scattered starts, then neighbours'."""
    index = np.repeat(np.arange(len(values)), _STARTS)
    z = flow.scattered(len(index)) * np.resize([1, SEARCHED], len(index))[:, None]
    # Each round carries a branch that the starts missed one value further.
    for _ in range(3):
        z = newton(flow, z, values[index])
        groups = [distinct(z[index == at])[:_STARTS] for at in range(len(values))]
        found = np.repeat(np.arange(len(values)), [len(each) for each in groups]), np.vstack(groups)
        index = np.concatenate([found[0] + shift for shift in (0, -1, 1)]).clip(0, len(values) - 1)
        z = np.tile(found[1], (3, 1))
    return found


def _special(flow: Flow, values: PerPoint, index: np.ndarray, z: np.ndarray) -> _Found:
    """Where a branch ends or changes its stability before the next value, by bisection."""

    def unstable(z: PointStates, value: PerPoint) -> np.ndarray:
        # Less than this is the rounding of an eigenvalue that is zero.
        least = 1e-12 * flow.fastest_rate
        return np.sum(flow.exponents(np.nan_to_num(z), value).real > least, axis=1)

    def followed(z: PointStates, value: PerPoint, count: np.ndarray) -> tuple[np.ndarray, ...]:
        # So near a solution, Newton's method converges soon or not at all.
        moved = newton(flow, z, value, steps=25)
        return moved, (np.abs(moved - z).max(axis=1) < _JUMP) & (unstable(moved, value) == count)

    near, z = np.tile(values[index], 2), np.tile(z, (2, 1))
    far = values[np.r_[index - 1, index + 1].clip(0, len(values) - 1)]
    count = unstable(z, near)
    changes = ~followed(z, far, count)[1]
    near, far, z, count = (each[changes] for each in (near, far, z, count))
    beyond = far
    # To 1e-11 of the spacing of the values.
    for _ in range(36):
        middle = (near + far) / 2
        moved, same = followed(z, middle, count)
        near, far = np.where(same, middle, near), np.where(same, far, middle)
        z = np.where(same[:, None], moved, z)
    exponents = flow.exponents(z, near)
    critical = exponents[np.arange(len(z)), np.abs(exponents.real).argmin(axis=1)]
    fastest_rate = max(flow.fastest_rate_at(flow.typical(128), values.mean()), 1e-300)
    # A branch that goes on has an equilibrium close by, just past the point. A fold has none.
    ends = ~(np.abs(newton(flow, z, near + 0.02 * (beyond - near)) - z).max(axis=1) < 0.05)
    # Bisection leaves an eigenvalue that crosses far nearer to zero than this.
    zero = 1e-3 * fastest_rate
    kinds = np.select([np.abs(critical.imag) > zero, ends], SPECIAL[:2], SPECIAL[2])
    kept: list[int] = []
    for at in np.flatnonzero(np.abs(critical.real) < zero).tolist():
        # Each point is reached from both sides, or along two branches, and is listed once.
        apart = [
            abs(near[at] - near[o]) > 1e-4 * np.ptp(values) or np.abs(z[at] - z[o]).max() > 0.01
            for o in kept
        ]
        if all(apart):
            kept.append(at)
    return near[kept], z[kept], kinds[kept].astype(object)


def _turns(flow: Flow, values: PerPoint) -> _Found:
    """Of one run at each value, once it has had time to reach its attractor."""
    # About twenty samples to the fastest turn.
    step = 0.3 / flow.fastest_rate_at(flow.typical(128), values.mean())
    z = flow.orbits(np.tile(flow.typical(1), (len(values), 1)), 8 * step, 512, values)[:, -1]
    orbits = flow.orbits(z, step, 1024, values)
    first, found = orbits[:, :, 0], []
    early, late = (np.ptp(half, axis=1) for half in np.split(first, 2, axis=1))
    # An oscillation that is too small to see, or is still shrinking, is on its way to rest.
    lasting = (late > 0.01) & (late > 0.9 * early)
    rise, fall = first[:, 1:-1] - first[:, :-2], first[:, 1:-1] - first[:, 2:]
    for kind, sign in (("peak", 1), ("trough", -1)):
        turning = (sign * rise > 0) & (sign * fall >= 0) & lasting[:, None]
        run, at = np.nonzero(turning & (turning[:, ::-1].cumsum(axis=1)[:, ::-1] <= _TURNS))
        # The top of the parabola through three samples.
        shift = ((rise - fall) / (rise + fall) / 2)[run, at, None]
        before, middle, after = (orbits[run, at + offset] for offset in range(3))
        top = middle + shift * (after - before) / 2 + shift**2 * (after - 2 * middle + before) / 2
        found.append((values[run], top, np.full(len(run), kind, dtype=object)))
    return tuple(map(np.concatenate, zip(*found, strict=True)))
