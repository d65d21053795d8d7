"""A `Chain` in which what is observed at a node also depends on an earlier node."""

from typing import Any

import numpy as np

from nullcline.inference.optimize.chain import (
    AtNodes,
    Chain,
    Links,
    Observation,
    Remainder,
    Residuals,
    Rotated,
)
from nullcline.shapes import Float, Int, PerState, States

# Linear functions of a node, which later nodes remember.
Remembered = Float[np.ndarray, "nodes lags states"]
# As a deviation it is exact, and as damping it is none, to far within rounding.
_NEGLIGIBLE = 1e-50


def with_memory(
    before: Links, remembered: Remembered, previous: Int[np.ndarray, " nodes"]
) -> Float[np.ndarray, "nodes states+lags states+lags"]:
    """The links to the node before, with a further state for each function of the `previous` node.

    That is the node before, or the one that the node before remembers, or −1 for none.
    """
    count, lags, size = remembered.shape
    links = np.zeros((count, size + lags, size + lags))
    links[:, :size, :size] = before
    fresh = np.flatnonzero((previous >= 0) & (previous == np.arange(count) - 1))
    links[fresh, size:, :size] = -remembered[fresh - 1]
    kept = np.setdiff1d(np.flatnonzero(previous >= 0), fresh)
    links[kept, size:, size:] = -np.eye(lags)
    return links


class LaggedChain(Chain):
    """Node k's residuals also hold by_remembered[k]·remembered[p]·x[p], where p = previous[k].

    The further states are exact, so they change neither the cost nor the determinant.
    """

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
        by_remembered: Float[np.ndarray, "nodes channels lags"],
        remembered: Remembered,
        previous: Int[np.ndarray, " nodes"],
        **others: Any,
    ) -> None:
        self._size, self._lags = len(damping), remembered.shape[1]
        # In units like those of the nodes, beside which `_NEGLIGIBLE` is so.
        units = np.abs(remembered * unit).max(axis=(0, 2))
        own = np.tile(np.eye(self._size + self._lags), (len(after), 1, 1))
        own[:, : self._size, : self._size] = after
        super().__init__(
            np.concatenate([observation, by_remembered], axis=2),
            with_memory(before, remembered, previous),
            own,
            np.pad(deviation, ((0, 0), (0, self._lags)), constant_values=_NEGLIGIBLE),
            np.pad(damping, (0, self._lags), constant_values=_NEGLIGIBLE),
            np.r_[unit, np.where(units > 0, units, 1.0)],
            starts,
            **others,
        )

    def rotate(
        self,
        residual: Residuals | None,
        defect: AtNodes,
        unit: PerState | None = None,
        overwrite: bool = False,
    ) -> Rotated:
        defect = defect if unit is None else defect / unit[:, None]
        return super().rotate(
            residual, np.pad(defect, ((0, 0), (0, self._lags), (0, 0))), overwrite=True
        )

    def nodes(self, taken: AtNodes) -> AtNodes:
        return super().nodes(taken)[:, : self._size]

    def left(self, *remainders: Remainder) -> tuple[Residuals, AtNodes]:
        residuals, defects = super().left(*remainders)
        return residuals, defects[:, : self._size]
