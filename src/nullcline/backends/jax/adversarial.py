"""A generator and a critic that are trained against each other, under the Wasserstein loss.

Plain gradients make the two circle each other. Here the critic's readout moves toward its best
reply, and the generator takes natural gradient steps, so that both settle at the same pace in every
direction and in any units.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from nullcline.backends.jax.adam import STEPS_A_CALL, in_calls
from nullcline.backends.jax.critic import Critic
from nullcline.backends.jax.generator import Generator, Window
from nullcline.progress import LOSS, report_cost

if TYPE_CHECKING:
    from nullcline.shapes import Float

# The windows in a step; and the steps for which one estimate of the generator's metric serves.
_BATCH, _ROUND = 128, 10
# The shares of the way to their best replies that the two go in a step. The critic must be several
# times the quicker, or the generator would overshoot while it lags.
_GENERATOR_RATE, _READOUT_RATE = 0.08, 0.4
# The critic's other layers follow Adam, slowly enough for its readout to keep up.
_FEATURE_RATE, _ADAM = 1e-3, optax.scale_by_adam(b1=0.5, b2=0.99)
# What is added to the diagonal of the critic's Gram matrix, whose features are nearly collinear.
_RIDGE = 1e-3
# The longest step of the generator: in standard deviations of a change, and in its weights.
_LONGEST_EFFECT, _LONGEST_STEP = 0.04, 0.05
# The share of a new estimate in the running means. Rare rows are missing from any one batch, and a
# step that ignored them would be far too long there.
_NEW_METRIC, _NEW_GRAM = 0.3, 0.1
# The last share of a training's steps, over which the generator's weights are averaged.
_AVERAGED = 0.6


class Players(NamedTuple):
    """How the training stands."""

    generator: Generator
    critic: Critic
    # Adam's, for the critic's features.
    moments: Any
    metric: Float[Array, "weights weights"]
    gram: Float[Array, "features features"]


@dataclass(frozen=True)
class Game:
    """The players, and the critic's estimate of the distance in each hundred steps so far."""

    players: Players
    distances: tuple[float, ...] = ()

    @classmethod
    def begin(cls, generator: Generator, inputs: int, rng: np.random.Generator) -> Self:
        """With a new critic."""
        critic = Critic.draw(len(generator.offset), inputs, rng)
        matrices = np.eye(len(generator.weights)), np.eye(critic.readout.shape[1])
        generator, critic, *matrices = jax.tree.map(np.float32, (generator, critic, *matrices))
        return cls(Players(generator, critic, _ADAM.init(critic[:2]), *matrices))

    def played(
        self,
        draw: Callable[[tuple[int, ...]], Window],
        steps: int,
        substeps: int,
        rng: np.random.Generator,
        report: Callable[[float], None],
        settles: bool = True,
    ) -> Game:
        """After more steps on windows that are drawn so. If it `settles`, the generator's rate
        falls toward the end, and its weights are averaged."""
        players, distances = self.players, list(self.distances)
        visited: list[np.ndarray] = []

        def advance(first: int, steps: int) -> None:
            nonlocal players
            windows = draw((STEPS_A_CALL // _ROUND, _ROUND, _BATCH))
            *rows, states = windows.measured.shape
            kicks = rng.standard_normal((*rows, 1 + substeps, states), np.float32)
            left = 1 - (first + 0.5 + np.arange(STEPS_A_CALL)) / steps
            rates = np.clip(left / _AVERAGED, 0, 1) if settles else left > 0
            rates = (_GENERATOR_RATE * rates).astype(np.float32).reshape(-1, _ROUND)
            players, (weights, values) = _play(players, windows, kicks, rates)
            distances.append(abs(float(np.asarray(values).mean())))
            report_cost(LOSS, distances[-1])
            visited.extend(np.asarray(weights, float).reshape(STEPS_A_CALL, -1)[left > 0])

        with jax.enable_x64(False):
            in_calls(advance, steps, report)
        if settles:
            mean = np.mean(visited[int((1 - _AVERAGED) * len(visited)) :], axis=0)
            generator = players.generator._replace(weights=mean.astype(np.float32))
            players = players._replace(generator=generator)
        return Game(jax.device_get(players), tuple(distances))


@jax.jit
def _play(players: Players, windows: Window, kicks: Array, rates: Array) -> tuple[Players, Any]:
    def play_round(players: Players, given: tuple[Window, Array, Array]) -> tuple[Players, Any]:
        generator, together = players.generator, jax.tree.map(_merged, given[0])
        metric = players.metric + _NEW_METRIC * (generator.metric(together) - players.metric)
        # The identity stands in for a weight that is held, and its step is zero.
        free = generator.free
        damped = metric * free * free[:, None] + jnp.diag(generator.damping + 1 - free)
        step = partial(_step, jnp.linalg.inv(damped) * free)
        return jax.lax.scan(step, players._replace(metric=metric), given)

    return jax.lax.scan(play_round, players, (windows, kicks, rates))


def _merged(batches: Array) -> Array:
    return batches.reshape(_ROUND * _BATCH, *batches.shape[2:])


def _step(
    inverse_metric: Array, players: Players, given: tuple[Window, Array, Array]
) -> tuple[Players, tuple[Array, Array]]:
    """Both move at once, on the same paths. Also gives the new weights, and the distance."""
    (windows, kicks, rate), generator, critic = given, players.generator, players.critic
    count = jnp.sum(windows.lengths > 0)

    def distance(weights: Array, critic: Critic) -> tuple[Array, Array]:
        made = jax.vmap(generator._replace(weights=weights).path)(windows, kicks)
        follow = jax.vmap(partial(critic.follow, like=generator))
        scores, features = jax.vmap(follow, (0, None))(jnp.stack([windows.measured, made]), windows)
        return jnp.sum(scores[0] - scores[1]) / count, features

    (value, features), (descent, ascent) = jax.value_and_grad(distance, (0, 1), has_aux=True)(
        generator.weights, critic
    )
    step = rate * inverse_metric @ descent
    effect = jnp.sqrt(jnp.abs(rate * step @ descent))
    excess = jnp.maximum(effect / _LONGEST_EFFECT, jnp.linalg.norm(step) / _LONGEST_STEP)
    weights = generator.weights - step / jnp.maximum(excess, 1)

    features = features.reshape(-1, features.shape[-1])
    gram = players.gram + _NEW_GRAM * (features.T @ features / (2 * count) - players.gram)
    reply = jnp.linalg.solve(gram + _RIDGE * jnp.eye(len(gram)), ascent.readout.T).T
    (hidden, memory), moments = _ADAM.update(ascent[:2], players.moments)
    critic = Critic(
        critic.hidden + _FEATURE_RATE * hidden,
        critic.memory + _FEATURE_RATE * memory,
        critic.readout + _READOUT_RATE * (reply - critic.readout),
    ).clipped()

    moved = Players(generator._replace(weights=weights), critic, moments, players.metric, gram)
    # A step that overflows is not taken.
    finite = jnp.isfinite(weights).all() & jnp.isfinite(critic.hidden.sum() + reply.sum())
    moved = jax.tree.map(partial(jnp.where, finite), moved, players)
    return moved, (moved.generator.weights, jnp.where(finite, value, 0))
