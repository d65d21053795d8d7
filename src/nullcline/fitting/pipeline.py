"""From a checked request to the record of a fit."""

from dataclasses import replace

import numpy as np

from nullcline.choices import Adam, Learned, Map, Neural, name_of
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
from nullcline.fitting.engine.tuning import settle, with_drift
from nullcline.fitting.learned.neural import network_title
from nullcline.fitting.learned.selection import Contest
from nullcline.fitting.progress import Progress
from nullcline.fitting.training.trained import train_network
from nullcline.fitting.typed import diagnosis
from nullcline.fitting.typed.grey_box import learned_terms
from nullcline.fitting.typed.profile import profile_intervals
from nullcline.fitting.typed.search import find_optima
from nullcline.fitting.typed.stages import polish
from nullcline.language.system import System
from nullcline.requests.series import Request
from nullcline.result import Finding, Interval, Record, Shown, Uncertainty, Validation


def fit_request(request: Request, progress: Progress) -> Record:
    if isinstance(request.model, System):
        return _fit_typed(request, request.model, progress)
    if isinstance(request.method, Adam):
        assert isinstance(request.model, Neural | Map)
        return _fit_by_adam(request, request.model, request.method, progress)
    return _fit_learned(request, request.model, progress)


def _fit_learned(request: Request, choice: Learned, progress: Progress) -> Record:
    data = _without_gaps(_trimmed(request.data, leading=True))
    contest = Contest(data, request.options, progress)
    best = contest.run(choice)
    progress("Fitting all the data", 0.8)
    estimate = best.finish()
    progress("Checking the model", 0.95)
    posterior = posterior_of(estimate)
    trust = uncertainty_of(with_drift(estimate), posterior)
    trust = replace(trust, symplectic_step=symplectic_step(estimate))
    intervals = curvature_intervals(estimate.model, trust)
    record = _record(request, best.title, posterior, trust, intervals, best.validation)
    return replace(record, rivals=contest.rivals, notes=_sampled(estimate.data, data))


def _fit_by_adam(
    request: Request, choice: Neural | Map, method: Adam, progress: Progress
) -> Record:
    data = _without_gaps(_trimmed(request.data, leading=True))
    trained = train_network(choice, method, data, request.options, progress)
    title = f"{network_title(choice)}, trained by the {name_of(method)} method"
    estimate = trained.estimate
    record = _record(
        request, title, posterior_of(estimate), uncertainty_of(estimate), (), trained.validation
    )
    conjugates = None
    if trained.conjugates is not None:
        conjugates = np.full(
            (sum(len(table.frame) for table in request.tables), len(data.scales)), np.nan
        )
        conjugates[trained.data.rows] = trained.conjugates
    return replace(
        record,
        notes=_sampled(trained.data, data),
        noise=tuple(estimate.sigma.tolist()),
        shown=Shown(request.tables, request.data, conjugates),
    )


def _sampled(part: Data, data: Data) -> tuple[str, ...]:
    return (f"It was fitted to a sample of {len(part)} rows.",) * (len(part) < len(data))


def _fit_typed(request: Request, system: System, progress: Progress) -> Record:
    options = request.options
    data = _trimmed(request.data, leading=False).with_times(system.start_times)
    # Rows that were added need numbers of their own, to be found again.
    data = replace(data, rows=np.arange(len(data)))
    optima = find_optima(system, data, options.noise, np.random.default_rng(options.seed), progress)
    estimate = optima[0].estimate
    estimate = estimate.but(converged=estimate.converged and diagnosis.confirmed(estimate))
    progress("Checking the model", 0.75)
    posterior = posterior_of(estimate)
    trust = uncertainty_of(with_drift(estimate), posterior)
    intervals = curvature_intervals(estimate.model, trust)
    found, lost = diagnosis.unidentifiable(posterior, intervals)
    found += diagnosis.at_bound(estimate)
    if not lost and not system.nets:
        found += diagnosis.several_optima(optima, intervals, trust.root)
    if options.intervals == "profile":
        intervals = profile_intervals(posterior, trust, lost, progress)
    intervals = tuple(
        Interval(i.name, i.value, *system.bounds[i.name]) if i.name in lost else i
        for i in intervals
    )
    holdout = hold_out(data)
    trial = polish(_without(estimate, holdout.rows))
    validation = validate(trial, data, holdout)
    record = _record(
        request, "typed equations", posterior, trust, intervals, validation, tuple(found)
    )
    names = request.arranged.run_names
    starts = tuple(
        (names[data.run[run.start]], tuple(estimate.nodes[run.start].tolist())) for run in data.runs
    )
    terms, formulas = learned_terms(estimate, progress)
    return replace(record, starts=starts, learned_terms=terms, formula_equations=formulas)


def _record(
    request: Request,
    title: str,
    posterior: Posterior,
    trust: Uncertainty,
    intervals: tuple[Interval, ...],
    validation: Validation,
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
        shown=Shown(request.tables, request.data),
    )


def _trimmed(data: Data, leading: bool) -> Data:
    """Without the blank rows at the ends of runs, where nothing would hold the nodes."""
    kept = np.zeros(len(data), dtype=bool)
    for run in data.runs:
        measured = run.start + np.flatnonzero(data.seen[run].any(axis=1))
        if len(measured):
            kept[measured[0] if leading else run.start : measured[-1] + 1] = True
    return data.take(kept)


def _without_gaps(data: Data) -> Data:
    """A new run after each pause in the recording, across which an unknown field says nothing."""
    beside = np.maximum(np.roll(data.intervals, 1), np.roll(data.intervals, -1))
    return data.cut((data.intervals > 12 * np.maximum(beside, data.spacing)) & (beside > 0))


def _without(estimate: Estimate, held: np.ndarray) -> Estimate:
    """The estimate with the held-out rows unmeasured, and runs with nothing left dropped."""
    data = estimate.data.blank(held)
    kept = np.isin(data.rows, _trimmed(data, leading=False).rows)
    eased = estimate.on(data.take(kept), estimate.nodes[kept]).but(
        looseness=TIGHT, steps=estimate.steps[kept]
    )
    return settle(eased, rounds=2, iterations=15, priors=bool(estimate.precision.any()))
