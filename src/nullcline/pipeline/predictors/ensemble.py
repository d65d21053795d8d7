"""Forecasts of any random model: measurements set an ensemble of states, which then spreads."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from nullcline.arguments import check_count, check_seed
from nullcline.backends.ensemble import ensemble
from nullcline.backends.kernel import Kernel
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.models.base import Model
from nullcline.pipeline.predictors.base import Forecast, PathOptions, Predictor
from nullcline.shapes import Float, InputRows, Members, Paths, PerState, RowMask, States

# Paths in a forecast, which put a 2.5% point within a few percent; fewer if the rows are many.
_MOST_PATHS, _LEAST_PATHS, _FORECAST_ROWS = 4000, 400, 4_000_000
# Rows of all the paths that `simulate` returns.
MOST_PATH_ROWS = 10_000_000
# The shares of the paths that may blow up, and that may lie outside the data, unremarked. More
# than the first would leave a 95% band with no end.
_LOST, _STRAYED = 0.025, 0.25
# In widths of the band: how far beyond it a path counts toward the mean. Those that escape then
# move the mean by an eighth of the band at most, and a lognormal one loses under 3% up to σ = 1.5.
_WILD = 5.0

# The ensemble's states at a row.
Draw: TypeAlias = Callable[[int], Members]


class EnsemblePredictor(Predictor):
    """A subclass says how measurements set the ensemble."""

    @abstractmethod
    def starts(
        self, data: Data, count: int, rng: np.random.Generator
    ) -> tuple[Data, RowMask, Draw]:
        """The rows to forecast, those that set the ensemble, and its `count` states at them."""

    def forecast(self, data: Data, bands: bool) -> Forecast:
        rng, factor = np.random.default_rng(0), self.uncertainty.covariance_factor
        count = int(np.clip(_FORECAST_ROWS // len(data), _LEAST_PATHS, _MOST_PATHS))
        data, setting, draw = self.starts(data, count, rng)
        # Each path has parameters of its own.
        offsets = rng.normal(size=(count, factor.shape[1])) @ factor.T if factor.size else None
        values, low, high = np.full((3, *data.seen.shape), np.nan)
        states = np.full((len(data), len(self.model.states)), np.nan)
        for rows, paths in self._stretches(data, setting | data.first, draw, rng, offsets):
            columns = columns_of_paths(self.model, data.take(rows), paths)
            measured = self.uncertainty.observation.draw(columns, rng)
            # A path that blew up is beyond either end.
            low[rows], high[rows] = (
                np.quantile(np.nan_to_num(measured, nan=end), share, axis=1, method="nearest")
                for end, share in ((-np.inf, 0.025), (np.inf, 0.975))
            )
            # One that is about to must not carry the mean with it.
            margin = _WILD * (high[rows] - low[rows])
            tame = columns.clip((low[rows] - margin)[:, None], (high[rows] + margin)[:, None])
            values[rows] = np.nansum(tame, axis=1) / np.sum(~np.isnan(tame), axis=1)
            states[rows] = self._telling_path(paths, data.inputs[rows])
        lost = np.isnan(states).any(axis=1)
        values[lost] = low[lost] = high[lost] = np.nan
        latest = np.maximum.accumulate(np.where(setting, np.arange(len(data)), -1))
        return Forecast(data, values, low, high, states, latest >= data.run_begin)

    def paths(self, data: Data, first: PerState, asked: PathOptions) -> tuple[Paths, States]:
        if asked.solver is not None:
            raise NullclineError("Random paths have a solver of their own. Drop solver.")
        count = 1 if asked.paths is None else asked.paths
        check_count("paths", count, 1, max(MOST_PATH_ROWS // len(data), 1))
        check_seed("seed", asked.seed)
        starts, rng = np.tile(first, (count, 1)), np.random.default_rng(asked.seed)
        stretches = self._stretches(data, data.first, lambda _: starts, rng, step=asked.step)
        paths = np.concatenate([part for _, part in stretches])
        return paths, self._telling_path(paths, data.inputs)

    def _stretches(
        self,
        data: Data,
        restarts: RowMask,
        draw: Draw,
        rng: np.random.Generator,
        offsets: Float[np.ndarray, "paths theta"] | None = None,
        step: float | None = None,
    ) -> Iterator[tuple[slice, Paths]]:
        step = step or self.uncertainty.path_step or np.inf
        return ensemble(self.model, data.times, data.input_ends, restarts, draw, step, rng, offsets)

    def _telling_path(self, paths: Paths, inputs: InputRows) -> States:
        """For each row, a state that is NaN or outside the data if enough of the paths are."""
        assert self.model.domain is not None
        few = paths[:, :40]
        driving = inputs[:, None, : len(self.model.inputs)]
        points = np.concatenate([few, np.repeat(driving, few.shape[1], axis=1)], axis=2)
        distances = self.model.domain.distance(points.reshape(-1, points.shape[2]))
        order = np.argsort(np.nan_to_num(distances.reshape(few.shape[:2])), axis=1)
        far = few[np.arange(len(few)), order[:, int((1 - _STRAYED) * few.shape[1])]]
        lost = np.isnan(paths).any(axis=2).mean(axis=1) > _LOST
        return np.where(lost[:, None], np.nan, np.nan_to_num(far))


def columns_of_paths(
    model: Model, data: Data, paths: Paths
) -> Float[np.ndarray, "rows paths columns"]:
    """What would be measured of each."""
    rows, kernel = np.repeat(np.arange(len(data)), paths.shape[1]), Kernel(model.without_starts())
    values = kernel.observe_rows(data.take(rows), paths.reshape(len(rows), -1)).values
    return values[:, : len(model.outputs)].reshape(*paths.shape[:2], -1)
