"""Many random paths of a model through the same rows."""

from collections.abc import Callable, Iterator

import numpy as np

from nullcline.backends.jax.paths import Legs
from nullcline.errors import NullclineError
from nullcline.models.base import Model

MOST_PATH_STEPS = 10**10
_ROWS_A_CALL = 32


def ensemble(
    model: Model,
    times: np.ndarray,
    input_ends: tuple[np.ndarray, np.ndarray],
    restarts: np.ndarray,
    draw: Callable[[int], np.ndarray],
    step: float,
    rng: np.random.Generator,
    tilts: np.ndarray | None = None,
) -> Iterator[tuple[slice, np.ndarray]]:
    """Stretch by stretch, the states by row and path; NaN once a path has blown up.

    At the first row, and the others that `restarts` marks, `draw` gives them.
    """
    before = np.r_[times[0], times[:-1]]
    lengths = np.where(restarts, 0.0, times - before)
    counts = (
        np.round(lengths / model.interval) if model.interval else np.ceil(lengths / step - 1e-9)
    )
    states = draw(0)
    if counts.sum() * max(len(states), 100) > MOST_PATH_STEPS:
        raise NullclineError(
            f"These paths take {counts.sum():,.0f} steps each, which is too many. Ask for a "
            "shorter time, or fewer paths."
        )
    columns = before, lengths, counts, *input_ends
    size = int(np.clip(2_000_000 // states.size, 1, _ROWS_A_CALL))
    for at in range(0, len(times), size):
        rows = slice(at, min(at + size, len(times)))
        starts = np.full((size, *states.shape), np.nan)
        for row in (at + np.flatnonzero(restarts[rows])).tolist():
            starts[row - at] = np.nan_to_num(draw(row), nan=np.inf) if row else states
        # Calls of one size share a compiled program.
        legs = Legs(*(np.zeros((size, *each.shape[1:])) for each in columns))
        for padded, column in zip(legs, columns, strict=True):
            padded[: rows.stop - at] = column[rows]
        found = model.bare().wander(states, starts, legs, rng, tilts)[: rows.stop - at]
        states = found[-1]
        yield rows, np.where(np.isfinite(found).all(axis=2, keepdims=True), found, np.nan)
