"""Several fits of the same measurements in one table, best first."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed
from nullcline.inference.log_likelihood import LogLikelihood
from nullcline.pipeline.candidate import CLEARLY_BETTER
from nullcline.pipeline.record import Basis, Record
from nullcline.pipeline.scores import ColumnScore, Validation, root_mean_square
from nullcline.pipeline.solution import VERDICTS
from nullcline.use.likelihoods import Entry, Remarks, Score, Usable, as_fitted, comparable_scores

# In AIC: fits that are closer are equal, since they were optimised no further.
_TIED = 0.01


class _Test(NamedTuple):
    """A fit's held-out error as a share of the spread. Those of one `number` can be compared."""

    number: int
    error: float


def ranking(
    records: Mapping[Hashable, Record], tables: list[Table] | None, usable: Usable
) -> tuple[pd.DataFrame, Remarks]:
    """The table, and what is to be said of it. `tables` are for records that hold none."""
    entries, remarks = [Entry(*each, _basis(*each)) for each in records.items()], Remarks()
    _check_same_data(entries, tables)
    scores = comparable_scores(entries, tables, usable, remarks)
    tests = _tests(entries)
    if any(test.number > 1 for test in tests.values()):
        remarks.notes.append(
            "The held-out errors come from different tests. Compare only those with the same "
            "number under held_out_test."
        )
    if cut := [e.name for e in entries if any(f.code == "time-limit" for f in e.record.findings)]:
        remarks.cautions.append(f"A time limit stopped {listed(cut)}, which could yet improve.")
    rows = {
        each.name: _row(each.record, scores.get(each.name), tests[each.name])
        for each in _in_order(entries, scores, tests, remarks)
    }
    index = pd.Index(list(rows), name="name", tupleize_cols=False)
    table = pd.DataFrame(rows.values(), index)
    # The best fit's test is the first.
    return table.assign(held_out_test=table.held_out_test.factorize()[0] + 1), remarks


def _row(record: Record, score: Score | None, test: _Test) -> dict[str, object]:
    found, penalty = score or Score(LogLikelihood(np.nan, np.nan, 1), np.nan)
    return {
        "log_likelihood": found.value,
        "aic": found.aic,
        "bic": found.bic,
        "parameters": found.parameters,
        "held_out_error": test.error,
        "held_out_test": test.number,
        "verdict": record.verdict,
        "set_aside": len(record.outliers),
        "penalty": penalty,
    }


def _basis(name: Hashable, record: Record) -> Basis:
    if record.basis:
        return record.basis
    if record.autoencoder and not record.decoder:
        raise NullclineError(
            f"{name!r} is a fit of a video, and is scored in latents of its own, which no other "
            "fit shares. Compare the frames that they predict."
        )
    if record.roles.space and not record.roles.outputs:
        raise NullclineError(f"{name!r} is a field that had no data, so it has no score.")
    raise NullclineError(
        f"{name!r} was saved by an older nullcline, which did not record which data a model was "
        "fitted to. Fit it again; the command is in its report."
    )


def _check_same_data(entries: list[Entry], tables: list[Table] | None) -> None:
    first = entries[0]
    for other in (each for each in entries if each.basis.measured != first.basis.measured):
        own, theirs = (each.record.roles.outputs for each in (first, other))
        how = "their times, runs or measured values differ. Fit both to the same table"
        if set(own) != set(theirs):
            how = (
                f"one measures {listed(own)} and the other {listed(theirs)}. Fit both to the "
                "same columns, which --states (states= in Python) chooses"
            )
        raise NullclineError(
            f"{first.name!r} and {other.name!r} are fits of different data: {how}."
        )
    if tables is None or first.record.roles.space:
        return
    for each in entries:
        if not as_fitted(each, tables):
            raise NullclineError(
                f"{tables[0].source} does not hold the measurements that {each.name!r} was fitted "
                "to. Give that table, and all of its files."
            )


def _tests(entries: list[Entry]) -> dict[Hashable, _Test]:
    """Numbered from 1. A wild cell that one fit kept widens its spread, so the least is taken."""
    groups: list[list[Entry]] = []
    for entry in entries:
        test = entry.record.validation
        alike = (each for each in groups if _is_same_test(each[0].record.validation, test))
        if (group := next(alike, None)) is None:
            groups.append(group := [])
        group.append(entry)
    found = {}
    for number, group in enumerate(groups, 1):
        scores = [_by_baseline(each.record.validation) for each in group]
        spreads = np.min([[each.spread for each in own] for own in scores], axis=0)
        for entry, own in zip(group, scores, strict=True):
            shares = np.array([each.rmse for each in own]) / spreads
            found[entry.name] = _Test(number, root_mean_square(shares) if own else np.nan)
    return found


def _by_baseline(test: Validation) -> list[ColumnScore]:
    """In an order that does not depend on the columns' names or places."""
    return sorted(test.scores, key=lambda each: each.last)


def _is_same_test(one: Validation, other: Validation) -> bool:
    """The last value's errors depend on the cells that are forecast and on where each forecast
    begins, and on no model."""

    def kind(test: Validation) -> tuple[object, ...]:
        return test.held_out, len(test.scores), bool(test.densities), test.horizon is None

    lasts = ([each.last for each in _by_baseline(test)] for test in (one, other))
    return kind(one) == kind(other) and np.allclose(next(lasts), next(lasts), rtol=1e-6, atol=0)


def _in_order(
    entries: list[Entry],
    scores: dict[Hashable, Score],
    tests: dict[Hashable, _Test],
    remarks: Remarks,
) -> list[Entry]:
    """By AIC. A fit without one goes before the first that it beats on the same test."""

    def criterion(entry: Entry) -> float:
        return scores[entry.name].likelihood.aic + scores[entry.name].penalty

    def beats(entry: Entry, other: Entry) -> bool:
        own, theirs = tests[entry.name], tests[other.name]
        is_sounder = VERDICTS.index(entry.record.verdict) > VERDICTS.index(other.record.verdict)
        if entry.name in scores:
            gain = criterion(other) - criterion(entry)
            is_even = abs(gain) < _TIED and entry.record.verdict != other.record.verdict
            return is_sounder if is_even else gain > 0
        if own.number != theirs.number:
            return is_sounder
        # A held-out error is far noisier than a likelihood.
        return own.error < (CLEARLY_BETTER if other.name in scores else 1) * theirs.error

    order: list[Entry] = []
    unscored = [each for each in entries if each.name not in scores]
    for entry in [each for each in entries if each.name in scores] + unscored:
        beaten = (at for at, other in enumerate(order) if beats(entry, other))
        order.insert(next(beaten, len(order)), entry)
    names = listed(each.name for each in unscored)
    if unscored and any(test.number > 1 for test in tests.values()):
        remarks.cautions.append(
            f"Beside fits that had another held-out test, only the verdict places {names}. To "
            "compare them, use score on a new table."
        )
    elif unscored:
        remarks.notes.append(f"The held-out error places {names}.")
    return order
