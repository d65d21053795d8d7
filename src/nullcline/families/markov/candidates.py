"""A Markov grid, counted from tracked runs or fitted to the snapshots of a population."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from nullcline.data.boxes import Boxes, are_snapshots
from nullcline.data.dataset import Data
from nullcline.families.markov.checks import snapshot_concerns, tracked_concerns
from nullcline.families.markov.counting import counted_grid
from nullcline.inference.populations import GaussianJumps, Snapshots, fit_jumps, refitted
from nullcline.inference.uncertainty import Uncertainty
from nullcline.models.base import Model
from nullcline.models.domain import Domain
from nullcline.models.markov import MarkovGrid
from nullcline.models.observation import ObservationModel
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.predictors.chain import ChainPredictor
from nullcline.pipeline.scores import LogDensities, Validation
from nullcline.pipeline.solution import Concern, Solution, raising

# A chance that is dropped from a fitted matrix, to keep it sparse.
_NEGLIGIBLE_CHANCE = 1e-9


def candidate(boxes: int, lag: float, study: Study) -> Candidate:
    """Snapshots are rows that share a time."""
    title = f"a Markov grid, {boxes} boxes a side, from "
    if are_snapshots(study.holdout.data):
        return _from_snapshots(title + "snapshots of a population", boxes, lag, study)
    return _from_runs(title + "tracked runs", boxes, lag, study)


def chain_solution(model: Model, data: Data) -> Solution:
    """Of a model of jumps, which takes the measurements as exact."""
    exact = ObservationModel.normal(np.zeros(len(data.scales)), data.scales)
    return Solution(
        model=model,
        uncertainty=Uncertainty.of_sensors(model, exact, data.scales),
        noise=(np.nan,) * len(data.scales),
    )


def _final(model: MarkovGrid, data: Data, concerns: Iterable[Concern]) -> Solution:
    times = ", ".join(f"{time:.3g}" for time in model.relaxation_times(3))
    return replace(
        chain_solution(model.replace(domain=Domain.around(model.states, data.measured)), data),
        notes=(f"The slowest relaxation times are {times}.",),
        checks=(raising(*concerns),),
    )


def _from_runs(title: str, boxes: int, lag: float, study: Study) -> Candidate:
    data, model = study.holdout.data, counted_grid(study.holdout.data, boxes, lag)
    assert model is not None

    def refit(study: Study) -> Solution:
        final = _final(model, data, tracked_concerns(model, data, boxes))
        # Counts flatter themselves on their own data, so the held-out jumps alone must show a gain.
        return replace(final, log_densities=found.validation.log_densities or LogDensities.none())

    if trained := counted_grid(study.holdout.training, boxes, lag):
        found = study.tested(title, chain_solution(trained, data), refit)
    else:
        found = Candidate(title, chain_solution(model, data), Validation("nothing", ()), refit)
    return found


def _from_snapshots(title: str, boxes: int, lag: float, study: Study) -> Candidate:
    data, grid = study.holdout.data, Boxes.over(study.holdout.data.measured, boxes)
    snapshots = Snapshots.of(data, grid.of_row, len(grid.cells), lag)
    held = np.bincount(data.snapshot, study.holdout.rows) > 0
    shown = replace(snapshots, counts=np.where(held[:, None], 0, snapshots.counts))

    def chain(fitted: GaussianJumps) -> MarkovGrid:
        matrix = fitted.matrix()
        chances = sparse.coo_array(np.where(matrix > _NEGLIGIBLE_CHANCE, matrix, 0))
        return MarkovGrid.of(data.roles.outputs, grid, chances, lag).replace(counted=len(data))

    def refit(study: Study) -> Solution:
        fitted = refitted(snapshots, trained)
        model = chain(fitted)
        final = _final(model, data, snapshot_concerns(model, snapshots, data.duration))
        predictor = ChainPredictor(model, final.uncertainty)
        own = predictor.of_population(data, study.rng)
        return replace(
            final,
            converged=fitted.converged,
            determined=fitted.theta.size,
            log_densities=own.log_densities or LogDensities.none(),
        )

    trained = fit_jumps(shown, grid.cells)
    return study.tested(title, chain_solution(chain(trained), data), refit)
