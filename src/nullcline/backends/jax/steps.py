"""Single Runge-Kutta steps, and their exact derivatives."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from nullcline.backends.kernel import ORDER
from nullcline.shapes import AnyTheta, Array, Float, Matrix, Scalar, State

# The rates at a share of the way through a step, at a state; and the same with given parameters.
Rates = Callable[[Scalar, State], State]
ParametricRates = Callable[[Scalar, State, AnyTheta], State]
ByStage = Float[Array, "stages states states"]
# Newton's method converges in a few steps or not at all. After a relative change this small, the
# error that is left is near rounding.
_NEWTON_STEPS, _NEWTON_TOLERANCE = 25, 1e-7
# A fixed count of sweeps can be differentiated in reverse. The tolerance also suits float32.
_SWEEPS, _SWEEP_TOLERANCE = 12, 1e-5


class Tableau(NamedTuple):
    """Butcher's coefficients of a Runge-Kutta method, whose global error is O(h^order)."""

    a: Float[np.ndarray, "stages stages"]
    b: Float[np.ndarray, " stages"]
    order: int
    # Whether it is meant for stiff equations, and so ends at its last stage.
    stiff: bool = False
    # Of an embedded pair: b less the weights of the lower order.
    error: Float[np.ndarray, " stages"] | None = None

    @property
    def c(self) -> Float[np.ndarray, " stages"]:
        """The share of the step at which each stage lies."""
        return self.a.sum(axis=1)

    @property
    def implicit(self) -> bool:
        """Whether a stage depends on itself or on a later one."""
        return bool(np.triu(self.a).any())


class Step(NamedTuple):
    """The state after a step, that at each stage, and an embedded pair's estimate of the error."""

    end: State
    points: Float[Array, "stages states"]
    error: State = None


def _radau() -> Tableau:
    """Radau IIA: collocation at three points, the last of which ends the step."""
    points = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1.0])[:, None]
    powers = np.arange(1, 4)
    a = (points**powers / powers) @ np.linalg.inv(points ** (powers - 1))
    return Tableau(a, a[-1], ORDER, stiff=True)


EULER = Tableau(np.zeros((1, 1)), np.ones(1), 1)
RK4 = Tableau(np.diag([0.5, 0.5, 1.0], -1), np.array([1, 2, 2, 1]) / 6, 4)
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
    ORDER,
)
# The estimate needs one more stage, at the end of the step.
DORMAND_PRINCE_PAIR = Tableau(
    np.pad(np.vstack([DORMAND_PRINCE.a, DORMAND_PRINCE.b]), ((0, 0), (0, 1))),
    np.r_[DORMAND_PRINCE.b, 0],
    ORDER,
    error=np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]),
)


def product(left: Float[Array, "*n i j"], right: Float[Array, "*n j k"]) -> Float[Array, "*n i k"]:
    """A matrix product that XLA fuses; its own is slow on batches of tiny matrices."""
    return jnp.sum(left[..., :, :, None] * right[..., None, :, :], axis=-2)


def within(rates: Rates, begin: Scalar, size: Scalar) -> Rates:
    """The rates of one step, given those of a whole interval."""
    return lambda share, x: rates(begin + share * size, x)


def stages(tableau: Tableau, rates: Rates, x: State, h: Scalar, unroll: bool = False) -> Step:
    """One step of length h; NaN if the equations of an implicit one cannot be solved."""
    if tableau.implicit:
        return (_by_newton if tableau.stiff else _by_iteration)(tableau, rates, x, h)

    def add(sums: Array, stage: tuple[Scalar, Scalar, Array]) -> tuple[Array, None]:
        index, share, column = stage
        return sums + h * column[:, None] * rates(share, sums[index]), None

    count, weights = len(tableau.b), np.vstack([tableau.a, tableau.b])
    sums = jnp.tile(x, (count + 1, 1))
    if tableau.error is not None:
        weights, sums = np.vstack([weights, tableau.error]), jnp.vstack([sums, jnp.zeros_like(x)])
    columns = jnp.arange(count), jnp.asarray(tableau.c, x.dtype), jnp.asarray(weights.T, x.dtype)
    sums, _ = jax.lax.scan(add, sums, columns, unroll=unroll)
    return Step(sums[count], sums[:count], *sums[count + 1 :])


def advance(
    tableau: Tableau, rates: ParametricRates, x: State, h: Scalar, theta: AnyTheta
) -> State:
    """The state after one step of length h."""
    return stages(tableau, lambda share, x: rates(share, x, theta), x, h).end


def advance_with_derivatives(
    tableau: Tableau, rates: ParametricRates, x: State, h: Scalar, theta: AnyTheta
) -> tuple[State, Matrix, Float[Array, "states theta"]]:
    """The state after one step, and its Jacobians in the state and in the parameters.

    The step is reversed by hand. That traces the model once for all stages, serves implicit
    steps too, and takes one reverse sweep a state whatever the number of parameters.
    """
    end, points, _ = stages(tableau, lambda share, x: rates(share, x, theta), x, h)
    slopes = jax.vmap(jax.jacfwd(rates, 1), (0, 0, None))(jnp.asarray(tableau.c), points, theta)
    weights = _stage_weights(tableau, slopes, h)
    _, pull = jax.vjp(
        lambda at: jax.vmap(rates, (0, 0, None))(jnp.asarray(tableau.c), points, at), theta
    )
    (by_theta,) = jax.vmap(pull, 1)(weights)
    return end, jnp.eye(len(x)) + product(weights, slopes).sum(axis=0), by_theta


def _stage_weights(tableau: Tableau, slopes: ByStage, h: Scalar) -> ByStage:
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


def _by_iteration(tableau: Tableau, rates: Rates, x: State, h: Scalar) -> Step:
    """Solve the stage equations by fixed-point iteration, which needs no Jacobian."""
    a, b, c = (jnp.asarray(each, x.dtype) for each in (tableau.a, tableau.b, tableau.c))

    def sweep(_: Scalar, last: tuple[Array, Array]) -> tuple[Array, Array]:
        return jax.vmap(rates)(c, x + h * product(a, last[0])), last[0]

    zeros = jnp.zeros((len(b), len(x)), x.dtype)
    slopes, before = jax.lax.fori_loop(0, _SWEEPS, sweep, (zeros, zeros))
    converged = h * jnp.abs(slopes - before).max() < _SWEEP_TOLERANCE * (1 + jnp.abs(x).max())
    return Step(jnp.where(converged, x + h * b @ slopes, jnp.nan), x + h * product(a, slopes))


def _by_newton(tableau: Tableau, rates: Rates, x: State, h: Scalar) -> Step:
    """Solve the stage equations by Newton's method, which converges however stiff they are."""
    shape = (len(tableau.b), len(x))

    def residual(flat: Array) -> Array:
        values = jax.vmap(rates)(jnp.asarray(tableau.c), x + flat.reshape(shape))
        return flat - h * product(jnp.asarray(tableau.a), values).ravel()

    def improve(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        flat, _, count = state
        change = jnp.linalg.solve(jax.jacfwd(residual)(flat), residual(flat))
        size = jnp.abs(x) + jnp.abs(flat - change).reshape(shape).max(axis=0)
        moving = jnp.any(jnp.abs(change).reshape(shape) > _NEWTON_TOLERANCE * size)
        return flat - change, moving, count + 1

    flat, moving, _ = jax.lax.while_loop(
        lambda state: state[1] & (state[2] < _NEWTON_STEPS),
        improve,
        (jnp.zeros(shape).ravel(), jnp.array(True), jnp.array(0)),
    )
    points = x + jnp.where(moving, jnp.nan, flat.reshape(shape))
    return Step(points[-1], points)
