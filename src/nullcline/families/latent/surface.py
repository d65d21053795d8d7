"""The latents of points that lie near a surface, whether these are rows or frames."""

from functools import cached_property

from scipy.spatial.distance import cdist

from nullcline.families.latent.embedding import Embedding
from nullcline.families.latent.manifold import Coordinates, Points, unrolled
from nullcline.families.latent.regression import regression
from nullcline.inference.optimize.spread import spread_out
from nullcline.models.radial import RadialNetwork
from nullcline.shapes import RowIndices
from nullcline.spec.options import MOST_LATENTS

# Points whose coordinates are sought, with work that grows as their cube.
_POINTS = 400
# Of L-BFGS at each stage: to compare counts, and for the count that is kept.
_COMPARED, _FINISHED = 12, 25


class Surface:
    """Points by their principal components, in which the noise is of one size. Little but noise is
    beyond the `leading` ones."""

    def __init__(self, points: Points, leading: int) -> None:
        self._whole, self.points = points, points[:, :leading]
        self._found: dict[int, Embedding] = {}

    @cached_property
    def rows(self) -> RowIndices:
        """Those that are embedded. Rare states, as of a transient, count as much as common ones."""
        chosen = spread_out(self.points, min(_POINTS, len(self.points)))
        return cdist(chosen, self.points, "sqeuclidean").argmin(axis=1)

    def embedding(self, count: int) -> Embedding:
        """A rough one, in so many latents."""
        if count not in self._found:
            self._found[count] = Embedding.of(self._sample, self.unrolled, count, _COMPARED)
        return self._found[count]

    def decoder(self, count: int) -> RadialNetwork:
        """From so many latents to the leading components. The search starts from Isomap, which may
        warp the surface, and from the principal components, which may fold it."""
        starts = self.unrolled, self._sample
        found = [Embedding.of(self._sample, each, count, _FINISHED) for each in starts]
        best = min(found, key=lambda each: each.cost).improved(2 * _FINISHED)
        return regression(best.latents, self.points[self.rows])

    @cached_property
    def _sample(self) -> Points:
        return self._whole[self.rows] - self._whole[self.rows].mean(axis=0)

    @cached_property
    def unrolled(self) -> Coordinates:
        """Isomap's coordinates of the `rows`."""
        return unrolled(self.points[self.rows], min(2 * MOST_LATENTS, len(self.rows)))
