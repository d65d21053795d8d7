"""A learned energy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from nullcline.models.domain import REACH, grid, plane
from nullcline.models.hamiltonian import HamiltonianNetwork
from nullcline.plot.canvas import axes, label, scatter_data

if TYPE_CHECKING:
    from nullcline.api import Fit

_SIDE = 121


def energy(fit: "Fit", states: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """A Hamiltonian's H or a stable model's V, over two states; by default, H over the first q and
    p.

    The other states and the inputs are held at the middle of their range.
    """
    model, domain = fit.model, fit.model.domain
    assert domain is not None
    sides, name = plane(domain.names, states), "V"
    if isinstance(model, HamiltonianNetwork):
        sides, name = sides if states else [model.positions[0], model.momenta[0]], "H"
    margin = REACH * (domain.high - domain.low)
    shown = grid((domain.low - margin)[sides], (domain.high + margin)[sides], _SIDE)
    points = np.tile((domain.low + domain.high) / 2, (len(shown), 1))
    points[:, sides] = shown
    heights = fit.energy(pd.DataFrame(points, columns=list(domain.names))).to_numpy()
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
