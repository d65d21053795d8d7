"""A model's rates and columns as functions of its states and inputs together."""

import numpy as np

from nullcline.backends.native.mapping import Evaluated, evaluate
from nullcline.backends.native.programs import Derivatives, Function, program_of
from nullcline.models.arrays import namespace
from nullcline.models.base import Model
from nullcline.shapes import Array, Bool, BoxPoints, Scalar

# Points that are tried, and the share of a function's range that rounding may leave over.
_PROBES, _ROUNDING = 256, 1e-9


def rates_and_columns(
    model: Model, points: BoxPoints, derivatives: Derivatives = "varied", time: float = 0.0
) -> Evaluated:
    """At each row of states and then inputs, with the Jacobian in both."""
    function = Function(_rates_and_columns, (points.shape[1:], ()))
    arguments = np.column_stack([points, np.full(len(points), time)])
    return evaluate(program_of(function, model, derivatives), arguments)


def _rates_and_columns(model: Model, both: Array, t: Scalar) -> Array:
    x, u = both[: len(model.states)], both[len(model.states) :]
    parts = [model.rates(t, x, u), model.observe(t, x, u)]
    return namespace(*parts).concatenate(parts)


def is_affine(model: Model, low: Array, high: Array) -> bool:
    """Whether the rates and the columns are linear, but for a constant, in the states and inputs
    throughout this box. Earlier values count as variables of their own."""
    if not model.symbolic or model.has_network or model.dynamics in ("chain", "field"):
        return False
    if model.delayed_states:
        return False
    sides = np.r_[: len(model.states), len(model.states) + seen_inputs(model)]
    shares = np.random.default_rng(0).random((_PROBES + 2 * len(sides), len(sides)))
    # At an irrational time, so that no periodic coefficient vanishes.
    found = rates_and_columns(
        model.undelayed, low[sides] + shares * (high - low)[sides], "none", np.euler_gamma
    ).values
    if not np.isfinite(found).all():
        return False
    centred, varied = shares - shares.mean(axis=0), found - found.mean(axis=0)
    left = varied - centred @ np.linalg.lstsq(centred, varied)[0]
    return bool(np.all(np.abs(left) <= _ROUNDING * np.abs(found).max(axis=0)))


def seen_inputs(model: Model) -> np.ndarray:
    """For each input of the `undelayed` model, the place of the input that it is a value of."""
    present = len(model.undelayed.inputs) - len(model.delayed_inputs)
    return np.array([*range(present), *model.delayed_inputs], dtype=int)


def unsupported(model: Model, points: BoxPoints) -> Bool[np.ndarray, " points"]:
    """Which states and inputs lie where the model extrapolates. By superposition, a linear model
    holds for any mix of values within their ranges. One that was learned with no inputs is not
    trusted so: a single orbit looks linear, though it may be a limit cycle."""
    domain = model.domain
    assert domain is not None
    outside = domain.outside(points)
    is_trusted = model.lists_values or model.inputs
    if outside.any() and is_trusted and is_affine(model, domain.low, domain.high):
        return np.any(domain.beyond_box(points), axis=1)
    return outside
