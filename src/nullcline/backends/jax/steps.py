"""Single Runge-Kutta steps, and their exact derivatives."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# The rates at a share of the way through the step, at a state, with given parameters.
Rates = Callable[[Array, Array, Array], Array]


class Tableau(NamedTuple):
    a: np.ndarray
    b: np.ndarray
    implicit: bool

    @property
    def c(self) -> np.ndarray:
        return self.a.sum(axis=1)


def _radau() -> Tableau:
    """Radau IIA: collocation at three points, the last of which ends the step."""
    points = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])[:, None]
    powers = np.arange(1, 4)
    a = (points**powers / powers) @ np.linalg.inv(points ** (powers - 1))
    return Tableau(a, a[-1], True)


EULER = Tableau(np.zeros((1, 1)), np.ones(1), False)
RK4 = Tableau(np.diag([0.5, 0.5, 1.0], -1), np.array([1, 2, 2, 1]) / 6, False)
# Of the two below, which the engine uses.
ORDER = 5
RADAU = _radau()
DORMAND_PRINCE = Tableau(
    np.array(
        [
            [0, 0, 0, 0, 0, 0],
            [1 / 5, 0, 0, 0, 0, 0],
            [3 / 40, 9 / 40, 0, 0, 0, 0],
            [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
            [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
            [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
        ]
    ),
    np.array([35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84]),
    False,
)
_NEWTON_STEPS = 25


def product(left: Array, right: Array) -> Array:
    """A matrix product that XLA fuses; its own is slow on batches of tiny matrices."""
    return jnp.sum(left[..., :, :, None] * right[..., None, :, :], axis=-2)


def advance(tableau: Tableau, rates: Rates, x: Array, h: Array, theta: Array) -> Array:
    """The state after one step of length h."""
    return _stages(tableau, rates, x, h, theta)[0]


def advance_with_derivatives(
    tableau: Tableau, rates: Rates, x: Array, h: Array, theta: Array
) -> tuple[Array, Array, Array]:
    """The state after one step, and its Jacobians in the state and in the parameters.

    The step is reversed by hand. That traces the model once for all stages, serves implicit
    steps too, and takes one reverse sweep a state whatever the number of parameters.
    """
    end, points = _stages(tableau, rates, x, h, theta)
    slopes = jax.vmap(jax.jacfwd(rates, 1), (0, 0, None))(jnp.asarray(tableau.c), points, theta)
    weights = _stage_weights(tableau, slopes, h)
    _, pull = jax.vjp(
        lambda at: jax.vmap(rates, (0, 0, None))(jnp.asarray(tableau.c), points, at), theta
    )
    (by_theta,) = jax.vmap(pull, 1)(weights)
    return end, jnp.eye(len(x)) + product(weights, slopes).sum(axis=0), by_theta


def _stage_weights(tableau: Tableau, slopes: Array, h: Array) -> Array:
    """How the end of the step responds to a change in the rates at each stage."""
    count, size, _ = slopes.shape
    direct = h * tableau.b[:, None, None] * jnp.eye(size)
    if tableau.implicit:
        coupling = jnp.einsum("ij,iab->jbia", tableau.a, slopes).reshape(count * size, -1)
        sides = direct.reshape(count * size, size)
        solved = jnp.linalg.solve(jnp.eye(count * size) - h * coupling, sides)
        return solved.reshape(count, size, size).transpose(0, 2, 1)

    def pass_back(weights: Array, stage: Array) -> tuple[Array, None]:
        shares = h * jnp.asarray(tableau.a)[stage][:, None, None]
        return weights + shares * product(weights[stage], slopes[stage]), None

    return jax.lax.scan(pass_back, direct, jnp.arange(count - 1, 0, -1))[0]


def _stages(
    tableau: Tableau, rates: Rates, x: Array, h: Array, theta: Array
) -> tuple[Array, Array]:
    """The end of the step, and the state at each stage."""
    if tableau.implicit:
        points = x + _implicit_changes(tableau, rates, x, h, theta)
        return points[-1], points

    def evaluate(points: Array, stage: tuple[Array, Array, Array]) -> tuple[Array, None]:
        index, share, column = stage
        return points + h * column[:, None] * rates(share, points[index], theta), None

    count = len(tableau.b)
    columns = np.vstack([tableau.a, tableau.b]).T
    stages = (jnp.arange(count), jnp.asarray(tableau.c), jnp.asarray(columns))
    points, _ = jax.lax.scan(evaluate, jnp.tile(x, (count + 1, 1)), stages)
    return points[-1], points[:-1]


def _implicit_changes(tableau: Tableau, rates: Rates, x: Array, h: Array, theta: Array) -> Array:
    """Solve the stage equations by Newton's method; NaN if it does not settle."""
    shape = (len(tableau.b), len(x))

    def mismatch(flat: Array) -> Array:
        values = jax.vmap(rates, (0, 0, None))(
            jnp.asarray(tableau.c), x + flat.reshape(shape), theta
        )
        return flat - h * product(jnp.asarray(tableau.a), values).ravel()

    def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        flat, _, count = state
        change = jnp.linalg.solve(jax.jacfwd(mismatch)(flat), mismatch(flat))
        size = jnp.abs(x) + jnp.abs(flat - change).reshape(shape).max(axis=0)
        return flat - change, jnp.any(jnp.abs(change).reshape(shape) > 1e-7 * size), count + 1

    flat, moving, _ = jax.lax.while_loop(
        lambda state: state[1] & (state[2] < _NEWTON_STEPS),
        improve,
        (jnp.zeros(shape).ravel(), jnp.array(True), jnp.array(0)),
    )
    return jnp.where(moving, jnp.nan, flat.reshape(shape))
