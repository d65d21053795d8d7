"""Random times in random spellings come back as the same seconds, or are refused."""

import numpy as np
import pandas as pd
import pytest

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.spec.options import Options

# Each with the value of `dates` that settles it.
DAYS = {
    "%Y-%m-%d": None,
    "%Y/%m/%d": None,
    "%d/%m/%Y": "dmy",
    "%m/%d/%Y": "mdy",
    "%d.%m.%Y": "dmy",
    "%d/%m/%y": "dmy",
    "%m-%d-%y": "mdy",
    "%y-%m-%d": "ymd",
    "%d %b %Y": None,
    "%d-%b-%y": "dmy",
    "%B %d, %Y": None,
    "%Y%m%d": None,
}
# Each with the steps that it can show, in seconds.
TIMES = {
    "": [86400, 7 * 86400, 400 * 86400],
    " %H:%M": [60, 600, 3600],
    " %I:%M %p": [60, 420, 3600],
    " %H:%M:%S": [1, 20, 600, 7200],
    " %I:%M:%S %p": [1, 600],
    " %H:%M:%S.%f": [0.000125, 0.25],
    " %H:%M:%S UTC": [20, 3600],
    " %H:%M:%S%z": [20, 3600],
}
CLOCKS = {"%H:%M": 600, "%I:%M %p": 420, "%H:%M:%S": 20, "%M:%S": 20, "%M:%S.%f": 0.25}
CHANGES = ["2025-03-30 01:00", "2024-10-27 01:00", "2025-03-09 07:00", "2024-11-03 06:00"]
ROWS = 40


def spelled(rng):
    """The cells, their seconds since the first, and the options that settle them."""
    zone, options = "UTC", {}
    if rng.random() < 0.25:
        form = str(rng.choice(list(CLOCKS)))
        step, options["clock"] = CLOCKS[form], "m:s" if form.startswith("%M") else "h:m"
    else:
        day, time = rng.choice(list(DAYS)), rng.choice(list(TIMES))
        form, step, options["dates"] = day + time, rng.choice(TIMES[time]), DAYS[day]
        if time and "UTC" not in time:
            zone = options["timezone"] = str(rng.choice(["UTC", "Europe/Rome", "America/New_York"]))
    seconds = step * np.arange(ROWS)
    if zone == "UTC":
        start = pd.Timestamp(60 * rng.integers(-(10**7), 3 * 10**7), unit="s", tz="UTC")
    else:
        start = pd.Timestamp(str(rng.choice(CHANGES)), tz="UTC") - pd.Timedelta(seconds=seconds[17])
    if step >= 86400:
        start = start.floor("D")
    moments = (start + pd.to_timedelta(np.round(1e6 * seconds), unit="us")).tz_convert(zone)
    cells = moments.strftime(form)
    return cells.str.lower() if rng.random() < 0.3 else cells, seconds, options


def seconds_in(path, **options):
    data = prepare(path, "sparse", Options(**options)).data
    times = data.times[np.argsort(data.rows)] * (86400 if data.roles.unit == "days" else 1)
    return times - times[0]


@pytest.mark.parametrize("seed", range(80))
def test_the_same_seconds_or_a_refusal(tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "a.csv"
    cells, seconds, options = spelled(rng)
    table = pd.DataFrame({"time": cells, "x": rng.normal(size=ROWS)})
    table.to_csv(path, index=False, sep=rng.choice([",", ";", "\t"]))
    try:
        np.testing.assert_allclose(seconds_in(path), seconds, rtol=0, atol=1e-9)
    except nc.NullclineError as refusal:
        assert any(f"--{name}" in str(refusal) for name in options)
        np.testing.assert_allclose(seconds_in(path, **options), seconds, rtol=0, atol=1e-9)
