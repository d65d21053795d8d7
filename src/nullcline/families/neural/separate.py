"""A first fit in which each rate has a small network of its own, and is fitted by itself."""

from dataclasses import dataclass, replace

import numpy as np

from nullcline.families.neural.sources import Sources, cross_validated
from nullcline.families.neural.weak_form import Windows
from nullcline.inference.objective import inverse_factor
from nullcline.inference.optimize.levenberg import Quadratic, Solve, minimize
from nullcline.models.network import ScaledNetwork
from nullcline.models.parameters import Parameters
from nullcline.models.perceptron import Perceptron
from nullcline.models.subnetworks import Subnetworks
from nullcline.shapes import Curvature, Float, Theta, Unknowns
from nullcline.time_limit import out_of_time

Column = Float[np.ndarray, " windows"]

# Units for each variable that a rate is not linear in; the fewest, and the most.
_UNITS_A_SOURCE, _LEAST_UNITS, _MOST_UNITS = 4, 6, 24
# Steps between updates of the noise and the priors, and the most updates.
_ITERATIONS, _ROUNDS = 4, 6
# A round that takes less than this share of the squared error is the last.
_LEAST_GAIN = 0.03
# Of a rate's usual size: an error that is left to shooting, since the quadrature's is as large.
_ENOUGH = 3e-4


def subnetworks(found: list[Sources], inputs: int, activation: str) -> Subnetworks:
    """Wide enough for the rate that needs most."""
    most = max(1, *(len(each.curved) for each in found))
    sources = tuple(tuple((each.curved + [0] * most)[:most]) for each in found)
    return Subnetworks(inputs, sources, _units(most), activation)


def fitted_separately(
    model: ScaledNetwork,
    found: list[Sources],
    windows: Windows,
    scaled: Float[np.ndarray, "rows variables"],
    rng: np.random.Generator,
) -> tuple[Theta, Parameters]:
    """The weights of a model of `subnetworks`. Those that a rate does not need are held at zero."""
    theta, precision = np.zeros(len(model.theta)), np.ones(len(model.theta))
    linear = windows.integrals @ np.column_stack([scaled, np.ones(len(scaled))])
    free, (first, last) = np.zeros(len(theta), dtype=bool), model.rate_places
    for state, sources in enumerate(found):
        count, whole = len(sources.curved), Perceptron((*model.net.part.sizes[:2], 1))
        net = Perceptron((count, _units(count) if count else 0, 1), model.net.activation)
        inner, outer = whole.layers(last[state])
        units = net.sizes[1]
        own = np.r_[inner[:units, [*range(count), -1]].ravel(), outer[0, [*range(units), -1]]]
        places = np.r_[first[state, sources.linear], own]
        changes = windows.changes[:, state] / model.speed[state]
        rate = _Rate.begun(
            net, windows, scaled[:, sources.curved], linear[:, sources.linear], changes
        )
        theta[places], precision[places] = rate.fitted(rng)
        free[places] = True
    return theta, replace(Parameters.of(model), free=free, precision=precision)


def _units(sources: int) -> int:
    return int(np.clip(_UNITS_A_SOURCE * sources, _LEAST_UNITS, _MOST_UNITS))


@dataclass(frozen=True, eq=False)
class _Rate:
    """The regression of one state's changes. Its points are the linear weights, then the net's."""

    net: Perceptron
    windows: Windows
    seen: Float[np.ndarray, "rows sources"]
    linear: Float[np.ndarray, "windows linear"]
    changes: Column
    parameters: Parameters
    variance: float

    @classmethod
    def begun(
        cls,
        net: Perceptron,
        windows: Windows,
        seen: np.ndarray,
        linear: np.ndarray,
        changes: Column,
    ) -> "_Rate":
        groups = np.r_[np.full(linear.shape[1], -1), net.prior_groups]
        ones = np.ones(len(groups))
        priors = np.where(groups < 0, 1e-2, 1.0)
        parameters = Parameters((), -np.inf * ones, np.inf * ones, ones > 0, priors, groups)
        return cls(net, windows, seen, linear, changes, parameters, 1e-4)

    def fitted(self, rng: np.random.Generator) -> tuple[Theta, Theta]:
        """The weights, and the precisions of their priors."""
        rate, theta, damping = self, self._first(rng), 1e-3
        for _ in range(_ROUNDS):
            rate = replace(rate, variance=rate.error(theta))
            descent = minimize(rate, theta, iterations=_ITERATIONS, tolerance=0, damping=damping)
            theta, damping, prior = descent.point, descent.damping, rate.parameters.precision
            factor = inverse_factor(rate.curvature(rate.slopes(theta)))[0]
            determined = np.clip(1 - prior * np.sum(factor**2, axis=1), 0, 1)
            precision = rate.parameters.best_precision(theta, determined)
            rate = replace(rate, parameters=replace(rate.parameters, precision=precision))
            is_done = descent.gain < _LEAST_GAIN * len(self.changes) or rate.variance < _ENOUGH**2
            if is_done or out_of_time():
                break
        return theta, rate.parameters.precision

    def _first(self, rng: np.random.Generator) -> Theta:
        """Random features, with the linear term and the last layer by least squares."""
        count = self.linear.shape[1]
        theta = np.r_[np.zeros(count), self.net.draw(rng)]
        outer = np.r_[:count, len(theta) - self.net.sizes[1] - 1 : len(theta)]
        slopes = self.slopes(theta)[outer].astype(float)
        ridge = np.diag(1e-3 * self.parameters.precision[outer])
        theta[outer] = np.linalg.solve(slopes @ slopes.T + ridge, slopes @ self.changes)
        return theta

    def residuals(self, theta: Theta) -> Column:
        count = self.linear.shape[1]
        rates = self.net(theta[count:], self.seen)[:, 0]
        return self.windows.integrals @ rates + self.linear @ theta[:count] - self.changes

    def error(self, theta: Theta) -> float:
        squares = np.sum(self.residuals(theta) ** 2)
        return max(float(cross_validated(squares, len(self.changes), len(theta) / 4)), 1e-12)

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
