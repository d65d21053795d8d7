"""The parts of the weak form, against closed forms."""

import numpy as np
import pytest

from nullcline.data.column_roles import Roles
from nullcline.data.grids import Grid, differences
from nullcline.inference.weak_form.columns import unbiased_power
from nullcline.inference.weak_form.fitting import WeakFit
from nullcline.inference.weak_form.generalised import final_estimate
from nullcline.inference.weak_form.gridding import gridded
from nullcline.inference.weak_form.scattered import through_points
from nullcline.inference.weak_form.terms import FieldTerm, library, rate
from nullcline.spec.points import field_data

U, U_X, U_XX = ((0, (0, n)) for n in range(3))
ROLES = Roles("t", None, ("u",), space=("x",))


def heat(t, x):
    """u_t = 0.1*u_xx."""
    return sum(np.exp(-0.1 * k**2 * t) * np.sin(k * x + k) for k in (1, 2.5, 4))


def points(times, places, noise=0.0, seed=0):
    t, x = (each.ravel() for each in np.meshgrid(times, places, indexing="ij"))
    values = heat(t, x) + noise * np.random.default_rng(seed).normal(size=len(t))
    return field_data(ROLES, np.column_stack([t, x]), values[:, None])


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("power", [1, 1.4])
def test_differences_are_exact_for_polynomials(order, power):
    axis, curve = np.linspace(0, 1, 30) ** power, np.polynomial.Polynomial([1, 2, -3, 4, 5, -6, 2])
    found = differences(axis, order, 13, 7) @ curve(axis)
    np.testing.assert_allclose(found, curve.deriv(order)(axis), atol=1e-5)


def test_a_grid_is_seen_in_any_order_and_with_rounded_places():
    data = points(np.linspace(0, 1, 12), np.round(np.linspace(0, 1, 31), 3))
    grid = Grid.of(data.take(np.random.default_rng(0).permutation(len(data))[5:]))
    assert grid.shape == (12, 31) and np.isnan(grid.values).sum() == 5
    np.testing.assert_allclose(grid.axes[1], np.linspace(0, 1, 31), atol=1e-15)
    assert Grid.of(data.take(np.arange(len(data)) % 3 == 0).take(slice(None, None, 2))) is None


def test_the_noise_is_told_from_the_field():
    grid = Grid.of(points(np.linspace(0, 2, 80), np.linspace(0, 6, 100), 0.003))
    assert grid.noise[0] == pytest.approx(0.003, rel=0.05)


@pytest.mark.parametrize(("end", "last", "period"), [(4, False, 90), (4, True, 89), (3, True, 0)])
def test_a_period_is_found_with_or_without_its_last_place(end, last, period):
    places = np.linspace(0, end * np.pi, 90, endpoint=last)
    assert Grid.of(points(np.linspace(0, 2, 60), places, 0.01)).periods == (0, period)


@pytest.mark.parametrize("power", [2, 3, 4, 5])
def test_powers_of_noisy_values_are_unbiased(power):
    errors, weights = np.polynomial.hermite_e.hermegauss(10)
    mean = weights @ unbiased_power(1.3 + 0.7 * errors, power, 0.7) / weights.sum()
    assert mean == pytest.approx(1.3**power)


def test_a_derivative_of_a_power_is_expanded():
    assert FieldTerm((0, 2), (U, U, U)).expanded() == {(U, U, U_XX): 3, (U, U_X, U_X): 6}


@pytest.mark.parametrize(("fields", "coordinates"), [(1, 2), (1, 3), (2, 2), (2, 3), (6, 3)])
def test_no_term_comes_twice(fields, coordinates):
    products = [frozenset(term.expanded()) for term in library(fields, coordinates)]
    assert len(set(products)) == len(products) < 1000


def test_the_noise_map_has_its_adjoint():
    form = gridded(points(np.linspace(0, 2, 30), np.linspace(0, 6, 40), 0.01)).form
    noise = form.noise_map([rate(0, 1, 2), FieldTerm((0, 3), (U, U))], np.array([-1, 0.3]))
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(1, 30, 40)), rng.normal(size=(len(form.modes), 2)) @ [1, 1j]
    assert np.vdot(weights, noise.forward(values)).real == pytest.approx(
        np.sum(noise.adjoint(weights) * values)
    )


@pytest.mark.parametrize("noise", [0.01, 0.3])
def test_a_coefficient_scatters_as_its_interval_says(noise):
    errors = []
    for seed in range(16):
        form = gridded(points(np.linspace(0, 2, 30), np.linspace(0, 6, 50), noise, seed)).form
        fit = WeakFit.afresh(form, rate(0, 1, 2), (FieldTerm((0, 2), (U,)),)).sharpened()
        (value,), factor = final_estimate([fit])
        errors.append((value - 0.1) / np.linalg.norm(factor))
    assert abs(np.mean(errors)) < 0.75 and 0.55 < np.std(errors) < 1.45


def test_a_spline_follows_scattered_points():
    rng = np.random.default_rng(0)
    places = rng.random((1500, 2)) * [2, 6]
    values = heat(*places.T) + 0.02 * rng.normal(size=1500)
    spline, noise = through_points(field_data(ROLES, places, values[:, None]))
    assert noise[0] == pytest.approx(0.02, rel=0.1)
    assert np.std(spline.at(places, (0, 0))[:, 0] - heat(*places.T)) < 0.008
