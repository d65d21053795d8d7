"""A noise model for simulation errors: a random walk beside white noise.

A small error in a rate adds up to a drift, which a slow mode or any further term can mimic. So
the plain errors say little of which terms a plant has, and their innovations say much more.
"""

from typing import NamedTuple, Self

import numpy as np

from nullcline.backends.native.recurrence import recur
from nullcline.families.driven.rows import Rows
from nullcline.shapes import Columns, Float

Jacobian = Float[np.ndarray, "rows columns effects"]

# The share of an innovation that is taken for a step of the walk: from none to all of it.
_GAINS = np.r_[0, 2.0 ** np.arange(-6, 1)]
# In deviance: what a walk must gain to be believed.
_LEAST_GAIN = 8.0


class Whitening(NamedTuple):
    """The gain of the walk's Kalman filter in each column. With none it changes nothing."""

    gains: tuple[float, ...] = ()

    @classmethod
    def best_for(cls, errors: Columns, rows: Rows) -> Self:
        """The one that leaves least of them."""
        tried = [cls((gain,) * errors.shape[1]).innovations(errors, rows) for gain in _GAINS]
        left = np.einsum("grc,grc->gc", tried, tried)
        left[1:] *= np.exp(_LEAST_GAIN / len(rows))
        return cls(tuple(_GAINS[left.argmin(axis=0)].tolist()))

    def applied(self, values: Jacobian, rows: Rows) -> Jacobian:
        """The values, less the drift that the earlier ones of each run predict; in their place."""
        for at, gain in enumerate(self.gains):
            if not gain:
                continue
            used, goes_on = rows.cells[at]
            changes = values[used, at].copy()
            changes[1:] -= changes[:-1] * goes_on[1:, None]
            if gain < 1:
                decays = (1 - gain) * goes_on[:, None, None]
                changes = recur(decays, changes[:, None], np.zeros((1, changes.shape[1])))[:, 0]
            values[used, at] = changes
        return values

    def innovations(self, errors: Columns, rows: Rows) -> Columns:
        """The same for errors, which stay as they are."""
        return self.applied(errors[:, :, None].copy(), rows)[:, :, 0]
