"""Pictures of a random model."""

from collections.abc import Mapping, Sequence
from functools import singledispatch
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from nullcline.models.base import Model
from nullcline.models.domain import plane
from nullcline.models.markov import MarkovGrid
from nullcline.models.mixture import GaussianMixture
from nullcline.numerics import numerics
from nullcline.pipeline.record import Recorded
from nullcline.plot.canvas import MODEL, axes, label, legend, scatter_data
from nullcline.shapes import Float
from nullcline.use import simulation

# Boxes along each side, about one to a pixel.
_MOST_SHOWN = 400
# For a mixture: the values along each side, and the other states' values that are averaged at each.
_TICKS, _AVERAGED = 100, 20


def density(
    fit: Recorded,
    states: Sequence[str] | None = None,
    ax: Axes | None = None,
    *,
    inputs: Mapping[str, float] | None = None,
) -> Axes:
    """The stationary density, beside the data, whose sensors blur them a little more."""
    with numerics():
        table = simulation.density(fit.record, None, 1.0, inputs, states, seed=0)
    sides, shown, ax = plane(fit.record.model.states, states), fit.record.shown, axes(ax)
    if len(sides) == 2:
        ticks = [table[name].unique() for name in table.columns[:2]]
        values = table.iloc[:, 2].to_numpy().reshape(len(ticks[0]), -1).T
        ax.figure.colorbar(ax.pcolormesh(*ticks, values, cmap="Blues"), ax=ax, label="density")
        scatter_data(ax, fit, sides, most=400)
    else:
        if shown and sides[0] in fit.record.model.measured_states:
            column = shown.data.measured[:, fit.record.model.measured_states.index(sides[0])]
            ax.hist(column[~np.isnan(column)], 40, density=True, color="0.8", label="data")
        ax.plot(*table.to_numpy().T, color=MODEL, label="stationary density")
        legend(ax)
    label(ax, *table.columns[:2])
    return ax


def transitions(fit: Recorded, ax: Axes | None = None) -> Axes:
    """A Markov grid's matrix; with several states, of its most visited boxes. For a mixture, the
    density of the first state a lag later, averaged over the others."""
    model = fit.record.model
    with numerics():
        name, ticks, values, measure = _jumps(model)
    image = (ax := axes(ax)).pcolormesh(ticks, ticks, values, cmap="Blues")
    ax.figure.colorbar(image, ax=ax, label=measure)
    label(ax, name, f"{name}, {model.interval:g} later")
    return ax


class _Jumps(NamedTuple):
    """What jumps, and from and to which values; and what is shown of each, and its name."""

    name: str
    ticks: Float[np.ndarray, " ticks"]
    values: Float[np.ndarray, "targets sources"]
    measure: str


@singledispatch
def _jumps(model: Model) -> _Jumps:
    raise model.lacks("a transition matrix")


@_jumps.register
def _of_grid(model: MarkovGrid) -> _Jumps:
    kept = np.sort(np.argsort(-model.occupancy)[:_MOST_SHOWN])
    chances = model.matrix[kept][:, kept].toarray()
    if len(model.states) == 1:
        return _Jumps(model.states[0], model.centres[kept, 0], chances, "chance")
    return _Jumps("box", np.arange(len(kept)), chances, "chance")


@_jumps.register
def _of_mixture(model: GaussianMixture) -> _Jumps:
    assert model.domain is not None
    ticks, rng = (
        np.linspace(model.domain.low[0], model.domain.high[0], _TICKS),
        np.random.default_rng(0),
    )
    covered, columns = model.domain.sample(_TICKS * _AVERAGED, rng), []
    for tick in ticks:
        near = covered[np.argsort(np.abs(covered[:, 0] - tick))[:_AVERAGED]].repeat(_TICKS, axis=0)
        before, after = near.copy(), near
        before[:, 0], after[:, 0] = tick, np.tile(ticks, _AVERAGED)
        densities = np.exp(model.log_density(before, after, leading=1))
        columns.append(densities.reshape(_AVERAGED, -1).mean(axis=0))
    return _Jumps(model.states[0], ticks, np.column_stack(columns), "density")
