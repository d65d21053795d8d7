"""Runs that are in the data twice."""

import numpy as np

from nullcline.data.dataset import Data

# Runs with fewer different values, as of small counts, can be equal by chance.
_LEAST_VALUES = 6


def repeated_runs(data: Data) -> dict[int, int]:
    """The number of each run that is a copy, with that of the first run that it copies."""
    if len(data.runs) < 2:
        return {}
    table = np.column_stack([data.intervals, data.readings, data.inputs])
    # Copies may be given later times, which rounds their intervals differently.
    table[:, 0] = np.round(table[:, 0] / data.spacing, 4)
    firsts: dict[bytes, slice] = {}
    pairs = [(run, firsts.setdefault(table[run].tobytes(), run)) for run in data.runs]
    copies = [(run, first) for run, first in pairs if run != first]
    if not copies:
        return {}
    values = np.concatenate([data.measured[run][data.seen[run]] for run in firsts.values()])
    seldom_equal = len(np.unique(values)) > 0.9 * len(values)
    return {
        int(data.run[run.start]): int(data.run[first.start])
        for run, first in copies
        if seldom_equal or len(np.unique(data.measured[run][data.seen[run]])) >= _LEAST_VALUES
    }
