"""The rows from which a generator can learn."""

from collections.abc import Iterator

import numpy as np

from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.pipeline.sampling import in_blocks

# More rows would only slow the filter: the batches of a training hold few times as many.
_MOST_ROWS = 100_000
# In usual intervals. The sub-steps would not resolve a longer one, so a window ends there.
_LONGEST = 4
# Pairs of successive whole rows. From fewer, a critic learns nothing.
_LEAST_INTERVALS = 20


def training_rows(data: Data) -> Data:
    """As many as are worth their time; or a refusal, if too few of them are whole."""
    data = in_blocks(data, _MOST_ROWS)
    whole = whole_rows(data)
    if not len(whole) or np.count_nonzero(whole.intervals) < _LEAST_INTERVALS:
        raise NullclineError(
            f"The gan method needs {_LEAST_INTERVALS} pairs of successive rows, besides those held "
            "out, that measure every state. Add such rows, or use filter."
        )
    return data


def whole_rows(data: Data) -> Data:
    """Those that measure every state, in runs that a window can cross."""
    whole = np.asarray(data.seen.all(axis=1))
    # Skipping a row would lose its inputs; and a censored row is not missing by chance.
    lost = ~whole & (data.has_hold | data.censored.any(axis=1))
    data = data.cut(lost | np.roll(lost, 1)).take(whole)
    if not len(data):
        return data
    return data.cut((data.intervals == 0) | (data.intervals > _LONGEST * data.spacing))


def unused_rows(data: Data) -> Iterator[str]:
    """A note of the measurements that no window holds, if there are any."""
    whole = whole_rows(data)
    used = np.count_nonzero(~whole.first | ~np.roll(whole.first, -1))
    if count := np.count_nonzero(data.seen.any(axis=1)) - used:
        yield f"The generator was not trained on {count} rows that lack a state or stand alone."
