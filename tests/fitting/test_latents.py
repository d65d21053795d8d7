"""Wide tables that are fitted in a few latents."""

import numpy as np
import pandas as pd
import pytest
import samples
from samples import reloaded

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.families.latent.column_training import ColumnTraining
from nullcline.families.latent.embedding import Embedding, marginal_cost
from nullcline.families.latent.regression import regression
from nullcline.families.latent.warping import simplified
from nullcline.numerics import numerics
from nullcline.progress import silent
from nullcline.spec.latents import latent_names, telling_rows
from nullcline.spec.options import Options

pytestmark = pytest.mark.filterwarnings("ignore:outside-data")
NAMES = [f"s{at}" for at in range(30)]


@pytest.fixture(autouse=True)
def _one_thread():
    with numerics():
        yield


def sensed(seed, noise=0.02):
    """A damped spring through 30 saturating sensors, each in its own units."""
    starts = np.random.default_rng(seed).permutation(samples.SWING_STARTS) * (1 - 0.05 * seed)
    table = samples.sample(samples.spring, starts, np.arange(40) * 0.1, "xv", 0, seed)
    fixed, states = np.random.default_rng(0), table[["x", "v"]].to_numpy() / [1, 2]
    values = np.tanh(0.7 * states @ fixed.normal(size=(2, 30)) + 0.3 * fixed.normal(size=30))
    values = np.random.default_rng(seed).normal(values, noise) * np.geomspace(1e-6, 1e6, 30)
    return pd.concat([table[["run", "t"]], pd.DataFrame(values, columns=NAMES)], axis=1)


def as_data(values, runs=1):
    rows = np.arange(len(values))
    roles = Roles("t", None, tuple(f"c{at}" for at in range(values.shape[1])))
    return Data(roles, 0.1 * rows, rows * runs // len(rows), values, values[:, :0], rows)


@pytest.fixture(scope="module")
def fit():
    table = sensed(0)
    table[NAMES] = table[NAMES].mask(np.random.default_rng(1).random((len(table), 30)) < 0.1)
    table.loc[17, NAMES] = np.nan
    table.loc[50, "s3"] = 20 * table.s3.std()
    return nc.fit(table.drop([5, 6, 90]), nc.Neural(width=6), latents="auto")


def test_the_result_speaks_of_the_columns(fit):
    assert fit.verdict == "good" and fit.to_dict()["data"]["latents"] == ["z1", "z2"]
    assert "latents=2" in fit.summary() and list(fit.validation.index) == NAMES
    np.testing.assert_allclose(fit.noise, 0.02 * np.geomspace(1e-6, 1e6, 30), rtol=0.3)
    assert list(fit.outliers.column) == ["s3"]
    scores = fit.score(sensed(1))
    assert (scores.rmse < 1.5 * scores.noise).all()


def test_forecasts_are_close_and_their_bands_cover(fit, tmp_path):
    new, true = sensed(1), sensed(1, 0)
    later, blank = new.t > 0.45, new.copy()
    blank.loc[later, NAMES] = np.nan
    found = fit.predict(blank, bands=True)
    assert ((found - true)[NAMES][later] / true[NAMES].std()).std(axis=None) < 0.05
    inside = [new[n].between(found[f"{n}_low"], found[f"{n}_high"])[later] for n in NAMES]
    assert 0.92 < np.mean(inside) < 0.99
    loaded = reloaded(fit, tmp_path)
    pd.testing.assert_frame_equal(loaded.predict(blank, bands=True), found, check_exact=True)
    assert loaded.to_dict()["validation"] == fit.to_dict()["validation"]


def test_a_few_columns_start_a_simulation_and_fill_the_others(fit):
    true = sensed(1, 0).head(40)
    path = fit.simulate(true.loc[0, NAMES[:10]], true.t)
    filled = fit.predict(true[["t", *NAMES[:10]]])
    assert list(path) == ["t", "z1", "z2", *NAMES]
    for found in (path, filled):
        assert ((found[NAMES] - true[NAMES]) / sensed(0)[NAMES].std()).std(axis=None) < 0.06
    with pytest.raises(nc.NullclineError, match="at least 2 of 's0"):
        fit.simulate({"s0": 0}, [0, 1])
    with pytest.raises(nc.NullclineError, match="Nothing sets the state"):
        fit.predict(true[["t", "s0"]])


def test_decoding_undoes_encoding(fit):
    true = sensed(1, 0).iloc[::-3]
    latents = fit.encode(true)
    assert list(latents) == ["run", "t", "z1", "z2"] and fit.coverage(true).supported.mean() > 0.9
    assert ((fit.decode(latents) - true)[NAMES] / true[NAMES].std()).std(axis=None) < 0.05


def test_rows_that_no_latents_stand_for_are_warned_of(fit):
    row = sensed(1).iloc[[3]].copy()
    row[NAMES[::2]] *= -1
    with pytest.warns(nc.NullclineWarning) as caught:
        fit.predict(row)
    assert any("in 1 row the columns are unlike" in str(each.message) for each in caught)


def test_a_row_that_no_latents_stand_for_does_not_set_the_state(fit):
    true = sensed(1, 0).head(40)
    run = sensed(1).head(40).copy()
    run.loc[4, NAMES[::2]] *= -1
    run.loc[8:, NAMES] = np.nan
    errors = (fit.predict(run) - true)[NAMES][8:] / sensed(0)[NAMES].std()
    assert errors.std(axis=None) < 0.05


def test_held_out_rows_do_not_reach_the_autoencoder_and_a_lossy_one_shows():
    def encoded(table):
        request = prepare(table, "neural", Options(latents=1))
        return request.family.as_table(request, silent).family

    table = sensed(0)
    one = encoded(table)
    table.loc[one.holdout.data.rows[one.holdout.rows], NAMES] *= 0.9
    np.testing.assert_array_equal(encoded(table).codec.weights, one.codec.weights)
    assert [each.code for each in one.faithfulness(None)] == ["lossy-encoding"]


def test_a_circle_needs_two_latents_and_independent_columns_have_none():
    rng, angles = np.random.default_rng(0), 0.23 * np.arange(150)
    circle = np.tanh(np.column_stack([np.cos(angles), np.sin(angles)]) @ rng.normal(size=(2, 30)))
    waves = np.sin(np.outer(angles, rng.uniform(0.5, 2, 30)) + rng.uniform(0, 6, 30))
    waves += rng.normal(size=waves.shape).cumsum(0) / 9
    assert ColumnTraining(as_data(rng.normal(circle, 0.02))).counter.count(4) == 2
    assert ColumnTraining(as_data(waves)).counter.count(2) is None


def test_the_cost_of_the_coordinates_has_the_gradient_that_it_states():
    rng = np.random.default_rng(0)
    points, (at, way) = rng.normal(size=(20, 5)), rng.normal(size=(2, 20, 2))
    after, before = (marginal_cost(points, at + h * way, 2 * h - 3)[0] for h in (1e-6, -1e-6))
    _, by_latents, by_ridge = marginal_cost(points, at, -3)
    slope = np.sum(by_latents * way) + 2 * by_ridge
    assert (after - before) / 2e-6 == pytest.approx(slope, rel=1e-5)


def bumps(states):
    centres = np.random.default_rng(0).uniform(-3, 3, (60, 2))
    return np.exp(-np.sum((states[:, None] - centres) ** 2, axis=2) / 2)


def test_the_embedding_unfolds_what_the_principal_components_fold():
    rng = np.random.default_rng(1)
    states = rng.uniform(-1, 1, (120, 2)) * [3, 1]
    points = rng.normal(bumps(states), 0.01)
    points -= points.mean(axis=0)
    start = points @ np.linalg.svd(points, full_matrices=False)[2].T

    def misfit(latents):
        design = np.column_stack([latents, np.ones(len(latents))])
        return np.std((states - design @ np.linalg.lstsq(design, states)[0]) / states.std(axis=0))

    assert misfit(Embedding.of(points, start, 2, 25).latents) < 0.2 < 0.5 < misfit(start[:, :2])


def test_a_decoder_fits_new_states_and_is_inverted_despite_blank_and_wild_cells():
    rng = np.random.default_rng(0)
    states, new = rng.uniform(-2, 2, (300, 2)), rng.uniform(-1.8, 1.8, (30, 2))
    network = regression(0.5 * states, rng.normal(100 * bumps(states)))
    values = 100 * bumps(new)
    assert np.std(network(0.5 * new) - values) < 0.6
    step = np.array([1e-6, 0])
    change = (network(new + step) - network(new - step)) / 2e-6
    np.testing.assert_allclose(network.slopes(new)[:, 0], change, atol=1e-2)
    values[:, ::3], values[:, 1], values[0] = np.nan, 1e4, np.nan
    found = network.inverse(values, np.eye(60))
    assert np.isnan(found[0]).all()
    np.testing.assert_allclose(found[1:], 0.5 * new[1:], atol=0.02)
    # However far a forecast strays, the columns stay within their range.
    assert np.abs(network(np.array([[1e3, 0]]))).max() < 200


def test_a_warp_makes_the_motion_simple_and_tells_whether_the_latents_are_the_state():
    table = samples.sample(
        samples.spring, samples.SWING_STARTS, np.arange(50) * 0.1, "xv", 0.003, 0
    )
    bent = np.tanh(table[["x", "v"]].to_numpy() / [1, 2])
    data = as_data(bent / bent.std(axis=0), table.run.nunique())

    def misfit(values):
        steps, at = np.diff(values, axis=0)[~data.first[1:]], values[:-1][~data.first[1:]]
        x, y = at.T
        design = np.column_stack([x**i * y**j for i in range(4) for j in range(4 - i)])
        return np.std(steps - design @ np.linalg.lstsq(design, steps)[0]) / np.std(steps)

    warped, is_closed = simplified(data)
    assert is_closed and misfit(warped) < 0.7 * misfit(data.measured)
    positions = as_data(data.measured[:, :1], table.run.nunique())
    assert not simplified(positions)[1]


def test_rows_with_few_cells_are_not_encoded_unless_their_run_has_no_more():
    counts = np.array([20, 20, 4, 0, 20, 2, 2, 0, 2, 2])
    data = as_data(np.where(np.arange(20) < counts[:, None], 1.0, np.nan), runs=2)
    assert telling_rows(data).tolist() == [1, 1, 0, 0, 1, 1, 1, 0, 1, 1]


def test_latents_take_no_name_of_a_column():
    assert latent_names(Roles("t", None, ("Z2", "a")), 2) == ("zz1", "zz2")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("s0' = -k*s0", {}, "typed equations"),
        ("markov", {}, "Markov grid"),
        ("auto", {"stochastic": True}, "no noise drives"),
        ("auto", {"method": "filter"}, "no noise drives"),
        ("auto", {"noise": "log"}, "no log noise"),
        ("hamiltonian", {"latents": 3}, "even number"),
        ("auto", {"latents": "many"}, "latents"),
        ("auto", {"latents": 17}, "latents"),
        ("auto", {"states": "s0,s1"}, "fewer than the measured columns"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(nc.NullclineError, match=message):
        prepare(sensed(0), model, Options(**{"latents": 2} | options))
