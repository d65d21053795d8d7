"""The prior over sparse equations, and the ranking of subsets, without fitting by shooting."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from samples import sample, values

import nullcline as nc
from nullcline.api.preparing import prepare
from nullcline.families.sparse import Sparse
from nullcline.families.sparse.library import CandidateLibrary
from nullcline.families.sparse.proposals import Ranking
from nullcline.families.sparse.shooting import ShootingSearch
from nullcline.families.sparse.terms import offered_terms
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.optimize.subsets import Regression
from nullcline.language.evaluation import evaluate
from nullcline.language.tree import Name, Number
from nullcline.models.library import Library, Term
from nullcline.spec.options import Options
from nullcline.time_limit import limited

TIMES = np.linspace(0, 10, 150)
ONE, X, Y = Term(), Term(((0, "1"),)), Term(((1, "1"),))
XY, XX = Term(((0, "1"), (1, "1"))), Term(((0, "2"),))
FALLING, RISING = 3 * np.exp(-0.3 * TIMES), 0.2 + 2 * (1 - np.exp(-0.2 * TIMES))


def library_of(x, y):
    data = prepare(pd.DataFrame({"t": TIMES, "x": x, "y": y}), "sparse", Options()).data
    return CandidateLibrary(Sparse(), loose_start(data, "additive"))


def slots_of(library, slots):
    return [library.slots.index(slot) for slot in slots]


def penalty(library, coefficients):
    chosen = slots_of(library, coefficients)
    return library.prior.penalty(chosen, np.array([*coefficients.values()]) / library.units[chosen])


@pytest.fixture(scope="module")
def amounts():
    return library_of(FALLING, RISING)


def test_a_term_costs_less_in_a_second_equation(amounts):
    rare = Term(((0, "2"), (1, "1")))
    first, second, other = slots_of(amounts, [(0, rare), (1, rare), (1, XY)])
    alone, beside = amounts.prior.penalties(), amounts.prior.penalties([first])
    assert beside[second] < alone[second] - 2
    assert beside[other] < alone[other] + 1e-12


def test_opposite_coefficients_are_likelier_than_equal_or_unrelated_ones(amounts):
    opposite, equal, unrelated = (
        penalty(amounts, {(0, XY): -0.1, (1, XY): gain}) for gain in (0.1, -0.1, 0.05)
    )
    assert opposite < min(equal, unrelated) - 4


def test_an_amount_should_not_be_driven_below_zero(amounts):
    fed, drained = (penalty(amounts, {(0, Y): gain}) for gain in (0.1, -0.1))
    assert drained == pytest.approx(fed + 4)


@pytest.mark.parametrize("term", [X, XY, Term(((0, "sqrt"),)), Term(((0, "1"),), (0, 1))])
def test_a_loss_that_stops_at_zero_is_as_likely_as_a_gain(amounts, term):
    assert penalty(amounts, {(0, term): -0.1}) == penalty(amounts, {(0, term): 0.1})


@pytest.mark.parametrize("x", [FALLING - 1, FALLING + 300], ids=["signed", "far from zero"])
def test_other_states_may_fall_at_zero(x):
    library = library_of(x, RISING)
    assert penalty(library, {(0, Y): -0.1}) == penalty(library, {(0, Y): 0.1})


def test_noise_does_not_hide_that_terms_cancel(amounts):
    noisy = library_of(FALLING + 0.1 * np.random.default_rng(0).normal(size=150), RISING)
    clean, found = (
        penalty(each, {(0, ONE): 20.0}) - penalty(each, {(0, ONE): 0.2})
        for each in (amounts, noisy)
    )
    assert clean > 5 and found == pytest.approx(clean, abs=1)


def test_a_term_that_pays_only_when_shared_is_proposed(amounts):
    rng = np.random.default_rng(0)
    shared = slots_of(amounts, [(0, XY), (1, XY)])
    apart = slots_of(amounts, [(0, XX), (1, Term(((1, "2"),)))])
    axes = np.linalg.qr(rng.normal(size=(300, len(amounts.slots) + 3)))[0]
    design, noise, slight = axes[:, 3:] * amounts.units, 0.01 * axes[:, 0], 6e-4 * axes[:, 1:3]
    coefficients = np.array([-0.1, 0.1]) / amounts.units[shared]
    target = design[:, shared] @ coefficients + slight.sum(axis=1) + noise
    # The terms in use fit a little better, so neither equation gains by changing alone.
    design[:, apart] = design[:, shared] + slight / coefficients
    ranking = Ranking(amounts, Regression(design, target, amounts.prior.penalties(), 300, 1e-12))
    for mixed in ([shared[0], apart[1]], [apart[0], shared[1]]):
        assert ranking.solved(mixed).score > ranking.solved(apart).score
    assert ranking.proposals(tuple(apart))[0].chosen == tuple(shared)


@pytest.mark.parametrize(("difference", "is_unrivalled"), [(1e-4, False), (1.0, True)])
def test_terms_are_unrivalled_unless_another_nearly_stands_in(amounts, difference, is_unrivalled):
    chosen, (twin,) = slots_of(amounts, [(0, X), (1, XY)]), slots_of(amounts, [(1, XX)])
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(300, len(amounts.slots) + 1)))[0]
    design = axes[:, 1:].copy()
    design[:, twin] = design[:, chosen[1]] + difference * design[:, twin]
    target = design[:, chosen] @ [-1, 1] + 0.01 * axes[:, 0]
    ranking = Ranking(amounts, Regression(design, target, amounts.prior.penalties(), 300, 1e-12))
    assert ranking.is_unrivalled(tuple(chosen)) == is_unrivalled


def test_the_beam_scores_nearly_collinear_columns_as_least_squares_does():
    design = np.linspace(1, 2, 80)[:, None] ** np.arange(8)
    target = design[:, [0, 3, 4]] @ [1, -2, 0.5] + 1e-7 * np.random.default_rng(0).normal(size=80)
    regression = Regression(design, target, np.full(8, 9.0), 80, 0)
    found = regression.best_subsets(4, each=3)
    assert next(iter(found)) == (0, 3, 4) and len(found) == 1 + 4 * 3
    for subset, score in found.items():
        deviance = regression.solve(list(subset))[1]
        assert score == pytest.approx(deviance + 9 * len(subset), abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rows", [4, 30])
def test_a_beam_that_holds_every_subset_ranks_them_all(seed, rows):
    rng = np.random.default_rng(seed)
    penalties = rng.uniform(0, 5, 6)
    regression = Regression(rng.normal(size=(rows, 6)), rng.normal(size=rows), penalties, 30, 0.1)
    expected = {
        subset: regression.solve(list(subset))[1] + penalties[list(subset)].sum()
        for size in range(min(rows, 6) + 1)
        for subset in combinations(range(6), size)
    }
    found = regression.best_subsets(8, each=20)
    assert found == pytest.approx(expected)
    assert list(found.values()) == sorted(found.values())


def test_a_column_that_the_kept_ones_make_up_is_never_chosen():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(40, 4))
    design[:, 2] = design[:, 0] - design[:, 1]
    regression = Regression(design, rng.normal(size=40), np.zeros(4), 40, 0)
    assert regression.search([0, 1], [2, 3], 2) == [[3], []]


@pytest.mark.parametrize(
    "function", ["1", "4", "sin", "cos", "log", "decay", "inverse", "sqrt", "drag", "abs", "tanh"]
)
def test_each_function_is_written_as_it_is_computed(amounts, function):
    term, x = Term(((0, function),)), 0.7 if function in ("log", "sqrt") else -0.7
    model = Library.of(amounts.start.model, [(0, term)], np.ones(1), np.r_[amounts.halves, 1])
    written = term.expression(Number(1.0), [Name("x")], Name("K"))
    computed = model.terms(np.array([[x, 1.0]]), np.zeros((1, 0)))[0, 0]
    assert computed == pytest.approx(evaluate(written, {"x": x}))


def test_functions_are_offered_only_where_the_range_suits_them():
    terms = offered_terms(Sparse(), np.column_stack([FALLING, np.sin(TIMES)]))
    suited = [((0, "sqrt"),), ((1, "drag"),), ((1, "cos"), (0, "inverse"))]
    unsuited = [((1, "sqrt"),), ((0, "drag"),), ((0, "cos"), (1, "inverse"))]
    assert all(Term(each) in terms for each in suited)
    assert not any(Term(each) in terms for each in unsuited)


def noisy_run(field, start, seed=0):
    table = sample(field, [start], TIMES, "xy")
    table[["x", "y"]] *= 1 + 0.05 * np.random.default_rng(seed).normal(size=(150, 2))
    return table


def test_a_saturating_term_that_two_states_share_is_found_in_one_noisy_run():
    def field(_, s):
        eaten = s[0] * s[1] / (1.2 + s[0])
        return [s[0] * (1.5 - 0.3 * s[0]) - 2 * eaten, 1.5 * eaten - 0.7 * s[1]]

    expected = {
        "x': x": 1.5,
        "x': x^2": -0.3,
        "x': x*y/(K + x)": -2,
        "y': x*y/(K + x)": 1.5,
        "y': y": -0.7,
        "K: x": 1.2,
    }
    assert values(nc.fit(noisy_run(field, [3, 0.4]), "sparse")) == pytest.approx(expected, rel=0.15)


def test_quadratic_drag_is_found_in_one_noisy_run():
    table = noisy_run(lambda _, s: [s[1], -2 * s[0] - 0.35 * s[1] * abs(s[1])], [2.5, 0.1])
    expected = {"x': y": 1, "y': x": -2, "y': y*abs(y)": -0.35}
    assert values(nc.fit(table, "sparse")) == pytest.approx(expected, rel=0.05)


def searched(table, monkeypatch):
    """The best selection's slots, and the degrees of the dense starts that were made."""
    data = prepare(table, "sparse", Options()).data
    start, degrees, dense = loose_start(data, "additive"), [], ShootingSearch._dense

    def counted(search, estimate, degree):
        degrees.append(degree)
        return dense(search, estimate, degree)

    monkeypatch.setattr(ShootingSearch, "_dense", counted)
    search = ShootingSearch(CandidateLibrary(Sparse(), start))
    with np.errstate(all="ignore"):
        return [search.library.slots[at] for at in search.run(start).chosen], degrees


def test_a_clear_result_needs_no_second_start(monkeypatch):
    table = noisy_run(lambda _, s: [s[1], -2 * s[0]], [2.5, 0.1])
    assert searched(table, monkeypatch) == ([(0, Y), (1, X)], [0])


def test_a_search_that_is_out_of_time_ends_at_a_linear_field(monkeypatch):
    table = noisy_run(lambda _, s: [s[1], -2 * s[0]], [2.5, 0.1])
    with limited(0):
        slots, degrees = searched(table, monkeypatch)
    assert slots == [(state, term) for state in (0, 1) for term in (ONE, X, Y)]
    assert degrees == [0, 1]
