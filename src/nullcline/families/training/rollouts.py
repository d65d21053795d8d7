"""Stretches of runs in a network's own units, and how far its free run misses them."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.backends.jax.differentiable import flow
from nullcline.backends.jax.interval import Solver
from nullcline.data.dataset import Data
from nullcline.families.training import Adam
from nullcline.models.network import ScaledNetwork
from nullcline.models.schema import STATIC
from nullcline.shapes import Float, Int, PerState


class Stretch(NamedTuple):
    """Rows that follow one another, the first of which measures every state.

    A short one is padded with rows that are unmeasured and take no time.
    """

    states: Float[Array, "*stretches rows states"]
    seen: Float[Array, "*stretches rows states"]
    times: Float[Array, "*stretches rows"]
    # Of the interval that leads to each row.
    lengths: Float[Array, "*stretches rows"]
    inputs_before: Float[Array, "*stretches rows inputs"]
    inputs_after: Float[Array, "*stretches rows inputs"]


@dataclass(frozen=True)
class Units:
    """Where the states and inputs span ±1. Float32 is enough there, whatever the user's units."""

    model: ScaledNetwork
    origin: float
    time: float

    @classmethod
    def of(cls, model: ScaledNetwork, data: Data) -> Self:
        """The unit of time is a step of the data, unless the network sees the time itself."""
        if model.sees_time:
            return cls(model, model.centre[-1], model.size[-1])
        return cls(model, data.times.min(), model.interval or data.spacing)

    @property
    def network(self) -> ScaledNetwork:
        """The same weights in these units."""
        model = self.model
        return model.replace(
            centre=np.zeros_like(model.centre),
            size=np.ones_like(model.size),
            speed=model.speed * self.time / model.size[: len(model.states)],
            **{"step": 1.0} if model.interval else {},
        )

    def inputs(
        self, values: Float[np.ndarray, "*rows inputs"]
    ) -> Float[np.ndarray, "*rows inputs"]:
        """In these units."""
        own = slice(len(self.model.states), len(self.model.states) + len(self.model.inputs))
        return (values - self.model.centre[own]) / self.model.size[own]

    def stretches(
        self, data: Data, spans: Int[np.ndarray, "stretches 2"], rows_each: int = 0
    ) -> Stretch:
        """One for each first and last row."""
        rows = spans[:, :1] + np.arange(rows_each or np.ptp(spans, axis=1).max() + 1)
        real, rows = rows <= spans[:, 1:], np.minimum(rows, spans[:, 1:])
        size = len(self.model.states)
        centre, scale = self.model.centre, self.model.size
        fields: tuple[Any, ...] = (
            np.nan_to_num((data.measured[rows] - centre[:size]) / scale[:size]),
            data.seen[rows] & real[:, :, None],
            (data.times[rows] - self.origin) / self.time,
            data.intervals[rows] * real / self.time,
            *(self.inputs(each[rows]) for each in data.input_ends),
        )
        return Stretch(*(each.astype(np.float32) for each in fields))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Rollout:
    """A network with a way to run it."""

    network: ScaledNetwork
    # How much a miss in each state counts.
    weights: PerState
    method: Adam = field(metadata=STATIC)
    # The steps of a fixed solver in an interval; for a map, the most in one.
    substeps: int = field(metadata=STATIC)

    def cross(self, x: Array, row: Stretch) -> Array:
        """The state at a row, from that at the row before."""
        network, length = self.network, row.lengths

        def inputs(share: Array) -> Array:
            return row.inputs_before + share * (row.inputs_after - row.inputs_before)

        def mapped(index: Array, x: Array) -> Array:
            count = jnp.maximum(jnp.round(length), 1)
            moved = network.advance(x, inputs(index / count), inputs((index + 1) / count))
            return jnp.where(index < length - 0.5, moved, x)

        def rates(share: Array, x: Array) -> Array:
            return length * network.rates(row.times - (1 - share) * length, x, inputs(share))

        if network.interval:
            return jax.lax.fori_loop(0, self.substeps, mapped, x)
        solver = Solver(self.method.solver, 1e-4, 1e-4, most_steps=256)
        ends = jnp.arange(2, dtype=x.dtype)
        return flow(
            rates, x, *ends, solver=solver, count=self.substeps, adjoint=self.method.adjoint
        )

    def free_run(self, stretch: Stretch) -> Array:
        """The state at each row after the first."""

        def onward(x: Array, row: Stretch) -> tuple[Array, Array]:
            x = self.cross(x, row)
            return x, x

        return jax.lax.scan(onward, stretch.states[0], after_first(stretch))[1]

    def distance(self, states: Array, rows: Stretch) -> Array:
        """The mean Euclidean distance from what is measured."""
        distances = length((states - rows.states) * rows.seen * self.weights)
        measured = rows.seen.max(axis=-1)
        return jnp.sum(distances * measured) / jnp.maximum(measured.sum(), 1)


def after_first(stretch: Stretch) -> Stretch:
    """Without its first row."""
    return jax.tree.map(lambda each: each[1:], stretch)


def length(vectors: Array) -> Array:
    """The Euclidean length, with a slope even at zero."""
    return jnp.sqrt(jnp.sum(vectors**2, axis=-1) + 1e-12)


def rollout_loss(theta: Array, rollout: Rollout, stretches: Stretch) -> Array:
    """The mean distance of free runs through the stretches from their measurements."""
    rollout = replace(rollout, network=rollout.network.replace(theta=theta))
    return rollout.distance(jax.vmap(rollout.free_run)(stretches), jax.vmap(after_first)(stretches))


def spans_of(data: Data, horizon: int) -> Int[np.ndarray, "stretches 2"]:
    """The first and last rows of stretches that cover the data.

    Each begins at a full row, and ends at the last within `horizon` measured rows or, failing
    that, at the next.
    """
    found = []
    for run in data.runs:
        measured = run.start + np.flatnonzero(data.seen[run].any(axis=1))
        full = np.flatnonzero(data.seen[measured].all(axis=1))
        ends = np.r_[full, len(measured) - 1]
        at = 0
        while at < len(full) and full[at] < ends[-1]:
            reached = np.searchsorted(ends, full[at] + horizon, side="right") - 1
            reached = max(int(reached), at + 1)
            found.append((measured[full[at]], measured[ends[reached]]))
            at = reached
    spans = np.array(found, dtype=int).reshape(-1, 2)
    if len(spans):
        # All are padded to the longest, so a few long gaps are cut short.
        rows = np.ptp(spans, axis=1)
        most = max(horizon, int(np.quantile(rows, 0.9, method="higher")))
        spans[:, 1] = spans[:, 0] + np.minimum(rows, most)
    return spans
