"""Adam in float32, compiled, keeping the best weights."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.backends.jax.threads import side_by_side
from nullcline.progress import LOSS, report_cost
from nullcline.shapes import Float
from nullcline.time_limit import deadline, out_of_time, seconds_left
from nullcline.workers import stop_if_cancelled

# The mean loss of some weights, given what all examples share and some of the examples.
Loss = Callable[[Array, Any, Any], Array]

# Between compiled calls Python can show progress and be interrupted.
STEPS_A_CALL = 100
# The share of the steps over which the rate rises, while Adam's moments are still poor.
_WARM_UP = 0.03


@cache
def _optimizer() -> Any:
    """Imported late, since most fits never use it."""
    import optax

    return optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))


@dataclass(frozen=True)
class Training:
    """A loss to lower. The arrays of `examples` hold one along their first axis.

    With `apart`, each example has a row of `theta` to itself. Otherwise each step draws `batch`
    of them, if there are more.
    """

    loss: Loss
    theta: Float[np.ndarray, "*examples theta"]
    shared: Any
    examples: Any
    steps: int
    rate: float | np.ndarray
    batch: int | None = None
    apart: bool = False
    seed: int = 0


class Trained(NamedTuple):
    """The best weights, and their loss."""

    theta: Float[np.ndarray, "*examples theta"]
    loss: Float[np.ndarray, "*examples"]
    # The least loss after each hundred steps.
    history: tuple[float, ...]


class _State(NamedTuple):
    theta: Array
    moments: Any
    best: Array
    least: Array
    # Halved whenever a step overflows.
    rate_factor: Array


def train(
    *trainings: Training, report: Callable[[float], None], is_last: bool = False
) -> list[Trained]:
    """Run trainings of equal length side by side, on a core each. The progress shows the loss of
    the one that `is_last` in a fit."""
    runs = list(side_by_side(_Run, trainings, float64=False))

    def advance(first: int, steps: int) -> None:
        list(side_by_side(partial(_Run.advance, first=first, steps=steps), runs, float64=False))
        if is_last:
            report_cost(LOSS, runs[-1].history[-1])

    in_calls(advance, trainings[0].steps, report)
    return [run.result() for run in runs]


def in_calls(
    advance: Callable[[int, int], None], steps: int, report: Callable[[float], None]
) -> None:
    """Call `advance(first, steps)` for each hundred steps. A time limit may lower their number."""
    first, quickest = 0, math.inf
    while first < steps:
        stop_if_cancelled()
        report(first / steps)
        began = time.perf_counter()
        advance(first, steps)
        took, first = time.perf_counter() - began, first + STEPS_A_CALL
        if first >= steps or out_of_time():
            break
        # The first call may compile, and so says nothing of the pace.
        if first > STEPS_A_CALL:
            quickest = min(quickest, took)
            steps = first + _affordable(steps - first, quickest)


def _affordable(steps: int, seconds_a_call: float) -> int:
    """Of these steps, as many as there is time for. The schedule is then shortened rather than cut
    off, since its last, small steps gain most."""
    calls = seconds_left() / seconds_a_call
    if calls >= steps // STEPS_A_CALL:
        return steps
    deadline().reached = True
    return int(calls) * STEPS_A_CALL


class _Run:
    def __init__(self, training: Training) -> None:
        self.training = training
        self.given = jax.device_put((training.shared, training.examples, training.rate))
        self.history: list[float] = []
        self.state = _begin(training.theta, training.apart)

    def advance(self, first: int, steps: int) -> None:
        each = self.training
        span = np.array([first, min(first + STEPS_A_CALL, steps), steps])
        key = np.array([each.seed % 2**32, first], np.uint32)
        state = _advance(each.loss, each.batch, each.apart, self.state, *self.given, span, key)
        self.state = state
        self.history.append(float(np.mean(np.asarray(state.least))))

    def result(self) -> Trained:
        best, least = np.asarray(self.state.best, float), np.asarray(self.state.least, float)
        return Trained(best, least, tuple(self.history))


@partial(jax.jit, static_argnums=1)
def _begin(theta: Array, apart: bool) -> _State:
    def one(theta: Array) -> _State:
        return _State(theta, _optimizer().init(theta), theta, jnp.float32(jnp.inf), jnp.float32(1))

    return jax.vmap(one)(theta) if apart else one(theta)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _advance(
    loss: Loss,
    batch: int | None,
    apart: bool,
    state: _State,
    shared: Any,
    examples: Any,
    rate: Array,
    span: Array,
    key: Array,
) -> _State:
    count = len(jax.tree.leaves(examples)[0])
    sampled = batch is not None and batch < count

    def descend(state: _State, examples: Any) -> _State:
        def step(index: Array, state: _State) -> _State:
            shown = examples
            if batch and sampled:
                drawn = jax.random.randint(jax.random.fold_in(key, index), (batch,), 0, count)
                shown = jax.tree.map(lambda each: each[drawn], examples)
            value, gradient = jax.value_and_grad(loss)(state.theta, shared, shown)
            state = state if sampled else _remembering(state, value)
            return _stepped(state, gradient, rate * _schedule((index + 0.5) / span[2]))

        state = jax.lax.fori_loop(span[0], span[1], step, state)
        if not (batch and sampled):
            return state
        # The losses of different batches cannot be compared, so a fixed sample is scored.
        sample = np.linspace(0, count - 1, min(count, 8 * batch)).astype(int)
        fixed = jax.tree.map(lambda each: each[sample], examples)
        return _remembering(state, loss(state.theta, shared, fixed))

    return jax.vmap(descend)(state, examples) if apart else descend(state, examples)


def _schedule(share: Array) -> Array:
    """A distance has a kink at zero, around which a constant rate would jitter for ever."""
    return jnp.minimum(share / _WARM_UP, 1) * (1 + jnp.cos(jnp.pi * share)) / 2


def _remembering(state: _State, value: Array) -> _State:
    better = value < state.least
    return state._replace(
        best=jnp.where(better, state.theta, state.best), least=jnp.where(better, value, state.least)
    )


def _stepped(state: _State, gradient: Array, rate: Array) -> _State:
    """An overflow is a rejected step: go back to the best weights, and on more slowly."""
    finite = jnp.isfinite(gradient).all()
    direction, moments = _optimizer().update(jnp.where(finite, gradient, 0), state.moments)
    return state._replace(
        theta=jnp.where(finite, state.theta - rate * state.rate_factor * direction, state.best),
        moments=moments,
        rate_factor=jnp.where(finite, state.rate_factor, state.rate_factor / 2),
    )
