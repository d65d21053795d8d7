"""A generator and a critic that are trained against each other, under the Wasserstein loss."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from nullcline.backends.jax.adam import STEPS_A_CALL, in_calls
from nullcline.backends.jax.critic import Critic
from nullcline.backends.jax.generator import Generator, Window

if TYPE_CHECKING:
    from nullcline.backends.jax.critic import Layers
    from nullcline.shapes import Bool, Float

import os
E_ = lambda k, v: float(os.environ.get(k, v))
_BATCH = int(E_("B", 128))
_CRITIC_RATE, _DECAY = E_("CR", 0.01), E_("DE", 0.05)
_RATE = E_("GR", 0.02)
_DAMPING = E_("DA", 1e-3)
_FIRST = E_("FI", 1)
_ADAM = optax.scale_by_adam(b1=0.5, b2=0.99)


class Players(NamedTuple):
    """How the training stands."""

    generator: Generator
    critic: Layers
    moments: Any
    metric: Array
    gram: Array


@dataclass(frozen=True)
class Game:
    """What stays the same throughout."""

    inputs: int
    substeps: int
    free: Bool[np.ndarray, " weights"]
    rng: np.random.Generator

    def begin(self, generator: Generator) -> Players:
        critic = Critic.draw(len(generator.offset), self.inputs, self.rng)
        generator, critic = jax.tree.map(np.float32, (generator, critic))
        return Players(generator, critic, _ADAM.init(critic[:2]), np.eye(len(self.free), dtype=np.float32), np.eye(critic.readout.shape[1], dtype=np.float32))

    def train(self, players, draw, steps, report):
        history, shares = [], []

        def advance(first: int, steps: int) -> None:
            nonlocal players
            windows = draw((10, 10, _BATCH))
            shape = (*windows.measured.shape[:-1], 1 + self.substeps, windows.measured.shape[-1])
            kicks = self.rng.standard_normal(shape, np.float32)
            share = (first + 0.5 + np.arange(STEPS_A_CALL)) / steps
            rates = E_('GR', .03) * np.where(share < 1, np.minimum(1, 2.05 - 2 * share), 0)
            hp = np.array([E_('CR', .001), E_('DE', .2), E_('DA', 1e-3), E_('RI', 1e-3), E_('TU', .5), E_('DH', 1e-2), E_('CAP', .05)], np.float32)
            players, (weights, distances) = _play(players, self.free, windows, kicks, rates.astype(np.float32).reshape(10, 10), hp)
            history.append(float(np.mean(distances)))
            shares.append(np.asarray(weights, float).reshape(100, -1)[share < 1])

        with jax.enable_x64(False):
            in_calls(advance, steps, report)
        weights = np.concatenate(shares)
        if E_("TR", 0): np.set_printoptions(linewidth=200, suppress=True, precision=2); print(weights[::40][:, [0,1,2,3,4,5,18,19,20,21,26,27,29,30]])
        mean = weights[int(len(weights) * E_("AV", .5)) :].mean(axis=0).astype(np.float32)
        return players._replace(generator=players.generator._replace(weights=mean)), history


def _metric(generator: Generator, windows: Window) -> Float[Array, "weights weights"]:
    def effects(weights: Array, x: Array, u: Array, length: Array) -> Array:
        own = generator._replace(weights=weights)
        mean, deviation = own.moments(x, u, length)
        fixed = jax.lax.stop_gradient(deviation)
        return jnp.concatenate([mean / fixed, 2**0.5 * jnp.log(deviation), (own.sensor / deviation) ** 2])

    firsts = windows.measured[:, 0], windows.inputs_before[:, 0], windows.lengths[:, 0]
    slopes = jax.vmap(partial(jax.jacrev(effects), generator.weights))(*firsts)
    return jnp.einsum("wej,wek->jk", slopes, slopes) / len(slopes)


@jax.jit
def _play(players, free, windows, kicks, rates, hp):
    _CRITIC_RATE, _DECAY, _DAMPING, _RIDGE, _TRUST, _HID, _CAP = hp
    net = players.generator.model.field
    inner = np.zeros(len(free)); inner[len(net.linear): len(net.theta) - np.prod(net.net.shapes[-1])] = 1

    def round_(players, given):
        some = jax.tree.map(lambda each: each.reshape(10 * _BATCH, *each.shape[2:]), given[0])
        metric = _metric(players.generator, some) * free * free[:, None]
        players = players._replace(metric=.7 * players.metric + .3 * metric)
        inverse = jnp.linalg.inv(players.metric + jnp.diag(_DAMPING + _HID * inner)) * free
        return jax.lax.scan(partial(step, inverse), players, given)

    def step(inverse, players, given):
        windows, kicks, rate = given
        generator, critic = players.generator, players.critic
        count = jnp.sum(windows.lengths > 0)

        def distance(weights, critic):
            made = jax.vmap(generator._replace(weights=weights).path)(windows, kicks)
            follow = jax.vmap(lambda path, window: critic.follow(path, window, generator))
            (real, features), (fake, more) = follow(windows.measured, windows), follow(made, windows)
            return jnp.sum(real - fake) / count, jnp.concatenate([features, more])

        (value, features), (descent, ascent) = jax.value_and_grad(distance, (0, 1), has_aux=True)(generator.weights, critic)
        direction = inverse @ descent
        length = jnp.sqrt(direction @ descent)
        weights = generator.weights - rate * direction / jnp.maximum(jnp.maximum(1, length / _TRUST), rate * jnp.linalg.norm(direction) / _CAP)
        (hidden, memory), moments = _ADAM.update(ascent[:2], players.moments)
        gram = .9 * players.gram + .05 * jnp.einsum("wij,wik->jk", features, features) / count
        best = jnp.linalg.solve(gram + _RIDGE * jnp.eye(len(gram)), ascent.readout.T).T
        critic = Critic(critic.hidden + _CRITIC_RATE * hidden, critic.memory + _CRITIC_RATE * memory, critic.readout + _DECAY * (best - critic.readout))
        moved = Players(generator._replace(weights=weights), critic.clipped(), moments, players.metric, gram)
        return moved, (weights, value)

    return jax.lax.scan(round_, players, (windows, kicks, rates))
