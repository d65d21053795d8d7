"""A first fit in which each rate has a small network of its own, and is fitted by itself."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from nullcline.families.neural.sources import cross_validated
from nullcline.families.neural.weak_form import Windows
from nullcline.inference.objective import inverse_factor
from nullcline.inference.optimize.levenberg import Quadratic, Solve, minimize
from nullcline.models.network import ScaledNetwork
from nullcline.models.parameters import Parameters
from nullcline.models.perceptron import Perceptron
from nullcline.models.subnetworks import Subnetworks
from nullcline.shapes import Bool, Curvature, Float, Theta, Unknowns
from nullcline.time_limit import out_of_time

Column = Float[np.ndarray, " windows"]

# Steps between updates of the noise and the priors, and the most updates.
_ITERATIONS, _ROUNDS = 4, 6
# A round that takes less than this share of the squared error is the last.
_LEAST_GAIN = 0.03
# Of a rate's usual size: an error that is left to shooting, since the quadrature's is as large.
_ENOUGH = 3e-4
# The size of the first prior on weights that are expected to be zero.
_UNEXPECTED = 0.03


class Plan(NamedTuple):
    """The network of one rate."""

    # The variables that it sees; and those, with the constant last, that the linear term has.
    sources: list[int]
    linear: Bool[np.ndarray, " variables+1"]
    # A weight that begins at zero is expected to stay small.
    first_layer: Float[np.ndarray, "units sources+1"]
    # By which each window is multiplied.
    trust: Column | None = None


class Fitted(NamedTuple):
    """The linear weights of one rate, and then those of its network."""

    theta: Theta
    parameters: Parameters
    # The mean square by which it would miss new windows.
    error: float


def fitted_separately(
    model: ScaledNetwork,
    plans: list[Plan],
    windows: Windows,
    scaled: Float[np.ndarray, "rows variables"],
) -> tuple[ScaledNetwork, Parameters]:
    """With subnetworks as large as any rate needs. Weights that one does not need stay at zero."""
    width, most = np.max([(1, 2), *(each.first_layer.shape for each in plans)], axis=0).tolist()
    sources = tuple(tuple((each.sources + [0] * most)[: most - 1]) for each in plans)
    net = Subnetworks(scaled.shape[1], sources, width, model.net.activation)
    theta = np.zeros(len(model.linear) + len(net))
    model = model.replace(net=net, theta=theta)
    free, precision = np.zeros(len(theta), dtype=bool), np.ones(len(theta))
    groups, count = np.full(len(theta), -1), 0
    for state, (plan, first, last) in enumerate(zip(plans, *model.rate_places, strict=True)):
        (inner, outer), units = net.part.layers(last), len(plan.first_layer)
        inner, outer = inner[:units, [*range(len(plan.sources)), -1]], outer[0, [*range(units), -1]]
        places = np.r_[first[plan.linear], inner.ravel(), outer]
        found = Rate.of(net.activation, windows, scaled, state, plan).fitted()
        own, theta[places], free[places] = found.parameters, found.theta, True
        precision[places], groups[places] = (
            own.precision,
            np.where(own.groups < 0, -1, own.groups + count),
        )
        count += own.groups.max() + 1
    return model, replace(Parameters.of(model), free=free, precision=precision, groups=groups)


@dataclass(frozen=True, eq=False)
class Rate:
    """The regression of one state's changes, as a `Problem` whose points are its weights."""

    net: Perceptron
    windows: Windows
    seen: Float[np.ndarray, "rows sources"]
    linear: Float[np.ndarray, "windows linear"]
    changes: Column
    start: Theta
    parameters: Parameters
    variance: float = 1.0

    @classmethod
    def of(
        cls,
        activation: str,
        windows: Windows,
        scaled: Float[np.ndarray, "rows variables"],
        state: int,
        plan: Plan,
    ) -> Self:
        """Under weak priors."""
        # With no units, the one variable is never seen.
        sources = plan.sources or [state]
        net = Perceptron((len(sources), len(plan.first_layer), 1), activation)
        windows = windows if plan.trust is None else windows.weighted(plan.trust)
        linear = windows.linear(scaled[:, plan.linear[:-1]])
        groups = np.r_[np.full(linear.shape[1], -1), net.prior_groups]
        ones, priors = np.ones(len(groups)), np.where(groups < 0, 1e-2, 1.0)
        unexpected = linear.shape[1] + np.flatnonzero(plan.first_layer == 0)
        groups[unexpected], priors[unexpected] = groups.max() + 1, _UNEXPECTED**-2
        parameters = Parameters((), -np.inf * ones, np.inf * ones, ones > 0, priors, groups)
        start = np.r_[
            np.zeros(linear.shape[1]), plan.first_layer.ravel(), np.zeros(net.sizes[1] + 1)
        ]
        seen, changes = scaled[:, sources], windows.changes[:, state]
        return cls(net, windows, seen, linear, changes, start, parameters)

    def fitted(self) -> Fitted:
        """While the evidence sets the noise and the priors."""
        rate, theta, damping, count = self, self._regressed(), 1e-3, 0.0
        for _ in range(_ROUNDS):
            rate = replace(rate, variance=rate.error(theta, count))
            descent = minimize(rate, theta, iterations=_ITERATIONS, tolerance=0, damping=damping)
            theta, damping, prior = descent.point, descent.damping, rate.parameters.precision
            factor = inverse_factor(rate.curvature(rate.slopes(theta)))[0]
            determined = np.clip(1 - prior * np.sum(factor**2, axis=1), 0, 1)
            precision, count = rate.parameters.best_precision(theta, determined), determined.sum()
            rate = replace(rate, parameters=replace(rate.parameters, precision=precision))
            is_done = descent.gain < _LEAST_GAIN * len(self.changes) or rate.variance < _ENOUGH**2
            if is_done or out_of_time():
                break
        return Fitted(theta, rate.parameters, rate.error(theta, count))

    def _regressed(self) -> Theta:
        """The start, with the linear term and the last layer by least squares."""
        theta = self.start.copy()
        outer = np.r_[: self.linear.shape[1], len(theta) - self.net.sizes[1] - 1 : len(theta)]
        slopes, ridge = self.slopes(theta)[outer], np.diag(1e-3 * self.parameters.precision[outer])
        theta[outer] = np.linalg.solve(slopes @ slopes.T + ridge, slopes @ self.changes)
        return theta

    def residuals(self, theta: Theta) -> Column:
        count = self.linear.shape[1]
        rates = self.net(theta[count:], self.seen)[:, 0]
        return self.windows.integrals @ rates + self.linear @ theta[:count] - self.changes

    def error(self, theta: Theta, determined: float) -> float:
        squares = np.sum(self.residuals(theta) ** 2)
        return max(float(cross_validated(squares, len(self.changes), determined)), 1e-12)

    def slopes(self, theta: Theta) -> Float[np.ndarray, "theta windows"]:
        own = self.net.weight_slopes(theta[self.linear.shape[1] :], self.seen)
        return np.hstack([self.linear, self.windows.integrals @ own]).T

    def curvature(self, slopes: Float[np.ndarray, "theta windows"]) -> Curvature:
        return slopes @ slopes.T / self.variance + np.diag(self.parameters.precision)

    def cost(self, theta: Theta, residuals: Column) -> float:
        return float(residuals @ residuals / self.variance + self.parameters.precision @ theta**2)

    def expand(self, point: Theta) -> Quadratic[Theta]:
        residuals, slopes = self.residuals(point), self.slopes(point)
        cost, curvature = self.cost(point, residuals), self.curvature(slopes)
        gradient = slopes @ residuals / self.variance + self.parameters.precision * point

        def move(step: Unknowns, share: float, solve: Solve) -> tuple[Theta, float]:
            """With geodesic acceleration, since a network's valleys are curved."""
            moved = point + share * step
            left = self.residuals(moved)
            bent = moved + solve(
                slopes @ (left - residuals - share * step @ slopes) / self.variance
            )
            found = (moved, self.cost(moved, left)), (bent, self.cost(bent, self.residuals(bent)))
            return min(found, key=lambda each: each[1])

        room, metric = np.full(len(point), np.inf), self.parameters.metric(curvature.diagonal())
        return Quadratic(cost, cost, gradient, curvature, move, (-room, room), metric)
