"""Learning Lamperti's transform together with a drift, by the filter's likelihood."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import special

from nullcline.data.dataset import Data
from nullcline.families.neural import Neural
from nullcline.families.neural.stochastic import first_network
from nullcline.families.sparse.terms import are_amounts
from nullcline.families.stochastic import FilteringMethod
from nullcline.families.stochastic.candidates import learning_start, refit_on_all
from nullcline.families.stochastic.diffusion import jump_variances
from nullcline.inference.estimate import Estimate
from nullcline.inference.filter_fits import most_likely, with_best_priors, with_enough_substeps
from nullcline.inference.filtering import Filtering, Scoring
from nullcline.inference.first_nodes import loose_start
from nullcline.inference.objective import Posterior
from nullcline.inference.optimize.levenberg import predicted_gain
from nullcline.models.lamperti import MOST_SIGNED_POWER, Additive, Conjugated
from nullcline.models.transforms import Transform
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.checks.densities import LEAST_TESTED
from nullcline.pipeline.checks.innovations import (
    CHANCE,
    broken_lines,
    innovation_patterns,
    is_uneven,
)
from nullcline.pipeline.predictors.stochastic import OneStepForecasts
from nullcline.pipeline.solution import Concern, Solution
from nullcline.shapes import Columns, Int, PerRow
from nullcline.time_limit import out_of_time

# Of a transform that is no power; and the first precision of their prior.
_BENDS, _BEND_PRECISION = 8, 4.0
# In deviance, what chance gives those bends once in a thousand times. Their prior leaves them
# about four degrees of freedom.
_BENDS_PENALTY = 18.0
# A state that stays so many of its ranges above zero has no use for that bound.
_FAR_FROM_ZERO = 1000


def candidate(family: Neural, study: Study, method: FilteringMethod) -> Candidate:
    """From a linear drift, under a first guess at each state's power."""
    study.progress("Learning the transform", 0.1)
    estimate = with_best_priors(most_likely(_first_estimate(family, study, method), 25)[0])
    study.progress("Learning the transform", 0.5)
    estimate = with_enough_substeps(_simplified(_with_needed_bends(estimate)))

    def refit(study: Study) -> Solution:
        found = refit_on_all(estimate, transform_patterns)(study)
        model, data = _model(found.along), study.data
        conjugates = np.full(
            (sum(len(t.frame) for t in study.request.tables), len(data.scales)), np.nan
        )
        conjugates[data.rows] = _transformed(model.conjugacy.transforms, data.readings)
        notes = _notes(model, found.uncertainty.half_widths)
        return replace(found, conjugates=conjugates, notes=tuple(notes))

    title = "a network, in coordinates that make its noise additive"
    return study.tested(title, Solution.of(estimate), refit)


def _first_estimate(family: Neural, study: Study, method: FilteringMethod) -> Estimate:
    start, size = learning_start(study, method), len(study.data.scales)
    transforms = [
        first_transform(study.data.readings[:, state], start.data, state) for state in range(size)
    ]
    data = replace(start.data, measured=_transformed(transforms, start.data.measured))
    inner = method.start(loose_start(data, "additive"))
    drift = first_network(family, inner, study.rng)
    model = Conjugated.of(Additive.of(drift.model, jump_variances(inner)), transforms)
    # The noise's correlations and the powers have a weak prior, for states that none drives.
    rest = np.r_[np.zeros(size), np.ones(len(model.theta) - len(drift.free) - size)]
    # A sensor's noise is sized where the state's own is least, which may be far below its range.
    pairs = zip(transforms, start.nodes.T, strict=True)
    steepest = np.array([np.quantile(each.extended(x, each.low)[1], 0.99) for each, x in pairs])
    scales = np.array([each.high - each.low for each in transforms]) / 2
    sigma = inner.sigma / steepest
    return (
        start.with_model(model)
        .but(scales=scales)
        .with_parameters(precision=np.r_[drift.parameters.precision, rest])
        .with_observation(
            scales=scales / steepest,
            sigma=np.full(size, sigma.min()) if start.observation.pooled else sigma,
        )
    )


def first_transform(readings: PerRow, data: Data, state: int) -> Transform:
    """The power under which the state's steps in these data are likeliest, with a cubic drift.

    It is positive if all its `readings` are, or if a power of it explains much more, and sensor
    noise might the rest.
    """
    values = readings[~np.isnan(readings)]
    low, high, middle = values.min(), values.max(), float(np.median(values))
    high = high if high > low else low + data.scales[state]
    offered: list[tuple[Transform, float]] = []
    is_positive = 0 <= low < _FAR_FROM_ZERO * (high - low) and np.sum(values > 0) > 1
    if not is_positive:
        signed = Transform(False, low, high, middle, np.std(values) or high - low, 0.0, np.zeros(0))
        offered += [(signed._replace(power=p), 0) for p in np.linspace(0, MOST_SIGNED_POWER, 6)]
    if is_positive or (low < 0 < middle and are_amounts(values[:, None])[0]):
        least = min(max(abs(low), values[values > 0].min()), (max(low, 0) + high) / 2)
        amount = Transform(True, least, high, middle, middle or high, 0.0, np.zeros(0))
        offered += [(amount._replace(power=p), _BENDS_PENALTY) for p in np.linspace(0, 1.5, 16)]
    return min(offered, key=lambda each: _rough_deviance(each[0], data, state) + each[1])[0]


def _rough_deviance(transform: Transform, data: Data, state: int) -> float:
    nodes = np.nan_to_num(data.filled())
    z, slopes = transform.extended(nodes[:, state], transform.low)
    moving = np.flatnonzero(data.intervals > 0)
    weights = np.sqrt(data.intervals[moving])
    seen = np.column_stack([z, np.delete(nodes, state, axis=1), data.inputs])
    seen = (seen - seen.mean(axis=0)) / (seen.std(axis=0) + 1e-300)
    design = np.column_stack([np.vander(seen[:, 0], 4), seen[:, 1:]])[moving - 1] * weights[:, None]
    changes = (z[moving] - z[moving - 1]) / weights
    squares = np.sum((changes - design @ np.linalg.lstsq(design, changes)[0]) ** 2)
    return float(len(moving) * np.log(squares + 1e-300) - 2 * np.log(slopes[moving]).sum())


def _with_needed_bends(estimate: Estimate) -> Estimate:
    """Bend each state's transform, where that earns its penalty."""
    inner, transforms = _model(estimate).conjugacy
    model = Conjugated.of(inner, [each._replace(bends=np.zeros(_BENDS)) for each in transforms])
    bends, old = model.transform_places[:, 1:], estimate.parameters
    free = ~np.isin(np.arange(len(model.theta)), bends)
    precision = np.full(len(free), _BEND_PRECISION)
    precision[free] = old.precision
    best = estimate.with_model(model).with_parameters(free=free, precision=precision)
    for own in bends:
        if out_of_time():
            break
        freed = best.with_parameters(free=best.free | np.isin(np.arange(len(free)), own))
        local = Scoring.at(freed)
        if local.finite and predicted_gain(local.quadratic()) > _BENDS_PENALTY / 2:
            bent, cost = most_likely(freed, 20)
            best = bent if cost + _BENDS_PENALTY < local.cost else best
    return with_best_priors(best) if best.free[bends].any() else estimate


def _simplified(estimate: Estimate) -> Estimate:
    """Without the network, and then each slope and each plain power, that chance could explain.

    Any of them would give geometric Brownian motion an equilibrium that it does not have.
    """
    model = _model(estimate)
    field, places = model.inner.field, model.transform_places
    weights = np.flatnonzero(field.prior_groups >= 0)
    # Where it bends is chosen too, which is worth about two more degrees of freedom.
    freedom = 2 + Posterior(Scoring.at(estimate)).determined[weights].sum()
    estimate = _without(estimate, weights, special.chdtri(freedom, CHANCE))
    slopes = np.flatnonzero(field.prior_groups < 0).reshape(len(places), -1)[:, :-1]
    theta, posterior = estimate.model.theta, Posterior(Scoring.at(estimate))
    idle = theta**2 < special.chdtri(1, CHANCE) * np.sum(posterior.covariance_factor**2, axis=1)
    plain = places[~theta[places[:, 1:]].any(axis=1), 0]
    for group in [plain] if estimate.free[weights].any() else [plain, slopes.ravel()]:
        if len(dropped := group[idle[group]]):
            estimate = _without(estimate, dropped, special.chdtri(len(dropped), CHANCE))
    return estimate


def _without(estimate: Estimate, entries: Int[np.ndarray, " entries"], allowed: float) -> Estimate:
    """Refitted with those entries of theta at zero, if the deviance rises by less than allowed."""
    if out_of_time():
        return estimate
    theta, free = estimate.model.theta.copy(), estimate.free.copy()
    theta[entries], free[entries] = 0.0, False
    simpler = most_likely(estimate.with_theta(theta).with_parameters(free=free))[0]
    before, after = (Filtering(each).run(each).deviance for each in (estimate, simpler))
    return simpler if after < before + allowed else estimate


def transform_patterns(forecasts: OneStepForecasts) -> list[Concern]:
    """Those of any filter, with the cause of a noise that the transforms have left uneven."""
    found = innovation_patterns(forecasts)
    names, errors = forecasts.data.roles.outputs, forecasts.innovations
    states, tested = forecasts.states_before, forecasts.tested & np.isfinite(errors)
    others = [each for each in found if each.code != "wrong-diffusion"]
    pairs = [(at, at) for at in range(len(names))] + list(combinations(range(len(names)), 2))
    for one, other in pairs if len(names) > 1 else ():
        rows = tested[:, one] & tested[:, other]
        causes = np.delete(states, one, axis=1) if one == other else states
        if rows.sum() >= LEAST_TESTED and is_uneven(
            (errors[:, one] * errors[:, other])[rows], broken_lines(causes[rows])
        ):
            what = f"The noise of {names[one]} depends on another state"
            if one != other:
                what = f"The correlation of the noises of {names[one]} and {names[other]} varies"
            return [
                Concern(
                    f"{what}, so no transform of each state makes the noise additive. Type "
                    "equations with such a factor of dW, or fit the model mixture.",
                    "wrong-diffusion",
                    is_cause=True,
                ),
                *others,
            ]
    return found


def _notes(model: Conjugated, half_widths: PerRow) -> Iterator[str]:
    inner, transforms = model.conjugacy
    if not inner.drift.theta[inner.field.prior_groups >= 0].any():
        yield "The drift of the transformed states is linear: the data show no need of a network."
    for name, each, at in zip(model.states, transforms, model.transform_places[:, 0], strict=True):
        if each.bends.any() or (each.power and not each.positive):
            yield f"The noise of {name} is a learned function of it."
        elif each.power:
            power = f"{each.power:.3f} ± {half_widths[at]:.3f}"
            yield f"The noise of {name} is in proportion to its power {power}."
        else:
            yield f"The noise of {name} is additive as it is."
        if each.positive:
            yield f"{name} is taken to stay positive."


def _transformed(transforms: list[Transform], values: Columns) -> Columns:
    pairs = zip(transforms, values.T, strict=True)
    return np.column_stack([each.extended(own, each.low)[0] for each, own in pairs])


def _model(estimate: Estimate) -> Conjugated:
    assert isinstance(estimate.model, Conjugated)
    return estimate.model
