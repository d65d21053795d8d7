"""Typed equations, some of whose parameters are drawn from a population."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from nullcline.errors import NullclineError, counted, listed
from nullcline.families.typed import Typed
from nullcline.progress import Progress
from nullcline.spec.options import Options

if TYPE_CHECKING:
    import numpy as np

    from nullcline.data.dataset import Data
    from nullcline.data.table import Table
    from nullcline.language.system import System
    from nullcline.pipeline.candidate import Candidate, Study
    from nullcline.pipeline.holdout import Holdout
    from nullcline.spec.request import Request

# Three to show a spread, and one to hold out.
_LEAST_SUBJECTS = 4


@dataclass(frozen=True)
class TypedPopulation(Typed):
    """Fitted by marginal likelihood, and tested on whole subjects."""

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.typed.population.candidates import candidate

        return [candidate(self.system, study)]

    def hold_out(self, data: Data, rng: np.random.Generator) -> Holdout:
        from nullcline.inference.mixed.subjects import labels_of
        from nullcline.pipeline.holdout import hold_out_subjects

        return hold_out_subjects(data, labels_of(self.system, data)[1])

    def as_table(self, request: Request, progress: Progress) -> Request:
        """With no cell set aside as a spike: a subject's few samples may well have one peak."""
        assert request.screening is not None
        none = request.screening.aside & False
        return request.screened(replace(request.screening, aside=none, far=none))

    @property
    def plain_columns(self) -> tuple[str, ...]:
        """Many subjects may read zero before a dose, and that is no sensor's limit."""
        return self.system.outputs

    def check_data(self, data: Data, source: str, options: Options) -> None:
        from nullcline.inference.mixed.subjects import check_starts, labels_of

        if options.intervals == "profile":
            raise NullclineError("Profile intervals are not for a population. Drop intervals.")
        measured = labels_of(self.system, data)[1][(data.seen | data.censored).any(axis=1)]
        if (count := len(set(measured.tolist()))) < _LEAST_SUBJECTS:
            drawn = self.system.drawn[0]
            raise NullclineError(
                f"Too few subjects: {source} has measurements for "
                f"{counted(count, 'value')} of {drawn.column.name}, and a population needs "
                f"{_LEAST_SUBJECTS}. Add subjects, or give each its own value, as in "
                f"{drawn.target.label} by {drawn.column.label}."
            )
        check_starts(self.system, data)
        super().check_data(data, source, options)


def as_population(
    system: System, tables: list[Table], options: Options
) -> tuple[TypedPopulation, list[str]]:
    """The family, and notes. Beside doses, a hidden state with no stated start begins at zero. The
    equations then state that, so that it also holds wherever they are used."""
    from nullcline.families.typed.reading import system_and_roles
    from nullcline.language.printer import show

    stated = [start.target for start in system.starts]
    hidden = (s for at, s in enumerate(system.state_names) if at not in system.measured_states)
    empty = [show(state) for state in hidden if state not in stated]
    if not empty or all(event.condition is not None for event in system.events):
        return TypedPopulation(system.text, system), []
    text = "\n".join([system.text, *(f"{state}(start) = 0" for state in empty)])
    note = (
        f"No start is stated for {listed(empty)}, so each run begins with it at zero, as before a "
        f"first dose. For another start, write {empty[0]}(start) = ..."
    )
    return TypedPopulation(text, system_and_roles(text, tables, options)[0]), [note]
