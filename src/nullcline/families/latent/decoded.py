"""A fit of a table's latents, as it is tested and graded in the table's own columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nullcline.data.dataset import Data
from nullcline.errors import counted, listed
from nullcline.families.latent.column_training import with_errors
from nullcline.families.latent.wrapper import Encoded
from nullcline.models.autoencoder import ColumnAutoencoder
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.checks.common import NOISIEST, joined
from nullcline.pipeline.checks.measurements import set_aside
from nullcline.pipeline.holdout import Holdout
from nullcline.pipeline.predictors.latent import decoded_validation
from nullcline.pipeline.scores import root_mean_square, spreads
from nullcline.pipeline.solution import Check, Concern, Evidence
from nullcline.shapes import CellMask, Columns, RowMask
from nullcline.spec.latents import telling_rows
from nullcline.spec.request import Request
from nullcline.spec.screening import Screening
from nullcline.time_limit import unlimited

# Shares of the spread, beyond the noise: an error that is plain to see; and one that leaves a
# ninth of the variance unexplained, which only forecasts of chaos and single columns are allowed.
_NOTICEABLE, _ACCURATE = 0.1, 1 / 3
# What the test may show. Its three or four starts seldom include the worst, which decides the error
# of many, and that is often twice as large.
_TESTED = _NOTICEABLE / 2
# In standard deviations, the error of a wild cell; and in ranges of its column, that of one which
# is wild whatever its neighbours.
_WILD, _GROSS = 5.0, 2.0


@dataclass(frozen=True)
class Decoded(Encoded):
    """Its held-out rows were chosen before the autoencoder was trained."""

    noun = "rows"
    faithful = _NOTICEABLE
    remedy = "leave out the columns that follow something else"

    codec: ColumnAutoencoder
    columns: Request
    holdout: Holdout

    def hold_out(self, data: Data, rng: np.random.Generator) -> Holdout:
        kept = np.isin(self.holdout.data.rows, data.rows)
        part = self.holdout.data.take(kept)
        measured, inputs = (data.moved(each, part) for each in (data.measured, data.inputs))
        part = replace(part, roles=data.roles, measured=measured, inputs=inputs)
        return replace(self.holdout, data=part, rows=self.holdout.rows[kept])

    def candidates(self, study: Study) -> list[Candidate]:
        return [self._tested(each, study) for each in super().candidates(study)]

    def _tested(self, candidate: Candidate, study: Study) -> Candidate:
        if not candidate.validation.scores:
            return candidate
        with unlimited():
            found = decoded_validation(candidate.trial, self.codec, study, self.columns.data)
        return replace(candidate, validation=replace(candidate.validation, decoded=found))

    def title(self, candidate: str) -> str:
        latents = counted(len(self.codec.names), "latent")
        return f"{candidate}, in the {latents} of {len(self.codec.mean)} columns"

    @property
    def notes(self) -> tuple[str, ...]:
        asked, names = self.columns.options.latents, self.codec.names
        if asked == len(names):
            return super().notes
        if asked not in (None, "auto"):
            fewer = (
                f"The columns need only {len(names)} of the {asked} latents, and more fitted worse."
            )
            return fewer, *super().notes
        found = (
            f"The columns were found to depend on {counted(len(names), 'state')}, "
            f"{joined(names)} (latents={len(names)}). To fit the columns themselves, use latents=0."
        )
        return found, *super().notes

    @property
    def own_checks(self) -> tuple[Check, ...]:
        assert self.columns.screening is not None
        wild = partial(set_aside, self.columns.screening)
        return self.faithfulness, self.each_column, self.forecasts, wild

    def each_column(self, evidence: Evidence) -> Iterator[Concern]:
        """Among many columns, a few that the latents miss would hardly show in the whole."""
        data = self.columns.data
        missed = self.codec.error > _ACCURATE * spreads(data)
        # The noise is itself an estimate, so a column that is all noise seems to have some error.
        missed &= self.codec.error > 0.7 * self.codec.noise
        if missed.any() and not evidence.has_found("lossy-encoding"):
            names = listed(np.array(data.roles.outputs, dtype=object)[missed], 5)
            yield Concern(
                f"The latents miss over a third of the spread of {names}. Raise latents, or "
                f"{self.remedy}.",
                "lossy-encoding",
            )

    def forecasts(self, evidence: Evidence) -> Iterator[Concern]:
        """The columns must be forecast closely, and be more than noise."""
        found = evidence.validation.in_columns
        error, noise = found.relative(), found.relative("noise")
        allowed = _ACCURATE if found.horizon else _TESTED
        if not error**2 - noise**2 < allowed**2 or noise > NOISIEST:
            yield Concern(
                f"Held-out forecasts miss the columns by {min(error, 9.99):.0%} of their spread, "
                f"of which their noise is {noise:.0%}."
            )


def encoded_request(
    request: Request,
    on: Callable[[Columns], Request],
    codec: ColumnAutoencoder,
    holdout: Holdout,
    held: RowMask,
) -> Request:
    """The request that is fitted. `on` makes one of the latents, and `held` marks the rows of the
    request's data that the autoencoder has not seen."""
    assert request.screening is not None
    screening, telling = request.screening, telling_rows(request.data)
    latents = codec.encode(screening.whole.blank(~telling).measured)
    wild = _wild_cells(codec, screening, latents)
    request = request.screened(screening.with_wild(wild, np.zeros_like(wild)))
    data = request.data.blank(~telling)
    changed = np.any(data.seen != screening.whole.seen, axis=1) & telling
    latents[changed] = codec.encode(data.measured[changed])
    codec = with_errors(codec, data.keep(telling), latents[telling])
    unseen = held & telling if np.any(held & telling) else telling
    tested = with_errors(codec, data.keep(unseen), latents[unseen])
    # A column that these rows lack has no noise, and is not counted.
    lost = root_mean_square((tested.error / spreads(data))[data.seen[unseen].any(axis=0)])
    rows = np.flatnonzero(telling)
    latents[rows[codec.are_vague(data.measured[rows], latents[rows])]] = np.nan
    latent = on(latents)
    family = Decoded(latent.family, codec, lost, request, holdout)
    return replace(latent, family=family, columns=request)


def _wild_cells(codec: ColumnAutoencoder, screening: Screening, latents: Columns) -> CellMask:
    """Those that both the rest of their row and their neighbours in time contradict. Neither is
    proof alone: the decoder errs in rare states, and a narrow sensor may answer on one row."""
    measured = screening.whole.measured
    errors = np.abs(measured - codec.decode(latents))
    is_gross = errors > np.subtract(*np.nanquantile(measured, [0.99, 0.01], axis=0)) * _GROSS
    return (errors > _WILD * codec.deviation) & (screening.aside | is_gross)
