"""Eigenvalues of symmetric matrices."""

import numpy as np
from scipy import linalg


def eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """NumPy's divide and conquer can fail on clustered values, which strong priors give."""
    if not np.isfinite(matrix).all():
        return np.full(len(matrix), np.nan), np.full(matrix.shape, np.nan)
    return linalg.eigh(matrix, driver="evr", check_finite=False)
