"""The runs in state space."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from nullcline.models.domain import REACH, grid, plane
from nullcline.pipeline.record import Recorded
from nullcline.plot.canvas import SUPPORTED, axes, label, legend, scatter_data
from nullcline.use import tables
from nullcline.use.latents import in_model_columns

# Grid points along each side, enough for a smooth edge.
_SIDE = 161


def coverage(fit: Recorded, states: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Where the data support the model. With more than two states, this is the region's shadow."""
    sides = plane(fit.record.domain.names, states)
    domain, ax = fit.record.domain.shadow(sides), axes(ax)
    margin = 2 * REACH * (domain.high - domain.low)
    points = grid(domain.low - margin, domain.high + margin, _SIDE)
    distance = domain.distance(points)
    if len(sides) == 1:
        ax.fill_between(points[:, 0], -1, 1, where=(distance <= REACH).tolist(), color=SUPPORTED)
        ax.set(yticks=[], ylim=(-1, 1))
    else:
        mesh = (each.reshape(_SIDE, _SIDE) for each in (*points.T, distance))
        ax.contourf(*mesh, levels=[-1, REACH], colors=[SUPPORTED])
    ax.fill([], [], color=SUPPORTED, label="supported")
    scatter_data(ax, fit, sides)
    label(ax, *(*domain.names, "")[:2])
    legend(ax)
    return ax


def conjugates(fit: Recorded, states: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Each run as measured, and as the conjugate method transformed it."""
    names, shown = fit.record.model.outputs, fit.record.shown
    images = tables.conjugates(fit.record)[list(names)].to_numpy()
    assert shown is not None
    sides, data, ax = plane(names, states), in_model_columns(fit.record, shown.data), axes(ax)
    before, after = (
        np.column_stack([data.times, values[:, sides]])[:, -2:]
        for values in (data.measured, images[data.rows])
    )
    for index, run in enumerate(data.runs):
        first = index == 0
        ax.plot(
            *before[run].T,
            ".-",
            color="0.75",
            markersize=3,
            lw=0.7,
            label="measured" if first else None,
        )
        ax.plot(
            *after[run].T,
            ".-",
            color=f"C{index}",
            lw=1,
            zorder=3,
            label="transformed" if first else None,
        )
    label(ax, *[data.roles.time or "t", *(names[side] for side in sides)][-2:])
    legend(ax)
    return ax
