from dataclasses import replace

import pytest
from pipeline.handmade import densities, held_out, learned, stochastic

from nullcline.errors import NullclineError
from nullcline.pipeline.candidate import Candidate, preferred
from nullcline.pipeline.solution import Concern, raising

pytestmark = pytest.mark.usefixtures("float64")


def candidate(error, misfit=0.01, patterned=False, converged=True):
    trial = learned(misfit, patterned, converged=converged)
    return Candidate("terms", trial, held_out(error), lambda _: trial)


def failed(error):
    return candidate(error, converged=False)


def random(gain, scatter=0.0):
    validation = held_out(log_densities=densities(gain, 100, scatter=scatter))
    return Candidate("a drift", stochastic(), validation, lambda _: stochastic())


@pytest.mark.parametrize(
    ("later", "simpler", "wins"),
    [(0.074, 0.1, True), (0.076, 0.1, False), (1e-9, 4.1e-4, True), (1e-9, 3.9e-4, False)],
)
def test_a_later_candidate_must_cut_an_error_that_matters_by_a_quarter(later, simpler, wins):
    assert candidate(later).displaces(candidate(simpler)) == wins


def test_a_poor_candidate_loses_to_any_other_whatever_its_error():
    assert (failed(0.001).verdict, candidate(0.4).verdict) == ("poor", "doubtful")
    assert not failed(0.001).displaces(candidate(0.4))
    assert candidate(0.4).displaces(failed(0.001))


@pytest.mark.parametrize(("error", "wins"), [(0.049, True), (0.051, False)])
def test_of_two_poor_candidates_the_later_must_halve_the_error(error, wins):
    assert failed(error).displaces(failed(0.1)) == wins


@pytest.mark.parametrize(
    ("later", "simpler", "wins"),
    [
        ((0.13, 0.049), (0.1, 0.1, True), True),
        ((0.13, 0.051), (0.1, 0.1, True), False),
        ((0.14, 0.049), (0.1, 0.1, True), False),
        ((0.13, 0.049), (0.1, 0.1, False), False),
        ((0.031, 0.049), (0.031, 0.1, True), True),
        ((0.029, 0.049), (0.029, 0.1, True), False),
    ],
)
def test_where_the_errors_are_even_halving_a_patterned_misfit_wins(later, simpler, wins):
    assert candidate(*later).displaces(candidate(*simpler)) == wins


@pytest.mark.parametrize(("gain", "wins"), [(0.21, True), (0.19, False), (-0.21, False)])
def test_a_random_model_must_gain_two_standard_errors(gain, wins):
    assert random(0.5 + gain, scatter=1.0).displaces(random(0.5)) == wins


@pytest.mark.parametrize(
    ("errors", "best"),
    [([0.1], 0), ([0.1, 0.1], 0), ([0.1, 0.08, 0.07], 2), ([0.1, 0.05, 0.04, 0.2], 1)],
)
def test_each_candidate_is_compared_with_the_best_so_far(errors, best):
    candidates = [candidate(error) for error in errors]
    assert preferred(candidates) is candidates[best]


def test_no_candidate_is_a_refusal():
    with pytest.raises(NullclineError, match="No model could be fitted"):
        preferred([])


@pytest.mark.parametrize(
    ("given", "room", "close"),
    [
        ((0.1,), False, True),
        ((0.029, 0.02, True), True, True),
        ((0.031, 0.02, True), True, False),
        ((0.01, 0.1, True), True, False),
        ((0.4,), True, False),
    ],
)
def test_a_pattern_or_a_doubt_leaves_room_for_a_richer_model(given, room, close):
    assert (candidate(*given).leaves_room, candidate(*given).is_close) == (room, close)


def test_the_familys_checks_count_toward_a_trials_verdict():
    checks = (raising(Concern("It failed.", verdict="poor")),)
    assert replace(candidate(0.01), checks=checks).verdict == "poor"


def test_added_notes_come_last_and_added_checks_first():
    one, other = raising(), raising()
    twice = candidate(0.01).adding(("one",), (one,)).adding(("other",), (other,), freedom=3)
    final = twice.refit(None)
    assert (final.notes, final.checks, final.freedom) == (("one", "other"), (other, one), 3)
