"""Work on long arrays, shared among the cores. The pieces depend on the arrays' sizes alone, so
the results do not depend on the number of cores."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from nullcline.shapes import Float
from nullcline.workers import side_by_side

Result = TypeVar("Result")
# Entries of an array, about a millisecond's work. Fewer are not worth a thread.
PIECE = 500_000


def in_pieces(work: Callable[[int, int], Result], edges: Sequence[int]) -> list[Result]:
    """`work(begin, end)` between each edge and the next."""
    if len(edges) == 2:
        return [work(*edges)]
    return list(side_by_side(lambda ends: work(*ends), pairwise(edges)))


def product(
    matrix: Float[np.ndarray, "rows columns"], other: Float[np.ndarray, "columns ..."]
) -> Float[np.ndarray, "rows ..."]:
    """matrix @ other."""
    if matrix.size < 2 * PIECE:
        return np.asarray(matrix @ other)
    found = np.empty((len(matrix), *other.shape[1:]))
    in_pieces(lambda a, b: np.matmul(matrix[a:b], other, out=found[a:b]), _edges(matrix))
    return found


def inner_products(
    matrix: Float[np.ndarray, "rows columns"], other: Float[np.ndarray, "rows ..."]
) -> Float[np.ndarray, "columns ..."]:
    """matrix.T @ other. Any further rows of `other` meet zeros."""
    if matrix.size < 2 * PIECE:
        return np.asarray(matrix.T @ other[: len(matrix)])
    first, *others = in_pieces(lambda a, b: matrix[a:b].T @ other[a:b], _edges(matrix))
    for each in others:
        first += each
    return np.asarray(first)


def _edges(matrix: Float[np.ndarray, "rows columns"]) -> list[int]:
    """The pieces are tall, so that their products take less memory than they do."""
    rows, columns = matrix.shape
    return [*range(0, rows, max(PIECE // columns, 4 * columns)), rows]
