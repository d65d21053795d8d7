"""Pictures of a population."""

import numpy as np
from matplotlib.axes import Axes

from nullcline.numerics import numerics
from nullcline.pipeline.record import Recorded
from nullcline.plot import marks
from nullcline.plot.canvas import HELD, MODEL, axes, label, legend, shortened
from nullcline.use.comparison import compare
from nullcline.use.predictive_check import begin_apart, check_of, designs_differ

# Of a name, for which the axis has room.
_LETTERS = 20


@numerics()
def predictive_check(
    fit: Recorded, column: str | None = None, ax: Axes | None = None, *, log: bool | None = None
) -> Axes:
    """The 5th, 50th and 95th percentiles of the measurements over time, on their 95% ranges in
    simulated studies. Where doses or covariates differ, the values are prediction-corrected."""
    record, found, roles = fit.record, compare(fit.record), fit.record.roles
    check, ax = check_of(found, at := marks.column_place(record, column)), axes(ax)
    log = marks.spans_decades(record, at) if log is None else log
    ends = marks.limits(check.observed, np.r_[check.low.ravel(), check.high.ravel()], log)
    marks.scale(ax, "y", ends, log)
    times, middles = (marks.clock(roles, each) for each in (check.times, check.middles))
    size = marks.dot_size(len(times)) * 0.8
    ax.plot(times, check.observed.clip(*ends), ".", color="0.55", markersize=size, label="data")
    for index, name in enumerate(("5th and 95th", "median", None)):
        colour, line = (HELD, "-") if name == "median" else (MODEL, "--")
        band = check.low[index].clip(*ends), check.high[index].clip(*ends)
        if len(middles) > 1:
            ax.fill_between(middles, *band, color=colour, alpha=0.22, lw=0)
        else:
            ax.vlines(middles, *band, color=colour, alpha=0.22, lw=30)
        ax.plot(middles, check.percentiles[index], line, marker=".", color=colour, label=name)
    since = ", from each run's first row" if begin_apart(found.data) else ""
    corrected = "prediction-corrected " if designs_differ(found.data) else ""
    label(ax, marks.time_name(roles) + since, corrected + shortened(roles.outputs[at], _LETTERS))
    legend(ax)
    return ax
