import numpy as np
import pytest
from numpy.polynomial import legendre

from nullcline.backends.tableaus import gauss_legendre


@pytest.mark.parametrize("q", [1, 2, 3, 8, 33, 100, 500])
def test_the_order_conditions_hold(q):
    """Butcher's B(2q), C(q) and D(q), in Legendre polynomials: high powers would all be near 0."""
    tableau = gauss_legendre(q)
    a, b, z = tableau.a, tableau.b, 2 * tableau.c - 1
    np.testing.assert_allclose(b @ legendre.legvander(z, 2 * q - 1), np.eye(2 * q)[0], atol=1e-11)
    values = legendre.legvander(z, q - 1)
    for matrix, end in ((a, -1), (a.T * b / b[:, None], 1)):
        integrals = legendre.legval(z, legendre.legint(np.eye(q), lbnd=end)).T / 2
        np.testing.assert_allclose(matrix @ values, -end * integrals, atol=1e-9)


@pytest.mark.parametrize("q", [1, 2, 3])
def test_the_error_falls_with_twice_the_stages(q):
    tableau = gauss_legendre(q)

    def error(h):
        step = 1 + h * tableau.b @ np.linalg.solve(np.eye(q) - h * tableau.a, np.ones(q))
        return abs(step ** round(1 / h) - np.e)

    assert np.log2(error(0.25) / error(0.125)) == pytest.approx(2 * q, abs=0.1)
