"""A neural controlled differential equation, dH = F(H, x, u)·dX, that gives a path a score."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from nullcline.backends.jax.generator import Generator, Window

if TYPE_CHECKING:
    from nullcline.shapes import Array, Float

# The entries of H besides the score.
_MEMORY = 2
# Units in the hidden layer of F: some, and more for each thing that it sees.
_UNITS, _UNITS_A_COLUMN = 8, 12
# The most that the sizes of one unit's weights add up to, which bounds F's Lipschitz constant.
_BOUND = 30.0
# In standard deviations: where changes level off, so that no wild one decides a step.
_WILD = 6.0
# The mean and the standard deviation of √(1 + z²), for a standard normal z.
_SIZE = 1.355, 0.407


class Critic(NamedTuple):
    """F has one hidden layer. The control X has the time, each column's standardised changes, and
    their sizes: the noise shows in a path's variation, which bounded weights could hardly compute.
    """

    hidden: Float[Array, "units seen"]
    # The last layer: for the entries of H that remember the path, and for the one that scores it.
    memory: Float[Array, "memory*controls features"]
    readout: Float[Array, "controls features"]

    @classmethod
    def draw(cls, columns: int, inputs: int, rng: np.random.Generator) -> Self:
        """Random features, mostly of the state and the inputs, and a score of zero."""
        places, controls = columns + inputs, 1 + 2 * columns
        sizes = np.r_[np.full(places, 3 / np.sqrt(places)), np.full(columns + _MEMORY, 0.05), 1.5]
        hidden = sizes * rng.normal(size=(_UNITS + _UNITS_A_COLUMN * places, len(sizes)))
        features = sum(hidden.shape)
        memory = rng.normal(size=(_MEMORY * controls, features)) / features
        return cls(hidden, memory, np.zeros((controls, features)))

    def follow(
        self, path: Float[Array, "rows columns"], window: Window, like: Generator
    ) -> tuple[Array, Float[Array, "intervals features"]]:
        """The score at the end of the path, by an Euler step for each row; and what the last layer
        saw on the way. The changes are standardised as they would be for paths `like` these."""
        means, deviations = jax.vmap(like.moments)(path[:-1], window.inputs_before, window.lengths)
        real = window.lengths[:, None] > 0
        changes = jnp.where(real, jnp.diff(path, axis=0) - means, 0) / deviations
        changes = _WILD * jnp.arcsinh(changes / _WILD)
        sizes = (jnp.sqrt(1 + changes**2) - _SIZE[0]) / _SIZE[1]
        controls = real * jnp.hstack([window.lengths[:, None], changes, sizes])
        # The last change tells a sensor's noise, which is undone at the next row, from the state's.
        earlier = jnp.vstack([jnp.zeros_like(changes[:1]), changes[:-1]])
        outside = jnp.hstack([path[:-1], window.inputs_before, earlier])

        def step(memory: Array, given: tuple[Array, Array]) -> tuple[Array, Array]:
            seen = jnp.concatenate([given[0], jnp.tanh(memory), jnp.ones(1)])
            features = jnp.concatenate([jnp.tanh(self.hidden @ seen), seen])
            field = (self.memory @ features).reshape(_MEMORY, -1)
            return memory + (field * given[1]).sum(axis=1), features

        features = jax.lax.scan(step, jnp.zeros(_MEMORY), (outside, controls))[1]
        return jnp.sum(features @ self.readout.T * controls), real * features

    def clipped(self) -> Self:
        """With each unit's weights scaled down to their bound, if they exceed it."""

        def clip(layer: Array) -> Array:
            return layer / jnp.maximum(jnp.abs(layer).sum(axis=1, keepdims=True) / _BOUND, 1)

        return jax.tree.map(clip, self)
