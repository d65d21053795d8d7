"""The time limit, on a clock that the tests move; and what the progress shows."""

import math
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from samples import codes

import nullcline as nc
from nullcline import time_limit
from nullcline.api import functions, groups
from nullcline.api.fitted import fit_prepared
from nullcline.api.preparing import prepare
from nullcline.backends.native import compiling
from nullcline.families.typed import profile
from nullcline.pipeline import run
from nullcline.progress import MISFIT, report_cost, reporting
from nullcline.spec.options import Options
from nullcline.time_limit import limited, out_of_time, seconds_left, share_of_time, unlimited

DECAY = "x' = -k*x"


@pytest.fixture
def clock(monkeypatch):
    """It stands still, but for what a test adds to `now`."""
    found = SimpleNamespace(now=0.0, time=lambda: found.now)
    for module in (time_limit, run):
        monkeypatch.setattr(module, "time", found)
    return found


def taking(seconds, clock, monkeypatch, module, name):
    """Each call of that function ends so much later."""
    function = getattr(module, name)

    def slow(*arguments):
        result = function(*arguments)
        clock.now += seconds
        return result

    monkeypatch.setattr(module, name, slow)


def decay(rate=0.5):
    t = np.arange(40) / 8
    return pd.DataFrame({"t": t, "x": np.random.default_rng(0).normal(np.exp(-rate * t), 0.003)})


def test_a_block_has_no_more_time_than_the_one_around_it(clock):
    assert seconds_left() == math.inf and not out_of_time()
    with limited(10) as whole:
        with limited(60):
            assert seconds_left() == 10
        with share_of_time(0.5) as part:
            clock.now = 6
            with unlimited():
                assert not out_of_time()
            assert not part.reached and out_of_time() and part.reached
        assert whole.reached and seconds_left() == 4


def test_threads_share_the_deadline(clock):
    from nullcline.backends.jax.threads import side_by_side

    with limited(1) as deadline:
        clock.now = 2
        assert all(side_by_side(lambda _: out_of_time(), range(3))) and deadline.reached


def test_adam_shortens_its_schedule_only_if_it_must(clock):
    from nullcline.backends.jax.adam import _affordable

    with limited(10) as deadline:
        assert _affordable(1000, 1.0) == 1000 and not deadline.reached
        assert _affordable(1000, 2.0) == 500 and deadline.reached


@pytest.mark.parametrize("value", [0, -1, math.nan, "soon"])
def test_a_limit_is_a_positive_number(value):
    with pytest.raises(nc.NullclineError, match=r"time_limit .* must be a positive number"):
        nc.fit(decay(), DECAY, time_limit=value)


def test_a_limit_that_is_not_reached_changes_nothing(clock):
    free, bound = nc.fit(decay(), DECAY), nc.fit(decay(), DECAY, time_limit=1)
    assert bound.verdict == "good" and bound.summary() == free.summary()
    assert np.array_equal(bound.model.theta, free.model.theta)


@pytest.mark.parametrize("model", [DECAY, "sparse", "neural", "x' = -k*x + s*dW"])
def test_a_fit_with_no_time_is_usable_and_not_good(clock, monkeypatch, model):
    taking(9, clock, monkeypatch, functions, "prepare")
    fit = nc.fit(decay(), model, time_limit=2)
    assert fit.verdict != "good" and fit.findings[0].code == "time-limit"
    assert "time limit of 2 s" in fit.summary()
    assert 0 < fit.simulate({"x": 1}, [0, 1]).x[1] < 0.9


def test_a_search_that_overruns_leaves_the_refit_its_share(clock, monkeypatch):
    left, choose = [], run.preferred

    def preferred(candidates):
        left.append(seconds_left())
        clock.now += 50
        best = choose(candidates)
        return SimpleNamespace(
            **vars(best) | {"refit": lambda s: left.append(seconds_left()) or best.refit(s)}
        )

    monkeypatch.setattr(run, "preferred", preferred)
    nc.fit(decay(), DECAY, time_limit=10)
    assert left == pytest.approx([8, 2])


def test_profiles_that_are_cut_short_give_way_to_the_curvature(clock, monkeypatch):
    plain = nc.fit(decay(), DECAY).parameters
    taking(9, clock, monkeypatch, profile, "_refit")
    fit = nc.fit(decay(), DECAY, intervals="profile", time_limit=2)
    assert fit.verdict == "doubtful" and fit.parameters.equals(plain)


def test_a_wild_cell_that_there_is_no_time_to_leave_out_forbids_good(clock, monkeypatch):
    table = decay()
    table.loc[3, "x"] += 0.028
    assert len(nc.fit(table, DECAY).outliers) == 1
    taking(9, clock, monkeypatch, run, "reviewed")
    fit = nc.fit(table, DECAY, time_limit=2)
    assert (fit.verdict, len(fit.outliers)) == ("doubtful", 0) and "time-limit" in codes(fit)


def test_groups_share_the_limit_and_a_second_run_finishes_them(clock, monkeypatch, tmp_path):
    table = pd.concat([decay(rate).assign(cell=rate) for rate in (0.3, 0.6, 0.9)])
    shares, fit = [], groups.fit_prepared

    def slow(*arguments):
        shares.append(seconds_left())
        clock.now += 20
        return fit(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(groups, "fit_prepared", slow)
        cut = nc.fit(table, DECAY, each="cell", output=tmp_path, time_limit=30)
    assert shares == [10, 5] and cut.verdict[2] == "unfinished"
    assert all("time-limit" in each for each in cut.findings[:2])
    whole = nc.fit(table, DECAY, each="cell", output=tmp_path)
    assert whole.verdict.tolist() == ["good"] * 3 and len(list(tmp_path.glob("*.ncl"))) == 3


def test_the_progress_keeps_the_least_cost_and_never_goes_back():
    shown = []
    with reporting(lambda *line: shown.append(line)) as progress:
        progress("Searching", 0.5)
        for value in (0.2, math.nan, 0.3, 0.1):
            report_cost(MISFIT, value)
        progress("Checking", 0.4)
    report_cost(MISFIT, 0.01)
    assert shown == [
        ("Searching", 0.5),
        ("Searching (best misfit 20.00%)", 0.5),
        ("Searching (best misfit 10.00%)", 0.5),
        ("Checking (best misfit 10.00%)", 0.5),
    ]


def test_the_progress_of_a_fit_ends_on_its_held_out_error(capsys):
    shown = []
    request = prepare(decay(), DECAY, Options())
    fit = fit_prepared(request, "", lambda stage, share: shown.append(stage))
    error = float(re.search(r"held-out error ([\d.]+)%", shown[-1])[1])
    assert error == pytest.approx(100 * fit.record.validation.relative(), abs=0.01)
    assert capsys.readouterr() == ("", "")


def test_the_progress_tells_of_compilation():
    shown = []
    with reporting(lambda stage, share: shown.append(stage)) as progress:
        progress("Fitting", 0.1)
        for _ in range(2):
            compiling.address_of("an empty function", lambda code: None, [], 1)
    assert [each.split()[0] for each in shown] == ["Fitting", "Compiling", "Fitting"]
