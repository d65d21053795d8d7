import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inference.tank import series

from nullcline.pipeline.holdout import (
    MOST_FITTED_POINTS,
    hold_out,
    hold_out_of_sample,
    hold_out_points,
    hold_out_snapshots,
)


def runs(*lengths):
    times = np.concatenate([np.arange(float(each)) for each in lengths])
    return series(np.sin(times), times, np.repeat(np.arange(len(lengths)), lengths))


def points(measured, seed=0):
    return hold_out_points(series(measured), np.random.default_rng(seed))


@pytest.mark.parametrize(("count", "held"), [(4, [2]), (7, [2]), (8, [2, 7]), (13, [2, 7, 12])])
def test_of_four_runs_or_more_every_fifth_is_held_out_whole(count, held):
    data = runs(*[10] * count)
    holdout = hold_out(data)
    assert holdout.rows.tolist() == np.isin(data.run, held).tolist()
    assert holdout.description == f"{len(held)} of {count} runs"


@pytest.mark.parametrize("lengths", [(20, 20, 20), (60, 20, 20, 20), (20, 20, 1, 20)])
def test_with_fewer_runs_or_one_of_half_the_rows_each_gives_blocks(lengths):
    holdout = hold_out(runs(*lengths))
    assert holdout.description == "the end and an inner block of each run"
    for run, length in zip(holdout.data.runs, lengths, strict=True):
        assert holdout.rows[run][[0, -1]].tolist() == [False, length > 1]


@pytest.mark.parametrize("middle", [40, 120])
def test_one_run_gives_its_end_and_a_block_where_it_moves(middle):
    index = np.arange(200)
    values = np.random.default_rng(0).normal(np.tanh((index - middle) / 8), 0.02)
    holdout = hold_out(series(values))
    inner = np.flatnonzero(holdout.rows[:164])
    assert holdout.rows[164:].all()
    assert inner[0] <= middle <= inner[-1]
    assert 3 <= len(inner) == np.ptp(inner) + 1 <= 16
    # No segment of the fit may cross the block.
    assert holdout.training.rows[holdout.training.first].tolist() == [0, inner[-1] + 1]


def test_the_end_is_that_of_the_measured_rows():
    data = runs(100).blank(np.arange(100) >= 50)
    held = hold_out(data).rows
    assert held[41:50].all()
    assert not held[50:].any()


@pytest.mark.parametrize(("rows", "held"), [(2, []), (3, [2]), (6, [5])])
def test_a_short_run_gives_at_most_its_last_row(rows, held):
    assert np.flatnonzero(hold_out(runs(rows)).rows).tolist() == held


@given(st.lists(st.integers(3, 80), min_size=1, max_size=12))
def test_some_rows_are_held_out_and_the_fit_sees_exactly_the_others(lengths):
    holdout = hold_out(runs(*lengths))
    assert 0 < holdout.rows.mean() < 0.5
    assert holdout.training.rows.tolist() == np.flatnonzero(~holdout.rows).tolist()


def test_rows_within_the_limit_are_not_sampled():
    data = runs(300)
    holdout, whole = hold_out_of_sample(data, 300), hold_out(data)
    assert holdout.data is data
    assert (holdout.rows.tolist(), holdout.description) == (whole.rows.tolist(), whole.description)


@pytest.mark.parametrize("pace", [1.0, 0.003])
def test_a_sample_spans_the_record_and_says_that_it_is_one(pace):
    data = series(np.sin(pace * np.arange(8000)))
    holdout = hold_out_of_sample(data, 500)
    sample = holdout.data
    assert len(sample) == 500
    assert np.ptp(sample.times) > 7900
    assert np.array_equal(sample.measured, data.measured[sample.rows])
    assert 0.15 < holdout.rows.mean() < 0.3
    assert holdout.description == f"{holdout.rows.sum()} rows of a sample of 500"


def test_every_fourth_snapshot_is_held_out_whole_but_none_that_begins_a_run():
    times = np.repeat(np.r_[0:6, 0:6], 3).astype(float)
    data = series(np.arange(36), times, np.repeat([0, 1], 18))
    holdout = hold_out_snapshots(data)
    assert holdout.rows.tolist() == np.repeat(np.isin(np.arange(12), [2, 7, 11]), 3).tolist()
    assert holdout.description == "3 of 12 snapshots"


def test_a_tenth_of_the_points_are_held_out_at_random():
    one, again, other = (points(np.arange(200), seed) for seed in (0, 0, 1))
    assert sorted(one.data.rows) == list(range(200))
    assert one.description == "20 of 200 points"
    held = [each.data.rows[each.rows].tolist() for each in (one, again, other)]
    assert held[0] == held[1] != held[2]


@pytest.mark.parametrize("seed", range(5))
def test_a_column_that_is_seldom_measured_is_fitted_and_tested(seed):
    measured = np.column_stack([np.ones(20_000), np.full(20_000, np.nan)])
    measured[:2] = np.nan, 1
    holdout = points(measured, seed)
    assert sorted(holdout.rows[holdout.data.seen[:, 1]]) == [False, True]


def test_of_many_points_few_are_fitted_and_not_all_are_tested():
    holdout = points(np.arange(40_000))
    assert len(holdout.training) == 0.9 * MOST_FITTED_POINTS
    assert holdout.rows[MOST_FITTED_POINTS:].all()
    assert holdout.description == "20000 of 40000 points"


def test_with_no_points_nothing_is_held_out():
    empty = series([1.0]).take(slice(0))
    assert hold_out_points(empty, np.random.default_rng(0)).description == "nothing"
