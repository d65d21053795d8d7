"""A linear recurrence, which carries derivatives from one step to the next."""

import numpy as np

from nullcline.backends.native.builder import Builder, Memory
from nullcline.backends.native.compiling import Routine
from nullcline.shapes import Float


def recur(
    matrices: Float[np.ndarray, "steps outputs carried"],
    added: Float[np.ndarray, "steps outputs columns"],
    first: Float[np.ndarray, "carried columns"],
) -> Float[np.ndarray, "steps outputs columns"]:
    """y[k] = matrices[k] @ (the first rows of y[k − 1]) + added[k]."""
    found = np.array(added, order="C")
    _recur(np.ascontiguousarray(matrices), np.ascontiguousarray(first), found, lanes=1)
    return found


@Routine
def _recur(code: Builder, matrices: Memory, first: Memory, found: Memory) -> None:
    address = code.variable(code.address(first))
    for step in code.range(found.shape[0]):
        carried = code.memory(address.value, first.kind, first.shape)
        for output in code.range(found.shape[1]):
            row = found[step, output]
            for index in code.range(first.shape[0]):
                factor, source = matrices[step, output, index], carried[index]
                for column in code.range(first.shape[1]):
                    row[column] = code.multiply_add(factor, source[column], row[column])
        address.value = code.address(found[step])
