"""A smooth function of a few latents, and the latents at which it comes nearest to some values."""

from dataclasses import dataclass

import numpy as np
import scipy

from nullcline.shapes import Array, CellMask, Columns, Float

Latent = Float[np.ndarray, "rows latents"]
Loadings = Float[np.ndarray, "outputs columns"]
Precision = Float[np.ndarray, "rows latents latents"]

# Cells that are inverted at once, which bounds memory; and the most steps of Gauss-Newton.
_BLOCK, _STEPS = 200_000, 12
# In standard deviations: the error at which a cell has half its weight. A wild one has none.
_ROBUST = 5.0


def nearness(squares: Array) -> Array:
    """At these squared distances. The rational quadratic kernel is its square, and the kernel's
    slope goes as its cube."""
    return 1 / (1 + squares / 4)


def closeness(first: Latent, second: Latent) -> Float[np.ndarray, "first second"]:
    """The nearness of each pair."""
    return nearness(scipy.spatial.distance.cdist(first, second, "sqeuclidean"))


@dataclass(frozen=True, eq=False)
class RadialNetwork:
    """A constant and a sum of kernels. Far from its centres it comes back to the constant."""

    centres: Latent
    # Takes the latents to coordinates in which the kernel has a length of one.
    metric: Float[np.ndarray, "latents latents"]
    # The last row is the constant.
    weights: Float[np.ndarray, "centres+1 outputs"]

    def __call__(self, latents: Latent) -> Float[np.ndarray, "rows outputs"]:
        kernels = closeness(latents @ self.metric, self.centres @ self.metric) ** 2
        return kernels @ self.weights[:-1] + self.weights[-1]

    def slopes(self, latents: Latent) -> Float[np.ndarray, "rows latents outputs"]:
        """Its Jacobian at each row."""
        points, centres = latents @ self.metric, self.centres @ self.metric
        near = closeness(points, centres)
        cubes = near * near * near
        along = [
            (cubes * (centre - point[:, None])) @ self.weights[:-1]
            for point, centre in zip(points.T, centres.T, strict=True)
        ]
        return self.metric @ np.stack(along, axis=1)

    def inverse(self, values: Columns, loadings: Loadings) -> Latent:
        """The latents at which the outputs, times the loadings, are nearest to each row. The noise
        of a value is taken as one. A blank row gets NaN."""
        found = np.full((len(values), len(self.metric)), np.nan)
        rows = np.flatnonzero(np.isfinite(values).any(axis=1))
        for block in self._blocks(rows, loadings):
            found[block] = self._fitted(values[block], loadings)
        return found

    def covariances(self, latents: Latent, seen: CellMask, loadings: Loadings) -> Precision:
        """Of the latents that `inverse` finds from these cells."""
        found = [
            self._precision(self.slopes(latents[block]) @ loadings, seen[block])
            for block in self._blocks(np.arange(len(seen)), loadings)
        ]
        return np.linalg.inv(np.concatenate(found))

    def _blocks(self, rows: np.ndarray, loadings: Loadings) -> list[np.ndarray]:
        cells = len(rows) * max(loadings.shape[1], len(self.centres))
        return np.array_split(rows, cells // _BLOCK + 1)

    @property
    def _prior(self) -> Float[np.ndarray, "latents latents"]:
        """The precision of latents of which no cell tells: they lie among the centres."""
        return np.diag(1 / (self.centres.var(axis=0) + 1e-12))

    def _precision(self, slopes: np.ndarray, weights: Columns | CellMask) -> Precision:
        return (slopes * weights[:, None]) @ slopes.transpose(0, 2, 1) + self._prior

    def _fitted(self, values: Columns, loadings: Loadings) -> Latent:
        """Gauss-Newton on each row, from the nearest centre."""
        seen, marks = np.isfinite(values), self(self.centres) @ loadings
        # A wild cell must not choose the start.
        tame = np.where(seen, values.clip(marks.min(axis=0), marks.max(axis=0)), 0)
        latents = self.centres[(seen @ marks.T**2 - 2 * tame @ marks.T).argmin(axis=1)]
        middle, prior = self.centres.mean(axis=0), self._prior

        def misfit(at: Latent, rows: np.ndarray) -> tuple[Columns, np.ndarray]:
            errors = np.where(seen[rows], values[rows] - self(at) @ loadings, 0)
            cost = _ROBUST**2 * np.log1p((errors / _ROBUST) ** 2).sum(axis=1)
            return errors, cost + (at - middle) ** 2 @ prior.diagonal()

        rows, lengths = np.arange(len(values)), np.ones(len(values))
        errors, costs = misfit(latents, rows)
        for _ in range(_STEPS):
            at, slopes = latents[rows], self.slopes(latents[rows]) @ loadings
            weights = seen[rows] / (1 + (errors[rows] / _ROBUST) ** 2)
            pull = (slopes @ (weights * errors[rows])[..., None])[..., 0] - (at - middle) @ prior
            step = np.linalg.solve(self._precision(slopes, weights), pull[..., None])[..., 0]
            tried = at + lengths[rows, None] * step
            new_errors, new_costs = misfit(tried, rows)
            better = new_costs < costs[rows]
            moved = rows[better]
            latents[moved], errors[moved] = tried[better], new_errors[better]
            costs[moved] = new_costs[better]
            lengths[rows] = np.where(better, 1, lengths[rows] / 4)
            # What is left after a step of half a standard deviation is far below the noise.
            rows = rows[np.sum(step * pull, axis=1) > 0.25]
            if not len(rows):
                break
        return latents
