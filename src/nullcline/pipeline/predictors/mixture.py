"""Forecasts of a Gaussian mixture for the next state."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from nullcline.data.boxes import jumps
from nullcline.data.dataset import Data
from nullcline.models.mixture import GaussianMixture
from nullcline.pipeline.predictors.base import Residuals
from nullcline.pipeline.predictors.chain import JumpPredictor
from nullcline.pipeline.predictors.densities import DensityPaths
from nullcline.pipeline.scores import LogDensities, Validation
from nullcline.shapes import PerInput, PerRow, States

# States over which the model's densities are averaged, for that of independent draws. It matters
# only where those are much alike, and then a few are enough.
_SOURCES = 16


@dataclass(frozen=True)
class MixturePredictor(JumpPredictor):
    """The 95% region of a jump is a ball in its normal scores; for one state, the central band."""

    model: GaussianMixture

    def density(
        self, starts: States | None, time: float, inputs: PerInput, sides: list[int], seed: int
    ) -> pd.DataFrame:
        return DensityPaths(self.model, inputs, self.model.lag, seed).density(starts, time, sides)

    def misfit(self, data: Data, setting: Data) -> Residuals:
        begins, ends = jumps(data, self.model.lag)
        found, before = np.full((2, *data.seen.shape), np.nan), data.measured[begins]
        scores = self.model.normal_scores(before, data.measured[ends])
        found[:, ends] = self.model.next_means(before), scores
        return Residuals(*found)

    def of_jumps(self, data: Data, rng: np.random.Generator) -> Validation:
        """The baselines are fitted to these jumps, which favours them."""
        model = self.model
        before, after = (data.measured[rows] for rows in jumps(data, model.lag))
        errors = [after - each for each in (model.next_means(before), after.mean(axis=0), before)]
        sources = before[np.linspace(0, len(before) - 1, _SOURCES).astype(int)]
        each = [model.log_density(np.broadcast_to(one, after.shape), after) for one in sources]
        # Independent draws need not be normal, or two modes alone would pass for dynamics.
        pooled = special.logsumexp(each, axis=0) - np.log(_SOURCES)
        independent = max(pooled, self._normal(errors[1], model.spread), key=np.sum)
        radii = np.sum(model.normal_scores(before, after) ** 2, axis=1)
        covered = radii < special.chdtri(len(model.states), 0.05)
        own, walk = model.log_density(before, after), self._normal(errors[2], model.units)
        return self.validation(data, errors, LogDensities(own, walk, independent, covered))

    def _normal(self, errors: States, units: PerRow) -> PerRow:
        """The log density of each under their own covariance. One more error of that usual size
        keeps it regular."""
        scaled = errors / units
        covariance = (scaled.T @ scaled + np.eye(len(units))) / (len(scaled) + 1)
        squares = np.sum(scaled * np.linalg.solve(covariance, scaled.T).T, axis=1)
        return -(squares + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2 - np.log(units).sum()
