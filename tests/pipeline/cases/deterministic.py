"""Through the grader, so that each check must also be on its list."""

from dataclasses import replace

import numpy as np
from inference.tank import THETA, driven, estimate_on, path
from pipeline.cases import case
from pipeline.handmade import concerns_of, held_out, learned, typed

from nullcline.inference.estimate import LOOSE
from nullcline.inference.hyperparameters import with_best_process_noise
from nullcline.models.base import Model
from nullcline.pipeline.scores import Validation
from nullcline.pipeline.solution import Solution

NO_BETTER = "no-better-than-baseline", "poor"
PATTERN = "follow a pattern", "correlated-residuals"


@case("spread, no better than", *NO_BETTER, raised=0.96, spared=0.94)
def error_against_the_mean(error):
    return concerns_of(typed(), held_out(error, last=2.0))


@case("spread, no better than", *NO_BETTER, raised=0.2, spared=0.22)
def error_against_the_last_value(last):
    return concerns_of(typed(), held_out(0.2, last=last))


@case("spread, no better than", *NO_BETTER, raised=0.096, spared=0.094)
def error_where_the_rows_stand_still(error):
    return concerns_of(typed(), held_out(error, last=0.001))


@case("many times the spread", *NO_BETTER, raised=np.inf, spared=0.9)
def forecast_that_blew_up(error):
    return concerns_of(typed(), held_out(error))


@case("Run freely", *NO_BETTER, raised=0.96, spared=0.94)
def free_run_against_the_mean(misfit):
    return concerns_of(typed(misfit))


@case("had not converged", "not-converged", "poor", raised=False, spared=True)
def convergence_of_equations_however_close(converged):
    return concerns_of(typed(1e-4, converged=converged))


@case("had not converged", "not-converged", "poor", raised=0.011, spared=0.009)
def convergence_of_a_network(misfit):
    network = Model(THETA, ("x",), ("x",), ())
    return concerns_of(typed(misfit, converged=False, model=network))


@case("to test every column", raised=(), spared=held_out().scores)
def untested_column(scores):
    return concerns_of(typed(), Validation("the end", scores))


@case("Most of x is left unexplained", raised=0.61, spared=0.59)
def noise(misfit):
    return concerns_of(typed(misfit))


@case("held-out error in x", raised=0.34, spared=0.33)
def held_out_error(error):
    return concerns_of(typed(), held_out(error))


@case("held-out error in x", raised=0.46, spared=0.44)
def held_out_error_near_the_noise(error):
    return concerns_of(typed(0.3), held_out(error, noise=0.3))


@case("held-out error in x", raised=True, spared=False)
def a_pattern_does_not_count_as_noise(patterned):
    return concerns_of(typed(0.3, patterned), held_out(0.44, noise=0.3))


@case("free run through all the data misses x", raised=0.34, spared=0.33)
def free_run_error(misfit):
    return concerns_of(typed(misfit, patterned=True))


@case("only a little better", raised=0.102, spared=0.098)
def margin(error):
    return concerns_of(typed(), held_out(error, last=0.2))


@case("only a little better", raised=0.158, spared=0.154)
def margin_beyond_the_noise(error):
    # The limit is hypot(0.2 / 2, 1.2 * 0.1).
    return concerns_of(typed(rows=400), held_out(error, last=0.2, noise=0.1))


@case("only a little better", raised=400, spared=20)
def few_held_out_rows_scatter_more(rows):
    return concerns_of(typed(rows=rows), held_out(0.18, last=0.2, noise=0.1))


@case("only a little better", raised=0.051, spared=0.049)
def margin_where_the_last_value_is_perfect(error):
    return concerns_of(typed(), held_out(error, last=0.0))


@case("spread, no better than", *NO_BETTER, raised=0.0, spared=0.15)
def a_settled_run_with_noise(noise):
    return concerns_of(typed(0.15), held_out(0.16, last=0.15, noise=noise))


@case("with them in view", raised=0.34, spared=0.33)
def first_terms(error):
    return concerns_of(learned(), held_out(first_error=error))


@case("with them in view", raised=0.41, spared=0.39)
def first_terms_against_the_last(error):
    return concerns_of(learned(), held_out(0.2, first_error=error))


@case("once the model is determined", raised=3.9, spared=4)
def freedom_of_typed(freedom):
    return concerns_of(typed(freedom=freedom))


@case("once the model is determined", raised=7.9, spared=8)
def freedom_of_learned(freedom):
    return concerns_of(learned(freedom=freedom))


@case("too few rows to tell", raised=11, spared=12)
def few_rows(rows):
    return concerns_of(typed(0.051, rows=rows))


@case("too few rows to tell", raised=0.051, spared=0.049)
def error_on_few_rows(misfit):
    return concerns_of(typed(misfit, rows=11))


@case(*PATTERN, raised=True, spared=False)
def pattern(patterned):
    return concerns_of(typed(0.1, patterned))


@case(*PATTERN, "good", raised=0.0011, spared=0.0009)
def faint_pattern(misfit):
    return concerns_of(typed(misfit, patterned=True))


@case(*PATTERN, raised=0.032, spared=0.03, milder="good")
def pattern_of_typed(misfit):
    return concerns_of(typed(misfit, patterned=True))


@case(*PATTERN, raised=0.074, spared=0.07, milder="good")
def pattern_of_learned(misfit):
    return concerns_of(learned(misfit, patterned=True))


def _uncertain(solution, share):
    """With b so uncertain that it moves a free run by that share of the spread."""
    effect = path(solution.along.data.times, (1, 0, 1), 0)
    deviation = share * solution.along.data.measured.std() / np.sqrt(np.mean(effect**2))
    factor = np.array([[0], [0], [deviation]])
    return replace(solution, uncertainty=replace(solution.uncertainty, covariance_factor=factor))


@case("do not pin the model down", "unidentifiable", raised=0.142, spared=0.138)
def uncertain_free_run(share):
    return concerns_of(_uncertain(learned(), share))


@case("do not pin the model down", "unidentifiable", raised=learned, spared=typed)
def typed_equations_have_intervals_instead(kind):
    return concerns_of(_uncertain(kind(), 1.0))


def _straying(kicks, error=0.01):
    """The equations, on data whose state gets kicks of this size at each row."""
    rng, times = np.random.default_rng(0), np.linspace(0, 6, 200)
    away = [0.0]
    for keep in np.exp(-np.diff(times)):
        away.append(rng.normal(keep * away[-1], kicks))
    estimate = estimate_on(driven(rng.normal(path(times) + away, 0.02), times), sigma=0.05)
    solution = replace(Solution.of(estimate), straying=with_best_process_noise(estimate))
    return solution, held_out(error)


@case("Add + s*dW", "process-noise", "good", raised=0.03, spared=0.0)
def process_noise_of_typed(kicks):
    return concerns_of(*_straying(kicks, error=1.0))


@case("Fit with --stochastic", "process-noise", "good", raised=0.4, spared=0.01)
def process_noise_only_if_not_good(error):
    solution, validation = _straying(0.008, error)
    return concerns_of(replace(solution, model=solution.model.replace(inline=True)), validation)


@case("as if noise drove it", "process-noise", "good", raised=False, spared=True)
def process_noise_only_if_it_leaves_no_pattern(patterned):
    straying = typed(0.1, patterned).along.with_process(level=LOOSE / 30)
    return concerns_of(typed(0.1, patterned=True, straying=straying))
