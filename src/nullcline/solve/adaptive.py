"""Adaptive simulation from row to row, with diffrax."""

from functools import partial
from typing import Protocol

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

TOLERANCE = 1e-9
_ROWS_A_CALL = 64
_MOST_STEPS = 100_000


class Field(Protocol):
    def rates(self, t: Array, x: Array, u: Array) -> Array: ...


def integrate(
    field: Field,
    starts: np.ndarray,
    times: np.ndarray,
    input_ends: tuple[np.ndarray, np.ndarray],
    scales: np.ndarray,
    *,
    stiff: bool,
) -> np.ndarray:
    """The state at each row. A row of `starts` that is not NaN sets it; NaN follows a failure.

    Each interval is solved by itself, with its inputs moving linearly between their two ends, so
    no step can pass over a pulse or read the next interval's input.
    """
    before = np.r_[times[0], times[:-1]]
    lengths = np.where(np.isnan(starts).any(axis=1), times - before, 0.0)
    columns = (starts, before, lengths, *input_ends)
    state = np.full(starts.shape[1], np.nan)
    pieces = []
    for at in range(0, len(times), _ROWS_A_CALL):
        rows = [_padded(column[at : at + _ROWS_A_CALL]) for column in columns]
        pieces.append(np.asarray(_follow(field, state, rows, scales, stiff=stiff)))
        state = pieces[-1][-1]
    return np.concatenate(pieces)[: len(times)]


def _padded(column: np.ndarray) -> np.ndarray:
    """Calls of one size share a compiled program."""
    return np.concatenate([column, np.zeros((_ROWS_A_CALL - len(column), *column.shape[1:]))])


@partial(jax.jit, static_argnames=["stiff"])
def _follow(field: Field, state: Array, rows: list[Array], scales: Array, stiff: bool) -> Array:
    def cross(x: Array, row: list[Array]) -> tuple[Array, Array]:
        start, t, length, u_begin, u_end = row
        x = jnp.where(jnp.isnan(start).any(), x, start)

        # Scaled states on a unit interval make the tolerance independent of the user's units.
        def rates(share: Array, z: Array, _: None) -> Array:
            u = u_begin + share * (u_end - u_begin)
            return length * field.rates(t + share * length, z * scales, u) / scales

        def solve() -> Array:
            solution = diffrax.diffeqsolve(
                diffrax.ODETerm(rates),  # type: ignore[arg-type]
                diffrax.Kvaerno5() if stiff else diffrax.Tsit5(),
                0.0,
                1.0,
                1.0,
                x / scales,
                stepsize_controller=diffrax.PIDController(
                    rtol=TOLERANCE, atol=TOLERANCE, dtmin=1e-15, force_dtmin=False
                ),
                adjoint=diffrax.ForwardMode(),
                max_steps=_MOST_STEPS,
                throw=False,
            )
            solved = solution.result == diffrax.RESULTS.successful
            return jnp.where(solved, solution.ys[0] * scales, jnp.nan)

        x = jax.lax.cond((length != 0) & jnp.isfinite(x).all(), solve, lambda: x)
        return x, x

    return jax.lax.scan(cross, state, rows)[1]
