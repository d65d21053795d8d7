"""Runs under constant inputs, sampled at even times: many side by side, or one with tangents."""

from functools import partial

import jax
import jax.numpy as jnp

from nullcline.backends.intervals import Intervals
from nullcline.backends.jax.compiling import compiled
from nullcline.backends.jax.interval import Solver
from nullcline.backends.jax.steps import Rates
from nullcline.models.base import Model
from nullcline.shapes import Array, Float, Inputs, Matrix, Scalar, State

# A run that needs more steps from one sample to the next would hold up its whole batch.
_SOLVER = Solver("adaptive", most_steps=5000)


def orbit(
    model: Model, t: Scalar, x: State, u: Inputs, step: Scalar, limit: Scalar, samples: int
) -> Float[Array, "samples states"]:
    """One of `Kernel.orbits`."""

    def sample(x: State, index: Scalar) -> tuple[State, State]:
        interval = _interval(model, t + index * step, step, u)

        def rates(share: Scalar, x: State) -> State:
            # Far beyond the limit it stands still, so that a blow-up takes no more steps.
            return jnp.where(jnp.abs(x).max() < 2 * limit, interval.rates(model, share, x), 0)

        x = _cross(model, interval, rates, x)
        x = jnp.where(jnp.abs(x).max() < limit, x, jnp.nan)
        return x, x

    return jax.lax.scan(sample, x, jnp.arange(samples))[1]


@compiled
def tangents(
    model: Model, t: Scalar, x: State, u: Inputs, frame: Matrix, step: Scalar, count: Scalar
) -> tuple[Array, ...]:
    """`Kernel.tangents`, by the variational equations."""

    def advance(index: Scalar, last: tuple[Array, ...]) -> tuple[Array, ...]:
        state, frame, _, growth = last
        interval = _interval(model, t + index * step, step, u)

        def rates(share: Scalar, flat: Float[Array, " _"]) -> Float[Array, " _"]:
            both = flat.reshape(-1, len(x))
            own, linear = jax.linearize(partial(interval.rates, model, share), both[0])
            return jnp.vstack([own, jax.vmap(linear)(both[1:])]).ravel()

        both = jnp.vstack([state, frame.T])
        both = _cross(model, interval, rates, both.ravel()).reshape(both.shape)
        frame, triangle = jnp.linalg.qr(both[1:].T)
        return both[0], frame, triangle, growth + jnp.log(abs(jnp.diag(triangle)))

    return jax.lax.fori_loop(0, count, advance, (x, frame, frame, jnp.zeros(len(x))))


def _interval(model: Model, begin: Scalar, length: Scalar, u: Inputs) -> Intervals:
    count = jnp.round(length / model.interval).astype(int) if model.interval else 1
    return Intervals(begin, length, count, u, u)


def _cross(model: Model, interval: Intervals, rates: Rates, x: State) -> State:
    """A run that has failed stands still, or it would hold up the others in its batch."""
    alive, solver = jnp.isfinite(x).all(), Solver("euler") if model.interval else _SOLVER

    def unit_rates(share: Scalar, x: State) -> State:
        return jnp.where(alive, interval.length * rates(share, x), 0)

    end = solver.cross(unit_rates, jnp.where(alive, x, 0), interval.steps)
    return jnp.where(alive, end, jnp.nan)
