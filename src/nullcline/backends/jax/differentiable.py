"""Solving with gradients, by backpropagation or by the continuous adjoint (Chen et al., 2018)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from nullcline.arguments import SOLVERS, check_choice, check_count, check_positive
from nullcline.backends.jax.interval import Solver
from nullcline.backends.jax.steps import Rates
from nullcline.errors import NullclineError
from nullcline.shapes import Float, Scalar, State


def odeint(
    f: Callable[[Array, Any, Any], Any],
    y0: Any,
    ts: Any,
    args: Any = None,
    adjoint: bool = False,
    *,
    solver: str = "adaptive",
    substeps: int = 10,
    rtol: float | None = None,
    atol: float | None = None,
) -> Any:
    """The solution of y' = f(t, y, args) at each of `ts`, from `y0` at the first.

    It is differentiable in `y0`, `ts`, `args` and whatever `f` closes over, and follows the dtype
    of `y0`, which may be a pytree. "euler" and "rk4" take `substeps` from each time to the next.
    From where a solve fails, the states are NaN, and so is their gradient.
    """
    check_choice("solver", solver, SOLVERS)
    check_count("substeps", substeps, 1, 10**9)
    start, shaped = ravel_pytree(_as_floats(y0))
    times = jnp.asarray(ts)
    if times.ndim != 1 or len(times) == 0:
        raise NullclineError(f"ts has shape {times.shape}; it must list at least one time.")
    times = times.astype(jnp.result_type(times, start))
    # Some way above the rounding of each precision, which no step size can get under.
    usual = 1e-9 if start.dtype == jnp.float64 else 1e-5
    for name, value in (("rtol", rtol), ("atol", atol)):
        check_positive(name, usual if value is None else value)
    chosen = Solver(solver, rtol or usual, atol or usual / 100)

    def rates(t: Scalar, y: State) -> State:
        found = ravel_pytree(f(t, shaped(y), args))[0]
        if found.shape != y.shape:
            raise NullclineError(f"f returns {found.size} rates for {y.size} states.")
        return found.astype(y.dtype)

    def onward(y: State, ends: Float[Array, " 2"]) -> tuple[State, State]:
        end = flow(rates, y, *ends, solver=chosen, count=substeps, adjoint=adjoint)
        if not (chosen.is_fixed or adjoint):
            end = _nan_gradient(end, y + rates(ends[0], y) + ends.sum().astype(y.dtype))
        return end, end

    _, later = jax.lax.scan(onward, start, jnp.column_stack([times[:-1], times[1:]]))
    return jax.vmap(shaped)(jnp.vstack([start, later]))


def flow(
    rates: Rates, y: State, t0: Scalar, t1: Scalar, *, solver: Solver, count: int, adjoint: bool
) -> State:
    """The state at t1, from y at t0."""
    if adjoint:
        # Equinox is slow to import, and backpropagation does not need it.
        from nullcline.backends.jax.adjoint import adjoint_flow

        return adjoint_flow(rates, y, t0, t1, solver, count)
    # Recomputing the rates is faster than storing what is inside them.
    again = jax.checkpoint(rates, prevent_cse=False)
    return replace(solver, reversible=True).between(again, y, t0, t1, count)


@jax.custom_vjp
def _nan_gradient(end: State, inputs: State) -> State:
    """`end`. A failed solve returns a constant NaN, whose gradient in `inputs` would be zero."""
    return end


_nan_gradient.defvjp(
    lambda end, _: (end, jnp.isnan(end)),
    lambda failed, by_end: (by_end, jnp.where(failed & (by_end != 0), jnp.nan, 0 * by_end)),
)


def _as_floats(y0: Any) -> Any:
    """A list of numbers is a vector, and whole numbers are real ones."""
    if isinstance(y0, list) and all(jnp.ndim(each) == 0 for each in y0):
        y0 = jnp.asarray(y0)
    if any(jnp.iscomplexobj(leaf) for leaf in jax.tree.leaves(y0)):
        raise NullclineError("y0 is complex. Give its real and imaginary parts as two states.")
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf, float)), y0)
