"""Eigenvalues of symmetric matrices."""

import numpy as np
from scipy import linalg

from nullcline.shapes import Float


def eigenpairs(
    matrix: Float[np.ndarray, "n n"],
) -> tuple[Float[np.ndarray, " n"], Float[np.ndarray, "n n"]]:
    """The rising eigenvalues and their vectors, as columns; NaN if the matrix is not finite.

    NumPy's divide and conquer can fail on clustered values, which strong priors give.
    """
    if not np.isfinite(matrix).all():
        return np.full(len(matrix), np.nan), np.full(matrix.shape, np.nan)
    return linalg.eigh(matrix, driver="evr", check_finite=False)
