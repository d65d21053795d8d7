"""A few long runs of a wide network, whose layers JAX computes faster than a tape in one lane."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from nullcline.backends.intervals import Intervals, rates_across
from nullcline.backends.jax.interval import Solver
from nullcline.backends.native.crossing import Control
from nullcline.backends.native.integration import Stretches
from nullcline.models.base import Model
from nullcline.shapes import Array, Float, State, States

# Calls of one length share a compiled program, and between them Python can be interrupted.
_ROWS_A_CALL = 64


def follow(
    model: Model, stretches: Stretches, starts: States, method: str, control: Control
) -> States:
    """The states that the native `integrate` reaches, to within the tolerance."""
    found = starts.copy()
    solver = Solver(method, control.tolerance, control.tolerance, control.most_steps)
    with jax.enable_x64(True):
        on_device = jax.device_put(model)
        for first, count in zip(stretches.first, stretches.counts, strict=True):
            for at in range(first, first + count, _ROWS_A_CALL):
                rows = found[at : min(at + _ROWS_A_CALL, first + count)]
                block = np.zeros((_ROWS_A_CALL, stretches.intervals.shape[1]))
                block[: len(rows)] = stretches.intervals[at : at + len(rows)]
                reached = _follow(on_device, found[at - 1], block, control.scales, solver)
                rows[:] = np.asarray(reached)[: len(rows)]
    return found


@partial(jax.jit, static_argnames=["solver"])
def _follow(
    model: Model, state: State, table: Float[Array, "rows fields"], scales: State, solver: Solver
) -> Float[Array, "rows states"]:
    def cross(x: State, row: Float[Array, " fields"]) -> tuple[State, State]:
        interval = Intervals.of_row(row)

        def solve() -> State:
            return scales * solver.cross(
                lambda share, z: rates_across(model, z * scales, share, row) / scales,
                x / scales,
                interval.steps.astype(int),
            )

        x = jax.lax.cond((interval.length != 0) & jnp.isfinite(x).all(), solve, lambda: x)
        return x, x

    return jax.lax.scan(cross, state, table)[1]
