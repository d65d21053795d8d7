"""A chain of jumps between boxes of the state space."""

from typing import Any, ClassVar, Self

import equinox as eqx
import numpy as np
from scipy import sparse
from scipy.sparse import linalg
from scipy.spatial import KDTree

from nullcline.backends.jax.paths import Legs
from nullcline.data.boxes import Boxes
from nullcline.language.printer import quote
from nullcline.models.base import Dynamics, Model

_MOST_DENSE = 1500


class MarkovGrid(Model):
    """`theta` is the chance of each jump, from a source to a target, in order of the sources.

    Only the boxes that the data reached are kept. A state elsewhere counts as in the nearest.
    """

    kind: ClassVar[str] = "markov"

    sources: Any
    targets: Any
    # Each box's index along each side, the grid's lowest corner, and the sides of one box.
    cells: Any
    low: Any
    width: Any
    # The share of the data in each box, and how many jumps or members were counted.
    occupancy: Any
    counted: int = eqx.field(static=True)
    lag: float = eqx.field(static=True)

    @classmethod
    def of(cls, states: tuple[str, ...], grid: Boxes, weights: Any, lag: float) -> Self:
        """`weights` is a sparse matrix, by target and source."""
        matrix = sparse.csc_array(weights)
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
    def dynamics(self) -> Dynamics:
        return "chain"

    @property
    def matrix(self) -> sparse.csc_array:
        """A, with A·s the shares of the boxes one lag after the shares s."""
        count = len(self.cells)
        return sparse.csc_array((self.theta, (self.targets, self.sources)), shape=(count, count))

    @property
    def centres(self) -> np.ndarray:
        return self.low + (self.cells + 0.5) * self.width

    def box_of(self, states: np.ndarray) -> np.ndarray:
        return KDTree(self.cells + 0.5).query((states - self.low) / self.width)[1]

    def stationary(self) -> np.ndarray:
        """The shares that the data's own tend to, which settles it if some parts never meet."""
        leak = 1e-12
        system = sparse.eye_array(len(self.cells), format="csc") - (1 - leak) * self.matrix
        shares = np.maximum(linalg.spsolve(system, leak * self.occupancy), 0)
        return shares / shares.sum()

    def relaxation_times(self, count: int) -> np.ndarray:
        """The times in which the slowest modes fall e-fold; infinite if parts never meet."""
        if len(self.cells) <= max(_MOST_DENSE, count + 3):
            values = np.linalg.eigvals(self.matrix.toarray())
        else:
            start = np.random.default_rng(0).random(len(self.cells))
            values = linalg.eigs(self.matrix, count + 1, v0=start, tol=1e-10, ncv=4 * count + 60)[0]
        sizes = np.sort(np.abs(values))[::-1][1 : count + 1].clip(1e-300)
        return np.where(sizes > 1 - 1e-9, np.inf, -self.lag / np.log(sizes.clip(max=1 - 1e-9)))

    def wander(
        self,
        states: np.ndarray,
        starts: np.ndarray,
        legs: Legs,
        rng: np.random.Generator,
        tilts: np.ndarray | None,
    ) -> np.ndarray:
        # Each source's chances add to 1, so one running total serves them all.
        totals, found = np.cumsum(self.theta), starts.copy()
        lasts = np.searchsorted(self.sources, np.arange(len(self.cells)), side="right") - 1
        for row, steps in enumerate(legs.steps.astype(int)):
            if steps and np.isfinite(states).all():
                boxes = self.box_of(states)
                for _ in range(steps):
                    jumps = np.searchsorted(totals, boxes + rng.uniform(1e-9, 1, len(boxes)))
                    boxes = self.targets[np.minimum(jumps, lasts[boxes])]
                states = self.low + (self.cells[boxes] + rng.random(states.shape)) * self.width
            states = found[row] = np.where(np.isnan(starts[row]), states, starts[row])
        return found

    def text(self, digits: int = 12) -> str:
        return (
            f"s(t + {self.lag:.6g}) = A*s(t)  # s: the shares of {len(self.cells)} boxes of "
            + ", ".join(map(quote, self.states))
        )
