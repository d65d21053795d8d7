import numpy as np
import pytest
from inference.tank import series

from nullcline.pipeline.sampling import rare_rows, until_rest, with_rare_rows, working_part

ROWS = 20_000


def cycle(*excursions, noise=0.02, pace=0.1):
    """A noisy wave, which rises to three times its height for 30 rows from each of these."""
    values = np.sin(pace * np.arange(ROWS)) + noise * np.random.default_rng(0).normal(size=ROWS)
    for row in excursions:
        values[row : row + 30] = np.sign(row - ROWS / 2) * 3
    return series(values)


@pytest.mark.parametrize("rows", [(777,), (1234, 17_001), (ROWS - 30,)])
def test_a_sample_holds_rare_regions_wherever_they_lie(rows):
    data = cycle(*rows)
    part = with_rare_rows(data, 2000)
    assert 1700 < len(part) <= 2000
    assert np.array_equal(part.measured, data.measured[part.rows])
    for row in rows:
        assert np.isin(np.arange(row, row + 30), part.rows).sum() >= 15
    # No run of the sample bridges rows that were left out, other than by thinning.
    assert part.intervals.max() <= 2


@pytest.mark.parametrize("noise", [0.0, 0.05, 0.3])
def test_a_record_without_a_rare_region_is_sampled_evenly(noise):
    data = cycle(noise=noise)
    assert np.array_equal(with_rare_rows(data, 2000).rows, working_part(data, 2000).rows)


def test_one_wild_row_is_no_region():
    data = cycle()
    data.measured[5000] = 4
    assert not rare_rows(data, 1000).any()


def test_rare_rows_are_not_thinned_with_the_others():
    part = with_rare_rows(cycle(777, pace=0.003), 2000)
    assert np.isin(np.arange(777, 807), part.rows).all()
    assert np.median(part.intervals) > 4


def test_the_farthest_region_comes_first_where_there_is_no_room_for_all():
    data = cycle(777, 17_001)
    data.measured[777:807] = -2
    assert rare_rows(data, 1000)[[790, 17_015]].all()
    assert rare_rows(data, 80)[[790, 17_015]].tolist() == [False, True]


def test_minibatches_favour_stretches_in_a_rare_region():
    from nullcline.families.training.direct import favouring_rare
    from nullcline.families.training.rollouts import spans_of

    data = cycle(777)
    spans = spans_of(data, 40)
    repeated = favouring_rare(data, spans)
    assert np.array_equal(np.unique(repeated, axis=0), spans)
    assert 0.1 < np.mean(np.abs(repeated[:, 0] - 777) < 100) < 0.25


def ringing(noise):
    """It has shrunk to a fiftieth after 400 rows."""
    rows = np.arange(ROWS)
    errors = noise * np.random.default_rng(0).normal(size=ROWS)
    return np.exp(-rows / 100) * np.cos(0.3 * rows) + errors


@pytest.mark.parametrize("noise", [0.0, 0.03])
def test_a_run_is_cut_some_time_after_it_has_come_to_rest(noise):
    part = until_rest(series(ringing(noise)))
    assert 300 < len(part) < 700
    assert np.array_equal(part.rows, np.arange(len(part)))


def test_a_run_that_moves_again_is_not_cut_before_that():
    values = ringing(0.03)
    values[9000:9010] = 0.5
    assert 9010 < len(until_rest(series(values))) < ROWS


@pytest.mark.parametrize("pace", [0.001, 0.1, 2.5])
def test_neither_slow_nor_fast_motion_is_rest(pace):
    assert len(until_rest(cycle(pace=pace))) == ROWS
