"""The marginal likelihood by adaptive importance sampling, for draws that move an event.

Where a subject's lag passes one of its samples, Laplace's approximation jumps, and its optimum is
biased. Here the proposal is a mixture of normals, each about a draw from the last posterior and
with the curvature there. The gradient is the posterior mean of the score, by Fisher's identity.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from nullcline.inference.mixed.marginal import Mixed
from nullcline.inference.mixed.modes import (
    ManyDraws,
    Sample,
    balanced,
    factors_of,
    most_likely,
    other_modes,
    parts_of,
    resampled,
    solved,
    truncated,
)
from nullcline.inference.mixed.population import Population, ValueMask
from nullcline.inference.mixed.steps import Steps
from nullcline.inference.mixed.subjects import PerSubject, Subjects
from nullcline.inference.optimize.levenberg import Quadratic, predicted_gain, step_of
from nullcline.shapes import Curvature, Float
from nullcline.time_limit import out_of_time

# The normals in each subject's mixture.
_KERNELS = 8
# The draws from it in each round, of a rough fit and of a final one. Short steps need more.
_ROUGH_COUNTS, _COUNTS = (16,) * 8, (32, 64, 96, 96, 128, 128, 128, 192, 192)
# Of a normal's variance, so that the weights have light tails.
_WIDER = 1.2
# In deviance: what the next step may promise where a rough fit ends; where a final one does, which
# is within the sampling error; and where its last round still counts as converged.
_ROUGH, _SETTLED, _NEARLY = 3.0, 0.4, 2.0
_DAMPING = 1e-3


class _Proposal(NamedTuple):
    centres: ManyDraws
    information: Float[np.ndarray, "copies subjects draws draws"]


class _Round(NamedTuple):
    """By subject. The derivatives are of half the deviance."""

    deviances: PerSubject
    gradients: Float[np.ndarray, "subjects free"]
    curvatures: Float[np.ndarray, "subjects free free"]
    sample: Sample
    following: _Proposal
    # How the centres of that move with the values.
    drift: Float[np.ndarray, "copies subjects draws free"]


def by_sampling(fit: Mixed, rng: np.random.Generator, roughly: bool = False) -> Mixed:
    """To the optimum, by Newton's steps."""
    if not np.isfinite(fit.cost):
        return fit
    population, subjects, parameters = fit.population, fit.subjects, fit.parameters
    proposal = _first_proposal(fit, rng)
    counts, settled = (_ROUGH_COUNTS, _ROUGH) if roughly else (_COUNTS, _SETTLED)
    for at, count in enumerate(counts):
        found = _round(population, subjects, parameters.free, proposal, count, rng)
        steps = Steps.of(population.values, parameters)
        local = _quadratic(found, steps)
        if not np.isfinite(found.deviances.sum() + local.curvature.sum() + local.gradient.sum()):
            return replace(fit, converged=False)
        gain = predicted_gain(local)
        if (at > 1 and gain < settled) or at == len(counts) - 1 or out_of_time():
            break
        values = steps.moved(step_of(local, _DAMPING))
        moves = found.drift @ (steps.distance(values) * steps.units)
        proposal = found.following._replace(centres=found.following.centres + moves.clip(-2, 2))
        population = population.with_values(values)
    drawn = found.sample
    likeliest = drawn.draws[drawn.weights.argmax(axis=0), np.arange(len(subjects))]
    modes = most_likely(population, subjects, likeliest, tolerance=0.1, iterations=4)
    sampled = found.deviances, drawn
    return Mixed(population, subjects, parameters, modes, gain < _NEARLY, sampled)


def _first_proposal(fit: Mixed, rng: np.random.Generator) -> _Proposal:
    """About each subject's modes, of which a lesser one has more than its share."""
    modes = other_modes(fit.population, fit.subjects, fit.modes, rng)
    chosen = resampled(
        special.softmax(-modes.deviances.clip(None, 1e300) / 4, axis=0), _KERNELS, rng
    )
    return _Proposal(modes.draws[chosen], modes.information[chosen])


def _quadratic(found: _Round, steps: Steps) -> Quadratic:
    parameters, values = steps.parameters, steps.values
    stated, bends = parameters.stated.derivatives(values)
    gradient = (
        found.gradients.sum(axis=0) + (stated + parameters.precision * values)[parameters.free]
    )
    curvature: Curvature = found.curvatures.sum(axis=0)
    curvature = curvature + np.diag((bends + parameters.precision)[parameters.free])
    metric = parameters.metric(curvature.diagonal())
    return Quadratic(0.0, 0.0, gradient, curvature, lambda *_: (None, 0.0), steps.room, metric)


def _round(
    population: Population,
    subjects: Subjects,
    free: ValueMask,
    proposal: _Proposal,
    count: int,
    rng: np.random.Generator,
) -> _Round:
    parts = [
        _of_some(
            population,
            subjects.take(own),
            free,
            _Proposal(*(e[:, own] for e in proposal)),
            count,
            rng,
        )
        for own in parts_of(subjects, 4 * count)
    ]
    deviances, gradients, curvatures, samples, following, drift = zip(*parts, strict=True)
    return _Round(
        np.concatenate(deviances),
        np.concatenate(gradients),
        np.concatenate(curvatures),
        Sample(*(np.hstack(each) for each in zip(*samples, strict=True))),
        _Proposal(*(np.hstack(each) for each in zip(*following, strict=True))),
        np.hstack(drift),
    )


def _of_some(
    population: Population,
    subjects: Subjects,
    free: ValueMask,
    proposal: _Proposal,
    count: int,
    rng: np.random.Generator,
) -> _Round:
    draws, log_densities = _proposed(proposal, count, rng)
    size, copies = draws.shape[2], subjects.copies(count)
    found = population.respond(copies, draws.reshape(-1, size), free)
    deviances, gradients, curvatures = (
        each.reshape(count, len(subjects), *each.shape[1:])
        for each in copies.derivatives(found.values, found.slopes)
    )
    gradients[:, :, :size] += draws
    curvatures[:, :, :size, :size] += np.eye(size)
    logs = -(deviances + np.sum(draws**2, axis=2)) / 2 - log_densities
    weights = truncated(logs)
    gradient, curvature, shift, stretch = _controlled(draws, weights, gradients, curvatures)
    chosen = resampled(weights, _KERNELS, rng)
    information = curvatures[chosen][:, :, :size, :size]
    # Half a step toward the mode, or the mixture would have twice the posterior's variance.
    inward = solved(information, gradients[chosen][:, :, :size, None])[..., 0] / 2
    return _Round(
        -2 * (special.logsumexp(logs, axis=0) - np.log(count)),
        gradient,
        curvature,
        Sample(draws, found.values.reshape(count, len(subjects.data), -1), weights),
        _Proposal(draws[chosen] - inward.clip(-0.5, 0.5), information),
        shift + draws[chosen][..., None] * stretch,
    )


def _proposed(
    proposal: _Proposal, count: int, rng: np.random.Generator
) -> tuple[ManyDraws, Float[np.ndarray, "copies subjects"]]:
    """Equally many draws from each normal, and their log density under the mixture."""
    centres, information = proposal.centres, proposal.information / _WIDER
    own, normal = np.arange(count) % len(centres), balanced(rng, (count, *centres.shape[1:]))
    draws = centres[own] + (factors_of(information)[own] @ normal[..., None])[..., 0]
    gaps = draws.swapaxes(0, 1) - centres[:, :, None]
    logs = np.linalg.slogdet(information)[1][:, :, None] - np.sum(gaps @ information * gaps, axis=3)
    return draws, special.logsumexp(logs / 2, axis=0).T - np.log(len(centres))


def _controlled(
    draws: ManyDraws,
    weights: Float[np.ndarray, "copies subjects"],
    gradients: Float[np.ndarray, "copies subjects all"],
    curvatures: Float[np.ndarray, "copies subjects all all"],
) -> tuple[np.ndarray, ...]:
    """Each subject's gradient and curvature in the values, if its draws are shifted and stretched
    to make up for them; and that shift and stretch. The gradients in those two have a posterior
    mean of zero, so they are control variates."""
    size = draws.shape[2]
    places = np.r_[:size, : gradients.shape[2]]
    scales = np.ones((*draws.shape[:2], len(places)))
    scales[:, :, size : 2 * size] = draws
    weighted = weights[:, :, None] * scales
    gradient = np.sum(weighted * gradients[:, :, places], axis=0)
    curvature = np.einsum(
        "csi,csij,csj->sij", weighted, curvatures[:, :, places][..., places], scales
    )
    # A stretch also changes the volume.
    gradient[:, size : 2 * size] -= 1
    curvature[:, size : 2 * size, size : 2 * size] += np.eye(size)
    own, shared = slice(2 * size), slice(2 * size, None)
    moves = -solved(curvature[:, own, own], curvature[:, own, shared])
    return (
        gradient[:, shared] + (gradient[:, None, own] @ moves)[:, 0],
        curvature[:, shared, shared] + curvature[:, shared, own] @ moves,
        moves[:, :size],
        moves[:, size:],
    )
