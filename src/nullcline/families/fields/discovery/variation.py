"""Whether an equation's coefficients are the same at all times and places."""

import math
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from nullcline.data.grids import Values
from nullcline.inference.weak_form.fitting import WeakFit
from nullcline.inference.weak_form.modes import PerMode
from nullcline.inference.weak_form.terms import Factor, FieldTerm
from nullcline.shapes import Complex

Columns: TypeAlias = Complex[np.ndarray, "modes terms"]

# Half waves along an axis, of which a coefficient's change is made up.
_WAVES = np.arange(1, 5)
# Their χ² under constant coefficients stayed below this in hundreds of fits. It is above the usual
# quantiles, since many terms are tried.
_CLEAR = 30.0


class Variation(NamedTuple):
    """A term whose coefficient changes along one axis. With no factors it is a source."""

    term: FieldTerm
    side: int


def variation_in(fit: WeakFit) -> Variation | None:
    """The change that explains most of the residuals, if that is more than chance would. It shows
    long before they are large as a whole."""
    coarse, none = fit.form.coarse, (0,) * len(fit.target.outer)
    terms, signed = (*fit.terms, fit.target), np.r_[fit.coefficients, -1]
    axes, deviations, patterns = coarse.grid.axes, np.sqrt(fit.variances), {}
    known = fit.form.columns(terms) / deviations[:, None]
    left = known @ signed

    @cache
    def smooth(factor: Factor) -> Values:
        return coarse.spline.on_grid(axes, factor[1], slice(factor[0], factor[0] + 1))[0]

    for term in dict.fromkeys((*fit.terms, FieldTerm(none, ()))):
        products = (n * math.prod(map(smooth, each)) for each, n in term.expanded().items())
        values = sum(products, np.zeros(coarse.grid.shape))
        for side, axis in enumerate(axes):
            waves = np.cos(np.pi * np.outer(_WAVES, (axis - axis[0]) / np.ptp(axis)))
            # With no mean, their columns share no noise with the residuals.
            waves -= np.average(waves, 1, coarse.modes.tests[side].window ** 2, keepdims=True)
            shaped = waves.reshape(len(waves), -1, *[1] * (len(axes) - side - 1))
            added = np.array([coarse.modes.tested(values * each, [none])[0] for each in shaped])
            patterns[Variation(term, side)] = _explained(
                known[:, :-1], (added / deviations).T, left
            )
    best = max(patterns, key=lambda each: np.linalg.norm(patterns[each]))
    size = np.linalg.norm(patterns[best]) ** 2
    if 2 * size < _CLEAR:
        return None
    # Where the field is in one place, the modes share their noise.
    shared = np.sum(fit.form.noise_map(terms, signed).adjoint(patterns[best] / deviations) ** 2)
    return best if size**2 / max(shared, size / 2) > _CLEAR else None


def _explained(known: Columns, added: Columns, left: PerMode) -> PerMode:
    """What the added columns explain of what the known ones have left, by least squares."""
    columns = np.hstack([known, added])
    units = columns / (np.linalg.norm(columns, axis=0) + 1e-300)
    right = (units.conj().T @ left).real
    right[: known.shape[1]] = 0
    return units @ np.linalg.lstsq((units.conj().T @ units).real, right, 1e-12)[0]
