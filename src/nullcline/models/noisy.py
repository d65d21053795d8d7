"""A learned field, with noise that drives each of its states."""

from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.language.driving_noise import KICK
from nullcline.language.printer import show
from nullcline.language.tree import Expression, Name, Number, apply
from nullcline.models.base import Dynamics, Model
from nullcline.models.network import Network

# The variance that a state gains in unit time is a sum over its own powers 0, 1 and 2.
POWERS = 3


class Noisy(Model):
    """`theta` is the field's, and then each state's share of each power, in `units`."""

    kind: ClassVar[str] = "noisy"

    field: Model
    units: Any

    @classmethod
    def of(cls, field: Model, units: np.ndarray, shares: np.ndarray) -> Self:
        theta = np.r_[field.theta, shares.ravel()]
        return cls(theta, field.states, field.outputs, field.inputs, field, units)

    @property
    def drift(self) -> Model:
        return self.field.replace(theta=self.theta[: -self.units.size])

    @property
    def shares(self) -> Any:
        return self.theta[-self.units.size :].reshape(self.units.shape)

    @property
    def dynamics(self) -> Dynamics:
        return "stochastic"

    @property
    def has_network(self) -> bool:
        return self.field.has_network

    @property
    def symbolic(self) -> bool:
        return self.field.symbolic

    @property
    def sees_time(self) -> bool:
        return self.field.sees_time

    def rates(self, t: Array, x: Array, u: Array) -> Array:
        return self.drift.rates(t, x, u)

    def process_covariance(self, t: Array, x: Array, u: Array) -> Array:
        powers = jnp.column_stack([jnp.ones_like(x), jnp.maximum(x, 0), x**2])
        return jnp.diag(jnp.sum(self.shares * self.units * powers, axis=1))

    def diffusion(self, t: Array, x: Array, u: Array) -> Array:
        variances = self.process_covariance(t, x, u)
        return jnp.where(variances > 0, jnp.sqrt(jnp.where(variances > 0, variances, 1)), 0)

    @property
    def prior_groups(self) -> np.ndarray:
        return np.r_[self.field.prior_groups, np.full(self.units.size, -1)]

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = super().bounds
        low[-self.units.size :] = 0.0
        return low, high

    def text(self, digits: int = 12) -> str:
        lines = []
        rows = zip(
            self.field.text().splitlines(), self.states, self.shares * self.units, strict=True
        )
        for line, state, variances in rows:
            values = {
                power: Number(float(f"{value:.{digits}g}"))
                for power, value in noise_coefficients(variances).items()
            }
            lines.append(f"{line} + {show(noise_term(Name(state), values))}" if values else line)
        return "\n".join(lines)

    def describe(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        description, arrays = self.drift.describe()
        return description, arrays | {"units": self.units, "shares": self.shares}

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls.of(Network.restore(description, arrays), arrays["units"], arrays["shares"])


def noise_coefficients(variances: np.ndarray) -> dict[int, float]:
    """By power. A lone one stands outside the root, and so is a standard deviation."""
    used = {power: float(value) for power, value in enumerate(variances) if value > 0}
    return {power: value ** (0.5 if len(used) == 1 else 1) for power, value in used.items()}


def noise_term(state: Name, coefficients: dict[int, Any]) -> Expression:
    """s*dW, s*sqrt(x)*dW or s*x*dW; or the root of a sum of powers, times dW."""

    def times(coefficient: Expression, factor: Expression | None) -> Expression:
        return apply("*", coefficient, factor) if factor else coefficient

    if len(coefficients) == 1:
        ((power, coefficient),) = coefficients.items()
        return apply("*", times(coefficient, (None, apply("sqrt", state), state)[power]), KICK)
    factors = None, apply("max", state, Number(0.0)), apply("^", state, Number(2.0))
    total, *others = (times(each, factors[power]) for power, each in coefficients.items())
    for other in others:
        total = apply("+", total, other)
    return apply("*", apply("sqrt", total), KICK)
