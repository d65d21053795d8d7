"""From a checked request to the record of its fit."""

import time
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial

import numpy as np

from nullcline.data.column_roles import Roles
from nullcline.pipeline.basis import basis_of
from nullcline.pipeline.candidate import CLEARLY_BETTER, Candidate, Study, preferred
from nullcline.pipeline.checks.measurements import checks_of
from nullcline.pipeline.checks.time_limit import cut_short
from nullcline.pipeline.derived import derived_intervals
from nullcline.pipeline.outliers import named_outliers
from nullcline.pipeline.record import Fitted, Record, Rival, Shown
from nullcline.pipeline.review import differs, is_patterned, reviewed, rules_out_rest, shows_limits
from nullcline.pipeline.scores import column_means
from nullcline.pipeline.solution import VERDICTS, Evidence, Solution
from nullcline.pipeline.verdict import grade
from nullcline.progress import Progress, reporting, silent
from nullcline.spec.request import Request
from nullcline.time_limit import (
    deadline,
    limited,
    out_of_time,
    seconds_left,
    share_of_time,
    unlimited,
    until,
)

# Fits after the first: one for the hold, one for the wild cells, and one for any that those hid.
_REVISIONS = 3
# Of a time limit: what the search may take, so that the rest is left for the fit of all the data
# and its review; and before that, what the training of an autoencoder may take.
_SEARCH_SHARE, _TABLE_SHARE = 0.8, 0.5


@dataclass(frozen=True, eq=False)
class _Pass:
    """One fit of the data as they are screened."""

    request: Request
    study: Study
    candidates: list[Candidate]
    best: Candidate
    solution: Solution
    # Whether the time limit cut anything short; and whether it spared all but the search.
    is_cut: bool
    is_finished: bool

    @cached_property
    def record(self) -> Record:
        """Graded."""
        with unlimited():
            return _graded(self)

    @property
    def unfinished(self) -> "_Pass":
        """As it stands, where the time limit forbids what should follow."""
        return replace(self, is_cut=True, is_finished=False)


def run(request: Request, progress: Progress = silent) -> Record:
    """Fit and grade; and again, if the fit shows that the data were taken wrongly."""
    with limited(request.options.time_limit), reporting(progress) as progress:
        found = _encoded_and_fitted(request, progress)
        for fallback in found.request.fallbacks:
            if found.record.verdict == "good":
                break
            if (other := _again(_encoded_and_fitted, found, fallback, progress)) is None:
                return found.unfinished.record
            found = max(found, other, key=lambda each: VERDICTS.index(each.record.verdict))
        return found.record


def _encoded_and_fitted(request: Request, progress: Progress) -> _Pass:
    with share_of_time(_TABLE_SHARE) as encoding:
        request = request.family.as_table(request, progress)
    found = _with_best_sensors(request, progress)
    return found.unfinished if encoding.reached else found


def _with_best_sensors(request: Request, progress: Progress) -> _Pass:
    """The fit of the data as they are screened, or one that reads their plateaus the other way."""
    found, screening = _settled(request, progress), request.screening
    if screening is None:
        return found
    record = found.record
    rank = VERDICTS.index(record.verdict)
    has_doubts = record.verdict != "good" or record.findings
    if screening.possible and (has_doubts or rules_out_rest(screening, record)):
        clipped = request.screened(screening.with_sensors(screening.possible))
        if (other := _again(_settled, found, clipped, progress)) is None:
            return found.unfinished
        is_proved = VERDICTS.index(other.record.verdict) >= max(rank, 1)
        return other if is_proved and shows_limits(screening, other.record, record) else found
    if record.verdict != "good" and is_patterned(record) and screening.clipped.any():
        # The state itself may stop at the limit, as the level of a tank that overflows does.
        plain = request.screened(screening.with_limits_as_values())
        if (other := _again(_settled, found, plain, progress)) is None:
            return found.unfinished
        verdict, error = other.record.verdict, other.record.validation.relative()
        as_close = CLEARLY_BETTER * error < record.validation.relative()
        is_better = VERDICTS.index(verdict) > rank or as_close
        return other if verdict != "poor" and is_better else found
    return found


def _again(
    fit: Callable[[Request, Progress], _Pass], before: _Pass, request: Request, progress: Progress
) -> _Pass | None:
    """Another fit, or None if there is no time for all of it: the one before had more."""
    if before.is_cut or out_of_time():
        return None
    found = fit(request, progress)
    return None if found.is_cut else found


def _settled(request: Request, progress: Progress) -> _Pass:
    """A fit that has nothing more to say of the hold or of wild cells."""
    found = _fit(request, progress)
    for _ in range(_REVISIONS):
        if (before := found.request.screening) is None or not found.is_finished:
            break
        with limited(None) as review:
            after = reviewed(before, found.solution)
        if review.reached:
            return found.unfinished
        request = request.screened(after)
        if not differs(before, after):
            return replace(found, request=request)
        found = _again(_fit, found, request, progress) or found.unfinished
    return found


def _fit(request: Request, progress: Progress) -> _Pass:
    """Hold out some rows, fit and test the candidates, choose one, and refit it."""
    family, rng = request.family, np.random.default_rng(request.options.seed)
    data, kept = request.usable_data(), (1 - _SEARCH_SHARE) * seconds_left()
    with share_of_time(_SEARCH_SHARE) as search:
        study = Study(request, data, family.hold_out(data, rng), rng, progress)
        candidates = family.candidates(study)
        best = preferred(candidates)
    progress("Fitting all the data", 0.8)
    # A search that overran does not take the time that was kept.
    with until(max(deadline().time, time.time() + kept)) as refit:
        solution = best.refit(study)
    progress("Checking the model", 0.95)
    is_cut = search.reached or refit.reached
    return _Pass(request, study, candidates, best, solution, is_cut, not refit.reached)


def _graded(found: _Pass) -> Record:
    request, study, best, solution = found.request, found.study, found.best, found.solution
    # Latents come from no sensor. Their family checks the measurements.
    screening = None if request.columns else request.screening
    family, checks = request.family, checks_of(screening) if screening else ()
    if found.is_cut and (seconds := request.options.time_limit):
        checks = partial(cut_short, seconds, found.is_finished), *checks
    solution = replace(solution, checks=checks + solution.checks)
    validation = solution.validation or best.validation
    judgement = grade(Evidence(solution, validation), family.checks)

    fitted = {each.name: getattr(solution, each.name) for each in fields(Fitted)}
    if solution.rows is not None and solution.rows < len(study.data):
        fitted["notes"] = (f"It was fitted to a sample of {solution.rows} rows.", *solution.notes)
    fitted["notes"] += request.decisions
    fitted["derived"] = derived_intervals(solution)
    rivals = [Rival(each.title, each.validation.in_columns.relative()) for each in found.candidates]
    own, holdout = request.columns or request, best.holdout or study.holdout
    record = Record(
        **fitted,
        **vars(judgement),
        roles=study.data.roles,
        title=family.title(best.title),
        validation=validation.in_columns,
        means=tuple(column_means(own.data.as_read()).tolist()),
        reading=request.reading,
        rivals=tuple(rivals) if family.compares else (),
        outliers=named_outliers(own),
        basis=basis_of(own, study.data, solution),
        shown=Shown(request.tables, own.data, holdout.data.rows[holdout.rows]),
    )
    return _in_columns(record, own.data.roles)


def _in_columns(record: Record, roles: Roles) -> Record:
    """The record of a table's latents, as it speaks of the table's own columns."""
    if record.decoder is None:
        return record
    error, noise = (record.validation.relative(each) for each in ("rmse", "noise"))
    praise = (
        f"The held-out error is {error:.1%} of the spread of the {len(roles.outputs)} columns, and "
        f"their noise is {noise:.1%}."
    )
    return replace(
        record,
        roles=replace(roles, hold=record.roles.hold),
        reason=praise if record.verdict == "good" else record.reason,
        noise=tuple(record.decoder.noise.tolist()),
        # That of the latents could not be compared with any other model's.
        likelihood=None,
    )
