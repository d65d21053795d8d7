"""One sub-step of a filter: the mean and covariance of a state that noise drives.

They are carried by sigma points. Linearising a cubic drift instead would drop a term worth about
a tenth of its coefficient. States and columns are in units of their scales.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from nullcline.backends.tableaus import EULER, RK4
from nullcline.models.arrays import namespace
from nullcline.models.base import Model
from nullcline.models.lamperti import Conjugacy
from nullcline.models.likelihood import Innovation, Likelihood
from nullcline.shapes import Array, Float

# The least variance that is left in any direction.
_JITTER = 1e-14
# In standard deviations of a forecast from a limit. Past these, the truncated normal's moments are
# lost in rounding.
_FAR_INSIDE, _CERTAIN = 100.0, 6.0
# Below here erfc underflows, and three terms of its asymptotic series are right to 1e-7.
_TAIL = -25.0
# In a sensor's standard deviations: nearer to zero, a reading is more noise than a positive state.
_BLURRED = 2.0

Mean: TypeAlias = Float[Array, " states"]
Covariance: TypeAlias = Float[Array, "states states"]


class Substep(NamedTuple):
    """A sub-step, and what is known at its end. Each field may have a leading axis of many."""

    time: Any
    length: Any
    u_begin: Any
    u_end: Any
    # NaN where nothing was measured.
    measured: Any
    # Whether a run begins here, where its state is then expected, and which stated starts hold.
    first: Any
    expected: Any
    stated: Any
    # The side of each cell that is censored, and zero for the others; empty if none is.
    sides: Any


class Innovations(NamedTuple):
    """By column: the moments of its value before this row; then the innovation of its measurement,
    given the columns before it too."""

    mean: Any
    variance: Any
    error: Any
    error_variance: Any
    # The best guess at its value: the mean, or for a transformed state the median.
    guess: Any


class Scales(NamedTuple):
    """The size of each state and of each column."""

    states: Any
    columns: Any


def packed(mean: Mean, covariance: Covariance) -> Float[Array, " moments"]:
    """The mean, and then the lower triangle of the covariance."""
    return namespace(mean).concatenate([mean, covariance[np.tril_indices(len(mean))]])


def unpacked(belief: Any, size: int) -> tuple[Any, Any]:
    """The mean and covariance; of each row, if there are several."""
    high, low = np.sort(np.indices((size, size)), axis=0)[::-1]
    return belief[..., :size], belief[..., size + high * (high + 1) // 2 + low]


def filter_step(
    model: Model,
    sensor_variances: Float[Array, " columns"],
    scales: Scales,
    belief: Float[Array, " moments"],
    substep: Substep,
    euler: bool,
    likelihoods: tuple[Likelihood, ...],
) -> tuple[Float[Array, " moments"], Innovations]:
    """Advance, and take in the measurements. A belief is a `packed` mean and covariance: of the
    state, or of its transform if the model has a `conjugacy`."""
    xp, size = namespace(belief), len(scales.states)
    conjugacy, expected = model.conjugacy, substep.expected
    if conjugacy:
        model, floors = conjugacy.model, _BLURRED * xp.sqrt(sensor_variances) * scales.columns
        expected = conjugacy.extended(expected, floors)[0]
    mean, covariance = _advance(model, scales.states, *unpacked(belief, size), substep, euler)
    # An unknown start is anywhere in the box, whose faces its sigma points then touch.
    mean = xp.where(substep.first, expected / scales.states, mean)
    covariance = xp.where(substep.first, np.eye(size) / 3, covariance)
    if model.stated_starts:
        places = np.eye(size)[[state for state, _ in model.stated_starts]]
        values = (
            xp.where(substep.stated, model.start_values(substep.time, substep.u_end), 0) @ places
        )
        unknown = 1 - substep.stated @ places
        mean = unknown * mean + values / scales.states
        covariance *= unknown * unknown[:, None]
    if conjugacy:
        mean, covariance, guess = _with_transformed_columns(
            conjugacy, scales, mean, covariance, substep.measured, sensor_variances, floors
        )
    else:
        mean, covariance = _with_columns(model, scales, mean, covariance, substep)
        guess = mean[size:]
    forecast, spread = mean[size:], xp.diag(covariance)[size:]
    errors, variances = [], []
    for column, likelihood in enumerate(likelihoods):
        seen, links = ~xp.isnan(substep.measured[column]), covariance[size + column]
        unit = scales.columns[column]
        # A blank is given any value that has a transform, or the derivatives would be NaN.
        given = (
            xp.where(seen, substep.measured[column], 1.0),
            unit * mean[size + column],
            unit**2 * links[size + column],
            unit**2 * sensor_variances[column],
        )
        found = likelihood.innovation(*given)
        if len(substep.sides):
            found = _beyond_limit(likelihood, found, substep.sides[column], unit, *given)
        error, variance, shift, shrinkage = found
        errors.append(xp.where(seen, error / unit, 0))
        variances.append(xp.where(seen, variance / unit**2, 1))
        mean += xp.where(seen, unit * shift, 0) * links
        covariance -= xp.where(seen, unit**2 * shrinkage, 0) * links * links[:, None]
    innovations = Innovations(forecast, spread, xp.stack(errors), xp.stack(variances), guess)
    return packed(mean[:size], covariance), innovations


def _beyond_limit(
    likelihood: Likelihood,
    at_limit: Innovation,
    side: Array,
    unit: Array,
    limit: Array,
    mean: Array,
    variance: Array,
    noise_variance: Array,
) -> Innovation:
    """If `side` is not zero, the update for a value that is known only to lie beyond the limit.

    A noisier measurement stands in for it, which gives the moments of the truncated normal. The
    error is the root of its cost, with the variance 1 in the `unit`.
    """
    xp = namespace(mean)
    deviation = xp.sqrt(at_limit.variance)
    beyond = xp.minimum(xp.maximum(-side * at_limit.error / deviation, -_FAR_INSIDE), _CERTAIN)
    log_chance = _log_ndtr(beyond)
    ratio = xp.exp(-(beyond**2) / 2 - log_chance) / np.sqrt(2 * np.pi)
    update = likelihood.innovation(
        likelihood.perturbed(
            limit, side * deviation / (ratio + beyond) - abs(side) * at_limit.error
        ),
        mean,
        variance,
        noise_variance + at_limit.variance * (1 / (ratio * (ratio + beyond)) - 1),
    )
    censored = update._replace(error=unit * xp.sqrt(-2 * log_chance), variance=unit**2)
    return Innovation(
        *(xp.where(side != 0, *pair) for pair in zip(censored, at_limit, strict=True))
    )


def _log_ndtr(z: Array) -> Array:
    """The logarithm of the normal distribution function."""
    xp = namespace(z)
    near, far = xp.maximum(z, _TAIL), xp.minimum(z, _TAIL)
    series = (1 - (1 - 3 / far**2) / far**2) / (-far * np.sqrt(2 * np.pi))
    direct = xp.log(special.erfc(-near / np.sqrt(2)) / 2)
    return xp.where(z < _TAIL, xp.log(series) - far**2 / 2, direct)


def _advance(
    model: Model, scales: Array, mean: Mean, covariance: Covariance, substep: Substep, euler: bool
) -> tuple[Mean, Covariance]:
    """Half the noise, the flow, and the other half; or Euler-Maruyama's step."""
    xp, tableau = namespace(mean), EULER if euler else RK4

    def at(share: Any, z: Array) -> tuple[Array, Array, Array]:
        inputs = substep.u_begin + share * (substep.u_end - substep.u_begin)
        return substep.time - (1 - share) * substep.length, z * scales, inputs

    def rates(share: Any, z: Array) -> Array:
        return substep.length * model.rates(*at(share, z)) / scales

    def noise(share: float, points: Array) -> Array:
        gained = xp.stack([model.process_covariance(*at(share, z)) for z in points])
        return substep.length * _average(gained) / scales / scales[:, None]

    def flowed(z: Array) -> Array:
        slopes: list[Array] = []
        for weights, share in zip(tableau.a, tableau.c, strict=True):
            slopes.append(rates(share, sum(map(np.multiply, weights, slopes), z)))
        return z + tableau.b @ xp.stack(slopes)

    points = _sigma_points(mean, covariance)
    early = noise(0, points)
    if not euler:
        points = _sigma_points(mean, covariance + early / 2)
    points = xp.stack([flowed(z) for z in points])
    mean, covariance = _moments(points)
    return mean, covariance + (early if euler else noise(1, points) / 2)


def _with_columns(
    model: Model, scales: Scales, mean: Mean, covariance: Covariance, substep: Substep
) -> tuple[Mean, Covariance]:
    """The moments of the states and the columns together."""
    xp = namespace(mean)
    if None not in model.measured_states:
        states = np.array(model.measured_states)
        picks = np.r_[np.arange(len(mean)), states]
        factors = xp.concatenate([xp.ones(len(mean)), scales.states[states] / scales.columns])
        return mean[picks] * factors, covariance[picks][:, picks] * factors * factors[:, None]
    points = _sigma_points(mean, covariance)
    observed = (model.observe(substep.time, z * scales.states, substep.u_end) for z in points)
    columns = xp.stack(list(observed))
    return _moments(xp.hstack([points, columns / scales.columns]))


def _with_transformed_columns(
    conjugacy: Conjugacy,
    scales: Scales,
    mean: Mean,
    covariance: Covariance,
    measured: Array,
    sensor_variances: Array,
    floors: Array,
) -> tuple[Mean, Covariance, Array]:
    """The same where the state is z = h(x); and the median of x.

    A measurement y is taken to have h(y) normal, with the sensor's variance as h stretches it at
    that median. The columns are the tangent of h's inverse at y, so that their normal density is
    that of h(y) times h'(y): the likelihood has its Jacobian.
    """
    xp, z = namespace(mean), mean * scales.states
    median = conjugacy.inverse(z)
    seen = xp.where(xp.isnan(measured), median, measured)
    (images, slopes), stretch = (
        conjugacy.extended(seen, floors),
        conjugacy.extended(median, floors)[1],
    )
    factors = xp.concatenate([xp.ones(len(z)), scales.states / (slopes * scales.columns)])
    surplus = xp.concatenate([xp.zeros(len(z)), sensor_variances * ((stretch / slopes) ** 2 - 1)])
    picks = np.tile(np.arange(len(z)), 2)
    return (
        xp.concatenate([mean, (seen + (z - images) / slopes) / scales.columns]),
        covariance[picks][:, picks] * factors * factors[:, None] + xp.diag(surplus),
        median / scales.columns,
    )


def _sigma_points(mean: Mean, covariance: Covariance) -> Array:
    """At √3 they match a normal's fourth moment; beyond three states, further out, so that no
    weight is negative."""
    xp, columns = namespace(mean), []
    for index in range(len(mean)):
        pivot = xp.maximum(covariance[index, index], 0) + _JITTER
        columns.append(covariance[index] / xp.sqrt(pivot))
        covariance = covariance - columns[-1] * columns[-1][:, None]
    steps = max(3, len(mean)) ** 0.5 * xp.stack(columns)
    return mean + xp.vstack([steps, -steps, xp.zeros((int(len(mean) < 3), len(mean)))])


def _average(values: Array) -> Array:
    size = len(values) // 2
    weights = np.r_[np.full(2 * size, 1 / (2 * max(3, size))), 1 - size / 3][: len(values)]
    return (values.T @ weights).T


def _moments(points: Array) -> tuple[Mean, Covariance]:
    mean = _average(points)
    offsets = points - mean
    return mean, _average(offsets[:, :, None] * offsets[:, None, :])
