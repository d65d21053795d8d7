"""The family that chooses among the others."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nullcline.families.learned import Learned, large_hold_out
from nullcline.families.neural import Neural
from nullcline.families.sparse import Sparse
from nullcline.families.stochastic import FilteringMethod
from nullcline.pipeline.family import Family
from nullcline.spec.options import Options

if TYPE_CHECKING:
    import numpy as np

    from nullcline.data.dataset import Data
    from nullcline.pipeline.candidate import Candidate, Study
    from nullcline.pipeline.holdout import Holdout


@dataclass(frozen=True)
class Auto(Learned):
    """Sparse equations where they fit, else a network; hidden states if they are needed."""

    name = "auto"

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.auto.candidates import candidates

        return candidates(study)

    def most_columns(self, options: Options) -> int:
        return max(Sparse().most_columns(options), Neural().most_columns(options))

    def check_data(self, data: Data, source: str, options: Options) -> None:
        (Sparse() if can_be_sparse(data, options) else Neural()).check_data(data, source, options)

    def hold_out(self, data: Data, rng: np.random.Generator) -> Holdout:
        return (
            super().hold_out(data, rng) if can_be_sparse(data, Options()) else large_hold_out(data)
        )

    def check_driven(self) -> None:
        pass

    def stochastic_candidates(self, study: Study, method: FilteringMethod) -> list[Candidate]:
        from nullcline.families.auto.candidates import stochastic_candidates

        return stochastic_candidates(study, method)

    def over_space(self) -> Family:
        return Sparse().over_space()

    def network(self) -> Family:
        return Neural()


def can_be_sparse(data: Data, options: Options) -> bool:
    """Whether the columns are few enough for a search over terms."""
    return len(data.roles.outputs + data.roles.inputs) <= Sparse().most_columns(options)
