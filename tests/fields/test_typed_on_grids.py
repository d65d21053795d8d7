"""Typed equations that are fitted by their weak form."""

import numpy as np
import pandas as pd
import pytest
from fields.test_discovery import merging_fronts, table

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.spec.options import Options

BURGERS = "u_t + a*u*u_x = u_xx/R"


@pytest.mark.parametrize("noise", [0, 0.01, 0.2])
def test_the_coefficients_need_no_guess_in_any_units(noise):
    given = table(merging_fronts, noise)
    fit = nc.fit(given.assign(t=1e4 * given.t, x=1e-3 * given.x), BURGERS, space="x")
    truth = pd.Series({"a": 1e-7, "R": 4e10})
    assert fit.verdict == "good" and "weak form" in fit.record.title
    assert fit.parameters.value.to_dict() == pytest.approx(truth.to_dict(), rel=1e-4 + noise / 2)
    assert truth.between(fit.parameters.low, fit.parameters.high).all()


def test_an_equation_that_is_not_polynomial():
    def kinks(t, x):
        gamma = 1 / np.sqrt(1 - 0.6**2)
        return {"u": 4 * np.arctan(np.sinh(0.6 * gamma * (t - 3)) / 0.6 / np.cosh(gamma * x))}

    fit = nc.fit(table(kinks, times=(0, 7, 70)), "u_tt = c^2*u_xx - m*sin(u); c > 0", space="x")
    assert fit.parameters.value.to_dict() == pytest.approx({"c": 1, "m": 1}, rel=0.005)


def test_found_equations_can_be_typed_back():
    given = table(merging_fronts)
    fit = nc.fit(given, nc.fit(given, space="x").equations, space="x")
    assert fit.verdict == "good" and fit.parameters.empty


def test_a_net_learns_an_unknown_flux(tmp_path):
    nc.fit(table(merging_fronts), "u_t + net(u)*u_x = D*u_xx", space="x").save(tmp_path / "a.ncl")
    fit = nc.load(tmp_path / "a.ncl")
    speeds = fit.learned_term(points=11).iloc[2:-2]
    assert fit.verdict == "good" and fit.parameters.value["D"] == pytest.approx(0.25, rel=0.02)
    np.testing.assert_allclose(speeds["net(u)"], speeds.u, atol=0.03)


@pytest.mark.parametrize(
    ("change", "text", "options", "is_weak"),
    [
        (lambda given: given, BURGERS, {}, True),
        (lambda given: given, BURGERS, {"method": "continuous"}, False),
        (lambda given: given.sample(frac=0.5, random_state=0), BURGERS, {}, False),
        (lambda given: given[given.t < 0.3], BURGERS, {}, False),
        (lambda given: given, f"{BURGERS}; t < 5", {}, False),
        (lambda given: given, "u_t = -v_x; v = a*u_x + u^2; v_t = -b*v", {}, False),
        (lambda given: given.assign(u=np.sign(given.x - given.t)), BURGERS, {}, False),
    ],
)
def test_what_the_weak_form_cannot_take_goes_to_a_network(change, text, options, is_weak):
    request = prepare(change(table(merging_fronts)), text, Options(space="x", **options))
    names = [each.family.name for each in (request, *request.fallbacks)]
    assert names == (["weak field", "field"] if is_weak else ["field"])


def test_a_net_that_the_weak_form_cannot_take_is_refused():
    with pytest.raises(nc.NullclineError, match=r"net\(\.\.\.\).*10 values of 't', not 5"):
        nc.fit(table(merging_fronts, times=(0, 3, 5)), "u_t = net(u) + u_xx", space="x")
