"""One sub-step of a filter: the mean and covariance of a state that noise drives.

They are carried by sigma points. Linearising a cubic drift instead would drop a term worth about
a tenth of its coefficient. States and columns are in units of their scales.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.backends.jax.steps import EULER, RK4, advance, product

# The least variance that is left in any direction.
_JITTER = 1e-14


class Diffusing(Protocol):
    @property
    def measured_states(self) -> tuple[int | None, ...]: ...

    @property
    def stated_starts(self) -> tuple[tuple[int, float | None], ...]: ...

    def rates(self, t: Array, x: Array, u: Array) -> Array: ...

    def process_covariance(self, t: Array, x: Array, u: Array) -> Array: ...

    def observe(self, t: Array, x: Array, u: Array) -> Array: ...

    def start_values(self, t: Array, u: Array) -> Array: ...


class Tick(NamedTuple):
    """A sub-step, and what is known at its end."""

    time: Any
    length: Any
    u_begin: Any
    u_end: Any
    # NaN where nothing was measured.
    measured: Any
    # Whether a run begins here, where its state is then expected, and which stated starts hold.
    first: Any
    expected: Any
    stated: Any


class Sight(NamedTuple):
    """For each column: its forecast; then its surprise, given the columns before it too."""

    mean: Any
    variance: Any
    surprise: Any
    surprise_variance: Any


class Scales(NamedTuple):
    states: Any
    columns: Any


def packed(mean: Array, covariance: Array) -> Array:
    return jnp.concatenate([mean, *(covariance[row, : row + 1] for row in range(len(mean)))])


def unpacked(belief: Any, size: int) -> tuple[Any, Any]:
    """The mean and covariance; of each row, if there are several."""
    high, low = np.sort(np.indices((size, size)), axis=0)[::-1]
    return belief[..., :size], belief[..., size + high * (high + 1) // 2 + low]


def follow(
    model: Diffusing,
    sensor_variances: Array,
    scales: Scales,
    belief: Array,
    tick: Tick,
    euler: bool,
    relative: bool,
) -> tuple[Array, Sight]:
    """Advance, and take in the measurements. `relative` noise is in proportion to the value."""
    size = len(scales.states)
    mean, covariance = _advance(model, scales.states, *unpacked(belief, size), tick, euler)
    # An unknown start is anywhere in the box, whose faces its sigma points then touch.
    mean = jnp.where(tick.first, tick.expected / scales.states, mean)
    covariance = jnp.where(tick.first, np.eye(size) / 3, covariance)
    if model.stated_starts:
        places = np.eye(size)[[state for state, _ in model.stated_starts]]
        values = jnp.where(tick.stated, model.start_values(tick.time, tick.u_end), 0) @ places
        unknown = 1 - tick.stated @ places
        mean = unknown * mean + values / scales.states
        covariance *= unknown * unknown[:, None]
    mean, covariance = _with_columns(model, scales, mean, covariance, tick)
    forecast, spread = mean[size:], jnp.diag(covariance)[size:]
    noise = sensor_variances * (forecast**2 if relative else 1)
    surprises, variances = [], []
    for column, measured in enumerate(tick.measured / scales.columns):
        seen, links = ~jnp.isnan(measured), covariance[size + column]
        surprises.append(jnp.where(seen, jnp.nan_to_num(measured) - mean[size + column], 0))
        variances.append(jnp.where(seen, links[size + column] + noise[column], 1))
        gain = seen * links / variances[-1]
        mean, covariance = mean + gain * surprises[-1], covariance - gain * links[:, None]
    sight = Sight(forecast, spread + noise, jnp.stack(surprises), jnp.stack(variances))
    return packed(mean[:size], covariance), sight


def _advance(
    model: Diffusing, scales: Array, mean: Array, covariance: Array, tick: Tick, euler: bool
) -> tuple[Array, Array]:
    """Half the noise, the flow, and the other half; or Euler-Maruyama's step."""

    def at(share: Any, z: Array) -> tuple[Array, Array, Array]:
        inputs = tick.u_begin + share * (tick.u_end - tick.u_begin)
        return tick.time - (1 - share) * tick.length, z * scales, inputs

    def rates(share: Any, z: Array) -> Array:
        return tick.length * model.rates(*at(share, z)) / scales

    def noise(share: float, points: Array) -> Array:
        gained = jax.vmap(lambda z: model.process_covariance(*at(share, z)))(points)
        return tick.length * _average(gained) / scales / scales[:, None]

    def flowed(points: Array) -> Array:
        one, tableau = jnp.ones(()), EULER if euler else RK4
        return jax.vmap(lambda z: advance(tableau, lambda s, x, _: rates(s, x), z, one, one))(
            points
        )

    points = _sigma_points(mean, covariance)
    early = noise(0, points)
    points = flowed(points if euler else _sigma_points(mean, covariance + early / 2))
    mean, covariance = _moments(points)
    return mean, covariance + (early if euler else noise(1, points) / 2)


def _with_columns(
    model: Diffusing, scales: Scales, mean: Array, covariance: Array, tick: Tick
) -> tuple[Array, Array]:
    """The moments of the states and the columns together."""
    if None not in model.measured_states:
        states = np.array(model.measured_states)
        picks = np.r_[np.arange(len(mean)), states]
        factors = jnp.concatenate([jnp.ones(len(mean)), scales.states[states] / scales.columns])
        return mean[picks] * factors, covariance[picks][:, picks] * factors * factors[:, None]
    points = _sigma_points(mean, covariance)
    columns = jax.vmap(lambda z: model.observe(tick.time, z * scales.states, tick.u_end))(points)
    return _moments(jnp.hstack([points, columns / scales.columns]))


def _sigma_points(mean: Array, covariance: Array) -> Array:
    """At √3 they match a normal's fourth moment; beyond three states, further out, so that no
    weight is negative."""
    columns = []
    for index in range(len(mean)):
        pivot = jnp.maximum(covariance[index, index], 0) + _JITTER
        columns.append(covariance[index] / jnp.sqrt(pivot))
        covariance = covariance - columns[-1] * columns[-1][:, None]
    steps = max(3, len(mean)) ** 0.5 * jnp.stack(columns)
    return mean + jnp.vstack([steps, -steps, jnp.zeros((int(len(mean) < 3), len(mean)))])


def _average(values: Array) -> Array:
    size = len(values) // 2
    weights = np.r_[np.full(2 * size, 1 / (2 * max(3, size))), 1 - size / 3][: len(values)]
    return jnp.sum(values * weights.reshape(-1, *[1] * (values.ndim - 1)), axis=0)


def _moments(points: Array) -> tuple[Array, Array]:
    mean = _average(points)
    offsets = points - mean
    return mean, _average(product(offsets[:, :, None], offsets[:, None, :]))
