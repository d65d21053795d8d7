import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

from nullcline.inference.optimize import chain as chains
from nullcline.inference.optimize import pieces
from nullcline.inference.optimize.chain import Chain
from nullcline.inference.optimize.reduced import Reduced


class Problem:
    """Two runs, with some cells not measured, beside the same as dense matrices."""

    def __init__(self, deviation, size=3, count=8, problems=11, damping=0.01):
        rng, self.starts = np.random.default_rng(0), np.array([0, count // 2])
        self.unit = 10.0 ** rng.uniform(-3, 3, size)
        sensor = rng.normal(size=(count, 2, size)) * (rng.random((count, 2, 1)) > 0.3)
        before, after = rng.normal(size=(2, count, size, size))
        self.reading = rng.normal(size=(count, 2, problems))
        self.defect = rng.normal(size=(count, size, problems))
        before[self.starts] = after[self.starts] = self.defect[self.starts] = 0
        self.sensors = linalg.block_diag(*sensor)
        self.links = linalg.block_diag(*after) + np.roll(linalg.block_diag(*before), -size, axis=1)
        self.deviation, self.damping, ratios = deviation, damping, self.unit[:, None] / self.unit
        self.chain = Chain(
            sensor / self.unit,
            before * ratios,
            after * ratios,
            np.full((count, size), deviation),
            np.full(size, damping),
            self.unit,
            self.starts,
        )

    @property
    def matrix(self):
        identity = np.sqrt(self.damping) * np.eye(len(self.links))
        return np.vstack([self.sensors, self.links / self.deviation, identity])

    @property
    def target(self):
        return flat(self.reading, self.defect / self.deviation, 0 * self.defect)


def flat(*parts):
    return np.vstack([each.reshape(-1, each.shape[2]) for each in parts])


@pytest.mark.parametrize("size", [1, 3, 10])
@pytest.mark.parametrize("deviation", [3.0, 1e-2, 1e-5])
def test_the_chain_solves_the_dense_problem(deviation, size):
    case = Problem(deviation, size)
    expected = np.linalg.lstsq(case.matrix, -case.target)[0]
    x, *left = case.chain.solve(case.reading, case.defect)
    assert_allclose(flat(x), expected, rtol=1e-6, atol=1e-7)
    residuals = case.target + case.matrix @ expected
    assert_allclose(flat(*left), residuals[: len(flat(*left))], atol=1e-6)
    volume = 2 * np.log(linalg.svdvals(case.matrix)).sum() + 2 * len(expected) * np.log(deviation)
    assert case.chain.log_determinant == pytest.approx(volume, abs=1e-6)


@pytest.mark.parametrize("deviation", [1e-8, 1e-14, 1e-50])
def test_no_digits_are_lost_as_the_links_become_exact(deviation):
    case = Problem(deviation)
    used = case.links.any(axis=1)
    links, sensors = case.links[used], case.sensors
    normal = sensors.T @ sensors + case.damping * np.eye(len(case.links))
    system = np.block([[normal, links.T], [links, np.zeros((len(links), len(links)))]])
    sides = np.vstack([sensors.T @ flat(case.reading), flat(case.defect)[used]])
    expected, multipliers = np.split(np.linalg.solve(system, -sides), [len(normal)])
    x, _, defects = case.chain.solve(case.reading, case.defect)
    assert_allclose(flat(x), expected, atol=1e-10)
    assert_allclose(flat(defects)[used] / deviation, multipliers, atol=1e-8)


@pytest.mark.parametrize("is_observed", [True, False])
def test_the_reduced_problem_is_the_schur_complement(is_observed):
    case, step = Problem(0.1), np.linspace(-1, 1, 10)
    if not is_observed:
        case.reading[:, :, 1:] = 0
    direct = case.reading[:, :, 1:] if is_observed else None
    in_units = case.defect[:, :, 1:] * case.unit[:, None]
    reduced = Reduced(case.chain, case.chain.rotate(direct, in_units, case.unit, overwrite=True))
    residual = case.chain.rotate(case.reading[:, :, :1], case.defect[:, :, :1])
    nodes = np.linalg.lstsq(case.matrix, -case.target)[0]
    left = case.target + case.matrix @ nodes
    products = left.T @ left
    assert_allclose(reduced.curvature(), products[1:, 1:], atol=1e-9)
    assert_allclose(reduced.gradient(residual.remainder[:, 0]), products[0, 1:], atol=1e-9)
    assert_allclose(reduced.nodes(residual, step).ravel(), nodes @ np.r_[1, step], atol=1e-9)
    squares = np.sum((left @ np.r_[1, step]) ** 2)
    assert np.sum(reduced.remainder(residual, step) ** 2) == pytest.approx(squares)
    assert np.sum((reduced.regression(residual) @ np.r_[step, 1]) ** 2) == pytest.approx(squares)


def test_a_chain_in_pieces_gives_the_same_bits(monkeypatch):
    def solved():
        case = Problem(1e-3)
        return flat(*case.chain.solve(case.reading, case.defect)), case.chain.log_determinant

    whole, split = solved(), []
    monkeypatch.setattr(chains, "PIECE", 1)
    monkeypatch.setattr(
        chains, "in_pieces", lambda work, at: (split.append(at), pieces.in_pieces(work, at))
    )
    for found, expected in zip(solved(), whole, strict=True):
        assert_array_equal(found, expected)
    assert split == [[0, 4, 8]] * 4


def test_products_in_pieces_are_right_and_do_not_depend_on_the_cores(monkeypatch):
    rng, found = np.random.default_rng(0), []
    matrix, longer, short = rng.normal(size=(101, 3)), rng.normal(size=120), rng.normal(size=(3, 2))
    monkeypatch.setattr(pieces, "PIECE", 30)
    for count in (1, 3):
        monkeypatch.setattr("nullcline.workers.cores", lambda count=count: count)
        found.append(pieces.inner_products(matrix, longer))
        assert_allclose(pieces.product(matrix, short), matrix @ short)
    assert_array_equal(*found)
    assert_allclose(found[0], matrix.T @ longer[:101])


@pytest.mark.parametrize("entry", [np.nan, np.inf, 1e200])
def test_a_link_that_overflows_gives_no_finite_answer(entry):
    ones = np.ones((3, 1, 1))
    before = np.array([0, entry, 1]).reshape(3, 1, 1)
    chain = Chain(ones, before, ones, ones[:, 0], np.ones(1), np.ones(1), np.zeros(1, int))
    assert not np.isfinite(chain.rotate(ones, ones).remainder).all()
