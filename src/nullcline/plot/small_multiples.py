"""A panel for each run or subject, with its inputs."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nullcline.numerics import numerics
from nullcline.output.text import printable
from nullcline.pipeline.record import Record, Recorded
from nullcline.plot import marks
from nullcline.plot.canvas import INPUT, label
from nullcline.plot.series import draw_runs, extent
from nullcline.shapes import PerRow
from nullcline.use.comparison import Comparison, compare
from nullcline.use.shown_runs import MOST_COLUMNS, MOST_INPUTS, shown_series, varying_inputs

# In inches: the figure's width; the margins beside a panel and at the right; the room for the
# legend, for a title, between the panels of one run, and for the time's ticks and its name.
_WIDTH, _LEFT, _RIGHT = 10.0, 0.8, 0.15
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
    names = (
        [columns] if isinstance(columns, str) else columns or record.roles.outputs[:MOST_COLUMNS]
    )
    places, runs = [marks.column_place(record, name) for name in names], sorted(found.titles)
    inputs = varying_inputs(found.data)[:MOST_INPUTS]
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    grid = _Grid(figure, len(runs), len(places), len(inputs))
    for row, at in zip(grid.rows, places, strict=False):
        is_log = marks.spans_decades(record, at) if log is None else log
        grid.scale_up(
            row, [extent(found, [run], at) for run in runs], is_log, names[places.index(at)]
        )
        for ax, run in zip(row, runs, strict=True):
            draw_runs(ax, found, [run], at)
    for row, at in zip(grid.rows[len(places) :], inputs, strict=True):
        _draw_inputs(grid, row, found, runs, at)
    times = [marks.clock(record.roles, found.curves.times[found.curves.run == r]) for r in runs]
    grid.scale_across(times, marks.time_name(record.roles))
    if len(shown_series(record).data.runs) > 1:
        grid.entitle([_title(record, found, run) for run in runs])
    grid.legend()
    return figure


def _draw_inputs(
    grid: "_Grid", row: list[Axes], found: Comparison, runs: list[int], at: int
) -> None:
    roles, each_run = found.data.roles, [found.data.take(found.data.run == run) for run in runs]
    extents = [(data.inputs[:, at], np.zeros(0)) for data in each_run]
    grid.scale_up(row, extents, False, roles.inputs[at], ticks=3)
    for ax, data in zip(row, each_run, strict=True):
        style = "steps-post" if roles.hold == "step" else "default"
        times = marks.clock(roles, data.times)
        ax.plot(times, data.inputs[:, at], color=INPUT, lw=1.1, drawstyle=style, label="input")


def _title(record: Record, found: Comparison, run: int) -> str:
    """With the inputs that tell it from other runs, such as a dose or a weight."""
    data, varying = found.data, varying_inputs(found.data)
    first = data.inputs[data.run == run][0]
    own = [
        f"{name} {first[at]:.4g}"
        for at, name in enumerate(data.roles.inputs[: data.roles.driving])
        if at not in varying and np.ptp(data.inputs[:, at]) > 0
    ]
    return ", ".join([found.titles[run], *own])


class _Grid:
    """Axes at fixed places: a layout engine would take longer than all the drawing."""

    def __init__(self, figure: Figure, runs: int, columns: int, inputs: int) -> None:
        self.figure, self.runs = figure, runs
        self.across = min(runs, 3 if runs in (5, 6, 9) else _ACROSS)
        self.width = (_WIDTH - _RIGHT) / self.across - (_LEFT if self.across < 3 else 0.6)
        pitch = (_WIDTH - _RIGHT - _LEFT - self.width) / max(self.across - 1, 1)
        height = max(min(0.7 * self.width, 3.0 / columns**0.6), 1.0)
        heights = np.array([height] * columns + [_INPUT_SHARE * min(height, 2)] * inputs)
        bottoms = _TITLE + np.cumsum(heights + _BETWEEN) - _BETWEEN
        block = bottoms[-1] + _TICKS
        total = _LEGEND + -(-runs // self.across) * block + _NAME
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
        self,
        row: list[Axes],
        extents: list[tuple[PerRow, PerRow]],
        log: bool,
        name: str,
        ticks: int = 5,
    ) -> None:
        """From each run's measured and modelled values."""
        measured, modelled = map(np.concatenate, zip(*extents, strict=True))
        whole, own = marks.limits(measured, modelled, log), [marks.limits(*e, log) for e in extents]
        shared = log or _fill(own, whole)
        for run, (ax, ends) in enumerate(zip(row, own, strict=True)):
            marks.scale(ax, "y", whole if shared else ends, log, ticks)
            if run % self.across == 0:
                ax.set_ylabel(
                    _shortened(name, 1.3 * ax.bbox.height / ax.figure.dpi), parse_math=False
                )
                ax.yaxis.set_label_coords(-0.58 / self.width, 0.5)
            elif shared:
                ax.tick_params(labelleft=False)

    def scale_across(self, times: list[PerRow], name: str) -> None:
        """From each run's times."""
        every = np.concatenate(times)
        whole, own = _span(every), [_span(each) for each in times]
        for run, ends in enumerate([whole] * self.runs if _fill(own, whole) else own):
            for row in self.rows:
                marks.scale(row[run], "x", ends, False, int(3 + self.width))
            if (
                run >= self.runs - self.across
                and run // self.across == (self.runs - 1) // self.across
            ):
                ax = self.rows[-1][run]
                label(ax, _shortened(name, self.width), ax.get_ylabel())

    def entitle(self, titles: list[str]) -> None:
        """One for each run."""
        for ax, title in zip(self.rows[0], titles, strict=True):
            text = _shortened(title, 1.15 * self.width)
            ax.set_title(text, {"fontsize": "small"}, "left", 3, y=1, parse_math=False)

    def legend(self) -> None:
        """One for all the panels."""
        found = {}
        for ax in self.figure.axes:
            handles, names = ax.get_legend_handles_labels()
            found |= dict(zip(names, handles, strict=True))
        place = _LEFT / _WIDTH, 1
        self.figure.legend(
            found.values(),
            found.keys(),
            loc="upper left",
            bbox_to_anchor=place,
            borderaxespad=0,
            ncols=len(found),
            frameon=False,
            fontsize="small",
        )


def _span(times: PerRow) -> tuple[float, float]:
    margin = 0.03 * np.ptp(times) or 1.0
    return times.min() - margin, times.max() + margin


def _fill(own: list[tuple[float, float]], whole: tuple[float, float]) -> bool:
    """Whether a typical run would still be seen on the axis of all."""
    return bool(np.median(np.diff(own)) >= _LEAST_FILLED * (whole[1] - whole[0]))


def _shortened(text: str, inches: float) -> str:
    """The middle is left out, since the labels of runs often differ only at their end."""
    text, most = " ".join(printable(text).splitlines()), int(_LETTERS * inches)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) + 1 :]}"
