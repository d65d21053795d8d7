"""First values for a population: its centre from the data's scales, and then its spreads and noise
from what one curve through all the subjects leaves."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from nullcline.backends.kernel import Kernel
from nullcline.data.dataset import Data, half_range
from nullcline.families.typed.likelihoods import first_observation
from nullcline.families.typed.population.pooled import Pooled
from nullcline.families.typed.starts import Starts
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import midrange
from nullcline.inference.mixed.marginal import Mixed
from nullcline.inference.mixed.population import Population, ValueMask, Values
from nullcline.inference.tightening import first_stage
from nullcline.language.evaluation import value_of
from nullcline.language.groups import Correlated, Drawn
from nullcline.language.system import System
from nullcline.language.tree import Expression, Name, only
from nullcline.models.equations import Equations
from nullcline.shapes import PerState, States

# Of the solver, until the noise is known.
_ROUGH_TOLERANCE = 1e-4
# Between two rows, for one curve and for a population. A trial that needs more is stiff, or wrong.
_ROUGH_STEPS, _MOST_STEPS = 400, 4000
# The sd of a lognormal draw to begin with; and for a normal one, its share of the centre.
_SPREADS = 0.1, 0.6
# Values that are tried for the parameter of a spread. It may be a logarithm, so some are negative.
_SIZES = np.r_[np.geomspace(1e-20, 1e20, 801), -np.geomspace(0.01, 50, 100)]
# A parameter of the noise moves by this factor, for as long as that gains so much deviance.
_NOISE_FACTOR, _NOISE_GAIN = 4.0, 2.0


def spread_parameters(system: System, drawn: Drawn) -> list[int]:
    """The places of those that set the sd of this draw, and not its centre."""
    centre, sd = map(system.uses, drawn.values)
    return [at for at, n in enumerate(system.parameters) if Name(n).label in sd - centre]


def correlation_parameters(system: System) -> list[int]:
    """The places of the correlations."""
    blocks = only(Correlated, system.statements)
    return [system.parameters.index(name.name) for each in blocks for name in each.correlations]


def centres(system: System, population: Population) -> ValueMask:
    """The values that move the typical subject's curve."""
    found = np.arange(len(population.values)) < len(population.model.theta)
    found[_undetermined(system)] = False
    return found


def pooled_starts(
    system: System, data: Data, noise: str, rng: np.random.Generator
) -> Iterator[Pooled]:
    """The user's guesses first, and then ever wilder draws."""
    for start in Starts(system, data, rng):
        if not system.events and any(state is not None for state in system.measured_states):
            # A free run from a poor guess is soon out of phase. This needs none.
            start = _without_spreads(system, first_stage(start) or start, start)
        yield _pooled(system, start, noise)


def mixed_start(pooled: Pooled, system: System) -> Mixed:
    """With spreads and noise that account for what the pooled fit leaves."""
    states = pooled.response.states
    population = replace(pooled.population, most_steps=_MOST_STEPS)
    population = population.suited(pooled.subjects, pooled.draws, states)
    # Rest is found soonest from near it.
    steady = [population.model.stated_starts[at][0] for at in population.model.steady_starts]
    centre = population.centre.copy()
    centre[steady] = np.median(states[pooled.subjects.data.first], axis=0)[steady]
    population = replace(population, centre=centre)
    if not population.unstated:
        population = replace(population, scales=state_scales(states))
    population = _with_noise(population.with_values(_spread(pooled, system)), pooled, system)
    parameters = replace(pooled.parameters, free=_fitted_values(population))
    return Mixed.begin(population, pooled.subjects, parameters, pooled.draws)


def typical_curve(fit: Mixed, system: System) -> Pooled:
    """The typical subject's own values as the data, which its parameters fit exactly."""
    population, data, draws = fit.population, fit.subjects.data, fit.modes.draws.copy()
    draws[:, : population.drawn] = 0
    values = population.respond(fit.subjects, draws).values[:, : len(population.columns)]
    subjects = population.subjects(replace(data, measured=np.where(data.seen, values, np.nan)))
    parameters = replace(fit.parameters, free=centres(system, population))
    return Pooled(population, subjects, parameters, draws, population.values)


def state_scales(states: States) -> PerState:
    """The greatest size of each; 1 for one that stays at zero."""
    sizes = np.abs(np.nan_to_num(states)).max(axis=0)
    return np.where(sizes > 0, sizes, 1.0)


def _without_spreads(system: System, rough: Estimate, start: Estimate) -> Estimate:
    """With the spreads as they were: where no draw acts, rounding moves them."""
    theta, kept = rough.model.theta.copy(), _undetermined(system)
    theta[kept] = start.model.theta[kept]
    return rough.with_theta(theta)


def _undetermined(system: System) -> list[int]:
    """The parameters that have no effect on the typical subject's curve."""
    spreads = [at for each in system.drawn for at in spread_parameters(system, each)]
    noise = map(system.parameters.index, system.noise_parameters)
    return [*spreads, *correlation_parameters(system), *noise]


def _pooled(system: System, start: Estimate, noise: str) -> Pooled:
    theta, nodes = start.model.theta.copy(), start.nodes
    for at in correlation_parameters(system):
        low, high = system.bounds[system.parameters[at]]
        theta[at] = system.first_values.get(system.parameters[at], (low + high) / 2)
    population = Population(
        start.model.replace(theta=theta),
        first_observation(start, noise),
        np.maximum(start.scales, np.abs(nodes).max(axis=0)),
        nodes[start.data.first].mean(axis=0),
        tolerance=_ROUGH_TOLERANCE,
        most_steps=_ROUGH_STEPS,
    )
    subjects = population.subjects(start.data).without_blanks(population.model)
    parameters = population.parameters(start.parameters, _fitted_values(population))
    free = centres(system, population)
    draws = population.typical_draws(subjects, nodes[subjects.source])
    found = Pooled(population, subjects, replace(parameters, free=free), draws, population.values)
    return _with_nets_scaled(found, system) if system.nets else found


def _with_nets_scaled(start: Pooled, system: System) -> Pooled:
    """To the range that their arguments take, which for hidden states only a run shows."""
    model = cast(Equations, start.population.model)
    points = start.population.points(start.subjects, start.draws, start.response.states)
    scaling = []
    for call, old in zip(system.nets, model.net_scaling, strict=True):
        seen = Kernel(model).evaluate(call.arguments, points)
        new = np.column_stack([[midrange(seen), half_range(seen)], old[:, -1]])
        scaling.append(new if np.isfinite(new).all() else old)
    model = model.replace(net_scaling=tuple(scaling))
    return replace(start, population=replace(start.population, model=model))


def _fitted_values(population: Population) -> ValueMask:
    free, count = np.zeros(len(population.values), dtype=bool), len(population.model.theta)
    plain = population.plain[: 1 if population.observation.pooled else None]
    free[:count] = free[count + np.array(plain, dtype=int)] = True
    return free


def _spread(pooled: Pooled, system: System) -> Values:
    """With each draw's effect an equal share of the errors, within reason."""
    values, (errors, slopes) = pooled.population.values, pooled.errors
    labels = [Name(name).label for name in (*system.parameters, *system.inputs)]
    inputs = np.median(pooled.subjects.data.inputs, axis=0)
    known = dict(zip(labels, np.r_[values[: len(system.parameters)], inputs], strict=True))

    def value(expression: Expression, given: dict) -> np.ndarray:
        others = dict.fromkeys(system.uses(expression), np.float64(1))
        return np.asarray(value_of(expression, system.definitions, others | known | given))

    for at, drawn in enumerate(system.drawn):
        centre, sd = (np.abs(value(each, {})) for each in drawn.values)
        wanted = sd * np.sqrt(np.sum(errors**2) / np.sum(slopes[:, :, at] ** 2) / len(system.drawn))
        unit = 1.0 if drawn.distribution.operation == "lognormal" else centre or sd
        # The slope of a lag says nothing of the samples that it could pass.
        wanted = np.inf if at in pooled.population.timed_draws else wanted
        wanted = np.fmin(wanted, _SPREADS[1] * unit)
        if drawn.distribution.operation == "lognormal":
            wanted = max(wanted, _SPREADS[0])
        own = spread_parameters(system, drawn)
        own = [place for place in own if system.parameters[place] not in system.first_values]
        reached = value(drawn.values[1], {labels[place]: _SIZES for place in own}) + 0 * _SIZES
        values[own] = _SIZES[np.nan_to_num(np.abs(np.log(reached / wanted)), nan=np.inf).argmin()]
    return pooled.parameters.clipped(values)


def _with_noise(population: Population, pooled: Pooled, system: System) -> Population:
    """Its parameters move together, so that a sum of them is sized, and then one by one."""
    data, states, count = pooled.subjects.data, pooled.response.states, len(population.model.theta)
    observation, values = population.observation, population.values
    columns = pooled.response.values[:, : len(observation.sigma)]
    errors = observation.residuals(columns, data.measured, np.ones(columns.shape))[0]
    sigma = np.sqrt(np.nanmean(errors**2, axis=None if observation.pooled else 0))
    values[count : count + len(columns.T)] = np.fmax(sigma / 2, 2 * observation.floor)
    # An exact zero, as before a dose, would ask for noise without limit as small.
    subjects = population.subjects(data.without(data.measured == 0))

    def deviance(values: Values) -> float:
        channels = population.with_values(values).channels(subjects, pooled.draws, states)
        return float(subjects.scored(channels).deviance.sum())

    names = [name for name in system.noise_parameters if name not in system.first_values]
    own = [system.parameters.index(name) for name in names]
    best = deviance(values) if own else 0.0
    for places in [own, *([place] for place in own if len(own) > 1)] if own else []:
        for factor in (1 / _NOISE_FACTOR, _NOISE_FACTOR):
            while True:
                trial = values.copy()
                trial[places] *= factor
                trial = pooled.parameters.clipped(trial)
                if not (cost := deviance(trial)) < best - _NOISE_GAIN:
                    break
                values, best = trial, cost
    return population.with_values(values)
