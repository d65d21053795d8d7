from dataclasses import replace

import numpy as np
import pytest
from inference.tank import ODE, THETA
from numpy.testing import assert_allclose

from nullcline.models.equations import Equations
from nullcline.models.parameters import Interval, Parameters

# A named value in [0, 2]; then two groups of weights, of which the second has one that is fixed.
MIXED = Parameters(
    ("k",),
    low=np.r_[0, np.full(4, -np.inf)],
    high=np.r_[2, np.full(4, np.inf)],
    free=np.array([True, True, True, False, True]),
    precision=np.array([0.0, 1, 1, 4, 4]),
    groups=np.array([-1, 0, 0, 1, 1]),
)


def test_those_of_a_model_are_free_and_flat_within_its_bounds():
    found = Parameters.of(Equations.of(ODE, THETA))
    assert found.names == ("k", "a", "b")
    assert found.low.tolist() == [-np.inf] * 3
    assert found.high.tolist() == [5, np.inf, np.inf]
    assert found.free.all()
    assert not found.has_priors
    assert MIXED.has_priors


@pytest.mark.parametrize(("step", "reached"), [(0.5, 1.5), (7, 2), (-7, 0)])
def test_a_step_moves_only_the_free_values_and_stays_within_the_bounds(step, reached):
    theta = np.ones(5)
    assert MIXED.moved(theta, np.array([step, 1, 2, 3])).tolist() == [reached, 2, 3, 1, 4]
    assert theta.tolist() == [1] * 5


def test_damping_is_averaged_over_a_group_only_if_it_has_a_prior():
    curvature = np.diag([1.0, 2, 6, 9])
    assert MIXED.metric(curvature.diagonal()).tolist() == [1, 4, 4, 9]
    assert replace(MIXED, precision=np.zeros(5)).metric(curvature.diagonal()).tolist() == [
        1,
        2,
        6,
        9,
    ]


def test_a_precision_becomes_the_determined_count_over_the_sum_of_squares():
    found = MIXED.best_precision(np.array([1, 0.6, 0.8, 99, 0.5]), np.array([1, 0.9, 1, 0.4]))
    # Each count has a tenth added.
    assert_allclose(found, [0, 2.0 / 1.0, 2.0 / 1.0, 4, 0.5 / 0.25], rtol=1e-6)


@pytest.mark.parametrize(("before", "size", "after"), [(1, 0, 10), (1, 1e3, 0.1), (5e5, 0, 1e6)])
def test_a_precision_moves_at_most_tenfold_and_stays_finite(before, size, after):
    parameters = replace(MIXED, precision=np.r_[0.0, np.full(4, before)])
    assert parameters.best_precision(np.full(5, size), np.ones(4))[1] == pytest.approx(after)


@pytest.mark.parametrize(("half", "ends"), [(0.25, (1.25, 1.75)), (1, (0.5, 2)), (np.inf, (0, 2))])
def test_only_named_values_have_intervals_which_are_cut_at_the_bounds(half, ends):
    assert MIXED.intervals(np.full(5, 1.5), np.full(5, half)) == (Interval("k", 1.5, *ends),)
