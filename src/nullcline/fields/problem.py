"""All the demands on a field as one least-squares problem."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from nullcline.fields.demands import Demand
from nullcline.models.field import FieldNetwork
from nullcline.optimize.levenberg import Answer, Quadratic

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


@dataclass(frozen=True)
class FieldProblem:
    blocks: list[Block]
    # The prior precision of each weight.
    decay: float
    # The least and the most that each coefficient may become, for now.
    leash: np.ndarray | None = None

    def prior(self, model: FieldNetwork) -> np.ndarray:
        return self.decay * (np.arange(len(model.theta)) >= len(model.parameter_names))

    def cost(self, model: FieldNetwork) -> float:
        total = sum(np.sum(block.residuals(model) ** 2) for block in self.blocks)
        return float(np.nan_to_num(total + self.prior(model) @ model.theta**2, nan=np.inf))

    def inverse_root(
        self, model: FieldNetwork
    ) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
        """R, with R·Rᵀ the inverse of the curvature; and each block's residuals and Jacobian."""
        linear = [block.linearize(model) for block in self.blocks]
        curvature = np.nan_to_num(self._curvature(model, linear))
        unit = np.sqrt(_metric(model, curvature) + 1e-300)
        scaled = curvature / unit / unit[:, None] + _FAINT_DAMPING * np.eye(len(unit))
        return linalg.inv(linalg.cholesky(scaled)) / unit[:, None], linear

    def _curvature(
        self, model: FieldNetwork, linear: list[tuple[np.ndarray, np.ndarray]]
    ) -> np.ndarray:
        return sum((jacobian.T @ jacobian for _, jacobian in linear), np.diag(self.prior(model)))

    def expand(self, model: FieldNetwork) -> Quadratic[FieldNetwork] | None:
        linear = [block.linearize(model) for block in self.blocks]
        theta, prior, (low, high) = model.theta, self.prior(model), model.bounds
        if self.leash is not None:
            count = self.leash.shape[1]
            low[:count], high[:count] = self.leash.clip(low[:count], high[:count])
        cost = float(sum(values @ values for values, _ in linear) + prior @ theta**2)
        curvature = self._curvature(model, linear)
        if not np.isfinite(cost + curvature.trace()):
            return None
        metric = _metric(model, curvature)

        def move(step: np.ndarray, share: float, answer: Answer) -> tuple[FieldNetwork, float]:
            """With geodesic acceleration, which bends the step along the valley."""
            step, bent = share * step, np.zeros(len(theta))
            probe = model.replace(theta=theta + _PROBE * step)
            for block, (values, jacobian) in zip(self.blocks, linear, strict=True):
                bent += ((block.residuals(probe) - values) / _PROBE - jacobian @ step) @ jacobian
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
