"""A solution through a few noisy snapshots, as a candidate in place of the network's."""

from dataclasses import replace

import numpy as np

from nullcline.families.fields import checks
from nullcline.families.fields.assessment import neighbour_correlation
from nullcline.families.fields.reading import FieldSpecification
from nullcline.families.fields.shooting import Shot
from nullcline.families.fields.snapshots import are_few, undersampling
from nullcline.families.fields.solutions import field_solution
from nullcline.families.fields.training import Trainer
from nullcline.families.fields.weak_checks import determination
from nullcline.families.fields.weak_fit import lost_coefficients
from nullcline.models.domain import Domain
from nullcline.models.field import SplineField
from nullcline.models.splines import interpolating
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.solution import Solution, raising

# Of a field's size: under this noise, the network is the more exact of the two.
_LEAST_NOISE = 2e-3
# Times the network's mean square error. It has more freedom, and so a little less.
_AS_CLOSE = 1.3
# Times at which the solution is kept.
_KEPT_TIMES = 41


def solved_candidate(
    problem: FieldSpecification, trainer: Trainer, study: Study
) -> Candidate | None:
    """None where the method does not apply, or leaves more than noise."""
    if not _applies(problem, trainer):
        return None
    study.progress("Solving from the first snapshot", 0.9)
    start = Shot.like(trainer.model, trainer.data, trainer.noise)
    trial = start and start.descended()
    whole = trial and replace(trial, data=study.data).descended()
    if not (trial and whole and _leaves_noise(whole)):
        return None

    def refit(study: Study) -> Solution:
        found = _solution(whole)
        concerns = *undersampling(trainer.model, study.data), *determination(found.parameters)
        return replace(found, checks=(checks.baseline, raising(*concerns), checks.accuracy))

    title = f"a field, by the {problem.method.name} method and then the method of lines"
    return study.tested(title, _solution(trial), refit)


def _applies(problem: FieldSpecification, trainer: Trainer) -> bool:
    model, system, times = trainer.model, problem.system, trainer.data.inputs[:, 0]
    is_plain = len(system.coordinates) == 2 and {*system.orders_in_time} == {1}
    if not (
        is_plain
        and are_few(model, trainer.data)
        and problem.measured == (*range(len(model.states)),)
    ):
        return False
    spans = (times.min(), times.max()) == (problem.low[0], problem.high[0])
    # Other conditions would be left unused.
    has_none = not system.conditions or (
        problem.periodic[1] and all(c.places[0][0] is None for c in system.conditions)
    )
    is_free = np.all(model.bounds[0] <= 0) and np.isinf(model.bounds[1]).all()
    return bool(
        spans and has_none and is_free and np.all(trainer.noise > _LEAST_NOISE * model.size)
    )


def _leaves_noise(shot: Shot) -> bool:
    data, effects = shot.data, shot.jacobian[:, : len(shot.coefficients)]
    columns = zip(shot.errors.T, data.seen.T, strict=True)
    alike = (
        neighbour_correlation(data.inputs[own] / shot.model.half, e[own]) for e, own in columns
    )
    return shot.cost < _AS_CLOSE * data.seen.sum() and not (
        any(alike) or lost_coefficients(effects).any()
    )


def _solution(shot: Shot) -> Solution:
    model, data, count = shot.model, shot.data, len(shot.coefficients)
    times = np.linspace(shot.times[0], shot.times[-1], _KEPT_TIMES)
    values = shot.solve(times, shot.unknowns[:, None])[..., 0]
    nodes = np.r_[shot.nodes, shot.knots[-1]] if model.periodic[1] else shot.nodes
    share = len(shot.unknowns) / data.seen.sum()
    noise = shot.noise * np.sqrt(np.nanmean(shot.errors**2, axis=0) / (1 - share))
    shared = {
        name: getattr(model, name)
        for name in ("middle", "half", "centre", "size", "system", "measured", "periodic")
    }
    names = data.roles.time or "t", *data.roles.space
    found = SplineField(
        shot.coefficients,
        model.states,
        model.outputs,
        (),
        **shared,
        spline=interpolating((times, nodes), values.take(range(len(nodes)), axis=2, mode="wrap")),
        error=noise * np.sqrt(share),
        lengths=model.periods,
        inline=False,
        domain=Domain.box(names, model.middle - model.half, model.middle + model.half),
    )
    gain = np.linalg.pinv(shot.jacobian, 1e-6)[:count] * shot.coefficients[:, None]
    factor = np.linalg.cholesky(gain @ gain.T * shot.cost / (1 - share) / data.seen.sum())
    return field_solution(found, noise, factor)
