"""Fewer rows that show the same dynamics, for work that would be slow on all."""

from dataclasses import replace

import numpy as np

from nullcline.data.dataset import Data
from nullcline.pipeline.regions import Regions
from nullcline.shapes import RowIndices, RowMask

# Over a stride, as shares of the spread: how far the columns may move, and the inputs, which are
# interpolated between the rows that are kept.
_MOST_MOVE, _MOST_INPUT_MOVE = 0.3, 0.05
# A shorter piece of a run shows little but its start.
_LEAST_PIECE = 20
# A run is followed for this multiple of the rows in which it moves, and for at least so many, which
# show where it rests and how large the noise is.
_FOLLOWED, _LEAST_FOLLOWED = 1.5, 200


def until_rest(data: Data) -> Data:
    """Without the ends of runs that have long been at rest.

    Those rows hold only noise. Where they are most of a record, a new network learns the noise as
    motion, and a test on them says little.
    """
    long = [run for run in data.runs if run.stop - run.start > _LEAST_FOLLOWED]
    if not long:
        return data
    regions, kept = Regions.of(data), np.ones(len(data), dtype=bool)
    for run in long:
        followed = max(int(_FOLLOWED * regions.rows_in_motion(run)), _LEAST_FOLLOWED)
        kept[run.start + followed : run.stop] = False
    return data if kept.all() else data.keep(kept)


def working_part(data: Data, most: int) -> Data:
    """At most about `most` rows: thinned where the sampling is dense, and then in blocks."""
    return in_blocks(thinned(data, most), most)


def with_rare_rows(data: Data, most: int) -> Data:
    """At most about `most` rows: all of those in rare regions, and a working part of the others."""
    if len(data) <= most:
        return data
    rare = rare_rows(data, most // 2)
    common = working_part(replace(data, rows=np.arange(len(data))), most - int(rare.sum()))
    kept, spanned = rare.copy(), rare.copy()
    kept[common.rows] = True
    for run in common.runs:
        spanned[common.rows[run.start] : common.rows[run.stop - 1] + 1] = True
    return data.keep(spanned).take(kept[spanned])


def rare_rows(data: Data, most: int) -> RowMask:
    """At most `most` rows, in pieces that lie far from where the record mostly is: the farthest."""
    regions = Regions.of(data)
    rows, far = regions.far_from(regions.usual())
    piece = np.cumsum((np.arange(len(data)) - data.run_begin) % _LEAST_PIECE == 0) - 1
    farthest = np.zeros(piece[-1] + 1)
    np.maximum.at(farthest, piece[rows], far)
    # The pieces on either side show the way there and back, and set any hidden states.
    is_same_run, own = ~data.first[np.flatnonzero(np.diff(piece)) + 1], farthest.copy()
    farthest[1:] = np.maximum(farthest[1:], own[:-1] * is_same_run)
    farthest[:-1] = np.maximum(farthest[:-1], own[1:] * is_same_run)
    order = np.argsort(-farthest, kind="stable")
    chosen = order[(np.cumsum(np.bincount(piece)[order]) <= most) & (farthest[order] > 0)]
    return np.isin(piece, chosen)


def in_blocks(data: Data, most: int) -> Data:
    """At most `most` rows, in ten or more blocks that are spread over the record."""
    if len(data) <= most:
        return data
    begins = _even_begins(data, most)
    return data.keep(_blocks(data, begins, most // len(begins)))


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


def _even_begins(data: Data, most: int) -> RowIndices:
    """The first rows of blocks; where there are runs enough, each begins one."""
    blocks = max(10, min(len(data.runs), most // _LEAST_PIECE))
    if len(data.runs) < blocks:
        return np.linspace(0, len(data) - most // blocks, blocks).astype(int)
    return np.flatnonzero(data.first)[np.linspace(0, len(data.runs) - 1, blocks).astype(int)]


def _blocks(data: Data, begins: RowIndices, length: int) -> RowMask:
    kept = np.zeros(len(data), dtype=bool)
    kept[np.minimum(begins[:, None] + np.arange(length), len(data) - 1)] = True
    return kept
