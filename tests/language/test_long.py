"""Sums and products of a thousand terms, which are trees a thousand deep."""

import copy
import functools
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from samples import reloaded

import nullcline as nc
from nullcline.language.evaluation import evaluate
from nullcline.language.field_system import resolve_field
from nullcline.language.magnitudes import Magnitudes
from nullcline.language.ode_parser import parse
from nullcline.language.parser import MOST_CHAINED, MOST_DEPTH
from nullcline.language.printer import show, with_values
from nullcline.language.resolver import rebuild
from nullcline.language.tree import Name, names
from nullcline.language.typesetting import LATEX, MATHML

SUM, PRODUCT = "x" + " + 3*x - x" * 500, "x" + "*x/2" * 500
both = pytest.mark.parametrize("text", [SUM, PRODUCT], ids=["sum", "product"])


def tree(text):
    return parse(f"y = {text}")[0].value


def test_they_are_evaluated_from_left_to_right():
    assert evaluate(tree(SUM), {"x": 2.0}) == 2002
    assert evaluate(tree(PRODUCT), {"x": 4.0}) == 2.0**502
    assert evaluate(tree("1e16" + " + 1" * 1000 + " - 1e16"), {}) == 0


@both
def test_they_print_compare_and_travel(text):
    long = tree(text)
    assert show(long) == text
    assert long != tree("z" + text[1:]) and repr(long) != repr(tree("z" + text[1:]))
    for other in (tree(" " + text), copy.deepcopy(long), pickle.loads(pickle.dumps(long))):
        assert other == long and hash(other) == hash(long)


def test_a_pickle_keeps_the_offsets_that_tell_nets_apart():
    found = pickle.loads(pickle.dumps(tree("net(x) - net(x)")))
    assert [each.at for each in (*found.arguments, *names(found))] == [4, 13, 8, 17]


def test_a_sign_moves_to_the_front_of_a_long_product():
    assert show(with_values(tree(f"1 + a*{PRODUCT}"), {Name("a"): -1.0})) == f"1 - {PRODUCT}"


@both
def test_they_are_typeset_whole_and_shallow(text):
    (statement,) = parse(f"y = {text}")
    latex = "".join(LATEX.pieces(statement))
    assert latex.count("x") == text.count("x")
    assert (
        np.cumsum([1 if sign == "{" else -1 for sign in re.findall("[{}]", latex)]).max(initial=0)
        < 10
    )
    assert "".join(MATHML.pieces(statement)).count(">x<") == text.count("x")


def test_they_may_hold_noise_and_have_magnitudes():
    system = rebuild(f"x' = k*({SUM}) + s*{PRODUCT}*dW", {"x": Name("x")}, [])
    assert system.driven == ("x'",)
    assert Magnitudes(system, {"x": 2}, {"x": 2}).solve(10, {})["k"] == pytest.approx(0.1, rel=0.01)


def test_a_field_takes_them():
    system = resolve_field(f"u_t = u_xx + {SUM}; u(0, x) = {PRODUCT}", ("t", "x"), [])
    assert evaluate(system.conditions[0].residual, {"u@0": 5.0, "x": 2.0}) == 3


@pytest.mark.parametrize("level", ["sin({})", "x - ({})", "-{}", "x^{}", "({} + 1)*x", "1/({})"])
def test_nesting_is_still_limited(level):
    def nested(count):
        return functools.reduce(lambda inner, _: level.format(inner), range(count), "x")

    allowed = tree(nested(MOST_DEPTH // 2 - 1))
    assert tree(show(allowed)) == allowed
    for count in (MOST_DEPTH, 5000):
        with pytest.raises(nc.NullclineError, match="operations deep"):
            tree(nested(count))


def test_a_chain_that_would_crash_the_compiler_is_refused():
    assert evaluate(tree("1" + " + 1" * MOST_CHAINED), {}) == MOST_CHAINED + 1
    for text in (f"{SUM} + {SUM}", f"sin({PRODUCT})*{PRODUCT}"):
        with pytest.raises(nc.NullclineError, match="operations in a row"):
            tree(text)


def test_they_fit_and_are_saved_reported_and_exported(tmp_path):
    t = np.arange(24) / 6
    x = np.exp(-0.5 * t) + np.random.default_rng(0).normal(0, 0.005, 24)
    # Constants are folded before JAX sees them, which keeps this quick to compile.
    text = f"x' = -k*x*a*b; a = 1{' + c - 2' * 900}; b = 1{'*c/2' * 500}; c = 2"
    fit = reloaded(nc.fit(pd.DataFrame({"t": t, "x": x}), text), tmp_path)
    k = fit.parameters.value.k
    assert k == pytest.approx(0.5, rel=0.02)
    assert fit.equations.count("c - 2") == 900 and "Equations" in repr(fit.model)
    assert "Verdict: good" in fit.summary()
    fit.report(tmp_path / "a.html")
    assert (tmp_path / "a.html").read_text().count(">c<") > 1400
    assert fit.export("latex").count("+ c - 2") == 900
    module, symbols = {}, {}
    exec(fit.export("python"), module)
    assert module["evaluate"](0, [3.0], [], [])[0] == pytest.approx([-3 * k])
    exec(fit.export("sympy"), symbols)
    assert float(symbols["equations"][0].rhs.as_coeff_Mul()[0]) == pytest.approx(-k)
