from dataclasses import replace

import numpy as np
import pytest
from inference.tank import THETA, estimate_on, series
from pipeline.handmade import held_out, typed
from pipeline.planted import NOISE, SPACING, planted, posterior_of, solved

from nullcline.inference.correlation import glitches
from nullcline.inference.misfit.effects import (
    Dependence,
    Expansion,
    ParameterChange,
    SensorError,
    Term,
    delayed,
)
from nullcline.inference.misfit.extended import Extended
from nullcline.pipeline import explanation
from nullcline.pipeline.solution import Concern, Evidence, Solution, raising
from nullcline.pipeline.verdict import grade

pytestmark = pytest.mark.usefixtures("float64")
CAUSES = {"offset", "drift", "delay", "runs-differ", "process-noise"}
MANY = {"runs": 6, "rows": 30}


def judged(solution, *earlier, validation=None):
    judgement = grade(Evidence(solution, validation or held_out()), [raising(*earlier)])
    return judgement.verdict, [each.code for each in judgement.findings]


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ({"offset": 0.105}, "offset"),
        ({"offset": 0.3, **MANY}, "offset"),
        ({"sensor_drift": 0.021}, "drift"),
        ({"k_drift": 0.021}, "drift"),
        ({"delay": 0.04}, "delay"),
        ({"delay": 2.0}, "delay"),
        ({"kicks": 0.2}, "process-noise"),
        ({"kicks": 0.2, **MANY}, "process-noise"),
        ({"offset_scatter": 0.05, **MANY}, "runs-differ"),
        ({"cubic": 0.02}, "missing-term"),
        ({"cubic": 0.02, **MANY}, "missing-term"),
        ({"lag": 0.4}, "missing-term"),
    ],
    ids=str,
)
def test_the_first_finding_names_the_cause_and_no_other_is_blamed(fault, code):
    _, (first, *others) = judged(solved(**fault))
    assert first == code
    assert not CAUSES & set(others)


@pytest.mark.parametrize(
    ("fault", "size"),
    [
        ({"offset": 0.105}, 0.105),
        ({"sensor_drift": 0.021}, 0.021),
        ({"k_drift": 0.021}, 0.021),
        ({"cubic": 0.02}, -0.02),
    ],
    ids=str,
)
def test_allowing_for_the_cause_gives_its_size_and_the_true_parameters(fault, size):
    solution = solved(**fault)
    found = solution.explanation
    assert found.sizes[0] == pytest.approx(size, rel=0.15)
    assert solution.model.theta + found.shift == pytest.approx(THETA, rel=0.03)


@pytest.mark.parametrize("delay", [0.04, 0.42, 2.0])
def test_a_delay_is_found_to_a_fifth_of_a_row(delay):
    found = solved(delay=delay).explanation
    assert found.effects[0].applied + found.sizes[0] == pytest.approx(delay, abs=SPACING / 5)


def test_a_misfit_under_three_percent_is_not_good_if_it_biases_a_parameter():
    solution = solved(cubic=0.02)
    assert solution.noise[0] < 0.03 * solution.along.data.measured.std()
    assert judged(solution)[0] == "doubtful"


@pytest.mark.parametrize("sound", [{}, MANY, {"memory": 0.6}, {"memory": 0.6, **MANY}], ids=str)
def test_noise_alone_is_given_no_cause(sound):
    verdict, codes = judged(solved(**sound))
    assert verdict == "good"
    assert set(codes) <= {"correlated-residuals"}


def test_an_earlier_cause_is_the_only_one():
    clipped = Concern("It clips.", "clipped-sensor", is_cause=True)
    for fault in ({"offset": 0.105}, {"kicks": 0.2}):
        _, codes = judged(solved(**fault), clipped)
        assert codes == ["clipped-sensor", "correlated-residuals"]


def test_a_cause_comes_before_the_failure_that_it_explains():
    verdict, codes = judged(solved(offset=0.105), validation=held_out(2.0))
    assert (verdict, codes[:2]) == ("poor", ["offset", "no-better-than-baseline"])


def test_the_interval_of_a_parameter_that_differs_is_students_on_the_runs():
    solution = solved(k_scatter=0.05, **MANY)
    drawn = THETA[0] + 0.05 * np.random.default_rng(0).normal(size=6)
    half_width = 2.571 * drawn.std(ddof=1) / np.sqrt(6)
    assert solution.uncertainty.half_widths[0] == pytest.approx(half_width, rel=0.2)
    assert solution.explanation.sizes[0] == pytest.approx(drawn.std(ddof=1), rel=0.2)
    assert solution.noise[0] == pytest.approx(NOISE, rel=0.15)
    assert judged(solution) == ("good", ["runs-differ"])


def test_intervals_are_as_they_were_if_the_runs_are_alike():
    solution, posterior = solved(**MANY), posterior_of(planted(**MANY))
    assert np.array_equal(solution.uncertainty.covariance_factor, posterior.covariance_factor)


def test_wrong_equations_do_not_hide_behind_runs_that_differ():
    assert judged(solved(k_scatter=0.1, cubic=0.03, **MANY))[0] == "doubtful"


def test_a_long_record_is_explained_from_a_sample(monkeypatch):
    monkeypatch.setattr(explanation, "_MOST_ENTRIES", 300)
    found = Solution.by_shooting(posterior_of(planted(offset=0.2, rows=400))).explanation
    assert (found.kind, found.sizes[0]) == ("offset", pytest.approx(0.2, rel=0.1))


def with_glitches(data, size):
    measured = data.measured.copy()
    measured[[20, 50, 70], 0] += size * np.array([1, -1, 1])
    return replace(data, measured=measured)


@pytest.mark.parametrize("size", [0.3, 1.0, 2.0])
def test_glitches_do_not_hide_a_pattern(size):
    solution = typed(0.05, patterned=True)
    estimate = solution.along.but(data=with_glitches(solution.along.data, size))
    assert judged(replace(solution, estimate=estimate)) == ("doubtful", ["correlated-residuals"])


def test_glitches_do_not_hide_a_cause():
    solution = Solution.by_shooting(posterior_of(with_glitches(planted(cubic=0.02), 1.0)))
    assert solution.explanation.effects[0] == Term(0, (0, 0, 0))
    assert judged(solution)[0] == "doubtful"


def test_glitches_do_not_excuse_a_held_out_error():
    solution = typed(0.01)
    estimate = solution.along.but(data=with_glitches(solution.along.data, 1.0))
    verdict, _ = judged(replace(solution, estimate=estimate), validation=held_out(0.4, noise=0.3))
    assert verdict == "doubtful"


@pytest.mark.parametrize(
    "errors",
    [
        np.random.default_rng(0).normal(size=100),
        np.sin(np.arange(100) / 5),
        np.arange(100) % 3 == 0,
    ],
    ids=["noise", "a pattern", "a coarse sensor"],
)
def test_what_is_no_glitch(errors):
    errors = np.array(errors, dtype=float)[:, None]
    assert not glitches(errors, typed().along).any()


def test_a_held_input_is_delayed_by_its_mean_over_each_interval():
    data = series(np.zeros(4), inputs=np.array([[1.0], [5], [5], [1]]))
    data = replace(data, roles=replace(data.roles, hold="step"))
    assert delayed(data, 0, 1.25).inputs.ravel() == pytest.approx([1, 1, 4, 5])


@pytest.mark.parametrize("effect", [Term(0, (0, 0, 1)), Dependence(0, 0, True), ParameterChange(0)])
def test_the_slopes_of_an_effect_are_those_of_its_change(effect):
    data = planted(rows=10)
    point = estimate_on(data, nodes=data.measured[:, 0])
    at, moved = (Expansion.at(point.but(nodes=point.nodes + by)) for by in (0, 1e-4))
    slopes = (effect.change(moved).defects - effect.change(at).defects) / 1e-4
    assert effect.slopes(at)[1:, 0] == pytest.approx(slopes[1:], abs=0.1 * np.abs(slopes).max())


def test_the_score_of_an_effect_is_what_fitting_it_gains():
    base = Extended(solved(offset=0.105).along)
    (score,) = base.regressors([SensorError(0)]).shared_scores(0, base.posterior.freedom)
    fit = base.adding(SensorError(0)).fitted()
    left = np.sum((fit.residuals * fit.point.sigma / base.point.sigma) ** 2)
    assert score.gain == pytest.approx(np.sum(base.residuals**2) - left, rel=0.02)
