"""A neural SDE that is trained against a critic (Kidger et al. 2021)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nullcline.declarations import count
from nullcline.errors import NullclineError
from nullcline.families.neural import Neural
from nullcline.families.stochastic import Filter
from nullcline.pipeline.family import Family, Method, Wrapper
from nullcline.spec.options import Options

if TYPE_CHECKING:
    from nullcline.data.arranging import Arranged
    from nullcline.pipeline.candidate import Candidate, Study


@dataclass(frozen=True)
class GAN(Method):
    """For a system that noise drives: a network whose random paths a critic cannot tell from the
    data, in windows of `horizon` intervals. By default the `substeps` suit the drift."""

    name = "gan"
    stochastic = True

    steps: int = count(3000, 1, 10**8, "gan: steps of the generator and its critic.")
    horizon: int = count(4, 2, 100, "gan: the intervals in a window.")
    substeps: int | None = count(None, 1, 256, "gan: the sub-steps between rows.")

    def applied_to(self, family: Family, arranged: Arranged, options: Options) -> Family:
        from nullcline.models.likelihood import LIKELIHOODS

        network = self.trained_network(family, options, (Neural.name,))
        if LIKELIHOODS[options.noise].pooled:
            raise NullclineError(
                f"The gan method has no {options.noise} noise. Drop noise, or use filter."
            )
        # The filter tests the generator, so its limits hold.
        return Adversarial(Filter().applied_to(network, arranged, options), network, self)


@dataclass(frozen=True)
class Adversarial(Wrapper):
    """A network for the drift, and how it is trained."""

    drift: Neural
    method: GAN

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.gan.rows import training_rows

        # Too few are refused before JAX is imported.
        rows = training_rows(study.holdout.training)
        from nullcline.families.gan.candidates import candidate

        return [candidate(self.drift, self.method, rows, study)]
