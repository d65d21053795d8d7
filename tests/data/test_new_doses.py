"""`simulate` and `predict` on new dosing tables and long tables, against closed forms."""

import io

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import nullcline as nc
from nullcline.cli.commands import app

pytestmark = pytest.mark.filterwarnings("ignore:outside-data")
TEXT = """A' = -k*A; A(start) = 0; A += AMT at rate RATE after 1.5
DV = A/(V*WT*if(SEX == "M", 2, 1))"""
WOMAN = {"WT": 2, "SEX": "F"}
TIMES = np.array([0, 1, 2, 5, 7, 13, 30.0])


def level(times, doses, volume=20, lag=1.5):
    """Each dose is a time, an amount and perhaps a rate."""
    total = np.zeros(len(times))
    for time, amount, *rate in doses:
        since = np.asarray(times) - time - lag
        inside = np.clip(since, 0, amount / rate[0] if rate else 0)
        peak = rate[0] / 0.1 * (1 - np.exp(-0.1 * inside)) if rate else amount * (since >= 0)
        total += peak * np.exp(-0.1 * (since - inside))
    return total / volume


def close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=2e-3, atol=1e-6)


def dosed(scale=1.0, lag=1.5):
    times = np.arange(0, 36, 2.0)
    noise = 1 + np.random.default_rng(0).normal(0, 1e-4, len(times))
    found = level(times, [(0, 100), (12, 100), (24, 100)], 20 * scale, lag) * noise
    return pd.DataFrame({"TIME": times, "AMT": 100 * (times % 12 == 0), "DV": found})


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    table = pd.concat([dosed().assign(ID=1, **WOMAN), dosed(3).assign(ID=2, WT=3, SEX="M")])
    path = tmp_path_factory.mktemp("doses") / "model.safetensors"
    nc.fit(table.assign(RATE=0), f"{TEXT}; k ~ 0.1; V ~ 10").save(path)
    return path


@pytest.fixture(scope="module")
def fit(saved):
    return nc.load(saved)


def test_a_dosing_table_has_its_own_times_additional_doses_and_infusions(fit):
    table = pd.DataFrame(
        {"TIME": [0, 4], "AMT": [50, 80], "RATE": [0, 10], "ADDL": [2, 0], "II": 9}
    )
    found = fit.simulate({}, TIMES, table.assign(WT=[4, None], SEX=[None, "M"]))
    close(found.DV, level(TIMES, [(0, 50), (9, 50), (18, 50), (4, 80, 10)], 80))
    assert list(found.columns) == ["TIME", "A", "DV", "WT", "SEX"]
    assert set(found.SEX) == {"M"} and found.TIME.tolist() == TIMES.tolist()


@pytest.mark.parametrize(
    "inputs",
    [
        {"AMT": [0, 70, None, 30, 0, 0, 0], **WOMAN},
        {"TIME": [1, 5], "AMT": [70, 30], **WOMAN},
        [pd.DataFrame({"time": [5, 1], "amt": [30, 70]}), WOMAN],
        pd.DataFrame({"AMT": [0, 70, 0, 30, 0, 0, 0], **WOMAN}),
        pd.DataFrame({"ID": 7, "TIME": [1, 5], "AMT": [70, 30], "DV": ".", **WOMAN}),
    ],
)
def test_doses_and_covariates_in_each_form(fit, inputs):
    close(fit.simulate({}, TIMES, inputs).DV, level(TIMES, [(1, 70), (5, 30)]))


def test_without_doses_the_start_decays(fit):
    close(fit.simulate({"A": 20}, TIMES, WOMAN).DV, np.exp(-0.1 * TIMES))


def test_doses_before_the_first_time_count_from_the_stated_start_but_not_from_a_given_one(fit):
    doses = {"TIME": [0, 9.5], "AMT": [70, 30], **WOMAN}
    close(fit.simulate({}, [10, 20], doses).DV, level([10, 20], [(0, 70), (9.5, 30)]))
    with pytest.warns(nc.NullclineWarning, match="starts at time 10, after 2 doses"):
        found = fit.simulate({"A": 0}, [10, 20], doses)
    close(found.DV, level([10, 20], [(9.5, 30)]))


@pytest.mark.parametrize(
    "inputs, words",
    [
        ({"AMT": 100, **WOMAN}, "does not say when the doses are"),
        ({"WT": 2}, "needs the inputs 'SEX'"),
        ({"AMT": [1, 2], **WOMAN}, "2 values for 7 times"),
        ({"TIME": 0, "AMT": 5, "SS": 1, **WOMAN}, "steady state"),
        (pd.DataFrame({"TIME": [0], "dose": 5, **WOMAN}), "no column 'AMT'"),
        (pd.DataFrame({"ID": [1, 2], "TIME": [0, 1], "AMT": 5, **WOMAN}), "use predict for all"),
    ],
)
def test_doses_that_are_unclear_are_refused(fit, inputs, words):
    with pytest.raises(nc.NullclineError, match=words):
        fit.simulate({}, TIMES, inputs)


def test_a_label_that_the_fit_has_not_seen_warns(fit):
    with pytest.warns(nc.NullclineWarning, match="'SEX' holds 'male'"):
        fit.simulate({"A": 1}, TIMES, {"WT": 2, "SEX": "male"})


@pytest.mark.parametrize("measured", [{}, {"DV": np.nan}, {"DV": 0, "MDV": 1}])
def test_predict_fills_a_new_dosing_table(fit, measured):
    one = pd.DataFrame({"TIME": TIMES, "AMT": [0, 70, 0, 30, 0, 0, 0], **WOMAN, **measured})
    table = pd.concat([one.assign(ID="b"), one.assign(ID="a", AMT=one.AMT / 2)])
    found = fit.predict(table, bands=True)
    wanted = level(TIMES, [(1, 70), (5, 30)])
    close(found.DV, np.r_[wanted, wanted / 2])
    assert (found.DV_low <= found.DV).all() and (found.DV_high >= found.DV).all()


def test_rows_before_the_first_measurement_are_filled_where_the_whole_state_is_measured():
    table = dosed(lag=0).rename(columns={"DV": "x"})
    fit = nc.fit(table, "x' = -k*x; x(start) = 0; x += AMT/V; k ~ 0.1; V ~ 20")
    late = table.assign(x=np.where(table.TIME == 26, 3, np.nan))
    found = fit.predict(
        [table.assign(x=table.x.where(table.TIME == 0)), late, late.drop(columns="x")]
    )
    after = np.where(table.TIME < 26, table.x, 3 * np.exp(-0.1 * (table.TIME - 26)))
    close(found.x, np.r_[table.x, after, table.x])


def test_an_event_before_a_stated_start_is_not_lost():
    text = "A' = -k*A; A(start) = 0; at 0, 12, 24: A += 100; C = A/V; k ~ 0.1; V ~ 20"
    fit = nc.fit(dosed(lag=0).rename(columns={"DV": "C"}), text)
    for use in (lambda: fit.simulate({}, [5, 6]), lambda: fit.predict(pd.DataFrame({"TIME": [5]}))):
        with pytest.raises(nc.NullclineError, match="event at 0 would be lost"):
            use()
    close(fit.simulate({"A": 0}, [5, 12]).C, [0, 5])


def test_doses_as_a_plain_input_are_never_good():
    table = dosed(lag=0).rename(columns={"DV": "C"})
    table = table.assign(C=table.C - table.AMT / 20)
    fit = nc.fit(table, "A' = AMT - k*A; C = A/V; A(start) = 0; k ~ 0.1; V ~ 20", hold="step")
    assert fit.validation.rmse.max() < 0.01
    assert fit.verdict == "doubtful" and fit.findings[0].code == "dose-as-input"


def test_the_commands_take_a_dosing_table_and_labels(saved, tmp_path):
    path = tmp_path / "doses.csv"
    path.write_text("TIME,AMT,DV,WT,SEX\n0,70,.,2,F\n5,.,.,2,F\n")
    arguments = ["simulate", str(saved), "--times", "0,5", "--inputs", str(path)]
    for command, volume in (
        (["predict", str(saved), str(path)], 20),
        (arguments, 20),
        ([*arguments, "--inputs", "SEX=M,WT=3"], 60),
    ):
        found = pd.read_csv(io.StringIO(CliRunner().invoke(app, command).stdout))
        close(found.DV, level([0, 5], [(0, 70)], volume))


def test_a_fit_of_a_long_table_takes_it_again_and_fills_its_own_rows(tmp_path):
    times = np.arange(12.0)
    wide = pd.DataFrame({"t": times, "x": np.exp(-times / 5), "y": 2 * np.exp(-times / 5)})
    long = wide.assign(site="north").melt("t", var_name="name").set_axis(range(100, 136))
    nc.fit(long, "x' = -k*x; y = c*x", long=("name", "value")).save(tmp_path / "model")
    fit = nc.load(tmp_path / "model")
    blank = long.assign(value=long.value.mask((long.t > 0) & (long.name != "site")))
    found = fit.predict(blank, bands=True)
    assert list(found.columns) == ["t", "name", "value", "value_low", "value_high"]
    assert found.index.equals(long.index) and set(found.value[24:]) == {"north"}
    close(found.value[:24].astype(float), long.value[:24].astype(float))
    pd.testing.assert_frame_equal(fit.score(long), fit.score(wide))
    assert fit.with_data(long).record.shown.data.seen.sum() == 24
    runs = fit.predict(pd.concat([blank[:24].assign(trial=each) for each in "ab"]))
    close(runs.value, np.tile(long.value[:24].astype(float), 2))
    close(fit.predict(wide.assign(y=np.nan)).y, wide.y)
