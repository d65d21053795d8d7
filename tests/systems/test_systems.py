import numpy as np
import pandas as pd
import pytest
from samples import fitzhugh_nagumo, solve

import nullcline as nc


def two_bodies(_, x):
    pull = (x[2:4] - x[:2]) / np.linalg.norm(x[2:4] - x[:2]) ** 3
    return np.r_[x[4:], pull, -pull]


FIELDS = {
    nc.systems.fitzhugh_nagumo: fitzhugh_nagumo,
    lambda: nc.systems.fitzhugh_nagumo("G"): lambda _, x: [
        x[0] - x[0] ** 3 / 3 - x[1] + 0.5393,
        (x[0] + 0.7 - 2 * x[1]) / 12.5,
    ],
    lambda: nc.systems.lorenz(rho=20): lambda _, x: [
        10 * (x[1] - x[0]),
        x[0] * (20 - x[2]) - x[1],
        x[0] * x[1] - 8 / 3 * x[2],
    ],
    nc.systems.saddle: lambda _, x: [-x[0], x[1]],
    lambda: nc.systems.van_der_pol(mu=2): lambda _, x: [x[1], 2 * (1 - x[0] ** 2) * x[1] - x[0]],
    nc.systems.lotka_volterra: lambda _, x: [x[0] * (1 - x[1]), x[1] * (x[0] - 1)],
    lambda: nc.systems.spring(m=0.5, k=2): lambda _, x: [2 * x[1], -2 * x[0]],
    lambda: nc.systems.pendulum(c=0.1): lambda _, x: [x[1], -np.sin(x[0]) - 0.1 * x[1]],
    nc.systems.two_bodies: two_bodies,
    nc.systems.henon_heiles: lambda _, x: [
        *x[2:],
        -x[0] - 2 * x[0] * x[1],
        -x[1] - x[0] ** 2 + x[1] ** 2,
    ],
}


@pytest.mark.parametrize(("system", "field"), FIELDS.items(), ids=range(len(FIELDS)))
def test_each_system_is_the_known_one(system, field):
    model = system()
    assert isinstance(model, nc.Model)
    for _, run in nc.generate(model, runs=2).groupby("run"):
        path = run[list(model.states)].to_numpy()
        np.testing.assert_allclose(path, solve(field, path[0], run.t.to_numpy()), atol=2e-6)


def test_pairs_are_uniform_and_the_seed_and_noise_do_what_they_say():
    clean, noisy = (nc.generate("fitzhugh-nagumo", pairs=500, noise=n, seed=3) for n in (0, 0.1))
    assert list(clean) == ["run", "t", "v", "w"] and clean.t.tolist() == [0, 1] * 500
    starts = clean[clean.t == 0][["v", "w"]]
    np.testing.assert_allclose(starts.quantile([0, 0.25, 1]).T, [[-2, -1, 2]] * 2, atol=0.2)
    np.testing.assert_allclose((noisy - clean)[["v", "w"]].std(), 0.1, rtol=0.1)
    pd.testing.assert_frame_equal(clean, nc.generate("fitzhugh-nagumo", pairs=500, seed=3))
    assert not clean.equals(nc.generate("fitzhugh-nagumo", pairs=500, seed=4))


def test_typed_equations_with_starts_and_observations():
    text = "x'' = -w^2*x; energy = x^2 + (x'/w)^2; x(0) = 3"
    table = nc.generate(text, runs=1, step=0.1, parameters={"w": 2}, start={"x'": 0})
    np.testing.assert_allclose(table.x, 3 * np.cos(2 * table.t), atol=1e-6)
    np.testing.assert_allclose(table.energy, 9, rtol=1e-6)


@pytest.mark.parametrize(
    ("system", "options", "message"),
    [
        ("lorentz", {}, "Did you mean 'lorenz'"),
        ("lorenz", {"parameters": {"rh": 1}}, "Did you mean 'rho'"),
        ("lorenz", {"parameters": {"rho": np.nan}}, "finite"),
        ("lorenz", {"pairs": 5, "runs": 2}, "not both"),
        ("lorenz", {"runs": 10**6}, "samples is 21"),
        ("lorenz", {"noise": -1}, "positive"),
        ("lorenz", {"box": {"x": (2, 1)}}, r"\(low, high\)"),
        ("x' = -k*x", {}, "'k' have no value"),
        ("x' = -x", {}, "where 'x' should start"),
    ],
)
def test_refusals(system, options, message):
    with pytest.raises(nc.NullclineError, match=message):
        nc.generate(system, **options)
