"""The marginal likelihood of a population: first-order conditional estimation with interaction.

A subject costs its deviance, its squared draws and log det(I + JᵀWJ), all at its most likely draws.
The last term needs second derivatives, and each of those is in a draw. So one further solution for
each draw, with it moved a little, gives them all.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nullcline.inference.mixed.modes import Modes, Sample, definite, most_likely, solved
from nullcline.inference.mixed.population import Draws, Population, Slopes, Values
from nullcline.inference.mixed.steps import Steps
from nullcline.inference.mixed.subjects import PerSubject, Subjects, stacked
from nullcline.inference.objective import Linearization, Objective, Posterior
from nullcline.inference.optimize.levenberg import Quadratic, Solve, minimize, predicted_gain
from nullcline.inference.stated import Channels
from nullcline.models.base import Model
from nullcline.models.parameters import Parameters
from nullcline.models.priors import with_prior_rows
from nullcline.shapes import Curvature, Float, Unknowns
from nullcline.time_limit import out_of_time

# Of finite differences: in a draw, and in standard errors of a channel.
_DRAW_STEP, _CHANNEL_STEP = 1e-5, 1e-4
# For each unit of a draw: a slope that changes by more than this multiple has jumped at a kink.
_KINK = 300.0
# In standard errors: the step over which the observed curvature is taken.
_CURVATURE_STEP = 0.05
# Of the expected curvature. An observed one under the first is within its own error; and one over
# the second comes from a kink or a bound.
_CREDIBLE = 0.01, 5.0
_MOST_ASYMMETRY = 0.3
# Each takes a linearisation.
_MOST_OBSERVED = 40
# In deviance: where no step succeeds, as at a kink, a fit that promises less has converged. It is
# then within one standard error of where it was heading.
_STALLED = 1.0
# Of the tolerance: a step that promises less is not worth solving the subjects for.
_NO_GAIN = 0.1


@dataclass(frozen=True, eq=False)
class Mixed:
    """A fit in progress: the population, and each subject's most likely draws under it."""

    population: Population
    subjects: Subjects
    # Of the population's `values`.
    parameters: Parameters
    modes: Modes
    converged: bool = False
    # Where Laplace's approximation does not serve: each subject's deviance, and its draws.
    sampled: tuple[PerSubject, Sample] | None = None

    @classmethod
    def begin(
        cls, population: Population, subjects: Subjects, parameters: Parameters, draws: Draws
    ) -> Self:
        """With the modes that these draws lead to."""
        return cls(population, subjects, parameters, most_likely(population, subjects, draws))

    @property
    def model(self) -> Model:
        """With the population's values."""
        return self.population.model

    @property
    def deviances(self) -> PerSubject:
        """−2 log marginal likelihood."""
        return self.sampled[0] if self.sampled else self.modes.deviances

    @cached_property
    def cost(self) -> float:
        """Their sum, and the priors' penalty."""
        values, parameters = self.population.values, self.parameters
        penalty = parameters.stated.penalty(values) + parameters.precision @ values**2
        total = float(self.deviances.sum() + penalty)
        return total if np.isfinite(total) else np.inf

    def with_values(self, values: Values) -> Self:
        """With the modes found anew."""
        return self.under(self.population.with_values(values))

    def under(self, population: Population) -> Self:
        """The same, for any change of the population."""
        modes = most_likely(population, self.subjects, self.modes.draws, self.modes.excess)
        return replace(self, population=population, modes=modes, sampled=None)


class Marginal(Objective[Mixed]):
    """For one set of subjects."""

    def __init__(self, start: Mixed, tolerance: float = 0.0) -> None:
        self.tolerance = tolerance
        self.copies = start.subjects.copies(start.modes.draws.shape[1] + 1)

    def linearize(self, point: Mixed) -> "Laplace":
        return Laplace(self, point)


def descend(start: Mixed, tolerance: float = 1e-3, iterations: int = 60) -> Mixed:
    """To the nearest optimum."""
    if not np.isfinite(start.cost):
        return start
    problem = Marginal(start, tolerance)
    found = minimize(problem, start, iterations=iterations, tolerance=tolerance, damping=1e-2)
    if found.converged or not np.isfinite(found.cost):
        return replace(found.point, converged=found.converged)
    local = problem.expand(found.point)
    return replace(found.point, converged=bool(local and predicted_gain(local) < _STALLED))


class Laplace(Linearization[Mixed]):
    """The exact gradient, and the expected curvature."""

    def __init__(self, problem: Marginal, point: Mixed) -> None:
        self.problem, self.point, self.parameters = problem, point, point.parameters
        self.cost, self.steps = point.cost, Steps.of(point.population.values, point.parameters)
        subjects, draws = point.subjects, point.modes.draws
        count, identity = draws.shape[1], np.eye(draws.shape[1])
        self.values, slopes, bends = self._response()
        _, scores, weights = subjects.scored(self.values)
        by_score, by_weight = self._changes(slopes, scores, weights)
        bends = _without_kinks(bends, slopes, weights)
        own, roots = slopes[:, :, :count], np.sqrt(weights)[:, :, None]
        # Each cell's slopes in its subject's draws, in standard errors.
        self.whitened = roots * own
        self.information = identity + subjects.sum(self.whitened.mT @ self.whitened)
        spread = solved(self.information, identity[None])[subjects.of_rows] @ own.mT
        variances = np.einsum("rdc,rcd->rc", spread, own)
        # For each draw, how the logarithm of its effect changes; and that of the determinant.
        stretches = subjects.sum(np.einsum("rdc,drcu->rdu", spread * weights[:, None], bends))
        rows = (variances[:, None] @ by_weight / 2 - scores[:, None] @ slopes)[:, 0]
        gradients = subjects.sum(rows) + stretches.sum(axis=1)
        gradients[:, :count] += draws
        observed = -subjects.sum(own.mT @ by_score + np.einsum("rc,drcu->rdu", scores, bends))
        inner = identity + (observed[:, :, :count] + observed[:, :, :count].mT) / 2
        self._inner = definite(self.information, inner - self.information)
        # How the modes move with the values.
        self.drift = -solved(self._inner, observed[:, :, count:])
        self._shared = roots * slopes[:, :, count:]
        self.leverages = weights * variances
        self._stretches = self._along_modes(stretches[:, : point.population.drawn])
        self._add_priors(self._along_modes(gradients[:, None]).sum(axis=(0, 1)))

    @property
    def finite(self) -> bool:
        return super().finite and bool(np.isfinite(self.gradient).all())

    @property
    def observations(self) -> int:
        return int(self.point.subjects.counts.sum())

    @cached_property
    def left(self) -> tuple[Slopes, Float[np.ndarray, "subjects draws free"]]:
        """The slopes in the values, in standard errors, once the draws have made up for what they
        can: those of the cells, and those of the draws."""
        subjects = self.point.subjects
        shifts = solved(self.information, subjects.sum(self.whitened.mT @ self._shared))
        cells = self._shared - self.whitened @ shifts[subjects.of_rows]
        for each in subjects.cells:
            # A cell that sets a draw has that much less to say of the noise.
            kept = np.sqrt(np.clip(1 - self.leverages[:, each.stated.column], 0, 1))
            cells[:, each.stated.channels[1:]] *= kept[:, None, None]
        return cells, shifts

    def quadratic(self) -> Quadratic[Mixed]:
        metric = self.parameters.metric(self.curvature.diagonal())
        given = self.gradient, self.curvature, self._move, self.steps.room, metric
        return Quadratic(self.cost, self.cost, *given)

    def freedom(self, posterior: Posterior) -> float:
        """The subjects, less the one that a population's centre takes."""
        return max(np.count_nonzero(self.point.subjects.counts) - 1.0, 1.0)

    def widening(self, posterior: Posterior) -> Curvature:
        """From the expected curvature to the observed."""
        factor, (down, up) = posterior.factor, self.steps.room
        observed, steps = np.eye(len(factor)), _CURVATURE_STEP * factor.T
        if self.point.sampled or len(factor) > _MOST_OBSERVED or out_of_time():
            return observed
        own = np.flatnonzero(np.all((steps >= down) & (steps <= up), axis=1))
        changes = [self._gradient_change(step) @ factor[:, own] for step in steps[own]]
        found = np.reshape(changes, (len(own), len(own))) / _CURVATURE_STEP
        # It is symmetric but for its error.
        if np.all(np.abs(found - found.T) < _MOST_ASYMMETRY):
            observed[np.ix_(own, own)] = (found + found.T) / 2
        values, vectors = np.linalg.eigh(observed)
        values = np.where(values < _CREDIBLE[1], np.maximum(values, _CREDIBLE[0]), 1.0)
        return vectors / np.sqrt(values)

    def effects(self) -> tuple[Float[np.ndarray, "residuals named"], Float[np.ndarray, " named"]]:
        named = np.flatnonzero(self.parameters.free[: len(self.parameters.names)])
        effects = np.zeros((len(self._rows), len(self.parameters.names)))
        lengths = np.zeros(len(self.parameters.names))
        effects[:, named] = self._rows[:, : len(named)]
        lengths[named] = np.linalg.norm(self._shared, axis=(0, 1))[: len(named)]
        return with_prior_rows(effects, lengths, self._stated_prior)

    @cached_property
    def _rows(self) -> Float[np.ndarray, "residuals free"]:
        return np.vstack([stacked(each) for each in self.left])

    def _response(self) -> tuple[Channels, Slopes, Float[np.ndarray, "draws rows channels all"]]:
        """The channels, their slopes, and the change of those with each draw."""
        point, draws = self.point, self.point.modes.draws
        count, rows = draws.shape[1], len(point.subjects.data)
        moved = draws + _DRAW_STEP * np.eye(count + 1, count, -1)[:, None]
        found = point.population.respond(
            self.problem.copies, moved.reshape(-1, count), self.parameters.free
        )
        used = point.subjects.used(found.values.shape[1])[:, :, None]
        slopes = np.where(used, found.slopes.reshape(count + 1, rows, *found.slopes.shape[1:]), 0)
        return found.values[:rows], slopes[0], (slopes[1:] - slopes[0]) / _DRAW_STEP

    def _changes(self, slopes: Slopes, scores: Channels, weights: Channels) -> list[Slopes]:
        """The slopes of the scores and of the weights. Columns are independent, so the same
        argument of each is moved at once."""
        subjects, values = self.point.subjects, self.values
        found = [np.zeros(slopes.shape), np.zeros(slopes.shape)]
        steps = np.ones(values.shape)
        for each in subjects.cells:
            arguments = each.admissible(values)
            sizes = zip(each.stated.distribution.information(*arguments), arguments, strict=True)
            for at, (information, value) in enumerate(sizes):
                # All but the centre must stay positive.
                size = np.fmin(information**-0.5, 10 * value if at else np.inf)
                steps[each.rows, each.stated.channels[at]] = _CHANNEL_STEP * size
        distributions = [each.stated.channels for each in subjects.cells]
        for argument in range(max(map(len, distributions))):
            having, moved = [each for each in distributions if argument < len(each)], values.copy()
            for channels in having:
                moved[:, channels[argument]] += steps[:, channels[argument]]
            after = subjects.scored(moved)[1:]
            for channels in having:
                along = slopes[:, [channels[argument]]] / steps[:, [channels[argument]], None]
                for total, new, old in zip(found, after, (scores, weights), strict=True):
                    total[:, channels] += (new - old)[:, channels, None] * along
        return found

    def _along_modes(
        self, slopes: Float[np.ndarray, "subjects rows all"]
    ) -> Float[np.ndarray, "subjects rows free"]:
        """From slopes in the draws and the values, to those in the values as the modes follow."""
        count = self.drift.shape[1]
        return slopes[:, :, count:] + slopes[:, :, :count] @ self.drift

    def _add_priors(self, gradient: Unknowns) -> None:
        parameters, values = self.parameters, self.steps.values
        stated, self._stated_prior = parameters.stated.derivatives(values)
        self.gradient = gradient + (stated + parameters.precision * values)[parameters.free]
        self.prior = (self._stated_prior + parameters.precision)[parameters.free]
        # Least squares sees half of the information on a spread; the determinant has the rest.
        stretches = stacked(self._stretches)
        self.curvature = self._rows.T @ self._rows + stretches.T @ stretches + np.diag(self.prior)

    def _predicted(self, values: Values) -> Draws:
        """The modes under other values, to first order."""
        return self.point.modes.draws + self.drift @ (
            self.steps.distance(values) * self.steps.units
        )

    def _move(self, step: Unknowns, share: float, _: Solve) -> tuple[Mixed, float]:
        point, values = self.point, self.steps.moved(share * step)
        if -share * self.gradient @ step < _NO_GAIN * self.problem.tolerance:
            return point, np.inf
        population, old = point.population.with_values(values), point.modes.draws
        draws = old + (self._predicted(values) - old).clip(-2, 2)
        # The determinant errs in proportion to the draws, and must not hide the gain.
        tolerance = np.clip((0.02 * share * self.gradient @ step) ** 2 / len(old), 1e-9, 1e-2)
        excess = self._inner - self.information if tolerance < 1e-2 else None
        modes = most_likely(population, point.subjects, draws, excess, tolerance, iterations=15)
        moved = replace(point, population=population, modes=modes)
        return moved, moved.cost

    def _gradient_change(self, step: Unknowns) -> Unknowns:
        """Over a short step. The gradient itself corrects for the error in the modes."""
        point, values = self.point, self.steps.moved(step)
        modes = point.modes._replace(draws=self._predicted(values))
        population = point.population.with_values(values)
        other = Laplace(self.problem, replace(point, population=population, modes=modes))
        return other.gradient * other.steps.units / self.steps.units - self.gradient


def _without_kinks(
    bends: Float[np.ndarray, "draws rows channels all"], slopes: Slopes, weights: Channels
) -> Float[np.ndarray, "draws rows channels all"]:
    count, roots = len(bends), np.sqrt(weights)
    sizes = 1 + roots * np.abs(slopes[:, :, :count]).max(axis=2)
    is_smooth = roots * np.abs(bends[..., :count]).max(axis=3) < _KINK * sizes
    return np.where(is_smooth[..., None], bends, 0)
