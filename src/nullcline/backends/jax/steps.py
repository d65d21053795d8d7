"""Single Runge-Kutta steps, which JAX can differentiate."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from nullcline.backends.tableaus import Tableau
from nullcline.shapes import Array, Float, Scalar, State

# The rates at a share of the way through a step, at a state.
Rates = Callable[[Scalar, State], State]
# A fixed count of sweeps can be differentiated in reverse. The tolerance also suits float32.
_SWEEPS, _SWEEP_TOLERANCE = 12, 1e-5


class Step(NamedTuple):
    """The state after a step, and an embedded pair's estimate of the error."""

    end: State
    error: State = None


def product(left: Float[Array, "*n i j"], right: Float[Array, "*n j k"]) -> Float[Array, "*n i k"]:
    """A matrix product that XLA fuses; its own is slow on batches of tiny matrices."""
    return jnp.sum(left[..., :, :, None] * right[..., None, :, :], axis=-2)


def within(rates: Rates, begin: Scalar, size: Scalar) -> Rates:
    """The rates of one step, given those of a whole interval."""
    return lambda share, x: rates(begin + share * size, x)


def stages(tableau: Tableau, rates: Rates, x: State, h: Scalar, unroll: bool = False) -> Step:
    """One step of length h; NaN if the equations of an implicit one cannot be solved."""
    if tableau.implicit:
        return _by_iteration(tableau, rates, x, h)

    def add(sums: Array, stage: tuple[Scalar, Scalar, Array]) -> tuple[Array, None]:
        index, share, column = stage
        return sums + h * column[:, None] * rates(share, sums[index]), None

    count, weights = len(tableau.b), np.vstack([tableau.a, tableau.b])
    sums = jnp.tile(x, (count + 1, 1))
    if tableau.error is not None:
        weights, sums = np.vstack([weights, tableau.error]), jnp.vstack([sums, jnp.zeros_like(x)])
    columns = jnp.arange(count), jnp.asarray(tableau.c, x.dtype), jnp.asarray(weights.T, x.dtype)
    sums, _ = jax.lax.scan(add, sums, columns, unroll=unroll)
    return Step(*sums[count:])


def _by_iteration(tableau: Tableau, rates: Rates, x: State, h: Scalar) -> Step:
    """Solve the stage equations by fixed-point iteration, which needs no Jacobian."""
    a, b, c = (jnp.asarray(each, x.dtype) for each in (tableau.a, tableau.b, tableau.c))

    def sweep(_: Scalar, last: tuple[Array, Array]) -> tuple[Array, Array]:
        return jax.vmap(rates)(c, x + h * product(a, last[0])), last[0]

    zeros = jnp.zeros((len(b), len(x)), x.dtype)
    slopes, before = jax.lax.fori_loop(0, _SWEEPS, sweep, (zeros, zeros))
    converged = h * jnp.abs(slopes - before).max() < _SWEEP_TOLERANCE * (1 + jnp.abs(x).max())
    return Step(jnp.where(converged, x + h * b @ slopes, jnp.nan))
