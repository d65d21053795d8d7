"""A field under which every start goes to one equilibrium."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.language.printer import quote
from nullcline.models.base import Model
from nullcline.models.perceptron import Perceptron

# The least curvature of V and the least damping, in scaled units.
LEAST = 1e-3


class StableNetwork(Model):
    """z' = (S(z) − R(z))·∇V(z), with S skew, R positive definite and V strongly convex.

    So V' = −∇Vᵀ·R·∇V ≤ −cV for some c > 0, whatever the weights. z is the scaled distance from the
    equilibrium. `theta` is the equilibrium, V's quadratic and its ridges, then a constant matrix
    and a network whose sum holds S above its diagonal and a root of R on and below.
    """

    kind: ClassVar[str] = "stable"

    # The first weights, from which theta departs. Priors that pulled toward zero would flatten the
    # features while the nodes are loose, and nothing could bring them back.
    base: Any
    size: Any
    # The typical rate of z.
    pace: Any
    layers: tuple[int, ...] = eqx.field(static=True)
    activation: str = eqx.field(static=True)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(f"equilibrium: {state}" for state in self.states)

    @property
    def has_network(self) -> bool:
        return True

    @property
    def ridges(self) -> Perceptron:
        return Perceptron((len(self.states), max(self.layers[0] // 2, 1), 1))

    @property
    def net(self) -> Perceptron:
        return Perceptron((len(self.states), *self.layers, len(self.states) ** 2), self.activation)

    def pieces(self) -> list[Array]:
        size = len(self.states)
        return jnp.split(
            self.theta + self.base, np.cumsum([size, size**2, len(self.ridges), size**2])
        )

    def _lyapunov(self, z: Array) -> Array:
        _, root, ridges, *_ = self.pieces()
        count = self.ridges.sizes[1]
        first = ridges[: count * (len(z) + 1)].reshape(count, -1)
        rise, bias = first[:, :-1] @ z, first[:, -1]
        # A convex function less its tangent at zero is convex, and least there.
        bends = jax.nn.softplus(rise + bias) - jax.nn.softplus(bias) - jax.nn.sigmoid(bias) * rise
        bowl = jnp.sum((root.reshape(len(z), -1) @ z) ** 2) + LEAST * z @ z
        return bowl / 2 + ridges[-count - 1 : -1] ** 2 @ bends

    def energy(self, x: Array, u: Array) -> Array:
        """The Lyapunov function V."""
        return self._lyapunov((x - self.theta[: len(x)]) / self.size)

    def rates(self, t: Array, x: Array, u: Array) -> Array:
        rest, _, _, constant, weights = self.pieces()
        z = (x - rest) / self.size
        matrix = (constant + self.net(weights, z)).reshape(len(z), -1)
        turn, root, slope = jnp.triu(matrix, 1), jnp.tril(matrix), jax.grad(self._lyapunov)(z)
        change = (turn - turn.T) @ slope - root @ (slope @ root) - LEAST * slope
        return self.pace * self.size * change

    @property
    def prior_groups(self) -> np.ndarray:
        size, ridges = len(self.states), self.ridges.prior_groups
        # V and the matrices could trade their sizes freely, so both have a prior.
        net = ridges.max() + 2 + self.net.prior_groups
        return np.r_[
            np.full(size, -1), np.zeros(size**2, int), ridges + 1, np.zeros(size**2, int), net
        ]

    def text(self, digits: int = 12) -> str:
        names = [quote(name) for name in self.states]
        seen = ", ".join(names)
        rest = ", ".join(f"{n} = {v:.{digits}g}" for n, v in zip(names, self.theta, strict=False))
        return "\n".join(
            [*(f"{name}' = net({seen})" for name in names), f"# comes to rest at {rest}"]
        )
