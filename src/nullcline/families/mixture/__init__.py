"""Gaussian mixtures for the next state."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nullcline.declarations import count, positive
from nullcline.errors import NullclineError
from nullcline.families.markov import Chain
from nullcline.spec.options import Options

if TYPE_CHECKING:
    from nullcline.data.dataset import Data
    from nullcline.pipeline.candidate import Candidate, Study

# A few dozen basis functions say little of more states than these.
_MOST_STATES = 10


@dataclass(frozen=True)
class Mixture(Chain):
    """The density of the state one `lag` later: a mixture of normal `components`, whose weights,
    means and widths depend on the state now.

    By default held-out likelihood chooses their number, and the lag is the usual time between rows.
    """

    name = "mixture"
    action = "A mixture models jumps between measured states"

    components: int | None = count(None, 1, 20, "mixture: the number of normal components.")
    lag: float | None = positive("mixture: the time of one jump.")

    def candidates(self, study: Study) -> list[Candidate]:
        from nullcline.families.mixture.candidates import candidate

        assert self.lag
        return [candidate(self.components, self.lag, study)]

    def most_columns(self, options: Options) -> int:
        return _MOST_STATES

    def sized(self, data: Data) -> Mixture:
        from nullcline.data.boxes import are_snapshots
        from nullcline.families.markov.sizing import check_rows, lag_of_runs

        check_rows(data, "A mixture")
        if are_snapshots(data):
            raise NullclineError(
                "A mixture needs tracked runs, and here many rows share each time. Name the column "
                "that tells the runs apart, or fit the snapshots with the model markov."
            )
        return Mixture(self.components, lag_of_runs(data, self.lag))
