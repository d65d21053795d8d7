"""Pictures of a random model."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from nullcline.models.domain import plane
from nullcline.numerics import numerics
from nullcline.pipeline.record import Recorded
from nullcline.plot.canvas import MODEL, axes, label, legend, scatter_data
from nullcline.use import simulation
from nullcline.use.functions import markov_grid

# Boxes along each side, about one to a pixel.
_MOST_SHOWN = 400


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
    """A Markov grid's matrix; with several states, of its most visited boxes."""
    model = markov_grid(fit.record.model)
    kept, ax = np.sort(np.argsort(-model.occupancy)[:_MOST_SHOWN]), axes(ax)
    alone = len(model.states) == 1
    ticks, name = (
        (model.centres[kept, 0], model.states[0]) if alone else (np.arange(len(kept)), "box")
    )
    image = ax.pcolormesh(ticks, ticks, model.matrix[kept][:, kept].toarray(), cmap="Blues")
    ax.figure.colorbar(image, ax=ax, label="chance")
    label(ax, name, f"{name}, {model.lag:g} later")
    return ax
