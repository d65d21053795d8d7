"""Any input gives a result or a refusal; and one that is too large is refused at once."""

import contextlib
import io
import json
import os
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import STORED, run
from scipy.io import savemat

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.output import storage
from nullcline.spec.options import Options

EXAMPLES = int(os.environ.get("NULLCLINE_EXAMPLES", 120))
TABLE = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=["x", "u", "y"]).assign(
    t=range(30)
)
WORDS = "x y u t k u_t u_xx u_x dW net sin max start pi 0 1 2.5 1e999 é ² \0 "
WORDS += "' '' = = ; ( ) , + - * / ^ < > ~ ` #"
CELLS = [
    "t",
    "x",
    "run",
    "Date",
    "1",
    "2",
    "3",
    "1.5",
    "1,5",
    "1,234",
    "-",
    "",
    "NaN",
    "inf",
    '"',
    "#",
    "1e999",
    "é",
    "Total",
]
CELLS += [
    "2025-01-02",
    "03/04/2025",
    "31.02.2025 1:00",
    "12:30",
    "99:99 pm",
    "٣",
    "9" * 30,
    "(s)",
    "1 Jan 25",
]


def refusing():
    return contextlib.suppress(nc.NullclineError)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@settings(max_examples=3 * EXAMPLES)
@given(
    st.sampled_from(
        ["", "x' = -k*x", "x'' = -k*x; y = ", "u_t = k*u_xx", "u_t = u_xx; u(0, x) = "]
    ),
    st.lists(st.sampled_from([*WORDS.split(" "), "\n"]), max_size=12),
)
def test_any_equations(start, words):
    with refusing():
        request = prepare(
            TABLE, " ".join([start, *words]), Options(space="x" if "u_t" in start else None)
        )
        assert set(request.reading[0]) & set("xuy")


@settings(max_examples=EXAMPLES)
@given(
    st.sampled_from(["", "t,x\n", "Date,Time,x\n", "run;t;x\n1;1;1\n"]),
    st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=8),
    st.sampled_from(",;\t "),
    st.integers(1, 3),
)
def test_any_text_table(folder, head, rows, mark, repeats):
    (folder / "a.csv").write_text(head + "\n".join(map(mark.join, rows * repeats)), "utf-8")
    with refusing():
        assert not nc.read(folder / "a.csv").empty
        prepare(folder / "a.csv", "x' = -k*x", Options())


@pytest.fixture(scope="module")
def binaries():
    writers = {
        "xlsx": TABLE.to_excel,
        "parquet": TABLE.to_parquet,
        "npz": lambda file: np.savez(file, **TABLE),
        "npy": lambda file: np.save(file, TABLE.to_numpy()),
        "mat": lambda file: savemat(file, TABLE.to_dict("list"), do_compression=True),
    }
    files = {suffix: io.BytesIO() for suffix in writers}
    for suffix, write in writers.items():
        write(files[suffix])
    return {suffix: file.getvalue() for suffix, file in files.items()}


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npz", "npy", "mat"])
@settings(max_examples=EXAMPLES // 2)
@given(st.floats(0, 1), st.binary(max_size=4), st.sampled_from([0, 1, 4, 10**6]))
def test_any_damage_to_a_binary_table(folder, binaries, suffix, share, added, removed):
    at, path = int(share**2 * len(whole := binaries[suffix])), folder / f"a.{suffix}"
    path.write_bytes(whole[:at] + added + whole[at + removed :])
    with refusing():
        assert not nc.read(path).empty


@settings(max_examples=EXAMPLES)
@given(st.sampled_from(sorted(STORED.glob("*.ncl"))), st.data())
def test_any_change_to_a_model_with_its_digest_mended(folder, path, data):
    arrays = safetensors.numpy.load_file(path)
    with safetensors.safe_open(path, "numpy") as file:
        part = header = json.loads(file.metadata()["nullcline"][64:])
    while True:
        key = data.draw(st.sampled_from(sorted(part)))
        if not (isinstance(part[key], dict) and part[key]):
            break
        part = part[key]
    if data.draw(st.booleans()):
        part[key] = data.draw(st.sampled_from([None, -1, 1e300, "x", [], [[]], {}, ["x"], 10**30]))
    else:
        arrays[name] = arrays[name := data.draw(st.sampled_from(sorted(arrays)))].ravel()[:-1]
    text = json.dumps(header)
    safetensors.numpy.save_file(
        arrays, folder / "a.ncl", {"nullcline": storage._digest(text, arrays) + text}
    )
    with refusing():
        assert nc.load(folder / "a.ncl").summary().startswith("Verdict")


def sparse_file(path):
    with path.open("wb") as file:
        file.truncate(5 * 10**9)


def archive(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("x.npy", b"0")
        packed.infolist()[0].file_size = 2 * 10**9


TOO_LARGE = {
    "size.csv": sparse_file,
    "size.ncl": sparse_file,
    "size.txt": sparse_file,
    "unpacked.npz": archive,
    "rows.csv": lambda path: path.write_bytes(b"1\n" * 6_000_000),
    "columns.csv": lambda path: path.write_bytes((b"1," * 1_000_000 + b"\n") * 3),
    "length.txt": lambda path: path.write_text("x' = -x\n" * 30_000),
    "nesting.txt": lambda path: path.write_text("x' = " + "(" * 50_000),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
@pytest.mark.parametrize("name", TOO_LARGE)
def test_too_much_is_refused_under_caps_on_memory_and_time(name, tmp_path):
    TOO_LARGE[name](path := tmp_path / name)
    TABLE.to_csv(table := tmp_path / "a.csv")
    words = {".ncl": ["score", path, table], ".txt": ["fit", table, "-m", path]}.get(
        path.suffix, ["fit", path]
    )
    done = run(*words, under=["prlimit", f"--data={2**31}", "--cpu=30"])
    assert done.returncode == 2 and ("limit" in done.stderr or "operations deep" in done.stderr)
