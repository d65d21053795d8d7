"""Finding the equations of fields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nullcline.families.fields import ByWeakForm
from nullcline.spec.options import Options

if TYPE_CHECKING:
    from nullcline.families.fields.discovery.writing import Naming
    from nullcline.pipeline.candidate import Candidate, Study
    from nullcline.spec.request import Request


@dataclass(frozen=True)
class FoundFields(ByWeakForm):
    """Sparse equations with derivatives in space. The rest is known once the data are read."""

    name = "sparse field"

    naming: Naming | None = None

    def read(self, sources: Any, options: Options) -> Request:
        from nullcline.families.fields.discovery.reading import read_unknown_fields

        return read_unknown_fields(sources, options)

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.fields.discovery.candidates import candidate

        assert self.naming is not None
        return [candidate(self.naming, study)]
