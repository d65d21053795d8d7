"""Typed equations as a candidate.

Their parameters are few, and the search for them is the costly part. So it sees all the rows, and
the trial is its result fitted again without those that are held out.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.data.labels import label_value
from nullcline.families.typed.delays import fitted_history, with_best_history
from nullcline.families.typed.diagnosis import diagnose
from nullcline.families.typed.grey_box import net_ranges, with_formulas
from nullcline.families.typed.likelihoods import refuted
from nullcline.families.typed.profile import profile_intervals
from nullcline.families.typed.search import find_optima
from nullcline.families.typed.stages import across_kinks, is_confirmed, polish, with_growing_noise
from nullcline.families.typed.switching import settled_at_kinks
from nullcline.inference.estimate import TIGHT, Estimate
from nullcline.inference.hyperparameters import refine
from nullcline.inference.multistart import Optimum
from nullcline.inference.shooting import shooting_posterior
from nullcline.language.system import System
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.record import Individuals
from nullcline.pipeline.solution import Concern, Solution, raising
from nullcline.shapes import RowMask
from nullcline.time_limit import deadline, out_of_time

TITLE = "typed equations"


def candidate(system: System, study: Study) -> Candidate:
    """The maximum-likelihood fit."""
    optima = find_optima(system, study)
    best = across_kinks(settled_at_kinks(with_growing_noise(with_best_history(optima[0].point))))
    best = best.but(converged=best.converged and is_confirmed(best))
    if best.model.steady_starts:
        first = best.nodes[best.start_rows[:, best.model.steady_starts[0]]][0]
        best = best.but(model=best.model.replace(usual_start=tuple(first.tolist())))
    finish = partial(_finished, best, optima, deadline().reached)
    trial = polish(_without(best, study.holdout.rows))
    return study.tested(TITLE, Solution.of(trial), finish)


def described(
    solution: Solution, concerns: list[Concern], lost: list[int], study: Study
) -> Solution:
    """With what is reported of typed equations: findings on the parameters, starts, and nets."""
    estimate, data = solution.along, solution.along.data
    half_widths = solution.uncertainty.half_widths
    half_widths[lost] = np.inf
    # A pause may have cut a run in two, and renumbered the later ones.
    given, starts = study.request.data, dict[str, tuple[float, ...]]()
    run_of_row = np.zeros(given.rows.max() + 1, dtype=int)
    run_of_row[given.rows] = given.run
    for run in data.runs:
        name = study.request.run_names[run_of_row[data.rows[run].max()]]
        starts.setdefault(name, tuple(estimate.nodes[run.start].tolist()))
    return replace(
        solution,
        parameters=estimate.parameters.intervals(estimate.model.theta, half_widths),
        checks=(raising(*concerns), *solution.checks),
        starts=tuple(starts.items()),
        learned_terms=net_ranges(estimate),
        individuals=solution.individuals or _own_values(estimate),
    )


def _own_values(estimate: Estimate) -> Individuals | None:
    """Of the parameters that differ by a column: for each of its labels; or if the columns differ,
    for each combination of labels that occurs."""
    system, data = estimate.model.ode_system, estimate.data
    if system is None or not system.levels:
        return None
    groups = [data.group(column) for column, _ in system.levels]
    rows = np.unique([places for _, places in groups], axis=1, return_index=True)[1]
    labels = [", ".join(own[places[row]] for own, places in groups) for row in rows]
    names = [each.target for each in system.grouped]
    return Individuals(
        ", ".join(column for column, _ in system.levels),
        tuple(map(label_value, labels)),
        tuple(name.name for name in names),
        estimate.kernel.evaluate(names, estimate.points.take(rows)),
    )


def _finished(
    estimate: Estimate, optima: list[Optimum[Estimate]], is_cut: bool, study: Study
) -> Solution:
    if is_cut:
        # The refit has time of its own.
        estimate = polish(estimate)
        estimate = estimate.but(converged=estimate.converged and is_confirmed(estimate))
    posterior = shooting_posterior(estimate)
    concerns, lost = diagnose(posterior, optima)
    concerns += refuted(estimate, posterior.freedom)
    concerns += fitted_history(estimate)
    solution = described(Solution.by_shooting(posterior), concerns, lost, study)
    if study.options.intervals == "profile":
        widths = solution.uncertainty.half_widths
        intervals = profile_intervals(posterior, widths, lost, study.progress)
        # A profile that is cut short ends too near, so the intervals by curvature then stand.
        if not out_of_time():
            solution = replace(solution, parameters=intervals)
    if solution.learned_terms and not out_of_time():
        study.progress("Looking for a formula", 0.9)
        terms, equations = with_formulas(estimate, solution.learned_terms, study.options.noise)
        solution = replace(solution, learned_terms=terms, formula_equations=equations)
    return solution


def _without(estimate: Estimate, held: RowMask) -> Estimate:
    """The estimate with the held-out rows unmeasured, and runs with nothing left dropped."""
    data = estimate.data.blank(held)
    kept = np.isin(data.rows, data.trimmed(leading=False).rows)
    eased = estimate.on(data.take(kept), estimate.nodes[kept]).with_process(level=TIGHT)
    eased = eased.with_solver(counts=estimate.solver.counts[kept])
    return refine(eased, rounds=2, iterations=15, priors=estimate.model.has_network)
