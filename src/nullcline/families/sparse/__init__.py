"""Equations with a few terms, chosen from a library."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nullcline.declarations import count, switch
from nullcline.families.fields.discovery import FoundFields
from nullcline.families.learned import Entrant, GaussNewton
from nullcline.families.stochastic import FilteringMethod
from nullcline.pipeline.family import MOST_COLUMNS, Family
from nullcline.spec.options import Options

if TYPE_CHECKING:
    from nullcline.families.learned.trials import Trials
    from nullcline.pipeline.candidate import Candidate, Study

# Screening makes this many states and inputs affordable, but only with none hidden, by shooting.
_MOST_SCREENED_COLUMNS = 64


@dataclass(frozen=True)
class Sparse(Entrant):
    """A few terms chosen from a library: powers up to `degree`, and, with `functions`, sines,
    logarithms, ratios and saturating terms. By default the degree suits the number of states."""

    name = "sparse"

    degree: int | None = count(None, 1, 5, "sparse: the highest power in the library.")
    functions: bool = switch(True, "sparse: offer sines, logarithms and ratios too.")

    @property
    def activity(self) -> str:
        return "Searching for sparse equations"

    def entries(self, trials: Trials, hidden: int) -> list[Candidate]:
        from nullcline.families.sparse.candidates import entries

        return entries(self, trials, hidden)

    def most_columns(self, options: Options) -> int:
        screened = not options.hidden and options.method in (None, GaussNewton())
        return _MOST_SCREENED_COLUMNS if screened else MOST_COLUMNS

    def over_space(self) -> Family:
        return FoundFields()

    def check_driven(self) -> None:
        pass

    def stochastic_candidates(self, study: Study, method: FilteringMethod) -> list[Candidate]:
        from nullcline.families.sparse.stochastic import candidate

        return [candidate(self, study, method)]
