"""The kernel that XLA compiles. Programs are keyed on a model's structure, not on its values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.backends.jax.batches import in_batches
from nullcline.backends.jax.compiling import compiled
from nullcline.backends.jax.rows import integrate
from nullcline.backends.jax.segments import cross_segments
from nullcline.backends.kernel import Defects, Kernel, Observations, Points, Segments

if TYPE_CHECKING:
    from jaxtyping import Float

    from nullcline.data.dataset import Data
    from nullcline.language.tree import Expression
    from nullcline.models.base import Model


class JaxKernel(Kernel):
    """Serves every model that has rates or a map."""

    @cached_property
    def _bare(self) -> Model:
        return self.model.bare()

    def rates(self, at: Points) -> Float[np.ndarray, "points states"]:
        return self._map(_rates, at)

    def jacobians(self, at: Points) -> Float[np.ndarray, "points states states"]:
        return self._map(_jacobian, at)

    def observe(self, at: Points, derivatives: bool = False) -> Observations:
        model, size = self.model, len(self.model.states)
        if None not in model.measured_states and not model.stated_starts:
            measured = np.array(model.measured_states, dtype=int)
            by_state = np.broadcast_to(np.eye(size)[measured], (len(at.times), len(measured), size))
            return Observations(at.states[:, measured], by_state, None)
        found = self._map(_observation, at, derivatives)
        return Observations(found[:, :, 0], found[:, :, 1 : 1 + size], found[:, :, 1 + size :])

    def evaluate(
        self, expressions: Sequence[Expression], at: Points
    ) -> Float[np.ndarray, "points expressions"]:
        # Two nets with the same arguments compare equal, and only their repr tells them apart.
        return self._map(_values, at, tuple(expressions), repr(expressions))

    def energy(self, at: Points) -> Float[np.ndarray, " points"]:
        return self._map(_energy, at)

    def process_covariance(self, at: Points) -> Float[np.ndarray, "points states states"]:
        return self._map(_process_covariance, at)

    def mean_process_variance(
        self, at: Points
    ) -> tuple[Float[np.ndarray, " states"], Float[np.ndarray, "states theta"]]:
        mean = self._map(_process_variance, at).mean(axis=0)
        return mean[:, 0], mean[:, 1:]

    def noise_slopes(self, at: Points) -> Float[np.ndarray, "points states sources"]:
        return self._map(_noise_slopes, at)

    def defects(
        self, segments: Segments, nodes: Float[np.ndarray, "rows states"]
    ) -> Float[np.ndarray, "rows states"]:
        return cross_segments(self._bare, segments, nodes, derivatives=False)[:, :, 0]

    def linearize(self, segments: Segments, nodes: Float[np.ndarray, "rows states"]) -> Defects:
        size = nodes.shape[1]
        found = cross_segments(self._bare, segments, nodes, derivatives=True)
        return Defects(found[:, :, 0], *np.split(found[:, :, 1:], [size, 2 * size], axis=2))

    def simulate(
        self,
        data: Data,
        starts: Float[np.ndarray, "rows states"],
        scales: Float[np.ndarray, " states"],
        solver: str,
        step: float = np.inf,
    ) -> Float[np.ndarray, "rows states"]:
        unset = data.first & np.isnan(starts).any(axis=1)
        # An infinite start keeps one run's last state from passing to the next run.
        starts = np.where(unset[:, None], np.inf, starts)
        with jax.enable_x64(True):
            states = integrate(
                self._bare, starts, data.times, data.input_ends, scales, solver, step
            )
        return np.where(np.isfinite(states), states, np.nan)

    def _map(self, function: Callable[..., Array], at: Points, *options: Hashable) -> np.ndarray:
        """`function(model, t, x, u, *options)` at each point."""
        rows = np.column_stack(at).astype(float, copy=False)
        return in_batches(partial(_mapped, function, options, self._bare), rows)


@partial(compiled, static_argnums=(0, 1))
def _mapped(
    function: Callable[..., Array], options: tuple[Hashable, ...], model: Model, rows: Array
) -> Array:
    end = 1 + len(model.states)
    return jax.vmap(lambda row: function(model, row[0], row[1:end], row[end:], *options))(rows)


def _rates(model: Model, t: Array, x: Array, u: Array) -> Array:
    return model.rates(t, x, u)


def _jacobian(model: Model, t: Array, x: Array, u: Array) -> Array:
    return jax.jacfwd(model.rates, 1)(t, x, u)


def _observation(model: Model, t: Array, x: Array, u: Array, derivatives: bool) -> Array:
    """A row for each channel: its value, then its derivatives in the state and in theta."""
    stated = np.array([state for state, _ in model.stated_starts], dtype=int)

    def channels(x: Array, theta: Any) -> Array:
        moved = model.replace(theta=theta)
        return jnp.concatenate([moved.observe(t, x, u), x[stated] - moved.start_values(t, u)])

    slopes = jax.jacfwd(channels, (0, 1))(x, model.theta) if derivatives else ()
    return jnp.column_stack([channels(x, model.theta), *slopes])


def _values(
    model: Model, t: Array, x: Array, u: Array, expressions: tuple[Expression, ...], _: str
) -> Array:
    return model.evaluate(expressions, t, x, u)


def _energy(model: Model, t: Array, x: Array, u: Array) -> Array:
    return model.energy(x, u)


def _process_covariance(model: Model, t: Array, x: Array, u: Array) -> Array:
    return model.process_covariance(t, x, u)


def _process_variance(model: Model, t: Array, x: Array, u: Array) -> Array:
    """A row for each state: its variance, then the derivatives of that in theta."""

    def variances(theta: Any) -> Array:
        return jnp.diag(model.replace(theta=theta).process_covariance(t, x, u))

    return jnp.column_stack([variances(model.theta), jax.jacrev(variances)(model.theta)])


def _noise_slopes(model: Model, t: Array, x: Array, u: Array) -> Array:
    return jnp.einsum("iji->ij", jax.jacfwd(model.diffusion, 1)(t, x, u))
