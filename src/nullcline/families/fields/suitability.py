"""Whether equations and data allow the weak form."""

import numpy as np

from nullcline.data.dataset import Data
from nullcline.language.field_system import FieldSystem
from nullcline.shapes import Corner

# Along each coordinate: a fourth difference takes seven places, and the window a few more.
_LEAST_PLACES = 10
# Of a side: how far the box may reach past the data, as a periodic one does by a step.
_BEYOND = 0.05


def too_few_points(data: Data) -> str:
    """What the data would need for derivatives to be taken; empty if they have it."""
    roles, least = data.roles, _LEAST_PLACES ** data.inputs.shape[1]
    for name, values in zip((roles.time, *roles.space), data.inputs.T, strict=True):
        # Nearly always a few rows show enough, which spares sorting them all.
        some = np.unique(values[:: len(values) // 997 + 1])
        if len(some) < _LEAST_PLACES and (count := len(np.unique(values))) < _LEAST_PLACES:
            return f"{_LEAST_PLACES} values of {name!r}, not {count}"
    for name, count in zip(roles.outputs, data.seen.sum(axis=0), strict=True):
        if count < least:
            return f"{least:,} values of {name!r}, not {count}"
    return ""


def weak_form_lacks(
    system: FieldSystem, measured: tuple[int, ...], data: Data, low: Corner, high: Corner
) -> str:
    """What typed equations on that box would need; empty if they have it."""
    if measured != tuple(range(len(system.fields))):
        return "a column for every field"
    if not system.orders_in_time:
        return "an equation for each field's rate in time"
    if lacks := too_few_points(data):
        return lacks
    if np.any(np.ptp(data.inputs, axis=0) < (1 - _BEYOND) * (high - low)):
        return "data over the whole box"
    in_equations = set().union(*map(system.uses, system.equations))
    return "" if in_equations >= {*system.parameters} else "every coefficient in an equation"
