"""First coefficients of a field's equations, which need no guess."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import scipy

from nullcline.language.field_system import FieldSystem
from nullcline.models.field import Field
from nullcline.shapes import Coefficients, Float

# Both signs and thirty decades, those nearest to 1 first, so that they win a tie.
_SIZES = np.outer([1, -1], 10.0 ** np.array(sorted(np.arange(-15, 15.1, 0.5), key=abs))).ravel()
# Times that each coefficient is tried in turn, since the best size of one depends on the others.
_SWEEPS = 3

Kind = TypeVar("Kind", bound=Field)


def stated_guesses(system: FieldSystem) -> Coefficients:
    """Those in the text, and else 1, within the bounds."""
    return np.array(
        [np.clip(system.guesses.get(n, 1.0), *system.bounds[n]) for n in system.parameters]
    )


def with_first_coefficients(
    model: Kind, residuals: Callable[[Kind, bool], Float[np.ndarray, "sites equations"]]
) -> Kind:
    """Those that best fit the equations to the fields as they stand: each is tried at sizes from
    1e-15 to 1e15, and then all are refined together. `residuals` may be asked for a few sites."""
    names = model.parameter_names
    low, high = (each[: len(names)] for each in model.bounds)
    found = model.theta[: len(names)].copy()

    def having(coefficients: Coefficients) -> Kind:
        return model.replace(theta=np.r_[coefficients, model.theta[len(names) :]])

    def cost(coefficients: Coefficients) -> float:
        squares = np.sum(residuals(having(coefficients), True) ** 2, axis=0)
        # A product over the equations, whose units may differ.
        return float(np.nan_to_num(np.log(squares + 1e-300).sum(), nan=np.inf))

    unguessed = [at for at, name in enumerate(names) if name not in model.system.guesses]
    for index in unguessed * _SWEEPS:
        trials = np.tile(found, (len(_SIZES), 1))
        trials[:, index] = np.clip(_SIZES, low[index], high[index])
        found = min([found, *trials], key=lambda trial: round(cost(trial), 6))
    sizes = np.linalg.norm(residuals(having(found), False), axis=0) + 1e-300
    if not np.isfinite(sizes).all():
        return model
    units = np.where(found != 0, np.abs(found), 1.0)
    refined = scipy.optimize.least_squares(
        lambda at: (residuals(having(at * units), False) / sizes).ravel(),
        found / units,
        bounds=(low / units, high / units),
        max_nfev=30,
    )
    return having(refined.x * units)
