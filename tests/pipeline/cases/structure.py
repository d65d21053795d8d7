from dataclasses import dataclass

import numpy as np
from inference.tank import series
from pipeline.cases import case
from pipeline.handmade import held_out

from nullcline.families.latent.frames import EncodedFrames
from nullcline.families.stable.checks import comes_to_rest
from nullcline.inference.estimate import Estimate
from nullcline.models.base import Model
from nullcline.pipeline.solution import Evidence, Solution

STALLS = "1 of 1 runs end away", "does-not-settle", "poor"


@dataclass(frozen=True, eq=False)
class Bowl(Model):
    """Its equilibrium is theta."""

    def energy(self, x, u):
        return ((x - self.theta) ** 2).sum()


def _circling(left, radius=1.0, measured_left=None):
    """A spiral whose radius shrinks to the share `left` in each third of the run."""
    angles = np.linspace(0, 30, 90, endpoint=False)
    circle = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    nodes, measured = (
        circle * share ** (angles[:, None] / 10) for share in (left, measured_left or left)
    )
    model = Bowl(np.zeros(2), ("x", "y"), ("x", "y"), ())
    estimate = Estimate.begin(series(measured), model, nodes, np.ones(2))
    estimate = estimate.with_observation(sigma=0.001 * estimate.observation.scales)
    return comes_to_rest(Evidence(Solution.of(estimate), held_out()))


@case(*STALLS, raised=0.987, spared=0.983)
def creeping(left):
    return _circling(left)


@case(*STALLS, raised=1.0, spared=0.95)
def nodes_that_creep_where_the_measurements_stall(left):
    return _circling(0.95, measured_left=left)


@case(*STALLS, raised=0.056, spared=0.052)
def stalled_near_the_equilibrium(radius):
    return _circling(1.0, radius)


@case("The latents lose", "lossy-encoding", raised=0.26, spared=0.24)
@case("The latents lose", "lossy-encoding", "poor", raised=0.71, spared=0.69, milder="doubtful")
def encoding(lost):
    return EncodedFrames(None, None, lost).faithfulness(None)
