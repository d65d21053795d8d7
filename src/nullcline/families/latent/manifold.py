"""The surface on which frames or rows lie: its principal components, and coordinates along it."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from nullcline.shapes import Float

Points = Float[np.ndarray, "rows components"]
Coordinates = Float[np.ndarray, "rows dimensions"]

# Of each point in Isomap's graph. More would short-cut a fold.
_NEIGHBOURS = 12


class Principal(NamedTuple):
    """The principal components of a sample."""

    mean: Float[np.ndarray, " columns"]
    # Orthonormal rows, and the singular value of each.
    directions: Float[np.ndarray, "components columns"]
    sizes: Float[np.ndarray, " components"]
    # The variance of a cell's noise, and the components that stand above it.
    noise: float
    rank: int

    @classmethod
    def of(
        cls, sample: Float[np.ndarray, "rows columns"], most_noise: float = np.inf
    ) -> "Principal":
        """For columns whose noise is of one size."""
        mean = sample.mean(axis=0)
        _, sizes, directions = linalg.svd(sample - mean, full_matrices=False)
        # Noise spreads evenly over all components, and motion over few.
        noise = min(float(np.median(sizes) ** 2 / max(sample.shape)), most_noise)
        edge = np.sqrt(noise) * np.sqrt(sample.shape).sum()
        rank = int(np.sum(sizes > max(1.1 * edge, 1e-4 * sizes[0])))
        return cls(mean, directions, sizes, noise, rank)


def unrolled(points: Points, dimensions: int) -> Coordinates:
    """Coordinates that keep distances along the surface on which the points lie (Isomap)."""
    distances = cdist(points, points) + 1e-12
    radius = np.sort(distances, axis=1)[:, min(_NEIGHBOURS, len(points) - 1), None]
    # The spanning tree joins any groups that near neighbours leave apart.
    linked = (distances <= radius) | (csgraph.minimum_spanning_tree(distances).toarray() > 0)
    squares = csgraph.shortest_path(np.where(linked, distances, 0), "D", directed=False) ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    last = len(points) - 1
    values, vectors = linalg.eigh(-centred, subset_by_index=(last - dimensions + 1, last))
    return (vectors * np.sqrt(np.maximum(values / 2, 1e-12 * values[-1])))[:, ::-1]
