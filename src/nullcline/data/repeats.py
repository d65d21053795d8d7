"""Runs that are in the data twice."""

import numpy as np

from nullcline.data.dataset import Data

# Runs with fewer different values, as of small counts, can be equal by chance.
_LEAST_VALUES = 6


def repeated_runs(data: Data) -> dict[int, int]:
    """The number of each run that is a copy, with that of the first run that it copies."""
    if len(data.runs) < 2:
        return {}
    # Runs with other labels are other subjects, however alike.
    labels = [] if data.groups is None else [data.groups]
    table = np.column_stack([data.intervals, data.readings, data.inputs, *labels])
    # Copies may be given later times, which rounds their intervals differently.
    table[:, 0] = np.round(table[:, 0] / data.spacing, 4)
    firsts: dict[bytes, slice] = {}
    pairs = [
        (run, firsts.setdefault(table[run].tobytes() + _doses(data, run), run)) for run in data.runs
    ]
    copies = [(run, first) for run, first in pairs if run != first]
    if not copies:
        return {}
    values = np.concatenate([data.measured[run][data.seen[run]] for run in firsts.values()])
    # Subjects with one or two samples after the same doses are often equal, to the digits kept.
    seldom_equal = data.dosing is None and len(np.unique(values)) > 0.9 * len(values)
    return {
        int(data.run[run.start]): int(data.run[first.start])
        for run, first in copies
        if seldom_equal or len(np.unique(data.measured[run][data.seen[run]])) >= _LEAST_VALUES
    }


def _doses(data: Data, run: slice) -> bytes:
    if data.dosing is None:
        return b""
    own = slice(data.dosing.begin[run.start], data.dosing.end[run.start])
    delays = np.round((data.dosing.times[own] - data.times[run.start]) / data.spacing, 4)
    return delays.tobytes() + data.dosing.values[own].tobytes()
