"""Markov chains on a grid over the state space, and what all models of jumps share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from nullcline.declarations import count, positive
from nullcline.errors import NullclineError
from nullcline.pipeline.family import Family
from nullcline.spec.options import Options

if TYPE_CHECKING:
    import numpy as np

    from nullcline.data.arranging import Arranged
    from nullcline.data.dataset import Data
    from nullcline.pipeline.candidate import Candidate, Study
    from nullcline.pipeline.holdout import Holdout
    from nullcline.spec.request import Request


@dataclass(frozen=True)
class Chain(Family):
    """A model of the jump from one full row to another, a fixed lag later."""

    # What it does, for a refusal.
    action: ClassVar[str]

    @abstractmethod
    def sized(self, data: Data) -> Family:
        """With the options that were left to these full rows decided, or a refusal of them."""

    def usable(self, data: Data) -> Data:
        from nullcline.data.boxes import full_rows

        return full_rows(data)

    def hold_out(self, data: Data, rng: np.random.Generator) -> Holdout:
        """Among the rows that are still full once wild cells are set aside."""
        from nullcline.data.boxes import are_snapshots
        from nullcline.pipeline.holdout import hold_out, hold_out_snapshots

        data = self.usable(data)
        return hold_out_snapshots(data) if are_snapshots(data) else hold_out(data)

    def check_data(self, data: Data, source: str, options: Options) -> None:
        from nullcline.spec.series import check_states

        check_states(data, source, self.most_columns(options))

    def paired(self, arranged: Arranged, options: Options) -> Family:
        extras = {
            "inputs": arranged.data.roles.inputs,
            "hidden": options.hidden,
            "method": options.method,
            "noise": options.noise not in ("auto", "additive"),
        }
        for name in filter(extras.get, extras):
            raise NullclineError(
                f"{self.action}, and takes no {name}. Drop it, or fit equations with "
                "stochastic=True."
            )
        return self.sized(self.usable(arranged.data))

    def in_latents(self) -> Family:
        raise NullclineError(
            f"{self.action}, and takes no latents. Drop them, or use the model auto or neural."
        )


@dataclass(frozen=True)
class Markov(Chain):
    """Jumps between boxes of the state space, with `boxes` along each side, over the time `lag`.

    By default the boxes suit the amount of data, and the lag is the usual time between rows.
    """

    name = "markov"
    action = "A Markov grid counts jumps between measured states"

    boxes: int | None = count(None, 2, 10**9, "markov: the boxes along each state.")
    lag: float | None = positive("markov: the time of one jump.")

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.markov.candidates import candidate

        assert self.boxes and self.lag
        return [candidate(self.boxes, self.lag, study)]

    def read(self, sources: Any, options: Options) -> Request:
        from nullcline.families.markov.sizing import with_population_note

        return with_population_note(super().read(sources, options))

    def sized(self, data: Data) -> Markov:
        from nullcline.families.markov.sizing import grid_for

        return Markov(*grid_for(data, self.boxes, self.lag))
