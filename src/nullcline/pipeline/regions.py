"""How far the rows of a record lie from some of them, in its measurements and inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nullcline.data.dataset import Data, half_range
from nullcline.shapes import Float, RowIndices

# In half ranges: a network bridges a smaller gap by itself.
_REGION = 0.1
# Times the median distance, and times the noise: with many columns or much noise, any row is far.
_UNUSUAL = 3.0
# Rows that are looked at, and that they are compared with: the cost is their product.
_MOST_PROBES, _USUAL_ROWS = 100_000, 500
# Of those, a region must hold more than this to be usual: about a hundredth of the record.
_NEIGHBOURS = 5
# Rows whose distances are held at once.
_CHUNK = 1000
# In half ranges: motion that is as good as none, and noise that may itself be fast motion.
_STILL, _MOST_NOISE = 0.02, 0.15
# Over so many rows, the mean square of noise all but never reaches this multiple of its variance.
_STILL_ROWS, _OVER_NOISE = 20, 4.0


@dataclass(frozen=True, eq=False)
class Regions:
    """Where each row of a record lies, in units of half the range of each column."""

    data: Data
    places: Float[np.ndarray, "rows variables"]

    @classmethod
    def of(cls, data: Data) -> Self:
        """A column that a run lacks counts as usual there."""
        values = np.vstack([data.filled().T, data.inputs[:, : data.roles.driving].T])
        # NumPy is several times slower along the first axis of a narrow table.
        scaled = (values - np.nanmean(values, axis=1, keepdims=True)).T / half_range(values.T)
        return cls(data, np.nan_to_num(scaled.astype(np.float32)))

    def usual(self) -> RowIndices:
        """Some rows of the regions in which the record mostly lies."""
        rows = _some_of(np.arange(len(self.data)))
        gaps = np.sort(self._squares(rows, rows), axis=0)[min(_NEIGHBOURS, len(rows) - 1)]
        return rows[gaps <= max(_REGION**2, _UNUSUAL**2 * np.median(gaps))]

    def far_from(self, known: RowIndices) -> tuple[RowIndices, Float[np.ndarray, " far"]]:
        """Rows that lie in another region than all of those, and their distances. Of a long record
        only every few rows are looked at."""
        data, stride = self.data, -(-len(self.data) // _MOST_PROBES)
        probes = (np.arange(len(data)) - data.run_begin) % stride == 0
        probes[known] = False
        rows = np.flatnonzero(probes[:-1] & ~data.first[1:])
        if not len(rows):
            return rows, np.zeros(0)
        distances = self._nearest(rows, known)
        bends = self.places[rows] - (self.places[rows - 1] + self.places[rows + 1]) / 2
        noise = np.median(np.linalg.norm(bends, axis=1))
        least = max(_REGION, _UNUSUAL * np.median(distances), _UNUSUAL * noise)
        rows, distances = rows[distances > least], distances[distances > least]
        # The next row must be far too: one alone is noise.
        distances = np.minimum(distances, self._nearest(rows + 1, known))
        return rows[distances > least], distances[distances > least]

    def rows_in_motion(self, run: slice) -> int:
        """How many of a run's rows pass before it stays where it ends, but for noise."""
        places = self.places[run].T
        end = places[:, -(places.shape[1] // 4) :]
        noise = np.mean(np.diff(end) ** 2, axis=1, keepdims=True) / 2
        if noise.max() > _MOST_NOISE**2:
            return places.shape[1]
        begins = np.arange(0, places.shape[1], _STILL_ROWS)
        squares = np.add.reduceat((places - end.mean(axis=1, keepdims=True)) ** 2, begins, axis=1)
        moves = np.any(squares / _STILL_ROWS > _STILL**2 + _OVER_NOISE * noise, axis=0)
        return int(np.max(begins[moves] + _STILL_ROWS, initial=0))

    def _nearest(self, rows: RowIndices, known: RowIndices) -> Float[np.ndarray, " chosen"]:
        """The distance of each row from the nearest that is known."""
        squares = np.zeros(len(rows))
        for at in range(0, len(rows), _CHUNK):
            squares[at : at + _CHUNK] = self._squares(known, rows[at : at + _CHUNK]).min(axis=0)
        return np.sqrt(np.maximum(squares, 0))

    def _squares(self, some: RowIndices, others: RowIndices) -> Float[np.ndarray, "some others"]:
        """Of the distances between these rows and those."""
        first, second = self.places[some], self.places[others]
        squares = (-2 * first) @ second.T
        squares += np.sum(first**2, axis=1, keepdims=True)
        squares += np.sum(second**2, axis=1)
        return squares


def _some_of(rows: RowIndices) -> RowIndices:
    """Enough of them to show where most lie; at random, since even steps could keep time with a
    cycle."""
    return np.random.default_rng(0).choice(rows, min(len(rows), _USUAL_ROWS), replace=False)
