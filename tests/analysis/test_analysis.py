import json

import numpy as np
import pandas as pd
import pytest
from samples import run, sample, stored

import nullcline as nc


def rests(b, current):
    roots = np.roots([-1 / 3, 0, 1 - 1 / b, current - 0.7 / b])
    return np.sort(roots[roots.imag == 0].real)


def test_equilibria_of_a_clean_fit():
    def neuron(_, x):
        return [x[0] - x[0] ** 3 / 3 - x[1] + 0.5393, (x[0] + 0.7 - 2 * x[1]) / 12.5]

    starts = np.random.default_rng(0).uniform(-2, 2, (10, 2))
    found = nc.equilibria(nc.fit(sample(neuron, starts, np.arange(21.0), "vw")).model)
    np.testing.assert_allclose(found.v, rests(2, 0.5393), atol=1e-3)
    assert found.kind.tolist() == ["stable focus", "saddle", "stable node"]
    expected = np.linalg.eigvals([[1 - found.v[1] ** 2, -1], [0.08, -0.16]])
    np.testing.assert_allclose(found.eigenvalues[1], np.sort(expected)[::-1], atol=1e-3)


def test_nullclines_basins_and_the_separatrix_between_them():
    model = nc.systems.fitzhugh_nagumo("G")
    curve = nc.nullclines(model).query("rate == 'v'")
    np.testing.assert_allclose(curve.w, curve.v - curve.v**3 / 3 + 0.5393, atol=1e-3)
    wells, box = "x' = x - x^3; y' = x - 2*y", {"x": (-1.5, 1.3), "y": (-1, 1)}
    found = nc.basins(wells, box=box, points=12)
    assert (
        found.attractor.tolist() == np.where(found.x < 0, "equilibrium 0", "equilibrium 2").tolist()
    )
    parting = nc.separatrices(wells, box=box).query("kind == 'stable'")
    assert parting.x.abs().max() < 1e-6 and np.ptp(parting.y) > 2
    slow = nc.speeds(wells, box=box).query("region == 'slow'")
    assert len(slow) and (slow.x - 2 * slow.y).abs().max() < 0.4


def test_limit_cycles_stable_and_unstable():
    (cycle,) = nc.limit_cycles(nc.systems.van_der_pol()).itertuples()
    assert (cycle.kind, cycle.period) == ("stable", pytest.approx(6.6632868593, rel=1e-6))
    rings = "g = -(x^2 + y^2 - 1)*(x^2 + y^2 - 4)/10; x' = g*x - y; y' = g*y + x"
    found = nc.limit_cycles(rings, box={"x": (-3, 3), "y": (-3, 3)}).sort_values("x")
    assert found.kind.tolist() == ["unstable", "stable"]
    np.testing.assert_allclose(found[["x", "period"]], [[1, 2 * np.pi], [2, 2 * np.pi]], rtol=1e-4)
    assert nc.limit_cycles("lotka-volterra").empty


def test_hopf_points_and_folds():
    found = nc.bifurcations("fitzhugh-nagumo", "I", 0, 20, points=32)
    v = np.sqrt(1 - 0.8 / 12.5) * np.array([-1, 1])
    np.testing.assert_allclose(
        found.query("kind == 'hopf'").I, 10 * ((v + 0.7) / 0.8 - v + v**3 / 3), rtol=1e-6
    )
    assert found.query("kind == 'peak'").I.between(3, 14.5).all() and (found.kind == "peak").any()
    folds = nc.bifurcations("fitzhugh-nagumo-g", "I", 0, 8, points=32).query("kind == 'fold'")
    np.testing.assert_allclose(folds.I, 3.5 + 10 * 0.5**1.5 * 2 / 3 * np.array([-1, 1]), rtol=1e-5)


def test_the_exponents_and_a_section_of_lorenz():
    found = nc.lyapunov_exponents(nc.systems.lorenz(), start={"x": 1, "y": 1, "z": 20})
    np.testing.assert_allclose(found, [0.906, 0, -14.572], atol=0.04)
    section = nc.poincare_section(nc.systems.lorenz(), {"z": 27}, count=50)
    assert len(section) == 50 and (section.x * section.y > 8 / 3 * 27).all()
    np.testing.assert_allclose(section.z, 27, atol=1e-6)


def test_what_lies_outside_the_data_is_marked():
    fit = nc.fit(
        pd.DataFrame({"t": (t := np.arange(20) / 4), "x": 1 / (1 + 2 * np.exp(-t))}),
        "x' = r*x*(1 - x)",
    )
    found = nc.equilibria(fit, box={"x": (-1, 2)})
    assert found[["kind", "supported"]].to_numpy().tolist() == [
        ["unstable node", False],
        ["stable node", True],
    ]


def test_a_line_of_equilibria_is_not_taken_for_points():
    assert set(nc.equilibria(stored("typed")).kind) == {"not isolated"}


def test_refusals_name_what_is_missing():
    for model, words in (
        (stored("markov"), "vector field"),
        ("x' = -x", "box"),
        ("x' = t", "depend on time"),
    ):
        with pytest.raises(nc.NullclineError, match=words):
            nc.equilibria(model)


def test_the_command(tmp_path):
    found = json.loads(
        run("analyze", "fitzhugh-nagumo", "--json", "--plot", tmp_path / "a.png").stdout
    )
    assert [each["v"] for each in found["equilibria"]] == pytest.approx(rests(0.8, 0.05))
    assert found["lyapunov_exponents"][0] == pytest.approx(
        found["equilibria"][0]["eigenvalues"][0][0], rel=0.01
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
