"""Dates and times give the right seconds, or a refusal that names the option to give."""

import numpy as np
import pandas as pd
import pytest

import nullcline as nc
from nullcline.data.arranging import arrange
from nullcline.data.cells import Conventions
from nullcline.data.clock import read_times
from nullcline.data.column_roles import Roles
from nullcline.data.reading import load_tables
from nullcline.data.roles import choose_run, choose_time, with_clock

STOPWATCH = [f"{s // 60:02}:{s % 60:02}" for s in range(0, 900, 20)]


def table(times, name="time", **columns):
    return pd.DataFrame({**columns, name: times, "x": np.cos(np.arange(len(times)))})


def arranged(source, time=None, **options):
    tables = load_tables(source, Conventions(**options))
    time = choose_time(tables[0], time, None, ())
    roles = Roles(time, choose_run(tables[0], None, ()), ("x",))
    return arrange(tables, with_clock(roles, tables, None))


def times(source, **options):
    """In the order of the table's rows."""
    data = arranged(source, **options).data
    return data.times[np.argsort(data.rows)]


def steps(source, **options):
    return set(np.diff(times(source, **options)).round(9))


def roles(source, **options):
    return arranged(source, **options).data.roles


def notes(source, **options):
    return " ".join(arranged(source, **options).notes)


def later(roles, source, **options):
    (found,) = load_tables(source, Conventions(**options))
    return read_times(found, roles.time, roles).tolist()


def written(start, step, count=30, form="%Y-%m-%d %H:%M", zone=None):
    return pd.date_range(start, periods=count, freq=step, tz=zone).strftime(form)


def days(moments):
    moments = np.array(moments, dtype="datetime64[D]")
    return (moments - moments.min()).astype(float).tolist()


def saved(folder, text):
    (folder / "a.csv").write_text(text, encoding="utf-8")
    return folder / "a.csv"


def test_a_stopwatch_is_refused_until_the_clock_is_named():
    with pytest.raises(nc.NullclineError, match=r"'14:40' could be.*--clock h:m or --clock m:s"):
        times(table(STOPWATCH))
    assert steps(table(STOPWATCH), clock="m:s") == {20}
    assert steps(table(STOPWATCH), clock="h:m") == {1200}
    assert "minutes and seconds" in notes(table(STOPWATCH), clock="m:s")


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("time (mm:ss)", 20),
        ("Time [min:sec]", 20),
        ("time_mm_ss", 20),
        ("time mmss", 20),
        ("time (hh:mm)", 1200),
        ("Zeit [h:min]", 1200),
        ("time of day", 1200),
        ("hour", 1200),
    ],
)
def test_a_header_settles_the_clock(name, step):
    assert steps(table(STOPWATCH, name)) == {step}


@pytest.mark.parametrize("name", ["time (hh:mm:ss)", "time (ms)", "time (s)", "minute"])
def test_a_header_that_says_neither_settles_nothing(name):
    with pytest.raises(nc.NullclineError, match="--clock"):
        times(table(STOPWATCH, name))


def test_a_row_of_units_settles_the_clock(tmp_path):
    text = table(STOPWATCH).to_csv(index=False).replace("time,x\n", "time,x\nmm:ss,V\n")
    assert steps(saved(tmp_path, text)) == {20}


@pytest.mark.parametrize(
    ("cells", "step"),
    [
        (["00:00", "00:00.5", "00:01", "00:01.5"], 0.5),
        (["59:59,0", "59:59,5", "00:00,0", "00:00,5", "00:01,0"], 0.5),
        (written("2025-01-01 23:00", "10min", form="%H:%M"), 600),
        (written("2025-01-01 00:55", "20s", form="%M:%S"), 20),
        (written("2025-01-01 11:00", "10min", form="%I:%M"), 600),
        (written("2025-01-01 12:58", "10s", form="%I:%M:%S"), 10),
        (written("2025-01-01 01:00", "-10min", form="%H:%M"), -600),
        (written("2025-01-01 09:00", "10min", form="%I:%M %p").str.lower(), 600),
        (["59:20", "59:40", "1:00:00", "1:00:20"], 20),
        (["10:00", "10:00:30", "10:01", "10:01:30"], 30),
        (["-0:00:10", "0:00:00", "0:00:10"], 10),
        (["23:00:00", "48:00:00", "73:00:00"], 25 * 3600),
        (["0 days 23:00:00", "1 days 00:00:00", "1 days 01:00:00"], 3600),
    ],
)
def test_the_cells_settle_the_clock(cells, step):
    assert steps(table(cells)) == {step}


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%Y%m%d"])
def test_a_date_beside_it_settles_the_clock(tmp_path, form):
    found = table(
        written("2025-01-13", "7h", form="%H:%M"), date=written("2025-01-13", "7h", 30, form)
    )
    assert steps(saved(tmp_path, found.to_csv(index=False))) == {7 * 3600}


def test_a_stopwatch_takes_no_day_from_the_timestamps_beside_it():
    found = table(STOPWATCH, stamp=written("2025-01-13 23:55", "20s", 45, "%Y-%m-%d %H:%M:%S"))
    with pytest.raises(nc.NullclineError, match="--clock"):
        times(found)
    assert steps(found, clock="m:s") == {20}
    assert steps(found.assign(time="0:" + found.time)) == {20}


def test_a_new_run_is_no_wrap():
    cells = list(written("2025-01-01", "20s", 72, "%M:%S"))
    found = table(cells * 2, run=np.repeat([1, 2], 72))
    with pytest.raises(nc.NullclineError, match="--clock"):
        times(found)
    assert times(found, clock="h:m").tolist() == list(range(0, 86400, 1200)) * 2


def test_minutes_and_seconds_that_a_spreadsheet_took_for_hours():
    found = table([f"{cell}:00" for cell in STOPWATCH], "time (mm:ss)")
    with pytest.raises(nc.NullclineError, match="--clock"):
        times(found)
    assert steps(found, clock="m:s") == {20}
    assert steps(table([f"00:{cell}" for cell in STOPWATCH], "time (mm:ss)")) == {20}


CHANGES = [
    ("Europe/Rome", "2025-03-30"),
    ("Europe/Rome", "2025-10-26"),
    ("Europe/London", "2024-03-31"),
    ("America/Chicago", "2025-03-09"),
    ("America/Chicago", "2003-10-26"),
    ("Australia/Sydney", "2025-04-06"),
    ("America/Santiago", "2024-09-08"),
    ("America/Santiago", "2024-04-07"),
]


def across(zone, day, minutes):
    start = pd.Timestamp(day) - pd.Timedelta(hours=8)
    return table(written(start, f"{minutes}min", 1200 // minutes, zone=zone))


@pytest.mark.parametrize("minutes", [7, 10, 60, 90])
@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_a_change_of_clocks_is_read_in_its_zone_and_refused_without(zone, day, minutes):
    found = across(zone, day, minutes)
    assert steps(found, timezone=zone) == {60 * minutes}
    assert steps(found[::-1], timezone=zone) == {-60 * minutes}
    for each in (found, found[::-1]):
        with pytest.raises(nc.NullclineError, match=r'--timezone.*timezone="UTC"'):
            times(each)


@pytest.mark.parametrize("day", ["2025-03-30", "2025-10-26"])
def test_a_change_of_clocks_in_other_layouts(day):
    found = across("Europe/Rome", day, 10)
    apart = table(found.time.str[11:], date=found.time.str[:10])
    runs = pd.concat([found.assign(run=1), found.assign(run=2)]).sort_index(kind="stable")
    typed = found.assign(time=pd.to_datetime(found.time))
    for each in (apart, runs, typed):
        assert steps(each, timezone="Europe/Rome") - {0} == {600}
    for each in (
        apart,
        runs,
        typed,
        found.sort_values("time"),
        found.sample(frac=1, random_state=0),
    ):
        with pytest.raises(nc.NullclineError, match="--timezone"):
            times(each)


def test_a_change_of_clocks_that_shows_only_with_the_year_first():
    found = table(written("2025-03-30", "10min", form="%y-%m-%d %H:%M", zone="Europe/Rome"))
    with pytest.raises(nc.NullclineError, match="--dates ymd"):
        times(found, timezone="Europe/Rome")
    assert steps(found, dates="ymd", timezone="Europe/Rome") == {600}


def test_utc_takes_the_times_as_written():
    found = across("Europe/Rome", "2025-03-30", 10)
    assert steps(found, timezone="UTC") == {600, 4200}
    assert "Europe/Rome" in notes(found, timezone="Europe/Rome")


def test_other_gaps_and_repeats_are_no_change_of_clocks():
    steady = table(written("2025-03-29", "10min", 400))
    assert steps(steady) == {600}
    assert steps(steady[~steady.time.str.startswith("2025-03-29 02")]) == {600, 4200}
    assert steps(steady[~steady.time.str.startswith("2025-03-30 14")]) == {600, 4200}
    assert steps(steady[~steady.time.str.startswith("2025-03-30")]) == {600, 87000}
    autumn = table(written("2025-10-26", "10min"))
    assert steps(pd.concat([autumn, autumn[13:14]]).sort_index()) == {0, 600}
    assert steps(pd.concat([autumn, autumn]).sort_index()) == {0, 600}


def test_times_that_do_not_fit_their_zone_are_refused():
    with pytest.raises(
        nc.NullclineError, match="'2025-03-30 02:00' is a time that the clocks skip"
    ):
        times(table(written("2025-03-30", "10min")), timezone="Europe/Rome")
    autumn = across("Europe/Rome", "2025-10-26", 10)
    for each in (autumn.sort_values("time"), autumn.drop_duplicates("time")):
        with pytest.raises(nc.NullclineError, match="'2025-10-26 02:00' came twice"):
            times(each, timezone="Europe/Rome")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"timezone": "Europe/Roma"}, "Did you mean 'Europe/Rome'"),
        ({"timezone": "Europe"}, "must be a name"),
        ({"timezone": 1}, "must be a name"),
        ({"clock": "mm:ss"}, "'h:m', 'm:s'"),
        ({"dates": "ydm"}, "'ymd', 'ym', 'numbers'"),
    ],
)
def test_the_options_are_checked(options, words):
    with pytest.raises(nc.NullclineError, match=words):
        Conventions(**options)


def test_dates_at_a_midnight_change_of_clocks():
    zone, dates = "America/Santiago", pd.date_range("2024-09-05", periods=8)
    assert times(table(dates.strftime("%Y-%m-%d")), timezone=zone).tolist() == list(range(8))
    placed = table(dates.tz_localize(zone, nonexistent="shift_forward"))
    assert roles(placed).unit == "days"
    assert times(placed)[-1] == pytest.approx(7 - 1 / 24)
    assert steps(table(pd.date_range("2024-09-07", periods=48, freq="h", tz=zone))) == {3600}


def test_names_of_zones_are_no_offsets():
    found = table(written("2025-10-26", "10min", 40, "%d %b %Y %H:%M %Z", "Europe/Rome"))
    with pytest.raises(nc.NullclineError, match=r"another zone.*--timezone"):
        times(found)
    assert steps(found, timezone="Europe/Rome") == {600}
    assert steps(found[:10]) == {600}


@pytest.mark.parametrize("form", ["%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%y-%m-%d"])
@pytest.mark.parametrize("years", [range(1958, 1998), range(1997, 1957, -1), range(1905, 2021)])
def test_two_digit_years_stay_consecutive(years, form):
    dates = [pd.Timestamp(year, 1, 15) for year in years]
    found = table([each.strftime(form) for each in dates])
    assert times(found).tolist() == days(dates)
    assert f"{min(years)} to {max(years)}" in notes(found)


def test_two_digit_years_in_any_order_and_in_several_tables():
    years = np.random.default_rng(0).permutation(np.arange(1958, 2012))
    cells, expected = [f"15/01/{y % 100:02}" for y in years], days([f"{y}-01-15" for y in years])
    assert times(table(cells)).tolist() == expected
    parts = [table(["15/01/58", "15/01/59"]), table(["15/01/70", "15/01/71"])]
    assert times(parts).tolist() == days(["1958", "1959", "1970", "1971"])


def test_short_dates_that_may_begin_with_the_year():
    found = table(written("2024-11-10", "D", form="%y/%m/%d"))
    with pytest.raises(nc.NullclineError, match="--dates dmy or --dates ymd"):
        times(found)
    assert steps(found, dates="ymd") == {1}
    assert steps(table(written("2024-11-10", "D", form="%d/%m/%y"))) == {1}
    with pytest.raises(nc.NullclineError, match="'31/02/25' is not a date"):
        times(table(["26/02/25", "27/02/25", "28/02/25", "31/02/25"]))


@pytest.mark.parametrize("kind", [int, float, str])
@pytest.mark.parametrize(
    ("start", "step", "form"),
    [
        ("2024-11-20", "D", "%Y%m%d"),
        ("2024-11-01", "MS", "%Y%m"),
        ("2024-11-20", "D", "%y%m%d"),
        ("1999-12-20", "D", "%y%m%d"),
        ("2024-11-20", "D", "%d%m%Y"),
    ],
)
def test_dates_without_separators(start, step, form, kind):
    dates = pd.date_range(start, periods=30, freq=step)
    found = table(dates.strftime(form).astype(kind), "date")
    assert times(found).tolist() == days(dates)
    assert roles(found).origin == f"{start}T00:00:00"
    assert "were read as" in notes(found)


@pytest.mark.parametrize("form", ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"])
def test_date_times_without_separators(form):
    assert steps(table(written("2024-11-30", "5h", form=form).astype(int), "TIMESTAMP")) == {18000}


def test_six_digits_that_fit_both_ways_need_the_option():
    found = table(written("2010-01-01", "MS", 24, "%Y%m").astype(int), "date")
    with pytest.raises(nc.NullclineError, match="--dates ym or --dates ymd or --dates numbers"):
        times(found)
    assert times(found, dates="ym")[:3].tolist() == [0, 31, 59]
    assert times(found, dates="ymd")[:3].tolist() == [0, 1, 2]
    assert times(found, dates="numbers").tolist() == found.date.tolist()
    assert "plain numbers" in notes(found, dates="numbers")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("t", 100101 + np.arange(20)),
        ("t", 100 * np.arange(1000, 1300)),
        ("time", 1_701_010_000 + np.arange(20) ** 2),
        ("date", 1_701_010_100 + np.arange(20)),
        ("date", 11101 + np.arange(20)),
        ("t", 45000 + np.arange(90)),
        ("date", 739_000 + np.arange(400)),
        ("date", 2_460_000 + np.arange(400)),
        ("date", 1990 + np.arange(30)),
        ("day", [101, 102, 105, 110, 120, 201]),
    ],
)
def test_other_whole_numbers_stay_numbers(name, values):
    assert times(table(values, name)).tolist() == list(values)


def test_whole_serial_numbers_under_the_name_of_a_date_are_dates():
    serials = table(45616 + 7 * np.arange(9), "date")
    assert times(serials).tolist() == list(range(0, 63, 7))
    assert arranged(serials).data.roles.origin == "2024-11-20T00:00:00"
    assert "were read as a spreadsheet's serial dates" in notes(serials)
    assert times(serials, dates="numbers").tolist() == serials.date.tolist()


def test_other_serial_dates_are_numbers_and_that_is_stated():
    assert "serial dates, rates are per day" in notes(table(45000 + np.arange(9) / 4))
    assert not notes(table(np.arange(9) / 4))


def test_a_slip_among_dates_without_separators_is_named():
    with pytest.raises(
        nc.NullclineError, match=r"row 3.*'20241131' is not a date.*--dates numbers"
    ):
        times(table([20241129, 20241130, 20241131, 20241201], "date"))


@pytest.mark.parametrize(
    "form",
    [
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%Y %I:%M\u202f%p",
        "%d/%m/%Y %I:%M%p",
        "%m/%d/%y %I %p",
        "%Y-%m-%d %I:%M %p",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%dT%H:%M:%S.000Z",
        "%Y-%m-%dT%H",
        "%Y-%m-%d %H:%M +0530",
        "%Y-%m-%d_%H%M%S",
        "%Y/%m/%d %H:%M",
        "%Y/%m/%d (%a) %H:%M",
        "%d %b %Y %Hh",
        "%d %b %Y %H:%M (UTC)",
        "%Y%m%dT%H%M%S",
        "%d.%m.%Y %H.%M.%S",
        "%d.%m.%Y, %H:%M",
        "%d %b %Y %H:%M",
        "%d-%b-%Y %H:%M:%S",
        "%b %d, %Y %I:%M %p",
        "%B %d, %Y at %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
@pytest.mark.parametrize("case", [str, str.lower])
def test_ordinary_spellings(tmp_path, form, case):
    found = table(written("2025-01-13", "2h", form=form).map(case))
    path = saved(tmp_path, found.to_csv(index=False))
    assert steps(path) == {7200}
    assert nc.read(path).x.tolist() == found.x.tolist()


def test_midnight_may_be_written_as_the_date_alone():
    assert steps(table(["13/01/2025", "13/01/2025 12:00", "14/01/2025", "14/01/2025 12:00"])) == {
        43200
    }


@pytest.mark.parametrize(
    "cell", ["2025-01-13 25:00", "2025-01-13 10:61", "2025-01-13 13:00 am", "13/01/2025", "soon"]
)
def test_a_faulty_date_is_named(cell):
    with pytest.raises(nc.NullclineError, match=f"row 4.*'{cell}' is not a date"):
        times(table([*written("2025-01-13", "h", 3), cell]))


@pytest.mark.parametrize("form", [None, "%Y-%m-%d", "%d/%m/%Y", "%d %b %Y"])
def test_three_centuries_of_dates(form):
    dates = pd.DatetimeIndex([f"{year}-01-15" for year in range(1700, 2011)]).as_unit("ns")
    assert times(table(dates.strftime(form) if form else dates)).tolist() == days(dates)
    assert times(table(dates + pd.Timedelta(hours=1)))[-1] == 86400 * days(dates)[-1]


def test_nanoseconds_after_midnight_and_early_centuries():
    assert steps(table(pd.date_range("2025-01-01", periods=9, freq="3ns"))) == {3e-9}
    assert times(table(["1501-01-15", "1502-01-15"])).tolist() == [0, 365]


def test_a_clear_table_settles_an_ambiguous_one():
    parts = [table(["01/02/2025", "02/02/2025"]), table(["13/02/2025", "14/02/2025"])]
    assert times(parts).tolist() == [0, 1, 12, 13]


def test_later_tables_are_read_as_the_first_was():
    stopwatch = roles(table(STOPWATCH), clock="m:s")
    assert later(stopwatch, table(["01:00"])) == [60]
    assert later(stopwatch, table(["01:00"]), clock="h:m") == [3600]
    months = roles(table([201001, 201002], "date"), dates="ym")
    assert later(months, table([201003, 201101], "date")) == [59, 365]
    assert later(months, table([0, 365], "date")) == [0, 365]
    numbers = roles(table([20241130, 20241201], "date"), dates="numbers")
    assert later(numbers, table([20241202], "date")) == [20241202]
    assert later(roles(table(["13/01/2025", "14/01/2025"])), table(["01/02/2025"])) == [19]
    assert later(roles(table(["15/01/58", "15/01/97"])), table(["15/01/59"])) == [365]
    local = roles(table(written("2025-03-30", "10min", 3)), timezone="Europe/Rome")
    assert later(local, table(["2025-03-30 03:00"])) == [7200]
    assert later(local, table(["2025-03-30T01:00Z"])) == [7200]


def test_a_model_that_settled_no_clock_does_not_guess_one():
    with pytest.raises(nc.NullclineError, match="--clock"):
        later(roles(table(["0:00:10", "0:00:20"])), table(STOPWATCH))


def test_roles_from_before_these_fields_read_as_they_did():
    assert later(Roles("date", None, ("x",)), table([20241120], "date")) == [20241120]
    old = Roles("time (mm:ss)", None, ("x",), unit="seconds")
    assert later(old, table(["01:00"], old.time)) == [3600]
    assert later(old, table(["01:00.5"], old.time)) == [60.5]


def test_read_gives_what_fit_would_see(tmp_path):
    local = across("Europe/Rome", "2025-10-26", 10)
    path = saved(tmp_path, local.to_csv(index=False))
    assert steps(nc.read(path, timezone="Europe/Rome")) == {600}
    saved(tmp_path, table(STOPWATCH).to_csv(index=False))
    assert nc.read(path).time.tolist() == STOPWATCH
    assert steps(nc.read(path, clock="m:s")) == {20}
    saved(tmp_path, "date,x\n20241130,1\n20241201,2\n")
    assert nc.read(path).date.tolist() == [pd.Timestamp(2024, 11, 30), pd.Timestamp(2024, 12, 1)]
    assert nc.read(path, dates="numbers").date.tolist() == [20241130, 20241201]


def test_one_table_is_read_anew_under_other_roles():
    (found,) = load_tables(table(["01/02/25", "01/03/25"], "date"), Conventions())

    def days(dates, origin):
        chosen = Roles("date", None, (), unit="days", origin=origin, dates=dates)
        return read_times(found, "date", chosen).tolist()

    assert days("dmy", "2025-01-01") == [31, 59]
    assert days("mdy", "2025-01-01") == [1, 2]
    assert days("mdy", "1925-01-01") == [1, 2]
    assert days("dmy", "2025-01-01") == [31, 59]
