"""Coordinates in which the motion is simple.

Any smooth warp of the latents decodes as well, and the one that the columns suggest can make a
field very hard to learn. So the latents are fitted as a warp of states that follow a polynomial.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.latent.manifold import Coordinates
from nullcline.families.latent.polynomial import DEGREES, first_polynomial
from nullcline.inference.estimate import Estimate
from nullcline.inference.hyperparameters import evidence_deviance, refine
from nullcline.inference.optimize.spread import spread_out
from nullcline.models.library import Library
from nullcline.models.radial import closeness, nearness
from nullcline.shapes import Array, Float, Inputs, Scalar, State

# Kernels of the warp; the most unknowns, with which a step takes under a second; and the rows that
# each kernel needs, or any motion could be made to look simple.
_WIDTH, _MOST_UNKNOWNS, _ROWS_TO_A_KERNEL = 80, 500, 10
# The precision of the warp's weights.
_STIFFNESS = 20.0
# Of the process noise while the warp is fitted. Looser nodes would gain by squeezing the states.
_LEVELS = 0.3, 0.1, 0.05, 0.03
# In deviance for each value: what a warp, or a higher degree, must gain. It is a tenth of the
# misfit.
_LEAST_GAIN = 0.2
# Of each state's moves. If less is left unexplained, no hidden state is worth looking for.
_CLOSED = 0.25


@dataclass(frozen=True, eq=False)
class _Warped(Library):
    """A polynomial, whose states are seen through a warp. Its weights lead `theta`."""

    kind: ClassVar[str] = "warped"

    # In the unit of length, which is the kernels' too.
    centres: Coordinates
    length: float
    # The part of each kernel that is linear over the data. It would only rescale the states.
    linear: Float[np.ndarray, "states+1 centres"]

    @property
    def measured_states(self) -> tuple[None, ...]:
        return (None,) * len(self.states)

    def observe(self, t: Scalar, x: State, u: Inputs) -> Float[Array, " columns"]:
        near = nearness(((x / self.length - self.centres) ** 2).sum(axis=1))
        features = near * near - x @ self.linear[:-1] - self.linear[-1]
        return x + self.length * self.theta[: self.centres.size].reshape(len(x), -1) @ features


def simplified(data: Data) -> tuple[Coordinates | None, bool]:
    """The states of which the measured latents are a warp, or None if no warp helps. And whether
    they and the inputs are seen to settle their own motion."""
    best, least = None, np.inf
    for fit in _fits(data):
        fit = refine(fit, rounds=3, iterations=3, process_noise=True, least_gain=10)
        if (deviance := evidence_deviance(fit) / data.seen.sum()) < least - _LEAST_GAIN:
            best, least = fit, deviance
    if best is None:
        return None, False
    moves = np.diff(best.nodes, axis=0)[~data.first[1:]]
    is_closed = bool(np.all(best.defect_deviation < _CLOSED * moves.std(axis=0)))
    return best.nodes if best.model.hidden else None, is_closed


def _fits(data: Data) -> Iterator[Estimate]:
    """Of each degree, without a warp and then with one, which is held once it is fitted."""
    for degree in DEGREES:
        if (found := first_polynomial(data, "additive", degree)) is None:
            return
        yield found[0]
        if (fit := _with_warp(found[0])) is not None:
            for level in _LEVELS:
                fit = refine(fit.with_process(level=level), rounds=1, iterations=6, least_gain=3)
            yield fit.with_parameters(free=fit.parameters.groups >= 0)


def _with_warp(plain: Estimate) -> Estimate | None:
    """With a warp that is zero as yet; None if there is no room for one."""
    latents, model = plain.data.measured, plain.model
    room = (_MOST_UNKNOWNS - int(plain.free.sum())) // latents.shape[1]
    if (width := min(_WIDTH, room, len(latents) // _ROWS_TO_A_KERNEL)) < 2 * latents.shape[1]:
        return None
    length = latents.std(axis=0).max()
    centres = spread_out(latents / length, width)
    design = np.column_stack([latents, np.ones(len(latents))])
    linear = np.linalg.lstsq(design, closeness(latents / length, centres) ** 2)[0]
    theta = np.r_[np.zeros(centres.size), model.theta[plain.free]]
    warped = _Warped(
        **vars(model) | {"theta": theta}, centres=centres, length=length, linear=linear
    )
    precision = np.r_[np.full(centres.size, _STIFFNESS), plain.parameters.precision[plain.free]]
    return plain.with_model(warped).with_parameters(precision=precision)
