"""Of the causes of a misfit, and of inputs."""

from dataclasses import replace

import numpy as np
from inference.tank import THETA, TIMES, driven, estimate_on, path
from pipeline.cases import case
from pipeline.handmade import concerns_of, held_out, learned
from pipeline.planted import concerns_with, solved

from nullcline.pipeline.solution import Solution


@case("an offset in x of +0.1", "offset", raised=0.105, spared=0.0)
def offset(size):
    return concerns_with(offset=size)


@case("The sensor of x drifts, by +0.02", "drift", raised=0.021, spared=0.0)
def drifting_sensor(size):
    return concerns_with(sensor_drift=size)


@case("The parameter k drifts, by +0.02", "drift", raised=0.021, spared=0.0)
def drifting_parameter(size):
    return concerns_with(k_drift=size)


@case("u acts late, by 0.4", "delay", raised=0.42, spared=0.0)
def delay(size):
    return concerns_with(delay=size)


@case("a term in x^3 in the rate of x", "missing-term", raised=0.02, spared=0.0)
def missing_term(size):
    return concerns_with(cubic=size)


@case("The runs differ in k (", "runs-differ", "good", raised=0.05, spared=0.0)
def runs_differ(size):
    return concerns_with(k_scatter=size, runs=6, rows=30)


@case("The runs differ", "runs-differ", raised=0.5, spared=0.05, milder="good")
def runs_differ_widely(size):
    return concerns_with(k_scatter=size, runs=6, rows=30)


def with_feedback(dither=0.0, free=(), inline=False):
    """u follows the state. With w constant, k, a and b then have only two effects."""
    nodes = path()
    u = 1 - 0.6 * nodes + dither * np.sin(7 * TIMES)
    w = np.cos(5 * TIMES) if "w" in free else np.ones(len(TIMES))
    data = replace(driven(nodes), inputs=np.column_stack([u, w]))
    solution = Solution.of(estimate_on(data, sigma=0.001))
    uncertainty = replace(solution.uncertainty, covariance_factor=1e-6 * np.eye(3))
    model = solution.model.replace(inline=inline)
    return concerns_of(replace(solution, model=model, uncertainty=uncertainty))


FEEDBACK = "The input u follows from x", "unidentifiable"


@case(*FEEDBACK, raised=0.0, spared=0.05)
def feedback_in_a_learned_model(dither):
    return with_feedback(dither, free="w", inline=True)


@case(*FEEDBACK, raised=(), spared="w")
def feedback_that_confounds_typed_parameters(free):
    return with_feedback(free=free)


@case("does not use the input w", "unused-input", "good", raised=0.0, spared=1e-6)
def unused_input(b):
    solution = learned()
    model = solution.model.replace(theta=np.r_[THETA[:2], b])
    return concerns_of(replace(solution, model=model))


def _held_out_by(error, solution):
    solution = replace(solution, model=solution.model.replace(inline=True))
    return concerns_of(solution, held_out(error))


@case("far more than their noise", raised=0.101, spared=0.099)
def visible_error_on_precise_data(error):
    return _held_out_by(error, solved())


@case("far more than their noise", raised=0.0, spared=0.05)
def a_run_that_differs_may_be_missed(scatter):
    return _held_out_by(0.15, solved(k_scatter=scatter, runs=6, rows=30))
