"""From a checked request to the record of its fit."""

from dataclasses import fields

import numpy as np

from nullcline.pipeline.candidate import Study, preferred
from nullcline.pipeline.record import Fitted, Record, Rival, Shown
from nullcline.pipeline.scores import column_means
from nullcline.pipeline.solution import Evidence
from nullcline.pipeline.verdict import grade
from nullcline.progress import Progress, never_backward, silent
from nullcline.spec.request import Request


def run(request: Request, progress: Progress = silent) -> Record:
    """Hold out some rows, fit and test the candidates, choose one, refit it, and grade it."""
    progress = never_backward(progress)
    request = request.family.as_table(request, progress)
    family, rng = request.family, np.random.default_rng(request.options.seed)
    data = family.usable(request.data)
    study = Study(request, data, family.hold_out(data, rng), rng, progress)
    candidates = family.candidates(study)
    best = preferred(candidates)
    progress("Fitting all the data", 0.8)
    solution = best.refit(study)
    progress("Checking the model", 0.95)
    validation = solution.validation or best.validation
    judgement = grade(Evidence(solution, validation), family.checks)

    fitted = {each.name: getattr(solution, each.name) for each in fields(Fitted)}
    if solution.rows is not None and solution.rows < len(data):
        fitted["notes"] = (f"It was fitted to a sample of {solution.rows} rows.", *solution.notes)
    rivals = tuple(Rival(each.title, each.validation.relative()) for each in candidates)
    return Record(
        **fitted,
        **vars(judgement),
        roles=data.roles,
        title=family.title(best.title),
        validation=validation,
        means=tuple(column_means(request.data).tolist()),
        reading=request.reading,
        rivals=rivals if family.compares else (),
        shown=Shown(request.tables, request.data, study.holdout.data.rows[study.holdout.rows]),
    )
