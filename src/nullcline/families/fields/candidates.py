"""From a checked request for a field to the record of its fit."""

from dataclasses import replace

import numpy as np
from scipy import special

from nullcline.choices import name_of
from nullcline.fields.demands import Measured
from nullcline.fields.posterior import FieldPosterior, posterior_of
from nullcline.fields.prediction import column_scores
from nullcline.fields.snapshots import best_start, undersampled
from nullcline.fields.stages import Stages
from nullcline.fields.training import Trainer
from nullcline.fields.verdict import FRESH_POINTS, Fresh, condition_error, judge, lost_coefficients
from nullcline.fitting.progress import Progress
from nullcline.models.domain import Domain
from nullcline.requests.field import FieldRequest
from nullcline.result import Finding, History, Interval, Record, Uncertainty, Validation

_MOST_FITTED = 5000
_MOST_HELD = 20_000
_HELD_SHARE = 0.1


def fit_field(request: FieldRequest, progress: Progress) -> Record:
    rng, roles = np.random.default_rng(request.seed), request.roles
    data = np.hstack([request.points, request.values])
    held, shown, fitted = _split(data, len(request.low), rng)
    trainer = best_start(request, shown, rng)
    trainer.run(progress)
    progress("Checking the field", 0.9)
    misses = Measured().residuals(trainer.model, held) if len(held) else None
    if len(fitted) > len(shown) or not len(data):
        trainer.finish_on(fitted)
    model = trainer.model
    posterior = posterior_of(model, trainer.problem, fitted, rng)
    stages = trainer.equations if isinstance(trainer.equations, Stages) else None
    count = FRESH_POINTS // (max(stages.q // 8, 4) if stages else 1)
    fresh = Fresh.of(model, trainer.equations, count, rng)
    means = np.nanmean(request.values, axis=0) if len(data) else np.zeros(0)
    validation = Validation(
        f"{len(held)} of {len(data)} points" if len(held) else "nothing",
        () if misses is None else column_scores(model, misses, held, shown, means, posterior.noise),
        residual=fresh.residual,
        conditions=condition_error(model, rng),
    )
    quantile = float(special.stdtrit(posterior.freedom, 0.975))
    intervals, failures = _intervals(trainer, posterior, quantile, lost_coefficients(model, fresh))
    found = _too_few_stages(trainer, stages, fresh, count) if stages else []
    found += undersampled(model, fitted)
    verdict, reason, findings = judge(
        model, validation, posterior, fresh, intervals, failures, found
    )
    names = tuple(filter(None, (roles.time, *roles.space)))
    return Record(
        model=model.replace(domain=Domain.box(names, request.low, request.high)),
        roles=roles,
        title=f"a field, by the {name_of(request.method)} method"
        + (f" with q = {stages.q}" if stages else ""),
        parameters=intervals,
        noise=tuple(posterior.noise.tolist()),
        uncertainty=Uncertainty(
            noise_model="additive",
            sigma=posterior.noise,
            growth=0.0,
            column_scales=model.size[list(model.measured)],
            state_scales=model.size,
            drift=np.zeros(len(model.size)),
            spacing=1.0,
            root=posterior.root,
            quantile=quantile,
            stiff=False,
        ),
        verdict=verdict,
        reason=reason,
        findings=findings,
        validation=validation,
        means=tuple(means.tolist()),
        reading=request.reading,
        notes=(f"It was fitted to a sample of {len(fitted)} points.",) * (len(fitted) < len(data)),
        samples=fitted,
        history=History(
            tuple(each.error for each in trainer.rounds), "round", "error, over the field's size"
        ),
    )


def _split(data: np.ndarray, sides: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows held out, those fitted first, and those fitted in the end.

    Rows take turns by column, so that one which is seldom measured is in each part.
    """
    data = rng.permutation(data)
    seen = ~np.isnan(data[:, sides:])
    turns = np.where(seen, seen.cumsum(axis=0), np.inf).min(axis=1, initial=np.inf)
    order = np.argsort(turns, kind="stable")
    data, turns = data[order], turns[order]
    every = round(1 / _HELD_SHARE)
    held, first = turns % every == 1, np.arange(len(data)) < _MOST_FITTED
    return [data[held | ~first][:_MOST_HELD], data[~held & first], data[first]]


def _intervals(
    trainer: Trainer, posterior: FieldPosterior, quantile: float, lost: list[str]
) -> tuple[tuple[Interval, ...], list[Finding]]:
    """Each allows for how far its coefficient was still moving; too far is a failure."""
    model, names = trainer.model, trainer.model.parameter_names
    values, errors = model.theta[: len(names)], np.linalg.norm(posterior.root[: len(names)], axis=1)
    moving = np.ptp([each.coefficients for each in trainer.rounds[-2:]], axis=0)
    widths = np.where(np.isin(names, lost), np.inf, quantile * np.hypot(errors, moving))
    ends = (
        np.clip(values + sign * widths, *(b[: len(names)] for b in model.bounds))
        for sign in (-1, 1)
    )
    intervals = tuple(
        Interval(name, *map(float, row)) for name, *row in zip(names, values, *ends, strict=True)
    )
    restless = np.isfinite(widths) & (moving > errors + 0.01 * np.abs(values))
    message = "The coefficients were still moving when the fit stopped. Raise the method's steps."
    return intervals, [Finding("not-converged", message)] * bool(restless.any())


def _too_few_stages(trainer: Trainer, stages: Stages, fresh: Fresh, count: int) -> list[Finding]:
    finer = Fresh.of(trainer.model, replace(stages, q=2 * stages.q), count // 8, trainer.rng)
    message = (
        f"The field fails a step with twice the stages by {finer.residual:.2%} of its size. "
        f"Raise q from {stages.q}, or leave it to be chosen."
    )
    return [Finding("too-few-stages", message)] * (finer.residual > max(3 * fresh.residual, 3e-4))
