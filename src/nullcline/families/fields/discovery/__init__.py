"""Finding the equations of fields."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nullcline.pipeline.family import Family
from nullcline.spec.options import Options

if TYPE_CHECKING:
    import numpy as np

    from nullcline.data.dataset import Data
    from nullcline.families.fields.discovery.writing import Naming
    from nullcline.pipeline.candidate import Candidate, Study
    from nullcline.pipeline.holdout import Holdout
    from nullcline.spec.request import Request


@dataclass(frozen=True)
class FoundFields(Family):
    """Sparse equations with derivatives in space. The rest is known once the data are read."""

    name = "sparse field"

    naming: Naming | None = None

    def read(self, sources: Any, options: Options) -> Request:
        from nullcline.families.fields.discovery.reading import read_unknown_fields

        return read_unknown_fields(sources, options)

    def usable(self, data: Data) -> Data:
        return data

    def hold_out(self, data: Data, rng: np.random.Generator) -> Holdout:
        from nullcline.families.fields.forecasting import hold_out_times

        return hold_out_times(data)

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.fields.discovery.candidates import candidate

        assert self.naming is not None
        return [candidate(self.naming, study)]
