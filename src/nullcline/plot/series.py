"""The data and the model over time, and how the fit came about."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nullcline.arguments import check_choice
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.numerics import numerics
from nullcline.output.text import printable
from nullcline.pipeline.record import Recorded
from nullcline.plot.canvas import DATA, HELD, MODEL, WILD, axes, label, legend
from nullcline.shapes import PerRow, RowMask
from nullcline.use import functions
from nullcline.use.comparison import Comparison, compare
from nullcline.use.latents import autoencoder_of

# As many as stay legible side by side.
_FRAMES = 8


def simulation(fit: Recorded, column: str | None = None, ax: Axes | None = None) -> Axes:
    """One column of a few runs, beside the simulation and its 95% band for a new measurement."""
    found, at, ax = *_compared(fit, column), axes(ax)
    times, begins = _times(fit, found), np.flatnonzero(found.restarts)
    for begin, end in zip(begins, [*begins[1:], len(times)], strict=True):
        rows, first = slice(begin, end), bool(begin == 0)
        ends = found.low[rows, at], found.high[rows, at]
        ax.fill_between(
            times[rows], *ends, color=MODEL, alpha=0.2, lw=0, label="95% band" if first else None
        )
        ax.plot(
            times[rows],
            found.values[rows, at],
            color=MODEL,
            lw=1.2,
            zorder=3,
            label="model" if first else None,
        )
    measured = found.data.measured[:, at]
    _dots(ax, times, measured, found.held)
    if np.isfinite(measured).any() and (reach := np.nanmax(measured) - np.nanmin(measured)):
        # A simulation that runs away must not flatten the data.
        limits = np.clip(ax.get_ylim(), np.nanmin(measured) - reach, np.nanmax(measured) + reach)
        ax.set_ylim(*limits)
    _limits(ax, times, found.data, at)
    _outliers(ax, times, found.outliers[:, at])
    label(ax, _time_name(fit), fit.record.roles.outputs[at])
    legend(ax)
    return ax


def errors(fit: Recorded, column: str | None = None, ax: Axes | None = None) -> Axes:
    """The same measurements less the simulation; for a random model, less each step's forecast."""
    found, at, ax = *_compared(fit, column), axes(ax)
    ax.axhline(0, color=MODEL, lw=1)
    _dots(ax, _times(fit, found), found.errors[:, at], found.held)
    _outliers(ax, _times(fit, found), found.outliers[:, at] - np.nan_to_num(found.values[:, at]))
    label(ax, _time_name(fit), f"error in {fit.record.roles.outputs[at]}")
    legend(ax)
    return ax


def candidates(fit: Recorded, ax: Axes | None = None) -> Axes:
    """The held-out error of each model that was compared."""
    rivals = fit.record.rivals
    if not rivals:
        raise NullclineError("This fit compared no candidates.")
    shares, ax = np.clip([each.error for each in rivals], 1e-9, 10), axes(ax)
    colours = [
        MODEL if fit.record.title.split(", in the")[0] == each.name else "0.7" for each in rivals
    ]
    bars = ax.barh(range(len(rivals)), 100 * shares, 0.4, color=colours)
    ax.bar_label(bars, [f"{100 * s:.3g}%" if s < 10 else "diverged" for s in shares], padding=3)
    for at, each in enumerate(rivals):
        ax.text(0.01, at - 0.25, each.name, transform=ax.get_yaxis_transform())
    ax.set(yticks=[], ylim=(len(rivals) - 0.5, -0.7), xlim=(0, 120 * shares.max()))
    label(ax, "held-out error, % of the spread", "")
    return ax


def training(fit: Recorded, ax: Axes | None = None) -> Axes:
    """The course of the chosen model's fit."""
    history = fit.record.history
    if not history:
        raise NullclineError("This fit has no record of its training.")
    ax = axes(ax)
    ax.plot(np.arange(1, len(history.values) + 1), history.values, ".-", color=MODEL)
    if min(history.values) > 0 and max(history.values) > 10 * min(history.values):
        ax.set_yscale("log")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    label(ax, history.unit, history.measure)
    return ax


def learned_term(fit: Recorded, index: int = 0, ax: Axes | None = None) -> Axes:
    """A `net(...)` of typed equations over its first argument, a line for each value of others."""
    table, ax = functions.learned_term(fit.record, index, points=41), axes(ax)
    values = table.to_numpy().reshape(table.iloc[:, 0].nunique(), -1, table.shape[1])
    lines = values[:, np.unique(np.linspace(0, values.shape[1] - 1, 5).astype(int))]
    ax.plot(lines[:, :, 0], lines[:, :, -1], color=MODEL)
    label(ax, table.columns[0], table.columns[-1])
    return ax


def frames(fit: Recorded, ax: Axes | None = None) -> Axes:
    """For video: a run's frames as the autoencoder keeps them, above the simulated ones."""
    codec, (found, _), ax = autoencoder_of(fit.record), _compared(fit, None), axes(ax)
    rows = np.linspace(0, found.data.runs[0].stop - 1, _FRAMES).astype(int)
    with numerics():
        strips = [
            np.hstack(list(codec.decode(np.nan_to_num(each[rows])).reshape(-1, *codec.frame_shape)))
            for each in (found.data.measured, found.values)
        ]
    image, (height, width) = np.vstack(strips), codec.frame_shape[:2]
    ax.imshow(image.reshape(*image.shape[:2], -1).mean(axis=2), cmap="gray")
    ax.set_xticks(width * (np.arange(_FRAMES) + 0.5), [f"{t:.3g}" for t in found.data.times[rows]])
    ax.set_yticks([height / 2, 1.5 * height], ["seen", "model"])
    label(ax, "t", "")
    return ax


def _compared(fit: Recorded, column: str | None) -> tuple[Comparison, int]:
    outputs = fit.record.roles.outputs
    with numerics():
        found = compare(fit.record)
    check_choice("column", column or outputs[0], outputs)
    return found, outputs.index(column or outputs[0])


def _times(fit: Recorded, found: Comparison) -> PerRow:
    return -found.data.times if fit.record.roles.backward else found.data.times


def _time_name(fit: Recorded) -> str:
    roles = fit.record.roles
    return printable(roles.time or "t") + (f", in {roles.unit}" if roles.unit else "")


def _limits(ax: Axes, times: PerRow, data: Data, column: int) -> None:
    """Censored cells, as arrowheads that point to where the value lies."""
    for side, marker, name in ((1, "^", "at least"), (-1, "v", "at most")):
        if data.censoring and (rows := data.censoring.sides[:, column] == side).any():
            limits = data.censoring.limits[rows, column]
            ax.plot(times[rows], limits, marker, color=DATA, markersize=3, mew=0, label=name)


def _outliers(ax: Axes, times: PerRow, values: PerRow) -> None:
    """One that would flatten the picture is drawn on its edge."""
    if (rows := ~np.isnan(values)).any():
        ax.set_ylim(limits := ax.get_ylim())
        style: dict[str, Any] = {"color": WILD, "fillstyle": "none", "clip_on": False, "zorder": 4}
        ax.plot(times[rows], values[rows].clip(*limits), "o", **style, label="set aside")


def _dots(ax: Axes, times: PerRow, values: PerRow, held: RowMask) -> None:
    size = 5 if len(times) < 200 else 2
    if not held.all():
        ax.plot(times[~held], values[~held], ".", color=DATA, markersize=size, label="data")
    if held.any():
        ax.plot(
            times[held],
            values[held],
            "x",
            color=HELD,
            markersize=size,
            mew=size / 4,
            label="held out",
        )
