"""Small errors carried along a path, on JAX's device."""

import jax
import jax.numpy as jnp
import numpy as np

from nullcline.backends.intervals import Intervals
from nullcline.backends.jax.batches import batches, double_precision, step, table_of
from nullcline.backends.segments import Segments
from nullcline.models.base import Model
from nullcline.shapes import Array, CovarianceFactor, Float, PerRow, PerState, State, States

# Calls of one length share a compiled program, and between them Python can be interrupted.
_ROWS_A_CALL = 64


@double_precision()
def variances(
    model: Model,
    segments: Segments,
    nodes: States,
    factor: CovarianceFactor,
    process: States,
    sensors: States,
) -> States:
    """Of each state's error at each row, from one random draw for each column of the `factor`.

    The draws gain the variance `process` on the way to a row; where a run begins, they have only
    that. A measurement, whose variance is in `sensors`, corrects its own state alone.
    """
    rng, draws = np.random.default_rng(0), factor.T * np.sqrt(factor.shape[1])
    errors = np.zeros((len(draws), nodes.shape[1]))
    rows = table_of(model, segments), np.roll(nodes, 1, axis=0), process, sensors
    model, draws, found = jax.device_put(model), jnp.asarray(draws), []
    for block in batches(*rows, rows=_ROWS_A_CALL):
        signs = rng.choice([-1.0, 1.0], (_ROWS_A_CALL, 2, *errors.shape))
        errors, own = _variances(model, draws, errors, (*block, signs))
        found.append(own)
    return np.concatenate(found)[: len(nodes)]


@double_precision()
def growth_factors(model: Model, segments: Segments, nodes: States, scales: PerState) -> PerRow:
    """By which one error, in units of the scales, grows on the way to each row."""
    error, model, found = (
        np.random.default_rng(0).normal(size=len(scales)),
        jax.device_put(model),
        [],
    )
    error /= np.linalg.norm(error)
    for block in batches(table_of(model, segments), np.roll(nodes, 1, axis=0), rows=_ROWS_A_CALL):
        error, own = _growths(model, scales, error, block)
        found.append(own)
    return np.concatenate(found)[: len(nodes)]


@double_precision()
def innovation_volumes(
    model: Model, segments: Segments, nodes: States, process: States, slopes: States
) -> PerRow:
    """At each row, the log determinant of a Kalman filter's innovations, in units of the noise.

    Each run's start is given. `slopes` are one over the noise in each cell, and zero for a blank.
    """
    rows = table_of(model, segments), np.roll(nodes, 1, axis=0), process, slopes
    model, covariance, found = jax.device_put(model), np.zeros(2 * nodes.shape[1:]), []
    for block in batches(*rows, rows=_ROWS_A_CALL):
        covariance, own = _volumes(model, covariance, block)
        found.append(own)
    return np.concatenate(found)[: len(nodes)]


def _crossed(model: Model, row: Array, x: State) -> State:
    count = Intervals.of_row(row).steps.astype(int)
    return jax.lax.fori_loop(0, count, lambda index, x: step(model, row, index, x), x)


@jax.jit
def _variances(
    model: Model, draws: Float[Array, "draws theta"], errors: Array, rows: tuple[Array, ...]
) -> tuple[Array, Float[Array, "rows states"]]:
    def advance(errors: Array, given: tuple[Array, ...]) -> tuple[Array, Array]:
        row, x, process, sensors, signs = given

        def carried(draw: Array, error: State) -> State:
            def end(theta: Array, x: State) -> State:
                return _crossed(model.replace(theta=theta), row, x)

            return jax.jvp(end, (model.theta, x), (draw, error))[1]

        errors = jnp.where(Intervals.of_row(row).steps > 0, jax.vmap(carried)(draws, errors), 0)
        errors += jnp.sqrt(process) * signs[0]
        before = jnp.mean(errors**2, axis=0)
        gain = before / (before + sensors)
        errors += gain * (jnp.where(gain > 0, jnp.sqrt(sensors), 0) * signs[1] - errors)
        return errors, jnp.mean(errors**2, axis=0)

    return jax.lax.scan(advance, errors, rows)


@jax.jit
def _volumes(model: Model, covariance: Array, rows: tuple[Array, ...]) -> tuple[Array, Array]:
    def advance(covariance: Array, given: tuple[Array, ...]) -> tuple[Array, Array]:
        row, x, process, slopes = given
        flow = jax.jacfwd(lambda x: _crossed(model, row, x))(x)
        covariance = flow @ covariance @ flow.T + jnp.diag(process)
        covariance = jnp.where(Intervals.of_row(row).steps > 0, covariance, 0)
        seen = slopes[:, None] * covariance
        factor = jnp.linalg.cholesky(seen * slopes + jnp.eye(len(x)))
        gain = jax.scipy.linalg.solve_triangular(factor, seen, lower=True)
        return covariance - gain.T @ gain, 2 * jnp.log(factor.diagonal()).sum()

    return jax.lax.scan(advance, covariance, rows)


@jax.jit
def _growths(
    model: Model, scales: State, error: State, rows: tuple[Array, Array]
) -> tuple[State, Float[Array, " rows"]]:
    def advance(error: State, given: tuple[Array, Array]) -> tuple[State, Array]:
        row, x = given
        error = jax.jvp(lambda x: _crossed(model, row, x), (x,), (error * scales,))[1] / scales
        size = jnp.linalg.norm(error)
        return error / size, size

    return jax.lax.scan(advance, error, rows)
