"""A learned field, with noise that drives each of its states."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nullcline.language.driving_noise import DW
from nullcline.language.printer import show
from nullcline.language.tree import Expression, Name, Number, apply
from nullcline.models.arrays import namespace
from nullcline.models.base import Dynamics, Model
from nullcline.models.network import Network
from nullcline.models.schema import Arrays, Header
from nullcline.shapes import Array, Float, Inputs, Matrix, Scalar, State, ThetaIndices

# The variance that a state gains in unit time is a sum over its own powers 0, 1 and 2.
POWERS = 3
ByPower = Float[Array, "states powers"]


@dataclass(frozen=True, eq=False)
class Noisy(Model):
    """`theta` is the field's, and then each state's share of each power, in `units`."""

    kind: ClassVar[str] = "noisy"
    dynamics: ClassVar[Dynamics] = "stochastic"

    field: Model
    units: ByPower

    @classmethod
    def of(cls, field: Model, units: ByPower, shares: ByPower) -> Self:
        """The field with noise whose variances are `shares·units`."""
        theta = np.r_[field.theta, shares.ravel()]
        return cls(theta, field.states, field.outputs, field.inputs, field, units)

    @property
    def drift(self) -> Model:
        """The field, at its present values."""
        return self.field.replace(theta=self.theta[: -self.units.size])

    @property
    def shares(self) -> ByPower:
        """The variance for each power of each state, in `units`."""
        return self.theta[-self.units.size :].reshape(self.units.shape)

    @property
    def has_network(self) -> bool:
        return self.field.has_network

    @property
    def symbolic(self) -> bool:
        return self.field.symbolic

    @property
    def sees_time(self) -> bool:
        return self.field.sees_time

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        return self.drift.rates(t, x, u)

    def process_covariance(self, t: Scalar, x: State, u: Inputs) -> Matrix:
        xp = namespace(self.theta, x)
        powers = xp.column_stack([xp.ones_like(x), xp.maximum(x, 0), x**2])
        return xp.diag(xp.sum(self.shares * self.units * powers, axis=1))

    def diffusion(self, t: Scalar, x: State, u: Inputs) -> Float[Array, "states sources"]:
        variances = self.process_covariance(t, x, u)
        xp = namespace(variances)
        return xp.where(variances > 0, xp.sqrt(xp.where(variances > 0, variances, 1)), 0)

    @property
    def prior_groups(self) -> ThetaIndices:
        return np.r_[self.field.prior_groups, np.full(self.units.size, -1)]

    def _bounded(self) -> dict[int, tuple[float, float]]:
        return dict.fromkeys(range(len(self.field.theta), len(self.theta)), (0.0, np.inf))

    def text(self, digits: int = 12) -> str:
        lines = []
        drifts = self.field.text().splitlines()
        rows = zip(drifts, self.states, self.shares * self.units, strict=True)
        for line, state, variances in rows:
            values = {
                power: Number(float(f"{value:.{digits}g}"))
                for power, value in noise_coefficients(variances).items()
            }
            lines.append(f"{line} + {show(noise_term(Name(state), values))}" if values else line)
        return "\n".join(lines)

    def describe(self) -> tuple[Header, Arrays]:
        header, arrays = self.drift.describe()
        return header, arrays | {"units": self.units, "shares": self.shares}

    @classmethod
    def restore(cls, header: Header, arrays: Arrays, **given: Any) -> Self:
        return cls.of(Network.restore(header, arrays), arrays["units"], arrays["shares"])


def noise_coefficients(variances: Float[np.ndarray, " powers"]) -> dict[int, float]:
    """By power, those that are not zero. A lone one is given as a standard deviation."""
    used = {power: float(value) for power, value in enumerate(variances) if value > 0}
    return {power: value ** (0.5 if len(used) == 1 else 1) for power, value in used.items()}


def noise_term(state: Name, coefficients: dict[int, Any]) -> Expression:
    """s*dW, s*sqrt(x)*dW or s*x*dW; or the square root of a sum of powers, times dW."""

    def times(coefficient: Expression, factor: Expression | None) -> Expression:
        return apply("*", coefficient, factor) if factor else coefficient

    if len(coefficients) == 1:
        ((power, coefficient),) = coefficients.items()
        return apply("*", times(coefficient, (None, apply("sqrt", state), state)[power]), DW)
    factors = None, apply("max", state, Number(0.0)), apply("^", state, Number(2.0))
    total, *others = (times(each, factors[power]) for power, each in coefficients.items())
    for other in others:
        total = apply("+", total, other)
    return apply("*", apply("sqrt", total), DW)
