"""From a checked request to the record of its fit."""

from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from nullcline.pipeline.candidate import CLEARLY_BETTER, Candidate, Study, preferred
from nullcline.pipeline.checks.measurements import checks_of
from nullcline.pipeline.outliers import named_outliers
from nullcline.pipeline.record import Fitted, Record, Rival, Shown
from nullcline.pipeline.review import differs, is_patterned, reviewed, rules_out_rest, shows_limits
from nullcline.pipeline.scores import column_means
from nullcline.pipeline.solution import VERDICTS, Evidence, Solution
from nullcline.pipeline.verdict import grade
from nullcline.progress import Progress, never_backward, silent
from nullcline.spec.request import Request

# Fits after the first: one for the hold, one for the wild cells, and one for any that those hid.
_REVISIONS = 3


class _Pass(NamedTuple):
    """One fit of the data as they are screened."""

    study: Study
    candidates: list[Candidate]
    best: Candidate
    solution: Solution


def run(request: Request, progress: Progress = silent) -> Record:
    """Fit and grade; and again, if the fit shows that the data were taken wrongly."""
    progress = never_backward(progress)
    request = request.family.as_table(request, progress)
    record, screening = _settled(request, progress), request.screening
    if screening is None:
        return record
    rank = VERDICTS.index(record.verdict)
    has_doubts = record.verdict != "good" or record.findings
    if screening.possible and (has_doubts or rules_out_rest(screening, record)):
        other = _settled(request.screened(screening.with_sensors(screening.possible)), progress)
        is_proved = VERDICTS.index(other.verdict) >= max(rank, 1)
        return other if is_proved and shows_limits(screening, other, record) else record
    if record.verdict != "good" and is_patterned(record) and screening.clipped.any():
        # The state itself may stop at the limit, as the level of a tank that overflows does.
        other = _settled(request.screened(screening.with_limits_as_values()), progress)
        gain = VERDICTS.index(other.verdict) - rank
        as_close = CLEARLY_BETTER * other.validation.relative() < record.validation.relative()
        return other if other.verdict != "poor" and (gain > 0 or as_close) else record
    return record


def _settled(request: Request, progress: Progress) -> Record:
    """The record of a fit that has nothing more to say of the hold or of wild cells."""
    found = _fit(request, progress)
    for _ in range(_REVISIONS):
        if request.screening is None:
            break
        before, after = request.screening, reviewed(request.screening, found.solution)
        request = request.screened(after)
        if not differs(before, after):
            break
        found = _fit(request, progress)
    return _graded(request, found)


def _fit(request: Request, progress: Progress) -> _Pass:
    """Hold out some rows, fit and test the candidates, choose one, and refit it."""
    family, rng = request.family, np.random.default_rng(request.options.seed)
    data = request.usable_data()
    study = Study(request, data, family.hold_out(data, rng), rng, progress)
    candidates = family.candidates(study)
    best = preferred(candidates)
    progress("Fitting all the data", 0.8)
    solution = best.refit(study)
    progress("Checking the model", 0.95)
    return _Pass(study, candidates, best, solution)


def _graded(request: Request, found: _Pass) -> Record:
    (study, candidates, best, solution), family = found, request.family
    if request.screening:
        solution = replace(solution, checks=checks_of(request.screening) + solution.checks)
    validation = solution.validation or best.validation
    judgement = grade(Evidence(solution, validation), family.checks)

    fitted = {each.name: getattr(solution, each.name) for each in fields(Fitted)}
    if solution.rows is not None and solution.rows < len(study.data):
        fitted["notes"] = (f"It was fitted to a sample of {solution.rows} rows.", *solution.notes)
    fitted["notes"] += request.decisions
    rivals = tuple(Rival(each.title, each.validation.relative()) for each in candidates)
    return Record(
        **fitted,
        **vars(judgement),
        roles=study.data.roles,
        title=family.title(best.title),
        validation=validation,
        means=tuple(column_means(request.data.as_read()).tolist()),
        reading=request.reading,
        rivals=rivals if family.compares else (),
        outliers=named_outliers(request),
        shown=Shown(request.tables, request.data, study.holdout.data.rows[study.holdout.rows]),
    )
