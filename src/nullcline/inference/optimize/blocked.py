"""The chain of `banded`, for many states. LAPACK's banded solver takes one column at a time, and
is then ten times slower than these matrix products."""

import numpy as np
from scipy import linalg

from nullcline.inference.optimize.banded import Chain

LEAST_STATES = 8


class BlockedChain:
    """An orthogonal sweep from node to node, as in a square-root information filter."""

    def __init__(
        self,
        sensor: np.ndarray,
        before: np.ndarray,
        after: np.ndarray,
        slack: np.ndarray,
        damping: np.ndarray,
    ) -> None:
        (count, size), channels = slack.shape, sensor.shape[1]
        self._sensor, self._slack = sensor, slack
        self._links = np.concatenate([before, after], axis=2) / slack[:, :, None]
        self._links[0, :, :size] = 0
        self._turns = np.empty((count, 2 * size, 2 * size + channels))
        self._gains = np.empty((count, size, size))
        # The heavy rows come first, which keeps the factorisation accurate.
        rows, known = np.zeros((3 * size + channels, 2 * size)), np.eye(size)
        rows[-size:, size:] = np.diag(np.sqrt(damping))
        volume = np.log(slack).sum()
        for at in range(count):
            rows[:size], rows[size : 2 * size, :size] = self._links[at], known
            rows[2 * size : -size, size:] = sensor[at]
            turn, triangle = linalg.qr(rows, mode="economic", check_finite=False)
            inverse, known = linalg.lapack.dtrtri(triangle[:size, :size])[0], triangle[size:, size:]
            self._turns[at] = turn[:-size].T
            self._turns[at, :size] = inverse @ self._turns[at, :size]
            self._gains[at] = inverse @ triangle[:size, size:]
            volume += np.log(np.abs(np.diag(triangle)[:size])).sum()
        self._last = linalg.lapack.dtrtri(known)[0]
        self.log_determinant = 2 * float(volume + np.log(np.abs(np.diag(known))).sum())

    def solve(
        self, reading: np.ndarray, defect: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count, size, problems = defect.shape
        defect = defect / self._slack[:, :, None]
        x, known = np.empty((count + 1, size, problems)), np.zeros((size, problems))
        for at in range(count):
            turned = self._turns[at] @ np.concatenate([defect[at], known, reading[at]])
            x[at], known = -turned[:size], turned[size:]
        x[count] = -self._last @ known
        for at in reversed(range(count)):
            x[at] -= self._gains[at] @ x[at + 1]
            defect[at] += self._links[at] @ x[at : at + 2].reshape(2 * size, problems)
        return x[1:], reading + self._sensor @ x[1:], defect


def chain_for(states: int) -> type[Chain | BlockedChain]:
    return BlockedChain if states >= LEAST_STATES else Chain
