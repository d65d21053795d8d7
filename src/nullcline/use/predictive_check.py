"""A visual predictive check: percentiles of the measurements, and of simulated studies."""

from typing import NamedTuple

import numpy as np

from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.shapes import Float, Int
from nullcline.use.comparison import Comparison

PERCENTILES = (5, 50, 95)
# Bins of time: at most, and the cells that each needs for its percentiles to mean something.
_MOST_BINS, _LEAST_BINNED = 10, 12
# Of a bin: how far its edge may move, to lie in a gap between the times.
_SLACK = 0.4

Cells = Float[np.ndarray, " cells"]
Studies = Float[np.ndarray, "studies cells"]


class Check(NamedTuple):
    """Of one column."""

    # Of each cell, after any correction.
    times: Cells
    observed: Cells
    # The median time of each bin.
    middles: Float[np.ndarray, " bins"]
    percentiles: Float[np.ndarray, "3 bins"]
    # The range that holds each of these in 95% of the simulated studies.
    low: Float[np.ndarray, "3 bins"]
    high: Float[np.ndarray, "3 bins"]


def check_of(found: Comparison, at: int) -> Check:
    """Of that column of a population, corrected if its subjects' `designs_differ`."""
    data, simulated = found.data, found.studies[:, :, at]
    rows = ~np.isnan(data.readings[:, at]) & np.isfinite(found.typical[:, at])
    if not rows.any():
        raise NullclineError(f"There are no measurements of {data.roles.outputs[at]!r} to check.")
    values = np.vstack([data.readings[:, at], simulated])[:, rows]
    if data.censoring:
        limits, sides = (each[:, at] for each in data.censoring)
        ends = limits[sides < 0].max(initial=-np.inf), limits[sides > 0].min(initial=np.inf)
        values = values.clip(*ends)
    times = data.times - data.times[data.run_begin] if begin_apart(data) else data.times
    typical = found.typical[rows, at] if designs_differ(data) else None
    return checked(times[rows], values[0], values[1:], typical)


def designs_differ(data: Data) -> bool:
    """Whether the runs differ in their doses or their inputs."""
    if np.ptp(data.inputs[:, : data.roles.driving], axis=0).any():
        return True
    if not (dosing := data.dosing):
        return False
    doses = np.column_stack([dosing.times, dosing.values])
    ends = zip(dosing.begin[data.first], dosing.end[data.first], strict=True)
    return len({doses[begin:end].tobytes() for begin, end in ends}) > 1


def begin_apart(data: Data) -> bool:
    """Whether the runs begin at such different times, as on a calendar, that each needs its own."""
    return bool(np.ptp(data.times[data.first]) > data.duration / 2)


def checked(times: Cells, observed: Cells, simulated: Studies, typical: Cells | None) -> Check:
    """With the `typical` subject's predictions, each value is first corrected to the median of
    those in its bin: by their ratio, or by their difference if any is negative."""
    bins, values = time_bins(times), np.vstack([observed, simulated])
    members = [bins == each for each in np.unique(bins)]
    if typical is not None:
        usual = np.zeros(len(times))
        for own in members:
            usual[own] = np.median(typical[own])
        if typical.min() < 0:
            values += usual - typical
        else:
            # Before a dose nothing is predicted, and there is nothing to correct.
            known = (typical > 0) & (usual > 0)
            values[:, known] *= usual[known] / typical[known]
    found = np.stack([np.percentile(values[:, own], PERCENTILES, axis=1) for own in members], 2)
    low, high = np.nanpercentile(found[:, 1:], [2.5, 97.5], axis=1)
    middles = np.array([np.median(times[own]) for own in members])
    return Check(times, values[0], middles, found[:, 0], low, high)


def time_bins(times: Cells) -> Int[np.ndarray, " cells"]:
    """Of about equal counts, with edges in the widest gaps, so that no sampling time is split."""
    ordered, count = np.sort(times), int(np.clip(len(times) // _LEAST_BINNED, 1, _MOST_BINS))
    gaps, size, edges = np.diff(ordered), len(times) / count, []
    for place in size * np.arange(1, count):
        distances = np.abs(np.arange(1, len(times)) - place)
        near = np.where(distances <= _SLACK * size, gaps, 0)
        # Where all those are at one time, the nearest gap serves.
        at = near.argmax() if near.any() else np.where(gaps > 0, distances, np.inf).argmin()
        edges.append(ordered[at])
    return np.searchsorted(np.unique(edges), times)
