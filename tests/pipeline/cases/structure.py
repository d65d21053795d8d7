from dataclasses import dataclass

import numpy as np
from inference.tank import series
from pipeline.cases import case
from pipeline.handmade import held_out

from nullcline.families.latent.frames import EncodedFrames
from nullcline.families.stable.approach import forgets_its_start, rests_in_one_place
from nullcline.families.stable.checks import comes_to_rest
from nullcline.inference.estimate import Estimate
from nullcline.models.base import Model
from nullcline.models.contractive import ContractiveNetwork
from nullcline.models.perceptron import Perceptron
from nullcline.pipeline.solution import Evidence, Solution

STALLS = "1 of 1 runs end away", "does-not-settle", "poor"


@dataclass(frozen=True, eq=False)
class Bowl(Model):
    """Its equilibrium is theta."""

    def energy(self, x, u):
        return ((x - self.theta) ** 2).sum()

    def rates(self, t, x, u):
        return 0.3 * (self.theta - x)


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


TIMES = np.arange(45.0)
APART = "The data do not contract", "does-not-contract"


def _evidence(model, runs, noise=0.0):
    """The nodes are the runs without their noise."""
    nodes, run = np.concatenate(runs)[:, None], np.arange(len(runs)).repeat(len(TIMES))
    data = series(np.random.default_rng(0).normal(nodes, noise), np.tile(TIMES, len(runs)), run)
    estimate = Estimate.begin(data, model, nodes, np.ones(1))
    estimate = estimate.with_observation(sigma=np.array([max(noise, 1e-4)]))
    return Evidence(Solution.of(estimate), held_out())


def _decay(rate):
    theta, one = np.r_[-rate, np.zeros(6), -20], np.ones(1)
    return ContractiveNetwork(
        theta, ("x",), ("x",), (), 0 * one, one, one, Perceptron((1, 1, 1)), False
    )


def _one_ends_at(gap):
    fading = np.exp(-0.3 * TIMES)
    return [fading, 0.5 * fading, -fading, gap + fading]


@case(*APART, raised=0.006, spared=0.004)
@case(*APART, "poor", raised=0.06, spared=0.04, milder="doubtful")
def one_run_at_a_second_attractor(gap):
    return forgets_its_start(_evidence(_decay(0.3), _one_ends_at(gap)))


@case(*APART, raised=0.08, spared=0.01)
def a_slow_mode_that_the_noise_hides(noise):
    runs = [size * np.exp(-0.003 * TIMES) for size in (1, -1)]
    return forgets_its_start(_evidence(_decay(0.003), runs, noise))


@case(*APART, "poor", raised=1.0, spared=0.0)
def runs_that_stall_and_runs_that_are_only_short(jump):
    runs = [size * (np.exp(-0.001 * TIMES) + jump * np.exp(-TIMES)) for size in (1, -1)]
    return forgets_its_start(_evidence(_decay(0.00101), runs))


@case("The data do not show one rest", "does-not-settle", raised=0.02, spared=0.004)
def one_run_that_rests_nearby(gap):
    return rests_in_one_place(_evidence(Bowl(np.zeros(1), ("x",), ("x",), ()), _one_ends_at(gap)))


@case("The latents lose", "lossy-encoding", raised=0.26, spared=0.24)
@case("The latents lose", "lossy-encoding", "poor", raised=0.71, spared=0.69, milder="doubtful")
def encoding(lost):
    return EncodedFrames(None, None, lost).faithfulness(None)
