"""All the demands on a field as one least-squares problem."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from nullcline.backends.jax.field import BATCH
from nullcline.backends.jax.threads import side_by_side
from nullcline.fields.demands import Demand
from nullcline.inference.optimize.levenberg import Answer, Quadratic
from nullcline.models.field import FieldNetwork

_PROBE = 0.1
_MOST_BEND = 0.75
# Just above the rounding of the curvature.
_FAINT_DAMPING = 1e-11


@dataclass(frozen=True)
class Block:
    demand: Demand
    sites: np.ndarray
    # For each residual, or each column of them.
    weights: np.ndarray

    def residuals(self, model: FieldNetwork) -> np.ndarray:
        return (self.demand.residuals(model, self.sites) * self.weights).ravel()

    def linearize(self, model: FieldNetwork) -> tuple[np.ndarray, np.ndarray]:
        values, by_theta = self.demand.linearize(model, self.sites)
        by_theta *= self.weights[..., None]
        return (values * self.weights).ravel(), by_theta.reshape(values.size, -1)

    def halves(self) -> list["Block"]:
        """In whole batches. The cut does not depend on the cores, so neither does the result."""
        count, columns = len(self.sites), self.weights.shape[-1]
        if count * columns <= BATCH:
            return [self]
        cut = BATCH * round(count / BATCH / 2) or (count + 1) // 2
        weights = np.broadcast_to(self.weights, (count, columns))
        parts = zip(np.split(self.sites, [cut]), np.split(weights, [cut]), strict=True)
        return [Block(self.demand, *part) for part in parts if len(part[0])]


@dataclass(frozen=True)
class FieldProblem:
    blocks: list[Block]
    # The prior precision of each weight.
    decay: float
    # The least and the most that each coefficient may become, for now.
    leash: np.ndarray | None = None

    @cached_property
    def _pieces(self) -> list[Block]:
        """The equations cost most and come first, so that the cores finish together."""
        halves = [half for block in self.blocks for half in block.halves()]
        return halves[::-1]

    def prior(self, model: FieldNetwork) -> np.ndarray:
        return self.decay * (np.arange(len(model.theta)) >= len(model.parameter_names))

    def cost(self, model: FieldNetwork) -> float:
        total = sum(side_by_side(lambda each: np.sum(each.residuals(model) ** 2), self._pieces))
        return float(np.nan_to_num(total + self.prior(model) @ model.theta**2, nan=np.inf))

    def inverse_root(
        self, model: FieldNetwork
    ) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
        """R, with R·Rᵀ the inverse of the curvature; and each block's residuals and Jacobian."""
        linear, curvature = self._linearized(model, self.blocks)
        curvature = np.nan_to_num(curvature)
        unit = np.sqrt(_metric(model, curvature) + 1e-300)
        scaled = curvature / unit / unit[:, None] + _FAINT_DAMPING * np.eye(len(unit))
        return linalg.inv(linalg.cholesky(scaled)) / unit[:, None], linear

    def _linearized(
        self, model: FieldNetwork, blocks: list[Block]
    ) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
        """Each block's residuals and Jacobian, and the curvature of all."""

        def one(block: Block) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
            values, jacobian = block.linearize(model)
            return (values, jacobian), jacobian.T @ jacobian

        linear, curvature = [], np.diag(self.prior(model))
        for own, product in side_by_side(one, blocks):
            linear.append(own)
            curvature += product
        return linear, curvature

    def expand(self, model: FieldNetwork) -> Quadratic[FieldNetwork] | None:
        linear, curvature = self._linearized(model, self._pieces)
        theta, prior, (low, high) = model.theta, self.prior(model), model.bounds
        if self.leash is not None:
            count = self.leash.shape[1]
            low[:count], high[:count] = self.leash.clip(low[:count], high[:count])
        cost = float(sum(values @ values for values, _ in linear) + prior @ theta**2)
        if not np.isfinite(cost + curvature.trace()):
            return None
        metric = _metric(model, curvature)

        def move(step: np.ndarray, share: float, answer: Answer) -> tuple[FieldNetwork, float]:
            """With geodesic acceleration, which bends the step along the valley."""
            step = share * step
            probe = model.replace(theta=theta + _PROBE * step)

            def pull(index: int) -> np.ndarray:
                (values, jacobian), probed = linear[index], self._pieces[index].residuals(probe)
                return ((probed - values) / _PROBE - jacobian @ step) @ jacobian

            bent = sum(side_by_side(pull, range(len(linear))))
            bend = answer(np.nan_to_num(bent) / _PROBE)
            bend *= metric @ bend**2 < _MOST_BEND**2 * (metric @ step**2)
            moved = model.replace(theta=np.clip(theta + step + bend, low, high))
            return moved, self.cost(moved)

        gradient = sum((values @ jacobian for values, jacobian in linear), prior * theta)
        return Quadratic(cost, cost, gradient, curvature, move, (low - theta, high - theta), metric)


def _metric(model: FieldNetwork, curvature: np.ndarray) -> np.ndarray:
    """Weights are damped alike, and each coefficient by its own effect, whatever its size."""
    own, weights = np.split(np.diag(curvature), [len(model.parameter_names)])
    return np.r_[own, np.full(len(weights), weights.mean())]
