"""Approximations of the curvature in the weights. They precondition a step, and stand in for the
posterior."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from nullcline.backends.jax.normal_equations import Blocks, Kronecker, Root, in_bases
from nullcline.backends.points import Points
from nullcline.inference.objective import inverse_factor
from nullcline.inference.optimize.symmetric import eigenpairs
from nullcline.models.base import Model
from nullcline.shapes import Curvature, Float, Int, States, Theta, ThetaMask

# A longer side of a matrix keeps its axes, since its eigenvectors would cost more than they save.
_LONGEST_SIDE = 1024
# Of the diagonal. Products in single precision resolve nothing smaller.
_ROUNDING = 1e-7


class Inverse(NamedTuple):
    """Of an approximate curvature."""

    root: Root
    variances: Theta


class Approximation(ABC):
    """Of the defects' curvature in theta."""

    diagonal: Theta

    @abstractmethod
    def inverse(self, added: Theta) -> Inverse:
        """Once this is added to the diagonal."""


@dataclass(frozen=True, eq=False)
class ByRate(Approximation):
    """A block for each rate, where no two rates share a weight."""

    diagonal: Theta
    places: list[Int[np.ndarray, " _"]]
    blocks: list[Curvature]

    @classmethod
    def of(cls, model: Model, points: Points, weights: States, free: ThetaMask) -> Self:
        """`weights` are the inverse variances of the rates at the points."""
        diagonal, places, blocks = np.zeros(len(free)), [], []
        for weight, (own, slopes) in zip(weights.T, model.rate_slopes(*points, free), strict=True):
            slopes *= np.sqrt(weight)[:, None]
            places.append(own)
            blocks.append(slopes.T @ slopes)
            diagonal[own] = blocks[-1].diagonal()
        return cls(diagonal, places, blocks)

    def inverse(self, added: Theta) -> Inverse:
        shape = len(self.places), max(map(len, self.places))
        places, factors = np.full(shape, len(added)), np.zeros((*shape, shape[1]))
        variances, added = np.zeros(len(added)), added + _ROUNDING * self.diagonal
        for at, (own, block) in enumerate(zip(self.places, self.blocks, strict=True)):
            factor, count = inverse_factor(block + np.diag(added[own]))[0], len(own)
            places[at, :count], factors[at, :count, :count] = own, factor
            variances[own] = np.sum(factor**2, axis=1)
        return Inverse(Blocks(places, factors), variances)


@dataclass(frozen=True, eq=False)
class ByMatrix(Approximation):
    """Kronecker factors for each matrix of weights, which need only its shape."""

    diagonal: Theta
    # For each: the bases of its rows and of its columns, and the curvature in them, which is
    # infinite for a weight that is not free.
    matrices: list[tuple[np.ndarray | None, np.ndarray | None, np.ndarray]]

    @classmethod
    def of(
        cls, model: Model, gradients: Float[np.ndarray, "probes theta"], free: ThetaMask
    ) -> Self:
        """From gradients whose covariance is the curvature."""
        shapes, matrices = model.weight_shapes, []
        for shape, places in zip(shapes, _places(shapes), strict=True):
            own, is_free = gradients[:, places].reshape(-1, *shape), free[places].reshape(shape)
            left = right = None
            if is_free.all():
                left, right = _basis(own), _basis(own.swapaxes(1, 2))
            squares = np.mean(in_bases(_transposed(left), _transposed(right), own) ** 2, axis=0)
            # A few probes give the sums of rows and of columns well, and single entries badly.
            squares = np.outer(squares.sum(axis=1), squares.sum(axis=0)) / max(
                squares.sum(), 1e-300
            )
            squares += _ROUNDING * squares.mean()
            matrices.append((left, right, np.where(is_free, squares, np.inf)))
        return cls(np.mean(gradients**2, axis=0), matrices)

    def inverse(self, added: Theta) -> Inverse:
        shapes, roots, variances = [each[2].shape for each in self.matrices], [], []
        for places, (left, right, own) in zip(_places(shapes), self.matrices, strict=True):
            rows, columns = (None if each is None else each**2 for each in (left, right))
            rotated = in_bases(
                _transposed(rows), _transposed(columns), added[places].reshape(own.shape)
            )
            inverse = np.divide(1, own + rotated, out=np.zeros(own.shape), where=own + rotated > 0)
            roots.append((left, right, np.sqrt(inverse)))
            variances.append(in_bases(rows, columns, inverse).ravel())
        return Inverse(Kronecker(roots), np.concatenate(variances))


def _places(shapes: Sequence[tuple[int, ...]]) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *np.cumsum(np.prod(shapes, axis=1))])]


def _basis(gradients: Float[np.ndarray, "probes side other"]) -> np.ndarray | None:
    probes, side, other = gradients.shape
    # Too few samples would miss some directions altogether.
    if not 1 < side <= min(_LONGEST_SIDE, probes * other // 2):
        return None
    samples = gradients.swapaxes(0, 1).reshape(side, -1)
    return eigenpairs(samples @ samples.T)[1]


def _transposed(basis: np.ndarray | None) -> np.ndarray | None:
    return None if basis is None else basis.T
