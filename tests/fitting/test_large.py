import numpy as np
import pytest
from samples import sample, spring

import nullcline as nc
from nullcline.families import learned
from nullcline.families.sparse import pooling

LINEAR = nc.Sparse(1, functions=False)


def test_a_screened_library_recovers_lorenz_96():
    def field(_, x):
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    start, names = np.random.default_rng(0).normal(2, 3, (1, 9)), "abcdefghi"
    fit = nc.fit(sample(field, start, np.arange(400) / 50, names, 0.02), "sparse")
    found = fit.parameters.value
    assert (fit.verdict, len(found)) == ("good", 36)
    assert found.filter(like="d':").to_dict() == pytest.approx(
        {"d': 1": 8, "d': d": -1, "d': c*e": 1, "d': b*c": -1}, rel=0.02
    )


@pytest.fixture
def table(monkeypatch):
    """Long beside the sample on which terms are chosen."""
    monkeypatch.setattr(learned, "WORKING_VALUES", 900)
    starts = np.random.default_rng(0).normal(size=(40, 2))
    return sample(spring, starts, np.arange(50) / 10, "xv", 0.02)


def test_a_record_in_parts_is_as_precise_as_a_whole_one(table, monkeypatch):
    whole = nc.fit(table, LINEAR).parameters
    monkeypatch.setattr(pooling, "_MOST_ROWS", 500)
    parts = nc.fit(table, LINEAR).parameters
    width = whole.high - whole.low
    assert 0 < ((parts.value - whole.value).abs() / width).max() < 0.05
    np.testing.assert_allclose(parts.high - parts.low, width, rtol=0.15)


def test_a_noisier_part_counts_for_less(table, monkeypatch):
    monkeypatch.setattr(pooling, "_MOST_ROWS", 500)
    clean = nc.fit(table, LINEAR).parameters
    table.loc[1500:, ["x", "v"]] += 0.2 * np.random.default_rng(1).normal(size=(500, 2))
    noisy = nc.fit(table, LINEAR).parameters
    width = clean.high - clean.low
    assert ((noisy.value - clean.value).abs() / width).max() < 0.5
    assert ((noisy.high - noisy.low) / width).between(1, 1.5).all()


def test_parts_that_there_was_no_time_for_are_not_claimed(table, monkeypatch):
    monkeypatch.setattr(pooling, "_MOST_ROWS", 500)
    monkeypatch.setattr(pooling, "out_of_time", lambda: True)
    assert "a sample of 500 rows" in str(nc.fit(table, LINEAR))
