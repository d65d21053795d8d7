"""Hamiltonian and stable models."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import blanked, codes, reloaded, rmse, sample, solve, spring

import nullcline as nc
from nullcline.requests.options import Options
from nullcline.requests.series import prepare

pytestmark = pytest.mark.filterwarnings("ignore:outside-data")
TIMES = np.arange(25) * 0.25
STARTS = [[0.4, 0], [0, 0.8], [1.5, 0], [-1.2, 0.3], [0.1, -1.3]]


def pendulum(_, x):
    return [x[1], -np.sin(x[0])]


@pytest.fixture(scope="module")
def swinging():
    """The momentum comes first, in units that are far from the position's."""
    table = sample(pendulum, STARTS, TIMES, "qp", 0.003)
    table = table.assign(p=1e4 * table.p, q=50 + table.q)[["run", "t", "p", "q"]]
    return nc.fit(table, nc.Hamiltonian(width=12, positions=["q"]))


def test_the_energy_is_the_true_one_in_the_users_units(swinging):
    q, p = np.random.default_rng(0).uniform(-1, 1, (2, 50))
    learned = swinging.energy(pd.DataFrame({"q": 50 + q, "p": 1e4 * p}))
    true = 1e4 * (p**2 / 2 - np.cos(q))
    assert swinging.verdict == "good" and np.std(learned - true) < 0.01 * np.std(true)


def test_a_long_simulation_keeps_its_energy_and_moves(swinging):
    path = swinging.simulate({"q": 51, "p": 0}, np.arange(3000.0))
    assert np.ptp(swinging.energy(path)) < 1e-7 * 1e4
    assert rmse(path.q[:20] - 50 - solve(pendulum, [1, 0], np.arange(20.0))[:, 0]) < 0.03
    assert np.ptp(path.q[-100:]) == pytest.approx(2, abs=0.02)


def test_a_hamiltonian_is_saved_and_drawn(swinging, tmp_path):
    loaded, start = reloaded(swinging, tmp_path), {"q": 51, "p": 0}
    pd.testing.assert_frame_equal(loaded.simulate(start, [0, 5]), swinging.simulate(start, [0, 5]))
    ax = nc.plot.energy(loaded, ax=Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("q", "p")


def test_friction_is_found_and_is_never_negative():
    table = sample(spring, STARTS[:2], TIMES, "xv", 0.005)
    choice = nc.Hamiltonian(width=4, separable=True, friction=True)
    assert nc.fit(table, choice).parameters.value["friction: v"] == pytest.approx(0.3, rel=0.05)
    backwards = nc.fit(table.assign(v=-table.v), choice, direction="backward")
    assert backwards.parameters.value["friction: v"] == 0 and backwards.verdict != "good"


def test_hidden_momenta_of_unequal_masses():
    def coupled(_, x):
        return [x[2], x[3], -2 * x[0] + x[1], (x[0] - 2 * x[1]) / 3]

    table = sample(coupled, [[1, 0, 0, 0.5]], np.arange(120) * 0.25, "xyab", 0.002)[["t", "x", "y"]]
    fit = nc.fit(table[:80], nc.Hamiltonian(width=4, positions=["x", "y"]))
    assert rmse((fit.predict(blanked(table, "xy", 30)) - table)[["x", "y"]][30:]) < 0.03


def test_every_far_start_of_a_stable_model_comes_to_rest(tmp_path):
    def damped(_, x):
        return [x[1], -np.sin(x[0] - 3) - 0.6 * x[1]]

    table = sample(damped, np.multiply(STARTS, 0.6) + np.array([3, 0]), TIMES * 2, "qp", 0.005)
    fit = reloaded(nc.fit(table, nc.Stable(width=6, equilibrium={"p": 0})), tmp_path)
    assert fit.verdict == "good"
    assert fit.parameters.value.tolist() == [pytest.approx(3, abs=0.01), 0]
    box = {"q": (-100, 100), "p": (-100, 100)}
    runs = nc.generate(fit.model, runs=20, samples=30, step=2, box=box)
    heights = fit.energy(runs).to_numpy().reshape(20, -1)
    assert (np.diff(heights) <= 1e-12).all() and (heights[:, -1] < 1e-3 * heights[:, 0]).all()


@pytest.mark.parametrize(
    ("field", "starts", "names"),
    [
        (lambda _, x: [x[1], -x[0]], [[1, 0]], "qp"),
        (lambda _, x: x - x**3, [[-2], [-0.3], [0.4], [1.8]], "x"),
    ],
    ids=["cycle", "two attractors"],
)
def test_stable_does_not_fit_what_never_settles(field, starts, names):
    fit = nc.fit(sample(field, starts, np.arange(40) * 0.4, names, 0.005), nc.Stable(width=6))
    assert fit.verdict == "poor" and "does-not-settle" in codes(fit)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("hamiltonian", {}, "even number"),
        (nc.Hamiltonian(positions=["x", "y"], momenta=["x", "z"]), {}, "named twice"),
        (nc.Hamiltonian(positions=["qq"]), {}, "no column 'qq'"),
        ("hamiltonian", {"states": "x,y", "method": "multi-step"}, "not a hamiltonian"),
        ("stable", {"inputs": "z"}, "no inputs"),
        (nc.Stable(equilibrium={"w": 0}), {}, "not a state"),
    ],
)
def test_refusals(model, options, message):
    table = sample(lambda _, x: -x, [[1, 2, 3]], TIMES, "xyz")
    with pytest.raises(nc.NullclineError, match=message):
        prepare(table, model, Options(**options))


def test_other_models_have_no_energy(sparse_fit):
    with pytest.raises(nc.NullclineError, match="learned energy"):
        sparse_fit.energy(pd.DataFrame({"v": [0], "w": [0]}))
