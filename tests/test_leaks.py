"""What must not reach the user: our own notation, NumPy's warnings, paths and settings."""

import numpy as np
import pandas as pd
import pytest

import nullcline as nc
from nullcline.language.printer import unquoted

TIMES = np.arange(24) / 6
DECAY = np.exp(-0.5 * TIMES + np.random.default_rng(0).normal(0, 0.01, 24))


def test_names_have_no_backticks_outside_the_equations(tmp_path):
    name = "5' end (mg)"
    nc.fit(pd.DataFrame({"t": TIMES, name: DECAY}), "sparse").save(tmp_path / "a.ncl")
    fit = nc.load(tmp_path / "a.ncl")
    assert fit.model.states == (name,)
    assert list(fit.parameters.index) == [f"{name}': {name}"]
    assert fit.coverage().columns[0] == name
    assert "`" not in str(fit.to_dict() | {"equations": ""})
    again = nc.generate(fit.equations, start={name: 1}, runs=1, samples=2, step=2)
    assert again[name][1] == pytest.approx(np.exp(-1), rel=0.05)


def test_backticks_stay_where_they_tell_two_names_apart():
    assert unquoted(["`a b`^2", "`c``d`'"]) == ("a b^2", "c`d'")
    assert unquoted(["a*b", "`a*b`"]) == ("a*b", "`a*b`")
