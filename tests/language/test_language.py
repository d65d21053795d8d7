import contextlib
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nullcline import NullclineError
from nullcline.language.evaluation import evaluate
from nullcline.language.magnitudes import Magnitudes
from nullcline.language.ode_parser import parse
from nullcline.language.printer import show, show_statements, with_values
from nullcline.language.resolver import resolve
from nullcline.language.tree import FUNCTIONS, Apply, Bound, Equation, Guess, Name, Number, Start


def system(text, *columns):
    return resolve(text, columns, lambda name: name.label if name.label in columns else None)


numbers = st.floats(allow_nan=False, allow_infinity=False)
names = st.builds(
    Name, st.text(min_size=1, max_size=6) | st.sampled_from(["x", "sin", "e1"]), st.integers(0, 2)
)
OPERATIONS = {**FUNCTIONS, **dict.fromkeys("+-*/^", 2), "neg": 1, "net": 3}
expressions = st.recursive(
    names | st.builds(Number, numbers.map(abs)),
    lambda parts: st.sampled_from([*OPERATIONS, *"+-*/^" * 4, "neg", "neg"]).flatmap(
        lambda name: st.builds(Apply, st.just(name), st.tuples(*[parts] * OPERATIONS[name]))
    ),
    max_leaves=12,
)
statements = st.one_of(
    st.builds(Equation, names, expressions),
    st.builds(Start, names, st.none() | numbers, expressions),
    st.builds(Guess, names, numbers),
    st.builds(Bound, names, numbers, numbers | st.just(math.inf)),
    st.builds(Bound, names, st.just(-math.inf), numbers),
)
PIECES = [
    *"xyktu'=+-*/^(),;<>~`\n 1.",
    "x' = ",
    "sin(",
    "net(",
    "(start)",
    "1e999",
    "#",
    "0 < ",
]


@given(st.lists(statements, max_size=4))
def test_printing_then_parsing_gives_the_same_statements(written):
    assert parse(show_statements(written)) == tuple(written)


@given(
    st.text()
    | st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
    | st.lists(statements).map(show_statements)
)
def test_any_text_gives_a_system_or_a_refusal(text):
    for whole in (text, "x' = -k*x\n" + text):
        with contextlib.suppress(NullclineError):
            assert (
                "x" in system(whole, "x", "u").outputs + system(whole, "x", "u").inputs
                or "u" in whole
            )


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2**-1", 0.5),
        ("8/4/2", 1),
        ("1 - 2 - 3", -4),
        ("(-2)^3", -8),
        ("3 − 1×2", 1),
        ("max(1, min(5, 3)) + abs(-2)*sign(-7)", 1),
        ("(1 +\n 2)", 3),
        ("sqrt(-1e-9) + log10(100) + ln(exp(1))", 3),
    ],
)
def test_arithmetic(text, value):
    assert evaluate(parse(f"y = {text}")[0].value, {}) == pytest.approx(value)


def test_names_are_sorted_into_their_roles():
    found = system(
        "S' = -beta*S*I/N + lambda*u; I' = beta*S*I/N - gamma*I*sin(pi*t)  # comment\n"
        "N = 763; `in bed` = I; S(start) = E; 0 < gamma < 2; gamma ~ 0.5; x'' = -x'",
        *("in bed", "u", "unused"),
    )
    assert found.states == ("S", "I", "x", "x'")
    assert found.parameters == ("beta", "lambda", "gamma", "E")
    assert (found.outputs, found.inputs, found.measured_states) == (("in bed",), ("u",), (1,))
    assert (found.bounds["gamma"], found.guesses) == ((0, 2), {"gamma": 0.5})


@pytest.mark.parametrize(
    ("text", "words", "under"),
    [
        ("x' = -k*x +* 2", "expected a name", "* 2"),
        ("x' = 2 x", "write products with *", "x"),
        ("x' = sine(x)", "Did you mean 'sin'", "sine(x)"),
        ("x' = k*(x + 1", "never closed", "(x + 1"),
        ("x' = -rate*x; 0 < rtae", "Did you mean 'rate'", "rtae"),
        ("x' = -k*x; X(start) = 1", "Did you mean 'x'", "X(start) = 1"),
        ("x' = -k*x\ny = x''", "not a state", "x''"),
        ("x' = a; a = b; b = a", "through itself", "a = b; b = a"),
        ("x' = 1; x' = 2", "already has", "x' = 2"),
        ("x' = -k*x²", "x^2", "²"),
        ("x' = -0,5*x", "decimals with a point", ",5*x"),
        ("dx/dt = -k*x", "x' = ", "/dt = -k*x"),
        ("x' = -k*x; hieght = 2*x", "Did you mean 'height'", "hieght = 2*x"),
        ("heigth' = -k*heigth", "Did you mean 'height'", "heigth' = -k*heigth"),
        ("x' = -k*x; 0 < k < 1; k ~ 5", "outside the bounds", "k ~ 5"),
        ("x' = __import__('os')", "not a function", "__import__('os')"),
        ("x' = min(x)", "two arguments", "min(x)"),
    ],
)
def test_a_mistake_is_named_with_a_caret_under_it(text, words, under):
    with pytest.raises(NullclineError) as caught:
        system(text, "x", "height")
    message, line, caret = str(caught.value).splitlines()
    assert words in message
    assert line[caret.index("^") :] == under


@pytest.mark.parametrize(
    "text", ["(" * 5000 + "x", "x" + "+x" * 5000, "-" * 5000 + "x", "x" * 300_000], ids=len
)
def test_text_past_the_limits_is_refused(text):
    with pytest.raises(NullclineError, match=r"deep|limit"):
        parse("x' = " + text)


def test_values_print_with_their_signs_in_front():
    sum_ = parse("y = a*x + b*x^2/u + c + d*u")[0].value
    known = dict(zip(map(Name, "abcd"), [-2.0, -0.5, 3.0, -1.0], strict=True))
    assert show(with_values(sum_, known)) == "-2*x - 0.5*x^2/u + 3 - u"


def test_magnitudes_follow_the_units():
    sizes = Magnitudes(
        system("x' = -v*x/(K + x) + sin(w*t)*a", "x"), {"x": 1e-6, "t": 50}, {"x": 1e-6}
    ).solve(100, {})
    np.testing.assert_allclose([sizes[n] for n in "vKwa"], [1e-8, 1e-6, 0.02, 1e-8], rtol=1e-3)
