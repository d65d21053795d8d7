"""A chain of jumps between boxes of the state space."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

# SciPy imports each of its parts on first use, which spares the models that need none.
import scipy

from nullcline.data.boxes import Boxes
from nullcline.language.printer import quote
from nullcline.models.base import Dynamics, Model
from nullcline.models.schema import (
    as_array,
    as_value,
)
from nullcline.shapes import Float, Int, Members, PerState, RowIndices, States

# Beyond this many boxes, a few eigenvalues by Arnoldi's method are faster than all of them.
_MOST_DENSE = 1500


@dataclass(frozen=True, eq=False)
class MarkovGrid(Model):
    """`theta` is the chance of each jump, from a source to a target, in order of the sources.

    Only the boxes that the data reached are kept. A state elsewhere counts as in the nearest.
    """

    kind: ClassVar[str] = "markov"
    dynamics: ClassVar[Dynamics] = "chain"

    sources: Int[np.ndarray, " jumps"] = field(metadata=as_array("sources"))
    targets: Int[np.ndarray, " jumps"] = field(metadata=as_array("targets"))
    # Each box's index along each side, the grid's lowest corner, and the sides of one box.
    cells: Int[np.ndarray, "boxes states"] = field(metadata=as_array("cells"))
    low: PerState = field(metadata=as_array("low"))
    width: PerState = field(metadata=as_array("width"))
    # The share of the data in each box, and how many jumps or members were counted.
    occupancy: Float[np.ndarray, " boxes"] = field(metadata=as_array("occupancy"))
    counted: int = field(metadata=as_value("counted", int))
    lag: float = field(metadata=as_value("lag", float))

    @classmethod
    def of(cls, states: tuple[str, ...], grid: Boxes, weights: Any, lag: float) -> Self:
        """The chain whose jumps are in proportion to a sparse matrix, by target and source."""
        matrix = scipy.sparse.csc_array(weights)
        matrix.sum_duplicates()
        sources = np.repeat(np.arange(len(grid.cells)), np.diff(matrix.indptr))
        visits = np.bincount(grid.of_row, minlength=len(grid.cells))[: len(grid.cells)]
        return cls(
            matrix.data / matrix.sum(axis=0)[sources],
            states,
            states,
            (),
            sources=sources,
            targets=matrix.indices.astype(np.int64),
            cells=grid.cells,
            low=grid.low,
            width=grid.width,
            occupancy=visits / visits.sum(),
            counted=round(matrix.sum()),
            lag=lag,
        )

    @property
    def interval(self) -> float:
        return self.lag

    @property
    def matrix(self) -> "scipy.sparse.csc_array":
        """A, with A·s the shares of the boxes one lag after the shares s."""
        count = len(self.cells)
        return scipy.sparse.csc_array(
            (self.theta, (self.targets, self.sources)), shape=(count, count)
        )

    @property
    def centres(self) -> Float[np.ndarray, "boxes states"]:
        """The middle of each box."""
        return self.low + (self.cells + 0.5) * self.width

    def box_of(self, states: States) -> RowIndices:
        """The box nearest to each state."""
        return scipy.spatial.KDTree(self.cells + 0.5).query((states - self.low) / self.width)[1]

    def stationary(self) -> Float[np.ndarray, " boxes"]:
        """The stationary distribution; if there are several, that which the data's own tends to."""
        from scipy.sparse.linalg import spsolve

        # A chance of restarting from the data, just enough to make the system regular.
        leak = 1e-12
        system = scipy.sparse.eye_array(len(self.cells), format="csc") - (1 - leak) * self.matrix
        shares = np.maximum(spsolve(system, leak * self.occupancy), 0)
        return shares / shares.sum()

    def relaxation_times(self, count: int) -> Float[np.ndarray, " modes"]:
        """The times in which the slowest modes fall e-fold; infinite if parts never meet."""
        from scipy.sparse.linalg import eigs

        if len(self.cells) <= max(_MOST_DENSE, count + 3):
            values = np.linalg.eigvals(self.matrix.toarray())
        else:
            start = np.random.default_rng(0).random(len(self.cells))
            values = eigs(self.matrix, count + 1, v0=start, tol=1e-10, ncv=4 * count + 60)[0]
        sizes = np.sort(np.abs(values))[::-1][1 : count + 1].clip(1e-300)
        return np.where(sizes > 1 - 1e-9, np.inf, -self.lag / np.log(sizes.clip(max=1 - 1e-9)))

    def jump(self, states: Members, count: int, rng: np.random.Generator) -> Members:
        boxes, (totals, lasts) = self.box_of(states), self._cumulative
        for _ in range(count):
            jumps = np.searchsorted(totals, boxes + rng.uniform(1e-9, 1, len(boxes)))
            boxes = self.targets[np.minimum(jumps, lasts[boxes])]
        return self.low + (self.cells[boxes] + rng.random(states.shape)) * self.width

    @cached_property
    def _cumulative(self) -> tuple[Float[np.ndarray, " jumps"], Int[np.ndarray, " boxes"]]:
        """Each source's chances add to 1, so one running total serves all; and its last jump."""
        lasts = np.searchsorted(self.sources, np.arange(len(self.cells)), side="right") - 1
        return np.cumsum(self.theta), lasts

    def text(self, digits: int = 12) -> str:
        return (
            f"s(t + {self.lag:.6g}) = A*s(t)  # s: the shares of {len(self.cells)} boxes of "
            + ", ".join(map(quote, self.states))
        )
