"""A field over time and space."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from nullcline.arguments import check_choice, check_count
from nullcline.errors import NullclineError
from nullcline.fields.prediction import column_names, field_of
from nullcline.models.domain import Domain, grid
from nullcline.output.text import printable
from nullcline.plot.canvas import axes, label, legend

if TYPE_CHECKING:
    from nullcline.api import Fit

_SIDE = 256
# Of the time span: measurements this near a slice are drawn with it.
_NEAR = 0.004


def field(
    fit: "Fit", name: str | None = None, t: float | None = None, ax: Axes | None = None
) -> Axes:
    """A heat map of one field. With two space coordinates, it is at time `t`, or the last."""
    name, (table, sides) = _column(fit, name), _plane(fit, t)
    return _heat_map(fit, axes(ax), sides, fit.predict(table)[name].to_numpy(), name, centred=False)


def residual(fit: "Fit", equation: int = 1, t: float | None = None, ax: Axes | None = None) -> Axes:
    """The left side of an equation less its right, on the same plane."""
    check_count("equation", equation, 1, len(field_of(fit.record).system.equations))
    table, sides = _plane(fit, t)
    values = fit.residuals(table).iloc[:, equation - 1].to_numpy()
    return _heat_map(fit, axes(ax), sides, values, "residual", centred=True)


def slices(
    fit: "Fit",
    times: Sequence[float] | None = None,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One field along the first space coordinate, at a few times, with the data there.

    A second space coordinate is held at its middle.
    """
    model, name, domain, ax = field_of(fit.record), _column(fit, name), _box(fit), axes(ax)
    along, samples = int(model.system.timed), fit.record.samples
    points = np.tile(model.middle, (4 * _SIDE, 1))
    points[:, along] = np.linspace(domain.low[along], domain.high[along], len(points))
    for index, time in enumerate(_times(fit, times) if along else [0.0]):
        points[:, :along] = time
        values = fit.predict(pd.DataFrame(points, columns=list(domain.names)))[name]
        ax.plot(
            points[:, along], values, color=f"C{index}", label=f"t = {time:.3g}" if along else "fit"
        )
        if samples is not None and name in model.outputs:
            gaps = np.abs(samples[:, : len(model.half)] - points[0]) / (2 * model.half)
            near = samples[np.delete(gaps, along, axis=1).max(axis=1, initial=0) <= _NEAR]
            measured = near[:, len(model.half) + model.outputs.index(name)]
            ax.plot(near[:, along], measured, "o", color=f"C{index}", markersize=3, alpha=0.6)
    label(ax, domain.names[along], name)
    legend(ax)
    return ax


def _box(fit: "Fit") -> Domain:
    domain = field_of(fit.record).domain
    assert domain is not None
    return domain


def _column(fit: "Fit", name: str | None) -> str:
    model = field_of(fit.record)
    columns = column_names(model)
    known = dict(zip([*model.states, *columns], columns * 2, strict=True))
    check_choice("name", name or columns[0], tuple(known))
    return known[name or columns[0]]


def _times(fit: "Fit", asked: Sequence[float] | None) -> np.ndarray:
    """By default the ends and the middle, or the measured times nearest to those."""
    if asked is not None:
        return np.atleast_1d(np.asarray(asked, dtype=float))
    domain, samples = _box(fit), fit.record.samples
    times = np.linspace(domain.low[0], domain.high[0], 3)
    if samples is None or not len(samples):
        return times
    nearest = samples[np.abs(samples[:, :1] - times).argmin(axis=0), 0]
    return np.where(np.abs(nearest - times) < 0.1 * np.ptp(times), nearest, times)


def _plane(fit: "Fit", t: float | None) -> tuple[pd.DataFrame, list[int]]:
    domain = _box(fit)
    if len(domain.names) < 2:
        raise NullclineError("This field has one coordinate, so it has no heat map. Use slices.")
    sides = list(range(len(domain.names)))[-2:]
    points = np.tile(domain.high if t is None else np.r_[t, domain.high[1:]], (_SIDE**2, 1))
    points[:, sides] = grid(domain.low[sides], domain.high[sides], _SIDE)
    return pd.DataFrame(points, columns=list(domain.names)), sides


def _heat_map(
    fit: "Fit", ax: Axes, sides: list[int], values: np.ndarray, name: str, centred: bool
) -> Axes:
    domain = _box(fit)
    across, up = ((domain.low[side], domain.high[side]) for side in sides)
    image = ax.imshow(
        values.reshape(_SIDE, _SIDE).T,
        origin="lower",
        extent=(*across, *up),
        aspect="auto",
        cmap="RdBu_r" if centred else "viridis",
        norm=CenteredNorm() if centred else None,
    )
    ax.figure.colorbar(image, ax=ax).set_label(printable(name), parse_math=False)
    label(ax, *(domain.names[side] for side in sides))
    return ax
