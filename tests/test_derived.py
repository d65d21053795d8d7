from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import stored

import nullcline as nc
from nullcline.inference.transformed import Ellipsoid
from nullcline.language.field_system import resolve_field
from nullcline.models.parameters import Interval
from nullcline.pipeline.derived import derived_intervals

TIMES = np.linspace(0, 5, 20)
NOISE = np.random.default_rng(0).normal(0, 0.1, 20)
DECAY = pd.DataFrame({"t": TIMES, "x": 3 * np.exp(-0.5 * TIMES) + NOISE, "u": 1.0})


def interval(function, centre, factor, ends=None, low=-np.inf):
    centre, factor = np.array(centre, float), np.array(factor, float)
    bounds = np.array([[low], [np.inf]]) * np.ones(len(centre))
    if ends is None:
        ends = (centre + np.outer([-1, 1], np.linalg.norm(factor, axis=1))).clip(*bounds)
    with np.errstate(all="ignore"):
        ellipsoid = Ellipsoid.of(centre, factor, np.array(ends, float), bounds)
        return ellipsoid.interval(lambda points: function(*points.T))


def test_a_sum_has_the_correlation():
    factor = np.array([[0.3, 0], [0.1, 0.2]])
    width = np.linalg.norm(factor.sum(axis=0))
    assert interval(np.add, [1, 2], factor) == pytest.approx([3 - width, 3 + width])


def test_a_ratio_has_the_interval_of_fieller():
    (a, b), factor = (2.0, 1.0), np.array([[0.9, 0], [-0.2, 0.7]])
    (aa, ab), (_, bb) = factor @ factor.T
    exact = np.sort(np.roots([b**2 - bb, -2 * (a * b - ab), a**2 - aa]))
    assert interval(np.divide, [a, b], factor) == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize("low", [-np.inf, 0])
def test_a_ratio_whose_denominator_may_be_zero_stays_positive(low):
    assert interval(lambda k: 1 / k, [0.1], [[0.15]], low=low) == pytest.approx([4, np.inf])
    ends = interval(np.divide, [2, 0.1], [[0.5, 0], [0, 0.15]], low=low)
    assert 0 < ends[0] < 8
    assert ends[1] == np.inf


def test_a_logarithm_has_no_end_at_zero_and_a_root_has():
    assert interval(np.log, [1], [[2]]) == pytest.approx([-np.inf, np.log(3)])
    assert interval(np.sqrt, [1], [[2]]) == pytest.approx([0, np.sqrt(3)], abs=1e-4)


def test_a_turn_and_a_plateau_are_inside_the_interval():
    assert interval(np.square, [1], [[2]]) == pytest.approx([0, 9], abs=1e-9)
    assert interval(lambda a: np.maximum(a, 0), [-1], [[2]]) == pytest.approx([0, 1])


def test_an_uneven_interval_is_carried_over():
    assert interval(lambda k: 1 / k, [1], [[0.6]], [[0.5], [4]]) == pytest.approx([0.25, 2])
    assert interval(lambda k: 2 * k, [1], [[0.6]], [[0.5], [np.inf]]) == pytest.approx([1, np.inf])


def test_a_product_along_a_valley_is_as_narrow_as_its_own_error():
    assert interval(np.multiply, [1, 1], [[2, 0.05], [-2, 0.05]]) == pytest.approx([0.9, 1.1])


@pytest.mark.parametrize(("denominator", "correlation"), [(0.5, 0), (0.3, -0.6), (0.3, 0.95)])
def test_a_wide_ratio_is_covered(denominator, correlation):
    factor = np.linalg.cholesky([[1, correlation], [correlation, 1]]) * [[0.3], [denominator]]
    estimates = 1 + np.random.default_rng(0).normal(size=(150, 2)) @ factor.T
    low, high = np.array([interval(np.divide, each, 1.96 * factor) for each in estimates]).T
    assert np.mean((low < 1) & (high > 1)) > 0.91
    assert np.median(low) > 0.2


def test_only_definitions_of_parameters_alone_are_reported(tmp_path):
    fit = nc.fit(
        DECAY,
        "x' = -loss; loss = k*x*u; two = 2; half_life = log(two)/k; turn = 2*pi*half_life; "
        "late = k*t; dosed = k*u; x ~ normal(x, s)",
    )
    k = fit.parameters.loc["k"]
    assert list(fit.derived.index) == ["half_life", "turn"]
    expected = np.log(2) / k[["value", "high", "low"]].to_numpy()
    np.testing.assert_allclose(fit.derived, [expected, 2 * np.pi * expected])
    fit.save(tmp_path / "model.ncl")
    pd.testing.assert_frame_equal(nc.load(tmp_path / "model.ncl").derived, fit.derived)
    assert fit.to_dict()["derived"]["half_life"]["low"] == pytest.approx(expected[1])
    assert f"{expected[0]:.6g}" in fit.summary()


def test_only_the_determined_combination_has_a_finite_interval():
    fit = nc.fit(DECAY, "x' = -k*x; k = a*b; total = a + b; life = 1/a/b")
    plain = nc.fit(DECAY, "x' = -k*x").parameters.loc["k"]
    np.testing.assert_allclose(fit.derived.loc["k"], plain, rtol=0.01)
    np.testing.assert_allclose(fit.derived.loc["life"], 1 / plain.iloc[[0, 2, 1]], rtol=0.01)
    assert fit.derived.loc["total", ["low", "high"]].tolist() == [-np.inf, np.inf]


def test_a_parameter_by_run_gives_one_for_each_run():
    runs = pd.concat([DECAY.assign(run="a"), DECAY.assign(run="b", t=2 * TIMES)])
    fit = nc.fit(runs, "x' = -k*x; k by run; life = 1/k")
    assert list(fit.derived.index) == ["life[a]", "life[b]"]
    np.testing.assert_allclose(fit.derived, 1 / fit.parameters[["value", "high", "low"]])


def test_a_table_of_fits_has_them():
    cells = pd.concat([DECAY.assign(cell=1), DECAY.assign(cell=2, t=2 * TIMES)])
    found = nc.fit(cells, "x' = -k*x; life = 1/k", each="cell")
    np.testing.assert_allclose(found[["life", "life_low"]], 1 / found[["k", "k_high"]])


def test_a_fit_with_no_definitions_has_an_empty_table():
    fit = stored("sparse")
    assert derived_intervals(fit.record) == ()
    assert list(fit.derived.columns) == ["value", "low", "high"]


def test_a_field_has_them_too():
    record = stored("field").record
    system = record.model.system
    name = system.parameters[0]
    text = f"{system.text}\ninverse = 1/{name}\nscaled = {name}*{system.fields[0]}"
    model = record.model.replace(system=resolve_field(text, system.coordinates, system.fields))
    parameters = (Interval(name, 2, 1, 4), *record.parameters[1:])
    (found,) = derived_intervals(replace(record, model=model, parameters=parameters))
    assert (found.name, found.value) == ("inverse", 0.5)
    assert (found.low, found.high) == pytest.approx((0.25, 1))
