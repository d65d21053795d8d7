"""The conjugate method, for a system that noise drives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nullcline.families.neural import Neural
from nullcline.families.stochastic import Filter
from nullcline.pipeline.family import Family, Wrapper
from nullcline.spec.options import Options

if TYPE_CHECKING:
    from nullcline.data.arranging import Arranged
    from nullcline.pipeline.candidate import Candidate, Study


@dataclass(frozen=True)
class Lamperti(Filter):
    """The filter and a network in z = h(x), with h learned so that the noise of z is additive."""

    name = "conjugate"

    def applied_to(self, family: Family, arranged: Arranged, options: Options) -> Family:
        network = self.trained_network(family, options, (Neural.name,))
        return Transformed(super().applied_to(network, arranged, options), network, self)


@dataclass(frozen=True)
class Transformed(Wrapper):
    """A network that noise drives, in coordinates that are learned with it."""

    drift: Neural
    method: Lamperti

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.lamperti.candidates import candidate

        return [candidate(self.drift, study, self.method)]
