"""The chain with far links, beside the same as dense matrices."""

import numpy as np
import pytest
from scipy import linalg

from nullcline.backends.segments import FarLinks
from nullcline.inference.optimize.banded import BandedChain


@pytest.mark.parametrize("reach", [0, 1, 4, 30])
def test_it_is_the_dense_least_squares_problem(reach):
    rng, count, unit = np.random.default_rng(0), 11, np.array([0.1, 20.0])
    sensors, (before, after) = rng.normal(size=(count, 1, 2)), rng.normal(size=(2, count, 2, 2))
    own = np.arange(count)[:, None]
    rows = np.maximum(own - rng.integers(0, reach + 1, (count, 3)), 0)
    far = FarLinks(rows, np.array([0, 1, 0]), rng.normal(size=(count, 2, 3)))
    before[0] = 0
    links = linalg.block_diag(*after) + np.roll(linalg.block_diag(*before), -2, axis=1)
    for (row, term), node in np.ndenumerate(rows):
        links[2 * row : 2 * row + 2, 2 * node + far.states[term]] += far.slopes[row, :, term]
    units, starts = np.tile(unit, count), np.zeros(1, int)
    matrix = np.vstack([linalg.block_diag(*sensors), links / units[:, None] / 0.5]) * units
    given = sensors, before, after, np.full((count, 2), 0.5), np.full(2, 1e-14), unit, starts
    chain = BandedChain(*given, far=far)
    residual, defect = rng.normal(size=(count, 1, 1)), rng.normal(size=(count, 2, 1))
    target = np.r_[residual.ravel(), defect.ravel() / 0.5]
    expected = -np.linalg.lstsq(matrix, target)[0]
    nodes, misfits, defects = chain.solve(residual, defect)
    assert nodes.ravel() == pytest.approx(expected, rel=1e-6)
    left = np.r_[misfits.ravel(), defects.ravel()]
    assert left == pytest.approx(target + matrix @ expected, abs=1e-7)
    normal = matrix.T @ matrix
    volume = np.linalg.slogdet(normal)[1] + 2 * count * np.log(0.25)
    assert chain.log_determinant == pytest.approx(volume)
    variances = np.diagonal(chain.covariances(), axis1=1, axis2=2).ravel()
    assert variances == pytest.approx(np.diag(np.linalg.inv(normal)) * units**2, rel=1e-6)
