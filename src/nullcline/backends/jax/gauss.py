"""Gauss-Legendre tableaus with any number of stages."""

from functools import lru_cache

import numpy as np
from numpy.polynomial import legendre

from nullcline.backends.jax.steps import Tableau


@lru_cache(maxsize=16)
def gauss_legendre(stages: int) -> Tableau:
    """Of order 2·stages, and symplectic.

    Each Lagrange polynomial is expanded in Legendre's, whose integrals are known. No matrix is
    inverted, so it stays accurate at hundreds of stages.
    """
    nodes, weights = legendre.leggauss(stages)
    values = legendre.legvander(nodes, stages)
    # Each is (2k + 1) times the integral of P_k from −1 to a node.
    integrals = values[:, 1:] - np.column_stack([-values[:, :1], values[:, :-2]])
    return Tableau(integrals @ values[:, :-1].T * weights / 4, weights / 2, 2 * stages)
