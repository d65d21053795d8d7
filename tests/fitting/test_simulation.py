"""Choosing a solver, and where the data support a model."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import sample

import nullcline as nc


@pytest.fixture(scope="module")
def ring():
    """Data on one circle, which say nothing of its inside."""
    table = sample(lambda _, x: [x[1], -x[0]], [[1, 0]], np.arange(40) * 0.2, "xy")
    return nc.fit(table, "x' = a*y; y' = -a*x")


def error(fit, **solver):
    end = fit.simulate({"x": 1, "y": 0}, [0, 0.2], **solver).iloc[-1]
    angle = 0.2 * fit.parameters.value["a"]
    return np.hypot(end.x - np.cos(angle), end.y + np.sin(angle))


@pytest.mark.parametrize(("solver", "order"), [("euler", 1), ("rk4", 4), ("symplectic", 6)])
def test_fixed_solvers_have_their_order(ring, solver, order):
    coarse, fine = (error(ring, solver=solver, step=step) for step in (0.2, 0.1))
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.1)


@pytest.mark.parametrize("solver", ["adaptive", "stiff"])
def test_adaptive_solvers_meet_their_tolerance(ring, solver):
    assert error(ring, solver=solver) < 1e-8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "rk5"}, "rk4"),
        ({"step": 0.1}, "euler, rk4 and"),
        ({"solver": "rk4", "step": 1e-12}, "more than"),
    ],
)
def test_solver_refusals(ring, options, message):
    with pytest.raises(nc.NullclineError, match=message):
        error(ring, **options)


def test_a_hole_inside_the_box_is_outside_the_data(ring):
    learned = nc.fit(ring.record.shown.tables[0].frame, "sparse")
    points = pd.DataFrame({"x": [0.7, 0.1, 3], "y": [0.7, 0, 0]})
    assert ring.coverage(points).supported.tolist() == [True, False, False]
    assert ring.coverage().supported.mean() == pytest.approx(
        ring.to_dict()["coverage"]["share"], abs=0.05
    )
    with pytest.warns(nc.NullclineWarning, match="outside-data: .* no data near x = 0.1, y = 0"):
        learned.simulate({"x": 0.1, "y": 0}, [0, np.pi])
    # Equations that are typed as linear hold there too.
    assert ring.simulate({"x": 0.1, "y": 0}, [0, np.pi]).x[1] == pytest.approx(-0.1, abs=1e-4)


def test_the_picture_shows_the_hole(ring):
    ax = nc.plot.coverage(ring, ax=Figure().subplots())
    pixels = io.BytesIO()
    ax.figure.savefig(pixels, format="rgba")
    image = np.frombuffer(pixels.getvalue(), np.uint8).reshape(480, 640, 4)[::-1]
    hole, near = (
        image[*ax.transData.transform(at).astype(int)[::-1]] for at in ([0, 0], [0.85, 0])
    )
    assert hole.min() == 255 > near.min()
