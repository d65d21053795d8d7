"""predict, simulate and score."""

import numpy as np
import pandas as pd
import pytest
from samples import blanked, fitzhugh_nagumo, rmse, sample, solve, spring

import nullcline as nc

TIMES = np.arange(16.0)


@pytest.fixture
def path():
    return sample(fitzhugh_nagumo, [[1.0, 0.2]], TIMES, "vw")


def test_one_full_row_is_an_exact_start(sparse_fit, path):
    filled = sparse_fit.predict(blanked(path, "vw", 1))
    simulated = sparse_fit.simulate({"v": 1, "w": 0.2}, TIMES)
    np.testing.assert_allclose(filled[["t", "v", "w"]], simulated, atol=1e-9)
    assert rmse(filled[["v", "w"]] - path[["v", "w"]]) < 0.03


def test_the_rows_come_back_as_they_were_given(sparse_fit, path):
    runs = pd.concat(
        [blanked(path, "vw", 3), blanked(path.assign(run=1), "vw", 1)], ignore_index=True
    )
    table = runs.assign(note="kept").sample(frac=1, random_state=0)
    filled = sparse_fit.predict(table)
    assert (
        filled.index.equals(table.index)
        and list(filled) == list(table)
        and filled.notna().all(axis=None)
    )
    pd.testing.assert_frame_equal(filled[table.v.notna()], table.dropna())
    pd.testing.assert_frame_equal(filled.sort_index(), sparse_fit.predict(runs.assign(note="kept")))


def test_a_forecast_does_not_look_ahead(sparse_fit, path):
    table = blanked(path, "vw", 1)
    alone = sparse_fit.predict(table)
    table.loc[10, ["v", "w"]] = [-1.0, 0.5]
    filled = sparse_fit.predict(table)
    pd.testing.assert_frame_equal(filled[:10], alone[:10])
    assert filled.v[11] == pytest.approx(sparse_fit.simulate({"v": -1, "w": 0.5}, [0, 1]).v[1])


def test_a_missing_column_is_found_from_the_other(sparse_fit, path):
    assert rmse(sparse_fit.predict(path.drop(columns="w")).w - path.w) < 0.02


@pytest.mark.filterwarnings("ignore:outside-data")
@pytest.mark.parametrize("kind", ["sparse_fit", "neural_fit"])
def test_bands_cover_new_measurements(kind, request):
    starts = np.random.default_rng(5).uniform(-1.5, 1.5, (60, 2))
    table = sample(fitzhugh_nagumo, starts, np.arange(8.0), "vw", 0.02, seed=5)
    later = table.t > 0
    filled = request.getfixturevalue(kind).predict(
        table.assign(v=table.v.mask(later), w=table.w.mask(later)), bands=True
    )
    inside = [table[c].between(filled[f"{c}_low"], filled[f"{c}_high"])[later].mean() for c in "vw"]
    assert 0.9 < np.mean(inside) < 0.99


def test_a_warm_up_sets_hidden_states(typed_fit):
    table = sample(spring, [[-0.3, 1.0]], np.arange(100) * 0.1, "xv").drop(columns="v")
    assert rmse(typed_fit.predict(blanked(table, "x", 50)).x - table.x) < 0.005
    with pytest.warns(nc.NullclineWarning, match="cannot set 2 states"):
        typed_fit.predict(blanked(table, "x", 1))


def test_leaving_the_data_warns_and_a_blow_up_is_nan():
    times = np.linspace(0, 5, 30)
    fit = nc.fit(pd.DataFrame({"run": "a", "t": times, "y": 1 / (1 - 0.1 * times)}), "y' = k*y^2")
    table = pd.DataFrame(
        {"run": np.repeat(["early", "tame"], 4), "t": [0, 1, 3, 4] * 2, "y": np.nan}
    )
    table.loc[[0, 4], "y"] = [4, 1]
    with pytest.warns(nc.NullclineWarning) as caught:
        filled = fit.predict(table, bands=True)
    np.testing.assert_allclose(
        filled.y, [4, 4 / 0.6, np.nan, np.nan, 1, 1 / 0.9, 1 / 0.7, 1 / 0.6], rtol=1e-5
    )
    outside, blown = (str(warning.message) for warning in caught)
    assert outside.startswith("outside-data") and "blew up in run early at time 3" in blown


def test_score_sets_the_error_beside_the_baselines(sparse_fit, path):
    scores = sparse_fit.score(path)
    assert scores.loc["v", "last"] == pytest.approx(rmse(path.v[1:] - path.v[0]))
    assert (scores.rmse < 0.1 * scores[["mean", "last"]].min(axis=1)).all()


@pytest.mark.parametrize("kind", ["sparse_fit", "typed_fit"])
def test_printed_equations_are_the_same_field(kind, request):
    fit = request.getfixturevalue(kind)
    path = fit.simulate(dict.fromkeys(fit.model.states, 0.5), np.arange(30) * 0.2)
    again = nc.fit(path[["t", *fit.model.outputs]], fit.equations)
    assert again.parameters.empty
    np.testing.assert_allclose(
        again.simulate(dict.fromkeys(fit.model.states, 0.5), path.t), path, atol=1e-8
    )


def test_simulate_agrees_with_scipy(typed_fit):
    w, d = typed_fit.parameters.value[["w", "d"]]
    expected = solve(lambda _, s: [s[1], -(w**2) * s[0] - 2 * d * s[1]], [0.5, 0.1], TIMES)
    np.testing.assert_allclose(
        typed_fit.simulate({"x": 0.5, "x'": 0.1}, TIMES)[["x", "x'"]], expected, atol=1e-7
    )


@pytest.mark.parametrize(
    ("start", "times", "inputs", "words"),
    [
        ({"v": 1}, [0, 1], None, "needs a value for 'w'"),
        ({"v": 1, "W": 0}, [0, 1], None, "Did you mean 'w'"),
        ({"v": 1, "w": np.nan}, [0, 1], None, "finite"),
        ([1, 0], [0, 1], None, "map each of the states"),
        ({"v": 1, "w": 0}, [1, 0], None, "must rise"),
        ({"v": 1, "w": 0}, 10, None, "list"),
        ({"v": 1, "w": 0}, [0, 1], {"u": 1}, "not an input"),
    ],
)
def test_simulate_refuses_clearly(sparse_fit, start, times, inputs, words):
    with pytest.raises(nc.NullclineError, match=words):
        sparse_fit.simulate(start, times, inputs)


def test_predict_needs_something_to_start_from(sparse_fit, path):
    with pytest.raises(nc.NullclineError, match="Nothing sets the state"):
        sparse_fit.predict(blanked(path, "vw", 0))
