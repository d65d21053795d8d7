"""The family that chooses among the others."""
# LIGHT
from __future__ import annotations


@dataclass(frozen=True)
class Auto(Learned):
    """Sparse equations where they fit, else a network; hidden states if they are needed."""

    name = "auto"

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.auto.candidates import candidates

        return candidates(study)

    def most_columns(self, options: Options) -> int:
        return Sparse().most_columns(options)

    def check_driven(self) -> None:
        pass

    def stochastic_candidates(self, study: Study, method: FilteringMethod) -> list[Candidate]:
        from nullcline.families.auto.candidates import stochastic_candidates

        return stochastic_candidates(study, method)

    def network(self) -> Family:
        return Neural()
