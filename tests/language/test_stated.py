import re

import numpy as np
import pandas as pd
import pytest

import nullcline as nc
from nullcline.families.typed import Typed
from nullcline.language.magnitudes import Magnitudes
from nullcline.language.ode_parser import parse
from nullcline.language.printer import show_statements
from nullcline.language.resolver import rebuild, resolve
from nullcline.language.stated import Prior
from nullcline.language.typesetting import LATEX, MATHML
from nullcline.spec.options import Options

DECAY = "x' = -k*x; "


def system(text, columns=("y", "y_sd", "n", "u")):
    return resolve(text, columns, lambda name: name.name if name.name in columns else None)


def table(**columns):
    rows = {"t": range(8), "y": [9, 7, 6, 4, 4, 3, 1, 2], "y_sd": 0.5, "n": 10}
    frame = pd.DataFrame(rows).astype(float)
    for name, value in columns.items():
        frame.loc[3, name] = value
    return frame


def read(text, frame, **options):
    return Typed(DECAY + text).read(frame, Options(**options))


def test_a_distribution_prints_as_it_parses():
    text = "y ~ student(increase(x)/2, a + b*x, 4)\nk ~ lognormal(0.5, 0.3)\nk ~ 1"
    assert show_statements(parse(text)) == text
    assert r"\sim \mathrm{lognormal}" in "".join(LATEX.pieces(parse(text)[1]))
    assert "<mo>∼</mo>" in "".join(MATHML.pieces(parse(text)[1]))


def test_the_new_words_are_still_names():
    found = system("y' = -normal*y + increase - poisson; normal ~ 2; increase ~ normal(0, 1)")
    assert found.parameters == ("normal", "increase", "poisson")
    assert (found.guesses, list(found.priors), found.increases) == ({"normal": 2}, ["increase"], ())


def test_a_column_on_the_left_is_measured_and_a_parameter_has_a_prior():
    found = system(DECAY + "y ~ normal(x, s); w = 2*pi; k ~ normal(w, 1); s ~ lognormal(1, 2)")
    assert (found.outputs, found.measured_states) == (("y",), (0,))
    assert found.priors == {"k": Prior("normal", (2 * np.pi, 1)), "s": Prior("lognormal", (1, 2))}
    assert found.first_values == {"k": 2 * np.pi, "s": 1}
    assert (found.noise_parameters, found.bounds["s"]) == (("s",), (0, np.inf))


@pytest.mark.parametrize("text", ["y' = -k*y; y ~ poisson(y)", DECAY + "y = x; y ~ poisson(y)"])
def test_the_column_may_be_a_state_or_a_definition(text):
    found = system(text)
    assert (found.outputs, found.inputs, found.measured_states) == (("y",), (), (0,))
    assert list(found.measurements) == ["y"]


def test_columns_that_only_describe_the_scatter_come_last_and_stay_so_in_a_model_file():
    found = system("y ~ normal(g*x, g*y_sd); x' = u - k*x")
    assert (found.inputs, found.driving_inputs) == (("u", "y_sd"), ("u",))
    assert found.noise_parameters == ()
    again = rebuild(found.text, dict(found.observed), found.inputs)
    assert again == found
    assert (again.descriptors, again.measurements) == (found.descriptors, found.measurements)
    assert system(DECAY + "y ~ binomial(n, x)").descriptors == ("n",)
    assert system("x' = -n*x; y ~ binomial(n, x)").descriptors == ()


def test_the_columns_that_need_the_row_before():
    found = system(DECAY + "m = increase(x); y ~ normal(x, m); n = 2*m; u = x")
    assert (found.differenced, found.measured_states) == (("y", "n"), (0, None, 0))


def test_a_total_that_nothing_else_uses_starts_at_zero():
    found = system(
        DECAY + "C' = x; D' = x; D(start) = 3; y = increase(C) + increase(D) - increase(x)"
    )
    assert [(each.target.name, each.value.value) for each in found.starts] == [("D", 3), ("C", 0)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y ~ poison(x)", "Did you mean 'poisson'"),
        ("y ~ normal(x)", "write it as normal(mean, sd)"),
        ("y ~ poisson", "write it as poisson(mean)"),
        ("y = normal(x, 1)", "stands alone after ~"),
        ("yy ~ poisson(x)", "'yy' is not a column or a parameter"),
        ("y ~ poisson(x); y ~ normal(x, 1)", "y already has a distribution"),
        ("y ~ normal(y, 1)", "'y' is used as an input"),
        ("y ~ normal(x, -1)", "the sd of normal must be positive, not -1"),
        ("y ~ binomial(2.5, x)", "the n of binomial must be a whole number"),
        ("y ~ binomial(x, 2)", "the p of binomial must be between 0 and 1"),
        ("y = x; k ~ poisson(2)", "a prior cannot be poisson"),
        ("y = x; k ~ normal(m, 1)", "the arguments of a prior must be numbers"),
        ("y = x; k ~ lognormal(0, 1)", "the median of lognormal must be positive"),
        ("y ~ normal(x, s); s < -1", "leave no room"),
        ("y = increase(x, 2)", "increase takes one argument"),
        ("y = increase(increase(x))", "inside another"),
        ("y = x; m = increase(x); z' = m", "not in a rate or a start"),
        ("y = x; x(0) = increase(u)", "not in a rate or a start"),
        ("y ~ poisson(x); z' = s*dW", "with dW, a column can be stated only as normal"),
        ("y ~ normal(x, y_sd); z' = s*dW", "with a number for its sd"),
        ("y = increase(x); z' = s*dW", "increase(...) is for equations without dW"),
    ],
)
def test_a_mistake_is_pointed_at(text, words):
    with pytest.raises(nc.NullclineError, match=f"Line 1 of the equations: .*{re.escape(words)}"):
        system(DECAY + text)


@pytest.mark.parametrize(
    ("text", "cell", "words"),
    [
        ("y ~ poisson(x)", {"y": -1}, "'y': -1 is negative"),
        ("y ~ negbin(x, r)", {"y": 2.5}, "'y': 2.5 is not whole"),
        ("y ~ binomial(n, x)", {"y": 11}, "'y': 11 is more than binomial's n"),
        ("y ~ binomial(10, x)", {"y": 11}, "'y': 11 is more than binomial's n"),
        ("y ~ binomial(n, x)", {"n": 9.5}, "'n': the n of 'y' must be a whole number"),
        ("y ~ lognormal(x, s)", {"y": 0}, "'y': 0 is not positive"),
        ("y ~ normal(x, y_sd)", {"y_sd": 0}, "'y_sd': the sd of 'y' must be positive"),
        ("y ~ normal(x, c*y_sd)", {"y_sd": -1}, "'y_sd': the sd of 'y' must be positive"),
        ("y ~ laplace(x, x*y_sd)", {"y_sd": 0}, "'y_sd': the scale of 'y' must be positive"),
        ("y ~ normal(x, y_sd)", {"y_sd": np.nan}, "'y_sd': the cell is blank"),
    ],
)
def test_a_cell_is_refused_with_its_line(text, cell, words, tmp_path):
    table(**cell).iloc[[7, 0, 1, 2, 3, 6, 5, 4]].to_csv(path := tmp_path / "cells.csv", index=False)
    with pytest.raises(nc.NullclineError, match=f"cells.csv, line 6, column {re.escape(words)}"):
        read(text, path)


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("y ~ normal(x, y_sd)", {"y": np.nan, "y_sd": np.nan}),
        ("y ~ normal(x, y_sd)", {"y": np.nan, "y_sd": 0}),
        ("y ~ normal(x, sqrt(y_sd^2 + s^2))", {"y_sd": 0}),
    ],
)
def test_an_error_bar_that_does_no_harm_is_taken(text, cell):
    assert read(text, table(**cell)).data.roles.defaults == (("y_sd", 0.5),)


def test_shared_noise_is_refused_beside_a_stated_column():
    with pytest.raises(nc.NullclineError, match="The noise shared cannot include"):
        read("y ~ poisson(x)", table(), noise="shared")


@pytest.mark.parametrize("name", ["y_sd", "Y err", "sigma_y", "SD", "y (se)"])
def test_error_bars_that_are_not_used_are_pointed_out(name):
    frame = table().rename(columns={"y_sd": name})
    (note,) = [each for each in read("y = x", frame).reading if "is not used" in each]
    assert repr(name) in note


def test_other_columns_are_not():
    assert "is not used" not in " ".join(read("y ~ normal(x, y_sd)", table()).reading)


def test_the_first_cell_of_an_increase_is_not_used_and_that_is_stated():
    runs = pd.concat([table().assign(run=1), table(y=5).assign(run=2)])
    request = read("y ~ poisson(-increase(x)); n = x", runs)
    assert np.argwhere(~request.data.seen).tolist() == [[0, 0], [8, 0]]
    assert "its cell of 'y' is not used" in " ".join(request.reading)


def test_the_columns_that_are_not_screened():
    family = read("y ~ poisson(x); n = min(x, 10); y_sd ~ normal(x, 1)", table()).family
    assert (family.stated_columns, family.plain_columns) == (("y", "y_sd"), ("y", "n"))


def test_a_reservoir_that_hardly_moves_does_not_spoil_the_first_sizes():
    rates = "S' = -b*S*I/1e6; I' = b*S*I/1e6 - g*I; C' = g*I; S(0) = 1e6; I(0) = 5"
    found = system(f"{rates}; y ~ poisson(increase(C))")
    sizes = Magnitudes(found, {found.observed[0][1].label: 2.0}, {}, 1.0).solve(5.0, {})
    assert np.abs(np.log([sizes[name] for name in "bgI"]) - np.log([0.2, 0.2, 7])).max() < 1
