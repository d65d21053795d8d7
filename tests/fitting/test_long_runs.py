"""Sparse equations on runs of hundreds of rows: nodes that are joined, and rare terms."""

import numpy as np
import pytest
from samples import sample, values

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.families.learned.long_runs import joined
from nullcline.families.sparse import Sparse
from nullcline.families.sparse.library import CandidateLibrary
from nullcline.families.sparse.terms import offered_terms
from nullcline.inference.estimate import TIGHT
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.hyperparameters import tightened
from nullcline.models.library import Term
from nullcline.spec.options import Options

X, Y = Term(((0, "1"),)), Term(((1, "1"),))


def tight_oscillator(field, rows):
    """x' = a*y and y' = b*x, fitted to a noisy run of the field."""
    table = sample(field, [[1.0, 0.0]], 0.1 * np.arange(rows), "xy", noise=0.05)
    start = loose_start(prepare(table, "sparse", Options()).data, "additive")
    library = CandidateLibrary(Sparse(), start)
    chosen = library.slots.index((0, Y)), library.slots.index((1, X))
    coefficients = np.array([1.0, -1.0]) / library.units[list(chosen)]
    return tightened(library.estimate(start, chosen, coefficients))


def test_the_right_equations_become_one_free_run():
    tight = tight_oscillator(lambda _, s: [s[1], -s[0]], 1000)
    found = joined(tight)
    assert found.process.level <= TIGHT / 10
    assert (
        np.abs(found.simulate() - found.nodes).max()
        < 0.1 * np.abs(tight.simulate() - tight.nodes).max()
    )


def test_equations_that_miss_a_slow_change_keep_their_process_noise():
    tight = tight_oscillator(lambda t, s: [s[1], -(1 + 1e-4 * t) * s[0]], 1000)
    assert joined(tight) is tight


def test_a_short_run_is_left_as_it_is():
    tight = tight_oscillator(lambda _, s: [s[1], -s[0]], 150)
    assert joined(tight) is tight


def test_rare_terms_change_no_other_penalty_and_heed_the_options():
    columns = np.random.default_rng(0).normal(size=(50, 3))
    usual, more = (offered_terms(Sparse(), columns, rare) for rare in (False, True))
    assert usual.items() < more.items()
    plain = Sparse(degree=3, functions=False)
    assert offered_terms(plain, columns, rare=True) == offered_terms(plain, columns)


def test_a_term_of_the_fourth_degree_is_found_in_ample_data():
    def field(_, s):
        return [s[1], -s[0] - 0.5 * s[0] ** 3 * s[1]]

    table = sample(field, [[1.5, 0], [0, -1], [0.5, 0]], 0.1 * np.arange(250), "xy", noise=0.01)
    expected = {"x': y": 1, "y': x": -1, "y': x^3*y": -0.5}
    assert values(nc.fit(table, "sparse")) == pytest.approx(expected, rel=0.02)


def test_a_limiter_is_found_with_its_corner():
    def field(_, s):
        return [s[1], -3 * np.clip(s[0], -0.6, 0.6) - 0.1 * s[1]]

    table = sample(field, [[2, 0], [0, 1]], 0.05 * np.arange(350), "xy", noise=0.02)
    expected = {"x': y": 1, "y': y": -0.1, "y': x/max(K, abs(x))": -1.8, "K: x": 0.6}
    assert values(nc.fit(table, "sparse")) == pytest.approx(expected, rel=0.03)


def test_a_shared_term_costs_more_among_many_equations():
    def price(states):
        table = sample(lambda _, s: -s, np.eye(states) + 1, np.arange(5.0), "abcdefghij"[:states])
        start = loose_start(prepare(table, "sparse", Options()).data, "additive")
        library = CandidateLibrary(Sparse(degree=2), start)
        first, second = (library.slots.index((state, Term(((0, "2"),)))) for state in (0, 1))
        return library.prior.penalties([first])[second] - np.log(start.data.seen.sum())

    assert price(3) == pytest.approx(price(4))
    assert price(10) == pytest.approx(price(4) + 2 * np.log(3))
