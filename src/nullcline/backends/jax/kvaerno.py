"""Diffrax's stiff solver, with a reverse-mode derivative that cannot raise.

Its own goes through Lineax, which raises at any value that is not finite, even in a rejected step
and whatever `throw` says.
"""

from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from nullcline.shapes import Array, Float, State


class Kvaerno5(diffrax.Kvaerno5):
    """Takes the same steps, and differentiates their stages by the implicit function theorem."""

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: Any, made_jump: Any
    ) -> Any:
        """What diffrax's step returns, with our derivative on the new state."""
        taken = super().step(terms, t0, t1, y0, args, solver_state, made_jump)
        y1, error, dense, solver_state, result = jax.lax.stop_gradient(taken)
        # A step that is not finite will be rejected, but 0 * NaN would stay in the gradient.
        finite = jnp.isfinite(dense["k"]).all()
        length = jnp.where(finite, t1 - t0, 0)
        weights = np.diag(np.asarray(self.tableau.a_diagonal))
        for row, lower in enumerate(self.tableau.a_lower, start=1):
            weights[row, :row] = lower
        a, c = (jnp.asarray(each, y0.dtype) for each in (weights, weights.sum(axis=1)))

        def stage(k: Float[Array, "stages states"], index: Array) -> tuple[Array, None]:
            def increment(y: State) -> State:
                return terms.vf_prod(t0 + c[index] * length, y, args, length)

            y = y0 + a[index] @ k
            jacobian = jax.lax.stop_gradient(jax.jacfwd(increment)(y))
            matrix = jnp.eye(len(y)) - a[index, index] * jacobian
            return k.at[index].add(jnp.linalg.solve(matrix, _tangent(increment(y)))), None

        k, _ = jax.lax.scan(stage, jnp.where(finite, dense["k"], 0), jnp.arange(len(a)))
        y1 += _tangent(y0 + a[-1] @ k)
        return y1, error, dense | {"y0": y0, "y1": y1}, solver_state, result


@jax.custom_jvp
def _tangent(x: State) -> State:
    """Zero, with the derivative of x."""
    return jnp.zeros_like(x)


_tangent.defjvps(lambda tangent, *_: tangent)
