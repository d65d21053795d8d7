"""Random paths of an Itô equation from row to row, by diffrax."""

from collections.abc import Callable
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from nullcline.backends.jax.paths import Legs


class _Kicks(diffrax.AbstractTerm):
    """Noise for all paths at once, which draws far faster than a Brownian path for each."""

    sizes: Callable[[Array, Array], Array] = eqx.field(static=True)
    motion: diffrax.AbstractBrownianPath

    def vf(self, t: Any, y: Any, args: Any) -> Any:
        return self.sizes(t, y)

    def contr(self, t0: Any, t1: Any, **options: Any) -> Any:
        return self.motion.evaluate(t0, t1, **options)

    def prod(self, vf: Any, control: Any) -> Any:
        return jnp.sum(vf * control[:, None, :], axis=2)


@jax.jit
def wander(
    model: Any, states: Array, starts: Array, legs: Legs, keys: Array, tilts: Array | None
) -> Array:
    """The states by row and path. `starts` that are not NaN set them.

    `tilts` moves each path's parameters. That is to first order, since a network's weights are
    uncertain along curved valleys.
    """

    def tilted(function: Callable[[Any], Array], tilt: Array | None) -> Array:
        if tilt is None:
            return function(model)
        value, change = jax.jvp(lambda at: function(model.replace(theta=at)), [model.theta], [tilt])
        return value + change

    def cross(x: Array, row: tuple[Array, Legs, Array]) -> tuple[Array, Array]:
        start, leg, key = row

        def at(share: Array, x: Array) -> tuple[Array, Array, Array]:
            return (
                leg.begin + share * leg.length,
                x,
                leg.u_begin + share * (leg.u_end - leg.u_begin),
            )

        def sizes(share: Array, x: Array, tilt: Array | None) -> Array:
            return jnp.sqrt(leg.length) * tilted(lambda m: m.diffusion(*at(share, x)), tilt)

        def drift(share: Any, x: Array, tilt: Array | None) -> Array:
            # Heun's method follows Stratonovich's reading, which this term turns into Itô's.
            slopes = jax.jacfwd(sizes, 1)(share, x, tilt)
            spurious = jnp.sum(slopes * sizes(share, x, tilt).T, axis=(1, 2)) / 2
            return leg.length * tilted(lambda m: m.rates(*at(share, x)), tilt) - spurious

        def solve() -> Array:
            sources = jax.eval_shape(model.diffusion, *at(leg.begin, x[0])).shape[1]
            motion = diffrax.UnsafeBrownianPath((len(x), sources), key)
            terms: Any = diffrax.MultiTerm(
                diffrax.ODETerm(lambda share, x, _: jax.vmap(drift, (None, 0, 0))(share, x, tilts)),
                _Kicks(lambda share, x: jax.vmap(sizes, (None, 0, 0))(share, x, tilts), motion),
            )
            solver, size = diffrax.Heun(), 1 / leg.steps

            def step(index: Array, x: Array) -> Array:
                span = index * size, (index + 1) * size
                fresh = solver.init(terms, *span, x, None)
                return solver.step(terms, *span, x, None, fresh, False)[0]

            return jax.lax.fori_loop(0, leg.steps.astype(int), step, x)

        x = jax.lax.cond(leg.length > 0, solve, lambda: x)
        x = jnp.where(jnp.isnan(start), x, start)
        return x, x

    return jax.lax.scan(cross, states, (starts, legs, keys))[1]
