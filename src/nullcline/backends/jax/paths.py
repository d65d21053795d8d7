"""Random paths of an Itô equation from row to row, by diffrax."""

from collections.abc import Callable
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp

from nullcline.backends.intervals import Intervals
from nullcline.models.base import Model
from nullcline.shapes import Array, Float, Int, Scalar, State


class _Noise(diffrax.AbstractTerm):
    """Noise for all paths at once, which draws far faster than a Brownian path for each."""

    diffusion: Callable[[Array, Array], Array] = eqx.field(static=True)
    motion: diffrax.AbstractBrownianPath

    def vf(self, t: Any, y: Any, args: Any) -> Any:
        return self.diffusion(t, y)

    def contr(self, t0: Any, t1: Any, **options: Any) -> Any:
        return self.motion.evaluate(t0, t1, **options)

    def prod(self, vf: Any, control: Any) -> Any:
        return jnp.sum(vf * control[:, None, :], axis=2)


@jax.jit
def random_paths(
    model: Model,
    states: Float[Array, "paths states"],
    starts: Float[Array, "rows paths states"],
    intervals: Intervals,
    keys: Int[Array, "rows 2"],
    perturbations: Float[Array, "paths theta"] | None,
) -> Float[Array, "rows paths states"]:
    """`Kernel.random_paths`, by Heun's method."""

    def perturbed(function: Callable[[Model], Array], change: Array | None) -> Array:
        """To first order, since a network's weights are uncertain along curved valleys."""
        if change is None:
            return function(model)
        return sum(jax.jvp(lambda at: function(model.replace(theta=at)), [model.theta], [change]))

    def cross(x: Array, row: tuple[Array, Intervals, Array]) -> tuple[Array, Array]:
        start, interval, key = row

        def diffusion(share: Scalar, x: State, change: Array | None) -> Array:
            found = perturbed(lambda m: m.diffusion(*interval.point(share, x)), change)
            return jnp.sqrt(interval.length) * found

        def drift(share: Scalar, x: State, change: Array | None) -> State:
            # Heun's method follows Stratonovich's reading, which this term turns into Itô's.
            slopes = jax.jacfwd(diffusion, 1)(share, x, change)
            spurious = jnp.sum(slopes * diffusion(share, x, change).T, axis=(1, 2)) / 2
            found = perturbed(lambda m: interval.rates(m, share, x), change)
            return interval.length * found - spurious

        def of_paths(function: Callable[..., Array]) -> Callable[..., Array]:
            return lambda share, x, *_: jax.vmap(function, (None, 0, 0))(share, x, perturbations)

        def solve() -> Array:
            sources = jax.eval_shape(model.diffusion, *interval.point(0.0, x[0])).shape[1]
            motion = diffrax.UnsafeBrownianPath((len(x), sources), key)
            noise = _Noise(of_paths(diffusion), motion)
            terms: Any = diffrax.MultiTerm(diffrax.ODETerm(of_paths(drift)), noise)
            solver, size = diffrax.Heun(), 1 / interval.steps

            def step(index: Array, x: Array) -> Array:
                span = index * size, (index + 1) * size
                fresh = solver.init(terms, *span, x, None)
                return solver.step(terms, *span, x, None, fresh, False)[0]

            return jax.lax.fori_loop(0, interval.steps.astype(int), step, x)

        x = jax.lax.cond(interval.length > 0, solve, lambda: x)
        x = jnp.where(jnp.isnan(start), x, start)
        return x, x

    return jax.lax.scan(cross, states, (starts, intervals, keys))[1]
