"""Forecasts of a wide table: its rows are encoded, and a free run of the latents is decoded."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nullcline.data.arranging import Arranged
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError, counted, listed, warn
from nullcline.inference.stated import Channels
from nullcline.inference.uncertainty import NORMAL_QUANTILE
from nullcline.models.autoencoder import ColumnAutoencoder
from nullcline.pipeline.predictors.base import Forecast, Residuals, nothing_to_score
from nullcline.pipeline.predictors.deterministic import FreeRunPredictor, after_warm_up, last_values
from nullcline.pipeline.scores import ColumnScore, Validation, column_means, column_scores, spreads
from nullcline.pipeline.solution import Solution
from nullcline.shapes import Columns, PerColumn, RowMask
from nullcline.spec.latents import latent_data, telling_rows

if TYPE_CHECKING:
    from nullcline.pipeline.candidate import Study

# A row is not like the fitted ones if it misses its decoded values by this many standard
# deviations, and by this share of the columns' spread.
_UNLIKE, _NOTICEABLE = 3.0, 0.1
# Rows on which the noise of the latents is judged.
_JUDGED = 200


@dataclass(frozen=True)
class LatentPredictor(FreeRunPredictor):
    """Its data and its forecasts are in the user's columns, and its paths in the model's states."""

    codec: ColumnAutoencoder

    def encoded(self, data: Data) -> Data:
        """The same rows with their latents, which are blank where too few cells tell of them."""
        telling = telling_rows(data) & (data.seen.sum(axis=1) >= len(self.codec.names))
        return latent_data(data, self.codec.encode(data.blank(~telling).measured))

    def forecast(self, data: Data, bands: bool) -> Forecast:
        latent = self.encoded(data)
        found = self._inner(data, latent).forecast(self._sure(data, latent), bands)
        return self._decoded(data, found, bands)

    def predict(self, arranged: Arranged, bands: bool) -> Forecast:
        data, latent = arranged.data, self.encoded(arranged.data)
        for run in (run for run in data.runs if not latent.seen[run].any()):
            raise NullclineError(
                f"Nothing sets the state in {arranged.run_names[data.run[run.start]]}: give values "
                f"of at least {len(self.codec.names)} of {listed(data.roles.outputs, 4)} in one of "
                "its first rows."
            )
        self.warn_if_unlike(data.measured, latent.measured)
        sure = replace(arranged, data=self._sure(data, latent))
        return self._decoded(data, self._inner(data, latent).predict(sure, bands), bands)

    def score(self, arranged: Arranged, means: PerColumn) -> Validation:
        data = arranged.data
        telling = np.where(telling_rows(data), 0.0, np.nan)[:, None]
        blank = after_warm_up(self.model, latent_data(data, telling))
        if not data.seen[blank].any():
            raise nothing_to_score("measurements after those that set the state")
        found = self.predict(replace(arranged, data=data.blank(blank)), bands=False)
        scores = _scores(self.codec, data, blank & found.begun, found.values, means, spreads(data))
        return Validation("", scores)

    def misfit(self, data: Data, setting: Data) -> Residuals:
        values = self.forecast(setting, bands=False).values
        return Residuals(values, (data.measured - values) / self.codec.noise)

    def warn_if_unlike(self, measured: Columns, latents: Columns) -> None:
        """Warn of rows that no latents stand for. The model would forecast some other state."""
        codec = self.codec
        spread = codec.decode(codec.centres).std(axis=0)
        allowed = np.maximum(_UNLIKE * codec.deviation, _NOTICEABLE * spread)
        squares = np.minimum(((measured - codec.decode(latents)) / allowed) ** 2, 9)
        if count := int(np.sum(np.nansum(squares, axis=1) > np.isfinite(squares).sum(axis=1))):
            warn(
                f"outside-data: in {counted(count, 'row')} the columns are unlike any that the "
                "model was fitted to, and its latents cannot stand for them."
            )

    def _sure(self, data: Data, latent: Data) -> Data:
        """Without the latents that are far less sure than others of their run, but for its first.
        The state is set afresh after them."""
        vague = np.zeros(len(data), dtype=bool)
        for run in data.runs:
            if len(rows := run.start + np.flatnonzero(latent.seen[run, 0])):
                vague[rows] = self.codec.are_vague(data.measured[rows], latent.measured[rows])
                vague[rows[0]] = False
        return latent.blank(vague)

    def _inner(self, data: Data, latent: Data) -> FreeRunPredictor:
        """For the latents, which are noisier where fewer columns tell of them."""
        rows, uncertainty = np.flatnonzero(latent.seen[:, 0]), self.uncertainty
        rows = rows[:: len(rows) // _JUDGED + 1]
        if len(rows):
            own, full = (
                self.codec.covariances(latent.measured[rows], seen).diagonal(0, 1, 2)
                for seen in (data.seen[rows], np.ones_like(data.seen[rows]))
            )
            sigma = uncertainty.observation.sigma * np.sqrt(np.mean(own / full, axis=0))
            observation = replace(uncertainty.observation, sigma=sigma)
            uncertainty = replace(uncertainty, observation=observation)
        return FreeRunPredictor(self.model, uncertainty)

    def _decoded(self, data: Data, found: Forecast, bands: bool) -> Forecast:
        codec = self.codec
        values = codec.decode(found.values)
        low = high = np.full(values.shape, np.nan)
        if bands:
            below, above = self._moves(found.values, (found.high - found.low) / 2, values)
            own = (NORMAL_QUANTILE * codec.deviation) ** 2
            low, high = values - np.sqrt(below + own), values + np.sqrt(above + own)
        data = replace(data, run=found.data.run)
        return replace(found, data=data, values=values, low=low, high=high)

    def _moves(self, latents: Columns, reach: Columns, values: Columns) -> tuple[Columns, Columns]:
        """The squares of how far each column falls and rises as the latents move within their
        reach, summed over the latents. A column stays within the range that it is known over."""
        codec = self.codec
        known = codec.decode(codec.centres)
        least, most = np.fmin(known.min(axis=0), values), np.fmax(known.max(axis=0), values)
        below, above = np.zeros((2, *values.shape))
        for axis, side in zip(np.eye(len(codec.names)), np.ptp(codec.centres, axis=0), strict=True):
            step = np.minimum(reach, side) * axis
            moves = [codec.decode(latents + share * step) - values for share in (-1, -0.5, 0.5, 1)]
            below += np.minimum(np.min(moves, axis=0), 0) ** 2
            above += np.maximum(np.max(moves, axis=0), 0) ** 2
        room = 0.05 * (most - least)
        return (
            np.minimum(below, (values - least + room) ** 2),
            np.minimum(above, (most - values + room) ** 2),
        )


@dataclass(frozen=True)
class _Tester(FreeRunPredictor):
    """Makes the test's forecasts of the latents, and scores what they stand for."""

    codec: ColumnAutoencoder
    columns: Data
    means: PerColumn

    def _scores(
        self, data: Data, scored: RowMask, values: Channels, means: PerColumn, spread: PerColumn
    ) -> tuple[ColumnScore, ...]:
        columns, codec = self.columns, self.codec
        data = replace(data, roles=columns.roles, measured=columns.moved(columns.measured, data))
        decoded = codec.decode(values[:, : len(codec.names)])
        return _scores(codec, data, scored, decoded, self.means, spreads(columns))


def decoded_validation(
    trial: Solution, codec: ColumnAutoencoder, study: "Study", columns: Data
) -> Validation:
    """How a fit of the latents predicts the `columns` in the held-out rows."""
    holdout = study.holdout
    means = column_means(columns.take(~np.isin(columns.rows, holdout.data.rows[holdout.rows])))
    tester = _Tester(trial.model, trial.uncertainty, codec, columns, means)
    return tester.validate(trial, holdout, study.rng)


def _scores(
    codec: ColumnAutoencoder,
    data: Data,
    scored: RowMask,
    values: Columns,
    means: PerColumn,
    spread: PerColumn,
) -> tuple[ColumnScore, ...]:
    guesses = values, means, last_values(data, scored, means)
    noise = np.broadcast_to(codec.noise, values.shape)
    return column_scores(data, data.seen & scored[:, None], guesses, spread, noise)
