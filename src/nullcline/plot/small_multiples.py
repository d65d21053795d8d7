"""A panel for each run or subject, with its inputs."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nullcline.numerics import numerics
from nullcline.output.text import printable
from nullcline.pipeline.record import Recorded
from nullcline.plot import marks
from nullcline.plot.canvas import INPUT, shortened
from nullcline.plot.series import draw_runs, extent
from nullcline.shapes import PerRow
from nullcline.use.comparison import Comparison, compare
from nullcline.use.shown_runs import (
    MOST_COLUMNS,
    MOST_INPUTS,
    MOST_PANELLED,
    run_details,
    shown_series,
    varying_inputs,
)

# In inches: the figure's width; the margins beside a panel and at the right; the room for the
# legend, for a title, between the panels of one run, and for the time's ticks and its name.
_WIDTH, _LEFT, _RIGHT = 10.0, 0.85, 0.15
_LEGEND, _TITLE, _BETWEEN, _TICKS, _NAME = 0.3, 0.28, 0.14, 0.25, 0.25
# Runs side by side; an input's height, as a share of a column's; and letters to an inch.
_ACROSS, _INPUT_SHARE, _LETTERS = 4, 0.5, 13
# Runs share an axis unless a typical one would fill less of it than this.
_LEAST_FILLED = 0.25


@numerics()
def panels(
    fit: Recorded,
    columns: str | Sequence[str] | None = None,
    figure: Figure | None = None,
    *,
    log: bool | None = None,
) -> Figure:
    """Up to twelve runs, which span the range of the data, each under its own label: its `columns`
    beside the simulation, and below them the inputs that change. It sets the figure's size."""
    record, found = fit.record, compare(fit.record)
    columns = [columns] if isinstance(columns, str) else columns
    places = [marks.column_place(record, c) for c in columns or record.roles.outputs[:MOST_COLUMNS]]
    runs = sorted(list(found.titles)[:MOST_PANELLED])
    is_one = len(shown_series(record).data.runs) == 1
    inputs = varying_inputs(found.data)[:MOST_INPUTS]
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    grid = _Grid(figure, len(runs), len(places), len(inputs), titled=not is_one)
    for row, at in zip(grid.rows, places, strict=False):
        is_log = marks.spans_decades(record, at) if log is None else log
        extents = [extent(found, [run], at) for run in runs]
        grid.scale_up(row, extents, is_log, record.roles.outputs[at])
        for ax, run in zip(row, runs, strict=True):
            draw_runs(ax, found, [run], at)
    for row, at in zip(grid.rows[len(places) :], inputs, strict=True):
        _draw_inputs(grid, row, found, runs, at)
    times = [marks.clock(record.roles, found.curves.times[found.curves.run == r]) for r in runs]
    grid.scale_across(times, marks.time_name(record.roles))
    if not is_one:
        shown = shown_series(record)
        grid.entitle([[found.titles[run], *run_details(shown, run)] for run in runs])
    grid.legend()
    return figure


def _draw_inputs(
    grid: "_Grid", row: list[Axes], found: Comparison, runs: list[int], at: int
) -> None:
    roles, each_run = found.data.roles, [found.data.take(found.data.run == run) for run in runs]
    extents = [(data.inputs[:, at], np.zeros(0)) for data in each_run]
    grid.scale_up(row, extents, False, roles.inputs[at])
    for ax, data in zip(row, each_run, strict=True):
        style = "steps-post" if roles.holds[at] == "step" else "default"
        times = marks.clock(roles, data.times)
        ax.plot(times, data.inputs[:, at], color=INPUT, lw=1.1, drawstyle=style, label="input")


class _Grid:
    """Axes at fixed places: a layout engine would take longer than all the drawing."""

    def __init__(self, figure: Figure, runs: int, columns: int, inputs: int, titled: bool) -> None:
        self.figure, self.runs = figure, runs
        self.across = min(runs, 3 if runs in (5, 6, 9) else _ACROSS)
        if runs == 4 and columns + inputs == 1:
            self.across = 2
        self.width = (_WIDTH - _RIGHT) / self.across - (_LEFT if self.across < 3 else 0.62)
        pitch = (_WIDTH - _RIGHT - _LEFT - self.width) / max(self.across - 1, 1)
        height = max(min(0.75 * self.width, 3.0 / columns**0.6), 1.0)
        blocks = -(-runs // self.across)
        height = min(height, 2.0) if blocks > 1 else height
        heights = np.array([height] * columns + [_INPUT_SHARE * min(height, 2)] * inputs)
        bottoms = (_TITLE if titled else 0) + np.cumsum(heights + _BETWEEN) - _BETWEEN
        block = bottoms[-1] + _TICKS
        total = _LEGEND + blocks * block + _NAME
        figure.set_layout_engine("none")
        figure.set_size_inches(_WIDTH, total)
        # For each column and each input, the axes of every run.
        self.rows: list[list[Axes]] = [[] for _ in heights]
        for run in range(runs):
            down, along = divmod(run, self.across)
            for row, bottom, tall in zip(self.rows, bottoms, heights, strict=True):
                x, y = _LEFT + along * pitch, total - _LEGEND - down * block - bottom
                box = x / _WIDTH, y / total, self.width / _WIDTH, tall / total
                row.append(ax := figure.add_axes(box))
                ax.tick_params(labelsize="small", labelbottom=row is self.rows[-1])
                ax.spines[["top", "right"]].set_visible(False)

    def scale_up(
        self, row: list[Axes], extents: list[tuple[PerRow, PerRow]], log: bool, name: str
    ) -> None:
        """From each run's measured and modelled values."""
        measured, modelled = map(np.concatenate, zip(*extents, strict=True))
        whole = marks.limits(measured, modelled, log)
        # A run of a few readings says too little of what is a runaway.
        own = [marks.limits(np.r_[a, b.clip(*whole)], a, log) for a, b in extents]
        shared = log or _fill(own, whole)
        height = row[0].bbox.height / self.figure.dpi
        for run, (ax, ends) in enumerate(zip(row, own, strict=True)):
            marks.scale(ax, "y", whole if shared else ends, log, int(2.5 + 2.5 * height))
            if run % self.across == 0:
                ax.set_ylabel(_folded(name, height + _BETWEEN), parse_math=False)
                ax.yaxis.set_label_coords(-0.5 / self.width, 0.5)
            elif shared:
                ax.tick_params(labelleft=False)

    def scale_across(self, times: list[PerRow], name: str) -> None:
        """From each run's times."""
        every = np.concatenate(times)
        whole, own = _span(every), [_span(each) for each in times]
        for run, ends in enumerate([whole] * self.runs if _fill(own, whole) else own):
            for row in self.rows:
                marks.scale(row[run], "x", ends, False, int(4.5 + self.width))
        for ax in self.rows[-1][(self.runs - 1) // self.across * self.across :]:
            ax.set_xlabel(shortened(name, _LETTERS * (self.width + 0.3)), parse_math=False)

    def entitle(self, titles: list[list[str]]) -> None:
        """Each run, with as many parts of its title as there is room for."""
        room = 1.25 * _LETTERS * self.width
        for ax, (text, *others) in zip(self.rows[0], titles, strict=True):
            for part in others:
                text += f", {part}" if len(text + part) + 2 <= room else ""
            text = shortened(text, room)
            ax.set_title(text, {"fontsize": "small"}, "left", 3, y=1, parse_math=False)

    def legend(self) -> None:
        """One for all the panels."""
        found: dict[str, Artist] = {}
        for ax in self.figure.axes:
            handles, names = ax.get_legend_handles_labels()
            found |= dict(zip(names, handles, strict=True))
        place = _LEFT / _WIDTH, 1
        shown = self.figure.legend(
            list(found.values()),
            list(found),
            loc="upper left",
            bbox_to_anchor=place,
            borderaxespad=0,
            ncols=len(found),
            frameon=False,
            fontsize="small",
            columnspacing=1.2,
            handletextpad=0.4,
        )
        for text in shown.get_texts():
            text.set_parse_math(False)


def _span(times: PerRow) -> tuple[float, float]:
    margin = 0.03 * np.ptp(times) or 1.0
    return times.min() - margin, times.max() + margin


def _fill(own: list[tuple[float, float]], whole: tuple[float, float]) -> bool:
    """Whether a typical run would still be seen on the axis of all."""
    return bool(np.median(np.diff(own)) >= _LEAST_FILLED * (whole[1] - whole[0]))


def _folded(text: str, inches: float) -> str:
    """On two lines at most."""
    first, *rest = textwrap.wrap(printable(text), int(_LETTERS * inches)) or [""]
    return f"{first}\n{shortened(' '.join(rest), _LETTERS * inches)}".rstrip()
