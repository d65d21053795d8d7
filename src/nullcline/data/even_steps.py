"""Times that lie a whole number of steps apart, as a flow map needs."""

import numpy as np

from nullcline.data.dataset import Data

# In steps: the tolerance for rounded or jittered times, and for the rounding of the step itself.
_JITTER = 0.02
_DRIFT = 2e-4
# Intervals up to this multiple of the shortest are the same step, with jitter.
_SAME = 1.1


def common_step(data: Data) -> float:
    """The step of which all intervals are multiples: the shortest, refined over whole runs."""
    intervals = data.intervals[data.intervals > 0]
    shortest = np.mean(intervals[intervals < _SAME * intervals.min()])
    return float(f"{intervals.sum() / np.round(intervals / shortest).sum():.12g}")


def first_off_grid(data: Data, step: float) -> int | None:
    """The first row that is not a whole number of steps into its run, or None."""
    steps = (data.times - data.times[data.run_begin]) / step
    counts = np.round(data.intervals / step)
    off = np.abs(data.intervals / step - counts) > 2 * _JITTER + _DRIFT * counts
    off |= np.abs(steps - np.round(steps)) > _JITTER + _DRIFT * steps
    off |= (counts == 0) & (data.intervals > 0)
    return int(off.argmax()) if off.any() else None
