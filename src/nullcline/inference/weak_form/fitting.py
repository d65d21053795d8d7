"""The coefficients of given terms, with each mode weighed by itself."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nullcline.inference.optimize.subsets import triangle
from nullcline.inference.weak_form.columns import WeakForm
from nullcline.inference.weak_form.terms import FieldTerm
from nullcline.shapes import Complex, Float

# Of the rate under a mode: errors that a solver or a finite difference may well have made.
SYSTEMATIC = (0.0, 1e-4, 3e-4, 1e-3, 3e-3)
# Of a term's square under the modes: the share that must be signal, for it to have a coefficient.
_LEAST_SIGNAL = 0.2
# The weights change little after so many fits.
_REWEIGHTINGS = 2
# A misfit that noise alone seldom passes.
_NOISE_ALONE = 1.3


@dataclass(frozen=True, eq=False)
class WeakFit:
    """target = Σ coefficients·terms, by weighted least squares."""

    form: WeakForm
    target: FieldTerm
    terms: tuple[FieldTerm, ...]
    coefficients: Float[np.ndarray, " terms"]
    # Of each mode's residual; and the share of the target that they allow for besides the noise.
    variances: Float[np.ndarray, " modes"]
    systematic: float
    # Of the normal equations.
    inverse: Float[np.ndarray, "terms terms"]

    @classmethod
    def of(
        cls,
        form: WeakForm,
        target: FieldTerm,
        terms: tuple[FieldTerm, ...],
        variances: Float[np.ndarray, " modes"],
        systematic: float = SYSTEMATIC[-1],
    ) -> Self | None:
        """From those `variances` on. None if some term is little but noise."""
        columns, noise = form.columns((*terms, target)), form.covariances((*terms, target))
        allowed = systematic**2 * np.abs(columns[:, -1]) ** 2
        coefficients, inverse = np.zeros(0), np.zeros((0, 0))
        for _ in range(_REWEIGHTINGS if terms else 1):
            if terms:
                expected = form.measured_share * noise @ (1 / variances)
                if (solved := _solved(weighted(columns, variances), expected)) is None:
                    return None
                coefficients, inverse = solved
            signed = np.r_[coefficients, -1]
            variances = np.abs(signed @ np.tensordot(signed, noise, 1)) + allowed
        return cls(form, target, terms, coefficients, variances, systematic, inverse)

    @cached_property
    def misfit(self) -> float:
        """The mean square of the residuals over their variances, which is 1 for noise alone."""
        residuals = self.form.columns((*self.terms, self.target)) @ np.r_[self.coefficients, -1]
        return float(np.mean(np.abs(residuals) ** 2 / self.variances))

    @property
    def signal(self) -> float:
        """The target's mean square beyond the noise, over the variances."""
        squares = np.abs(self.form.columns([self.target])[:, 0]) ** 2
        return max(float(np.mean(squares / self.variances)) - 1, 1e-300)

    @property
    def unexplained(self) -> float:
        """The residuals beyond the noise, as a share of the target."""
        return float(np.sqrt(max(self.misfit - 1, 0) / self.signal))

    @classmethod
    def afresh(cls, form: WeakForm, target: FieldTerm, terms: tuple[FieldTerm, ...]) -> Self:
        """With no weights to begin from. It has no terms if these cannot be given coefficients."""
        alone = cls.of(form, target, (), np.ones(len(form.modes)))
        assert alone is not None
        return cls.of(form, target, terms, alone.even_variances) or alone

    @property
    def even_variances(self) -> Float[np.ndarray, " modes"]:
        """With no mode much less noisy than a typical one, for weights that suit any equation."""
        return self.variances + np.median(self.variances)

    def sharpened(self) -> Self:
        """With no more allowance for systematic errors than its residuals ask for."""
        for systematic in SYSTEMATIC[:-1]:
            found = self.of(self.form, self.target, self.terms, self.variances, systematic)
            if found and found.misfit < _NOISE_ALONE:
                return found
        return self


def weighted(
    columns: Complex[np.ndarray, "modes terms"], variances: Float[np.ndarray, " modes"]
) -> Float[np.ndarray, "terms terms"]:
    """The weighted least-squares problem, in as few real rows as columns."""
    scaled, count = columns / np.sqrt(variances)[:, None], columns.shape[1]
    return triangle(np.vstack([scaled.real, scaled.imag, np.zeros((count, count))]))


def _solved(factor: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The normal equations less the noise's `expected` part, which would shrink the coefficients:
    their solution, and their inverse."""
    if not np.abs(np.diag(factor)[:-1]).min() > 0:
        return None
    identity = np.eye(len(factor) - 1)
    back = np.linalg.inv(factor[:-1, :-1])
    signal = np.nan_to_num(identity - back.T @ expected[:-1, :-1] @ back)
    if not np.linalg.eigvalsh(signal)[0] > _LEAST_SIGNAL:
        return None
    left = back @ np.linalg.inv(signal)
    return left @ (factor[:-1, -1] - back.T @ expected[:-1, -1]), left @ back.T
