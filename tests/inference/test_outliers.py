"""Deletion residuals, and the residuals of censored cells."""

import numpy as np
import pytest
from inference.tank import TIMES, driven, estimate_on, noisy
from numpy.testing import assert_allclose
from scipy import stats

from nullcline.inference.censoring import censored_residuals
from nullcline.inference.outliers import deletion_residuals
from nullcline.inference.shooting import descend


@pytest.mark.parametrize("level", [1e-4, 1.0])
@pytest.mark.parametrize("row", [0, 17, 39])
def test_a_deletion_residual_is_the_root_of_what_its_cell_costs(level, row):
    whole = noisy(0.1)
    whole = driven(whole.measured[:, 0] + 0.3 * (np.arange(len(TIMES)) == row))
    (kept, cost), (left_out, less) = (
        descend(estimate_on(data).with_process(level=level), 30, 1e-8)
        for data in (whole, whole.blank(np.arange(len(TIMES)) == row))
    )
    for estimate in (kept, left_out):
        found = deletion_residuals(estimate, whole)[row, 0]
        assert abs(found) == pytest.approx(np.sqrt(cost - less), rel=0.03)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_censored_cell_costs_its_tail_probability(side):
    errors = np.array([-40.0, -3, -0.2, 0, 1, 4, 40])
    ones, sides = np.ones(len(errors)), np.full(len(errors), side)
    residuals, slopes = censored_residuals(errors, ones, sides)
    assert_allclose(residuals**2, -2 * stats.norm.logcdf(side * errors), atol=1e-12)
    moved = censored_residuals(errors + 1e-6, ones, sides)[0]
    assert_allclose((moved - residuals) / 1e-6, slopes, rtol=1e-4, atol=1e-6)
