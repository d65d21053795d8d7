"""Whole fits of equations with delays, from no guess."""

import numpy as np
import pandas as pd
import pytest

import nullcline as nc

LOGISTIC, TRUTH = "x' = r*x*(1 - x(t - tau)/K)", {"r": 0.6, "tau": 2.83, "K": 50.0}
NOISE = 0.5


@pytest.fixture(scope="module")
def clean():
    options = {"runs": 1, "samples": 140, "step": 0.4, "start": {"x": 10.0}}
    return nc.generate(LOGISTIC, parameters=TRUTH, **options)[["t", "x"]]


def noisy(table):
    return table.assign(x=table.x + NOISE * np.random.default_rng(1).normal(size=len(table)))


@pytest.fixture(scope="module")
def in_mid_course(clean):
    return nc.fit(noisy(clean)[17:], LOGISTIC)


def test_a_record_from_a_constant_history_keeps_it(clean):
    fit = nc.fit(noisy(clean)[:70], LOGISTIC)
    assert (fit.verdict, list(fit.findings)) == ("good", [])
    assert fit.parameters["value"].to_dict() == pytest.approx(TRUTH, rel=0.01)


def test_a_record_from_mid_course_is_not_biased(in_mid_course):
    found = in_mid_course.parameters.loc[list(TRUTH)]
    assert in_mid_course.verdict == "good"
    assert [each.code for each in in_mid_course.findings] == ["fitted-history"]
    errors = (found["value"] - pd.Series(TRUTH)).abs()
    assert (errors < found["high"] - found["low"]).all()
    assert (found["high"] / found["low"] < 1.02).all()


def test_measured_rows_are_the_history_of_a_forecast(clean, in_mid_course, tmp_path):
    in_mid_course.save(tmp_path / "model.ncl")
    asked = noisy(clean)[50:].copy()
    asked.loc[75:, "x"] = np.nan
    found = nc.load(tmp_path / "model.ncl").predict(asked, bands=True)[25:]
    assert found.x.to_numpy() == pytest.approx(clean.x[75:], abs=3 * NOISE)
    assert ((found.x_high - found.x_low) / NOISE).between(3, 12).all()


def test_what_needs_a_state_space_is_refused_by_name(in_mid_course):
    for analysis in (nc.equilibria, nc.limit_cycles, nc.lyapunov_exponents, nc.linearize):
        with pytest.raises(nc.NullclineError, match="delayed"):
            analysis(in_mid_course)
    with pytest.raises(nc.NullclineError, match="adaptive solver alone"):
        in_mid_course.simulate({"x": 1.0}, [0, 1], solver="rk4")


def test_a_dead_time_is_found_between_rows_and_a_model_without_it_is_told_how_to_write_it():
    times = np.arange(80.0)
    response = -2 * np.expm1(-np.maximum(times - 33.4, 0) / 5)
    noise = 0.01 * np.random.default_rng(0).normal(size=80)
    table = pd.DataFrame({"t": times, "u": 1.0 * (times >= 20), "x": response + noise})
    found = nc.fit(table, "x' = (k*u(t - d) - x)/T").parameters["value"].to_dict()
    assert found == pytest.approx({"k": 2, "d": 13.4, "T": 5}, rel=0.02)
    assert "Write u(t - delay)" in str(nc.fit(table, "x' = (k*u - x)/T").findings)
