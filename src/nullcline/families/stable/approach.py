"""Whether the measured runs approach one another, as a model's guarantee says that they must.

Such a model passes for two attractors by creeping between them, or, if they are close, by a misfit
too small to see. So a run that ends away from the others must be seen to come nearer.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from nullcline.data.scatter import departures, robust_deviation
from nullcline.families.stable.checks import STALLED, comes_to_rest, rest_tolerance
from nullcline.inference.estimate import Estimate
from nullcline.models.contractive import ContractiveNetwork
from nullcline.pipeline.solution import Concern, Evidence
from nullcline.shapes import Bool, Float, PerRow, PerState, RowIndices, States

# A run is away if it is off by this share of a state's scale, which a network can resolve, and by
# this multiple of the noise.
_LEAST_GAP, _NOISE_MULTIPLE = 0.005, 3.0
# Under inputs, errors pass for noise up to this share of the scale. Larger ones are motion.
_MOST_MISFIT = 0.25
# Of its path: a run that gains this much in its last third is short, and has not stalled.
_STILL_MOVING = 0.05
# Standard errors: that show a fall, and by which one run of many contradicts the model.
_SHOWN, _CONTRADICTS = 2.0, 3.0
# Of the distance: a fall that would be no way to mimic rest.
_BRISK = 0.25
# Of the predicted fall: so little is the end of a transient toward somewhere else.
_FAR_LESS = 1 / 3
# A line through fewer rows leaves nothing from which to tell its error.
_LEAST_ROWS = 4
# Rates, over a window's length, of transients that die within it.
_TRANSIENT_RATES = np.geomspace(3, 24, 22)

PerRun = Float[np.ndarray, " runs"]
# Between the states and the reference, at each row.
Distance = Callable[[States, States], PerRow]


class _Falls(NamedTuple):
    """For each run: its mean distance in a window, and how far that falls."""

    distance: PerRun
    fall: PerRun
    error: PerRun
    predicted: PerRun

    @classmethod
    def of(
        cls, times: PerRow, measured: PerRow, predicted: PerRow, windows: list[RowIndices]
    ) -> Self:
        own, model = (
            np.transpose([_fall(times[rows], each[rows]) for rows in windows])
            for each in (measured, predicted)
        )
        return cls(np.array([measured[rows].mean() for rows in windows]), own[0], own[1], model[0])

    def are_under(self, least: PerRun) -> Bool[np.ndarray, " runs"]:
        """Where it surely is; or is surely less than predicted, and by far unless it may be."""
        may_be = self.fall - _SHOWN * self.error < least
        expected = np.where(may_be, 1, _FAR_LESS) * self.predicted
        is_contradicted = self.fall + _CONTRADICTS * self.error < expected
        return (self.fall + _SHOWN * self.error < least) | is_contradicted

    @property
    def is_unproved(self) -> bool:
        """Whether the runs together show no fall, where the model creeps or predicts far more."""
        fall, predicted = self.distance @ self.fall, self.distance @ self.predicted
        error = np.linalg.norm(self.distance * self.error)
        creeps = predicted < _BRISK * self.distance @ self.distance
        return bool(fall < _SHOWN * error and (creeps or fall + _CONTRADICTS * error < predicted))


def forgets_its_start(evidence: Evidence) -> Iterator[Concern]:
    """For a contractive model: each run must near the model's run from one common start."""
    estimate, model = evidence.solution.along, evidence.solution.model
    assert isinstance(model, ContractiveNetwork)
    data, factor = estimate.data, np.linalg.cholesky(model.metric)
    common = np.median(estimate.nodes[[run.stop - 1 for run in data.runs]], axis=0)
    reference = estimate.simulate(np.where(data.first[:, None], common, np.nan))
    count, is_far = _stalled(
        estimate, reference, lambda one, other: np.linalg.norm((one - other) @ factor, axis=1)
    )
    if count:
        yield Concern(
            f"The data do not contract: {count} of {len(data.runs)} runs stay apart and are not "
            "seen to come nearer, as at a second attractor or on a limit cycle. Use the model "
            "neural, give any input that is missing, or record for longer.",
            "does-not-contract",
            "poor" if is_far else "doubtful",
        )


def rests_in_one_place(evidence: Evidence) -> Iterator[Concern]:
    """For a model with a Lyapunov function: what is too near or too noisy for `comes_to_rest`."""
    if evidence.has_found("does-not-settle"):
        return
    estimate = evidence.solution.along
    rest = np.broadcast_to(estimate.model.theta[: len(estimate.scales)], estimate.nodes.shape)

    def distance(states: States, _: States) -> PerRow:
        return np.sqrt(estimate.kernel.energy(estimate.points._replace(states=states)))

    if count := _stalled(estimate, rest, distance)[0]:
        yield Concern(
            f"The data do not show one rest: {count} of {len(estimate.data.runs)} runs end off the "
            "equilibrium and are not seen to come nearer, as at a second attractor or on a limit "
            "cycle. Use the model neural, or record until the system comes to rest.",
            "does-not-settle",
        )


# For every model with one equilibrium and a Lyapunov function.
REST_CHECKS = comes_to_rest, rests_in_one_place


def _stalled(estimate: Estimate, reference: States, distance: Distance) -> tuple[int, bool]:
    """How many runs end away from the reference and are not seen to near it; and whether any has
    surely stalled, beyond the `rest_tolerance`."""
    data = estimate.data
    values = np.where(data.seen, data.measured, estimate.nodes)
    tails = [np.arange(run.stop - (run.stop - run.start) // 3, run.stop) for run in data.runs]
    tails = [rows for rows in tails if len(rows) >= _LEAST_ROWS and np.ptp(data.times[rows])]
    if not tails:
        return 0, False
    gaps = values - reference
    near = _nearness(estimate, gaps, tails)
    tails = [rows for rows in tails if np.any(_size(gaps[rows]) > near)]
    if not tails:
        return 0, False
    measured, travelled = distance(values, reference), distance(estimate.nodes, reference)
    steps = np.abs(np.diff(travelled, prepend=0))
    paths = np.array([steps[data.run_begin[rows[0]] + 1 : rows[-1]].sum() for rows in tails])
    left = np.array([measured[rows].mean() for rows in tails])
    least = np.minimum((1 - STALLED) * left, _STILL_MOVING * paths)

    # What is left of a transient may hide a stall, which the model shows if it runs on.
    later, others = _once_more(estimate, estimate.nodes), _once_more(estimate, reference)
    apart = distance(later, others)
    stalled = np.array([np.any(_size((later - others)[rows]) > near) for rows in tails])
    stalled &= [_fall(data.times[rows], apart[rows])[0] for rows in tails] < least

    # One third has less of the transient, and two thirds have more turns of a cycle.
    is_unproved = False
    for thirds in (1, 2):
        windows = [_last_thirds(rows, thirds) for rows in tails]
        starts, begins = np.full(values.shape, np.nan), [rows[0] for rows in windows]
        starts[begins] = estimate.nodes[begins]
        predicted = distance(estimate.simulate(starts), reference)
        falls = _Falls.of(data.times, measured, predicted, windows)
        stalled |= falls.are_under(thirds * least)
        is_unproved |= falls.is_unproved
    at_rest = _at_rest_elsewhere(estimate, values, reference, tails, least / left)
    is_far = [np.any(_size(gaps[rows]) > rest_tolerance(estimate)) for rows in tails]
    count = int(stalled.sum()) or at_rest or (len(tails) if is_unproved else 0)
    return count, bool(np.any(stalled & is_far))


def _at_rest_elsewhere(
    estimate: Estimate, values: States, reference: States, tails: list[RowIndices], least: PerRun
) -> int:
    """How many of these runs have all but stopped, if together they show no fall that outlasts
    their transients and is over the `least` share of the distance in a third of the run.

    It is measured straight toward the reference. A learned distance can stretch the last of one
    run's transient into a brisk fall.
    """
    fitted, measured = ((each - reference) / estimate.scales for each in (estimate.nodes, values))
    found = []
    for rows, share in zip(tails, least, strict=True):
        gap = measured[rows].mean(axis=0)
        distance = np.linalg.norm(gap)
        if np.linalg.norm(np.ptp(fitted[rows], axis=0)) < _BRISK * distance:
            window = _last_thirds(rows, 2)
            along = measured[window] @ gap / distance
            fall, error = _lasting_fall(estimate.data.times[window], along)
            found.append((distance, fall, error, 2 * share * distance))
    if not found:
        return 0
    distances, falls, errors, wanted = np.array(found).T
    shown = max(_SHOWN * np.linalg.norm(distances * errors), distances @ wanted)
    return len(found) if distances @ falls < shown else 0


def _last_thirds(tail: RowIndices, thirds: int) -> RowIndices:
    return np.arange(tail[-1] + 1 - thirds * len(tail), tail[-1] + 1)


def _once_more(estimate: Estimate, states: States) -> States:
    """Each run again, from where it ends."""
    data, starts = estimate.data, np.full(states.shape, np.nan)
    starts[data.first] = states[[run.stop - 1 for run in data.runs]]
    return estimate.simulate(starts)


def _size(gaps: States) -> PerState:
    return np.sqrt(np.mean(gaps**2, axis=0))


def _nearness(estimate: Estimate, gaps: States, tails: list[RowIndices]) -> PerState:
    """The gap that noise may cause; under inputs, or the model's errors, which come and go."""
    data, scales = estimate.data, estimate.scales
    rows = np.concatenate(tails)
    own = (departures(data.times[rows], each, data.run[rows]) for each in gaps[rows].T)
    near = _NOISE_MULTIPLE * np.array([robust_deviation(each) for each in own])
    if estimate.model.inputs:
        wandering = np.sqrt(np.mean([gaps[each].var(axis=0) for each in tails], axis=0))
        near = np.maximum(near, np.minimum(_NOISE_MULTIPLE * wandering, _MOST_MISFIT * scales))
    return np.maximum(near, _LEAST_GAP * scales)


def _fall(times: PerRow, values: PerRow) -> tuple[float, float]:
    """That of the best line from the first time to the last, and its standard error."""
    shares = (times - times.mean()) / np.ptp(times)
    slope = shares @ values / (shares @ shares)
    left = values - values.mean() - slope * shares
    return float(-slope), float(np.sqrt(left @ left / (len(times) - 2) / (shares @ shares)))


def _lasting_fall(times: PerRow, values: PerRow) -> tuple[float, float]:
    """As `_fall`, beside a dying exponential: the least that any such fit leaves plausible."""
    shares = (times - times[0]) / np.ptp(times)
    transients = np.exp(-np.outer(_TRANSIENT_RATES, shares))
    designs = np.stack(np.broadcast_arrays(-shares, 1, transients), axis=2)
    inverses = np.linalg.pinv(designs)
    coefficients = inverses @ values
    squares = np.sum((values - np.einsum("krc,kc->kr", designs, coefficients)) ** 2, axis=1)
    variance = squares.min() / (len(times) - 4)
    falls, errors = coefficients[:, 0], np.sqrt(variance) * np.linalg.norm(inverses[:, 0], axis=1)
    is_plausible = squares <= squares.min() + _CONTRADICTS**2 * variance
    least = np.argmin(np.where(is_plausible, falls - _SHOWN * errors, np.inf))
    return float(falls[least]), float(errors[least])
