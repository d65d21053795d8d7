"""What a linearised fit says about the parameters, the noise and the evidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nullcline.fitting.engine.estimate import EXACT, NOISE_FLOOR
from nullcline.fitting.engine.shooting import Linearization, start_rows
from nullcline.inference.optimize.subsets import Regression, triangle
from nullcline.inference.optimize.symmetric import eigenpairs


def inverse_root(curvature: np.ndarray) -> tuple[np.ndarray, float]:
    """R, with R·Rᵀ the inverse; and the logarithm of the determinant."""
    unit = np.sqrt(np.where(np.diag(curvature) > 1e-200, np.diag(curvature), 1.0))
    values, vectors = eigenpairs(curvature / unit / unit[:, None])
    values = np.maximum(values, 1e-15)
    root = vectors / np.sqrt(values) / unit[:, None]
    return root, float(np.log(values).sum() + 2 * np.log(unit).sum())


@dataclass(frozen=True)
class Posterior:
    linear: Linearization

    @cached_property
    def _decomposition(self) -> tuple[np.ndarray, float]:
        return inverse_root(self.linear.curvature)

    @property
    def root(self) -> np.ndarray:
        """R, with R·Rᵀ the inverse curvature of the free parameters."""
        return self._decomposition[0]

    @cached_property
    def determined(self) -> np.ndarray:
        """MacKay's γ: how far the data, not its prior, set each free parameter."""
        prior = self.linear.problem.prior[self.linear.point.free]
        return np.clip(1 - prior * np.sum(self.root**2, axis=1), 0, 1)

    @cached_property
    def observations(self) -> int:
        """The measurements that are left once each run's unstated start is found."""
        point = self.linear.point
        starts = len(point.data.runs) * len(point.scales) - start_rows(point).sum()
        return int(max(point.data.seen.sum() - starts, 1))

    @property
    def freedom(self) -> float:
        return max(self.observations - float(self.determined.sum()), 1.0)

    def _by_column(self, misfits: np.ndarray, defects: np.ndarray) -> np.ndarray:
        """Sums of squares. A defect counts toward the column that measures its state."""
        point, seen = self.linear.point, self.linear.point.data.seen.sum(axis=0)
        shares = np.tile(seen / seen.sum(), (len(point.scales), 1))
        for column, state in enumerate(point.model.measured_states):
            if state is not None:
                shares[state] = np.eye(len(seen))[column]
        own = np.sum(misfits[:, : len(seen)] ** 2, axis=(0, 2))
        return own + np.sum(defects**2, axis=(0, 2)) @ shares

    def _column_freedom(self) -> np.ndarray:
        """Each column's share of the degrees of freedom.

        Loose nodes can pass one column's misfit to another, whose noise would then grow as the
        first one's collapsed. Passing random residuals through the same fit shows what each keeps.
        """
        linear, data = self.linear, self.linear.point.data
        shares = data.seen.sum(axis=0).astype(float)
        if len(shares) > 1 and linear.point.looseness > EXACT:
            rng, count = np.random.default_rng(0), int(np.clip(3000 // len(data), 1, 24))
            misfits = rng.choice([-1.0, 1.0], (*linear.misfits.shape[:2], count))
            defects = rng.choice([-1.0, 1.0], (*linear.defects.shape[:2], count))
            _, misfits, defects = linear.chain.solve(
                misfits * (linear.problem.weights > 0)[:, :, None],
                defects * (linear.problem.slack * ~data.first[:, None])[:, :, None],
            )
            pull = np.tensordot(linear.misfits[:, :, 1:], misfits, ([0, 1], [0, 1]))
            pull += np.tensordot(linear.defects[:, :, 1:], defects, ([0, 1], [0, 1]))
            step = self.root @ (self.root.T @ pull)
            shares = self._by_column(
                misfits - linear.misfits[:, :, 1:] @ step, defects - linear.defects[:, :, 1:] @ step
            )
        return np.maximum(self.freedom * shares / shares.sum(), 0.3)

    @cached_property
    def noise(self) -> np.ndarray:
        """Each column's σ."""
        point, seen = self.linear.point, self.linear.point.data.seen.sum(axis=0)
        squares = self._by_column(self.linear.misfits[:, :, :1], self.linear.defects[:, :, :1])
        squares *= point.sigma**2
        floor = NOISE_FLOOR * point.column_scales
        if point.noise == "shared":
            return np.full(len(seen), max(np.sqrt(squares.sum() / self.freedom), floor.max()))
        sigma = np.sqrt(squares / self._column_freedom())
        # A column with few values could be fitted exactly, and would then outweigh all others.
        scarce = seen < 1.5 * (seen.sum() - self.freedom) / np.sqrt(len(seen))
        typical = np.mean(sigma / point.column_scales) * point.column_scales
        return np.maximum(sigma, np.maximum(floor, 0.1 * typical * scarce))

    def regression(self, prices: np.ndarray, rows_to_one: float) -> Regression:
        """The problem as a linear regression on the free parameters."""
        point = self.linear.point
        factor = triangle(np.roll(self.linear.matrix, -1, axis=1))
        design = factor[:, :-1]
        target = design @ point.model.theta[point.free] - factor[:, -1]
        count = self.observations
        return Regression(design, target, prices, count / rows_to_one, count * self._least_size)

    @property
    def _least_size(self) -> float:
        """The smallest multiple of the present variances that the floor allows."""
        point = self.linear.point
        return float(np.max(NOISE_FLOOR * point.column_scales / point.sigma) ** 2)

    def deviance(self, with_parameters: bool = False) -> float:
        """−2 log likelihood with the nodes, and perhaps the parameters, integrated out.

        The overall size of the noise takes its best value above the floor.
        """
        linear, point = self.linear, self.linear.point
        local = linear.quadratic()
        cost, volume = local.reduced, linear.chain.log_determinant
        if with_parameters:
            volume += self._decomposition[1]
        count = self.observations
        size = max(cost / count, self._least_size)
        # The determinant holds each run's start in units of the noise; its prior is its scale.
        volume += 2 * len(point.data.runs) * np.log(point.scales / point.state_noise).sum()
        volume += 2 * np.log(linear.problem.sigma / point.column_scales)[point.data.seen].sum()
        return float(cost / size + count * np.log(size) + volume)
