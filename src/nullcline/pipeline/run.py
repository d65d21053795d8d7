"""From a checked request to the record of a fit."""

from dataclasses import replace

import numpy as np

from nullcline.choices import Adam, Filtering, Learned, Map, Markov, Neural, name_of
from nullcline.data.dataset import Data
from nullcline.fitting.checking.holdout import hold_out
from nullcline.fitting.checking.uncertainty import (
    curvature_intervals,
    placed_model,
    posterior_of,
    symplectic_step,
    uncertainty_of,
)
from nullcline.fitting.checking.validation import validate
from nullcline.fitting.checking.verdict import judge
from nullcline.fitting.engine.estimate import TIGHT, Estimate
from nullcline.fitting.engine.posterior import Posterior
from nullcline.fitting.engine.tuning import is_random_drift, settle, with_drift
from nullcline.fitting.learned.neural import network_title
from nullcline.fitting.learned.selection import Contest
from nullcline.fitting.markov.pipeline import fit_markov
from nullcline.fitting.progress import Progress
from nullcline.fitting.stochastic.pipeline import fit_stochastic
from nullcline.fitting.training.trained import train_network
from nullcline.fitting.typed import diagnosis
from nullcline.fitting.typed.grey_box import learned_terms
from nullcline.fitting.typed.profile import profile_intervals
from nullcline.fitting.typed.search import find_optima
from nullcline.fitting.typed.stages import polish
from nullcline.language.system import System
from nullcline.requests.series import Request
from nullcline.result import (
    TYPED,
    Finding,
    History,
    Interval,
    Record,
    Shown,
    Uncertainty,
    Validation,
)


def fit_request(request: Request, progress: Progress) -> Record:
    if isinstance(request.model, Markov):
        return fit_markov(request, request.model)
    if isinstance(request.method, Filtering):
        return fit_stochastic(request, request.method, progress)
    if isinstance(request.model, System):
        return _fit_typed(request, request.model, progress)
    if isinstance(request.method, Adam):
        assert isinstance(request.model, Neural | Map)
        return _fit_by_adam(request, request.model, request.method, progress)
    return _fit_learned(request, request.model, progress)


def _fit_learned(request: Request, choice: Learned, progress: Progress) -> Record:
    data = request.data.trimmed(leading=True).without_pauses()
    contest = Contest(data, request.options, progress)
    best = contest.run(choice)
    progress("Fitting all the data", 0.8)
    estimate, root, rows = contest.finish(best)
    progress("Checking the model", 0.95)
    posterior = posterior_of(estimate)
    drifting = with_drift(estimate)
    trust = replace(uncertainty_of(drifting, posterior), symplectic_step=symplectic_step(estimate))
    trust = trust if root is None else replace(trust, root=root)
    intervals = curvature_intervals(estimate.model, trust)
    record = _record(
        request, best.title, posterior, trust, intervals, best.validation, contest.held
    )
    record = _with_advice(record, drifting)
    return replace(record, rivals=contest.rivals, notes=_sampled(rows, data))


def _fit_by_adam(
    request: Request, choice: Neural | Map, method: Adam, progress: Progress
) -> Record:
    data = request.data.trimmed(leading=True).without_pauses()
    trained = train_network(choice, method, data, request.options, progress)
    title = f"{network_title(choice)}, trained by the {name_of(method)} method"
    estimate = trained.estimate
    record = _record(
        request,
        title,
        posterior_of(estimate),
        uncertainty_of(estimate),
        (),
        trained.validation,
        trained.held,
    )
    conjugates = None
    if trained.conjugates is not None:
        conjugates = np.full(
            (sum(len(table.frame) for table in request.tables), len(data.scales)), np.nan
        )
        conjugates[trained.data.rows] = trained.conjugates
    return replace(
        record,
        notes=_sampled(len(trained.data), data),
        history=trained.history,
        noise=tuple(estimate.sigma.tolist()),
        shown=Shown(request.tables, request.data, trained.held, conjugates),
    )


def _sampled(rows: int, data: Data) -> tuple[str, ...]:
    return (f"It was fitted to a sample of {rows} rows.",) * (rows < len(data))


def _fit_typed(request: Request, system: System, progress: Progress) -> Record:
    options = request.options
    data = request.data.trimmed(leading=False).with_times(system.start_times)
    # Rows that were added need numbers of their own, to be found again.
    rows, data = data.rows, replace(data, rows=np.arange(len(data)))
    optima = find_optima(system, data, options.noise, np.random.default_rng(options.seed), progress)
    estimate = optima[0].estimate
    estimate = estimate.but(converged=estimate.converged and diagnosis.confirmed(estimate))
    progress("Checking the model", 0.75)
    posterior = posterior_of(estimate)
    drifting = with_drift(estimate)
    trust = uncertainty_of(drifting, posterior)
    intervals = curvature_intervals(estimate.model, trust)
    influence = diagnosis.Influence.of(posterior)
    found, lost = diagnosis.diagnose(optima, estimate, influence, trust.root)
    if options.intervals == "profile":
        intervals = profile_intervals(posterior, trust, lost, progress)
    intervals = diagnosis.unbounded(intervals, lost, system)
    holdout = hold_out(data)
    trial = polish(_without(estimate, holdout.rows))
    validation = validate(trial, data, holdout)
    record = _record(
        request, TYPED, posterior, trust, intervals, validation, rows[holdout.rows], tuple(found)
    )
    names = request.arranged.run_names
    starts = tuple(
        (names[data.run[run.start]], tuple(estimate.nodes[run.start].tolist())) for run in data.runs
    )
    terms, formulas = learned_terms(estimate, progress)
    record = _with_advice(record, drifting)
    return replace(record, starts=starts, learned_terms=terms, formula_equations=formulas)


def _with_advice(record: Record, drifting: Estimate) -> Record:
    """If free runs stray, yet a state that drifts at random leaves errors with no pattern."""
    strays = {"correlated-residuals", "no-better-than-baseline"} & {f.code for f in record.findings}
    if record.verdict == "good" or not strays or not is_random_drift(drifting):
        return record
    remedy = (
        "Add + s*dW to the rates"
        if record.title == TYPED
        else "Fit with --stochastic (stochastic=True)"
    )
    message = f"The state strays from the model as if noise drove it. {remedy}."
    return replace(record, findings=(*record.findings, Finding("process-noise", message)))


def _record(
    request: Request,
    title: str,
    posterior: Posterior,
    trust: Uncertainty,
    intervals: tuple[Interval, ...],
    validation: Validation,
    held: np.ndarray,
    found: tuple[Finding, ...] = (),
) -> Record:
    estimate = posterior.linear.point
    judgement = judge(
        estimate,
        validation,
        trust.root,
        found,
        typed=isinstance(request.model, System),
        spare=posterior.freedom,
    )
    return Record(
        model=placed_model(estimate),
        roles=request.data.roles,
        title=title,
        parameters=intervals,
        noise=tuple((posterior.noise * estimate.typical_spread).tolist()),
        uncertainty=trust,
        verdict=judgement.verdict,
        reason=judgement.reason,
        findings=judgement.findings,
        validation=validation,
        means=tuple(np.nanmean(request.data.measured, axis=0).tolist()),
        reading=request.reading,
        history=History(estimate.history, "round", "misfit, over half the range"),
        shown=Shown(request.tables, request.data, held),
    )


def _without(estimate: Estimate, held: np.ndarray) -> Estimate:
    """The estimate with the held-out rows unmeasured, and runs with nothing left dropped."""
    data = estimate.data.blank(held)
    kept = np.isin(data.rows, data.trimmed(leading=False).rows)
    eased = estimate.on(data.take(kept), estimate.nodes[kept]).but(
        looseness=TIGHT, steps=estimate.steps[kept]
    )
    return settle(eased, rounds=2, iterations=15, priors=bool(estimate.precision.any()))
