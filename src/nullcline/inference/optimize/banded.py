"""A `Chain` in which a defect also depends on nodes far before it, as under a delay."""

from typing import Any

import numpy as np

from nullcline.backends.segments import FarLinks
from nullcline.errors import NullclineError
from nullcline.inference.optimize.chain import (
    AtNodes,
    Chain,
    Links,
    Observation,
    Remainder,
    Residuals,
    Rotated,
)
from nullcline.inference.optimize.lagged import LaggedChain
from nullcline.shapes import Float, Int, PerState, States

# Rows times states, times those within one delay. The factors take about 100 bytes for each.
_MOST_ENTRIES = 30_000_000


class BandedChain(Chain):
    """Its nodes are taken in blocks as long as the farthest link, which again form a chain."""

    def __init__(
        self,
        observation: Observation,
        before: Links,
        after: Links,
        deviation: States,
        damping: PerState,
        unit: PerState,
        starts: Int[np.ndarray, " starts"],
        *,
        far: FarLinks,
    ) -> None:
        self._rows, self._outputs, self._width = rows, channels, size = observation.shape
        own, self._unit = np.arange(rows), unit
        self._length = length = max(int(np.max(own[:, None] - far.rows)), 1)
        if rows * length * size**2 > _MOST_ENTRIES:
            raise NullclineError(
                f"A state's delay spans {length:,} of the {rows:,} rows, which is too many to "
                "hold. Average neighbouring rows, or bound the delay."
            )
        count, (block, place) = -(-rows // length), np.divmod(own, length)
        # Each row's links to the block before its own, and to that.
        links = np.zeros((count * length, size, 2 * length, size))
        links[own, :, length + place - 1], links[own, :, length + place] = before, after
        columns = far.rows - (block[:, None] - 1) * length
        for term, state in enumerate(far.states):
            links[own, : far.slopes.shape[1], columns[:, term], state] += far.slopes[:, :, term]
        # Nodes that only fill the last block are zero.
        spare = np.arange(rows, count * length)
        links[spare, :, length + spare % length] = np.eye(size)
        sensors = np.zeros((count, length, channels, length, size))
        sensors[block, place, :, place] = observation
        links = links.reshape(count, length * size, 2, length * size)
        super().__init__(
            sensors.reshape(count, length * channels, length * size),
            links[:, :, 0],
            links[:, :, 1],
            self._blocks(deviation[:, :, None], 1.0)[:, :, 0],
            np.tile(damping, length),
            np.tile(unit, length),
            np.zeros(1, dtype=int),
        )

    def rotate(
        self,
        residual: Residuals | None,
        defect: AtNodes,
        unit: PerState | None = None,
        overwrite: bool = False,
    ) -> Rotated:
        residual = None if residual is None else self._blocks(residual)
        unit = None if unit is None else np.tile(unit, self._length)
        return super().rotate(residual, self._blocks(defect), unit, overwrite=True)

    def nodes(self, taken: AtNodes) -> AtNodes:
        return self._by_row(super().nodes(taken), self._width)

    def left(self, *remainders: Remainder) -> tuple[Residuals, AtNodes]:
        residuals, defects = super().left(*remainders)
        return self._by_row(residuals, self._outputs), self._by_row(defects, self._width)

    def covariances(self) -> Float[np.ndarray, "nodes states states"]:
        """Of each node in its own units, if each residual and weighted defect has variance 1."""
        size, own = self._length * self._width, np.arange(self._length)
        found, covariance = [], np.zeros((size, size))
        for triangle in self._factors.triangles:
            inverse = np.linalg.inv(triangle[:, :size])
            carried = inverse @ triangle[:, size:]
            covariance = inverse @ inverse.T + carried @ covariance @ carried.T
            found.append(covariance.reshape(2 * (self._length, self._width))[own, :, own])
        return np.concatenate(found)[: self._rows] * np.outer(self._unit, self._unit)

    def _blocks(self, values: Float[np.ndarray, "nodes _ problems"], spare: float = 0.0) -> Any:
        count = -(-self._rows // self._length)
        found = np.full((count * self._length, *values.shape[1:]), spare)
        found[: self._rows] = values
        return found.reshape(count, self._length * values.shape[1], values.shape[2])

    def _by_row(self, blocks: Float[np.ndarray, "blocks _ problems"], width: int) -> Any:
        return blocks.reshape(len(blocks) * self._length, width, blocks.shape[2])[: self._rows]


class LaggedBandedChain(LaggedChain, BandedChain):
    """Both at once."""
