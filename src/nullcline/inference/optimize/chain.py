"""Least squares over a chain of nodes, in time linear in its length."""

from typing import Any, NamedTuple

import numpy as np

from nullcline.backends.native import bidiagonal
from nullcline.backends.native.bidiagonal import LANES, Blocks, Factors, Sides
from nullcline.backends.native.compiling import Routine
from nullcline.inference.optimize.pieces import PIECE, in_pieces
from nullcline.shapes import Float, Int, PerState, States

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
        unit: PerState,
        starts: Int[np.ndarray, " starts"],
    ) -> None:
        """x, the defects and their deviations are multiples of `unit`; the three matrices are for
        a unit of 1. The `starts` are node 0 and any others whose `before` is zero, where
        the work may be split among the cores."""
        count, self._channels, size = observation.shape
        self._starts = starts
        self._weights = np.divide(1, deviation, order="C")
        self._factors = Factors(
            np.empty((count, self._channels + 2 * size, size, 2)), np.empty((count, size, 2 * size))
        )
        observation, before, after = map(np.ascontiguousarray, (observation, before, after))
        given = Blocks(observation, before, after, self._weights, unit, np.sqrt(damping))
        self._run(bidiagonal.factorize, size, given, self._factors)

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
        self,
        residual: Residuals | None,
        defect: AtNodes,
        unit: PerState | None = None,
        overwrite: bool = False,
    ) -> Rotated:
        """With no `residual` it is zero. The defects are first divided by any `unit`."""
        (count, size, problems), defect = defect.shape, np.ascontiguousarray(defect)
        if residual is None and overwrite:
            remainder = defect.reshape(count * size, problems)
        else:
            channels = 0 if residual is None else self._channels
            remainder = np.empty((count * (size + channels), problems))
        sides, taken = self._sides(remainder), np.empty(defect.shape)
        if residual is not None:
            sides.residuals[:] = residual
        weights = self._weights if unit is None else self._weights / unit
        given = self._factors.rotations, weights, defect, sides, taken
        self._run(bidiagonal.rotate, problems, *given)
        return Rotated(taken, remainder)

    def nodes(self, taken: AtNodes) -> AtNodes:
        """The x of each problem. It overwrites `taken`."""
        self._run(bidiagonal.substitute, taken.shape[2], self._factors.triangles, taken)
        return taken

    def left(self, *remainders: Remainder) -> tuple[Residuals, AtNodes]:
        """For all their problems: the residuals that x leaves, and the defects over `deviation`."""
        (count, size), problems = self._weights.shape, sum(each.shape[1] for each in remainders)
        whole, at = np.zeros((count * (size + self._channels), problems)), 0
        for each in remainders:
            whole[: len(each), at : at + each.shape[1]] = each
            at += each.shape[1]
        sides = self._sides(whole)
        self._run(bidiagonal.rotate_back, problems, self._factors.rotations, sides)
        return sides

    def _sides(self, remainder: Remainder) -> Sides:
        (count, size), problems = self._weights.shape, remainder.shape[1]
        defects, residuals = remainder[: count * size], remainder[count * size :]
        residuals = residuals.reshape(count, len(residuals) // count, problems)
        return Sides(residuals, defects.reshape(count, size, problems))

    def _run(self, routine: Routine, columns: int, *arguments: Any) -> None:
        """On all the nodes, in pieces if that many columns are much work."""
        count, size = self._weights.shape
        # A row meets each row of a triangle, and a rotation costs at least a vector's worth.
        rows = PIECE // (size * size * (columns + LANES)) + 1
        if count < 2 * rows:
            routine(0, count, *arguments, lanes=LANES)
            return
        starts = self._starts
        edges = [*starts[np.diff(starts // rows, prepend=-1) > 0].tolist(), count]
        in_pieces(lambda first, end: routine(first, end, *arguments, lanes=LANES), edges)
