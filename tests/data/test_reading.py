import numpy as np
import pandas as pd
import pytest

import nullcline as nc
from nullcline.data.cells import Conventions
from nullcline.data.reading import load_tables
from nullcline.output.text import csv_text

EXPECTED = pd.DataFrame({"t": [0.0, 0.5, 1.0], "x": [1.25, np.nan, -3.5], "y": [0.1, 0.2, 1500.5]})
SAVED = {
    "plain": "t,x,y\n0,1.25,0.1\n0.5,,0.2\n1,-3.5,1500.5\n",
    "padded": "# about\n t, x, y\n0, 1.25, 0.1\n\n0.5, NaN, 0.2\n1, -3.5, 1500.5",
    "german": "\ufefft;x;y\r\n0;1,25;0,1\r\n0,5;;0,2\r\n1;-3,5;1.500,5\r\n",
    "tabs": "t\tx\ty\r\r\n0\t1,25\t0,1\r\r\n0,5\tNA\t0,2\r\r\n1\t-3,5\t1500,5\r\r\n",
    "spaces": "# t x y\n  0.0   1.25  0.1\n  0.5    nan  0.2\n  1.0  -3.50  1.5005e+003\n",
    "quoted": '"t","x","y",\n"0","1.25","0.1",\n"0.5","#N/A","0.2",\n"1","-3.5","1,500.5",\n,,,\n',
    "preamble": "Log,,\nrate,2,2\n\nt,x,y\n(s),(V),(V)\n0,1.25,0.1\n0.5,-,0.2\n1,-3.5,1500.5\n",
    "units": "t,x,y\ns,V,V\n0,1.25,0.1\n0.5,,0.2\n1,-3.5,1500.5\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "runs.csv").write_bytes(text.encode(encoding))
        return tmp_path / "runs.csv"

    return save


@pytest.mark.parametrize("form", SAVED)
def test_each_way_of_saving_gives_the_same_table(saved, form):
    pd.testing.assert_frame_equal(nc.read(saved(SAVED[form])), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_encodings(saved, encoding):
    assert list(nc.read(saved("t,Länge µm\n0,1.5\n1,2.5\n", encoding))) == ["t", "Länge µm"]


def test_too_few_names_are_never_shifted_onto_columns(saved):
    frame = nc.read(saved("%o v\n0 5.0 1.1 0.9\n0 5.5 1.2 0.7\n"))
    assert list(frame) == ["column1", "column2", "column3", "column4"]


def test_every_digit_survives(saved):
    written = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["t", "x"])
    pd.testing.assert_frame_equal(
        nc.read(saved(written.to_csv(index=False))), written, check_exact=True
    )


def test_an_ambiguous_comma_needs_the_flag(saved):
    path = saved("t\tx\n0\t1,234\n1\t2,500\n")
    with pytest.raises(nc.NullclineError, match="--decimal"):
        nc.read(path)
    assert nc.read(path, decimal=",").x.tolist() == [1.234, 2.5]
    assert nc.read(path, decimal=".").x.tolist() == [1234, 2500]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no rows"),
        ("t,x\n", "no rows"),
        ("t,x,x\n0,1,2\n", "named 'x'"),
        ("t,x\n0,1\n1,2\n2,3,4\n3,5\n", "line 4"),
        ("\x00\x01\x02\x03" * 50, "not a text file"),
    ],
)
def test_unreadable_files_are_refused(saved, text, words):
    with pytest.raises(nc.NullclineError, match=words):
        nc.read(saved(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["φ", "Δx", "CO₂", "θ̇", "温度"])
def test_names_in_short_files_are_as_typed(saved, name, encoding):
    found = nc.read(saved(f"t,{name}\n0,1\n1,−2\n", encoding))
    assert found.to_dict("list") == {"t": [0, 1], name: [1, -2]}


@pytest.mark.parametrize("name", ["°C", "µ", "‰", "€/m²", "Größe ±ß", "ÿþ"])
def test_any_windows_1252_is_read(saved, name):
    assert list(nc.read(saved(f"t,{name}\n0,1\n1,2\n", "cp1252"))) == ["t", name]


def test_a_typographic_minus_proves_no_decimal_comma(saved):
    with pytest.raises(nc.NullclineError, match="--decimal"):
        nc.read(saved("t\tx\n0\t−1,234\n1\t2,500\n"))


@pytest.mark.parametrize("error", ["#REF!", "#NAME?", "#NULL!", "#BEZUG!", "#¡VALOR!"])
def test_a_spreadsheets_errors_are_blanks_and_no_comments(saved, error):
    found = nc.read(saved(f"x,t,y\n1,0,{error}\n{error},1,5\n3,2,6\n4,3,7\n"))
    assert found.fillna(0).to_dict("list") == {
        "x": [1, 0, 3, 4],
        "t": [0, 1, 2, 3],
        "y": [0, 5, 6, 7],
    }


@pytest.mark.parametrize("end", ["\r\n\0", "\0\r\n", "\n\0\0\0"])
def test_nul_bytes_between_lines_are_padding(saved, end):
    pd.testing.assert_frame_equal(nc.read(saved(SAVED["plain"].replace("\n", end))), EXPECTED)


def test_a_nul_byte_inside_a_line_is_damage(saved):
    with pytest.raises(nc.NullclineError, match="line 3"):
        nc.read(saved("t,x\n0,1.5\n1,2\0\0.5\n"))


@pytest.mark.parametrize("cell", ["(0.75)", "0.75-"])
def test_an_accountants_negative_is_named(saved, cell):
    (table,) = load_tables(saved(f"t,x\n0,1\n1,{cell}\n2,3\n"), Conventions())
    with pytest.raises(nc.NullclineError, match=r"line 3.*minus sign"):
        table.numbers("x")


def test_an_empty_file_logs_nothing(saved, caplog):
    for text in ("", "\ufeff"):
        with pytest.raises(nc.NullclineError, match="no rows"):
            nc.read(saved(text))
    assert not caplog.records


@pytest.mark.parametrize("header", ["time,x", "Date and time,Water level"])
@pytest.mark.parametrize(
    "row", ["{} Jan 2025 00:00,0.9", "1/{}/2025 12:00:00 AM, 0.9", "{} Jan 2025,0.9"]
)
def test_a_date_is_not_split_at_its_spaces(saved, header, row):
    found = nc.read(saved("\n".join([header, *map(row.format, (13, 14, 15))])))
    assert list(found) == header.split(",")
    assert (found.iloc[:, 0].dt.day.tolist(), set(found.iloc[:, 1])) == ([13, 14, 15], {0.9})


def test_spaces_still_separate_dates_from_decimal_commas(saved):
    found = nc.read(saved("date time x\n13.01.2025 10:00 0,9\n14.01.2025 11:00 1,5\n"))
    assert found.x.tolist() == [0.9, 1.5]


@pytest.mark.parametrize("name", ["-Z", "+X", "=1+1", "@home", "'-Z", "'a"])
def test_text_that_was_escaped_for_a_spreadsheet_comes_back(saved, name):
    table = pd.DataFrame({"t": [0, 1], name: [-1.5, 2.5], "run": [name, "b"]})
    text = csv_text(table)
    assert not any(cell[0] in "-+=@" for cell in text.splitlines()[0].split(","))
    assert nc.read(saved(text)).to_dict("list") == table.to_dict("list")
