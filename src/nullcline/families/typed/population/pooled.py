"""One curve through all the subjects, from many starts. It gives the population's rough centre."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice

import numpy as np

from nullcline.backends.kernel import Kernel
from nullcline.inference.mixed.population import Draws, Population, Response, Values
from nullcline.inference.mixed.steps import Steps
from nullcline.inference.mixed.subjects import Subjects, stacked
from nullcline.inference.multistart import MultiStart, Optimum
from nullcline.inference.optimize.levenberg import Quadratic, Solve, minimize
from nullcline.language.tree import Name
from nullcline.models.parameters import Parameters
from nullcline.shapes import Columns, Float, Unknowns
from nullcline.time_limit import out_of_time

# Of a column's median size. Errors above it are relative, so that no wild start is hopeless and
# the tail of a decay counts.
_SMALL_VALUE = 0.3
# Of its start: a parameter may change sign once it has shrunk to the first. Steps there are short,
# so under the second its other sign is tried.
_SMALL_PARAMETER, _SHRUNK = 0.01, 0.05
# In powers of e: the sd of a prior about the start. Subjects that differ leave one curve so loose
# that a rate would otherwise run off to where it has no effect, and could not return.
_PRIOR_SD = 3.0
# Fits whose parameters are all within this factor lead to the same population.
_ALIKE = 1.5
_STARTS_A_BATCH, _BATCHES = 2, 12
# Starts agree to within what their priors move them: in deviance, or as a ratio of variances.
_AGREEING_DEVIANCE, _AGREEING_VARIANCE = 3.0, 1.03
# Starts also agree on a flat line. So a curve that leaves this share of the variance, as subjects
# that differ widely may, is believed only after so many.
_MOSTLY_LEFT, _BEFORE_FLAT = 0.7, 8
# Optima whose rates are exchanged, and pairs of states for each. Every exchange costs a fit.
_MOST_EXCHANGED, _MOST_PAIRS = 3, 4
# The curvature with which exchanged rates are held while the other parameters adapt.
_HELD = 1e6


@dataclass(frozen=True, eq=False)
class Pooled:
    """Every subject is the typical one. Its `parameters` leave the spreads and the noise fixed."""

    population: Population
    subjects: Subjects
    parameters: Parameters
    draws: Draws
    # The values from which it set out.
    origin: Values

    @cached_property
    def response(self) -> Response:
        """With slopes."""
        return self.population.respond(self.subjects, self.draws, self.parameters.free)

    @cached_property
    def steps(self) -> Steps:
        """From its values."""
        widths = _SMALL_PARAMETER * np.abs(self.origin) * (self.parameters.groups < 0)
        return Steps.of(self.population.values, self.parameters, widths)

    @cached_property
    def errors(self) -> tuple[Columns, Float[np.ndarray, "rows columns all"]]:
        """On the scale of an asinh, and zero in blank cells; and their slopes."""
        measured, used = self.subjects.data.measured, self._used
        sizes = [np.abs(own[seen]) for own, seen in zip(measured.T, used.T, strict=True)]
        small = _SMALL_VALUE * np.array([np.median(e[e > 0]) if e.any() else 1 for e in sizes])
        values = self.response.values[:, : len(small)]
        errors = np.arcsinh(values / small) - np.arcsinh(measured / small)
        slopes = self.response.slopes[:, : len(small)] / np.hypot(values, small)[:, :, None]
        return np.where(used, errors, 0), np.where(used[:, :, None], slopes, 0)

    @cached_property
    def variances(self) -> Float[np.ndarray, " columns"]:
        """The mean square error in each column."""
        return np.sum(self.errors[0] ** 2, axis=0) / self._used.sum(axis=0).clip(1) + 1e-20

    @cached_property
    def deviance(self) -> float:
        """As if the errors were independent; infinite if anything is undefined."""
        total = float(self._used.sum(axis=0) @ np.log(self.variances))
        return total if np.isfinite(total + self.errors[1].sum()) else np.inf

    @property
    def unexplained(self) -> float:
        """The share of the columns' variance that it leaves."""
        errors = self.response.values[:, : len(self.variances)] - self.subjects.data.measured
        spread = np.nanvar(self.subjects.data.measured, axis=0)
        return float(np.nanmean(np.nanmean(errors**2, axis=0) / spread))

    @property
    def cost(self) -> float:
        """With the priors."""
        values, parameters = self.steps.values, self.parameters
        penalty = parameters.stated.penalty(values) + parameters.precision @ values**2
        return float(self.deviance + penalty + np.sum(self.strayed**2))

    @property
    def strayed(self) -> Unknowns:
        """How far each free value lies from the origin, in sds of the prior about that."""
        is_named = (self.parameters.groups < 0)[self.parameters.free]
        return -self.steps.distance(self.origin) * is_named / _PRIOR_SD

    def with_values(self, values: Values) -> "Pooled":
        """From the same origin."""
        return replace(self, population=self.population.with_values(values))

    def is_like(self, other: "Pooled") -> bool:
        """Whether their named parameters are close."""
        named = self.parameters.free & (self.parameters.groups < 0)
        mine, theirs = (each.population.values[named] for each in (self, other))
        return bool(np.all(np.abs(mine - theirs) <= (_ALIKE - 1) * np.fmin(abs(mine), abs(theirs))))

    @cached_property
    def _used(self) -> np.ndarray:
        return (
            np.column_stack([each.rows for each in self.subjects.cells]) & self.subjects.data.seen
        )


@dataclass(frozen=True)
class _LeastSquares:
    # Combinations of the free values that must stay, on the scale of the steps.
    held: Float[np.ndarray, "held free"] | None = None

    def expand(self, point: Pooled) -> Quadratic[Pooled] | None:
        if not np.isfinite(point.cost):
            return None
        parameters, steps, (errors, slopes) = point.parameters, point.steps, point.errors
        slopes = stacked(slopes[:, :, point.draws.shape[1] :] / point.variances[:, None] ** 0.5)
        stated, bends = parameters.stated.derivatives(steps.values)
        gradient = (errors / point.variances**0.5).ravel() @ slopes
        gradient += (stated + parameters.precision * steps.values)[parameters.free]
        gradient += point.strayed / (_PRIOR_SD * steps.units)
        prior = (bends + parameters.precision)[parameters.free] + (_PRIOR_SD * steps.units) ** -2
        curvature = slopes.T @ slopes + np.diag(prior)
        metric = parameters.metric(curvature.diagonal())
        if self.held is not None:
            curvature = curvature + _HELD * (self.held / steps.units).T @ (self.held / steps.units)

        def move(step: Unknowns, share: float, _: Solve) -> tuple[Pooled, float]:
            moved = point.with_values(steps.moved(share * step))
            return moved, moved.cost

        return Quadratic(point.cost, point.cost, gradient, curvature, move, steps.room, metric)


def fitted(start: Pooled) -> Pooled:
    """The nearest optimum. A parameter that has shrunk to nothing may be a negative one."""
    found = _descended(start)
    values, parameters = found.population.values, found.parameters
    shrunk = np.abs(values) < _SHRUNK * np.abs(start.origin)
    shrunk &= parameters.free & (parameters.groups < 0)
    other = parameters.clipped(np.where(shrunk, -start.origin, values))
    if not np.any(other * values < 0) or out_of_time():
        return found
    other_signs = _descended(replace(found.with_values(other), origin=other))
    return other_signs if other_signs.deviance < found.deviance - _AGREEING_DEVIANCE else found


def _descended(start: Pooled) -> Pooled:
    """By whichever solver suits it."""
    if not np.isfinite(start.deviance):
        start = replace(start, population=replace(start.population, stiff=True))
    found = minimize(_LeastSquares(), start, iterations=30, tolerance=0.2, damping=0.03).point
    population = found.population.suited(found.subjects, found.draws, found.response.states)
    if population.stiff == found.population.stiff or not np.isfinite(found.deviance):
        return found
    other = replace(found, population=population)
    other = minimize(_LeastSquares(), other, iterations=30, tolerance=0.2).point
    return other if np.isfinite(other.deviance) else found


class PooledSearch(MultiStart[Pooled]):
    """Over the starts that it is given."""

    def __init__(self, starts: Iterator[Pooled]) -> None:
        super().__init__()
        self._starts = starts

    def batches(self) -> Iterator[Iterable[Optimum[Pooled] | None]]:
        for batch in range(_BATCHES):
            starts = islice(self._starts, _STARTS_A_BATCH * (1 if batch else 2))
            yield (Optimum(each, each.deviance) for each in map(fitted, starts))

    def is_enough(self) -> bool:
        best = self.best.point
        reach = max(_AGREEING_DEVIANCE, best.subjects.counts.sum() * np.log(_AGREEING_VARIANCE))
        agreeing = sum(each.deviance < best.deviance + reach for each in self.optima)
        has_looked = len(self.optima) >= _BEFORE_FLAT
        return agreeing >= 3 and (has_looked or best.unexplained < _MOSTLY_LEFT)

    def try_other_times(self) -> None:
        """A lag has an optimum between each two times at which the subjects are sampled."""
        best = self.best.point
        system, free = best.population.model.ode_system, best.parameters.free
        assert system is not None
        used = {n for each in system.events for part in each.timing for n in system.uses(part)}
        timed = [at for at, n in enumerate(system.parameters) if Name(n).label in used and free[at]]
        for factor in (0.5, 2.0) if timed and not out_of_time() else ():
            values = best.population.values
            values[timed] *= factor
            found = fitted(best.with_values(best.parameters.clipped(values)))
            self.add(Optimum(found, found.deviance))

    def try_exchanges(self) -> None:
        """Absorption and elimination can change places and leave the curve as it was. So the usual
        order is found for each optimum that has the other."""
        for each in self.different()[:_MOST_EXCHANGED]:
            if is_flipped(each.point.population, each.point.subjects, each.point.draws):
                for found in map(fitted, exchanges(each.point)):
                    self.add(Optimum(found, found.deviance))

    def different(self) -> list[Optimum[Pooled]]:
        """The best of each kind of optimum, best first."""
        found: list[Optimum[Pooled]] = []
        for each in sorted(self.optima, key=lambda each: each.deviance):
            if not any(each.point.is_like(other.point) for other in found):
                found.append(each)
        return found


def is_flipped(population: Population, subjects: Subjects, draws: Draws) -> bool:
    """Whether a depot, which is dosed and which no column shows, empties more slowly than a state
    that it feeds."""
    system = population.model.ode_system
    assert system is not None
    dosed = {change.target.label for event in system.events for change in event.changes}
    shown = {label for _, name in system.observed for label in system.uses(name)}
    if not (depots := [at for at, state in enumerate(system.states) if state in dosed - shown]):
        return False
    links = _typical_jacobian(
        population, subjects, draws, population.respond(subjects, draws).states
    )
    is_slower = links.diagonal()[depots] > links.diagonal()[:, None]
    return bool(np.any((links[:, depots] > 0) & is_slower))


def _typical_jacobian(
    population: Population, subjects: Subjects, draws: Draws, states: np.ndarray
) -> Float[np.ndarray, "states states"]:
    """The median over the rows of the field's derivatives in the state."""
    points = population.points(subjects, draws, states).take(
        slice(None, None, len(states) // 30 + 1)
    )
    return np.asarray(np.median(Kernel(population.model).jacobians(points), axis=0))


def exchanges(best: Pooled) -> Iterator[Pooled]:
    """For each pair of linked states, the fit in which each decays at the other's rate."""

    def jacobian(step: Unknowns) -> Float[np.ndarray, "states states"]:
        population = best.population.with_values(best.steps.moved(step * best.steps.units))
        return _typical_jacobian(population, best.subjects, best.draws, best.response.states)

    steps = np.eye(len(best.steps.units))
    links = jacobian(0 * steps[0])
    rates = np.log(-links.diagonal())
    pairs = [
        [one, other]
        for one, other in combinations(np.flatnonzero(np.isfinite(rates)), 2)
        if links[one, other] or links[other, one]
    ]
    if not pairs or best.population.model.has_network:
        return
    slopes = (
        np.array([np.log(-jacobian(1e-4 * step).diagonal()) - rates for step in steps]).T / 1e-4
    )
    for pair in pairs[:_MOST_PAIRS]:
        if out_of_time():
            return
        held = np.nan_to_num(slopes[pair], posinf=0, neginf=0)
        step = np.linalg.lstsq(held, rates[pair[::-1]] - rates[pair], rcond=1e-3)[0]
        twin = best.with_values(best.steps.moved(step * best.steps.units))
        twin = replace(twin, origin=twin.population.values)
        # The others adapt first, or the pair would be pulled straight back.
        yield minimize(_LeastSquares(held), twin, iterations=8, tolerance=1.0).point
