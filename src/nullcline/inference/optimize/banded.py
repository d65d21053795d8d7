"""Least squares over a chain of nodes, in time linear in its length."""

from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from nullcline.shapes import Float, PerState, States

Observation = Float[np.ndarray, "nodes channels states"]
Links = Float[np.ndarray, "nodes states states"]
Residuals = Float[np.ndarray, "nodes channels problems"]
AtNodes = Float[np.ndarray, "nodes states problems"]


class Chain:
    """Minimises over x the sum, over nodes k, of

        |residual[k] + observation[k] x[k]|² + damping·x[k]²
        + |(defect[k] + before[k] x[k-1] + after[k] x[k]) / deviation[k]|².

    The normal equations would hold 1/deviation² beside 1 and lose that many digits. The augmented
    system, with a multiplier for each defect, is banded too and stays accurate as deviation goes to
    zero and where nothing is measured.
    """

    def __init__(
        self,
        observation: Observation,
        before: Links,
        after: Links,
        deviation: States,
        damping: PerState,
    ) -> None:
        count, size = deviation.shape
        self._observation, self._deviation, self._width = observation, deviation, 2 * size - 1
        weight = observation.transpose(0, 2, 1) @ observation + np.diag(damping)
        entries = (-(deviation**2), weight, after, after, before[1:], before[1:])
        bands = np.zeros((2 * size * count, 3 * self._width + 1))
        bands.ravel()[_places(count, size)] = np.concatenate([part.ravel() for part in entries])
        self._factors, self._pivots, _ = lapack.dgbtrf(
            bands.T, self._width, self._width, overwrite_ab=True
        )

    @property
    def log_determinant(self) -> float:
        """Of the normal matrix, plus the sum of log deviation²."""
        return float(np.log(np.abs(self._factors[2 * self._width])).sum())

    def solve(self, residual: Residuals, defect: AtNodes) -> tuple[AtNodes, Residuals, AtNodes]:
        """For each problem: x, the residuals that are left, and the defects over `deviation`."""
        count, size, problems = defect.shape
        sides = np.zeros((problems, count, 2, size))
        sides[:, :, 0] = -defect.transpose(2, 0, 1)
        sides[:, :, 1] = -(self._observation.transpose(0, 2, 1) @ residual).transpose(2, 0, 1)
        solution, _ = lapack.dgbtrs(
            self._factors,
            self._width,
            self._width,
            sides.reshape(problems, -1).T,
            self._pivots,
            overwrite_b=True,
        )
        multipliers, x = solution.T.reshape(sides.shape).transpose(2, 1, 3, 0)
        left = self._observation @ np.ascontiguousarray(x)
        left += residual
        return x, left, multipliers * self._deviation[:, :, None]


@lru_cache(maxsize=4)
def _places(count: int, size: int) -> np.ndarray:
    """Where each block's entries lie in LAPACK's band storage, multipliers before each node."""
    width = 2 * size - 1
    multiplier = 2 * size * np.arange(count)[:, None] + np.arange(size)
    node = multiplier + size
    blocks = [
        (multiplier, multiplier),
        (node[:, :, None], node[:, None, :]),
        (multiplier[:, :, None], node[:, None, :]),
        (node[:, None, :], multiplier[:, :, None]),
        (multiplier[1:, :, None], node[:-1, None, :]),
        (node[:-1, None, :], multiplier[1:, :, None]),
    ]
    return np.concatenate([(3 * width * j + 2 * width + i).ravel() for i, j in blocks])
