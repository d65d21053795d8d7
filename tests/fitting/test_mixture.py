import runpy

import numpy as np
import pytest
from matplotlib.figure import Figure
from random_samples import hopping
from samples import codes, relaxing
from scipy import stats

import nullcline as nc
from nullcline.inference.mixtures import blank_mixture
from nullcline.output.export import export


@pytest.fixture(scope="module")
def wells():
    return nc.fit(hopping(0), "mixture")


@pytest.fixture(scope="module")
def drawn():
    """Three components of two states, with random coefficients."""
    rng = np.random.default_rng(0)
    blank = blank_mixture(("x", "y"), *rng.normal([5, -1], [2, 0.1], (2, 200, 2)), 1.0, rng)
    each = 5 * len(blank.features(np.ones((1, 2)))) + 4
    own = blank.replace(theta=rng.normal(0, 0.2, 3 * each)).coefficients
    return blank.replace(theta=own._replace(couplings=4 * np.tril(own.couplings, -1)).theta)


def test_the_density_is_that_of_the_exported_components(drawn, tmp_path):
    (tmp_path / "model.py").write_text(export(drawn, "python"))
    module, before = runpy.run_path(tmp_path / "model.py"), np.array([[4.0, -1.1]] * 5)
    weights, means, covariances = module["mixture"](before[0])
    after = np.array([module["advance"](before[0], np.random.default_rng(n)) for n in range(5)])
    each = [
        stats.multivariate_normal(*own).pdf(after) for own in zip(means, covariances, strict=True)
    ]
    np.testing.assert_allclose(drawn.log_density(before, after), np.log(weights @ each))
    np.testing.assert_allclose(drawn.next_means(before)[0], weights @ means)
    first = stats.norm.pdf(after[:, :1], means[:, 0], covariances[:, 0, 0] ** 0.5) @ weights
    np.testing.assert_allclose(drawn.log_density(before, after, leading=1), np.log(first))


def test_its_own_jumps_have_independent_normal_scores(drawn):
    rng = np.random.default_rng(1)
    before = rng.normal([5, -1], [2, 0.1], (20_000, 2))
    scores = drawn.normal_scores(before, drawn.jump(before, 1, rng))
    assert min(stats.kstest(each, "norm").pvalue for each in scores.T) > 0.01
    assert np.abs(np.corrcoef(scores.T, before.T)[:2] - np.eye(2, 4)).max() < 0.03


def test_it_finds_two_wells_and_the_chance_of_changing(wells):
    assert (wells.model.components, wells.verdict) == (2, "good")
    fresh = hopping(1)
    # The entropy of a normal density, and that of the choice of well.
    best = -stats.norm(0, 0.2).entropy() - stats.bernoulli(0.2).entropy()
    found = wells.score(fresh).likelihood["x"]
    assert found == pytest.approx(best, abs=0.05)
    assert found > nc.fit(hopping(0), "markov").score(fresh).likelihood["x"] + 0.05
    paths = wells.simulate({"x": 1}, [0, 1, 2], paths=5000)
    assert (paths.x < 0).groupby(paths.t).mean().tolist() == pytest.approx([0, 0.2, 0.32], abs=0.03)


def test_the_picture_shows_the_density_of_the_next_state(wells):
    mesh = nc.plot.transitions(wells, ax=Figure().subplots()).collections[0]
    edges, values = mesh.get_coordinates()[0, :, 0], mesh.get_array()
    from_one = values[:, np.searchsorted(edges, 1)] * (edges[1] - edges[0])
    assert [from_one.sum(), from_one[edges[1:] < 0].sum()] == pytest.approx([1, 0.2], abs=0.03)


def test_one_component_serves_a_linear_process():
    fit = nc.fit(relaxing(20, 100, 0.5, 0), "mixture")
    assert (fit.model.components, fit.verdict) == (1, "good")
    assert fit.model.next_means(np.array([[0.5]])) == pytest.approx(0.5 * np.exp(-0.5), abs=0.03)


def test_too_few_components_are_not_good():
    fit = nc.fit(hopping(0), nc.Mixture(components=1))
    assert fit.verdict != "good" and "miscalibrated" in codes(fit)


def test_two_modes_alone_are_no_dynamics():
    table = hopping(0)
    shuffled = table.assign(x=np.random.default_rng(0).permutation(table.x))
    assert "no-better-than-baseline" in codes(nc.fit(shuffled, nc.Mixture(components=2)))


def test_noisy_sensors_leave_a_memory():
    assert "correlated-residuals" in codes(nc.fit(relaxing(20, 100, 0.05, 0.15), "mixture"))


def test_rounded_values_get_no_component_of_their_own():
    table = relaxing(20, 100, 0.5, 0)
    fit = nc.fit(table.assign(x=(5 * table.x).round()), "mixture")
    assert (fit.model.components, fit.verdict) == (1, "good")


@pytest.mark.parametrize("model", ["mixture", "markov"])
def test_wild_and_blank_cells_are_left_out(model):
    table = relaxing(20, 200, 0.25, 0)
    table.loc[[150, 420, 730], "x"] = [40, np.nan, -40]
    fit = nc.fit(table, model)
    assert (fit.verdict, len(fit.outliers)) == ("good", 2) and fit.record.domain.high[0] < 2


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda table: table.assign(u=table.t), {"inputs": "u"}, "A mixture .* no inputs"),
        (lambda table: table, {"hidden": 1}, "no hidden"),
        (lambda table: table, {"method": "filter"}, "no method"),
        (lambda table: table.assign(y=table.x**2), {"latents": 1}, "no latents"),
        (lambda table: table.assign(t=table.t**1.5), {}, "pairs of rows"),
        (lambda table: table.drop(columns="run").sort_values("t"), {}, "tracked runs"),
        (lambda table: table.head(15), {}, "at least 20 rows"),
    ],
)
def test_what_it_cannot_take_is_refused(change, options, words):
    with pytest.raises(nc.NullclineError, match=words):
        nc.fit(change(hopping(0)), "mixture", **options)


def test_more_components_than_the_jumps_afford_are_refused():
    with pytest.raises(nc.NullclineError, match="10 jumps for each component"):
        nc.fit(hopping(0, runs=1), nc.Mixture(components=12))
