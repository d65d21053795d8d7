"""The intervals that random paths cross, and a step that resolves them."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

# In one step: the most that a state may relax, and that its noise may multiply its variance.
_RELAXATION = 0.15
_GROWTH = 0.02


class Legs(NamedTuple):
    """The intervals that lead to some rows."""

    begin: Any
    length: Any
    steps: Any
    u_begin: Any
    u_end: Any


def path_step(model: Any, times: np.ndarray, states: np.ndarray, inputs: np.ndarray) -> float:
    """A step that resolves the drift and the noise at most of these points."""
    rows = np.linspace(0, len(times) - 1, 256).astype(int)
    drifts, noises = map(np.nan_to_num, _slopes(model, times[rows], states[rows], inputs[rows]))
    relaxing = np.abs(np.linalg.eigvals(drifts)).max(axis=1)
    growing = np.sum(np.einsum("riji->rij", noises) ** 2, axis=2).max(axis=1)
    rate = max(np.quantile(relaxing, 0.99) / _RELAXATION, np.median(growing) / _GROWTH)
    return 1 / max(float(rate), 1e-300)


@jax.jit
def _slopes(model: Any, *points: Array) -> tuple[Array, Array]:
    drifts, noises = (
        jax.vmap(jax.jacfwd(each, 1))(*points) for each in (model.rates, model.diffusion)
    )
    return drifts, noises
