"""Conditions, events, reactions and populations, as they are typed."""

import contextlib
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nullcline import NullclineError, fit
from nullcline.language import tree
from nullcline.language.evaluation import evaluate
from nullcline.language.events import Change, Event
from nullcline.language.field_parser import parse_field
from nullcline.language.field_system import resolve_field
from nullcline.language.groups import Correlated, Drawn, Grouped
from nullcline.language.ode_parser import parse
from nullcline.language.printer import show_statements
from nullcline.language.reactions import Reaction
from nullcline.language.resolver import resolve
from nullcline.language.tree import Apply, Category, Name, Number
from nullcline.language.typesetting import LATEX, MATHML
from nullcline.models.equations import Equations

_WORDS = "at by rate not and or if when over after steady correlated then else start"
WORDS = _WORDS.split()
COLUMNS = ["x", "u", "AMT", "RATE", "SEX", "ID", "WT"]


def system(text):
    return resolve(text, COLUMNS, lambda name: "x" if name.label == "x" else None)


numbers = st.floats(0, allow_infinity=False).map(abs)
spellings = st.sampled_from(["x", "m²", *WORDS]) | st.text(min_size=1, max_size=4)
names, plain = st.builds(Name, spellings, st.integers(0, 1)), st.builds(Name, spellings)
texts = st.text(st.characters(exclude_characters='"“”\n'), max_size=4)
OPERATIONS = dict.fromkeys([*tree.CONDITIONS, *"+-*^"], 2) | {"not": 1, "neg": 1, "if": 3}
expressions = st.recursive(
    names | st.builds(Number, numbers) | st.builds(Category.of, plain, texts),
    lambda parts: st.sampled_from([*OPERATIONS]).flatmap(
        lambda name: st.builds(Apply, st.just(name), st.tuples(*[parts] * OPERATIONS[name]))
    ),
    max_leaves=5,
)
optional = st.none() | expressions
additions = st.one_of(
    st.builds(
        Change, names, st.sampled_from(["+=", "-="]), expressions, lag=optional, **{r: optional}
    )
    for r in ("rate", "duration")
)
changes = additions | st.builds(Change, names, st.just("="), expressions, lag=optional)


def several(items, least=1):
    return st.lists(items, min_size=least, max_size=2).map(tuple)


sides = several(st.tuples(numbers, names), 0)
statements = st.one_of(
    st.builds(tree.Equation, names, expressions),
    st.builds(Event, st.tuples(additions)),
    st.builds(Event, several(changes), several(expressions)),
    st.builds(Event, several(changes), condition=expressions),
    st.builds(Reaction, sides, sides, expressions),
    st.builds(Grouped, plain, plain),
    st.builds(Drawn, plain, st.builds(Apply, st.just("normal"), several(expressions, 2)), plain),
    st.builds(Correlated, several(plain, 2)),
    st.builds(
        tree.Start, names, st.none(), st.just(Number(0)), several(st.tuples(plain, expressions), 0)
    ),
)


@settings(max_examples=60)
@given(st.lists(statements, max_size=2))
def test_they_are_printed_to_parse_back_and_are_typeset_well_formed(written):
    assert parse(show_statements(written)) == tuple(written)
    for each in written:
        latex = "".join(LATEX.halves(each)).replace(r"\{", "").replace(r"\}", "")
        assert latex.count("{") == latex.count("}")
        markup = "".join(filter(str.isprintable, "".join(MATHML.pieces(each))))
        ElementTree.fromstring(f"<math>{markup}</math>")


_SIGNS = "+= -> : , ; == < ( ) ~ = 1 k ' * normal(1,k)"
PIECES = [*WORDS, *COLUMNS, *_SIGNS.split(), '"', '"M"']


@given(st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join))
def test_any_text_gives_a_system_or_a_refusal(text):
    with contextlib.suppress(NullclineError):
        assert "x" in system("x' = -k*x\n" + text).states


@pytest.mark.parametrize("word", WORDS)
def test_the_new_words_are_still_names(word):
    found = system(f"x' = {word} - {word}*x + ({word}); 0 < {word} <= 2; {word} ≥ 1; {word} ~ 1.5")
    assert (found.bounds, found.guesses) == ({word: (1, 2)}, {word: 1.5})
    assert evaluate(found.definitions["x'"], {word: 3.0, "x": 5.0}) == -9
    found = system(f"x' = -{word}; {word}' = {word} -1; {word}(start) = 1")
    assert found.states == ("x", word) and len(found.starts) == 1
    assert system(f"x' = {word}; {word} = 2").parameters == ()


@pytest.mark.parametrize(
    "text, value",
    [
        ("1 < 2 <= 2", 1),
        ("3 > 2 > 2", 0),
        ("1 + 1 == 2", 1),
        ("1 or 1 and 0", 1),
        ("not 1 > 2 and 5", 1),
        ("2*(1 ≠ 2) + (1 ≥ 2)", 2),
        ("if(0, 1/0, if(-2, 7, 8))", 7),
    ],
)
def test_conditions(text, value):
    assert evaluate(parse(f"y = {text}")[0].value, {}) == value


def test_reactions_add_to_stated_rates_and_keep_the_order_of_the_text():
    found = system(
        "z' = 1; S + 2 y → x : y; w' = 0; x' = 10; S = 3; x + y -> 3*y : 5; x -> ∅ : 100"
    )
    assert found.states == ("z", "y", "x", "w")
    assert Equations.of(found, np.zeros(0)).rates(0, np.full(4, 2.0), []).tolist() == [1, 6, -93, 0]


def test_an_event_goes_on_after_a_colon_or_a_comma():
    assert parse("when v > 1:\n  v = 0,\n  u += 1\nk = 1") == parse("when v>1: v=0, u+=1; k=1")


@pytest.mark.parametrize(
    "text",
    [
        "b = if(t < T, b0, b0*exp(-k*(t - T))); y' = b*(1 < t < 2 or not u == 1)",
        "x += f*AMT; x += AMT at rate RATE; x -= f*AMT over D after Tlag",
        "at 0, 12, T: x += 100; y' = 0; when x > 30: x = c, y += d",
        "A + 2*B -> x : k*A*B^2; -> A : 1; B -> : B",
        'k ~ lognormal(a*(SEX != "M"), s) by ID; V ~ normal(b, s) by ID; correlated k, V; x(0) = V',
        "y' = u - y; x(start) = steady(); y(0) = steady(u = -k)",
    ],
)
def test_the_text_of_a_fit_means_the_same(text):
    first = system("x' = -k*x; " + text)
    model = Equations.of(first, np.linspace(0.2, 0.7, len(first.parameters)))
    again = Equations.of(system(model.text()), np.zeros(0))
    assert again.system.parameters == () and again.system.events == first.events
    at = 1.5, np.ones(len(first.states)), np.ones(len(first.inputs))
    assert again.rates(*at) == pytest.approx(model.rates(*at))


@pytest.mark.parametrize(
    "text, words",
    [
        ("y' = if(t = 2, 1, 0)", "write =="),
        ("y' = (t > 1 && t < 2)", "write and"),
        ("y' = (t > 1 || t < 2)", "write or"),
        ("y' = (t => 1)", "write >="),
        ("y' = (SEX == 'M')", "double quotes"),
        ("y' = (SEX == M)", 'SEX == "M"'),
        ("y' = if t > 1 then 1 else 0", r"if\(t > 2, a, b\)"),
        ("y' = k*not(t > 1)", "in brackets"),
        ("y' = steady()", r"x\(start\) = steady"),
        ("x = x + AMT", r"x \+= AMT"),
        ("x(0) += 1", "at 0:"),
        ("x += 100", "neither a column nor a time"),
        ("x += AMT rate RATE", "at rate R"),
        ("x += 1 when t > 2", "condition first"),
        ("at t = 12: x += 1", "list the times"),
        ("at 1: x += dW", "not in an event"),
        ("when x > 1 x = 0", "when v > 30:"),
        ("when (x > 1) x = 0", "when v > 30:"),
        ("when x = 1: x = 0", "takes a comparison"),
        ("when X > 1: x = 0", "never changes.*Did you mean 'x'"),
        ("x <-> y : k*x", "each direction"),
        ("x => y : k*x", "-> C"),
        ("x -> y", "rate here"),
        ("k ~ lognormal(a, s)", "add by"),
        ("k ~ lognormal(a) by ID", r"lognormal\(median, sd\)"),
        ("correlated(k, V)", "correlated CL, V"),
        ("y' = `a && b` +  # c || d", "expected a name"),
    ],
)
def test_a_slip_is_given_its_remedy(text, words):
    with pytest.raises(NullclineError, match=f"Line 2 .*{words}"):
        system("x' = -k*x\n" + text)


def test_a_field_takes_comparisons_and_no_events():
    text = "u_t = if(x > 0, 1, 2)*u_xx; u(0, x) = (x < 0)"
    assert parse_field(show_statements(parse_field(text))) == parse_field(text)
    residual = resolve_field(text, ("t", "x"), []).conditions[0].residual
    assert evaluate(residual, {"u@0": 5.0, "x": np.array([-1, 1])}).tolist() == [4, 5]
    for wrong, words in [
        ("at 1: u += 1", "not for fields"),
        ('k = (S == "a")', "no columns"),
        ("u(t, 0) = (t > T)", "T cannot be fitted"),
    ]:
        with pytest.raises(NullclineError, match=words):
            resolve_field(f"{text}; {wrong}", ("t", "x"), [])


def test_with_driving_noise_the_place_of_a_switch_is_not_fitted():
    table = pd.DataFrame({"t": np.arange(30), "x": np.cos(np.arange(30))})
    with pytest.raises(NullclineError, match="With dW, T cannot be fitted"):
        fit(table, "x' = on - k*x*(k > 0) + s*dW; on = t > T")


def test_many_switches_on_states_are_crossed_without_sliding():
    found = system("x' = 1" + "".join(f" + (x > {at})" for at in range(100)))
    assert len(found.state_levels) == 100 and not found.sliding_levels
