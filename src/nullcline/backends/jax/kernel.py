"""The kernel that XLA compiles. Programs are keyed on a model's structure, not on its values."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nullcline.backends.intervals import Intervals
from nullcline.backends.jax import orbits
from nullcline.backends.jax.batches import in_batches
from nullcline.backends.jax.compiling import compiled
from nullcline.backends.jax.interval import Solver
from nullcline.backends.jax.rows import integrate
from nullcline.backends.jax.segments import cross_segments
from nullcline.backends.kernel import Defects, Kernel, Points, Segments, Tangents
from nullcline.data.dataset import Data
from nullcline.language.tree import Expression
from nullcline.models.base import Model
from nullcline.shapes import (
    Array,
    Float,
    Inputs,
    Jacobians,
    Members,
    Orbits,
    Paths,
    PerPoint,
    PerState,
    PointStates,
    Scalar,
    State,
    StateMatrix,
    States,
)

# All the runs in a call wait for the slowest.
_RUNS_A_CALL = 16


class JaxKernel(Kernel):
    """Serves every model that has rates or a map."""

    def rates(self, at: Points) -> PointStates:
        return self._map(type(self.model).rates, at)

    def rates_and_jacobians(self, at: Points) -> tuple[PointStates, Jacobians]:
        found = self._map(_rates_and_jacobian, at)
        return found[:, :, 0], found[:, :, 1:]

    def channels(
        self, at: Points, increases: Float[np.ndarray, "points increases"], derivatives: bool
    ) -> Float[np.ndarray, "points channels fields"]:
        both = np.column_stack([increases, at.inputs])
        return self._map(_channels, at._replace(inputs=both), derivatives)

    def evaluate(
        self, expressions: Sequence[Expression], at: Points
    ) -> Float[np.ndarray, "points expressions"]:
        # Two nets with the same arguments compare equal, and only their repr tells them apart.
        return self._map(_values, at, tuple(expressions), repr(expressions))

    def energy(self, at: Points) -> PerPoint:
        return self._map(_energy, at)

    def process_covariance(self, at: Points) -> Jacobians:
        return self._map(type(self.model).process_covariance, at)

    def mean_process_variance(
        self, at: Points
    ) -> tuple[PerState, Float[np.ndarray, "states theta"]]:
        mean = self._map(_process_variance, at).mean(axis=0)
        return mean[:, 0], mean[:, 1:]

    def noise_slopes(self, at: Points) -> Float[np.ndarray, "points states sources"]:
        return self._map(_noise_slopes, at)

    def defects(self, segments: Segments, nodes: States) -> States:
        return cross_segments(self.model, segments, nodes, derivatives=False)[:, :, 0]

    def linearize(self, segments: Segments, nodes: States) -> Defects:
        size = nodes.shape[1]
        found = cross_segments(self.model, segments, nodes, derivatives=True)
        return Defects(found[:, :, 0], *np.split(found[:, :, 1:], [size, 2 * size], axis=2))

    def simulate(
        self, data: Data, starts: States, scales: PerState, solver: str, step: float = np.inf
    ) -> States:
        unset = data.first & np.isnan(starts).any(axis=1)
        # An infinite start keeps one run's last state from passing to the next run.
        starts = np.where(unset[:, None], np.inf, starts)
        restarts = ~np.isnan(starts).any(axis=1)
        intervals = Intervals.between(self.model, data.times, data.input_ends, restarts, step)
        method = Solver("euler" if self.model.interval else solver)
        with jax.enable_x64(True):
            states = integrate(self.model, intervals, starts, scales, method)
        return np.where(np.isfinite(states), states, np.nan)

    def orbits(self, at: Points, step: float, samples: int, limit: float) -> Orbits:
        numbers = float(step), float(limit)
        program = partial(_mapped, orbits.orbit, (samples,), self.model, numbers)
        return in_batches(program, np.column_stack(at), _RUNS_A_CALL)

    def tangents(self, at: Points, frame: StateMatrix, step: float, count: int) -> Tangents:
        t, x, u = (each[0] for each in at)
        with jax.enable_x64(True):
            found = orbits.tangents(self.model, t, x, u, frame, float(step), count)
        return Tangents(*map(np.asarray, found))

    def random_paths(
        self,
        states: Members,
        starts: Paths,
        intervals: Intervals,
        rng: np.random.Generator,
        perturbations: Float[np.ndarray, "paths theta"] | None = None,
    ) -> Paths:
        # Imported late, since diffrax is slow to import.
        from nullcline.backends.jax.paths import random_paths

        keys = rng.integers(2**32, size=(len(starts), 2), dtype=np.uint32)
        with jax.enable_x64(True):
            found = random_paths(self.model, states, starts, intervals, keys, perturbations)
        return np.asarray(found)

    def _map(self, function: Callable[..., Array], at: Points, *options: Hashable) -> np.ndarray:
        """`function(model, t, x, u, *options)` at each point."""
        rows = np.column_stack(at).astype(float, copy=False)
        return in_batches(partial(_mapped, function, options, self.model, ()), rows)


@partial(compiled, static_argnums=(0, 1))
def _mapped(
    function: Callable[..., Array],
    options: tuple[Hashable, ...],
    model: Model,
    numbers: tuple[float, ...],
    rows: Float[Array, "points 1+states+inputs"],
) -> Float[Array, "points ..."]:
    """Other `options` compile anew; other `numbers` do not."""
    t, x, u = jnp.split(rows, [1, 1 + len(model.states)], axis=1)
    return jax.vmap(lambda *at: function(model, *at, *numbers, *options))(t[:, 0], x, u)


def _rates_and_jacobian(model: Model, t: Scalar, x: State, u: Inputs) -> Array:
    return jnp.column_stack([model.rates(t, x, u), jax.jacfwd(model.rates, 1)(t, x, u)])


def _channels(model: Model, t: Scalar, x: State, both: Array, derivatives: bool) -> Array:
    """`both` holds the increases, and then the inputs."""
    increases, u = both[: model.increases], both[model.increases :]

    def channels(x: Array, increases: Array, theta: Any) -> Array:
        return model.replace(theta=theta).channels(t, x, u, increases)

    at = x, increases, model.theta
    slopes = jax.jacfwd(channels, (0, 1, 2))(*at) if derivatives else ()
    return jnp.column_stack([channels(*at), *slopes])


def _values(
    model: Model, t: Scalar, x: State, u: Inputs, expressions: tuple[Expression, ...], _: str
) -> Array:
    return model.evaluate(expressions, t, x, u)


def _energy(model: Model, t: Scalar, x: State, u: Inputs) -> Array:
    return model.energy(x, u)


def _process_variance(model: Model, t: Scalar, x: State, u: Inputs) -> Array:
    """A row for each state: its variance, then the derivatives of that in theta."""

    def variances(theta: Any) -> Array:
        return jnp.diag(model.replace(theta=theta).process_covariance(t, x, u))

    return jnp.column_stack([variances(model.theta), jax.jacrev(variances)(model.theta)])


def _noise_slopes(model: Model, t: Scalar, x: State, u: Inputs) -> Array:
    return jnp.einsum("iji->ij", jax.jacfwd(model.diffusion, 1)(t, x, u))
