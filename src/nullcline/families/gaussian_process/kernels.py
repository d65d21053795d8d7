"""Choosing a kernel and its scales by the evidence, and the waves that stand for it."""

from typing import NamedTuple, TypedDict

import numpy as np
import scipy

from nullcline.data.dataset import half_range
from nullcline.families.neural.networks import NOISE_RATIO
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import midrange, speeds
from nullcline.inference.hyperparameters import evidence_deviance
from nullcline.inference.objective import inverse_factor
from nullcline.inference.optimize.levenberg import minimize
from nullcline.inference.shooting import Condensed, Shooting
from nullcline.models.gaussian_process import KERNELS, KernelField
from nullcline.shapes import Float, Theta
from nullcline.time_limit import out_of_time

# Waves for each variable; and weights in all, at which a trial of the scales takes 0.1 s.
_WAVES, _MOST_WEIGHTS = 30, 1200
# The median frequency: at first, for a bend or two across the data; and later as a multiple of
# those that the data determine, since the bands come from the waves just beyond them.
_FIRST_BAND, _REACH = 2.0, 1.2
# The deviation of the frequencies' logarithms. They then span a factor of fifty, so that a longer
# or a shorter length than the present one can still win.
_LOG_SPREAD = 0.8
# Deviations of lognormal priors about 1, for a length and an amplitude. Without them a rate that
# looks straight would be taken to stay so for ever.
_LENGTH_PRIOR, _AMPLITUDE_PRIOR = 1.2, 3.0
# Of those logarithms, in such deviations. It keeps the search's first steps finite.
_BOUND = 3.0
# The factors by which one choice may change a length. Beyond them the waves at hand no longer stand
# for the kernel, and its evidence means nothing.
_LENGTH_FACTORS = 1 / 3, 8.0
# Of the curvature's diagonal: what is added to each prior. With clean data, huge amplitudes would
# otherwise let rounding pass for a better fit.
_ROUNDING = 1e-14
# In deviance: how much less likely the scales for the bands are than the best. A field that goes
# on growing, as a cubic does, is no typical draw of a stationary process, so this is more than a
# 95% limit. With 6, the bands of several such systems covered under 90% just outside their data.
_CAUTION = 15.0
# The most by which that changes a scale, as the waves would not serve for more; and the bisections
# that find the factor to within 5%.
_MOST_CAUTION, _HALVINGS = 4.0, 5


class Quadrature(TypedDict):
    """The fields of a `KernelField` that hold its waves."""

    frequencies: Float[np.ndarray, "waves seen"]
    volumes: Float[np.ndarray, " waves"]


class Choice(NamedTuple):
    """A kernel with its scales, and the most likely weights under it."""

    # −2 log evidence, less a constant that all kernels share.
    deviance: float
    model: KernelField
    # MacKay's γ: how far the data, and not the prior, set each weight.
    determined: Theta


def process_of(estimate: Estimate) -> KernelField:
    """The model of an estimate that `new_process` began."""
    assert isinstance(estimate.model, KernelField)
    return estimate.model


def new_process(start: Estimate) -> Estimate:
    """A field of zero, under a prior of middling smoothness that is scaled to the start's nodes."""
    names, seen = start.model, np.column_stack([start.nodes, start.data.inputs])
    states, variables = len(names.states), seen.shape[1]
    count = min(_WAVES * variables, _MOST_WEIGHTS // (2 * states))
    model = KernelField(
        np.zeros(states * (2 * count + variables + 1)),
        names.states,
        names.outputs,
        names.inputs,
        centre=midrange(seen),
        size=half_range(seen),
        speed=speeds(start.data, start.nodes),
        kernel="Matérn 5/2",
        lengths=np.ones(variables),
        amplitudes=np.ones(states),
        **quadrature(count, np.full(variables, _FIRST_BAND)),
    )
    estimate = start.with_model(model).with_observation(most_ratio=NOISE_RATIO)
    return estimate.with_parameters(precision=np.ones(len(model.theta)))


def quadrature(count: int, band: Float[np.ndarray, " seen"]) -> Quadrature:
    """Frequencies in all directions, whose sizes are lognormal about `band`; and their volumes."""
    places, size = np.arange(count) + 0.5, len(band)
    # Kronecker's sequence, on powers of the generalised golden ratio.
    ratio = np.roots([1, *np.zeros(size - 1), -1, -1]).real.max()
    directions = scipy.special.ndtri(np.outer(places, ratio ** -np.arange(1, size + 1)) % 1)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    normal = scipy.special.ndtri(places / count)
    radii = np.exp(_LOG_SPREAD * normal)
    sphere = 2 * np.pi ** (size / 2) / scipy.special.gamma(size / 2)
    widths = _LOG_SPREAD * np.sqrt(2 * np.pi) * np.exp(normal**2 / 2) / count
    return {
        "frequencies": band * radii[:, None] * directions,
        "volumes": sphere * radii**size * widths * band.prod(),
    }


class KernelEvidence:
    """The evidence for any kernel on an estimate's own waves. A kernel changes only the prior of
    each weight, so one linearisation of the shooting problem serves for all."""

    def __init__(self, estimate: Estimate) -> None:
        self.model = process_of(estimate)
        local = Condensed.at(estimate.with_parameters(precision=np.zeros(len(estimate.free))))
        # Correlated misfits count for less, as they do in the fit.
        rows = estimate.observation.correlation_time
        self.is_finite, self._deviations = local.finite, self.model.deviations.ravel()
        self._curvature, self._gradient = local.curvature / rows, local.quadratic().gradient / rows

    def of(self, model: KernelField) -> Choice:
        """For that model's kernel and scales."""
        ratios, before = model.deviations.ravel() / self._deviations, self.model.theta
        curvature = self._curvature * ratios * ratios[:, None]
        prior = 1 + _ROUNDING * curvature.diagonal()
        factor, volume = inverse_factor(curvature + np.diag(prior))
        weights = factor @ ((ratios * (self._curvature @ before - self._gradient)) @ factor)
        # From the step, since precise data would otherwise leave a difference of huge numbers.
        step = ratios * weights - before
        cost = step @ (2 * self._gradient + self._curvature @ step) + prior @ weights**2
        determined = np.clip(1 - np.einsum("ij,ij->i", factor, factor), 0, 1)
        return Choice(cost + volume, model.replace(theta=weights), determined)

    def best(self, kernel: str) -> Choice:
        """With that kernel's most probable scales."""
        model, count = self.model, len(self.model.lengths)
        widths = np.repeat([_LENGTH_PRIOR, _AMPLITUDE_PRIOR], [count, len(model.states)])
        tried: list[Choice] = []

        def scaled(logs: np.ndarray) -> KernelField:
            lengths, amplitudes = np.split(np.exp(logs), [count])
            return model.replace(kernel=kernel, lengths=lengths, amplitudes=amplitudes)

        def deviance(logs: np.ndarray) -> tuple[float, np.ndarray]:
            found = self.of(scaled(logs))
            tried.append(found._replace(deviance=found.deviance + np.sum((logs / widths) ** 2)))
            slopes = scipy.optimize.approx_fprime(
                logs, lambda at: np.log(scaled(at).deviations.ravel())
            )
            pulls = found.determined - found.model.theta**2
            return tried[-1].deviance, 2 * (pulls @ slopes + logs / widths**2)

        first, bounds = np.log(np.r_[model.lengths, model.amplitudes]), np.outer(widths, [-1, 1])
        bounds *= _BOUND
        near = first[:count, None] + np.log(_LENGTH_FACTORS)
        bounds[:count] = near.clip(bounds[:count, :1], bounds[:count, 1:])
        scipy.optimize.minimize(
            deviance,
            first,
            jac=True,
            callback=_stop_in_time,
            method="L-BFGS-B",
            bounds=bounds,
            # A slope of 0.5 leaves far less than a unit of deviance to gain.
            options={"gtol": 0.5, "maxfun": 25},
        )
        return min(tried, key=lambda each: each.deviance)

    def cautious(self, model: KernelField) -> Choice:
        """With lengths as much shorter, and amplitudes as much larger, as the evidence bears."""
        found = self.of(model)
        most = found.deviance + _CAUTION
        low, high = 0.0, np.log(_MOST_CAUTION)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            lengths, amplitudes = model.lengths / np.exp(middle), model.amplitudes * np.exp(middle)
            other = self.of(model.replace(lengths=lengths, amplitudes=amplitudes))
            if other.deviance < most:
                low, found = middle, other
            else:
                high = middle
        return found


def _stop_in_time(_: np.ndarray) -> None:
    if out_of_time():
        raise StopIteration


def with_best_kernel(estimate: Estimate) -> Estimate:
    """Under the kernel and the scales that the evidence prefers, on waves that suit them."""
    if out_of_time() or not (evidence := KernelEvidence(estimate)).is_finite:
        return estimate
    best = min(map(evidence.best, KERNELS), key=lambda each: each.deviance)
    moved = estimate.but(model=_on_new_waves(best.model, evidence.cautious(best.model), estimate))
    # The weights enter almost linearly, and damping would hold back those that the prior sets.
    moved = minimize(Shooting(moved), moved, iterations=3, tolerance=0.05, damping=1e-12).point
    # The new waves may lack something that the old ones had.
    is_worse = evidence_deviance(moved) > evidence_deviance(estimate) + _CAUTION
    return estimate if is_worse else moved


def cautious_precision(estimate: Estimate) -> Theta:
    """Each weight's prior for the bands. The best scales make the field as smooth as the data
    allow, and bands that took them as known would be too narrow beside the data."""
    evidence = KernelEvidence(estimate)
    if not evidence.is_finite:
        return estimate.parameters.precision
    wider = evidence.cautious(evidence.model).model.deviations
    # Shorter lengths would narrow the prior of the longest waves.
    return np.minimum(evidence.model.deviations / wider, 1).ravel() ** 2


def _on_new_waves(old: KernelField, cautious: Choice, estimate: Estimate) -> KernelField:
    """The same field at the nodes, on waves about the frequencies that the data determine.

    There the posterior differs from the prior, so that is where the quadrature must be fine. They
    are found under the `cautious` scales, since the waves must serve the bands too.
    """
    count = len(old.volumes)
    by_feature = cautious.determined.reshape(len(old.states), -1).sum(axis=0)
    shares = by_feature[:count] + by_feature[count : 2 * count]
    # Where the data determine no wave, the prior's own frequencies count.
    logs = np.log(np.linalg.norm(old.frequencies * old.lengths, axis=1))
    radius = np.exp(shares @ logs / (shares.sum() + 1))
    new = old.replace(**quadrature(count, _REACH * radius / old.lengths))
    z = (np.column_stack([estimate.nodes, estimate.data.inputs]) - old.centre) / old.size
    rates, features = old.coefficients @ old.features(z).T, new.features(z)
    # Closely, as the nodes may be tight.
    slack = 0.1 * estimate.observation.relative.min()
    weights = []
    for own, deviations in zip(rates, new.deviations, strict=True):
        design = np.vstack([features * deviations, slack * np.eye(len(deviations))])
        weights.append(np.linalg.lstsq(design, np.pad(own, (0, len(deviations))))[0])
    return new.replace(theta=np.concatenate(weights))
