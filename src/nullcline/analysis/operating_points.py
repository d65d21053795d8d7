"""The state about which a model is linearised."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nullcline.analysis.flow import Flow
from nullcline.analysis.rest import NOT_ISOLATED, find_equilibria, kinds_at, rates_jump
from nullcline.backends.affine import is_affine
from nullcline.errors import NullclineError
from nullcline.shapes import Bool, PerState, PointStates

# The columns that a row of the table of equilibria has besides the states.
_BESIDES = ("kind", "eigenvalues", "supported")
# Equilibria that a refusal lists.
_MOST_LISTED = 8
# How much more the rates of the given states weigh than the others, when the rest are found.
_PRIORITY = 1e4
_NEWTON_STEPS = 40


def is_linear(flow: Flow) -> bool:
    """Whether the model is affine over the box, and over the range of its inputs."""
    domain, held = flow.model.domain, flow.system.held
    spread = (domain.high - domain.low)[flow.size :] / 2 if domain else np.abs(held) + 1
    middle, half = np.r_[flow.middle, held], np.r_[flow.half, spread]
    return is_affine(flow.model, middle - half, middle + half)


def only_equilibrium(flow: Flow) -> PerState:
    """As a scaled point. If there are several or none, the refusal lists the choices."""
    points = find_equilibria(flow)
    kinds, smooth = kinds_at(flow, points), ~on_a_switch(flow, points)
    slopes = flow.linearize(points)[1]
    # Along a free integrator, every state of rest has the same linear model.
    is_line = {*kinds} == {NOT_ISOLATED} and np.allclose(slopes, slopes[0], 1e-6, 1e-9)
    if smooth.all() and (len(points) == 1 or is_line):
        return points[len(points) // 2]
    under = f" at {described(flow.model.inputs, flow.system.held)}" if flow.model.inputs else ""
    if not smooth.any():
        why = "rests only where its rates jump" if len(points) else "has no equilibrium"
        raise NullclineError(
            f"The model is not linear, and{under} it {why}. Give the state in at, such as "
            f"{described(flow.model.states, flow.unscaled(usual_point(flow)))}; or other inputs."
        )
    choices = [
        f"{described(flow.model.states, state)} ({kind})"
        for state, kind in zip(flow.unscaled(points), kinds, strict=True)
    ]
    raise NullclineError(
        f"The model is not linear, and{under} it has {len(points)} equilibria. Give one in at: "
        f"{'; '.join(choices[:_MOST_LISTED])}."
    )


def usual_point(flow: Flow) -> PerState:
    """The stable equilibrium within the data that is nearest their middle; for want of one, such a
    state that the data passed."""
    points = find_equilibria(flow)
    is_stable = np.array([kind.startswith("stable") for kind in kinds_at(flow, points)], bool)
    points = points[is_stable & flow.supported(points)]
    points = points if len(points) else flow.typical(256)
    return points[np.argmin(np.linalg.norm(points, axis=1))]


def given_point(flow: Flow, at: Any) -> PerState:
    """The scaled state. What `at` leaves out is chosen to hold the rest still, and then itself."""
    if not isinstance(at, Mapping | pd.Series):
        raise NullclineError(
            f"at must map states to values, as in {{{flow.model.states[0]!r}: 0}}, or be a row of "
            "nc.equilibria."
        )
    named = {name: value for name, value in at.items() if name not in map(flow.own, _BESIDES)}
    z = flow.scaled(named, np.zeros(flow.size))
    left_out = np.array([name not in named for name in flow.model.states])
    weights = np.where(left_out, 1.0, _PRIORITY)
    for _ in range(_NEWTON_STEPS if left_out.any() else 0):
        rates, slopes = (np.nan_to_num(each[0]) for each in flow.linearize(z[None]))
        step = np.linalg.lstsq(weights[:, None] * slopes[:, left_out], weights * rates)[0]
        z[left_out] -= step / max(2 * np.abs(step).max(), 1)
    if on_a_switch(flow, z[None])[0]:
        raise NullclineError(
            f"The rates jump at {described(flow.model.states, flow.unscaled(z))}, so there is no "
            "linear model. Give a state to one side, as where a body with dry friction moves."
        )
    return z


def on_a_switch(flow: Flow, points: PointStates) -> Bool[np.ndarray, " points"]:
    """Whether the rates jump at each point."""
    return rates_jump(flow, points, 0.0) if flow.may_stick else np.zeros(len(points), bool)


def described(names: tuple[str, ...], values: np.ndarray) -> str:
    """As in "x = 1, v = 0"."""
    # What is left of a zero after scaling is rounding.
    values = np.where(np.abs(values) < 1e-12 * np.abs(values).max(initial=0), 0, values)
    return ", ".join(f"{name} = {value:.6g}" for name, value in zip(names, values, strict=True))
