"""Blank rows between the measured ones, on which a simulation is a smooth curve."""

from dataclasses import replace

import numpy as np

from nullcline.data.dataset import Data

# Parts of each interval of a sparse run. Samples crowd where things change fast, so this matters
# where the interval is short.
_LEAST_PARTS = 4


def refined(data: Data, points: int) -> Data:
    """With rows added, so that none is further from the next than its run's span over `points`."""
    lengths = np.array([run.stop - run.start for run in data.runs])
    spans = np.repeat([np.ptp(data.times[run]) for run in data.runs], lengths)
    least = np.repeat(np.minimum(-(-points // lengths), _LEAST_PARTS), lengths)
    parts = np.maximum(np.ceil(points * data.intervals / np.where(spans > 0, spans, 1)), least)
    parts = np.where(data.intervals > 0, parts, 1).astype(int)
    later = np.repeat(np.arange(len(data)), parts)
    # The share of its interval that is still to come at each new row.
    left = (np.cumsum(parts)[later] - 1 - np.arange(len(later))) / parts[later]
    added, fine = left > 0, data.take(later)
    begin, end = (each[later] for each in data.input_ends)
    return replace(
        fine.blank(added),
        times=fine.times - left * data.intervals[later],
        inputs=np.where(added[:, None], end + left[:, None] * (begin - end), fine.inputs),
        rows=np.where(added, -1, fine.rows),
    )
