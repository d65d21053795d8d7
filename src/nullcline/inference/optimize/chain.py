"""Least squares over a chain of nodes, in time linear in its length."""

from typing import NamedTuple

import numpy as np

from nullcline.backends.native import bidiagonal
from nullcline.backends.native.bidiagonal import LANES, Factors, Sides
from nullcline.shapes import Float, PerState, States

Observation = Float[np.ndarray, "nodes channels states"]
Links = Float[np.ndarray, "nodes states states"]
Residuals = Float[np.ndarray, "nodes channels problems"]
AtNodes = Float[np.ndarray, "nodes states problems"]
# What no choice of the nodes removes, in an orthonormal basis. Rows that it lacks are zeros.
Remainder = Float[np.ndarray, "remaining problems"]


class Rotated(NamedTuple):
    """Right-hand sides, split into what the nodes take up and what remains. Both are linear."""

    taken: AtNodes
    remainder: Remainder


class Chain:
    """Minimises over x the sum, over nodes k, of

        |residual[k] + observation[k] x[k]|² + damping·x[k]²
        + |(defect[k] + before[k] x[k-1] + after[k] x[k]) / deviation[k]|².

    The normal equations would hold 1/deviation² beside 1 and lose that many digits. Givens
    rotations stay accurate as deviation goes to zero and where nothing is measured.
    """

    def __init__(
        self,
        observation: Observation,
        before: Links,
        after: Links,
        deviation: States,
        damping: PerState,
    ) -> None:
        count, self._channels, size = observation.shape
        self._weights = np.divide(1, deviation, order="C")
        self._factors = Factors(
            np.empty((count, self._channels + 2 * size, size, 2)), np.empty((count, size, 2 * size))
        )
        blocks = map(np.ascontiguousarray, (observation, before, after))
        bidiagonal.factorize(*blocks, self._weights, np.sqrt(damping), self._factors, lanes=LANES)

    @property
    def log_determinant(self) -> float:
        """Of the normal matrix, plus the sum of log deviation²."""
        diagonal = np.diagonal(self._factors.triangles, axis1=1, axis2=2)
        return 2 * float(np.log(diagonal / self._weights).sum())

    def solve(self, residual: Residuals, defect: AtNodes) -> tuple[AtNodes, Residuals, AtNodes]:
        """For each problem: x, the residuals that are left, and the defects over `deviation`."""
        taken, remainder = self.rotate(residual, defect)
        return self.nodes(taken), *self.left(remainder)

    def rotate(
        self, residual: Residuals | None, defect: AtNodes, unit: PerState | None = None
    ) -> Rotated:
        """With no `residual` it is zero. The defects are first divided by any `unit`."""
        count, size, problems = defect.shape
        channels = 0 if residual is None else self._channels
        found = Rotated(np.empty(defect.shape), np.empty((count * (size + channels), problems)))
        sides = self._sides(*found)
        if residual is not None:
            sides.residuals[:] = residual
        weights = self._weights if unit is None else self._weights / unit
        given = self._factors.rotations, weights, np.ascontiguousarray(defect), sides
        bidiagonal.rotate(0, problems, *given, lanes=LANES)
        return found

    def nodes(self, taken: AtNodes) -> AtNodes:
        """The x of each problem. It overwrites `taken`."""
        bidiagonal.substitute(self._factors.triangles, taken, lanes=LANES)
        return taken

    def left(self, remainder: Remainder) -> tuple[Residuals, AtNodes]:
        """The residuals that x leaves, and the defects over `deviation`."""
        (count, size), problems = self._weights.shape, remainder.shape[1]
        whole = np.zeros((count * (size + self._channels), problems))
        whole[: len(remainder)] = remainder
        sides = self._sides(np.zeros((count, size, problems)), whole)
        bidiagonal.rotate_back(self._factors.rotations, sides, lanes=LANES)
        return sides.residuals, sides.defects

    @staticmethod
    def _sides(taken: AtNodes, remainder: Remainder) -> Sides:
        count, size, problems = taken.shape
        defects, residuals = remainder[: count * size], remainder[count * size :]
        residuals = residuals.reshape(count, len(residuals) // count, problems)
        return Sides(taken, residuals, defects.reshape(taken.shape))
