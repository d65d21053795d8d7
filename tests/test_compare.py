import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from samples import stored
from scipy import optimize, stats
from typer.testing import CliRunner

import nullcline as nc
from nullcline.cli.commands import app
from nullcline.pipeline.record import Finding

TIMES = np.linspace(0, 6, 40)
NOISE = np.random.default_rng(1).normal(size=40)
CLEAN = pd.DataFrame({"t": TIMES, "x": 3 * np.exp(-0.5 * TIMES) + 0.03 * NOISE})
WILD = CLEAN.assign(x=CLEAN.x + 2.0 * (CLEAN.index == 10)).replace(CLEAN.x[20], -999.0)
DECAY, LEVEL = "x' = -k*x", "x' = -k*x + c"
CRITERIA = ["log_likelihood", "aic", "bic"]


@pytest.fixture(scope="module")
def clean():
    return {"level": nc.fit(CLEAN, LEVEL), "decay": nc.fit(CLEAN, DECAY)}


@pytest.fixture(scope="module")
def wild():
    return {"kept": nc.fit(WILD, DECAY, outliers="keep"), "level": nc.fit(WILD, LEVEL)}


def loaded(fits, folder):
    for name, fit in fits.items():
        fit.save(folder / f"{name}.ncl")
    return {name: nc.load(folder / f"{name}.ncl") for name in fits}


def changed(fit, **changes):
    return nc.Fit(replace(fit.record, **changes))


def decay_log_likelihood(table):
    def errors(values):
        return values[0] * np.exp(-values[1] * table.t) - table.x

    left = optimize.least_squares(errors, [3, 0.5]).fun
    return stats.norm.logpdf(left, 0, np.sqrt(np.mean(left**2))).sum()


def test_fits_of_the_same_cells_keep_their_own_figures(clean, tmp_path):
    table = nc.compare(clean)
    assert list(table.index) == ["decay", "level"]
    for name, fit in clean.items():
        assert table.loc[name, CRITERIA].tolist() == [fit.log_likelihood, fit.aic, fit.bic]
        assert table.held_out_error[name] == pytest.approx(fit.record.validation.relative())
    assert table.parameters.tolist() == [3, 4]
    assert table.held_out_test.tolist() == [1, 1]
    pd.testing.assert_frame_equal(nc.compare(loaded(clean, tmp_path)), table)


def test_the_same_table_in_another_form_is_the_same_data(clean, tmp_path):
    CLEAN.assign(u=TIMES**2).sample(frac=1, random_state=0).to_csv(
        tmp_path / "a.csv", index=False, float_format="%.15g"
    )
    fits = clean | {"input": nc.fit(tmp_path / "a.csv", "x' = -k*x + b*u")}
    assert nc.compare(fits).index[0] == "decay"


def test_different_data_are_refused(clean):
    with pytest.raises(nc.NullclineError, match="'level' and 'other' are fits of different data"):
        nc.compare(clean | {"other": nc.fit(CLEAN[1:], DECAY)})
    with pytest.raises(nc.NullclineError, match="one measures 'x' and the other 'x', 'y'"):
        nc.compare(clean | {"other": nc.fit(CLEAN.assign(y=2 * CLEAN.x), f"{DECAY}; y = c*x")})
    with pytest.raises(nc.NullclineError, match="does not hold the measurements"):
        nc.compare(clean, WILD)


def test_bad_arguments_are_refused(clean):
    for fits, message in [
        (list(clean.values()), "by name"),
        ({}, "by name"),
        ({"a": "a.ncl"}, "'a' is a str, not a fit"),
        ({"old": stored("typed")}, "older nullcline.*Fit it again"),
        ({"film": stored("video")}, "a video"),
    ]:
        with pytest.raises(nc.NullclineError, match=message):
            nc.compare(fits)


def test_noise_models_are_on_one_scale():
    table = pd.DataFrame({"t": TIMES, "x": 3000 * np.exp(-0.5 * TIMES + 0.05 * NOISE)})
    fits = {noise: nc.fit(table, DECAY, noise=noise) for noise in ("additive", "auto", "log")}
    found = nc.compare(fits | {"stated": nc.fit(table, f"{DECAY}; x ~ lognormal(x, s)")})
    assert set(found.index[:2]) == {"log", "stated"}
    # Additive noise takes a large value's error for a wild one.
    assert found.set_aside["additive"] > found.set_aside["log"] == 0
    assert found.aic["stated"] == pytest.approx(found.aic["log"], abs=0.01)


def test_each_is_fitted_to_the_cells_that_all_kept(wild, tmp_path):
    table = nc.compare(wild)
    assert table.set_aside.to_dict() == {"kept": 0, "level": 2}
    expected = decay_log_likelihood(CLEAN.drop([10, 20]))
    assert table.log_likelihood["kept"] == pytest.approx(expected, abs=0.01)
    assert table.bic["kept"] == pytest.approx(3 * np.log(38) - 2 * expected, abs=0.02)
    assert not table.penalty.any()
    assert "'kept' kept wild cells" in " ".join(table.attrs["notes"])
    pd.testing.assert_frame_equal(nc.compare(loaded(wild, tmp_path), WILD[::-1]), table)


def test_a_long_table_holds_the_same_cells_as_a_wide_one(wild, tmp_path):
    long = WILD.melt("t")
    fits = wild | {"kept": nc.fit(long, DECAY, outliers="keep", long=("variable", "value"))}
    pd.testing.assert_frame_equal(nc.compare(fits), nc.compare(wild))
    fits["level"] = nc.fit(long, LEVEL, long=("variable", "value"))
    pd.testing.assert_frame_equal(nc.compare(loaded(fits, tmp_path), long), nc.compare(wild))


def test_without_the_table_a_cell_that_was_set_aside_is_paid_for(wild, tmp_path):
    with pytest.warns(nc.NullclineWarning, match="as wild values.*--data"):
        table = nc.compare(loaded(wild, tmp_path))
    charge = 2 * np.log(40 * np.ptp(CLEAN.x))
    assert table.log_likelihood["level"] == pytest.approx(wild["level"].log_likelihood - charge)
    assert table.log_likelihood["kept"] == wild["kept"].log_likelihood


@pytest.mark.filterwarnings("ignore:The fits set different")
def test_no_model_wins_by_setting_aside_what_refutes_it(tmp_path):
    """Only the first cell shows the fast phase, and on the others the wrong model has less AIC."""
    table = CLEAN.assign(x=CLEAN.x + np.exp(-100 * TIMES))
    fits = {
        "wrong": nc.fit(table, DECAY),
        "true": nc.fit(table, "a' = -k*a; x = a + b*exp(-100*t)", outliers="keep"),
    }
    found = nc.compare(fits)
    assert found.set_aside.to_dict() == {"true": 0, "wrong": 1}
    assert list(found.index) == list(nc.compare(loaded(fits, tmp_path)).index) == ["true", "wrong"]
    assert found.penalty["wrong"] > found.aic["true"] - found.aic["wrong"] > 0


def test_beside_an_increase_no_fit_is_scored_on_its_first_cell(tmp_path):
    days = np.arange(25.0)
    table = pd.DataFrame({"t": days, "y": np.random.default_rng(0).poisson(400 * 0.9**days)})
    fits = {
        "increase": nc.fit(table, "x' = -k*x; C' = k*x; y ~ poisson(increase(C))"),
        "rate": nc.fit(table, "x' = -k*x; y ~ poisson(x)"),
        "normal": nc.fit(table, "x' = -k*x; y = x", noise="additive", outliers="keep"),
    }
    found = nc.compare(fits)
    # The first two are the same model.
    assert found.aic["rate"] == pytest.approx(fits["increase"].aic, abs=0.01)
    assert found.aic["rate"] < found.aic["normal"]
    with pytest.raises(nc.NullclineError, match=r"not of the same cells.*--data"):
        nc.compare(loaded(fits, tmp_path))


def test_a_density_narrower_than_a_count_is_not_compared_with_a_probability():
    table = pd.DataFrame({"t": TIMES, "y": np.round(4 * np.exp(-TIMES))})
    fits = {
        "normal": nc.fit(table, "x' = -k*x; y = x", outliers="keep", sensor="plain"),
        "poisson": nc.fit(table, "x' = -k*x; y ~ poisson(x)"),
    }
    assert fits["normal"].aic < fits["poisson"].aic
    with pytest.warns(nc.NullclineWarning, match="'normal' is left out.*narrower than one count"):
        found = nc.compare(fits)
    assert found.aic.isna().to_dict() == {"poisson": False, "normal": True}


@pytest.mark.parametrize(("truth", "best"), [("", "ode"), (" + 0.3*dW", "sde")])
def test_beside_a_filter_every_fit_is_given_its_first_rows(truth, best):
    table = nc.generate(f"x' = -0.5*x{truth}", runs=12, samples=6, box={"x": (1, 3)}, noise=0.01)
    fits = {"ode": nc.fit(table, DECAY), "sde": nc.fit(table, f"{DECAY} + s*dW")}
    found = nc.compare(fits)
    assert found.index[0] == best
    # The one with dW holds the other.
    assert found.log_likelihood["sde"] > found.log_likelihood["ode"] - 0.1
    assert found.parameters.to_dict() == {"ode": 2, "sde": 3}
    assert found.held_out_test.is_unique


def test_a_population_is_fitted_to_the_cells_that_a_pooled_fit_kept(tmp_path):
    rng, times = np.random.default_rng(0), np.arange(1.0, 7)
    rates = 0.3 * np.exp(0.3 * rng.normal(size=(8, 1)))
    values = 5 * np.exp(-rates * times) + 0.05 * rng.normal(size=(8, 6))
    table = pd.DataFrame({"ID": np.arange(48) // 6, "t": np.tile(times, 8), "x": values.ravel()})
    table.loc[9, "x"] = -999
    pooled = f"{DECAY}; x(0) = 5"
    drawn = f"{pooled}; x ~ normal(x, s); k ~ lognormal(k0, w) by ID"
    fits = {"pooled": nc.fit(table, pooled), "drawn": nc.fit(table, drawn)}
    found = nc.compare(loaded(fits, tmp_path), table)
    assert found.set_aside.to_dict() == {"drawn": 0, "pooled": 1}
    assert found.index[0] == "drawn"
    assert found.aic["drawn"] == pytest.approx(nc.fit(table.drop(9), drawn).aic, abs=0.05)


@pytest.mark.parametrize(("share", "place"), [(0.5, 0), (0.95, 2)])
def test_a_fit_without_a_likelihood_is_placed_by_its_held_out_error(clean, share, place):
    test = clean["decay"].record.validation
    least = min(fit.record.validation.scores[0].rmse for fit in clean.values())
    test = replace(test, scores=(replace(test.scores[0], rmse=share * least),))
    found = nc.compare(clean | {"adam": changed(clean["decay"], likelihood=None, validation=test)})
    assert found.index.get_loc("adam") == place
    assert found.loc["adam", CRITERIA].isna().all()


def test_errors_of_another_test_place_nothing(clean):
    test = clean["decay"].record.validation
    test = replace(test, scores=(replace(test.scores[0], rmse=0, last=1),))
    with pytest.warns(nc.NullclineWarning, match="only the verdict places 'adam'"):
        found = nc.compare(
            clean | {"adam": changed(clean["decay"], likelihood=None, validation=test)}
        )
    assert found.held_out_test.to_dict() == {"decay": 1, "level": 1, "adam": 2}
    assert found.index[-1] == "adam"


def test_a_fit_that_was_cut_short_is_pointed_out(clean):
    cut = changed(clean["level"], findings=(Finding("time-limit", ""),))
    with pytest.warns(nc.NullclineWarning, match="A time limit stopped 'level'"):
        nc.compare(clean | {"level": cut})


def test_the_command_prints_the_table(wild, tmp_path):
    loaded(wild, tmp_path)
    WILD.to_csv(tmp_path / "a.csv", index=False)
    words = ["compare", *(str(tmp_path / f"{name}.ncl") for name in wild)]
    words += ["--data", str(tmp_path / "a.csv")]
    found = json.loads(CliRunner().invoke(app, [*words, "--json"]).stdout)
    expected = nc.compare(wild)
    assert list(found) == list(expected.index)
    assert found["kept"] == pytest.approx(expected.loc["kept"].to_dict())
    shown = CliRunner().invoke(app, words)
    assert f"{expected.aic['kept']:.2f}" in shown.stdout
    assert "38 cells" in shown.stderr
