"""Analysis and generated tables of equations with switches, events and populations."""

import numpy as np
import pytest
from samples import run

import nullcline as nc
from nullcline.language.resolver import resolve
from nullcline.models.equations import Equations

PLANE = {"x": (-2, 2), "v": (-2, 2)}
FRICTION = "x' = v; v' = -x - 0.2*sign(v)"
# Each half turn is a damped swing about ±1, so amplitudes follow a → q·(a + 1) + 1.
RELAY, Q = "x' = v; v' = -x - 0.4*v + sign(v)", np.exp(-0.2 * np.pi / np.sqrt(0.96))
SPIKING = "x' = 1 - x + v; v' = -v; when x > 1.5: x = 0"
quietly = pytest.mark.filterwarnings("ignore:This is the flow between", "ignore:A state may also")


def model_of(text, *columns):
    system = resolve(text, ["x", *columns], lambda name: "x" if name.label == "x" else None)
    return Equations.of(system, np.ones(len(system.parameters)))


@pytest.mark.parametrize("event", ["x += AMT", "at 1, 2: x += 5", "when x > 1.5: x = 0"])
def test_equilibria_are_those_between_events_and_say_so(event):
    with pytest.warns(nc.NullclineWarning, match="between doses and other events"):
        found = nc.equilibria(model_of(f"x' = 1 - x; {event}", "AMT"), box={"x": (0, 2)})
    assert found.x.tolist() == pytest.approx([1]) and found.kind.tolist() == ["stable node"]


@quietly
@pytest.mark.parametrize(
    "analysis", ["limit_cycles", "lyapunov_exponents", "basins", "separatrices", "poincare_section"]
)
def test_what_needs_runs_is_refused_with_a_when(analysis):
    with pytest.raises(nc.NullclineError, match="not found for equations with a when"):
        getattr(nc, analysis)(SPIKING, box=PLANE)


@quietly
def test_the_rest_is_still_given_with_a_when():
    labels = nc.plot.phase_portrait(SPIKING, box=PLANE).get_legend_handles_labels()[1]
    assert "stable node" in labels
    with pytest.warns(nc.NullclineWarning, match="Oscillations are left out"):
        found = nc.bifurcations(
            model_of("x' = a - x; when x > 3: x = 0"), "a", 0, 1, box={"x": (0, 2)}
        )
    np.testing.assert_allclose(found.x, found.a, atol=1e-9)
    text = run("analyze", SPIKING, "--box", "x=-2:2,v=-2:2").stdout
    assert "stable node" in text and "Limit cycles are not found" in text and "between" in text


def test_a_relay_cycle_has_the_multiplier_and_exponents_of_its_closed_form():
    box = {"x": (-4, 4), "v": (-4, 4)}
    (cycle,) = nc.limit_cycles(RELAY, box=box).itertuples()
    assert cycle.period == pytest.approx(2 * np.pi / np.sqrt(0.96), rel=1e-6)
    assert (cycle.x, cycle.multiplier) == pytest.approx(((1 + Q) / (1 - Q), Q**2), rel=1e-4)
    found = nc.lyapunov_exponents(RELAY, {"x": 3, "v": 0.1}, duration=500, box=box)
    np.testing.assert_allclose(found, [0, -0.2], atol=0.01)


def test_friction_is_no_centre_and_its_runs_do_not_escape():
    found = nc.equilibria(FRICTION, box=PLANE)
    assert list(found.kind) == ["stuck", "stuck"]
    np.testing.assert_allclose(found[["x", "v"]], [[-0.2, 0], [0.2, 0]], atol=1e-5)
    assert nc.limit_cycles(FRICTION, box=PLANE).empty
    assert set(nc.basins(FRICTION, box=PLANE, points=6).attractor) == {"stuck"}
    along, across = nc.lyapunov_exponents(FRICTION, {"x": 1, "v": 0}, duration=200)
    assert along == pytest.approx(0) and across < -20


def test_each_range_in_which_a_pendulum_sticks_is_given_by_its_ends():
    found = nc.equilibria("x' = v; v' = -sin(x) - 0.3*sign(v)", box={"x": (-2, 8), "v": (-2, 2)})
    ends = found.x[found.kind == "stuck"].to_numpy()
    for wanted in np.add.outer([0, 2 * np.pi], np.arcsin([-0.3, 0.3])).flat:
        assert np.abs(ends - wanted).min() < 1e-4
    assert np.all(np.abs(np.sin(ends)) < 0.3 + 1e-4)


def test_a_relay_sticks_at_one_point_and_a_smooth_rest_does_not():
    found = nc.equilibria("x' = 0.5 - sign(x - 1)", box={"x": (-2, 2)})
    assert list(found.kind) == ["stuck"] and found.x[0] == pytest.approx(1)
    found = nc.equilibria("x' = 2 - x + sign(x)", box={"x": (-1, 4)})
    assert list(found.kind) == ["stable node"]


def test_texts_and_the_typical_subject():
    text = 'x\' = a + (S == "m") + 2*(S == "n") - x; a ~ normal(mu, sd) by ID'
    model, box = model_of(text, "S", "ID"), {"x": (0, 5)}
    cases = [None, {"S": "n"}, {"S": "other"}, {'S == "n"': 1}, {'S == "m"': 0}]
    found = [nc.equilibria(model, inputs=each, box=box).x[0] for each in cases]
    assert found == pytest.approx([2, 3, 1, 3, 3])


@pytest.mark.parametrize(
    "text, wanted",
    [
        ("x' = 0; x(0) = 1; at 0, 2.5: x += d; d = 2", [3, 3, 3, 5, 5]),
        ("x' = 0; x(0) = 0; at 1: x += 4 over 2", [0, 0, 2, 4, 4]),
        ("x' = 1; x(0) = 0; when x > 2.5: x = 0", [0, 1, 2, 0.5, 1.5]),
        ("x' = -sign(x); x(0) = 1.5", [1.5, 0.5, 0, 0, 0]),
        ("x' = 2 - x; x(0) = steady(); at 4: x += 1", [2, 2, 2, 2, 3]),
        ("x -> : flux; flux = x/2; x(0) = 1", np.exp(-np.arange(5) / 2)),
    ],
)
def test_generate_honours_events_switches_and_reactions(text, wanted):
    found = nc.generate(text, runs=2, samples=5, step=1)
    assert list(found) == ["run", "t", "x"]
    np.testing.assert_allclose(found.x, np.tile(wanted, 2), atol=1e-8)


def test_reactions_alone_are_equations():
    found = nc.generate("A -> B : A", runs=1, samples=2, step=1, start={"A": 1, "B": 0})
    assert found.B[1] == pytest.approx(1 - np.exp(-1))


def test_generate_draws_each_subject():
    text = "x' = b; x(0) = a; at 0.5: x += b; a ~ lognormal(2, 0.3) by ID; b ~ normal(1, 2) by ID"
    text += "; correlated a, b; `corr(a, b)` = 0.6"
    found = nc.generate(text, runs=2000, samples=2, step=1).pivot(index="ID", columns="t").x
    a, b = np.log(found[0]), (found[1] - found[0]) / 2
    moments = [a.mean(), a.std(), b.mean(), b.std(), np.corrcoef(a, b)[0, 1]]
    assert moments == pytest.approx([np.log(2), 0.3, 1, 2, 0.6], rel=0.1)


@pytest.mark.parametrize(
    "text, words",
    [
        ("x' = -x; x += AMT", "State the times"),
        ("x' = k; k by run", "draw it"),
        ('x\' = (S == "a")', "no table here"),
        ("x'' = -9.8; x'(0) = 0; when x < 0: x' = -x'/4", "never end"),
    ],
)
def test_generate_refuses(text, words):
    with pytest.raises(nc.NullclineError, match=words):
        nc.generate(text, start={"x": 1}, parameters={"k": 1} if "k" in text else {})
