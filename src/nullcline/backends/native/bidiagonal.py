"""The QR factorisation of a chain's block bidiagonal matrix, by Givens rotations.

The nodes are eliminated from the last to the first. Each has a triangle, into which go the rows of
its observations, what is left of the next node's links, and its own links. Right-hand sides lie
along the last axis, where they fill the lanes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from nullcline.backends.native.builder import REAL, Builder, Memory, Value
from nullcline.backends.native.compiling import Routine
from nullcline.shapes import Float

# The widest vector of any processor. What is left of a row after whole vectors goes one by one.
LANES = 8


class Factors(NamedTuple):
    """Q as rotations, each a cosine and a sine; and R."""

    rotations: Float[Any, "nodes channels+2*states states 2"]
    # The coefficients of a node, which form an upper triangle; then those of the node before.
    triangles: Float[Any, "nodes states 2*states"]


class Sides(NamedTuple):
    """Right-hand sides, in the triangles' rows, in the observations' and in the links'.

    `residuals` may have no channels, which stands for zeros.
    """

    nodes: Float[Any, "nodes states problems"]
    residuals: Float[Any, "nodes channels problems"]
    defects: Float[Any, "nodes states problems"]


@Routine
def factorize(
    code: Builder,
    observation: Memory,
    before: Memory,
    after: Memory,
    weights: Memory,
    diagonal: Memory,
    factors: Factors,
) -> None:
    """Fill the factors. The links count with their `weights`, and each node with the `diagonal`."""
    count, channels, size = observation.shape
    links, row = code.array(size, 2 * size, kind=REAL), code.array(size, kind=REAL)
    for node in code.range(count - 1, -1, step=-1):
        triangle, rotations = factors.triangles[node], factors.rotations[node]
        triangle.fill(0.0)
        for state in code.range(size):
            triangle[state, state] = diagonal[state]
        for channel in code.range(channels):
            row.assign(observation[node, channel])
            _eliminate(code, triangle, row, rotations[channel])
        for state in code.range(size):
            _eliminate(code, triangle, links[state].after(size), rotations[channels + state])
        for state in code.range(size):
            link, weight = links[state], weights[node, state]
            for other in code.range(size):
                link[other] = weight * after[node, state, other]
                link[size + other] = weight * before[node, state, other]
            _eliminate(code, triangle, link, rotations[channels + size + state])


def _eliminate(code: Builder, triangle: Memory, row: Memory, rotations: Memory) -> None:
    """Rotate a row into the triangle. An overflow gives NaN."""
    for column in code.range(triangle.shape[0]):
        top, rotation = triangle[column], rotations[column]
        a, b = top[column], row[column]
        rotation[0], rotation[1] = 1.0, 0.0
        with code.when(b != 0):
            square = code.multiply_add(a, a, b * b)
            length = code.intrinsic("sqrt", square)
            inverse = length * (1.0 / square)
            cosine, sine = a * inverse, b * inverse
            top[column], rotation[0], rotation[1] = length, cosine, sine
            _turn(code, top, row, cosine, sine, column + 1, row.shape[0])


@Routine
def rotate(
    code: Builder,
    begin: Value,
    end: Value,
    rotations: Memory,
    weights: Memory,
    defects: Memory,
    sides: Sides,
) -> None:
    """Apply Qᵀ to the problems from `begin` to `end`: the sides' residuals, and these defects."""
    count, size = weights.shape
    for node in code.range(count - 1, -1, step=-1):
        for state in code.range(size):
            rows = sides.nodes[node, state], sides.defects[node, state], defects[node, state]
            weight = weights[node, state]
            for top, weighted, given in _in_lanes(code, rows, begin, end):
                top.value, weighted.value = 0.0, weight * given.value
        for row, turns in _rows(code, rotations, sides, node, backward=False):
            for state in code.range(size):
                with code.when(turns[state, 1] != 0):
                    top = sides.nodes[node, state]
                    _turn(code, top, row, turns[state, 0], turns[state, 1], begin, end)


@Routine
def rotate_back(code: Builder, rotations: Memory, sides: Sides) -> None:
    """Apply Q, in place."""
    count, size, problems = sides.nodes.shape
    for node in code.range(count):
        for row, turns in _rows(code, rotations, sides, node, backward=True):
            for state in code.range(size - 1, -1, step=-1):
                with code.when(turns[state, 1] != 0):
                    top = sides.nodes[node, state]
                    _turn(code, top, row, turns[state, 0], -turns[state, 1], 0, problems)


@Routine
def substitute(code: Builder, triangles: Memory, nodes: Memory) -> None:
    """Overwrite right-hand sides b with the x for which R·x + b is zero."""
    count, size, problems = nodes.shape

    def add(row: Memory, factor: Value, known: Memory) -> None:
        for total, term in _in_lanes(code, (row, known), 0, problems):
            total.value = code.multiply_add(factor, term.value, total.value)

    for node in code.range(count):
        for state in code.range(size - 1, -1, step=-1):
            row, coefficients = nodes[node, state], triangles[node, state]
            for other in code.range(code.where(node > 0, size, 0)):
                add(row, coefficients[size + other], nodes[node - 1, other])
            for other in code.range(state + 1, size):
                add(row, coefficients[other], nodes[node, other])
            factor = -1.0 / coefficients[state]
            for (each,) in _in_lanes(code, (row,), 0, problems):
                each.value *= factor


def _rows(
    code: Builder, rotations: Memory, sides: Sides, node: Value, backward: bool
) -> Iterator[tuple[Memory, Memory]]:
    """Loops over the rows that go into a node's triangle, each with its rotations."""
    count, size, _ = sides.nodes.shape
    following, links = code.where(node + 1 < count, size, 0), rotations.shape[1] - size
    blocks = [
        (sides.residuals[node], sides.residuals.shape[1], 0),
        (sides.defects[node + 1], following, links - size),
        (sides.defects[node], size, links),
    ]
    for rows, length, first in reversed(blocks) if backward else blocks:
        for index in code.range(length - 1, -1, step=-1) if backward else code.range(length):
            yield rows[index], rotations[node, first + index]


def _turn(
    code: Builder, top: Memory, row: Memory, cosine: Value, sine: Value, begin: Any, end: Any
) -> None:
    for upper, lower in _in_lanes(code, (top, row), begin, end):
        a, b = upper.value, lower.value
        upper.value = code.multiply_add(cosine, a, sine * b)
        lower.value = code.multiply_add(cosine, b, -sine * a)


def _in_lanes(
    code: Builder, rows: tuple[Memory, ...], begin: Any, end: Any
) -> Iterator[list[Memory]]:
    """Loops over the rows' entries: by whole vectors, and then one by one."""
    middle = begin + ((end - begin) & -code.lanes)
    for kind, ends, step in ((code.vector, (begin, middle), code.lanes), (REAL, (middle, end), 1)):
        for index in code.range(*ends, step=step):
            yield [Memory(code, each.after(index).pointer, kind, ()) for each in rows]
