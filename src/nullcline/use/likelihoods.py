"""The likelihoods of several fits, made comparable."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from nullcline.data.dataset import Data
from nullcline.data.identity import as_read, common, digest
from nullcline.data.long_tables import widened
from nullcline.data.table import Table
from nullcline.errors import NullclineError, counted, listed
from nullcline.inference.log_likelihood import LogLikelihood
from nullcline.models.base import Model
from nullcline.pipeline.basis import cells_in
from nullcline.pipeline.record import Basis, Record
from nullcline.use.rescoring import NotRescored, Rescoring

# The rows of some data that a model's family fits.
Usable: TypeAlias = Callable[[Model, Data], Data]

_GIVE_TABLE = "Give the table that they were fitted to, with --data (table= in Python)"


class Entry(NamedTuple):
    """One of the fits."""

    name: Hashable
    record: Record
    basis: Basis


class Score(NamedTuple):
    """A likelihood that can be compared with the others, and what is added to its AIC."""

    likelihood: LogLikelihood
    penalty: float = 0.0


@dataclass
class Remarks:
    """Sentences on how the fits were compared, and on why their order may mislead."""

    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def comparable_scores(
    entries: list[Entry], tables: list[Table] | None, usable: Usable, remarks: Remarks
) -> dict[Hashable, Score]:
    """Likelihoods that are all of the same cells, for those fits that can have one."""
    entries = _with_likelihoods(entries, remarks)
    own = {each.name: each.record.likelihood for each in entries if each.record.likelihood}
    if len({each.basis.scored for each in entries}) <= 1:
        return {name: Score(likelihood) for name, likelihood in own.items()}
    sources = [_tables(each, entries, tables) for each in entries]
    if has_tables := all(sources):
        with suppress(NotRescored):
            return _on_common_cells(entries, sources, usable, remarks)
    if len({each.basis.offered for each in entries}) == 1:
        remedy = "" if has_tables else f" {_GIVE_TABLE}, to score them on the cells that all kept."
        remarks.cautions.append(
            "The fits set different cells aside. Each is scored on all the cells, with those that "
            f"it set aside as wild values, which counts against a fit that kept one.{remedy}"
        )
        return {each.name: Score(_with_wild(own[each.name], each.basis)) for each in entries}
    groups = [
        [each.name for each in entries if each.basis.scored == scored]
        for scored in dict.fromkeys(each.basis.scored for each in entries)
    ]
    if not has_tables:
        raise NullclineError(
            f"The likelihoods of {groups[0][0]!r} and {groups[1][0]!r} are not of the same cells, "
            "as when an increase or a filter leaves out first rows, or a sensor's limit is read "
            "in two ways. "
            f"{_GIVE_TABLE}."
        )
    chosen = max(groups, key=len)
    remarks.cautions.append(
        f"The likelihood of {listed(name for name in own if name not in chosen)} is left out. It "
        f"is not of the same cells as that of {listed(chosen)}, and could not be scored on them."
    )
    return {name: Score(own[name]) for name in chosen}


def as_fitted(entry: Entry, tables: list[Table]) -> list[Table]:
    """The tables in the form that the fit read; none if they hold other measurements."""
    roles = entry.record.roles
    wide = [widened(table, roles) for table in tables]
    return wide if digest(cells_in(wide, roles).all) == entry.basis.measured else []


def _with_likelihoods(entries: list[Entry], remarks: Remarks) -> list[Entry]:
    """The fits whose likelihoods are all densities, or can all be read as probabilities."""
    if lacking := [each.name for each in entries if not _has_likelihood(each)]:
        remarks.notes.append(f"There is no likelihood for {listed(lacking)}.")
    entries = [each for each in entries if _has_likelihood(each)]
    counts = {column for each in entries for column in each.basis.counts}
    if narrow := [each.name for each in entries if counts.intersection(each.basis.narrow)]:
        remarks.cautions.append(
            f"The likelihood of {listed(narrow)} is left out. It is a density, in places narrower "
            f"than one count of {listed(sorted(counts))}, and so cannot be compared with a "
            "probability of counts. State poisson or negbin there too."
        )
    entries = [each for each in entries if each.name not in narrow]
    if len({frozenset(each.basis.counts) for each in entries}) > 1:
        remarks.notes.append(
            "Beside probabilities of counts, a density stands for the probability of the nearest "
            "whole number."
        )
    return entries


def _has_likelihood(entry: Entry) -> bool:
    found = entry.record.likelihood
    return found is not None and bool(np.isfinite(found.value))


def _tables(entry: Entry, entries: list[Entry], given: list[Table] | None) -> list[Table]:
    """Some that hold the fit's measurements and its inputs; none if there are no such."""
    shown = [each.record.shown.tables for each in (entry, *entries) if each.record.shown]
    for tables in [given] if given else shown:
        with suppress(NullclineError):
            if own := as_fitted(entry, tables):
                return own
    return []


def _with_wild(own: LogLikelihood, basis: Basis) -> LogLikelihood:
    count = len(basis.aside)
    return LogLikelihood(own.value + basis.wild, own.parameters, own.observations + count)


def _on_common_cells(
    entries: list[Entry], sources: list[list[Table]], usable: Usable, remarks: Remarks
) -> dict[Hashable, Score]:
    """Each is fitted again to the cells that all kept. That alone would favour a simple model that
    set aside what refutes it, so a fit is credited with any such cells that it explains."""
    fits = [
        Rescoring.of(each.record, tables, partial(usable, each.record.model))
        for each, tables in zip(entries, sources, strict=True)
    ]
    shared, aside = common(fit.kept for fit in fits), np.concatenate([fit.aside for fit in fits])
    by_filter = any(fit.record.model.dynamics == "stochastic" for fit in fits)
    found, scored = zip(*(fit.on(shared, by_filter) for fit in fits), strict=True)
    if len(set(scored)) > 1:
        raise NotRescored
    credits, bent = np.zeros(len(fits)), []
    for at, fit in enumerate(fits):
        if len(disputed := fit.kept[np.isin(as_read(fit.kept), aside)]):
            wider, _ = fit.on(np.r_[shared, disputed], by_filter)
            as_wild = found[at].aic - 2 * fit.cells.wild_log_density(disputed, fit.only(shared))
            credits[at] = max(as_wild - wider.aic, 0)
            bent += [] if credits[at] else [entries[at].name]
    cells = counted(found[0].observations, "cell")
    given = ", by a filter that is given the first row of each run" if by_filter else ""
    remarks.notes.append(f"Each model is fitted to the {cells} that all of them kept{given}.")
    if credits.any():
        remarks.notes.append(
            f"{entries[int(credits.argmax())].name!r} explains cells that another fit set aside. "
            "The order is by aic plus the penalty for not explaining them."
        )
    if bent:
        remarks.notes.append(
            f"{listed(bent)} kept wild cells, and the verdict and the held-out error are still "
            "those of the fit that did."
        )
    scores = map(Score, found, (credits.max() - credits).tolist())
    return dict(zip((each.name for each in entries), scores, strict=True))
