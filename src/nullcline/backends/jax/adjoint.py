"""Gradients of a solve by the continuous adjoint (Chen et al., 2018)."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from nullcline.backends.jax.interval import Solver
from nullcline.backends.jax.steps import Rates
from nullcline.shapes import Float, Scalar, State

# What a solve is differentiated in: the rates, the first state, and the two times.
Problem = tuple[Rates, State, Scalar, Scalar]


def adjoint_flow(
    rates: Rates, y: State, t0: Scalar, t1: Scalar, solver: Solver, count: int
) -> State:
    """The state at t1, from y at t0."""
    return _with_adjoint((eqx.filter_closure_convert(rates, t0, y), y, t0, t1), solver, count)


@eqx.filter_custom_vjp
def _with_adjoint(problem: Problem, solver: Solver, count: int) -> State:
    return solver.between(*problem, count)


@_with_adjoint.def_fwd
def _forwards(_: Any, problem: Problem, solver: Solver, count: int) -> tuple[State, State]:
    end = solver.between(*problem, count)
    return end, end


@_with_adjoint.def_bwd
def _backwards(
    end: State,
    cotangent: State | None,
    perturbed: Any,
    problem: Problem,
    solver: Solver,
    count: int,
) -> Any:
    """The state, its adjoint and the parameters' adjoint, solved together from t1 back to t0."""
    rates, start, t0, t1 = problem
    cotangent = jnp.zeros_like(end) if cotangent is None else cotangent
    parameters, fixed = eqx.partition(rates, perturbed[0])
    # The adjoint is linear, and at unit size the tolerances suit it however the loss is scaled.
    size = jnp.abs(cotangent).max()
    size = jnp.where(size > 0, size, 1)
    zeros = jax.tree.map(jnp.zeros_like, parameters)
    last, split = ravel_pytree((end, cotangent / size, zeros))

    def augmented(t: Scalar, together: Float[Array, " all"]) -> Float[Array, " all"]:
        y, a, _ = split(together)
        slope, pull = jax.vjp(lambda y, at: eqx.combine(at, fixed)(t, y), y, parameters)
        return ravel_pytree((slope, *pull(-a)))[0]

    _, by_start, by_parameters = split(size * solver.between(augmented, last, t1, t0, count))
    by_t0, by_t1 = -by_start @ rates(t0, start), cotangent @ rates(t1, end)
    return by_parameters, by_start, by_t0.astype(t0.dtype), by_t1.astype(t1.dtype)
