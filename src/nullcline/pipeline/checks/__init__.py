"""The checks that every model must pass, by its kind of dynamics.

A check is a function from the `Evidence` to any `Concern`s. The first concern that decides the
verdict gives its reason, unless a cause does, so the order matters.
"""

from nullcline.pipeline.checks import causes, densities, free_run, inputs
from nullcline.pipeline.solution import Check

_RANDOM = [densities.baselines, densities.convergence, densities.held_out]

CHECKS: dict[str, list[Check]] = {
    "deterministic": [
        inputs.predicted,
        causes.cause,
        free_run.baselines,
        free_run.convergence,
        free_run.accuracy,
        free_run.margin,
        free_run.precision,
        free_run.enough_data,
        free_run.correlation,
        free_run.identifiability,
        free_run.process_noise,
        inputs.unused,
    ],
    "stochastic": [*_RANDOM],
    "chain": [*_RANDOM],
    # All of a field's checks need its collocation problem, so its solution brings them.
    "field": [],
    # Nor can a population's do without its subjects' draws.
    "population": [],
}
