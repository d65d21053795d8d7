"""The definitions that depend on parameters alone, with their intervals."""

from functools import partial

import numpy as np

from nullcline.inference.transformed import Ellipsoid, Points
from nullcline.language.evaluation import labels_used, value_of
from nullcline.language.tree import INCREASE, NET, Expression, Name, calls
from nullcline.models.parameters import Interval
from nullcline.pipeline.record import Fitted
from nullcline.shapes import Float


def derived_intervals(fitted: Fitted) -> tuple[Interval, ...]:
    """In the order of the equations."""
    model, found = fitted.model, []
    named, definitions = model.named_definitions
    labels = [Name(name).label for name in model.parameter_names]
    for name in named:
        used = labels_used(name, definitions)
        parts = [definitions[label] for label in used if label in definitions]
        free = used.difference(definitions)
        if not free or not free.issubset(labels) or calls(NET, *parts) or calls(INCREASE, *parts):
            continue
        places = {label: at for at, label in enumerate(labels) if label in free}
        function = partial(_values, name, definitions, places)
        ellipsoid = _ellipsoid(fitted)
        with np.errstate(all="ignore"):
            value = float(function(ellipsoid.centre[None])[0])
            found.append(Interval(name.name, value, *ellipsoid.interval(function)))
    return tuple(found)


def _ellipsoid(fitted: Fitted) -> Ellipsoid:
    count, uncertainty = len(fitted.parameters), fitted.uncertainty
    centre, *ends = np.array([(each.value, each.low, each.high) for each in fitted.parameters]).T
    factor = uncertainty.quantile * np.nan_to_num(uncertainty.covariance_factor[:count])
    return Ellipsoid.of(centre, factor, np.array(ends), np.array(fitted.model.bounds)[:, :count])


def _values(
    name: Name, definitions: dict[str, Expression], places: dict[str, int], points: Points
) -> Float[np.ndarray, " points"]:
    given = {label: points[:, at] for label, at in places.items()}
    return np.asarray(value_of(name, definitions, given), dtype=float)
