"""Vector fields with a Gaussian-process prior."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from nullcline.declarations import switch
from nullcline.errors import NullclineError
from nullcline.families.learned import Entrant
from nullcline.spec.options import Options

if TYPE_CHECKING:
    from nullcline.data.arranging import Arranged
    from nullcline.families.learned.trials import Trials
    from nullcline.pipeline.candidate import Candidate
    from nullcline.pipeline.solution import Check

# Of states and inputs. The waves that a kernel needs grow as a power of their number.
_MOST_VARIABLES = 6


@dataclass(frozen=True)
class GaussianProcess(Entrant):
    """A field with a kernel prior, whose bands widen away from the data. The evidence chooses the
    kernel and its scales. With `stable`, every start goes to one equilibrium."""

    name = "gp"

    stable: bool = switch(False, "gp: make every start go to one equilibrium.")

    @property
    def activity(self) -> str:
        return "Fitting a Gaussian process"

    def entries(self, trials: Trials, hidden: int) -> list[Candidate]:
        from nullcline.families.gaussian_process.candidates import candidate

        return [candidate(trials, self.stable)]

    @property
    def checks(self) -> tuple[Check, ...]:
        from nullcline.families.stable.checks import comes_to_rest

        return (comes_to_rest,) if self.stable else ()

    def most_columns(self, options: Options) -> int:
        return _MOST_VARIABLES

    def resolved(self, arranged: Arranged, options: Options) -> Self:
        if options.hidden:
            raise NullclineError(
                "A gp model has no hidden states. Drop hidden, or use the model neural."
            )
        if self.stable and arranged.data.roles.inputs:
            raise NullclineError(
                "A stable gp model has one fixed equilibrium, so it takes no inputs. Drop them, or "
                "drop stable."
            )
        return self
