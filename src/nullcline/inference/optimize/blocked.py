"""The chain of `banded`, for many states. LAPACK's banded solver takes one column at a time, and
is then ten times slower than these matrix products."""

import numpy as np
from scipy import linalg

from nullcline.inference.optimize.banded import AtNodes, Chain, Links, Observation, Residuals
from nullcline.shapes import PerState, States

# From about here on, the sweep is the faster.
LEAST_STATES = 8


class BlockedChain:
    """An orthogonal sweep from node to node, as in a square-root information filter."""

    def __init__(
        self,
        observation: Observation,
        before: Links,
        after: Links,
        deviation: States,
        damping: PerState,
    ) -> None:
        (count, size), channels = deviation.shape, observation.shape[1]
        self._observation, self._deviation = observation, deviation
        self._links = np.concatenate([before, after], axis=2) / deviation[:, :, None]
        self._links[0, :, :size] = 0
        self._rotations = np.empty((count, 2 * size, 2 * size + channels))
        self._gains = np.empty((count, size, size))
        # The heavy rows come first, which keeps the factorisation accurate.
        rows, known = np.zeros((3 * size + channels, 2 * size)), np.eye(size)
        rows[-size:, size:] = np.diag(np.sqrt(damping))
        volume = np.log(deviation).sum()
        for at in range(count):
            rows[:size], rows[size : 2 * size, :size] = self._links[at], known
            rows[2 * size : -size, size:] = observation[at]
            rotation, triangle = linalg.qr(rows, mode="economic", check_finite=False)
            inverse, known = linalg.lapack.dtrtri(triangle[:size, :size])[0], triangle[size:, size:]
            self._rotations[at] = rotation[:-size].T
            self._rotations[at, :size] = inverse @ self._rotations[at, :size]
            self._gains[at] = inverse @ triangle[:size, size:]
            volume += np.log(np.abs(np.diag(triangle)[:size])).sum()
        self._last = linalg.lapack.dtrtri(known)[0]
        self.log_determinant = 2 * float(volume + np.log(np.abs(np.diag(known))).sum())

    def solve(self, residual: Residuals, defect: AtNodes) -> tuple[AtNodes, Residuals, AtNodes]:
        """As `Chain.solve`."""
        count, size, problems = defect.shape
        defect = defect / self._deviation[:, :, None]
        x, known = np.empty((count + 1, size, problems)), np.zeros((size, problems))
        for at in range(count):
            rotated = self._rotations[at] @ np.concatenate([defect[at], known, residual[at]])
            x[at], known = -rotated[:size], rotated[size:]
        x[count] = -self._last @ known
        for at in reversed(range(count)):
            x[at] -= self._gains[at] @ x[at + 1]
            defect[at] += self._links[at] @ x[at : at + 2].reshape(2 * size, problems)
        return x[1:], residual + self._observation @ x[1:], defect


def chain_for(states: int) -> type[Chain | BlockedChain]:
    """The faster solver for that many states."""
    return BlockedChain if states >= LEAST_STATES else Chain
