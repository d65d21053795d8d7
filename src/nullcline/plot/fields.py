"""A field over time and space."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from nullcline.arguments import check_choice, check_count
from nullcline.errors import NullclineError
from nullcline.models.domain import Domain, grid
from nullcline.numerics import numerics
from nullcline.output.text import printable
from nullcline.pipeline.predictors.field import FieldPredictor, field_predictor
from nullcline.pipeline.record import Record, Recorded
from nullcline.plot.canvas import axes, label, legend
from nullcline.shapes import Float, PerRow, Sites

# Pixels along each side of a heat map.
_SIDE = 256
# Of the time span: measurements this near a slice are drawn with it, up to so many.
_NEAR, _MOST_NEAR = 0.004, 300
# So many points that agree to this share of a side lie on a line of a grid.
_LINE, _ROUNDING = 10, 1e-9


def field(
    fit: Recorded, name: str | None = None, t: float | None = None, ax: Axes | None = None
) -> Axes:
    """A heat map of one field. With two space coordinates, it is at time `t`, or the last."""
    predictor = field_predictor(fit.record)
    at, (points, sides) = _place(predictor, name), _plane(fit.record.domain, t)
    values, title = _values(predictor, points)[:, at], predictor.columns[at]
    return _heat_map(fit.record.domain, axes(ax), sides, values, title, centred=False)


def residual(
    fit: Recorded, equation: int = 1, t: float | None = None, ax: Axes | None = None
) -> Axes:
    """The left side of an equation less its right, on the same plane."""
    predictor = field_predictor(fit.record)
    check_count("equation", equation, 1, len(predictor.model.system.equations))
    points, sides = _plane(fit.record.domain, t)
    predictor.warn_outside(points)
    with numerics():
        values = predictor.residuals(points)[:, equation - 1]
    return _heat_map(fit.record.domain, axes(ax), sides, values, "residual", centred=True)


def slices(
    fit: Recorded,
    times: Sequence[float] | None = None,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One field along the first space coordinate, at a few times, with the data there.

    A second space coordinate is held at its middle, or at the grid's line nearest to that.
    """
    predictor, domain, shown = field_predictor(fit.record), fit.record.domain, fit.record.shown
    model, at, ax = predictor.model, _place(predictor, name), axes(ax)
    along, name = int(model.system.timed), predictor.columns[at]
    points = np.tile(model.middle, (4 * _SIDE, 1))
    points[:, along] = np.linspace(domain.low[along], domain.high[along], len(points))
    if shown and points.shape[1] > along + 1:
        points[:, -1] = _nearest_line(shown.data.inputs[:, -1], model.middle[-1])
    for index, time in enumerate(_times(fit.record, times) if along else [0.0]):
        points[:, :along], colour = time, f"C{index}"
        values = _values(predictor, points)[:, at]
        ax.plot(points[:, along], values, color=colour, label=f"t = {time:.3g}" if along else "fit")
        if shown and name in shown.data.roles.outputs:
            gaps = np.abs(shown.data.inputs - points[0]) / (2 * model.half)
            across = np.delete(gaps, along, axis=1).max(axis=1, initial=0)
            # Of a grid, only the line itself: those beside it would blur a front.
            is_line = np.sum(across <= _ROUNDING) >= _LINE
            near = shown.data.take(across <= (_ROUNDING if is_line else _NEAR))
            near = near.take(slice(None, None, len(near) // _MOST_NEAR + 1))
            measured = near.measured[:, near.roles.outputs.index(name)]
            ax.plot(near.inputs[:, along], measured, "o", color=colour, markersize=3, alpha=0.6)
    # Many leading zeros would run the ticks' labels together.
    ax.ticklabel_format(axis="x", scilimits=(-3, 5))
    label(ax, domain.names[along], name)
    legend(ax)
    return ax


def _nearest_line(places: Float[np.ndarray, " rows"], middle: float) -> float:
    """The grid's line nearest to the middle; or the middle, if the points are scattered."""
    nearest = places[np.abs(places - middle).argmin()] if len(places) else middle
    return nearest if np.sum(places == nearest) >= _LINE else middle


def _values(predictor: FieldPredictor, points: Sites) -> Float[np.ndarray, "sites fields"]:
    predictor.warn_outside(points)
    with numerics():
        return predictor.values(points)


def _place(predictor: FieldPredictor, name: str | None) -> int:
    """Of a field, by its own name or its column's; by default, the first."""
    both = predictor.model.states, predictor.columns
    known = {each: at for names in both for at, each in enumerate(names)}
    check_choice("name", name or predictor.columns[0], tuple(known))
    return known[name or predictor.columns[0]]


def _times(record: Record, asked: Sequence[float] | None) -> Float[np.ndarray, " times"]:
    """By default the ends and the middle, or the measured times nearest to those."""
    if asked is not None:
        return np.atleast_1d(np.asarray(asked, dtype=float))
    times = np.linspace(record.domain.low[0], record.domain.high[0], 3)
    if record.shown is None or not len(record.shown.data):
        return times
    measured = record.shown.data.inputs[:, :1]
    nearest = measured[np.nan_to_num(np.abs(measured - times), nan=np.inf).argmin(axis=0), 0]
    return np.where(np.abs(nearest - times) < 0.1 * np.ptp(times), nearest, times)


def _plane(domain: Domain, t: float | None) -> tuple[Sites, list[int]]:
    if len(domain.names) < 2:
        raise NullclineError("This field has one coordinate, so it has no heat map. Use slices.")
    sides = list(range(len(domain.names)))[-2:]
    points = np.tile(domain.high if t is None else np.r_[t, domain.high[1:]], (_SIDE**2, 1))
    points[:, sides] = grid(domain.low[sides], domain.high[sides], _SIDE)
    return points, sides


def _heat_map(
    domain: Domain, ax: Axes, sides: list[int], values: PerRow, name: str, centred: bool
) -> Axes:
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
