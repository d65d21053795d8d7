"""A learned energy."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from nullcline.models.domain import REACH, grid, plane
from nullcline.models.hamiltonian import HamiltonianNetwork
from nullcline.numerics import numerics
from nullcline.pipeline.record import Recorded
from nullcline.plot.canvas import axes, label, scatter_data
from nullcline.use import functions

# Grid points along each side, enough for smooth contours.
_SIDE = 121


def energy(fit: Recorded, states: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """A Hamiltonian's H or a stable model's V over two states, by default H's first q and p.

    The other states and the inputs are held at the middle of their range.
    """
    model, domain = fit.record.model, fit.record.domain
    sides, name = plane(domain.names, states), "V"
    if isinstance(model, HamiltonianNetwork):
        sides, name = sides if states else [model.positions[0], model.momenta[0]], "H"
    margin = REACH * (domain.high - domain.low)
    shown = grid((domain.low - margin)[sides], (domain.high + margin)[sides], _SIDE)
    points = np.tile((domain.low + domain.high) / 2, (len(shown), 1))
    points[:, sides] = shown
    with numerics():
        heights = functions.energy(model, points)
    ax = axes(ax)
    if len(sides) == 1:
        ax.plot(shown[:, 0], heights)
    else:
        mesh = [each.reshape(_SIDE, _SIDE) for each in (*shown.T, heights)]
        ax.figure.colorbar(
            ax.contourf(*mesh, levels=14, cmap="Blues", alpha=0.7), ax=ax, label=name
        )
        ax.contour(*mesh, levels=14, colors="white", linewidths=0.5, linestyles="solid")
    if len(sides) == len(model.states):
        scatter_data(ax, fit, sides)
    label(ax, *[*(domain.names[side] for side in sides), name][:2])
    return ax
