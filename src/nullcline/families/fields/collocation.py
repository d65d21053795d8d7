"""All the constraints on a field as one least-squares objective."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from nullcline.backends.jax.field import BATCH, Linear
from nullcline.backends.jax.threads import side_by_side
from nullcline.families.fields.constraints import MEASURED, Constraint
from nullcline.inference.objective import Linearization, Objective, Posterior
from nullcline.inference.optimize.levenberg import Quadratic, Solve
from nullcline.models.field import FieldNetwork
from nullcline.models.parameters import Parameters
from nullcline.shapes import Curvature, Float, Sites, Theta

# Transtrum and Sethna's (2012) settings for geodesic acceleration: the share of a step at which
# the second derivative is taken, and the largest acceleration against the step.
_PROBE, _MOST_BEND = 0.1, 0.75
# Just above the rounding of the curvature.
_FAINT_DAMPING = 1e-11


@dataclass(frozen=True)
class Block:
    """One constraint at some sites."""

    constraint: Constraint
    sites: Sites
    # For each residual, or each column of them.
    weights: Float[np.ndarray, "*sites equations"]

    def residuals(self, model: FieldNetwork) -> Float[np.ndarray, " residuals"]:
        """Weighted."""
        return (self.constraint.residuals(model, self.sites) * self.weights).ravel()

    def linearize(self, model: FieldNetwork) -> Linear:
        """The same, with their Jacobian."""
        values, by_theta = self.constraint.linearize(model, self.sites)
        by_theta *= self.weights[..., None]
        return Linear((values * self.weights).ravel(), by_theta.reshape(values.size, -1))

    def halves(self) -> list["Block"]:
        """In whole batches. The cut does not depend on the cores, so neither does the result."""
        count, columns = len(self.sites), self.weights.shape[-1]
        if count * columns <= BATCH:
            return [self]
        cut = BATCH * round(count / BATCH / 2) or (count + 1) // 2
        weights = np.broadcast_to(self.weights, (count, columns))
        parts = zip(np.split(self.sites, [cut]), np.split(weights, [cut]), strict=True)
        return [Block(self.constraint, *part) for part in parts if len(part[0])]


class Collocation(Objective[FieldNetwork]):
    """The costs are means, in units of the fields' sizes."""

    def __init__(self, blocks: list[Block], parameters: Parameters) -> None:
        self.parameters = parameters
        # The equations cost most and go first, so that the cores finish together.
        self.pieces = [half for block in blocks for half in block.halves()][::-1]

    def cost(self, model: FieldNetwork) -> float:
        """The sum of squares with the prior; infinite where it is undefined."""
        total = sum(side_by_side(lambda each: np.sum(each.residuals(model) ** 2), self.pieces))
        return float(np.nan_to_num(total + self.parameters.precision @ model.theta**2, nan=np.inf))

    def linearize(self, point: FieldNetwork) -> "DenseLinearization":
        return DenseLinearization(self, point)


class DenseLinearization(Linearization[FieldNetwork]):
    """Every weight is free to make up for a change in the coefficients."""

    def __init__(self, problem: Collocation, point: FieldNetwork) -> None:
        self.problem, self.point, self.parameters = problem, point, problem.parameters

        def one(block: Block) -> tuple[Linear, Curvature]:
            linear = block.linearize(point)
            return linear, linear.by_theta.T @ linear.by_theta

        self.prior, self._linear = problem.parameters.precision, []
        self.curvature = np.diag(self.prior)
        for linear, product in side_by_side(one, problem.pieces):
            self._linear.append(linear)
            self.curvature += product
        self.squares = float(sum(values @ values for values, _ in self._linear))
        self.cost = self.squares + float(self.prior @ point.theta**2)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.cost + self.curvature.trace()))

    @property
    def observations(self) -> int:
        """With no data, a batch of sites stands for them."""
        values = (each.sites[:, len(self.point.middle) :] for each, _ in self._measured)
        return sum(int(np.sum(~np.isnan(each))) for each in values) or BATCH

    def freedom(self, posterior: Posterior) -> float:
        """Most weights are set by the equations, so only what the data set is taken off."""
        used = sum(np.sum((each.by_theta @ posterior.factor) ** 2) for _, each in self._measured)
        return float(max(self.observations - used, 0.2 * self.observations))

    def inverse_factor(self) -> tuple[Curvature, float]:
        """By Cholesky's method, since the matrix is large."""
        curvature = np.nan_to_num(self.curvature)
        unit = np.sqrt(self._metric(curvature) + 1e-300)
        upper = linalg.cholesky(
            curvature / unit / unit[:, None] + _FAINT_DAMPING * np.eye(len(unit))
        )
        return linalg.inv(upper) / unit[:, None], float(2 * np.log(np.diag(upper) * unit).sum())

    def widening(self, posterior: Posterior) -> Curvature:
        """The weights leave out the size of the noise, so the residuals give it."""
        return np.sqrt(self.squares / posterior.freedom) * np.eye(len(self.prior))

    def quadratic(self) -> Quadratic[FieldNetwork]:
        model, theta, pieces = self.point, self.point.theta, self.problem.pieces
        metric = self._metric(self.curvature)

        def move(step: Theta, share: float, solve: Solve) -> tuple[FieldNetwork, float]:
            """With geodesic acceleration, which bends the step along the valley."""
            step = share * step
            probe = model.replace(theta=theta + _PROBE * step)

            def gradient(index: int) -> Theta:
                (values, jacobian), probed = self._linear[index], pieces[index].residuals(probe)
                return ((probed - values) / _PROBE - jacobian @ step) @ jacobian

            bend = solve(np.nan_to_num(sum(side_by_side(gradient, range(len(pieces))))) / _PROBE)
            if metric @ bend**2 < _MOST_BEND**2 * (metric @ step**2):
                step = step + bend
            moved = model.replace(theta=self.parameters.moved(theta, step))
            return moved, self.problem.cost(moved)

        gradient = sum((values @ jacobian for values, jacobian in self._linear), self.prior * theta)
        room = self.parameters.low - theta, self.parameters.high - theta
        return Quadratic(self.cost, self.cost, gradient, self.curvature, move, room, metric)

    @property
    def _measured(self) -> list[tuple[Block, Linear]]:
        pairs = zip(self.problem.pieces, self._linear, strict=True)
        return [pair for pair in pairs if pair[0].constraint is MEASURED]

    def _metric(self, curvature: Curvature) -> Theta:
        """Weights are damped alike, and each coefficient by its own effect, whatever its size."""
        own, weights = np.split(np.diag(curvature), [len(self.parameters.names)])
        return np.r_[own, np.full(len(weights), weights.mean())]
