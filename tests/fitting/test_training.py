"""Flow maps, and the methods that train by Adam."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import (
    blanked,
    fitzhugh_nagumo,
    neuron_runs,
    rmse,
    sample,
    solve,
    spring,
)

import nullcline as nc

pytestmark = pytest.mark.filterwarnings("ignore:outside-data")
STARTS = np.random.default_rng(5).uniform(-1.5, 1.5, (12, 2))


def rollout_error(fit):
    """The median over new starts."""
    times = np.arange(11.0)
    return np.median(
        [
            rmse(
                fit.simulate({"v": v, "w": w}, times)[["v", "w"]]
                - solve(fitzhugh_nagumo, [v, w], times)
            )
            for v, w in STARTS
        ]
    )


def test_a_map_serves_whole_steps_only(map_fit):
    assert map_fit.verdict == "good" and rollout_error(map_fit) < 0.1
    every, some = (map_fit.simulate({"v": 1, "w": 0}, times) for times in ([0, 1, 2, 3], [0, 3]))
    np.testing.assert_allclose(every.iloc[-1], some.iloc[-1])
    halves = neuron_runs(0).head(5).assign(t=np.arange(5) * 1.5)
    for use in (
        lambda: map_fit.simulate({"v": 1, "w": 0}, [0, 0.5]),
        lambda: map_fit.predict(blanked(halves, "vw", 1)),
        lambda: map_fit.score(halves),
    ):
        with pytest.raises(nc.NullclineError, match=r"steps of 1, .* neural"):
            use()


def test_a_map_can_be_chaotic_in_one_dimension():
    x = [0.3]
    for _ in range(150):
        x.append(3.9 * x[-1] * (1 - x[-1]))
    fit = nc.fit(pd.DataFrame({"x": x}), "map", step=1)
    assert fit.verdict == "good"
    assert fit.simulate({"x": 0.6}, [0, 1]).x[1] == pytest.approx(3.9 * 0.6 * 0.4, abs=1e-3)


@pytest.mark.parametrize(
    ("model", "method"),
    [("neural", nc.OneStep(steps=500, adjoint=True)), ("map", nc.MultiStep(horizon=5))],
    ids=["adjoint", "map"],
)
def test_minibatches_of_a_long_run_with_an_input(model, method):
    force, x = np.random.default_rng(0).uniform(-1, 1, 900), [0.0]
    for held in force[:-1]:
        x.append(held + (x[-1] - held) * np.exp(-0.5))
    table = pd.DataFrame({"t": np.arange(900) * 0.5, "u": force, "x": x})
    fit = nc.fit(table, model, method=method, inputs="u", hold="step")
    found = fit.simulate({"x": 0}, np.arange(5) * 0.5, {"u": 0.5})
    np.testing.assert_allclose(found.x, 0.5 * (1 - np.exp(-found.t)), atol=0.01)
    assert fit.verdict == "good"


def test_too_little_training_is_not_called_good():
    assert nc.fit(neuron_runs(0.02), "map", method=nc.OneStep(steps=2)).verdict != "good"


def sharpest_turn(table):
    steps = np.diff(table.iloc[:, 2:].to_numpy(), axis=0)
    steps /= np.linalg.norm(steps, axis=1, keepdims=True)
    return np.sum(steps[1:] * steps[:-1], axis=1).min()


def test_conjugate_straightens_runs_of_unequal_length(tmp_path):
    table = neuron_runs(0).query("run < 6 and t < 21 - 2 * run").rename(columns={"w": "$w^$"})
    fit = nc.fit(table.sample(frac=1, random_state=0).sort_values("t"), method="conjugate")
    conjugates = fit.conjugates.sort_values(["run", "t"])
    np.testing.assert_array_equal(conjugates[["run", "t"]], table[["run", "t"]])
    before, after = (
        each.groupby("run")[list(table)].apply(sharpest_turn) for each in (table, conjugates)
    )
    assert 1 - after.mean() < 0.4 * (1 - before.mean())
    errors = fit.score(table)
    assert fit.verdict == "good" and (errors.rmse < 0.08 * errors.spread).all()

    ax = nc.plot.conjugates(fit, ax=Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    np.testing.assert_array_equal(
        ax.lines[1].get_xydata(), conjugates.query("run == 0").iloc[:, 2:]
    )
    fit.save(tmp_path / "model.ncl")
    with pytest.raises(nc.NullclineError, match="does not keep them"):
        _ = nc.load(tmp_path / "model.ncl").conjugates


def test_the_published_conjugate_form_in_three_dimensions():
    def field(t, x):
        return [*spring(t, x[:2]), -0.5 * x[2]]

    starts = np.random.default_rng(0).uniform(-1, 1, (6, 3))
    table = sample(field, starts, np.arange(16) * 0.15, "xvz")
    method = nc.Conjugate(600, final_steps=2000, conditioning=False, shooting=False)
    errors = nc.fit(table, method=method).score(table)
    assert (errors.rmse < 0.25 * errors.spread).all()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("sparse", {"method": "one-step"}, "not a sparse model"),
        ("v' = -k*v", {"method": "multi-step"}, "not typed equations"),
        ("map", {"method": "conjugate"}, "trains neural models"),
        ("map", {"method": nc.OneStep(adjoint=True)}, "no solver"),
        ("map", {"hidden": 1}, "no hidden"),
        (nc.Map(step=2), {}, "whole steps of 2 apart.*neural"),
        ("neural", {"method": "multi-step", "hidden": 1}, "hidden states"),
        ("neural", {"method": "multistep"}, "Did you mean 'multi-step'"),
        (nc.Neural(600, 2), {"method": "gauss-newton"}, "at most 300,000"),
    ],
)
def test_impossible_pairings_are_refused_before_fitting(model, options, message):
    with pytest.raises(nc.NullclineError, match=message):
        nc.fit(neuron_runs(0), model, **options)
