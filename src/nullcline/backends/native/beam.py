"""A beam search for the columns that best fit a target, with a subset in each lane."""

from typing import Any, NamedTuple

import numpy as np

from nullcline.backends.native.builder import REAL, WHOLE, Builder, Memory, Value
from nullcline.backends.native.compiling import Routine
from nullcline.shapes import Columns, Float, Int, PerColumn, PerRow

# Subsets kept at each size. The cost grows in proportion, and lanes come in powers of two.
WIDTH = 32
# Of a column's squared length: what is left of it beside others is found by subtraction, and
# below this it is rounding.
LEAST_LENGTH = 1e-12
# An odd number that scatters the bits of whatever it multiplies.
_SCATTER = 0x2545F4914F6CDD1D


class Beam(NamedTuple):
    """The subsets of each size from 1 on, in no order."""

    # As many as the size, and then -1.
    columns: Int[Any, "sizes width sizes"]
    # What each leaves of the target; infinite where there is no subset.
    squares: Float[Any, "sizes width"]


def beam_search(
    design: Columns, target: PerRow, factors: PerColumn, floor: float, most: int
) -> Beam:
    """The subsets with the least (sum of squares + `floor`) times their columns' `factors`."""
    found = Beam(np.full((most, WIDTH, most), -1), np.full((most, WIDTH), np.inf))
    arrays = (np.ascontiguousarray(each, float) for each in (design.T, target, factors))
    _search(*arrays, float(floor), found, lanes=WIDTH)
    return found


class _Subsets:
    """All that is known of each subset, in one array so that it is copied as one."""

    def __init__(self, code: Builder, columns: Value, rows: Value, most: Value) -> None:
        self.whole = code.array(1 + columns + (1 + most) * rows)
        self.factor = self.whole.reshape()
        # What an orthonormal basis of it leaves of each column's squared length, and of the target.
        self.lengths = self.whole.after(1).reshape(columns)
        self.residual = self.whole.after(1 + columns).reshape(rows)
        self.basis = self.whole.after(1 + columns + rows).reshape(most, rows)


class _Extensions:
    """The best distinct subsets that have one column more. Each is named by a hash."""

    def __init__(self, code: Builder) -> None:
        self._code, self._worst = code, code.variable(0)
        self.costs = code.array(code.lanes, kind=REAL)
        table = code.array(3, code.lanes, kind=WHOLE)
        self.parents, self.added, self.names = (table[row] for row in range(3))

    def clear(self) -> None:
        """Forget all that were offered."""
        self.costs.fill(np.inf)
        self.names.fill(0)

    def offer(self, cost: Value, parent: Value, column: Value, parent_name: Value) -> None:
        """It takes the place of the worst, or of the same subset by another way."""
        code, costs, worst = self._code, self.costs, self._worst
        with code.when(cost < costs[worst.value]):
            scattered = (column + 1) * _SCATTER
            name = parent_name + (scattered ^ (scattered // 2**29)) * _SCATTER
            place = code.variable(worst.value)
            for at in code.range(code.lanes):
                place.value = code.where(self.names[at] == name, at, place.value)
            with code.when(cost < costs[place.value]):
                costs[place.value], self.names[place.value] = cost, name
                self.parents[place.value], self.added[place.value] = parent, column
                for at in code.range(code.lanes):
                    worst.value = code.where(costs[at] > costs[worst.value], at, worst.value)


@Routine
def _search(
    code: Builder, columns: Memory, target: Memory, factors: Memory, floor: Value, found: Beam
) -> None:
    (count, rows), most = columns.shape, found.squares.shape[0]
    subsets, before = (_Subsets(code, count, rows, most) for _ in range(2))
    best, names = _Extensions(code), code.array(code.lanes, kind=WHOLE)
    least, costs, squares = code.array(count), code.array(), code.array()
    # At first the empty subset alone. A lane with no subset has an infinite factor.
    subsets.factor.value = np.inf
    subsets.factor.by_lane()[0] = 1.0
    subsets.residual.assign(target)
    for column in code.range(count):
        length = _dot(columns[column], columns[column])
        subsets.lengths[column], least[column] = length, LEAST_LENGTH * length
    squares.value = _dot(subsets.residual, subsets.residual)
    for size in code.range(most):
        best.clear()
        for column in code.range(count):
            length, overlap = subsets.lengths[column], _dot(columns[column], subsets.residual)
            left = code.maximum(squares.value - overlap * overlap / length, 0.0) + floor
            cost = left * subsets.factor.value * factors[column]
            costs.value = code.where(length > least[column], cost, np.inf)
            for lane in code.range(code.lanes):
                best.offer(costs.by_lane()[lane], lane, column, names[lane])
        names.assign(best.names)
        before.whole.assign(subsets.whole)
        for lane in code.range(code.lanes):
            parent, added = best.parents[lane], best.added[lane]
            for at in code.range(1 + count + (1 + size) * rows):
                subsets.whole.by_lane()[at, lane] = before.whole.by_lane()[at, parent]
            for row in code.range(rows):
                subsets.basis.by_lane()[size, row, lane] = columns[added, row]
            is_used = best.costs[lane] < np.inf
            subsets.factor.by_lane()[lane] *= code.where(is_used, factors[added], np.inf)
            for at in code.range(size):
                found.columns[size, lane, at] = found.columns[size - 1, parent, at]
            found.columns[size, lane, size] = added
        _extend(code, subsets, columns, size)
        squares.value = _dot(subsets.residual, subsets.residual)
        for lane in code.range(code.lanes):
            with code.when(best.costs[lane] < np.inf):
                found.squares[size, lane] = squares.by_lane()[lane]


def _extend(code: Builder, subsets: _Subsets, columns: Memory, size: Value) -> None:
    """Make the last vector of each basis orthonormal, and take it out of what is left."""
    unit = subsets.basis[size]
    # A second pass mends rounding.
    for _ in code.range(2):
        for earlier in code.range(size):
            _project_out(unit, subsets.basis[earlier])
    scale = 1.0 / code.intrinsic("sqrt", _dot(unit, unit))
    for row in code.range(unit.shape[0]):
        unit[row] *= scale
    _project_out(subsets.residual, unit)
    for column in code.range(columns.shape[0]):
        along = _dot(columns[column], unit)
        subsets.lengths[column] -= along * along


def _project_out(vector: Memory, unit: Memory) -> None:
    along = -_dot(vector, unit)
    for row in vector.code.range(vector.shape[0]):
        vector[row] = vector.code.multiply_add(along, unit[row], vector[row])


def _dot(a: Memory, b: Memory) -> Value:
    code = a.code
    total = code.variable(code.in_lanes(0.0))
    for row in code.range(a.shape[0]):
        total.value = code.multiply_add(a[row], b[row], total.value)
    found: Value = total.value
    return found
