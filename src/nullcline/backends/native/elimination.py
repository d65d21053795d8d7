"""Small dense linear systems, one in each lane."""

from nullcline.backends.native.builder import Builder, Memory, Value


def solve(code: Builder, matrix: Memory, sides: Value | int) -> None:
    """Overwrite the right-hand sides, which follow a square matrix, with the solutions.

    This is Gaussian elimination with pairwise pivoting, in which lanes need not swap alike.
    Zeros are skipped, since the Jacobians of large systems are mostly zeros.
    """
    size = matrix.shape[0]
    end = size + sides
    for column in code.range(size):
        top = matrix[column]
        for index in code.range(column + 1, size):
            row = matrix[index]
            with code.when(row[column] != 0):
                swap = abs(row[column]) > abs(top[column])
                with code.when(swap):
                    for at in code.range(column, end):
                        upper, lower = top[at], row[at]
                        top[at] = code.where(swap, lower, upper)
                        row[at] = code.where(swap, upper, lower)
                factor = code.where(row[column] == 0, 0.0, -row[column] / top[column])
                for at in code.range(column + 1, end):
                    row[at] = code.multiply_add(factor, top[at], row[at])
    for index in code.range(size - 1, -1, step=-1):
        row = matrix[index]
        for side in code.range(size, end):
            total = code.variable(row[side])
            for at in code.range(index + 1, size):
                total.value -= row[at] * matrix[at, side]
            row[side] = total.value / row[index]
