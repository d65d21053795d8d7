"""Forecasts for the subjects of a population, each of which adapts to its own measured cells."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from nullcline.data.arranging import Arranged
from nullcline.data.dataset import Data
from nullcline.errors import listed
from nullcline.inference.estimate import predictable
from nullcline.inference.mixed.modes import (
    Modes,
    balanced,
    explored,
    most_likely,
    responses,
    sample,
    solved,
)
from nullcline.inference.mixed.population import Population
from nullcline.inference.mixed.subjects import Subjects, check_starts, labels_of, stacked
from nullcline.inference.smoothing import domain_centre, with_start_rows
from nullcline.inference.stated import Channels
from nullcline.inference.uncertainty import NORMAL_QUANTILE
from nullcline.language.system import System
from nullcline.pipeline.holdout import Holdout
from nullcline.pipeline.predictors.base import Forecast, Residuals, nothing_to_score
from nullcline.pipeline.predictors.deterministic import FreeRunPredictor, last_values
from nullcline.pipeline.record import Individuals
from nullcline.pipeline.scores import Validation, column_means, column_scores, spreads
from nullcline.pipeline.solution import Solution
from nullcline.shapes import Columns, Float, PerColumn, RowMask

Copies: TypeAlias = Float[np.ndarray, "copies rows columns"]

# Draws of each subject for a band, which put a 2.5% point within a tenth of an sd; fewer if the
# rows are many. And the rows whose draws are held at once.
_MOST_DRAWS, _LEAST_DRAWS, _DRAWN_ROWS = 1000, 300, 1_000_000


class _Adapted(NamedTuple):
    """The rows with those of the starts; and the subjects, whose rows are in another order."""

    data: Data
    subjects: Subjects
    modes: Modes

    def in_order(self, values: np.ndarray) -> np.ndarray:
        return values[np.argsort(self.subjects.source)]


@dataclass(frozen=True)
class PopulationPredictor(FreeRunPredictor):
    """A subject with no measured cell has its own values if it is among the `individuals`, and else
    the typical ones. A simulation is of the typical subject."""

    individuals: Individuals | None = None

    def forecast(self, data: Data, bands: bool) -> Forecast:
        adapted = self._adapted(data)
        found = self._population.respond(adapted.subjects, adapted.modes.draws)
        values = found.values[:, : len(self.model.outputs)]
        ends = self._bands(adapted) if bands else np.full((2, *values.shape), np.nan)
        values, low, high, states = map(adapted.in_order, (values, *ends, found.states))
        return Forecast(adapted.data, values, low, high, states, np.ones(len(values), dtype=bool))

    def typical(self, data: Data) -> Columns:
        """At each row, what the typical subject with those doses and inputs would show."""
        adapted = self._adapted(data, only_starts=True)
        found = self._population.respond(adapted.subjects, adapted.modes.draws).values
        return adapted.in_order(found)[adapted.data.rows >= 0, : len(self.model.outputs)]

    def studies(self, data: Data, count: int, rng: np.random.Generator) -> Copies:
        """So many simulated studies, with new subjects and new noise in every cell of these rows.
        A start that is not stated is the one that its run's measurements show."""
        adapted, population = self._adapted(data, only_starts=True), self._population
        draws, found = np.tile(adapted.modes.draws, (count, 1, 1)), []
        draws[:, :, : population.drawn] = rng.normal(size=(*draws.shape[:2], population.drawn))
        for _, own in responses(population, adapted.subjects, draws):
            shares = rng.random((len(own.values), len(population.columns)))
            found.append(self._measured(own.values, shares))
        rows = adapted.in_order(np.arange(len(adapted.data)))[adapted.data.rows >= 0]
        return np.concatenate(found).reshape(count, len(adapted.data), -1)[:, rows]

    def misfit(self, data: Data, setting: Data) -> Residuals:
        """Of each subject's own curve through all of its cells."""
        channels = self._channels_given(data)
        values, observation = channels[:, : len(self.model.outputs)], self.uncertainty.observation
        errors = observation.transform(data.measured) - observation.transform(values)
        return Residuals(values, errors / self._deviations(channels))

    def validate(self, trial: Solution, holdout: Holdout, rng: np.random.Generator) -> Validation:
        data, means = holdout.data, column_means(holdout.training)
        means = np.where(holdout.training.seen.any(axis=0), means, column_means(data))
        tested = data.take(holdout.rows)
        # Rows that were added for the fit are given here, and so need numbers.
        tested = replace(tested, rows=np.abs(tested.rows)) if not self.model.increases else tested
        return self._later_cells(tested, means, spreads(data), holdout.description)

    def score(self, arranged: Arranged, means: PerColumn) -> Validation:
        data = arranged.data
        self.check_values(data)
        found = self._later_cells(data, means, spreads(data.as_read()), "")
        if not found.scores:
            raise nothing_to_score(f"measurements of {listed(self.model.outputs)}")
        return found

    @property
    def _system(self) -> System:
        assert self.model.ode_system is not None
        return self.model.ode_system

    @cached_property
    def _population(self) -> Population:
        known, centre = self.uncertainty, np.array(self.model.usual_start)
        centre = centre if len(centre) else domain_centre(self.model)
        return Population(self.model, known.observation, known.state_scales, centre, known.stiff)

    def _adapted(self, data: Data, only_starts: bool = False) -> _Adapted:
        """With `only_starts` the draws are zero, but any unstated start is still the run's own."""
        check_starts(self._system, data)
        data, population = with_start_rows(self.model, data), self._population
        subjects = population.subjects(data)
        measured = subjects.without_blanks(self.model)
        iterations = 0 if only_starts and not population.unstated else 60
        draws = population.typical_draws(subjects)
        modes = most_likely(population, measured, draws, iterations=iterations)
        if iterations and subjects.counts.any():
            modes = explored(population, measured, modes, np.random.default_rng(0))
        drawn = slice(population.drawn)
        if only_starts:
            modes.draws[:, drawn] = 0
        elif (known := self.individuals) and known.draw_factors is not None:
            assert known.draws is not None
            places = labels_of(self._system, subjects.data)[1][subjects.begins]
            own = np.flatnonzero((subjects.counts == 0) & (places < len(known.labels)))
            factors = known.draw_factors[places[own]]
            modes.draws[own, drawn] = known.draws[places[own]]
            modes.information[own, drawn, drawn] = np.linalg.pinv(factors @ factors.mT)
        return _Adapted(data, subjects, modes)

    def _channels_given(self, data: Data) -> Channels:
        """At the data's own rows."""
        if (data.rows >= 0).all() or not self.model.increases:
            data = replace(data, rows=np.arange(len(data)))
        adapted = self._adapted(data)
        values = self._population.respond(adapted.subjects, adapted.modes.draws).values
        return adapted.in_order(values)[np.isin(adapted.data.rows, data.rows)]

    def _deviations(self, channels: Channels) -> Columns:
        return np.column_stack([each.deviation(channels) for each in self._population.columns])

    def _later_cells(
        self, data: Data, means: PerColumn, spread: PerColumn, description: str
    ) -> Validation:
        """Each subject is taken as new, and is adapted to its first cells."""
        later = _after_first_cells(data, labels_of(self._system, data)[1])
        channels = replace(self, individuals=None)._channels_given(data.blank(later))
        values, read = data.comparable(channels[:, : len(means)]), data.as_read()
        slopes = np.abs(self.uncertainty.observation.slope(values))
        noise = np.nan_to_num(self._deviations(channels) / slopes)
        cells = read.seen & later[:, None] & predictable(self.model, data)
        guesses = values, means, last_values(read, later, means)
        return Validation(description, column_scores(read, cells, guesses, spread, noise))

    def _bands(self, adapted: _Adapted) -> Float[np.ndarray, "2 rows columns"]:
        subjects, rows = adapted.subjects, len(adapted.data)
        count = int(np.clip(_DRAWN_ROWS // rows, _LEAST_DRAWS, _MOST_DRAWS))
        parts = min(-(-rows * count // _DRAWN_ROWS), len(subjects))
        ends = [
            self._bands_of(subjects.take(own), adapted.modes.take(own), count)
            for own in np.array_split(np.arange(len(subjects)), parts)
        ]
        return np.concatenate(ends, axis=1)

    def _bands_of(
        self, subjects: Subjects, modes: Modes, count: int
    ) -> Float[np.ndarray, "2 rows columns"]:
        """Each draw has one quantile of the noise at all its rows, so that a band is smooth."""
        rng, population = np.random.default_rng(0), replace(self._population, tolerance=1e-5)
        # Few subjects leave the population's spread uncertain, as Student's t allows for.
        widening = self.uncertainty.quantile / NORMAL_QUANTILE
        drawn = sample(population, subjects, modes, count, rng, widening)
        values, columns = drawn.values, len(population.columns)
        values[:, :, :columns] = self._moved(subjects, modes, values[:, :, :columns], rng)
        shares = np.repeat((rng.permutation(count) + 0.5) / count, len(subjects.data))
        measured = self._measured(stacked(values), shares[:, None].repeat(columns, axis=1))
        measured = measured.reshape(count, -1, columns)
        weights = np.where(subjects.counts == 0, 1 / count, drawn.weights)[:, subjects.of_rows]
        # A draw that blew up lies beyond the upper end.
        order = np.argsort(measured, axis=0)
        below = np.take_along_axis(weights[:, :, None], order, axis=0).cumsum(axis=0)
        places = np.array([np.argmax(below >= share, axis=0) for share in (0.025, 0.975)])
        return np.take_along_axis(measured, np.take_along_axis(order, places, axis=0), axis=0)

    def _moved(
        self, subjects: Subjects, modes: Modes, values: Copies, rng: np.random.Generator
    ) -> Copies:
        """By the uncertainty of the population's parameters, to first order, less what a subject's
        draws make up for."""
        population, factor = self._population, self.uncertainty.covariance_factor
        free = np.arange(len(population.values)) < len(factor)
        found = population.respond(subjects, modes.draws, free)
        own, shared = np.split(np.nan_to_num(found.slopes), [modes.draws.shape[1]], axis=2)
        weights = subjects.scored(found.values).weights[:, :, None]
        shifts = solved(modes.information, subjects.sum(own.mT @ (weights * shared)))
        slopes = (shared - own @ shifts[subjects.of_rows])[:, : values.shape[2]]
        # The fit that gave a subject its own values has pinned them down.
        slopes[
            ((subjects.counts == 0) & modes.draws[:, : population.drawn].any(1))[subjects.of_rows]
        ] = 0
        moves = (slopes @ factor @ balanced(rng, (len(values), factor.shape[1])).T).transpose(
            2, 0, 1
        )
        centre = found.values[:, : values.shape[2]]
        # Where every draw has one sign they may span decades, and the error is a share of each.
        is_relative = np.all(values * centre > 0, axis=0)
        return np.where(is_relative, values * np.exp((moves / centre).clip(-1, 1)), values + moves)

    def _measured(self, channels: Channels, shares: Columns) -> Columns:
        """Those quantiles of each cell's distribution."""
        found = []
        for each, own in zip(self._population.columns, shares.T, strict=True):
            arguments = each.distribution.inside(0.0, *each.arguments(channels))
            found.append(each.distribution.quantile(own, *arguments))
        return np.column_stack(found)


def _after_first_cells(data: Data, subject: np.ndarray) -> RowMask:
    """The rows after a third of each subject's measured ones. Each run of several gives one."""
    filled, later = (data.seen | data.censored).any(axis=1), np.ones(len(data), dtype=bool)
    order = np.argsort(subject, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(subject[order])) + 1):
        measured = rows[filled[rows]]
        later[measured[: (len(measured) + 1) // 3]] = False
    return later
