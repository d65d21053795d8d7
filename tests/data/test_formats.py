"""Files beyond plain text, and what surrounds the numbers."""

import io
import json
import struct
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from samples import run
from scipy.io import savemat
from scipy.io.matlab import MatlabObject

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.output.text import csv_text
from nullcline.spec.options import Options

TABLE = pd.DataFrame(
    {"t": np.arange(20) / 8, "x": np.cos(np.arange(20)), "y": 1.001 + np.arange(20) ** 2}
)
LINES = TABLE.to_csv(index=False).splitlines()


def read(folder, lines):
    (folder / "a.csv").write_text("\n".join(lines))
    return nc.read(folder / "a.csv")


def times(table, **options):
    return prepare(table, "sparse", Options(**options)).data.times


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


AROUND = {
    "footer": [*LINES, "", "End of data", "Total,3.5,7"],
    "title that looks like data": ["2025,3,1", *LINES],
    "names repeated": [*LINES[:9], LINES[0], *LINES[9:]],
    "units": [LINES[0], "s,1,m/s", *LINES[1:]],
    "hint for Excel": ["sep=,", *LINES],
}


@pytest.mark.parametrize("form", AROUND)
def test_what_surrounds_the_numbers_is_passed_over(tmp_path, form):
    pd.testing.assert_frame_equal(read(tmp_path, AROUND[form]), TABLE)


def test_settings_beside_the_numbers_cost_no_rows_and_are_no_states(tmp_path):
    beside = [",,gain,2", ",,offset,0.5", ",,rate,8", *[",,,"] * 18]
    found = read(tmp_path, map(str.__add__, LINES, beside))
    pd.testing.assert_frame_equal(found[list(TABLE)], TABLE)
    assert prepare(found, "sparse", Options()).data.roles.outputs == ("x", "y")


def test_a_mistyped_last_row_is_not_a_footer(tmp_path):
    read(tmp_path, [*LINES, "2.5O,1,2"])
    with pytest.raises(nc.NullclineError, match="line 22"):
        nc.fit(tmp_path / "a.csv")


def test_an_empty_cell_of_a_lone_column_keeps_its_place(tmp_path):
    assert read(tmp_path, ["x", "1.5", '""', "3.5"]).x.fillna(0).tolist() == [1.5, 0, 3.5]


def test_a_workbook_with_a_title_and_a_sheet_of_notes(tmp_path):
    rows = [["Trial 4"], [], [None, *TABLE], *([None, *row] for row in TABLE.to_numpy().tolist())]
    path = workbook(tmp_path / "a.xlsx", notes=[["gain", 2]], data=rows)
    pd.testing.assert_frame_equal(nc.read(path, decimal=","), TABLE)
    workbook(path, one=rows, two=rows[:-5])
    with pytest.raises(nc.NullclineError, match="--sheet"):
        nc.read(path)
    assert len(nc.read(path, sheet="two")) == 15


def test_parquet_arrays_and_standard_input(tmp_path, monkeypatch):
    TABLE.set_index("t").to_parquet(tmp_path / "a.parquet")
    np.savez(tmp_path / "a.npz", **TABLE, gain=2)
    np.save(tmp_path / "a.npy", TABLE.to_records(index=False))
    savemat(tmp_path / "a.mat", {"log": TABLE.to_dict("list")})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(LINES).encode())))
    for path in [*tmp_path.iterdir(), "-"]:
        pd.testing.assert_frame_equal(nc.read(path), TABLE)


def test_a_matrix_is_columns_and_a_start_is_no_coordinate(tmp_path):
    savemat(
        tmp_path / "a.mat",
        {"t": TABLE.t.to_numpy(), "X": TABLE[["x", "y"]].to_numpy().T, "x0": [1, 2]},
    )
    pd.testing.assert_frame_equal(
        nc.read(tmp_path / "a.mat"), TABLE.set_axis(["t", "X1", "X2"], axis=1)
    )
    np.save(tmp_path / "a.npy", TABLE.to_numpy())
    np.testing.assert_array_equal(times(tmp_path / "a.npy", time="column1"), TABLE.t)


@pytest.mark.parametrize("clock", ["%H:%M:%S", "%I:%M %p"])
def test_a_time_of_day_goes_on_past_midnight(clock):
    moments = pd.date_range("2025-03-13 23:00", periods=20, freq="10min")
    table = TABLE[["x"]].assign(Date=moments.strftime("%d/%m/%Y"), Time=moments.strftime(clock))
    for each in (table, table.drop(columns="Date")):
        np.testing.assert_allclose(np.diff(times(each)), 600)


def test_time_that_only_falls_and_ages_need_a_direction():
    ages = TABLE.rename(columns={"t": "age BP"})
    for table, options in ((TABLE[::-1], {}), (ages, {"time": "age BP"})):
        with pytest.raises(nc.NullclineError, match="--direction"):
            times(table, **options)
    np.testing.assert_array_equal(times(TABLE[::-1], direction="forward"), TABLE.t)
    fit = nc.fit(
        ages.assign(x=np.exp(0.7 * TABLE.t)), "x' = -k*x", time="age BP", direction="backward"
    )
    assert fit.parameters.value.k == pytest.approx(0.7)
    assert fit.simulate({"x": 4}, [2, 1]).x[1] == pytest.approx(4 * np.exp(-0.7))


def test_inspect_shows_how_a_table_was_read():
    text = "Log\n" + TABLE.assign(gain=2).to_csv(index=False, sep=";", decimal=",")
    found = json.loads(run("inspect", "-", "--json", input=text).stdout)
    assert (found["lines"], found["problem"]) == ([3, 22], None)
    assert found["format"] == "text, separated by semicolons, with decimal commas"
    assert [each["role"] for each in found["columns"]] == ["time", "state", "state", ""]


def test_a_spectrum_beside_the_series_is_left_out_but_a_sensor_that_stops_is_not():
    table = TABLE.assign(f=TABLE.t[:12] * 3, power=TABLE.x[:12] ** 2, y=TABLE.y[:15])
    assert prepare(table, "sparse", Options()).data.roles.outputs == ("x", "y")


def test_dates_without_separators_are_no_state_and_rounding_is_not_complex(tmp_path):
    table = TABLE.assign(
        Datum=pd.date_range("2024-11-20", periods=20).strftime("%Y%m%d").astype(int)
    )
    assert prepare(table, "sparse", Options()).reading[1] == "Left out: Datum (dates)."
    np.savez(tmp_path / "a.npz", t=TABLE.t, x=TABLE.x + 2e-6j)
    pd.testing.assert_frame_equal(nc.read(tmp_path / "a.npz"), TABLE[["t", "x"]])


def element(kind, content):
    """A data element of a MATLAB file."""
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def variable(kind, *parts):
    return element(14, element(6, struct.pack("<II", kind, 0)) + b"".join(parts))


def sized(name, count):
    return element(5, struct.pack("<ii", 1, count)) + element(1, name)


def test_a_matlab_file_may_hold_other_things(tmp_path):
    records = np.zeros((1, 3), [("a", object)])
    records["a"][0] = [np.arange(90.0), 1.0, "text"]
    others = {"trials": records, "thing": MatlabObject(records[:, :1], "thing")}
    savemat(tmp_path / "a.mat", TABLE.to_dict("list") | others)
    data = variable(9, sized(b"", 800), element(2, bytes(range(200)) * 4))
    with (tmp_path / "a.mat").open("ab") as file:
        file.write(variable(16, sized(b"f", 1), data))
        for name in (b"began", b"ended"):
            file.write(variable(17, *(element(1, n) for n in (name, b"MCOS", b"datetime")), data))
        file.write(data)
    pd.testing.assert_frame_equal(nc.read(tmp_path / "a.mat"), TABLE)
    assert (
        "trials, thing, f, an object."
        in prepare(tmp_path / "a.mat", "sparse", Options()).reading[1]
    )


@pytest.mark.parametrize("cell", [b"\xff\xfe", [1, 2], {"a": 1}])
def test_a_parquet_column_of_bytes_or_lists_is_text(tmp_path, cell):
    table = TABLE.assign(raw=[cell] * 19 + [None], run=[b"\xff"] * 10 + [b"a"] * 10)
    table.to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(nc.read(tmp_path / "a.parquet")[list(TABLE)], TABLE)
    for source in (tmp_path / "a.parquet", table):
        found = prepare(source, "sparse", Options())
        assert (len(found.data.runs), found.reading[1]) == (2, "Left out: raw (text).")
    with pytest.raises(nc.NullclineError, match=r"row 1, column 'raw'.*not a number"):
        prepare(tmp_path / "a.parquet", "sparse", Options(states="raw"))


def test_a_saved_model_reads_later_tables_as_it_read_its_own(tmp_path):
    seconds = np.arange(0, 400, 20)
    cells = [f"{each // 60:02}:{each % 60:02}" for each in seconds]
    table = pd.DataFrame({"time": cells, "-Z": np.exp(-0.01 * seconds)})
    nc.fit(table, "`-Z`' = -k*`-Z`", clock="m:s").save(tmp_path / "a.ncl")
    fit = nc.load(tmp_path / "a.ncl")
    assert fit.parameters.value.k == pytest.approx(0.01, rel=1e-4)
    (tmp_path / "a.csv").write_text(csv_text(fit.predict(table.assign(**{"-Z": table["-Z"][:1]}))))
    np.testing.assert_allclose(nc.read(tmp_path / "a.csv")["-Z"], table["-Z"], rtol=1e-3)
    assert fit.score(tmp_path / "a.csv").rmse["-Z"] < 1e-4
