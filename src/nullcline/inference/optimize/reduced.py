"""Least squares over a chain of nodes and some unknowns that all of them share."""

from dataclasses import dataclass

import numpy as np

from nullcline.inference.optimize.chain import AtNodes, Chain, Remainder, Residuals, Rotated
from nullcline.inference.optimize.pieces import inner_products, product
from nullcline.shapes import Curvature, Float, States, Unknowns


@dataclass(frozen=True, eq=False)
class Reduced:
    """The Jacobian in the unknowns, rotated by the chain. Each `residual` is one problem, rotated
    too.

    The unknowns' Schur complement is the product of what remains with itself, so nothing cancels.
    """

    chain: Chain
    jacobian: Rotated

    def curvature(self) -> Curvature:
        """The Schur complement."""
        return inner_products(self.jacobian.remainder, self.jacobian.remainder)

    def gradient(self, remainder: Float[np.ndarray, " remaining"]) -> Unknowns:
        """Half that of the sum of its squares."""
        return inner_products(self.jacobian.remainder, remainder)

    def nodes(self, residual: Rotated, step: Unknowns) -> States:
        """The best nodes after a step in the unknowns."""
        rows, size, _ = residual.taken.shape
        taken = product(self.jacobian.taken.reshape(rows * size, len(step)), step)
        taken += residual.taken.ravel()
        return self.chain.nodes(taken.reshape(rows, size, 1))[:, :, 0]

    def remainder(self, residual: Rotated, step: Unknowns) -> Float[np.ndarray, " remaining"]:
        """What those nodes leave of the residual."""
        left, matrix = residual.remainder[:, 0].copy(), self.jacobian.remainder
        left[: len(matrix)] += product(matrix, step)
        return left

    def unexplained(self, remainder: Remainder, factor: Curvature) -> tuple[Residuals, AtNodes]:
        """What the nodes and the unknowns leave, if factor·factorᵀ is the inverse curvature."""
        matrix, left = self.jacobian.remainder, remainder.copy()
        steps = factor @ (factor.T @ inner_products(matrix, remainder))
        left[: len(matrix)] -= product(matrix, steps)
        return self.chain.left(left)

    def regression(self, residual: Rotated) -> Float[np.ndarray, "rows unknowns+1"]:
        """The Jacobian and then the residual, with the rows that no unknown affects as one."""
        own, matrix = residual.remainder, self.jacobian.remainder
        rows = np.zeros((len(matrix) + 1, matrix.shape[1] + 1), order="F")
        rows[:-1, :-1], rows[:-1, -1:] = matrix, own[: len(matrix)]
        rows[-1, -1] = np.linalg.norm(own[len(matrix) :])
        return rows
