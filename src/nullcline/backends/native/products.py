"""How fast a long product of matrices grows."""

import numpy as np

from nullcline.backends.native.builder import REAL, Builder, Memory
from nullcline.backends.native.compiling import Routine
from nullcline.backends.native.steps import set_identity
from nullcline.shapes import Float, PerRow, RowMask


def growth_factors(matrices: Float[np.ndarray, "rows size size"], restarts: RowMask) -> PerRow:
    """By how much each matrix multiplies the largest entry of the product of those before it.

    At a restart the product is the identity, and the factor is 1.
    """
    found = np.ones(len(matrices))
    _grow(np.ascontiguousarray(matrices), restarts.astype(np.int64), found, lanes=1)
    return found


@Routine
def _grow(code: Builder, matrices: Memory, restarts: Memory, found: Memory) -> None:
    size = matrices.shape[1]
    old, new = code.array(size, size, kind=REAL), code.array(size, size, kind=REAL)
    for step in code.range(found.shape[0]):
        with code.when(restarts[step] != 0):
            set_identity(old)
        with code.when(restarts[step] == 0):
            largest = code.variable(1e-300)
            for row in code.range(size):
                for column in code.range(size):
                    total = code.variable(0.0)
                    for inner in code.range(size):
                        total.value += matrices[step, row, inner] * old[inner, column]
                    new[row, column] = entry = total.value
                    # NaN, once met, stays.
                    larger = code.maximum(largest.value, abs(entry))
                    largest.value = code.where(entry != entry, entry, larger)
            found[step] = largest.value
            for row in code.range(size):
                for column in code.range(size):
                    old[row, column] = new[row, column] / largest.value
