"""Many random paths of a model through the same rows."""

from collections.abc import Callable, Iterator

import numpy as np

from nullcline.backends.intervals import Intervals
from nullcline.backends.kernel import Kernel
from nullcline.errors import NullclineError
from nullcline.models.base import Model
from nullcline.shapes import Float, InputRows, Members, Paths, PerRow, RowMask

# More would take many minutes. Fewer paths than _LEAST_PATHS are no faster.
MOST_PATH_STEPS, _LEAST_PATHS = 10**10, 100
# One call holds at most this many values: 2 MB.
_VALUES_A_CALL = 250_000


def ensemble(
    model: Model,
    times: PerRow,
    input_ends: tuple[InputRows, InputRows],
    restarts: RowMask,
    draw: Callable[[int], Members],
    step: float,
    rng: np.random.Generator,
    perturbations: Float[np.ndarray, "paths theta"] | None = None,
) -> Iterator[tuple[slice, Float[np.ndarray, "block paths states"]]]:
    """Block by block, some rows and the states at them; NaN once a path has blown up.

    At the first row, and the others that `restarts` marks, `draw` gives the states.
    """
    intervals, states = Intervals.between(model, times, input_ends, restarts, step), draw(0)
    total = intervals.steps[~restarts].sum()
    if total * max(len(states), _LEAST_PATHS) > MOST_PATH_STEPS:
        raise NullclineError(
            f"These paths take {total:,.0f} steps each, which is too many. Ask for a "
            "shorter time, or fewer paths."
        )
    size = max(_VALUES_A_CALL // states.size, 1)
    for at in range(0, len(times), size):
        rows = slice(at, min(at + size, len(times)))
        block, starts = intervals.take(rows), np.full((rows.stop - at, *states.shape), np.nan)
        for row in (at + np.flatnonzero(restarts[rows])).tolist():
            starts[row - at] = np.nan_to_num(draw(row), nan=np.inf) if row else states
        if model.dynamics == "chain":
            found = _jumps(model, states, starts, block, rng)
        else:
            found = Kernel(model).random_paths(states, starts, block, rng, perturbations)
        states = found[-1]
        yield rows, np.where(np.isfinite(found).all(axis=2, keepdims=True), found, np.nan)


def _jumps(
    model: Model, states: Members, starts: Paths, intervals: Intervals, rng: np.random.Generator
) -> Paths:
    found = starts.copy()
    for row, count in enumerate(intervals.steps.astype(int)):
        if count and np.isfinite(states).all():
            states = model.jump(states, count, rng)
        states = found[row] = np.where(np.isnan(starts[row]), states, starts[row])
    return found
