"""Earlier values in the equation language."""

import math

import numpy as np
import pytest

from nullcline.errors import NullclineError
from nullcline.language.ode_parser import parse
from nullcline.language.printer import show, show_statements
from nullcline.language.resolver import resolve
from nullcline.language.typesetting import LATEX, MATHML
from nullcline.models.equations import Equations


def resolved(text, time=None):
    columns = ["x", "y", "u", "w", "run", "AMT"]
    return resolve(text, columns, lambda name: name.label if name.label == "x" else None, time)


def delays(text, time=None):
    return [(each.source.label, show(each.length)) for each in resolved(text, time).delays]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x' = u(t - d) - x(t - 2)", [("u", "d"), ("x", "2")]),
        ("x' = x(t - 1)*u(t - L/v) + u(t-L/v)", [("u", "L/v"), ("x", "1")]),
        ("x' = u(t - a - b + 1)", [("u", "a + b - 1")]),
        ("x'' = -x'(t - d) - x(t)", [("x'", "d")]),
        ("x' = v(t - a); v = k*u(t - b)*x", [("u", "b"), ("u", "a + b"), ("x", "a")]),
        ("x' = v(t - a); v = if(t > 2, 1, 0)", []),
    ],
)
def test_each_earlier_value_is_found_once(text, expected):
    assert delays(text) == expected


def test_time_may_have_the_name_of_its_column():
    assert delays("x' = u(hours - 2)", "hours") == [("u", "2")]


def test_a_delayed_formula_of_time_is_shifted():
    model = Equations.of(resolved("x' = v(t - 3); v = t^2"), np.zeros(0))
    assert model.rates(5.0, np.zeros(1), np.zeros(0)) == pytest.approx([4.0])


@pytest.mark.parametrize(
    ("delay", "low"), [("d", 0), ("2*d", 0), ("L; L = d/60", 0), ("exp(d)", -math.inf)]
)
def test_a_parameter_that_would_make_its_delay_negative_is_bounded(delay, low):
    length, _, rest = delay.partition(";")
    assert resolved(f"x' = u(t - {length});{rest}").bounds["d"] == (low, math.inf)


def test_a_delay_is_printed_typeset_and_stored_as_it_was_written():
    text = "x' = K*u(t - theta) - x(t - 2*tau)"
    assert show_statements(parse(text)) == text
    assert r"u\left(t - {\theta}\right)" in "".join(LATEX.pieces(parse(text)[0]))
    assert "θ" in "".join(MATHML.pieces(parse(text)[0]))
    model = Equations.of(resolved(text), np.array([1.0, 2.0, 3.0]))
    again = Equations.restore(*model.describe())
    assert again.text() == model.text()
    assert sorted(again.delays()) == sorted(model.delays())
    assert (again.delayed_inputs, again.delayed_states) == ((0,), (0,))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x' = u(t + 1)", "cannot be negative"),
        ("x' = u(t + d)", "cannot be negative"),
        ("x' = u(t - d); d = -2", "cannot be negative"),
        ("x' = u(t - 1 + 2)", "cannot be negative"),
        ("x' = u(t - 1/0)", "not a finite number"),
        ("x' = u(t - d); d < -1", "no room"),
        ("x' = u(t - k*x)", "depends on the state x"),
        ("x' = u(t - d); d = t/2", "depends on the time t"),
        ("x' = u(t - 1/w)", "depends on the column w"),
        ("x' = u(t - d); d by run", "a value by label"),
        ("x' = u(t - net(1))", "depends on a net"),
        ("x' = k(t - 1)", "a product needs"),
        ("x' = k(t - 1); k = 2", "a product needs"),
        ("x' = u(x - 1)", "a product needs"),
        ("x' = sinn(t - 1)", "Did you mean"),
        ("x' = heaviside(t - 1)", "a step as"),
        ("x' = -x; z' = x'(t - 1)", "the rate x' cannot be delayed"),
        ("x' = v; v = v(t - 1) + u", "through itself"),
        ("x' = u(t - 1) + s*dW", "without dW"),
        ("x' = -k*u(t - 1); k ~ normal(m, s) by run", "a population cannot have a delay"),
        ("x' = -x; at 2: x += u(t - 1)", "cannot use a delayed value"),
        ("x' = -x(t - 1); x += AMT", "no state is delayed"),
        ("x' = -x(t - 1) - sign(x)", "jump with a present state"),
        ("x' = -x; y = x(t - 1)", "cannot measure a delayed state"),
    ],
)
def test_what_cannot_be_solved_is_refused_by_name(text, message):
    with pytest.raises(NullclineError, match=message):
        resolved(text)
