"""Making a fitted process stable: its equilibrium, a Lyapunov function, and how fast that falls."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from nullcline.backends.points import Points
from nullcline.families.gaussian_process.kernels import process_of
from nullcline.families.neural.networks import refine_network
from nullcline.families.stable.checks import rest_tolerance
from nullcline.inference.estimate import LOOSE, Estimate
from nullcline.inference.hyperparameters import tightened
from nullcline.models.gaussian_process import StableKernelField
from nullcline.models.lyapunov import first_ridges
from nullcline.pipeline.solution import Concern
from nullcline.shapes import PerPoint, PerState, PointStates, RowIndices

# Nodes at which V is made to fall, and runs that are followed on. More would add only time.
_POINTS, _RUNS = 400, 100
# V should also fall between the runs: at points this share of the half-range from the nodes. The
# process is less sure there, so they weigh less.
_ASIDE, _ASIDE_WEIGHT = 0.2, 0.3
# The pull of V's weights toward a round bowl. It only settles what the data leave open.
_PULL = 1e-3
# The least decay, as a share of the typical rate or of one over the longest run.
_LEAST_DECAY = 0.02
# In durations of the longest run: how long the runs are followed on. One that has then not halved
# its distance loses under 4% of it in a record, which is about what `comes_to_rest` calls stalled.
_FOLLOWED = 20


def stabilised(free: Estimate) -> Estimate:
    """The process with a correction that is as seldom needed as may be, and fitted again."""
    process, rest = process_of(free), _equilibrium(free)
    model = StableKernelField(
        **vars(process) | {"theta": np.r_[rest, 0, process.theta]},
        bowl=np.zeros(0),
        usual_decay=np.zeros(()),
    )
    precision = np.r_[np.zeros(len(rest)), 1, free.parameters.precision]
    estimate = free.with_model(_with_lyapunov(model, free)).with_parameters(precision=precision)
    # The correction may have moved the flow far from tight nodes.
    estimate = refine_network(estimate.with_process(level=max(free.process.level, LOOSE / 9)))
    is_slack = estimate.process.is_loose and not free.process.is_loose
    return tightened(estimate) if is_slack else estimate


def rests_elsewhere(free: Estimate, rest: PerState) -> Iterator[Concern]:
    """The correction can hide a cycle or a second attractor, which the process without it keeps."""
    data, last = free.data, _last_rows(free)
    last = last[:: len(last) // _RUNS + 1]
    rows = np.tile(np.arange(_FOLLOWED + 1), len(last))
    run = np.arange(len(last)).repeat(_FOLLOWED + 1)
    onward = replace(data.take(last[run]), times=data.duration * rows, run=run)
    starts = np.where(rows[:, None] == 0, free.nodes[last[run]], np.nan)
    paths = free.simulate(starts, onward).reshape(len(last), _FOLLOWED + 1, -1)
    distances = np.max(np.abs(paths - rest) / rest_tolerance(free), axis=2)
    # Where a run leaves the data, the process says nothing of its fate.
    process = process_of(free)
    stays = np.all(np.abs(paths - process.centre) < (1 + _ASIDE) * process.size, axis=(1, 2))
    late = distances[:, -_FOLLOWED // 4 :].max(axis=1)
    if count := np.sum(stays & (late > np.maximum(1, distances[:, 0] / 2))):
        yield Concern(
            f"A stable model does not fit: without its correction, the process takes {count} of "
            f"{len(last)} runs to a cycle or to another attractor. Drop stable.",
            "does-not-settle",
            "poor",
        )


def _last_rows(estimate: Estimate) -> RowIndices:
    return np.array([run.stop - 1 for run in estimate.data.runs])


def _rates(free: Estimate, states: PointStates) -> PointStates:
    return free.kernel.rates(Points(np.zeros(len(states)), states, np.zeros((len(states), 0))))


def _equilibrium(free: Estimate) -> PerState:
    """Where the process is slowest, near where the runs end."""
    process, ends = process_of(free), np.median(free.nodes[_last_rows(free)], axis=0)

    def residuals(offset: PerState) -> PerState:
        return _rates(free, (ends + process.size * offset)[None])[0] / process.speed

    # Further than the data's own range, a zero would be a guess.
    found = scipy.optimize.least_squares(residuals, np.zeros(len(ends)), bounds=(-2, 2))
    return ends + process.size * found.x


def _with_lyapunov(model: StableKernelField, free: Estimate) -> StableKernelField:
    """With the V that comes nearest to falling, about the nodes, at half the slowest rate of the
    equilibrium; and with a decay that nearly all the nodes exceed."""
    size, rng = len(model.states), np.random.default_rng(0)
    rest, nodes = model.theta[:size], free.nodes[:: len(free.nodes) // _POINTS + 1]
    points = np.vstack([nodes, rng.normal(nodes, _ASIDE * model.size)])
    weights = np.repeat([1, _ASIDE_WEIGHT], len(nodes)) / np.sqrt(len(nodes))
    z, flow = (points - rest) / model.size, _rates(free, points) / model.size
    pace = np.sqrt(np.mean(flow[: len(nodes)] ** 2))
    least = _LEAST_DECAY * min(pace, 1 / free.data.duration)
    jacobian = free.kernel.jacobians(Points(np.zeros(1), rest[None], np.zeros((1, 0))))[0]
    wanted = max(-np.linalg.eigvals(jacobian).real.max() / 2, least)

    def decays(bowl: np.ndarray) -> PerPoint:
        """At each point, the greatest for which no correction is needed."""
        gradient = model.replace(bowl=bowl).lyapunov(z)[1]
        return -np.sum(gradient * flow, axis=1) / (np.sum(gradient * z, axis=1) + 1e-100)

    first = np.r_[np.eye(size).ravel(), first_ridges(model.ridges, rng, 1.0)]

    def residuals(bowl: np.ndarray) -> np.ndarray:
        shortfalls = np.maximum(wanted - decays(bowl), 0) / wanted
        return np.r_[weights * np.log1p(shortfalls), _PULL * (bowl - first)]

    bowl = scipy.optimize.least_squares(residuals, first, ftol=1e-3, max_nfev=60).x
    # Half, so that the weights have room to move without meeting the correction.
    slowest = np.quantile(decays(bowl)[: len(nodes)], 0.02) / 2
    return model.replace(bowl=bowl, usual_decay=np.asarray(np.clip(slowest, least, wanted)))
