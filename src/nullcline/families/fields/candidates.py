"""A field as a candidate, and its fit of all the data."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.backends.jax.field import BATCH
from nullcline.families.fields import checks
from nullcline.families.fields.assessment import FieldErrors, FreshResiduals
from nullcline.families.fields.constraints import conditions_of
from nullcline.families.fields.reading import FieldSpecification
from nullcline.families.fields.shooting_candidates import solved_candidate
from nullcline.families.fields.snapshots import FieldStarts, undersampling
from nullcline.families.fields.solutions import field_solution
from nullcline.families.fields.stages import Stages
from nullcline.families.fields.training import Trainer
from nullcline.inference.objective import Posterior
from nullcline.models.domain import Domain
from nullcline.models.parameters import Interval, Parameters
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.holdout import MOST_FITTED_POINTS
from nullcline.pipeline.record import History
from nullcline.pipeline.scores import Validation
from nullcline.pipeline.solution import Concern, Solution, raising

# Sites at which the equations are tested. A front a thousandth of the box wide holds twenty.
_FRESH_POINTS = 20_000
# Of the field's size: an error of a finer step that is too small to matter.
_FINE_ENOUGH = 3e-4


def candidate(problem: FieldSpecification, study: Study) -> Candidate:
    """The best start, trained without the held-out points."""
    trainer = FieldStarts(problem, study).run().best.point
    trainer.run(study.progress)
    if solved := solved_candidate(problem, trainer, study):
        return solved
    title = f"a field, by the {problem.method.name} method"
    if trainer.stages:
        title += f" with q = {trainer.stages.q}"

    def refit(study: Study) -> Solution:
        return _finished(trainer, problem, found.validation, study)

    found = study.tested(title, field_solution(trainer.model, trainer.noise), refit)
    return found


def _finished(
    trainer: Trainer, problem: FieldSpecification, validation: Validation, study: Study
) -> Solution:
    data, rng = study.holdout.data.take(slice(MOST_FITTED_POINTS)), study.rng
    trainer.finish_on(data)
    model, stages = trainer.model, trainer.stages
    posterior = Posterior(trainer.objective.linearize(model))
    errors = FieldErrors.of(posterior, data, rng)
    # A site of the discrete method costs about q/8 of one in continuous time.
    count = _FRESH_POINTS // (max(stages.q // 8, 4) if stages else 1)
    fresh = FreshResiduals.of(model, trainer.equations, count, rng)
    conditions = [FreshResiduals.of(model, e, 4 * BATCH, rng).size for e in conditions_of(model)]
    scores = zip(validation.scores, errors.noise.tolist(), strict=True)
    intervals, concerns = _intervals(trainer, errors, posterior.quantile, fresh)
    if stages:
        concerns += _too_few_stages(trainer, stages, fresh, count // 8)
    names = tuple(filter(None, (data.roles.time, *data.roles.space)))
    placed = model.replace(domain=Domain.box(names, problem.low, problem.high))
    solution, factor = field_solution(placed, errors.noise), errors.covariance_factor
    return replace(
        solution,
        uncertainty=replace(
            solution.uncertainty, covariance_factor=factor, quantile=posterior.quantile
        ),
        parameters=intervals,
        rows=len(data),
        history=History(
            tuple(e.error for e in trainer.rounds), "round", "error, over the field's size"
        ),
        validation=replace(
            validation,
            scores=tuple(replace(score, noise=noise) for score, noise in scores),
            residual=fresh.size,
            conditions=max(conditions, default=0.0),
        ),
        checks=(
            checks.baseline,
            raising(*concerns, *undersampling(model, data)),
            partial(checks.coefficients, fresh),
            partial(checks.residuals, errors),
            partial(checks.identifiability, errors),
            partial(checks.correlation, errors),
            checks.accuracy,
        ),
    )


def _intervals(
    trainer: Trainer, errors: FieldErrors, quantile: float, fresh: FreshResiduals
) -> tuple[tuple[Interval, ...], list[Concern]]:
    """Each allows for how far its coefficient was still moving; too far is a failure."""
    theta, count = trainer.model.theta, len(fresh.lost)
    standard = np.linalg.norm(errors.covariance_factor[:count], axis=1)
    moving = np.ptp([each.coefficients for each in trainer.rounds[-2:]], axis=0)
    half_widths = np.zeros(len(theta))
    half_widths[:count] = np.where(fresh.lost, np.inf, quantile * np.hypot(standard, moving))
    intervals = Parameters.of(trainer.model).intervals(theta, half_widths)
    if not np.any(~fresh.lost & (moving > standard + 0.01 * np.abs(theta[:count]))):
        return intervals, []
    message = "The coefficients were still moving when the fit stopped. Raise the method's steps."
    return intervals, [Concern(message, "not-converged", "poor")]


def _too_few_stages(
    trainer: Trainer, stages: Stages, fresh: FreshResiduals, count: int
) -> Iterator[Concern]:
    finer = FreshResiduals.of(trainer.model, replace(stages, q=2 * stages.q), count, trainer.rng)
    if finer.size > max(3 * fresh.size, _FINE_ENOUGH):
        yield Concern(
            f"The field fails a step with twice the stages by {finer.size:.2%} of its size. Raise "
            f"q from {stages.q}, or leave it to be chosen.",
            "too-few-stages",
        )
