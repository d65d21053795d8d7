import numpy as np
import pandas as pd
import pytest

from nullcline.data.cells import Conventions
from nullcline.data.column_roles import Roles
from nullcline.data.identity import digest
from nullcline.data.reading import load_tables
from nullcline.pipeline.basis import cells_in

VALUES = np.random.default_rng(0).normal(size=(2, 12))
TABLE = pd.DataFrame(
    {
        "run": np.repeat([1, 2], 6),
        "t": np.tile(np.arange(6) / 10, 2),
        "x": VALUES[0],
        "y": VALUES[1],
    }
)


def cells(table, outputs=("x", "y")):
    return cells_in(load_tables(table, Conventions()), Roles("t", "run", outputs))


def named(table, *outputs):
    return digest(cells(table, *outputs).all)


SAME = {
    "rows": TABLE[::-1],
    "labels": TABLE.assign(run=TABLE.run.map({1: "z", 2: "a"})),
    "files": [TABLE[6:].drop(columns="run"), TABLE[:6].drop(columns="run")],
    "last bits": TABLE.assign(x=np.nextafter(TABLE.x, 9), t=np.tile(np.arange(6) * 0.1, 2)),
    "blank row": pd.concat([TABLE, pd.DataFrame({"run": [2], "t": [9.0]})]),
}
DIFFERENT = {
    "value": TABLE.assign(x=TABLE.x + 1e-5 * (TABLE.index == 3)),
    "blank": TABLE.assign(x=TABLE.x.where(TABLE.index != 3)),
    "units": TABLE.assign(x=2 * TABLE.x),
    "times": TABLE.assign(t=2 * TABLE.t),
    "runs": TABLE.assign(run=[2, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2]),
    "limit": TABLE.assign(x=[f"<{VALUES[0, 0]}", *VALUES[0, 1:]]),
}


@pytest.mark.parametrize("change", SAME)
def test_these_are_the_same_measurements(change):
    assert named(SAME[change]) == named(TABLE, ("y", "x"))


@pytest.mark.parametrize("change", DIFFERENT)
def test_these_are_other_measurements(change):
    assert named(DIFFERENT[change]) != named(TABLE)


def test_values_that_vary_little_beside_their_size_are_told_apart():
    assert named(TABLE.assign(x=1e12 + TABLE.x)) != named(TABLE.assign(x=1e12 - TABLE.x))


def test_equal_cells_have_keys_of_their_own():
    assert len(set(cells(TABLE.assign(x=0.0, y=0.0)).all)) == 24


def test_sealed_cells_are_found_again_in_another_order_of_the_rows():
    own = cells(TABLE)
    sealed = own.sealed(own.table[[2, 7], 1])
    other = cells(TABLE[::-1])
    assert set(other.unsealed(sealed)) == set(other.table[[9, 4], 1])
    assert min(sealed) > 24


def test_the_digest_is_that_of_saved_files():
    assert named(TABLE.assign(x=np.arange(12.0), y=0.5))[:16] == "77fe919fe193cc0c"
