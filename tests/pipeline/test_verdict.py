from dataclasses import replace
from itertools import permutations

import pytest
from pipeline.handmade import concerns_of, densities, held_out, learned, stochastic, typed

from nullcline.pipeline.record import Finding
from nullcline.pipeline.scores import Validation
from nullcline.pipeline.solution import Concern, Evidence, raising
from nullcline.pipeline.verdict import Judgement, grade

pytestmark = pytest.mark.usefixtures("float64")
ADVICE = Concern("It may help. Try it.", "advice", "good")
DOUBT = Concern("It is off by 1.5 in x. Measure more.", "doubt")
FAILURE = Concern("It failed. Try again.", "failure", "poor")


def graded(*concerns, validation=None):
    return grade(Evidence(typed(), validation or held_out()), [raising(*concerns)])


@pytest.mark.parametrize("kind", [typed, learned, stochastic])
def test_a_sound_fit_raises_no_concern(kind):
    assert concerns_of(kind(), held_out(log_densities=densities())) == []


@pytest.mark.parametrize(
    ("concerns", "verdict", "reason"),
    [
        ((ADVICE,), "good", "The held-out error is 1% of the spread."),
        ((ADVICE, DOUBT), "doubtful", "It is off by 1.5 in x."),
        ((ADVICE, DOUBT, FAILURE), "poor", "It failed."),
    ],
)
def test_the_worst_concern_gives_the_verdict_and_its_first_sentence(concerns, verdict, reason):
    for order in permutations(concerns):
        judgement = graded(*order)
        assert (judgement.verdict, judgement.reason) == (verdict, reason)


def test_a_finding_may_leave_the_verdict_good():
    judgement = graded(ADVICE)
    assert (judgement.verdict, judgement.findings) == ("good", (Finding("advice", ADVICE.message),))


def test_a_concern_with_no_code_lowers_the_verdict_and_is_no_finding():
    assert graded(Concern("Too little.")) == Judgement("doubtful", "Too little.", ())


def test_the_worst_findings_come_first_and_equal_ones_keep_their_order():
    judgement = graded(ADVICE, FAILURE, DOUBT, Concern("So did this.", "second", "poor"))
    assert [each.code for each in judgement.findings] == ["failure", "second", "doubt", "advice"]
    assert judgement.reason == "It failed."


def test_the_solutions_checks_come_first_then_the_familys_then_those_of_all():
    own, family = (raising(replace(FAILURE, code=code)) for code in ("own", "family"))
    judgement = grade(Evidence(typed(checks=(own,), converged=False), held_out()), [family])
    assert [each.code for each in judgement.findings] == ["own", "family", "not-converged"]


def test_a_check_sees_what_earlier_ones_found():
    seen = []

    def looking(evidence):
        seen.append((evidence.verdict, evidence.has_found("doubt", "other")))
        return ()

    concerns_of(typed(), checks=[looking, raising(DOUBT), looking])
    assert seen == [("good", False), ("doubtful", True)]


def test_what_checks_derive_is_worked_out_once():
    evidence, asked = Evidence(typed(), held_out()), []

    def compute(solution):
        asked.append(solution)
        return 7

    assert [evidence.derived(compute), evidence.derived(compute)] == [7, 7]
    assert asked == [evidence.solution]


@pytest.mark.parametrize("kind", [typed, learned, stochastic])
def test_a_model_that_was_not_tested_is_not_good(kind):
    assert grade(Evidence(kind(), Validation("nothing", ()))).verdict == "doubtful"


@pytest.mark.parametrize(
    ("validation", "ending"),
    [
        (held_out(0.0009), "is under 0.1% of the spread."),
        (held_out(0.029, noise=0.02), "is 2.9% of the spread, near the noise."),
        (held_out(0.031, noise=0.02), "is 3.1% of the spread."),
        (held_out(log_densities=densities(covered=0.94)), "its 95% bands hold 94% of them."),
        (held_out(residual=2e-4), "the equations hold to 2.0e-04 of the field's size."),
    ],
)
def test_the_reason_for_good_gives_the_held_out_figure(validation, ending):
    assert graded(validation=validation).reason.endswith(ending)
