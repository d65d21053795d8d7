"""Equilibria, by Newton's method from many starts."""

from typing import Any

import numpy as np
import pandas as pd

from nullcline.analysis.flow import SEARCHED, Box, Flow, Values
from nullcline.analysis.sticking import STUCK, are_stuck, stuck_ranges
from nullcline.errors import warn
from nullcline.inference.optimize.spread import spread_out
from nullcline.numerics import numerics
from nullcline.shapes import Bool, Complex, PointStates

NOT_ISOLATED, ON_A_SWITCH = "not isolated", "on a switch"
# In the box's half-sides. At a triple root, Newton's method gets little closer than this.
SAME = 1e-5
# As a share of the fastest rate: a growth that is as good as none.
_NEUTRAL = 1e-7
# Enough points to show where a line of equilibria lies.
_MOST_OF_A_LINE = 3
# In half-sides: the longest Newton step, so that each start finds a solution near it; and the last.
_LONGEST_STEP, _CONVERGED = 0.4, 1e-10


@numerics()
def equilibria(model: Any, *, inputs: Values = None, box: Box = None) -> pd.DataFrame:
    """The states, `kind`, `eigenvalues`, and whether the data support each. A range in which the
    state sticks comes last, as its two ends."""
    flow = Flow.of(model, inputs, box, maps=True)
    points = find_equilibria(flow)
    if flow.may_stick and flow.has_resets:
        warn("A state may also rest where it sticks to a switch. Such places are not searched for.")
    ends = distinct(stuck_ranges(flow).reshape(-1, flow.size))
    kinds = kinds_at(flow, points) + [STUCK] * len(ends)
    exponents = [*flow.exponents(points), *np.zeros((len(ends), 0), dtype=complex)]
    return flow.table(np.vstack([points, ends]), kind=kinds, eigenvalues=exponents)


def find_equilibria(flow: Flow) -> PointStates:
    """The scaled equilibria within twice the box, in order of their states; none that sticks."""
    starts = np.vstack([flow.typical(256), flow.scattered(256 * min(flow.size, 4), SEARCHED)])
    points = distinct(newton(flow, starts))
    # Newton's method lands on one of those only by chance.
    points = points[~are_stuck(flow, points)]
    lines = np.array(kinds_at(flow, points), dtype=str) == NOT_ISOLATED
    if lines.sum() > _MOST_OF_A_LINE:
        near = np.abs(points[lines]).max(axis=1)
        inner = points[lines][near <= max(1.0, np.sort(near)[_MOST_OF_A_LINE])]
        points = np.vstack([points[~lines], spread_out(inner, _MOST_OF_A_LINE)])
    return points[np.lexsort(np.round(points, 8).T[::-1])]


def newton(flow: Flow, z: PointStates, value: Any = 0.0, steps: int = 80) -> PointStates:
    """The equilibrium that each start leads to, or NaN."""
    z, values = z.copy(), np.broadcast_to(value, len(z))
    moving, found = np.isfinite(z).all(axis=1), np.zeros(len(z), dtype=bool)
    for _ in range(steps):
        if not len(rows := np.flatnonzero(moving)):
            break
        rates, slopes = flow.linearize(z[rows], values[rows])
        finite = np.isfinite(rates).all(axis=1) & np.isfinite(slopes).all(axis=(1, 2))
        moving[rows[~finite]] = False
        rows, rates, slopes = rows[finite], rates[finite], slopes[finite]
        # Each equation by its own size, so that a slow one is not lost beside a fast one.
        sizes = np.abs(slopes).max(axis=2, initial=0) + np.abs(rates) + 1e-300
        rates, slopes = rates / sizes, slopes / sizes[:, :, None]
        # A slope at the level of rounding is none, as along a line of equilibria.
        step = (np.linalg.pinv(slopes, rcond=1e-13) @ rates[:, :, None])[:, :, 0]
        length = np.abs(step).max(axis=1, keepdims=True)
        z[rows] -= step / np.maximum(length / _LONGEST_STEP, 1)
        # The step also vanishes at a least residual that is not zero.
        found[rows] = (length[:, 0] < _CONVERGED) & (np.abs(rates).max(axis=1) < 1e-8)
        moving[rows] = (length[:, 0] >= _CONVERGED) & (np.abs(z[rows]).max(axis=1) < 3 * SEARCHED)
    found &= np.abs(z).max(axis=1) <= SEARCHED
    return np.where(found[:, None], z, np.nan)


def distinct(points: PointStates) -> PointStates:
    """The finite points, less any that repeats an earlier one."""
    left, kept = points[np.isfinite(points).all(axis=1)], []
    while len(left):
        kept.append(left[0])
        left = left[np.abs(left - left[0]).max(axis=1) > SAME]
    return np.reshape(kept, (-1, points.shape[1]))


def kinds_at(flow: Flow, points: PointStates, value: Any = 0.0) -> list[str]:
    """The kind of each equilibrium, such as "stable focus"."""
    exponents = flow.exponents(points, value)
    # Where all eigenvalues are near zero, the flow at large gives the scale.
    kinds = [_kind(each, max(np.abs(each).max(), 1e-2 * flow.fastest_rate)) for each in exponents]
    flat = np.flatnonzero(np.array(kinds, dtype=str) == "degenerate")
    values = np.broadcast_to(value, len(points))[flat]
    along = np.linalg.svd(np.nan_to_num(flow.linearize(points[flat], values)[1]))[2][:, -1]
    # On a line of equilibria, over half of a small displacement stays. It is made toward the
    # middle, so that it stays within the search.
    outward = along * np.sign(np.sum(along * points[flat], axis=1, keepdims=True) + 1e-9)
    displaced = newton(flow, points[flat] - 0.02 * outward, values)
    for at in flat[np.abs(displaced - points[flat]).max(axis=1, initial=0) > 0.01]:
        kinds[at] = NOT_ISOLATED
    for at in np.flatnonzero(rates_jump(flow, points, value)) if flow.may_stick else ():
        kinds[at] = ON_A_SWITCH
    return kinds


def rates_jump(flow: Flow, points: PointStates, value: Any) -> Bool[np.ndarray, " points"]:
    """There the eigenvalues say nothing of stability."""
    # Far more than Newton's method leaves, in a direction that no switch is likely to lie along.
    offset = 1e-8 * flow.scattered(1)
    above, below = (flow.linearize(points + each, value)[0] for each in (offset, -offset))
    fastest = np.maximum(np.abs(flow.exponents(points, value)).max(axis=1), flow.fastest_rate)
    return np.abs(above - below).max(axis=1) > 1e-5 * fastest


def _kind(exponents: Complex[np.ndarray, " states"], fastest_rate: float) -> str:
    faint = _NEUTRAL * fastest_rate
    growing, decaying = exponents.real > faint, exponents.real < -faint
    turning = np.abs(exponents.imag) > 10 * faint
    if np.any(~growing & ~decaying & ~turning):
        return "degenerate"
    if growing.any() and decaying.any():
        return "saddle"
    if not (growing.any() or decaying.all()):
        return "centre"
    return f"{'unstable' if growing.any() else 'stable'} {'focus' if turning.any() else 'node'}"
