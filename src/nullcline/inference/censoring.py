"""A cell that is known only to lie beyond a limit contributes the probability of that (Beal's M3).

With z the model's distance beyond the limit, in standard deviations, its cost is −2 log Φ(z).
"""

import numpy as np
from scipy import special

from nullcline.shapes import CellMask, Columns, Float, PerColumn

Censored = Float[np.ndarray, " censored"]
# Further beyond its limit, a cell costs nothing to within rounding.
_CERTAIN = 8.0


def censored_residuals(
    errors: Censored, slopes: Censored, sides: Censored
) -> Float[np.ndarray, "2 censored"]:
    """The signed root of each cost, stacked on its derivative; from the standardised residual that
    the cell would have if it were measured at its limit, and the derivative of that."""
    beyond = np.minimum(sides * errors, _CERTAIN)
    roots = np.sqrt(-2 * special.log_ndtr(beyond))
    return np.stack([-sides * roots, slopes * _inverse_mills_ratio(beyond) / roots])


def censored_squares(residuals: Columns, censored: CellMask) -> PerColumn:
    """What these cells add to each column's sum of squares, in the likelihood equation for σ."""
    beyond = np.minimum(special.ndtri_exp(-(residuals**2) / 2), _CERTAIN)
    return np.sum(-beyond * _inverse_mills_ratio(beyond), axis=0, where=censored)


def _inverse_mills_ratio(z: Censored) -> Censored:
    """φ(z)/Φ(z), by the scaled error function, which does not underflow."""
    return np.sqrt(2 / np.pi) / special.erfcx(-z / np.sqrt(2))
