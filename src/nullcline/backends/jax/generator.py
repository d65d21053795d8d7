"""Random paths of a neural SDE through windows of the data, as its sensors would show them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp

from nullcline.models.noisy import Noisy

if TYPE_CHECKING:
    from nullcline.shapes import Array, Float

    PerState = Float[Array, " states"]
    Path = Float[Array, "rows states"]

# A state's noise may vanish, as a stock's does at zero, where a square root has no slope.
_LEAST_VARIANCE = 1e-12
# Of a sensor's variance: the least doubt about the state behind a window's first measurement.
_LEAST_DOUBT = 0.1


class Window(NamedTuple):
    """Successive rows, in units in which the columns span ±1 and a usual interval is 1."""

    measured: Path
    # Of the intervals between the rows. A short window is padded with zeros.
    lengths: Float[Array, " intervals"]
    inputs_before: Float[Array, "intervals inputs"]
    inputs_after: Float[Array, "intervals inputs"]
    # The first two derivatives of the measurements' log density, at the first row.
    slope: PerState
    bend: PerState


class Generator(NamedTuple):
    """A model in the windows' units, with sensors."""

    # The drift's; then the square roots of the model's shares; then the sensors' deviations.
    weights: Float[Array, " weights"]
    model: Noisy
    # Of the sensors' deviations.
    sensor_unit: PerState
    # The noise depends on powers of offset + stretch·x, since zero is not the centre of the data.
    offset: PerState
    stretch: PerState
    # For each weight: 1 if it is trained, else 0; and what is added to its entry of the metric.
    free: Float[Array, " weights"]
    damping: Float[Array, " weights"]

    @property
    def ends(self) -> tuple[int, int]:
        """Of the drift's weights, and of the shares'."""
        return len(self.model.field.theta), len(self.model.theta)

    @property
    def sensor(self) -> PerState:
        """The standard deviations, up to their signs."""
        return self.sensor_unit * self.weights[self.ends[1] :]

    @property
    def _fitted(self) -> Noisy:
        drift, roots, _ = jnp.split(self.weights, self.ends)
        return self.model.replace(theta=jnp.concatenate([drift, roots**2]))

    def drift(self, x: PerState, u: Array) -> PerState:
        """The rates."""
        return self._fitted.rates(0.0, x, u)

    def variance(self, x: PerState, u: Array) -> PerState:
        """What each state gains in unit time."""
        covariance = self._fitted.process_covariance(0.0, self.offset + self.stretch * x, u)
        return jnp.diagonal(covariance) + _LEAST_VARIANCE

    def moments(self, x: PerState, u: Array, length: Array) -> tuple[PerState, PerState]:
        """Roughly, the mean and the standard deviation of a measurement's next change."""
        deviation = jnp.sqrt(self.variance(x, u) * length + 2 * self.sensor**2 + _LEAST_VARIANCE)
        return length * self.drift(x, u), deviation

    def metric(self, windows: Window) -> Float[Array, "weights weights"]:
        """Roughly, Fisher's information in one change: through its mean, its size, and the
        correlation with the next that the sensors cause."""

        def effects(weights: Array, x: PerState, u: Array, length: Array) -> Array:
            own = self._replace(weights=weights)
            mean, deviation = own.moments(x, u, length)
            shift = mean / jax.lax.stop_gradient(deviation)
            return jnp.hstack([shift, 2**0.5 * jnp.log(deviation), (own.sensor / deviation) ** 2])

        firsts = windows.measured[:, 0], windows.inputs_before[:, 0], windows.lengths[:, 0]
        slopes = jax.vmap(jax.jacrev(effects), (None, 0, 0, 0))(self.weights, *firsts)
        return jnp.einsum("wej,wek->jk", slopes, slopes) / len(slopes)

    def path(self, window: Window, kicks: Float[Array, "rows 1+substeps states"]) -> Path:
        """Measurements that follow the window's first, from standard normal `kicks`."""
        substeps, noise = kicks.shape[1] - 1, self.sensor**2

        def interval(x: PerState, given: tuple[Array, ...]) -> tuple[PerState, PerState]:
            length, before, after, own = given
            step, change = length / substeps, (after - before) / substeps

            def substep(x: PerState, given: tuple[Array, Array]) -> tuple[PerState, None]:
                # The midpoint rule for the drift; the noise stays Itô's.
                u = before + (given[0] + 0.5) * change
                push = jnp.sqrt(self.variance(x, u)) * jnp.sqrt(step) * given[1]
                middle = x + (step * self.drift(x, u) + push) / 2
                return x + step * self.drift(middle, u) + push, None

            x = jax.lax.scan(substep, x, (jnp.arange(substeps), own))[0]
            return x, x

        # The state behind a noisy measurement, by Tweedie's formulas for its mean and variance.
        doubt = jnp.sqrt(jnp.clip(1 + noise * window.bend, _LEAST_DOUBT, 1))
        start = window.measured[0] + noise * window.slope + self.sensor * doubt * kicks[0, 0]
        given = window.lengths, window.inputs_before, window.inputs_after, kicks[1:, 1:]
        states = jax.lax.scan(interval, start, given)[1]
        return jnp.vstack([window.measured[0], states + self.sensor * kicks[1:, 0]])
