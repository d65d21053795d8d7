"""Hidden sheets, and times as spreadsheets keep them."""

import zipfile
from datetime import time

import numpy as np
import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.data.sheet_cells import shows_rounding
from nullcline.spec.options import Options

COUNT = np.arange(20)


def rows(count, factor):
    return [["t", "x"], *([k, factor * k**2] for k in range(count))]


def with_hidden(path, visible, state):
    book = openpyxl.Workbook()
    for sheet, cells in ((book.active, visible), (book.create_sheet("old"), rows(200, 7))):
        for row in cells:
            sheet.append(row)
    book["old"].sheet_state = state
    book.save(path)
    return path


def with_times(path, seconds, form, epoch=CALENDAR_WINDOWS_1900):
    """`form` gives the number format of each time."""
    book = openpyxl.Workbook()
    book.epoch = epoch
    book.active.append(["time", "x"])
    for row, each in enumerate(seconds, 2):
        book.active.append([each / 86400, np.cos(row)])
        book.active.cell(row, 1).number_format = form(each)
    book.save(path)
    return path


def times(path):
    return prepare(path, "sparse", Options()).data.times


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(tmp_path, state):
    path = with_hidden(tmp_path / "a.xlsx", rows(20, 1), state)
    assert nc.read(path).x.tolist() == (COUNT**2).tolist()
    assert "hidden sheets of a.xlsx: 'old'" in prepare(path, "sparse", Options()).reading[1]
    assert nc.read(path, sheet="old").x[1] == 7
    with pytest.raises(nc.NullclineError, match=r"--sheet.*'old'"):
        nc.read(with_hidden(path, [["notes"]], state))


@pytest.mark.parametrize("step", [2e-5, 4e-4, 1.5e-3, 0.1])
@pytest.mark.parametrize(
    ("start", "form"),
    [
        (0, "mm:ss.000"),
        (86400 - 0.002, "hh:mm:ss.000"),
        (0, "[h]:mm:ss.000"),
        (45000 * 86400 - 0.002, "yyyy-mm-dd hh:mm:ss.000"),
    ],
)
def test_times_finer_than_a_millisecond(tmp_path, start, form, step):
    found = times(with_times(tmp_path / "a.xlsx", start + step * COUNT, lambda _: form))
    # The number of days in a date-time is exact to about a microsecond.
    np.testing.assert_allclose(found - found[0], step * COUNT, atol=2e-6 if "y" in form else 1e-9)


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
@pytest.mark.parametrize(
    "form", [lambda _: "h:mm", lambda _: "[h]:mm", lambda s: "h:mm" if s < 86400 else "[h]:mm:ss"]
)
@pytest.mark.parametrize("hours", [2, 12])
def test_durations_over_24_hours(tmp_path, hours, form, epoch):
    seconds = 3600.0 * hours * COUNT
    assert times(with_times(tmp_path / "a.xlsx", seconds, form, epoch)).tolist() == seconds.tolist()


def test_durations_in_an_opendocument_sheet(tmp_path):
    def row(*cells):
        cells = (f"<table:table-cell {each}></table:table-cell>" for each in cells)
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    body = row(*(f'office:value-type="string" office:string-value="{n}"' for n in ("time", "x")))
    for k in COUNT:
        body += row(
            f'office:value-type="time" office:time-value="PT{2 * k:02}H00M00.0004S"',
            f'office:value-type="float" office:value="{k**2}"',
        )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{body}</table:table>')
    np.testing.assert_allclose(times(tmp_path / "a.ods"), 7200 * COUNT + 0.0004, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("milliseconds", "rounded"),
    [([0, 0, 1, 1, 2], True), ([0, 2, 3, 5], True), ([0, 2, 4], False), ([0, 101, 200], False)],
)
def test_rounding_shows_in_short_uneven_steps(milliseconds, rounded):
    assert shows_rounding([time(microsecond=1000 * each) for each in milliseconds]) == rounded
