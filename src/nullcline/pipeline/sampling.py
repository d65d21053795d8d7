"""Fewer rows that show the same dynamics, for work that would be slow on all."""

import numpy as np

from nullcline.data.dataset import Data

# Over a stride, as shares of the spread: how far the columns may move, and the inputs, which are
# interpolated between the rows that are kept.
_MOST_MOVE, _MOST_INPUT_MOVE = 0.3, 0.05
# A shorter piece of a run shows little but its start.
_LEAST_PIECE = 20


def working_part(data: Data, most: int) -> Data:
    """At most about `most` rows: thinned where the sampling is dense, and then in blocks."""
    return in_blocks(thinned(data, most), most)


def in_blocks(data: Data, most: int) -> Data:
    """At most `most` rows, in ten or more blocks that are spread over the record."""
    if len(data) <= most:
        return data
    blocks = max(10, min(len(data.runs), most // _LEAST_PIECE))
    begins = np.linspace(0, len(data) - most // blocks, blocks).astype(int)
    if len(data.runs) >= blocks:
        begins = np.flatnonzero(data.first)[np.linspace(0, len(data.runs) - 1, blocks).astype(int)]
    kept = np.zeros(len(data), dtype=bool)
    kept[np.minimum(begins[:, None] + np.arange(most // blocks), len(data) - 1)] = True
    return data.keep(kept)


def thinned(data: Data, most: int) -> Data:
    """Toward `most` rows, as far as the sampling is denser than the dynamics need."""
    stride = 1
    while len(data) // stride > most and _can_thin(data, 2 * stride):
        stride *= 2
    return data if stride == 1 else data.take((np.arange(len(data)) - data.run_begin) % stride == 0)


def _can_thin(data: Data, stride: int) -> bool:
    """Whether the columns, less their noise, and the inputs change little over that many rows."""
    if len(data) / len(data.runs) < _LEAST_PIECE * stride:
        return False
    values = np.column_stack([data.filled(), data.inputs])
    columns = data.measured.shape[1]
    far = data.change_over(values, stride)
    return bool(
        np.all((far - data.change_over(values, 1))[:columns] < _MOST_MOVE**2)
        and np.all(far[columns:] < _MOST_INPUT_MOVE**2)
    )
