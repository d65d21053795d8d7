"""How columns get their roles, and what is refused before fitting."""

import numpy as np
import pandas as pd
import pytest

import nullcline as nc
from nullcline import Neural, NullclineError
from nullcline.api.preparing import prepare
from nullcline.spec.options import Options

T = np.arange(12) * 0.5
X = np.exp(-T / 3)


def table(**columns):
    return pd.DataFrame({"t": T, "x": X} | columns)


def request(source, model="auto", **options):
    return prepare(source, model, Options(**options))


@pytest.mark.parametrize(
    "name", ["t", "Time", "time (s)", "Zeit t / s", "t_ms", "Year", "TIME", "T"]
)
def test_time_is_known_by_its_usual_names(name):
    assert request(table().rename(columns={"t": name})).data.roles.time == name


def test_what_is_left_out_is_stated():
    found = request(table(index=np.arange(12), pressure=1.0, note="fine", empty=np.nan, T=300 + X))
    assert found.data.roles.outputs == ("x", "T")
    assert (
        "index (row counter), pressure (constant), note (text), empty (blank)" in found.reading[1]
    )


def test_shuffled_rows_give_the_same_data():
    runs = pd.concat([table(trial="b"), table(trial="a", x=2 * X)], ignore_index=True)
    ordered, shuffled = request(runs).data, request(runs.sample(frac=1, random_state=0)).data
    assert ordered.roles.run == "trial"
    np.testing.assert_array_equal(ordered.measured, shuffled.measured)
    np.testing.assert_array_equal(request(table().sample(frac=1, random_state=0)).data.times, T)


def test_a_list_is_a_run_each_and_the_index_may_be_time():
    data = request([table().set_index("t"), table(x=2 * X).set_index("t")]).data
    np.testing.assert_array_equal(data.run, np.repeat([0, 1], 12))


@pytest.mark.parametrize(
    ("moments", "unit", "step"),
    [
        (pd.date_range("2020-02-25", periods=12), "days", 1),
        (pd.date_range("2020-02-25", periods=12).strftime("%d/%m/%Y"), "days", 1),
        (pd.date_range("2020-03-29", periods=12, freq="h", tz="Europe/Berlin"), "seconds", 3600),
        ([f"5/26/2021  11:44:55.{2 * k:06}" for k in range(12)], "seconds", 2e-6),
        ([f"10:{k:02}:30" for k in range(12)], "seconds", 60),
    ],
)
def test_dates_count_in_a_stated_unit(moments, unit, step):
    found = request(table(t=moments))
    assert unit in found.reading[0]
    np.testing.assert_allclose(np.diff(found.data.times), step, rtol=1e-9)


def test_ambiguous_dates_need_the_flag():
    monthly = table(t=[f"01/{month:02}/2020" for month in range(1, 13)])
    with pytest.raises(NullclineError, match="--dates"):
        request(monthly)
    assert request(monthly, dates="dmy").data.times[1] == 31
    assert request(monthly, dates="mdy").data.times[1] == 1


def test_a_blank_measurement_keeps_its_input():
    data = request(table(x=np.where(T == 2, np.nan, X), u=1.0 * (T == 2)), inputs="u").data
    assert data.inputs[:, 0].tolist() == (1.0 * (T == 2)).tolist()


def test_equations_use_only_their_columns_and_match_states_loosely():
    found = request(table(Hare=X, junk=["?!"] * 12, K=2.0), "hare' = -k*hare")
    assert (found.data.roles.outputs, found.family.system.parameters) == (("Hare",), ("k",))


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("nowhere.csv", {}, "no file nowhere.csv"),
        (table().iloc[:0], {}, "no rows"),
        (table(), {"time": "tt"}, "no column 'tt'.*Did you mean 't'"),
        (table(x=[*X[:-1], "broken"]), {}, "row 12, column 'x': 'broken' is not a number"),
        (table(x=[np.inf, *X[1:]]), {}, "row 1, column 'x'.*infinite"),
        (table(t=[*T[:-1], np.nan]), {}, "row 12.*time is blank"),
        (pd.concat([table(), table()]), {}, "row 13.*--run"),
        (pd.concat([table(), table(t=T + 0.1), table(t=T + 0.2)]), {}, "--run"),
        (table(time=T), {}, "'t', 'time'.*--time"),
        (table().rename(columns={"t": "a"}), {}, "--time.*--step"),
        (table(run=T // 3, trial=T // 2), {}, "'run', 'trial'.*--run"),
        (table(run=[*[1] * 11, np.nan]), {}, "row 12.*needs its run"),
        (table(x=2.0), {}, "constant"),
        (table(c=2.0), {"states": "x,c"}, "'c'.*constant"),
        (table().head(4), {}, "Too few rows"),
        (table().head(2), {"model": "x' = a*x + b"}, "Too few rows"),
        (table(x=X - 0.5), {"noise": "log"}, "row 6.*not positive"),
        (table(), {"model": "nueral"}, "Did you mean 'neural'"),
        (table(), {"noise": "gaussian"}, "'additive', 'shared', 'log'"),
        (table(), {"model": "x' = -k*x", "hidden": 1}, "for learned models"),
        (table(), {"intervals": "profile"}, "typed equations"),
        (table(), {"step": 1, "time": "t"}, "not both"),
        (table(), {"states": "x", "inputs": "x"}, "one role"),
        (np.ones((9, 2)), {}, "column1"),
    ],
)
def test_bad_input_gets_a_message_that_names_the_cause(source, options, words):
    with pytest.raises(NullclineError, match=words):
        request(source, **options)


def test_text_in_a_file_is_placed_by_its_line(tmp_path):
    path = tmp_path / "runs.csv"
    path.write_text("# one\n\n" + table(x=["oops", *X[1:]]).to_csv(index=False))
    with pytest.raises(NullclineError, match=r"runs.csv, line 4, column 'x': 'oops'"):
        request(path)


def test_model_options_are_checked():
    with pytest.raises(NullclineError, match="width is 0"):
        Neural(width=0)


def test_every_public_name_loads():
    assert all(getattr(nc, name).__name__.endswith(name) for name in nc.__all__)
