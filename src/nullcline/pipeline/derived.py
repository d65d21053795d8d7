"""The definitions that depend on parameters alone, with their intervals."""

from collections.abc import Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from nullcline.inference.transformed import Ellipsoid, Points
from nullcline.language.evaluation import labels_used, value_of
from nullcline.language.levels import own_name
from nullcline.language.tree import INCREASE, NET, Expression, Name, calls
from nullcline.models.base import Model
from nullcline.models.parameters import Interval
from nullcline.pipeline.record import Fitted
from nullcline.shapes import Float

Definitions: TypeAlias = dict[str, Expression]


def derived_intervals(fitted: Fitted) -> tuple[Interval, ...]:
    """In the order of the equations."""
    places = {Name(name).label: at for at, name in enumerate(fitted.model.parameter_names)}
    found = []
    for title, name, definitions in _candidates(fitted.model):
        used = labels_used(name, definitions)
        parts = [definitions[label] for label in used if label in definitions]
        free = sorted(used.difference(definitions))
        is_special = calls(NET, *parts) or calls(INCREASE, *parts)
        if is_special or not free or not all(label in places for label in free):
            continue
        function = partial(_values, name, definitions, free)
        with np.errstate(all="ignore"):
            ellipsoid = _ellipsoid(fitted, [places[label] for label in free])
            value = float(function(ellipsoid.centre[None])[0])
            found.append(Interval(title, value, *ellipsoid.interval(function)))
    return tuple(found)


def _candidates(model: Model) -> Iterator[tuple[str, Name, Definitions]]:
    """Each defined name with its title. One that holds parameters which are `by` a column comes
    once for each label, under the definitions that hold there."""
    (named, definitions), system = model.named_definitions, model.ode_system
    grouped, levels = (system.grouped, dict(system.levels)) if system else ((), {})
    for name in named:
        used = labels_used(name, definitions)
        own = [each for each in grouped if each.target.label in used]
        columns = {each.column.name for each in own}
        if len(columns) != 1 or not columns.issubset(levels):
            yield name.name, name, definitions
            continue
        for label in levels[columns.pop()]:
            chosen = {each.target.label: Name(own_name(each.target.name, label)) for each in own}
            yield own_name(name.name, label), name, definitions | chosen


def _ellipsoid(fitted: Fitted, places: list[int]) -> Ellipsoid:
    intervals, uncertainty = [fitted.parameters[at] for at in places], fitted.uncertainty
    centre, *ends = np.array([(each.value, each.low, each.high) for each in intervals]).T
    factor = uncertainty.quantile * np.nan_to_num(uncertainty.covariance_factor[places])
    return Ellipsoid.of(centre, factor, np.array(ends), np.array(fitted.model.bounds)[:, places])


def _values(
    name: Name, definitions: Definitions, labels: list[str], points: Points
) -> Float[np.ndarray, " points"]:
    return np.asarray(value_of(name, definitions, dict(zip(labels, points.T, strict=True))), float)
