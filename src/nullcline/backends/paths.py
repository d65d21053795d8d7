"""Random paths of an Itô equation from row to row, by Heun's method."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from nullcline.backends.intervals import Intervals
from nullcline.backends.native.mapping import scan
from nullcline.backends.native.programs import Function, program_of
from nullcline.models.arrays import jvp, namespace
from nullcline.models.base import Model
from nullcline.shapes import Array, Float, Members, Paths, Scalar, State

# The draws of one call. So few stay in the processor's cache.
_DRAWS_A_CALL = 100_000


def random_paths(
    model: Model,
    states: Members,
    starts: Paths,
    intervals: Intervals,
    rng: np.random.Generator,
    perturbations: Float[np.ndarray, "paths theta"] | None,
) -> Paths:
    """`Kernel.random_paths`."""
    changes = np.zeros((len(states), 0)) if perturbations is None else perturbations
    found, table = np.empty(starts.shape), intervals.table
    sources = model.diffusion(*intervals.take(np.array(0)).point(0.0, states[0])).shape[1]
    shapes = states.shape[1:], (1 + table.shape[1],), (sources,), changes.shape[1:]
    program = program_of(Function(_step, shapes), model)
    counts = np.where(intervals.length > 0, intervals.steps, 0).astype(int)
    # The steps that are behind at each row.
    ends, size = np.cumsum(counts), max(_DRAWS_A_CALL // (len(states) * max(sources, 1)), 1)
    restarts = np.flatnonzero(~np.isnan(starts).all(axis=(1, 2)))
    for first, last in pairwise(sorted({0, *(restarts + 1).tolist(), len(starts)})):
        found[first:last], rows = states, np.arange(first, last)
        for begin in range(ends[first] - counts[first], ends[last - 1], size):
            steps = np.arange(begin, min(begin + size, ends[last - 1]))
            within = np.searchsorted(ends, steps, side="right")
            shared = np.column_stack([steps - (ends - counts)[within], table[within]])
            noise = rng.standard_normal((len(steps), len(states), sources))
            taken = scan(program, states, shared, noise, changes)
            reached = rows[(ends[rows] > begin) & (ends[rows] <= begin + len(steps))]
            found[reached], states = taken[ends[reached] - begin - 1], taken[-1]
        states = found[last - 1] = np.where(np.isnan(starts[last - 1]), states, starts[last - 1])
    return found


def _step(model: Model, x: State, shared: Array, noise: Array, change: Array) -> State:
    """In the coordinates where the noise is additive, if it has any: no step then leaves the range
    of the transforms' inverse."""
    if (conjugacy := model.conjugacy) is None:
        return _heun_step(model, x, shared, noise, change)
    moved = model.replace(theta=model.theta + change).conjugacy if len(change) else conjugacy
    assert moved is not None
    inner, z = conjugacy.model, moved.forward(x)[0]
    return moved.inverse(_heun_step(inner, z, shared, noise, change[: len(inner.theta)]))


def _heun_step(model: Model, x: State, shared: Array, noise: Array, change: Array) -> State:
    """`shared` is the step's number in its interval, and that interval's row."""
    xp, interval = namespace(x), Intervals.of_row(shared[1:])
    h = interval.length / interval.steps

    def perturbed(function: Callable[[Model], Array]) -> Array:
        """To first order, since a network's weights are uncertain along curved valleys."""
        if not len(change):
            return function(model)
        return sum(jvp(model.theta, change, lambda at: function(model.replace(theta=at))))

    def increment(share: Scalar, x: State) -> State:
        def diffusion(at: State) -> Array:
            return perturbed(lambda moved: moved.diffusion(*interval.point(share, at)))

        factor, drift = diffusion(x), perturbed(lambda moved: interval.rates(moved, share, x))
        # Heun's method follows Stratonovich's reading, which these terms turn into Itô's.
        for source, column in enumerate(factor.T):
            drift -= jvp(x, column, diffusion)[1][:, source] / 2
        return h * drift + factor @ (xp.sqrt(h) * noise)

    first = increment(shared[0] / interval.steps, x)
    return x + (first + increment((shared[0] + 1) / interval.steps, x + first)) / 2
