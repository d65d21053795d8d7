"""What the measurements show with no model: sentinels, spikes, sensors, holds and copies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.data.sensors import Sensor
from nullcline.data.sentinels import are_sentinels
from nullcline.spec.options import Options

TIMES = np.linspace(0, 10, 200)
DECAY = 10 * np.exp(-0.5 * TIMES)


def noise(size=0.1, seed=0, count=200):
    return size * np.random.default_rng(seed).normal(size=count)


def screened(x, options=None, **columns):
    table = pd.DataFrame({"t": 0.05 * np.arange(len(x)), "x": x, **columns})
    given = {"inputs": "u"} if "u" in columns else {}
    return prepare(table, "auto", Options(**given, **(options or {}))).screening


def aside(x, **columns):
    return np.flatnonzero(screened(x, **columns).aside[:, 0]).tolist()


def changed(values, cells):
    values = values.copy()
    values[list(cells)] = list(cells.values())
    return values


@pytest.mark.parametrize("code", [9999, -999, -9999, 999.9, -99.99, -999.25, 65535, 9.97e36])
def test_a_code_far_from_the_values_is_a_sentinel(code):
    values = changed(DECAY, {0: code, 7: code, 8: np.float32(code)})
    assert np.flatnonzero(are_sentinels(values)).tolist() == [0, 7, 8]


@pytest.mark.parametrize(
    "values",
    [[990, 999, 1010, 1003], [0, 0, 999, 0, 0], [9999, 9999, 9999, 1], [1, 2, 1e6, 1]],
    ids=["among the values", "a pulse", "most of the column", "no code"],
)
def test_a_value_that_may_be_measured_is_no_sentinel(values):
    assert not are_sentinels(np.array(values, dtype=float)).any()


def test_a_sentinel_in_an_input_is_a_blank():
    u = np.sin(TIMES)
    coded, blank = (screened(DECAY, u=changed(u, {50: cell})) for cell in (-999, np.nan))
    assert np.array_equal(coded.data.inputs, blank.data.inputs)
    assert coded.arranged.sentinels == ((50, "u", -999),)
    kept = screened(DECAY, {"outliers": "keep"}, u=changed(u, {50: -999}))
    assert kept.data.inputs[50, 0] == -999


@pytest.mark.parametrize(
    "cells",
    [{0: 0}, {0: 20}, {199: 3}, {80: 5, 81: 5}, {3: 0, 60: -2, 150: 1e6}, {9: 20, 10: -7, 11: 30}],
)
def test_spikes_are_found_wherever_they_lie(cells):
    assert aside(changed(DECAY + noise(), cells)) == list(cells)


def test_a_spike_is_found_where_the_course_bends_sharply():
    bend = 50 / (1 + np.linspace(0, 25, 40)) + noise(0.3, count=40)
    assert 1 in aside(changed(bend, {1: -150}))


def test_a_gross_value_is_found_in_a_run_too_short_to_have_a_course():
    assert aside(changed(DECAY[::25], {3: 5000})) == [3]


@pytest.mark.parametrize("seed", range(5))
def test_motion_of_the_system_is_no_spike(seed):
    kicks = np.zeros(200)
    kicks[[30, 90, 160]] = 3
    peaks = 10 + 20 * np.arange(9) + np.random.default_rng(seed).random(9)
    motions = {
        "a jump": DECAY + 4 * (TIMES > 5),
        "a short pulse": DECAY + 4 * (np.abs(np.arange(200) - 90) < 2),
        "kicks that die out": lfilter([1], [1, -0.6], kicks),
        "a train of spikes": 5 * np.exp(-(((np.arange(200)[:, None] - peaks) / 0.9) ** 2)).sum(1),
        "a random walk": np.cumsum(noise(1, seed + 9)),
        "growing noise": DECAY * (1 + noise(0.1, seed + 9)),
    }
    found = {name: aside(each + noise(0.05, seed)) for name, each in motions.items()}
    assert found == {name: [] for name in motions}


@pytest.mark.parametrize(
    "system, step, seed",
    [
        ("fitzhugh-nagumo", 1.0, 20),
        ("fitzhugh-nagumo", 1.0, 21),
        ("fitzhugh-nagumo", 2.0, 21),
        ("fitzhugh-nagumo-g", 1.0, 20),
        ("lorenz", 0.04, 20),
        ("van-der-pol", 0.25, 21),
    ],
)
def test_motion_that_is_fast_for_the_rows_is_no_spike(system, step, seed):
    table = nc.generate(system, step=step, seed=seed)
    assert not prepare(table, "auto", Options()).screening.aside.any()
    table.iloc[54, 3] += 3 * table.iloc[:, 3].std()
    assert np.argwhere(prepare(table, "auto", Options()).screening.aside).tolist() == [[54, 1]]


def test_the_answer_to_a_pulse_in_an_input_is_no_spike():
    u = changed(np.zeros(200), {80: 50})
    x = changed(noise(), {81: 5})
    assert aside(x) == [81] and aside(x, u=u) == []


def test_too_many_spikes_are_not_set_aside():
    found = screened(changed(DECAY + noise(), {row: 30 * (-1) ** row for row in range(3, 200, 9)}))
    assert found.crowded.all() and not found.aside.any()


@pytest.mark.parametrize("low, high", [(-np.inf, 7), (0.2, np.inf), (1, 7)])
def test_readings_that_pile_up_amid_noise_are_clipped(low, high):
    values = (DECAY + noise()).clip(low, high)
    data = screened(values).data
    assert data.roles.sensors == (Sensor("x", low, high),)
    assert np.array_equal(data.censored[:, 0], (values == low) | (values == high))
    assert np.array_equal(data.readings[:, 0], values) and not (data.seen & data.censored).any()


def test_dropouts_to_one_value_are_wild_and_no_limit():
    rows = [10, 50, 51, 120, 170]
    found = screened(changed(5 + DECAY + noise(), dict.fromkeys(rows, 0)))
    assert np.flatnonzero(found.aside).tolist() == rows and not found.data.roles.sensors


def test_a_spike_to_a_true_limit_is_wild():
    found = screened(changed(DECAY + noise(), {120: 50}).clip(max=7))
    assert np.flatnonzero(found.aside).tolist() == [120] and found.data.censored.sum() == 14


def test_a_plateau_with_no_noise_is_left_to_the_fit():
    found = screened(DECAY.clip(max=7))
    assert found.possible == (Sensor("x", high=7),) and not found.data.censored.any()


@pytest.mark.parametrize("seed", range(3))
def test_rest_and_coarse_steps_are_no_clipping(seed):
    rise = 40 * (1 - np.exp(-0.1 * (TIMES - 1).clip(min=0)))
    resting = {
        "a coarse sensor": 0.32 * np.round((300 + rise + noise(0.04, seed)) / 0.32),
        "before a dose": rise * (1 + noise(0.05, seed)),
        "counts": np.random.default_rng(seed).poisson(3 * DECAY).astype(float),
    }
    for name, values in resting.items():
        found = screened(values)
        assert not found.data.roles.sensors and not found.possible, name
    assert not screened(0.32 * np.round((DECAY + noise(0.05, seed)) / 0.32)).data.roles.sensors


@pytest.mark.parametrize("low, turn", [(-np.pi, 2 * np.pi), (0, 2 * np.pi), (-180, 360), (0, 360)])
def test_an_angle_is_unwrapped_past_a_wild_cell(low, turn):
    angle = (0.3 * TIMES + 0.1 * np.sin(3 * TIMES) + 0.2 + noise(0.004)) * turn + low
    read = (changed(angle, {40: angle[40] + 0.5 * turn}) - low) % turn + low
    found = screened(read)
    assert found.data.roles.sensors == (Sensor("x", low, low + turn, wraps=True),)
    assert np.flatnonzero(found.aside).tolist() == [40]
    assert_allclose(found.data.measured[:, 0], changed(angle, {40: np.nan}))


def test_other_large_steps_are_no_wrapping():
    steps = [3.1 * np.sin(45 * TIMES), 3 * TIMES % 5.5, 2.5 * np.sign(np.sin(3 * TIMES))]
    assert not any(screened(each + noise(0.02)).data.roles.sensors for each in steps)


def test_plain_sensors_are_taken_as_they_read():
    found = screened((DECAY + noise()).clip(max=7), {"sensor": "plain"})
    assert found.data.seen.all() and found.unused == (Sensor("x", high=7),)


def test_the_first_guess_at_the_hold():
    inputs = [np.repeat(noise(count=20), 10), noise(), np.sin(TIMES), (TIMES - 7).clip(0, 1)]
    holds = [screened(DECAY, u=each).data.roles.hold for each in inputs]
    assert holds == ["step", "step", "linear", "linear"]
    assert screened(DECAY, {"hold": "linear"}, u=inputs[0]).data.roles.hold == "linear"


def test_blank_inputs_are_filled_by_the_hold_in_use():
    found = screened(DECAY, u=changed(np.repeat([0.0, 2.0], 100), {100: np.nan}))
    assert found.with_hold("step").data.inputs[100, 0] == 0
    assert found.with_hold("linear").data.inputs[100, 0] == pytest.approx(1)


def test_a_copy_of_a_run_is_left_out_and_equal_counts_are_not():
    def request(runs):
        tables = [
            pd.DataFrame({"t": TIMES[: len(x)], "x": x, "run": n}) for n, x in enumerate(runs)
        ]
        return prepare(pd.concat(tables), "auto", Options())

    found = request([DECAY + noise(), DECAY + noise(seed=1), DECAY + noise()])
    assert len(found.data.runs) == 2 and "run 2 is a copy of run 0" in " ".join(found.reading)
    assert len(request([[3.0, 2, 1], [3.0, 1, 1]] * 5).data.runs) == 10


@pytest.mark.parametrize("cells", [["<0.5", ">7"], ["< 0.5", ">=7"], ["≤0.5", "≥ 7"]])
@pytest.mark.parametrize("separator, decimal", [(",", "."), (";", ",")])
def test_cells_beyond_a_limit_are_read(tmp_path, cells, separator, decimal):
    values = [cells[1], *(f"{v:.3f}" for v in DECAY[20:120:10]), cells[0], cells[0]]
    lines = [f"{row}{separator}{value.replace('.', decimal)}" for row, value in enumerate(values)]
    (path := tmp_path / "assay.csv").write_text("\n".join([f"t{separator}x", *lines]), "utf-8")
    request = prepare(path, "auto", Options())
    assert request.data.censoring.sides[:, 0].tolist() == [1, *[0] * 10, -1, -1]
    assert request.data.readings[[0, 1, -1], 0].tolist() == [7, round(DECAY[20], 3), 0.5]
    assert "3 cells beyond a limit" in request.reading[0]


def test_an_input_cannot_lie_beyond_a_limit():
    with pytest.raises(nc.NullclineError, match=r"row 3, column 'u': '<1' is not a number"):
        screened(DECAY, u=changed(TIMES.astype(object), {2: "<1"}))
