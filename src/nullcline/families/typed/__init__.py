"""Equations that the user typed, whose parameters are fitted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from nullcline.errors import NullclineError
from nullcline.families.fields import FieldEquations
from nullcline.families.stochastic import FilteringMethod
from nullcline.pipeline.family import Family
from nullcline.spec.options import Options

if TYPE_CHECKING:
    from nullcline.data.arranging import Arranged
    from nullcline.data.column_roles import Roles
    from nullcline.data.dataset import Data
    from nullcline.data.table import Table
    from nullcline.language.system import System
    from nullcline.pipeline.candidate import Candidate, Study


@dataclass(frozen=True)
class Typed(Family):
    """`system` is the text as it is understood beside the table's columns."""

    name = "typed"

    text: str
    resolved_system: System | None = None

    @property
    def system(self) -> System:
        """Known once the roles are assigned."""
        assert self.resolved_system is not None
        return self.resolved_system

    @property
    def described(self) -> str:
        return "typed equations"

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.typed.candidates import candidate

        return [candidate(self.system, study)]

    def stochastic_candidates(self, study: Study, method: FilteringMethod) -> list[Candidate]:
        from nullcline.families.typed.stochastic import candidate

        return [candidate(self.system, study, method)]

    def usable(self, data: Data) -> Data:
        """Known equations bridge a pause, and lead from a stated start to the first measurement."""
        import numpy as np

        data = data.trimmed(leading=False).with_times(self.system.start_times)
        if self.system.events:
            data = data.before_events(self.system.start_times)
        if self.is_driven and not self.system.starts:
            return data.without_pauses()
        # Rows that were added need numbers of their own, to be found again.
        return replace(data, rows=np.where(data.rows < 0, -1 - np.arange(len(data)), data.rows))

    def assign_roles(self, tables: list[Table], options: Options) -> tuple[Typed, Roles, list[str]]:
        from nullcline.families.typed.population import as_population
        from nullcline.families.typed.reading import system_and_roles, unused_columns

        system, roles = system_and_roles(self.text, tables, options)
        notes = unused_columns(tables, roles, system)
        if system.drawn:
            family, decided = as_population(system, tables, options)
            return family, roles, notes + decided
        return replace(self, resolved_system=system), roles, notes

    def paired(self, arranged: Arranged, options: Options) -> Family:
        from nullcline.families.typed.reading import with_labels_of

        labelled = replace(self, resolved_system=with_labels_of(self.system, arranged.data))
        return Family.paired(labelled, arranged, options)

    def check_cells(self, data: Data, place: Callable[[int, str], str]) -> tuple[Data, list[str]]:
        from nullcline.families.typed.reading import usable_cells

        return usable_cells(self.system, data, place)

    @property
    def stated_columns(self) -> tuple[str, ...]:
        return tuple(self.system.measurements)

    @property
    def plain_columns(self) -> tuple[str, ...]:
        from nullcline.families.typed.reading import plain_columns

        return plain_columns(self.system)

    def check_data(self, data: Data, source: str, options: Options) -> None:
        from nullcline.families.typed.reading import check_data

        check_data(self.system, data, source)

    def size(self, roles: Roles, options: Options) -> tuple[int, int]:
        return len(self.system.states), 0

    @property
    def is_driven(self) -> bool:
        return bool(self.system.driven)

    def check_driven(self) -> None:
        if not self.is_driven:
            raise NullclineError(
                "The equations have no noise that drives them. Add + s*dW to a rate."
            )

    def over_space(self) -> Family:
        return FieldEquations(self.text)

    def in_latents(self) -> Family:
        raise NullclineError(
            "Latents are in no known units, so they take no typed equations. Use "
            "the model hamiltonian or neural."
        )
