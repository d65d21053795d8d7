"""Which rows a model is not shown."""

from dataclasses import dataclass

import numpy as np

from nullcline.data.dataset import Data

_LEAST_RUNS = 4
_END_SHARE = 0.18
_INNER_SHARE = 0.08


@dataclass(frozen=True)
class Holdout:
    rows: np.ndarray
    description: str


def hold_out(data: Data) -> Holdout:
    """Every fifth run if there are enough; else the end of each, and a block where it moves."""
    held = np.zeros(len(data), dtype=bool)
    measured = [run.start + np.flatnonzero(data.seen[run].any(axis=1)) for run in data.runs]
    usable = [run for run, rows in zip(data.runs, measured, strict=True) if len(rows) > 1]
    if len(usable) >= _LEAST_RUNS and max(map(len, measured)) < 0.5 * sum(map(len, measured)):
        chosen = usable[2::5]
        for run in chosen:
            held[run] = True
        return Holdout(held, f"{len(chosen)} of {len(data.runs)} runs")
    values = data.filled() / data.scales
    inner = False
    for rows in measured:
        if len(rows) >= 3:
            end = max(1, round(_END_SHARE * len(rows)))
            block = _inner_block(values[rows[:-end]])
            held[rows[-end - 1] + 1 : rows[-1] + 1] = True
            if block:
                held[rows[block.start] : rows[block.stop - 1] + 1] = inner = True
    part = "the end and an inner block" if inner else "the end"
    return Holdout(held, f"{part} of {'each' if len(data.runs) > 1 else 'the'} run")


def _inner_block(values: np.ndarray) -> range:
    """Where half of the run's movement is done: its end may be too still to test anything."""
    count = len(values)
    if count < 6:
        return range(0)
    lag = max(1, count // 15)
    # Squares over several rows, so that noise counts for little against real movement.
    moves = np.nansum((values[lag:] - values[:-lag]) ** 2, axis=1)
    moves = np.sqrt(np.maximum(moves - np.quantile(moves, 0.3), 0))
    marks = np.searchsorted(np.cumsum(moves), np.array([0.4, 0.5, 0.6]) * moves.sum()) + lag // 2
    length = int(
        np.clip(marks[2] - marks[0], np.clip(count // 10, 1, 3), max(1, _INNER_SHARE * count))
    )
    margin = 3 if count >= 10 else 2
    begin = int(np.clip(marks[1] - length // 2, max(margin, lag // 2), count - length - margin))
    return range(begin, begin + length)


def working_part(data: Data, most: int) -> Data:
    """At most about `most` rows on which to compare models: thinned where the sampling is dense,
    and then in blocks spread over the record."""
    return in_blocks(thinned(data, most), most)


def in_blocks(data: Data, most: int) -> Data:
    if len(data) <= most:
        return data
    blocks = max(10, min(len(data.runs), most // 20))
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
    if len(data) / len(data.runs) < 20 * stride:
        return False
    values = np.column_stack([data.filled(), data.inputs])
    columns = data.measured.shape[1]
    far = data.change_over(values, stride)
    return bool(
        np.all((far - data.change_over(values, 1))[:columns] < 0.3**2)
        and np.all(far[columns:] < 0.05**2)
    )
