"""A linear system with dead times: its gain, poles and zeros, and its responses."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import scipy

from nullcline.shapes import Complex, Float, Int, StateMatrix

Roots: TypeAlias = Complex[np.ndarray, " roots"]
Matrices: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

# As a share of the terms that make it up, or of the fastest pole: what rounding leaves of a zero.
_ROUNDING = 1e-10
# A pole and a zero this close, as a share of their size, belong to a mode that the pair lacks.
_CANCELS = 1e-7


@dataclass(frozen=True, eq=False)
class LinearSystem:
    """x' = Ax + Bv and y = Cx + Dv, where each entry of v is an input, some time before."""

    a: StateMatrix
    b: Float[np.ndarray, "states paths"]
    c: Float[np.ndarray, "outputs states"]
    d: Float[np.ndarray, "outputs paths"]
    # For each entry of v: the place of its input, and its dead time.
    sources: Int[np.ndarray, " paths"]
    delays: Float[np.ndarray, " paths"]

    @cached_property
    def poles(self) -> Roots:
        """The eigenvalues of A, the least stable first."""
        found = np.linalg.eigvals(self.a) + 0j
        return _tidied(found, np.abs(found).max())

    def paths(self, output: int, source: int) -> list[int]:
        """The entries of v by which that input reaches that output."""
        own = np.flatnonzero(self.sources == source).tolist()
        return [path for path in own if self._leading_term(output, [path])[0]]

    def zeros(self, output: int, source: int) -> Roots:
        """Those that cancel no pole. Through several dead times there are endlessly many, and none
        is given."""
        paths = self.paths(output, source)
        if len({*self.delays[paths]}) != 1:
            return np.zeros(0, complex)
        poles, kept = list(self.poles), []
        for zero in self._all_zeros(output, paths):
            gaps = np.abs(np.array(poles) - zero)
            if gaps.min() <= _CANCELS * abs(zero):
                poles.pop(int(gaps.argmin()))
            else:
                kept.append(zero)
        return np.array(kept, complex)

    def low_frequency_gain(self, output: int, source: int) -> tuple[float, int]:
        """K and n, where the transfer function tends to K/sⁿ as s falls to zero."""
        paths = self.paths(output, source)
        if not (leading := self._leading_term(output, paths)[0]):
            return 0.0, 0
        zeros, poles = self._all_zeros(output, paths), self.poles
        gain = leading * np.prod(-zeros[zeros != 0]) / np.prod(-poles[poles != 0])
        return float(gain.real), int(np.sum(poles == 0) - np.sum(zeros == 0))

    def frequency_response(
        self, output: int, source: int, frequencies: Float[np.ndarray, " frequencies"]
    ) -> Complex[np.ndarray, " frequencies"]:
        """At these angular frequencies."""
        paths, s = self.sources == source, 1j * frequencies[:, None]
        states = np.linalg.solve(s[:, :, None] * np.eye(len(self.a)) - self.a, self.b[:, paths])
        rational = self.c[output] @ states + self.d[output, paths]
        return np.sum(rational * np.exp(-s * self.delays[paths]), axis=1)

    def step_response(
        self, output: int, source: int, spacing: float, count: int
    ) -> Float[np.ndarray, " count"]:
        """At even times from zero, when the input rises by one."""
        found, size = np.zeros(count), len(self.a)
        for path in np.flatnonzero(self.sources == source):
            # The input is one more state, which stays at 1.
            rates = np.zeros((size + 1, size + 1))
            rates[:size] = np.column_stack([self.a, self.b[:, path]])
            first = max(math.ceil(self.delays[path] / spacing), 0)
            states = scipy.linalg.expm(rates * (first * spacing - self.delays[path]))[:, -1:]
            advance = scipy.linalg.expm(rates * spacing)
            while states.shape[1] < count:
                states, advance = np.hstack([states, advance @ states]), advance @ advance
            observed = np.r_[self.c[output], self.d[output, path]] @ states
            found[first:] += observed[: max(count - first, 0)]
        return found

    def with_pade(self, inputs: int, order: int) -> Matrices:
        """A, B, C and D from the inputs themselves. Each dead time adds `order` states."""
        is_used = self.b.any(axis=0) | self.d.any(axis=0)
        parts = [_pade(delay, order) for delay in np.where(is_used, self.delays, 0)]
        if not parts:
            return self.a, self.b, self.c, self.d
        a, b, c, d = (scipy.linalg.block_diag(*each) for each in zip(*parts, strict=True))
        chosen = np.eye(inputs)[self.sources]
        return (
            np.block([[self.a, self.b @ c], [np.zeros((len(a), len(self.a))), a]]),
            np.vstack([self.b @ d, b]) @ chosen,
            np.hstack([self.c, self.d @ c]),
            self.d @ d @ chosen,
        )

    def _leading_term(self, output: int, paths: list[int]) -> tuple[float, int]:
        """The first Markov parameter that is not zero, and the relative degree."""
        if direct := self.d[output, paths].sum():
            return float(direct), 0
        row, column = self.c[output], self.b[:, paths].sum(axis=1)
        sizes = np.abs(self.b[:, paths]).sum(axis=1)
        for degree in range(1, len(self.a) + 1):
            if abs(row @ column) > _ROUNDING * (np.abs(row) @ sizes):
                return float(row @ column), degree
            column, sizes = self.a @ column, np.abs(self.a) @ sizes
        return 0.0, len(self.a)

    def _all_zeros(self, output: int, paths: list[int]) -> Roots:
        """The finite eigenvalues of Rosenbrock's system matrix."""
        size, fastest = len(self.a), np.abs(self.poles).max()
        if not (count := size - self._leading_term(output, paths)[1]):
            return np.zeros(0, complex)
        column = np.r_[self.b[:, paths].sum(axis=1), self.d[output, paths].sum()]
        system = np.column_stack([np.vstack([self.a, self.c[output]]), column])
        # The units of the input, the output and the states change no zero, but do its rounding.
        system = scipy.linalg.matrix_balance(system, permute=False)[0]
        for edge in (system[-1], system[:, -1]):
            edge *= (fastest or 1.0) / (np.abs(edge).max() or 1.0)
        found = scipy.linalg.eigvals(system, np.diag([1.0] * size + [0.0]))
        return _tidied(found[np.argsort(np.abs(found))[:count]], fastest)


def _tidied(roots: Roots, fastest: float) -> Roots:
    faint = _ROUNDING * fastest
    real, imaginary = (np.where(np.abs(part) > faint, part, 0) for part in (roots.real, roots.imag))
    return np.sort(real + 1j * imaginary)[::-1]


def _pade(delay: float, order: int) -> Matrices:
    """Padé's approximant of a dead time."""
    if not (delay > 0 and order):
        return np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.ones((1, 1))
    powers = np.arange(order, -1, -1)
    # In a unit of time in which the poles are near 1, so that the coefficients are alike.
    below = np.array(
        [math.comb(order, k) / math.perm(2 * order, k) * order**k for k in powers.tolist()]
    )
    a, b, c, d = scipy.signal.tf2ss(below * (-1.0) ** powers, below)
    return a * order / delay, b * order / delay, c, d
