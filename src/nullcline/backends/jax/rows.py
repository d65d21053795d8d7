"""Simulation from row to row."""

from functools import partial
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.backends.jax.compiling import compiled
from nullcline.backends.jax.interval import Solver
from nullcline.errors import NullclineError

MOST_STEPS = 10**8
_ROWS_A_CALL = 64


class Dynamics(Protocol):
    """A vector field or, if it has an interval, a map."""

    @property
    def interval(self) -> float | None: ...

    def rates(self, t: Array, x: Array, u: Array) -> Array: ...

    def advance(self, x: Array, u_begin: Array, u_end: Array) -> Array: ...


def integrate(
    dynamics: Dynamics,
    starts: np.ndarray,
    times: np.ndarray,
    input_ends: tuple[np.ndarray, np.ndarray],
    scales: np.ndarray,
    solver: str,
    step: float = np.inf,
) -> np.ndarray:
    """The state at each row. A row of `starts` that is not NaN sets it; NaN follows a failure.

    Each interval is solved by itself, with its inputs moving linearly between their two ends, so
    no step can pass over a pulse or read the next interval's input. A fixed solver cuts each into
    equal steps no longer than `step`.
    """
    before = np.r_[times[0], times[:-1]]
    lengths = np.where(np.isnan(starts).any(axis=1), times - before, 0.0)
    if dynamics.interval:
        counts = np.round(lengths / dynamics.interval)
    else:
        counts = np.maximum(np.ceil(lengths / step - 1e-9), 1)
    if counts.sum() > MOST_STEPS:
        raise NullclineError(
            f"This simulation takes more than {MOST_STEPS:,} steps. Ask for a shorter time, or a "
            "longer step."
        )
    columns = (starts, before, lengths, counts, *input_ends)
    state = np.full(starts.shape[1], np.nan)
    pieces = []
    for at in range(0, len(times), _ROWS_A_CALL):
        rows = [_padded(column[at : at + _ROWS_A_CALL]) for column in columns]
        pieces.append(np.asarray(_follow(dynamics, state, rows, scales, Solver(solver))))
        state = pieces[-1][-1]
    return np.concatenate(pieces)[: len(times)]


def _padded(column: np.ndarray) -> np.ndarray:
    """Calls of one size share a compiled program."""
    return np.concatenate([column, np.zeros((_ROWS_A_CALL - len(column), *column.shape[1:]))])


@partial(compiled, static_argnames=["solver"])
def _follow(
    dynamics: Dynamics, state: Array, rows: list[Array], scales: Array, solver: Solver
) -> Array:
    def cross(x: Array, row: list[Array]) -> tuple[Array, Array]:
        start, t, length, count, u_begin, u_end = row
        x = jnp.where(jnp.isnan(start).any(), x, start)

        def inputs(share: Array) -> Array:
            return u_begin + share * (u_end - u_begin)

        # Scaled states on a unit interval make the tolerance independent of the user's units.
        def rates(share: Array, z: Array) -> Array:
            return length * dynamics.rates(t + share * length, z * scales, inputs(share)) / scales

        def mapped(index: Array, x: Array) -> Array:
            return dynamics.advance(x, inputs(index / count), inputs((index + 1) / count))

        def solve() -> Array:
            if dynamics.interval:
                return jax.lax.fori_loop(0, count.astype(int), mapped, x)
            return solver.cross(rates, x / scales, count.astype(int)) * scales

        x = jax.lax.cond((length != 0) & jnp.isfinite(x).all(), solve, lambda: x)
        return x, x

    return jax.lax.scan(cross, state, rows)[1]
