"""Stage 1 of conjugate normalisation: for each run, a change of coordinates that evens it out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.backends.jax.adam import Training, train
from nullcline.backends.jax.steps import product
from nullcline.data.dataset import Data
from nullcline.families.training import USUAL_STEPS, Conjugate
from nullcline.families.training.rates import layer_rates
from nullcline.families.training.rollouts import Stretch, Units, length
from nullcline.inference.estimate import Estimate
from nullcline.inference.optimize.spread import spread_out
from nullcline.models.perceptron import Perceptron
from nullcline.shapes import Float, Int, PerState, States, Theta

# A narrow network, trained slowly, gives a smooth transform. A sharp one would straighten a
# little better, and leave a field that is much harder to fit.
_UNITS_A_STATE = 4
_RATE_SHARE = 0.1
# Enough for so smooth a flow to stay invertible.
_RK4_STEPS = 2
# With more, XLA's own matrix product is the faster.
_FEW_STATES = 3
# A change of volume amplifies no error in one direction over another, so it costs little.
_VOLUME_PENALTY = 0.1
# Noise, as a share of half the range, at which a transform keeps half of its bend. Chosen on
# FitzHugh-Nagumo, where the full bend doubles the error at four times this noise.
_HALVING_NOISE = 0.006
# A longer run is cut up: one transform cannot even out a path that keeps coming back.
_MOST_ROWS = 32
# The fewest that have a turn.
_LEAST_ROWS = 3


@dataclass(frozen=True)
class Transform:
    """h: the time-1 flow of a network, and so invertible. It takes and gives the user's units."""

    # The full rows of the data that it evens out.
    rows: Int[np.ndarray, " own"]
    theta: Theta
    centre: PerState
    size: PerState

    def __call__(self, states: States) -> tuple[States, Float[np.ndarray, "rows states states"]]:
        """The image of each state, and the Jacobian there."""
        # Few sizes, so that calls share a compiled program.
        padded = (math.ceil(len(states) / 512) * 512, len(self.size))
        scaled = np.resize((states - self.centre) / self.size, padded)
        images, jacobians = (
            np.asarray(each)[: len(states)] for each in _images(self.theta, scaled)
        )
        return self.centre + self.size * images, jacobians * self.size[:, None] / self.size

    def part(self, share: float) -> "Transform":
        """The same flow, followed for this share of the time."""
        theta = self.theta.copy()
        _network(len(self.size)).layers(theta)[-1][:] *= share
        return replace(self, theta=theta)


def straighten(
    units: Units,
    method: Conjugate,
    data: Data,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> list[Transform]:
    """A transform for each run, or for each piece of a long one; all are trained in one batch."""
    size, pieces = len(units.model.states), _pieces(data)
    counts = np.array([len(rows) for rows in pieces])
    spans = np.column_stack([counts.cumsum() - counts, counts.cumsum() - 1])
    training = Training(
        _conditioned_loss if method.conditioning else _published_loss,
        np.tile(_network(size).draw(rng), (len(pieces), 1)),
        _spread_over(units, data),
        units.stretches(data.take(np.concatenate(pieces)), spans),
        method.steps or USUAL_STEPS,
        method.rate or _RATE_SHARE * layer_rates(_network(size)),
        apart=True,
    )
    (trained,) = train(training, report=report)
    scaling = units.model.centre[:size], units.model.size[:size]
    return [Transform(*each, *scaling) for each in zip(pieces, trained.theta, strict=True)]


def straighten_under_noise(
    units: Units,
    method: Conjugate,
    smoothed: Estimate,
    rng: np.random.Generator,
    report: Callable[[float], None],
) -> list[Transform]:
    """The same for the nodes of a fit, since the sharpest turns of a noisy run are the noise's.

    Each bend of h is one more that g must learn from the noisy rows, so more noise allows less.
    """
    data = smoothed.data
    paths = replace(data, measured=np.where(data.seen, smoothed.nodes, np.nan))
    share = 1 / (1 + smoothed.observation.relative.max() / _HALVING_NOISE)
    return [each.part(share) for each in straighten(units, method, paths, rng, report)]


def _spread_over(units: Units, data: Data) -> States:
    """Some scaled states that between them cover all the runs."""
    centre, size = (each[: len(data.scales)] for each in (units.model.centre, units.model.size))
    return spread_out((data.measured[data.seen.all(axis=1)] - centre) / size, _MOST_ROWS)


def _pieces(data: Data) -> list[Int[np.ndarray, " own"]]:
    pieces = []
    for run in data.runs:
        full = run.start + np.flatnonzero(data.seen[run].all(axis=1))
        if len(full) >= _LEAST_ROWS:
            pieces += np.array_split(full, -(-len(full) // _MOST_ROWS))
    return pieces


def _network(size: int) -> Perceptron:
    return Perceptron((size, _UNITS_A_STATE * max(size, 2), size))


@jax.jit
def _images(
    theta: Array, x: Float[Array, "rows states"]
) -> tuple[Float[Array, "rows states"], Float[Array, "rows states states"]]:
    """The flow and its Jacobian. XLA is quickest with the rows along the last axis, a layout that
    `Solver` would undo."""
    (rows, size), step = x.shape, 1 / _RK4_STEPS
    first, last = _network(size).layers(theta)
    times = product if size <= _FEW_STATES else jnp.matmul

    def rates(y: Float[Array, "1+states states rows"]) -> Array:
        """Of the state, and then of each column of the Jacobian."""
        inner = times(first[:, :-1], y)
        values = jnp.tanh(inner[:1] + first[:, -1:])
        outer = times(last[:, :-1], jnp.concatenate([values, (1 - values**2) * inner[1:]]))
        return outer.at[0].add(last[:, -1:])

    def onward(_: Array, y: Array) -> Array:
        slopes = [rates(y)]
        for share in (0.5, 0.5, 1.0):
            slopes.append(rates(y + share * step * slopes[-1]))
        return y + step / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])

    identity = jnp.broadcast_to(jnp.eye(size, dtype=x.dtype)[:, :, None], (size, size, rows))
    end = jax.lax.fori_loop(0, _RK4_STEPS, onward, jnp.concatenate([x.T[None], identity]))
    return end[0].T, end[1:].T


def _unevenness(images: Array, stretch: Stretch) -> Array:
    """Low for an even speed and few turns."""
    real, steps = stretch.lengths[1:] > 0, jnp.diff(images, axis=0)
    speeds = length(steps) / jnp.where(real, stretch.lengths[1:], 1)
    shares = speeds / jnp.sum(speeds * real)
    headings = steps / length(steps)[:, None]
    cosines = jnp.sum(headings[1:] * headings[:-1], axis=1)
    return (
        jnp.max(shares, where=real, initial=0)
        - jnp.min(shares, where=real, initial=1)
        - jnp.min(cosines, where=real[1:] & real[:-1], initial=1)
    )


def _published_loss(theta: Array, _: Any, stretch: Stretch) -> Array:
    return _unevenness(_images(theta, stretch.states)[0], stretch)


def _conditioned_loss(theta: Array, elsewhere: Array, stretch: Stretch) -> Array:
    """Flattening the space straightens any run, but the inverse then amplifies every error."""
    images, jacobians = _images(theta, jnp.vstack([elsewhere, stretch.states]))
    size, volumes = images.shape[1], jnp.linalg.slogdet(jacobians)[1]
    distortions = jnp.log(jnp.sum(jacobians**2, axis=(1, 2)) / size) - 2 * volumes / size
    return _unevenness(images[len(elsewhere) :], stretch) + jnp.mean(
        distortions + _VOLUME_PENALTY * volumes**2
    )
