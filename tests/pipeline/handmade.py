"""Solutions and held-out tests that are made by hand, with errors of a chosen size."""

from dataclasses import replace

import numpy as np
from inference.tank import SDE, THETA, driven, estimate_on, path

from nullcline.inference.uncertainty import Uncertainty
from nullcline.models.equations import Equations
from nullcline.models.observation import ObservationModel
from nullcline.pipeline.scores import ColumnScore, LogDensities, Validation
from nullcline.pipeline.solution import Evidence, Solution
from nullcline.pipeline.verdict import grade


def held_out(rmse=0.01, mean=1.0, last=1.0, noise=0.0, **fields):
    """One column with a spread of 1."""
    return Validation("the end", (ColumnScore("x", rmse, mean, last, 1.0, noise),), **fields)


def typed(misfit=0.01, patterned=False, rows=100, **fields):
    """The true equations, on data that they miss by this share of the spread."""
    times = np.linspace(0, 6, rows)
    clean = path(times)
    errors = np.sin(2 * times) if patterned else (-1.0) ** np.arange(rows)
    # With no part along a constant or the path, their variance adds to that of the path.
    along = np.column_stack([np.ones(rows), clean])
    errors -= along @ np.linalg.lstsq(along, errors)[0]
    errors *= clean.std() * misfit / np.sqrt(1 - misfit**2) / errors.std()
    return replace(Solution.of(estimate_on(driven(clean + errors, times))), **fields)


def learned(*errors, **options):
    """The same, as terms that a search chose."""
    solution = typed(*errors, **options)
    return replace(solution, model=solution.model.replace(inline=True))


def bare(model, noise=0.0, **fields):
    """A solution with no states, and that relative noise."""
    observation = ObservationModel.normal(np.array([noise]), np.ones(1))
    uncertainty = Uncertainty.of_sensors(model, observation, np.ones(1))
    return Solution(model=model, uncertainty=uncertainty, **fields)


def densities(gain=0.5, count=1000, covered=0.95, scatter=0.0):
    """Log densities that are `gain` ± `scatter` above a random walk's, the better baseline."""
    index = np.arange(count)
    model = gain + scatter * (-1.0) ** index
    return LogDensities(model, np.zeros(count), np.full(count, -1.0), index < covered * count)


def stochastic(**fields):
    """Equations with dW, which by default gain much on their own data."""
    model = Equations.of(SDE, np.r_[THETA, 0.5, 4.0])
    return bare(model, **{"log_densities": densities(), **fields})


def concerns_of(solution, validation=None, checks=()):
    """All that the grader finds."""
    evidence = Evidence(solution, validation or held_out())
    grade(evidence, checks)
    return evidence.concerns
