"""The maximum of a population's marginal likelihood, from no guess."""

from dataclasses import replace

import numpy as np

from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.families.typed.optima import EQUAL
from nullcline.families.typed.population.pooled import Pooled, PooledSearch, exchanges, is_flipped
from nullcline.families.typed.population.starts import (
    correlation_parameters,
    mixed_start,
    pooled_starts,
    spread_parameters,
    typical_curve,
)
from nullcline.inference.growth import GROWTH_PENALTY
from nullcline.inference.mixed.importance import by_sampling
from nullcline.inference.mixed.marginal import Marginal, Mixed, descend
from nullcline.inference.mixed.modes import explored
from nullcline.inference.mixed.subjects import labels_of
from nullcline.inference.multistart import Optimum
from nullcline.inference.objective import PLAUSIBLE, Posterior
from nullcline.language.groups import spread_power
from nullcline.language.system import System
from nullcline.pipeline.candidate import Study
from nullcline.pipeline.checks.common import NEGLIGIBLE
from nullcline.time_limit import out_of_time

# Subjects on which starts are tried: this many, or enough for so many cells.
_SEARCH_SUBJECTS, _SEARCH_CELLS = 60, 400
# Pooled optima that are followed as populations, if their variance is within that factor of the
# best's. The differences between subjects hide much of what tells them apart.
_MOST_FOLLOWED, _NEAR_VARIANCE = 3, 1.3
# In deviance: where a rough fit stops; and how far behind it may be and still win.
_ROUGH, _OUT_OF_REACH = 0.5, 15.0
# The same where a lag makes the cost jump by about so much.
_AMONG_JUMPS = 3.0
# Steps by Laplace's approximation, each of which is checked, before sampling takes over.
_BEFORE_SAMPLING = 3
# Of a curve's variance: what an exchange of two rates may change, and still be a rival.
_SAME_CURVE = 0.01
# Beside the prior's: information on a draw at which its spread makes itself felt.
_FELT = 0.1
# Rounds in which subjects may find better modes.
_ROUNDS = 3
# Updates of the priors of a net's weights.
_PRIOR_ROUNDS = 4
# Of the noise, as a share of the columns: the solver's error, which then hides no gain; and one
# that is far under the error of sampling.
_SOLVER_SHARE, _SAMPLED_SHARE = 1e-5, 1e-3


def find_optima(system: System, study: Study) -> list[Optimum[Mixed]]:
    """The different optima on all the data, the preferred one first."""
    part, found = _sample(system, study.data), list[Mixed]()
    rough = _rough_fits(system, part, study)
    for each in _ranked(rough, system, _OUT_OF_REACH):
        is_hopeful = each.cost < min(other.cost for other in rough) + _OUT_OF_REACH
        if not found or (is_hopeful and not _is_among(each, found) and not out_of_time()):
            whole = finished(each if part is study.data else on(each, study.data), study.rng)
            found += [whole] if np.isfinite(whole.cost) else []
    if not found:
        raise NullclineError(
            "The equations are undefined or overflow for some subject at every start that was "
            "tried. Look for a division by zero or the logarithm of a negative value, or give "
            "guesses, as in k_pop ~ 0.5."
        )
    best, *others = _ranked(found, system, PLAUSIBLE)
    # An unusual optimum must lead by more, for its rivals to go unmentioned.
    doubt = PLAUSIBLE if is_flipped(best.population, best.subjects, best.modes.draws) else 0
    return [Optimum(best, best.cost + doubt), *(Optimum(each, each.cost) for each in others)]


def _rough_fits(system: System, data: Data, study: Study) -> list[Mixed]:
    """From the best pooled fits, and then from the best of those with two rates exchanged."""
    study.progress("Fitting one curve from several starts", 0.0)
    search = PooledSearch(pooled_starts(system, data, study.options.noise, study.rng)).run()
    if not search.optima:
        return []
    search.try_other_times()
    search.try_exchanges()
    study.progress("Fitting the population", 0.3)
    found: list[Mixed] = []
    for pooled in _hopeful(search):
        if not (found and out_of_time()):
            fit = _roughly(mixed_start(pooled, system), system, study.rng)
            found += [fit] if np.isfinite(fit.cost) else []
    exchanged = None
    # The twin of a fit that was stuck may be the better, and its own twin better still.
    for _ in range(2):
        if not found or (best := min(found, key=lambda each: each.cost)) is exchanged:
            break
        exchanged = best
        for twin in exchanges(typical_curve(best, system)):
            if twin.unexplained < _SAME_CURVE:
                start = mixed_start(replace(twin, subjects=best.subjects), system)
                fit = _roughly(start, system, study.rng)
                found += [fit] if np.isfinite(fit.cost) else []
    return found


def on(fit: Mixed, data: Data) -> Mixed:
    """The same population with other subjects."""
    population = fit.population
    subjects = population.subjects(data).without_blanks(fit.model)
    return Mixed.begin(population, subjects, fit.parameters, population.typical_draws(subjects))


def finished(fit: Mixed, rng: np.random.Generator) -> Mixed:
    """Converged, with no subject in a poor mode."""
    fit = _suited(fit if np.isfinite(fit.cost) else with_best_modes(fit, rng))
    for _ in range(_PRIOR_ROUNDS if fit.parameters.has_priors else 0):
        fit = _with_best_priors(descend(fit, _ROUGH, 15))
    if fit.population.timed_draws:
        return by_sampling(_revived(replace(fit, sampled=None)), rng)
    for _ in range(_ROUNDS):
        fit = descend(fit, 0.1 if fit.parameters.has_priors else 1e-3)
        if not np.isfinite(fit.cost) or out_of_time():
            break
        other = _suited(_revived(with_best_modes(fit, rng)))
        if other is fit:
            break
        fit = replace(other, converged=fit.converged and other.cost > fit.cost - _ROUGH)
    if fit.converged or out_of_time():
        return fit
    # Laplace's approximation also breaks where two modes of a subject merge.
    sampled = by_sampling(fit, rng)
    return sampled if sampled.converged else fit


def refitted(fit: Mixed) -> Mixed:
    """From near its optimum, closely enough for a test on other subjects."""
    if fit.population.timed_draws:
        return descend(fit, _AMONG_JUMPS, _BEFORE_SAMPLING)
    return descend(fit, tolerance=0.05, iterations=15)


def with_best_modes(fit: Mixed, rng: np.random.Generator) -> Mixed:
    """The same object, unless another start leads some subject to a better mode."""
    modes = explored(fit.population, fit.subjects, fit.modes, rng)
    return fit if modes is fit.modes else replace(fit, modes=modes, sampled=None)


def with_growing_noise(fit: Mixed, rng: np.random.Generator) -> Mixed:
    """With noise that grows with the value, in the columns that allow it, if the data show that."""
    population, free = fit.population, fit.parameters.free.copy()
    noise, values, count = population.observation, population.values, len(fit.model.theta)
    may_grow = noise.may_grow & (noise.relative > NEGLIGIBLE)
    columns = np.array([column for column in population.plain if may_grow[column]], int)
    if not len(columns) or out_of_time():
        return fit
    sizes = np.sqrt(np.nanmean(fit.subjects.data.measured**2, axis=0))
    rises = count + len(noise.sigma) + columns
    values[count + columns], values[rises] = (
        0.7 * np.array([noise.sigma, noise.sigma / sizes])[:, columns]
    )
    free[rises] = True
    grown = replace(fit, parameters=replace(fit.parameters, free=free)).with_values(values)
    grown = descend(grown, _ROUGH, 20)
    # An exact zero, as before a dose, gains without limit from any noise that vanishes there.
    data = fit.subjects.data
    others = population.subjects(data.without(data.measured == 0))
    before, after = (replace(e, subjects=others).under(e.population).cost for e in (fit, grown))
    return finished(grown, rng) if after < before - GROWTH_PENALTY else fit


def at_bounds(fit: Mixed, posterior: Posterior) -> Mixed:
    """Steps only approach a bound. This puts each value on its bound, if that fits as well."""
    values, parameters = fit.population.values, fit.parameters
    low, high = parameters.low, parameters.high
    ends = np.where(values - low < high - values, low, high)
    near = np.abs(ends - values)[parameters.free] * np.sqrt(posterior.local.curvature.diagonal())
    least, sampled = replace(fit, sampled=None).cost, fit.sampled
    for place in np.flatnonzero(parameters.free)[near < 0.3]:
        moved = fit.population.values
        moved[place] = ends[place]
        if (other := fit.with_values(moved)).cost < least + EQUAL:
            fit = replace(other, sampled=sampled)
    return fit


def _sample(system: System, data: Data) -> Data:
    """Subjects from all over the table, which may be sorted by dose or by group."""
    subject = np.unique(labels_of(system, data)[1], return_inverse=True)[1]
    count = subject.max() + 1
    wanted = max(_SEARCH_SUBJECTS, _SEARCH_CELLS * count // data.seen.sum())
    if count <= 1.5 * wanted or system.grouped:
        return data
    return data.take(np.isin(subject, np.random.default_rng(0).permutation(count)[:wanted]))


def _hopeful(search: PooledSearch) -> list[Pooled]:
    """Those that are flipped have twins among the others, or else will be given one."""
    reach = search.best.point.subjects.counts.sum() * np.log(_NEAR_VARIANCE)
    near = [e.point for e in search.different() if e.deviance < search.least_deviance + reach]
    usual = [each for each in near if not is_flipped(each.population, each.subjects, each.draws)]
    return (usual or near)[:_MOST_FOLLOWED]


def _roughly(start: Mixed, system: System, rng: np.random.Generator) -> Mixed:
    """Correlations are freed last. One of the wrong sign can press a spread to zero, and then has
    no slope by which to turn."""
    if places := correlation_parameters(system):
        held = _descended(_holding(start, places), system, rng)
        start = replace(_revived(replace(held, sampled=None)), parameters=start.parameters)
    return _descended(start, system, rng)


def _holding(fit: Mixed, places: list[int]) -> Mixed:
    free = fit.parameters.free.copy()
    free[places] = False
    return replace(fit, parameters=replace(fit.parameters, free=free))


def _descended(start: Mixed, system: System, rng: np.random.Generator) -> Mixed:
    """A subject that responds smoothly to its doses seldom has several modes. One with a lag, or
    one that may oscillate, often has."""
    if system.events and not start.population.timed_draws and np.isfinite(start.cost):
        return descend(start, _ROUGH, 20)
    if start.population.timed_draws:
        # While the noise is large, no subject has reason to cross a sample, and these would vanish.
        spreads = [place for each in system.drawn for place in spread_parameters(system, each)]
        found = _holding(with_best_modes(start, rng), spreads)
        found = replace(descend(found, _AMONG_JUMPS, _BEFORE_SAMPLING), parameters=start.parameters)
        return by_sampling(_suited(found), rng, roughly=True)
    found = descend(with_best_modes(start, rng), _ROUGH, 20)
    other = with_best_modes(found, rng)
    return descend(other, _ROUGH, 20) if other.cost < found.cost - _ROUGH else found


def _revived(fit: Mixed) -> Mixed:
    """A spread that has shrunk to nothing has no slope by which to return, so it is tried anew."""
    system = fit.model.ode_system
    assert system is not None
    effects = np.mean(np.diagonal(fit.modes.information, axis1=1, axis2=2), axis=0) - 1
    for drawn, effect in zip(system.drawn, effects, strict=False):
        if 0 < effect < _FELT / 10:
            values, (name, power) = fit.population.values, spread_power(drawn)
            values[: len(system.parameters)][np.equal(system.parameters, name)] *= (
                _FELT / effect
            ) ** (1 / power)
            other = fit.with_values(fit.parameters.clipped(values))
            fit = other if other.cost < fit.cost - EQUAL else fit
    return fit


def _suited(fit: Mixed) -> Mixed:
    """With a solver that suits its rates, and errs by far less than its noise."""
    old, subjects, draws = fit.population, fit.subjects, fit.modes.draws
    found = old.respond(subjects, draws)
    squares = subjects.scored(found.values).weights * np.nan_to_num(found.values) ** 2
    precision = np.sqrt(np.nan_to_num(squares[:, : len(old.columns)]).mean(axis=0).max())
    share = _SAMPLED_SHARE if old.timed_draws else _SOLVER_SHARE
    new, tolerance = old.suited(subjects, draws, found.states), share / precision
    if tolerance < old.tolerance / 3:
        new = replace(new, tolerance=max(tolerance, 1e-11))
    if (new.stiff, new.tolerance) == (old.stiff, old.tolerance):
        return fit
    other = fit.under(new)
    return other if np.isfinite(other.cost) else fit


def _with_best_priors(fit: Mixed) -> Mixed:
    local = Marginal(fit).linearize(fit)
    if not local.finite:
        return fit
    precision = fit.parameters.best_precision(fit.population.values, Posterior(local).determined)
    return replace(fit, parameters=replace(fit.parameters, precision=precision))


def _is_among(fit: Mixed, others: list[Mixed]) -> bool:
    """Whether a rough fit is on its way to one of them."""
    free = fit.parameters.free & (fit.parameters.groups < 0)
    own = fit.population.values[free]
    return any(np.allclose(own, each.population.values[free], 0.25, 0) for each in others)


def _ranked(fits: list[Mixed], system: System, reach: float) -> list[Mixed]:
    """Of those within `reach` of the least cost, first the nearest to the guesses; and then one
    that is not flipped, which would be unusual."""
    least, names = min((each.cost for each in fits), default=0), system.parameters

    def preference(fit: Mixed) -> tuple:
        pairs = [(fit.model.theta[names.index(n)], guess) for n, guess in system.guesses.items()]
        away = sum(abs(a - b) / (abs(a) + abs(b) + 1e-300) for a, b in pairs)
        flipped = is_flipped(fit.population, fit.subjects, fit.modes.draws)
        return fit.cost > least + reach, round(away), flipped, fit.cost

    return sorted(fits, key=preference) if len(fits) > 1 else fits
