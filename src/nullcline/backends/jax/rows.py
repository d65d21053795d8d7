"""Simulation from row to row."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from nullcline.backends.intervals import Intervals
from nullcline.backends.jax.compiling import compiled
from nullcline.backends.jax.interval import Solver
from nullcline.errors import NullclineError
from nullcline.models.base import Model
from nullcline.shapes import Array, Float, PerState, Scalar, State, States

# More would take many minutes.
MOST_STEPS = 10**8
# Between calls Python can be interrupted.
_ROWS_A_CALL = 64


def integrate(
    model: Model, intervals: Intervals, starts: States, scales: PerState, solver: Solver
) -> States:
    """The state at each row. A row of `starts` that is not NaN sets it; NaN follows a failure.

    Each interval is solved by itself, so no step can pass over a pulse or read the next
    interval's input.
    """
    if intervals.steps.sum() > MOST_STEPS:
        raise NullclineError(
            f"This simulation takes more than {MOST_STEPS:,} steps. Ask for a shorter time, or a "
            "longer step."
        )
    found = np.pad(starts.astype(float), ((0, -len(starts) % _ROWS_A_CALL), (0, 0)))
    state = np.full(starts.shape[1], np.nan)
    for at in range(0, len(starts), _ROWS_A_CALL):
        rows, block = found[at : at + _ROWS_A_CALL], intervals.block(at, _ROWS_A_CALL)
        rows[:] = _follow(model, state, rows, block, scales, solver)
        state = rows[-1]
    return found[: len(starts)]


@partial(compiled, static_argnames=["solver"])
def _follow(
    model: Model,
    state: State,
    starts: Float[Array, "rows states"],
    intervals: Intervals,
    scales: State,
    solver: Solver,
) -> Float[Array, "rows states"]:
    def cross(x: State, row: tuple[State, Intervals]) -> tuple[State, State]:
        start, interval = row
        x = jnp.where(jnp.isnan(start).any(), x, start)

        # Scaled states on a unit interval make the tolerance independent of the user's units.
        def rates(share: Scalar, z: State) -> State:
            return interval.length * interval.rates(model, share, z * scales) / scales

        def solve() -> State:
            return solver.cross(rates, x / scales, interval.steps.astype(int)) * scales

        x = jax.lax.cond((interval.length != 0) & jnp.isfinite(x).all(), solve, lambda: x)
        return x, x

    return jax.lax.scan(cross, state, (starts, intervals))[1]
