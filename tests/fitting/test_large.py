import numpy as np
import pytest
from samples import sample, spring

import nullcline as nc
from nullcline.families import learned
from nullcline.families.sparse import pooling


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


def test_a_record_in_parts_is_as_precise_as_a_whole_one(monkeypatch):
    starts = np.random.default_rng(0).normal(size=(40, 2))
    table, linear = (
        sample(spring, starts, np.arange(50) / 10, "xv", 0.02),
        nc.Sparse(1, functions=False),
    )
    monkeypatch.setattr(learned, "WORKING_VALUES", 900)
    whole = nc.fit(table, linear).parameters
    monkeypatch.setattr(pooling, "_MOST_ROWS", 500)
    parts = nc.fit(table, linear).parameters
    width = whole.high - whole.low
    assert 0 < ((parts.value - whole.value).abs() / width).max() < 0.05
    np.testing.assert_allclose(parts.high - parts.low, width, rtol=0.15)
