"""Each subject's most likely draws, and draws from its posterior. All are found side by side."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from nullcline.inference.mixed.population import Draws, Population, Response
from nullcline.inference.mixed.subjects import PerSubject, SubjectIndices, Subjects
from nullcline.shapes import Float

Curvatures: TypeAlias = Float[np.ndarray, "subjects draws draws"]
ManyDraws: TypeAlias = Float[np.ndarray, "copies subjects draws"]
Weights: TypeAlias = Float[np.ndarray, "copies subjects"]

# In standard deviations of the population: the linearisation seldom holds over a longer step.
_LONGEST = 2.0
# Of the Fisher information: a curvature under this is rounding, or is not that of a minimum.
_LEAST_CURVATURE = 0.02
# In deviance. Where steps fail, as at a kink, the gain falls only as fast as their length.
_AT_A_KINK = 3e-3
# Rows and doses that are solved in one call, which takes about 100 MB.
_MOST_ROWS = 100_000
# In deviance: another mode must be this much better, so that rounding never counts as one.
_BETTER = 0.05
# Other starts: so many at random; or for a draw that moves an event, these values of it. And the
# steps that each may take.
_TRIES, _GRID, _TRIED_STEPS = 4, (-2.0, -0.7, 0.7, 1.7, 2.6, 3.5), 8


class Modes(NamedTuple):
    """Where each subject's search stands. The derivatives are of half the cost."""

    draws: Draws
    # The deviance, and the sum of the squared draws; infinite if the subject cannot be solved.
    costs: PerSubject
    gradients: Draws
    # Fisher's, with the prior's; and what the true curvature is thought to add to it.
    information: Curvatures
    excess: Curvatures

    @property
    def deviances(self) -> PerSubject:
        """−2 log marginal likelihood, by Laplace's approximation with Fisher's information."""
        return np.asarray(self.costs + np.linalg.slogdet(self.information)[1])

    @property
    def factors(self) -> Curvatures:
        """F, with F·Fᵀ the covariance of the draws' posterior."""
        return factors_of(self.information)

    def take(self, subjects: Any) -> "Modes":
        """Of those alone."""
        return Modes(*(each[subjects] for each in self))


def most_likely(
    population: Population,
    subjects: Subjects,
    draws: Draws,
    excess: Curvatures | None = None,
    tolerance: float = 1e-8,
    iterations: int = 60,
) -> Modes:
    """From these draws, by Fisher scoring with secant corrections, until no step would gain the
    `tolerance`."""
    found = _at(population, subjects, draws.copy())
    found.excess[:] = 0 if excess is None else excess
    radius, active = np.full(len(draws), _LONGEST), np.flatnonzero(np.isfinite(found.costs))
    for _ in range(iterations):
        here = found.take(active)
        curvature = definite(here.information, here.excess)
        step = -solved(curvature, here.gradients[:, :, None])[:, :, 0]
        share = np.minimum(radius[active] / np.abs(step).max(axis=1, initial=1e-300), 1)
        gain = -share * np.sum(here.gradients * step, axis=1)
        going = gain > np.where(share < 1, max(tolerance, _AT_A_KINK), tolerance)
        if not going.any():
            break
        active, here, step = active[going], here.take(going), (share[:, None] * step)[going]
        part = subjects if len(active) == len(draws) else subjects.take(active)
        trial = _at(population, part, here.draws + step)
        better = trial.costs < here.costs
        # Fisher's information is known at both ends, so the secant corrects only their mean.
        middle = (here.information + trial.information) / 2
        curvature = definite(middle, here.excess)
        learned = secant(curvature, step, trial.gradients - here.gradients) - middle
        for whole, own in zip(found, trial, strict=True):
            whole[active[better]] = own[better]
        is_near = np.abs(trial.costs - here.costs) < 1
        found.excess[active] = np.where(is_near[:, None, None], learned, 0)
        length = np.abs(step).max(axis=1)
        grown = np.minimum(np.maximum(radius[active], 2 * length), _LONGEST)
        radius[active] = np.where(better, grown, length / 3)
    return found


def other_modes(
    population: Population, subjects: Subjects, modes: Modes, rng: np.random.Generator
) -> Modes:
    """These, and those that other starts lead to, along a further first axis. A subject may have
    several, as when its lag may end on either side of a sample."""
    timed = population.timed_draws
    starts = np.tile(modes.draws, (len(_GRID) if timed else _TRIES, 1, 1))
    if not timed:
        starts[:, :, : population.drawn] = balanced(rng, (*starts.shape[:2], population.drawn))
    for at in timed:
        starts[:, :, at] = rng.permuted(np.tile(_GRID, (len(subjects), 1)).T, axis=0)
    found = [
        most_likely(population, part, draws, tolerance=2 * _BETTER, iterations=_TRIED_STEPS)
        for part, draws in _chunks(subjects, starts)
    ]
    joined = map(np.concatenate, zip(modes, *found, strict=True))
    return Modes(*(each.reshape(-1, len(subjects), *each.shape[1:]) for each in joined))


def explored(
    population: Population, subjects: Subjects, modes: Modes, rng: np.random.Generator
) -> Modes:
    """With any of the `other_modes` that is better; the same object if none is."""
    found = other_modes(population, subjects, modes, rng)
    found.costs[0] -= _BETTER
    if not (best := found.costs.argmin(axis=0)).any():
        return modes
    found = found.take((best, np.arange(len(subjects))))
    return most_likely(population, subjects, found.draws, found.excess, tolerance=1e-6)


class Sample(NamedTuple):
    """Draws from each subject's posterior, by importance sampling."""

    draws: ManyDraws
    values: Float[np.ndarray, "copies rows channels"]
    # Each subject's add up to 1.
    weights: Weights


def sample(
    population: Population,
    subjects: Subjects,
    modes: Modes,
    count: int,
    rng: np.random.Generator,
    prior_sd: float = 1.0,
) -> Sample:
    """So many of each subject, proposed by Laplace's approximation."""
    factors = factors_of(modes.information + (prior_sd**-2 - 1) * np.eye(modes.draws.shape[1]))
    normal = balanced(rng, (count, *modes.draws.shape))
    draws = modes.draws + np.einsum("sij,csj->csi", factors, normal)
    values, deviances = [], []
    for part, found in responses(population, subjects, draws):
        values.append(found.values.reshape(-1, len(subjects.data), found.values.shape[1]))
        deviances.append(part.scored(found.values).deviance.reshape(-1, len(subjects)))
    costs = np.concatenate(deviances) + np.sum((draws / prior_sd) ** 2 - normal**2, axis=2)
    return Sample(draws, np.concatenate(values), truncated(-costs / 2))


def truncated(logs: Weights) -> Weights:
    """Importance weights from their logarithms, cut as by Ionides so that no one draw decides."""
    weights = special.softmax(np.maximum(logs, -1e300), axis=0)
    weights = np.minimum(weights, len(weights) ** -0.5)
    return np.asarray(weights / weights.sum(axis=0))


def resampled(weights: Weights, count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The index of so many of each subject's copies, by systematic resampling."""
    shares = (np.arange(count)[:, None, None] + rng.random(weights.shape[1])) / count
    return np.argmax(weights.cumsum(axis=0) >= shares, axis=1), np.arange(weights.shape[1])


def factors_of(information: Curvatures) -> Curvatures:
    """F, with F·Fᵀ the inverse."""
    values, vectors = np.linalg.eigh(information)
    # The prior's alone is about 1, so far less is rounding.
    return vectors / np.sqrt(np.maximum(values, 0.01))[..., None, :]


def responses(
    population: Population, subjects: Subjects, draws: ManyDraws
) -> Iterator[tuple[Subjects, Response]]:
    """Some copies of the subjects at a time, and their response."""
    for part, own in _chunks(subjects, draws):
        yield part, population.respond(part, own)


def balanced(rng: np.random.Generator, shape: tuple[int, ...]) -> ManyDraws:
    """Standard normal values, of which the second half are the first's negatives."""
    half = rng.normal(size=((shape[0] + 1) // 2, *shape[1:]))
    return np.concatenate([half, -half])[: shape[0]]


def solved(matrices: Curvatures, right: np.ndarray) -> np.ndarray:
    """Each system's solution, even if rounding has made it singular."""
    try:
        return np.asarray(np.linalg.solve(matrices, right))
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.pinv(matrices) @ right)


def definite(information: Curvatures, excess: Curvatures) -> Curvatures:
    """Their sum where that is clearly positive definite, and else the information."""
    total = np.nan_to_num(information + excess, posinf=0, neginf=0)
    least = np.linalg.eigvalsh(total - _LEAST_CURVATURE * information)[..., 0]
    return np.where((least > 0)[..., None, None], total, information)


def secant(curvature: Curvatures, step: Draws, change: Draws) -> Curvatures:
    """The BFGS update for that change of the gradient, wherever the cost bent upward."""
    moved = (curvature @ step[..., None])[..., 0]
    seen, expected = (np.sum(each * step, axis=-1)[..., None, None] for each in (change, moved))
    update = change[..., None] * change[..., None, :] / seen
    update -= moved[..., None] * moved[..., None, :] / expected
    return np.where((seen > _LEAST_CURVATURE * expected) & (seen < np.inf), update, 0) + curvature


def parts_of(subjects: Subjects, copies: int) -> list[SubjectIndices]:
    """Some subjects at a time, of which so many copies can be solved in one call."""
    count = min(-(-copies * subjects.size // _MOST_ROWS), len(subjects))
    return np.array_split(np.arange(len(subjects)), count)


def _chunks(subjects: Subjects, draws: ManyDraws) -> Iterator[tuple[Subjects, Draws]]:
    size = max(_MOST_ROWS // subjects.size, 1)
    for begin in range(0, len(draws), size):
        own = draws[begin : begin + size]
        yield subjects.copies(len(own)), own.reshape(-1, own.shape[2])


def _at(population: Population, subjects: Subjects, draws: Draws) -> Modes:
    found = population.respond(subjects, draws, np.zeros(len(population.values), dtype=bool))
    deviances, gradients, information = subjects.derivatives(found.values, found.slopes)
    information += np.eye(draws.shape[1])
    costs = deviances + np.sum(draws**2, axis=1)
    return Modes(draws, costs, gradients + draws, information, np.zeros(information.shape))
