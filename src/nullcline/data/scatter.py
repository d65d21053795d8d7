"""How much a column scatters from row to row, with no model of it."""

import numpy as np

from nullcline.shapes import PerRow, RowIndices

# The median of |e| for a standard normal e.
_MEDIAN_SIZE = 0.6745
# Values in a running median: enough to be steady, and few enough to follow noise that changes.
_WINDOW = 31
# Windows that are held at once, which bounds memory.
_BATCH = 10_000


def departures(times: PerRow, values: PerRow, run: RowIndices) -> PerRow:
    """Each value less the line through its two nearest neighbours in the run, scaled to have the
    noise's own standard deviation. NaN in a run of under three values. Times must differ."""
    rows = np.arange(len(values))
    begin, end = np.searchsorted(run, run), np.searchsorted(run, run, side="right") - 1
    before = np.where(rows == begin, rows + 2, rows - 1).clip(begin, end)
    after = np.where(rows == end, rows - 2, rows + 1).clip(begin, end)
    with np.errstate(all="ignore"):
        share = (times - times[before]) / (times[after] - times[before])
        line = values[before] + share * (values[after] - values[before])
        found = (values - line) / np.sqrt(1 + share**2 + (1 - share) ** 2)
    return np.where(end - begin >= 2, found, np.nan)


def robust_deviation(errors: PerRow) -> float:
    """The standard deviation of errors about zero, by their median size; 0 if there are none."""
    sizes = np.abs(errors[~np.isnan(errors)])
    return float(np.median(sizes)) / _MEDIAN_SIZE if len(sizes) else 0.0


def running_deviation(errors: PerRow, places: RowIndices) -> PerRow:
    """The same at each of these places, from the errors around it."""
    padded = np.pad(errors, _WINDOW // 2, constant_values=np.nan)
    medians = np.empty(len(places))
    for begin in range(0, len(places), _BATCH):
        # A NaN is sorted last.
        sizes = np.sort(np.abs(padded[places[begin : begin + _BATCH, None] + np.arange(_WINDOW)]))
        rows, counts = np.arange(len(sizes)), np.isfinite(sizes).sum(axis=1)
        middle = sizes[rows, (counts - 1) // 2] + sizes[rows, counts // 2]
        medians[begin : begin + _BATCH] = middle / 2
    return np.nan_to_num(medians, posinf=0) / _MEDIAN_SIZE


def resolution(values: PerRow) -> float:
    """The step of a sensor whose readings repeat, as the usual gap between them; otherwise 0."""
    levels = np.unique(values)
    gaps = np.diff(levels)
    if len(gaps) < 2:
        return float(gaps.sum())
    smallest = gaps[gaps < 1.5 * gaps.min()]
    multiples = gaps / np.median(smallest)
    # Of values that are not rounded, a third of the gaps are this near a whole multiple by chance.
    whole = np.abs(multiples - np.round(multiples)) < 0.15
    return float(np.median(smallest)) if len(smallest) > 1 and whole.mean() > 0.8 else 0.0
