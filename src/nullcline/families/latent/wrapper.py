"""A learned family that is fitted to the latents of a table or a video."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from nullcline.errors import NullclineError
from nullcline.models.autoencoder import Autoencoder
from nullcline.models.likelihood import LIKELIHOODS
from nullcline.pipeline.family import Wrapper
from nullcline.pipeline.solution import Check, Concern, Evidence
from nullcline.spec.options import Options

if TYPE_CHECKING:
    from nullcline.pipeline.candidate import Candidate, Study

# The share of the spread that latents may lose and be `doubtful`. It is half of the variance.
_USELESS = 0.7


@dataclass(frozen=True)
class Encoded(Wrapper):
    """A family in the latents of an autoencoder, which `lost` that share of the spread of data
    that it had not seen."""

    # What is encoded; the share that may be lost for `good`; and what to do besides, if more is.
    noun: ClassVar[str]
    faithful: ClassVar[float]
    remedy: ClassVar[str]

    codec: Autoencoder
    lost: float

    def candidates(self, study: Study) -> list[Candidate]:
        found = super().candidates(study)
        return [each.adding(self.notes, self.own_checks, autoencoder=self.codec) for each in found]

    @property
    def notes(self) -> tuple[str, ...]:
        """What the result says of the encoding."""
        return (f"The autoencoder loses {self.lost:.1%} of the spread of unseen {self.noun}.",)

    @property
    def own_checks(self) -> tuple[Check, ...]:
        """For the final fit alone: no choice among the candidates would mend the encoding."""
        return (self.faithfulness,)

    def title(self, candidate: str) -> str:
        return f"{candidate}, in the latents of an autoencoder"

    def faithfulness(self, evidence: Evidence) -> Iterator[Concern]:
        """The latents must hold what changes in the data."""
        if not self.lost < self.faithful:
            yield Concern(
                f"The latents lose {self.lost:.0%} of what changes in the {self.noun}. Raise "
                f"latents, or {self.remedy}.",
                "lossy-encoding",
                "poor" if self.lost > _USELESS else "doubtful",
            )


def check_noise(options: Options) -> None:
    """Refuse a likelihood that needs the columns' own units."""
    if not LIKELIHOODS[options.noise].additive:
        raise NullclineError(
            f"Latents are in no known units, so they take no {options.noise} noise. Drop it."
        )
