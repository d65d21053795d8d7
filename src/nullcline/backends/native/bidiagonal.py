"""The QR factorisation of a chain's block bidiagonal matrix, by Givens rotations.

The nodes are eliminated from the last to the first. Each has a triangle, into which go the rows of
its observations, what is left of the next node's links, and its own links. Right-hand sides lie
along the last axis, where they fill the lanes.

Each routine takes the nodes from `first` to `end` as a chain of their own.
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
    """Right-hand sides, in the observations' rows and in the links'.

    `residuals` may have no channels, which stands for zeros.
    """

    residuals: Float[Any, "nodes channels problems"]
    defects: Float[Any, "nodes states problems"]


class Blocks(NamedTuple):
    """The matrix, before its columns are multiplied by `unit` and its links by weights/unit."""

    observation: Float[Any, "nodes channels states"]
    before: Float[Any, "nodes states states"]
    after: Float[Any, "nodes states states"]
    weights: Float[Any, "nodes states"]
    unit: Float[Any, " states"]
    # Of a further row for each node and state.
    diagonal: Float[Any, " states"]


@Routine
def factorize(code: Builder, first: Value, end: Value, blocks: Blocks, factors: Factors) -> None:
    """Fill the factors."""
    (_, channels, size), unit = blocks.observation.shape, blocks.unit
    links, row = code.array(size, 2 * size, kind=REAL), code.array(size, kind=REAL)
    for node in code.range(end - 1, first - 1, step=-1):
        triangle, rotations = factors.triangles[node], factors.rotations[node]
        triangle.fill(0.0)
        for state in code.range(size):
            triangle[state, state] = blocks.diagonal[state]
        for channel in code.range(channels):
            for state in code.range(size):
                row[state] = blocks.observation[node, channel, state] * unit[state]
            _eliminate(code, triangle, row, rotations[channel])
        for state in code.range(size):
            _eliminate(code, triangle, links[state].after(size), rotations[channels + state])
        for state in code.range(size):
            link, weight = links[state], blocks.weights[node, state] / unit[state]
            for other in code.range(size):
                link[other] = weight * unit[other] * blocks.after[node, state, other]
                link[size + other] = weight * unit[other] * blocks.before[node, state, other]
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
            _turn(code, top, row, cosine, sine, column + 1)


@Routine
def rotate(
    code: Builder,
    first: Value,
    end: Value,
    rotations: Memory,
    weights: Memory,
    defects: Memory,
    sides: Sides,
    taken: Memory,
) -> None:
    """Apply Qᵀ to the sides' residuals and to these weighted defects, which may be the sides' own.
    What goes into the triangles' rows is `taken`."""
    size = weights.shape[1]
    for node in code.range(end - 1, first - 1, step=-1):
        for state in code.range(size):
            rows = taken[node, state], sides.defects[node, state], defects[node, state]
            weight = weights[node, state]
            for top, weighted, given in _in_lanes(code, rows):
                top.value, weighted.value = 0.0, weight * given.value
        for row, turns in _rows(code, rotations, sides, node, end, backward=False):
            for state in code.range(size):
                with code.when(turns[state, 1] != 0):
                    _turn(code, taken[node, state], row, turns[state, 0], turns[state, 1])


@Routine
def rotate_back(code: Builder, first: Value, end: Value, rotations: Memory, sides: Sides) -> None:
    """Apply Q in place, with zeros in the triangles' rows."""
    _, size, problems = sides.defects.shape
    top = code.array(size, problems, kind=REAL)
    for node in code.range(first, end):
        for (each,) in _in_lanes(code, (top.reshape(top.size),)):
            each.value = 0.0
        for row, turns in _rows(code, rotations, sides, node, end, backward=True):
            for state in code.range(size - 1, -1, step=-1):
                with code.when(turns[state, 1] != 0):
                    _turn(code, top[state], row, turns[state, 0], -turns[state, 1])


@Routine
def substitute(code: Builder, first: Value, end: Value, triangles: Memory, taken: Memory) -> None:
    """Overwrite right-hand sides b with the x for which R·x + b is zero."""
    size = taken.shape[1]

    def add(row: Memory, factor: Value, known: Memory) -> None:
        for total, term in _in_lanes(code, (row, known)):
            total.value = code.multiply_add(factor, term.value, total.value)

    for node in code.range(first, end):
        for state in code.range(size - 1, -1, step=-1):
            row, coefficients = taken[node, state], triangles[node, state]
            for other in code.range(code.where(node > first, size, 0)):
                add(row, coefficients[size + other], taken[node - 1, other])
            for other in code.range(state + 1, size):
                add(row, coefficients[other], taken[node, other])
            factor = -1.0 / coefficients[state]
            for (each,) in _in_lanes(code, (row,)):
                each.value *= factor


def _rows(
    code: Builder, rotations: Memory, sides: Sides, node: Value, end: Value, backward: bool
) -> Iterator[tuple[Memory, Memory]]:
    """Loops over the rows that go into a node's triangle, each with its rotations."""
    size = sides.defects.shape[1]
    following, links = code.where(node + 1 < end, size, 0), rotations.shape[1] - size
    blocks = [
        (sides.residuals[node], sides.residuals.shape[1], 0),
        (sides.defects[node + 1], following, links - size),
        (sides.defects[node], size, links),
    ]
    for rows, length, offset in reversed(blocks) if backward else blocks:
        for index in code.range(length - 1, -1, step=-1) if backward else code.range(length):
            yield rows[index], rotations[node, offset + index]


def _turn(
    code: Builder, top: Memory, row: Memory, cosine: Value, sine: Value, begin: Value | int = 0
) -> None:
    for lower, upper in _in_lanes(code, (row, top), begin):
        a, b = upper.value, lower.value
        upper.value = code.multiply_add(cosine, a, sine * b)
        lower.value = code.multiply_add(cosine, b, -sine * a)


def _in_lanes(
    code: Builder, rows: tuple[Memory, ...], begin: Value | int = 0
) -> Iterator[list[Memory]]:
    """Loops along the rows, as far as the first goes: by whole vectors, and then one by one."""
    end = rows[0].shape[0]
    middle = begin + ((end - begin) & -code.lanes)
    for kind, ends, step in ((code.vector, (begin, middle), code.lanes), (REAL, (middle, end), 1)):
        for index in code.range(*ends, step=step):
            yield [Memory(code, each.after(index).pointer, kind, ()) for each in rows]
