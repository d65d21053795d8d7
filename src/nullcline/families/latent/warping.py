"""Coordinates in which the motion is simple.

Any smooth warp of the latents decodes as well, and the one that the columns suggest can make a
field very hard to learn. So the latents are fitted as a warp of states that follow a polynomial.
"""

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
from nullcline.models.radial import closeness
from nullcline.shapes import Array, Float, Inputs, Scalar, State

# Kernels of the warp; the most unknowns, with which a step takes under a second; and the rows that
# each kernel needs, or any motion could be made to look simple.
_WIDTH, _MOST_UNKNOWNS, _ROWS_TO_A_KERNEL = 60, 500, 10
# The precision of the warp's weights.
_STIFFNESS = 30.0
# Of the process noise while the warp is fitted. Looser nodes would gain by squeezing the states.
_LEVELS = 0.3, 0.1, 0.05, 0.03
# In deviance for each value: what a warp, or a higher degree, must gain. It is a twentieth of the
# misfit.
_LEAST_GAIN = 0.1
# Of each state's moves. If less is left unexplained, no hidden state is worth looking for.
_CLOSED = 0.25


@dataclass(frozen=True, eq=False)
class _Warped(Library):
    """A polynomial, whose states are seen through a warp. Its weights lead `theta`."""

    kind: ClassVar[str] = "warped"

    # In the unit of length, which is the kernels' too.
    centres: Coordinates
    length: float
    # The part of each kernel that is linear over the data. It is left out, as it would only rescale.
    linear: Float[np.ndarray, "states+1 centres"]

    @property
    def measured_states(self) -> tuple[None, ...]:
        return (None,) * len(self.states)

    def observe(self, t: Scalar, x: State, u: Inputs) -> Float[Array, " columns"]:
        near = 1 / (1 + ((x / self.length - self.centres) ** 2).sum(axis=1) / 4)
        features = near * near - x @ self.linear[:-1] - self.linear[-1]
        return x + self.length * self.theta[: self.centres.size].reshape(len(x), -1) @ features


def simplified(data: Data) -> tuple[Coordinates | None, bool]:
    """The states of which the measured latents are a warp, or None if no warp helps. And whether
    they and the inputs are seen to settle their own motion."""
    fits: list[Estimate] = []
    for degree in DEGREES:
        if found := first_polynomial(data, "additive", degree):
            fits.append(_settled(found[0]))
            if (warped := _with_warp(found[0])) is not None:
                fits.append(_settled(_fitted(warped)))
    if not fits:
        return None, False
    ranks = [2 * each.free.sum() + (None in each.model.measured_states) for each in fits]
    deviances = [evidence_deviance(each) / data.seen.sum() for each in fits]
    import os
    if os.environ.get("DBG"): print("      warp", [(round(d,2), f"{e.process.level:.2g}", round(float(np.mean(e.sigma/data.measured.std(0))),4)) for d,e in zip(deviances,fits)])
    best = fits[np.argmin(np.array(deviances) + _LEAST_GAIN * np.argsort(np.argsort(ranks)))]
    moves = np.diff(best.nodes, axis=0)[~data.first[1:]]
    is_closed = bool(np.all(best.defect_deviation < _CLOSED * moves.std(axis=0)))
    return best.nodes if None in best.model.measured_states else None, is_closed


def _with_warp(plain: Estimate) -> Estimate | None:
    """With a warp that is zero as yet; None if there is no room for one."""
    latents, model = plain.data.measured, plain.model
    room = (_MOST_UNKNOWNS - len(model.slots)) // latents.shape[1]
    if (width := min(_WIDTH, room, len(latents) // _ROWS_TO_A_KERNEL)) < 2 * latents.shape[1]:
        return None
    length = latents.std(axis=0).max()
    centres = spread_out(latents / length, width)
    design = np.column_stack([latents, np.ones(len(latents))])
    linear = np.linalg.lstsq(design, closeness(latents / length, centres) ** 2)[0]
    theta = np.r_[np.zeros(centres.size), model.theta[plain.free]]
    warped = _Warped(**vars(model) | {"theta": theta}, centres=centres, length=length, linear=linear)
    precision = np.r_[np.full(centres.size, _STIFFNESS), plain.parameters.precision[plain.free]]
    return plain.with_model(warped).with_parameters(precision=precision)


def _fitted(estimate: Estimate) -> Estimate:
    """The warp and the field together. The warp is then held."""
    for level in _LEVELS:
        estimate = refine(estimate.with_process(level=level), rounds=1, iterations=6, least_gain=3)
    return estimate.with_parameters(free=estimate.parameters.groups >= 0)


def _settled(estimate: Estimate) -> Estimate:
    """With the process noise that the evidence prefers."""
    return refine(estimate, rounds=3, iterations=3, process_noise=True, least_gain=10)
