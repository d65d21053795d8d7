"""The values of `by` parameters for labels that a fit has not seen."""

from dataclasses import replace

import numpy as np

from nullcline.data.dataset import Data
from nullcline.inference.shooting import shooting_posterior
from nullcline.inference.smoothing import WarmUp, smoothed
from nullcline.inference.uncertainty import Uncertainty
from nullcline.language.stated import Prior
from nullcline.models.base import Model
from nullcline.models.priors import StatedPriors

# A new value's prior is this many times as wide as the known ones are large or scattered. It only
# settles what the measurements leave open.
_VAGUE = 3.0


def new_labels(model: Model, data: Data) -> dict[str, tuple[str, ...]]:
    """Those of these rows that the model has no values for, by column."""
    system, found = model.ode_system, {}
    for column, known in system.levels if system else ():
        labels, places = data.group(column)
        found[column] = tuple(labels[at] for at in np.unique(places[places >= len(known)]))
    return {column: labels for column, labels in found.items() if labels}


def adapted(model: Model, uncertainty: Uncertainty, data: Data) -> tuple[Model, Uncertainty]:
    """With values for the new labels, from their measured cells. One that has none gets the mean of
    the known values, and their scatter as its uncertainty."""
    system = model.ode_system
    assert system is not None
    wide = model.with_labels({column: data.group(column)[0] for column, _ in system.levels})
    names, unnamed = wide.parameter_names, len(model.theta) - len(model.parameter_names)
    is_new = np.pad(~np.isin(names, system.parameters), (0, unnamed))
    assert wide.ode_system is not None
    shared, scatter = (
        np.pad(wide.ode_system.shared_places, (0, unnamed), constant_values=-1),
        0 * wide.theta,
    )
    places: list[int] = np.flatnonzero(is_new).tolist()
    for at in places:
        scatter[at] = np.std(wide.theta[~is_new & (shared == shared[at])].tolist() or 0)
    widths = _VAGUE * np.maximum(scatter, np.abs(wide.theta)) + 1e-300
    priors = [(at, Prior("normal", (wide.theta[at], widths[at]))) for at in places]
    own = np.diag(scatter)[:, is_new]
    if (warm := WarmUp.of(wide, uncertainty, data)).spanned.any():
        start = warm.part.with_parameters(free=is_new, stated=StatedPriors(tuple(priors)))
        posterior = shooting_posterior(smoothed(start))
        wide, informed = posterior.local.point.model, posterior.determined > 1e-6
        own[np.flatnonzero(is_new)[informed]] = posterior.factor[informed]
    factor = np.zeros((len(is_new), uncertainty.forecast_factor.shape[1]))
    factor[~is_new] = uncertainty.forecast_factor
    return wide, replace(uncertainty, covariance_factor=np.hstack([factor, own]), run_factor=None)
