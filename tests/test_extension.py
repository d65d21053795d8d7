"""A new family, likelihood or check is a definition and one line that registers it."""

import numpy as np
import pandas as pd
import pytest
import toys
from pandas.testing import assert_frame_equal
from samples import codes, reloaded

import nullcline as nc
from nullcline.models import kinds
from nullcline.models.likelihood import LIKELIHOODS
from nullcline.pipeline.checks import CHECKS
from nullcline.pipeline.family import MODELS, register

SIGMA = 0.15


@pytest.fixture(autouse=True)
def registered():
    register(toys.Logistic)
    kinds.register(toys.LogisticGrowth)
    LIKELIHOODS["sqrt"] = toys.SquareRoot()
    CHECKS["deterministic"].append(toys.reaches_its_capacity)
    yield
    del MODELS["logistic"], LIKELIHOODS["sqrt"], CHECKS["deterministic"][-1]


def growth(end, rows=120, seed=0):
    t = np.linspace(0, end, rows)
    x = 400 / (1 + 39 * np.exp(-0.8 * t))
    return pd.DataFrame({"t": t, "x": np.random.default_rng(seed).normal(x**0.5, SIGMA) ** 2})


def test_they_fit_grade_predict_save_and_report(tmp_path):
    fit = nc.fit(growth(12), "logistic", noise="sqrt")
    assert (fit.verdict, fit.findings) == ("good", [])
    assert ((fit.parameters.low < [0.8, 400]) & (fit.parameters.high > [0.8, 400])).all()
    assert fit.noise.x == pytest.approx(SIGMA, rel=0.15)
    assert "logistic growth" in fit.summary() and "sqrt noise" in fit.summary()

    new = growth(12, rows=1000, seed=1)
    blank = new.assign(x=new.x.where(new.index < 100))
    forecast = fit.predict(blank, bands=True)
    assert 0.9 < new.x.between(forecast.x_low, forecast.x_high)[100:].mean() < 0.98
    # The band is as wide as the likelihood says: in proportion to the root of the value.
    widths = (forecast.x_high - forecast.x_low) / np.sqrt(forecast.x)
    assert widths.iloc[[100, -1]].tolist() == pytest.approx([4 * 1.96 * SIGMA] * 2, rel=0.15)

    loaded = reloaded(fit, tmp_path)
    assert loaded.to_dict() == fit.to_dict()
    assert_frame_equal(loaded.predict(blank, bands=True), forecast)
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Logistic growth" in page and page.count("<img") == page.count("<figure>") >= 4

    del LIKELIHOODS["sqrt"]
    with pytest.raises(nc.NullclineError, match=r"noise 'sqrt'.*Import the package"):
        nc.load(tmp_path / "model.ncl")
    LIKELIHOODS["sqrt"] = toys.SquareRoot()


def test_the_check_lowers_the_verdict():
    fit = nc.fit(growth(6), toys.Logistic(rounds=3), noise="sqrt")
    assert (fit.verdict, codes(fit)) == ("doubtful", {"short-record"})
    assert fit.summary().startswith("Verdict: doubtful. The growth was not followed to its end.\n")


def test_the_likelihood_serves_the_filter_too():
    fit = nc.fit(growth(12), "x' = 0.8*x*(1 - x/K) + 0.01*dW", noise="sqrt")
    assert fit.noise.x == pytest.approx(SIGMA, rel=0.15)
    assert fit.parameters.low.K < 400 < fit.parameters.high.K


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: toys.Logistic(rounds=0), "rounds is 0"),
        (lambda: nc.fit(growth(6) - 20, "logistic", noise="sqrt"), "the value is negative"),
        (lambda: nc.fit(growth(6), "logistic", stochastic=True), "not a logistic model"),
        (lambda: nc.fit(growth(6), "logistic", method="one-step"), "not a logistic model"),
    ],
)
def test_their_refusals_come_from_their_declarations(ask, message):
    with pytest.raises(nc.NullclineError, match=message):
        ask()
