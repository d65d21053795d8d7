"""Sums of library terms."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from nullcline.language.tree import Expression, Number, apply
from nullcline.models.arrays import namespace
from nullcline.models.base import Model
from nullcline.models.schema import STATIC
from nullcline.shapes import (
    Array,
    Float,
    InputRows,
    Inputs,
    PointStates,
    Scalar,
    State,
    Theta,
    ThetaIndices,
)

# In place of a denominator's power: it is max(K, |x|), under which x is clipped at ±K.
HARD = 0


@dataclass(frozen=True, order=True)
class Term:
    """A product of functions of the variables, perhaps over a saturating denominator.

    Each factor is a variable's index and a function: a digit for a power, `sin`, `cos`, `log`,
    `sqrt`, `abs`, `tanh`, `inverse`, `decay` for exp(−x), or `drag` for x·|x|.
    `saturation` is a variable x and a power p: the term is divided by K^p + x^p, with K fitted;
    if p is `HARD`, by max(K, |x|).
    """

    factors: tuple[tuple[int, str], ...] = ()
    saturation: tuple[int, int] | None = None

    @property
    def is_monomial(self) -> bool:
        """Whether it is a product of powers alone."""
        return self.saturation is None and all(function.isdigit() for _, function in self.factors)

    def expression(
        self, coefficient: Expression, variables: list[Expression], constant: Expression
    ) -> Expression:
        """The term times its coefficient; `constant` stands for K^p."""
        result = coefficient
        for index, function in sorted(self.factors, key=lambda factor: factor[1] == "inverse"):
            x = variables[index]
            if function == "inverse":
                result = apply("/", result, x)
            elif function == "decay":
                result = apply("*", result, apply("exp", apply("neg", x)))
            elif function == "drag":
                result = apply("*", apply("*", result, x), apply("abs", x))
            elif function.isdigit():
                result = apply("*", result, _power(x, int(function)))
            else:
                result = apply("*", result, apply(function, x))
        if self.saturation:
            index, power = self.saturation
            x = variables[index]
            if power == HARD:
                return apply("/", result, apply("max", constant, apply("abs", x)))
            result = apply("/", result, apply("+", constant, _power(x, power)))
        return result


def _power(x: Expression, power: int) -> Expression:
    return x if power == 1 else apply("^", x, Number(float(power)))


# A term in the equation of one state.
Slot = tuple[int, Term]


@dataclass(frozen=True, eq=False)
class Library(Model):
    """The model that the sparse search works on; what it finds becomes `Equations`.

    `theta` is log K for each variable and each of the powers 1 and 2, then a coefficient for
    each slot.
    """

    kind: ClassVar[str] = "library"
    symbolic: ClassVar[bool] = True

    slots: tuple[Slot, ...] = field(metadata=STATIC)
    # They make the coefficients about 1.
    units: Float[np.ndarray, " slots"]

    @classmethod
    def of(
        cls, like: Model, slots: list[Slot], units: Float[np.ndarray, " slots"], theta: Theta
    ) -> Self:
        """These terms, in the states and inputs of `like`, with coefficients in `units`."""
        return cls(theta, like.states, like.outputs, like.inputs, tuple(slots), units)

    @property
    def prior_groups(self) -> ThetaIndices:
        """The coefficients of each equation share a prior."""
        constants = len(self.theta) - len(self.slots)
        return np.array([-1] * constants + [state for state, _ in self.slots], dtype=int)

    def terms(self, x: PointStates, u: InputRows) -> Float[np.ndarray, "points slots"]:
        """The value of the term in each slot."""
        value = self._term_values([*x.T, *u.T])
        return np.column_stack([np.broadcast_to(value(term), len(x)) for _, term in self.slots])

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        value, rates = self._term_values([*x, *u]), [0.0] * len(x)
        coefficients = self.theta[len(self.theta) - len(self.slots) :]
        for (state, term), unit, coefficient in zip(
            self.slots, self.units.tolist(), coefficients, strict=True
        ):
            rates[state] += unit * coefficient * value(term)
        return namespace(self.theta, x).array(rates, dtype=float)

    def _term_values(self, variables: list[Array]) -> Callable[[Term], Array]:
        """What gives a term's value there. Terms and their factors are computed once."""
        xp = namespace(self.theta, *variables)

        @cache
        def factor(index: int, function: str) -> Array:
            v = variables[index]
            return v ** int(function) if function.isdigit() else _FUNCTIONS[function](xp, v)

        @cache
        def value(term: Term) -> Array:
            found = math.prod(factor(*each) for each in term.factors)
            if not term.saturation:
                return found
            half = xp.exp(self.theta[saturation_index(term.saturation, len(variables))])
            index, power = term.saturation
            if power == HARD:
                return found / xp.maximum(half, abs(variables[index]))
            return found / (half**power + abs(variables[index]) ** power)

        return value


def _nonzero(xp: Any, v: Array) -> Array:
    return xp.where(abs(v) < 1e-100, 1e-100, v)


# A trial may carry a state past zero or far away, where none may overflow or be undefined.
_FUNCTIONS: dict[str, Callable[[Any, Array], Array]] = {
    "sin": lambda xp, v: xp.sin(v),
    "cos": lambda xp, v: xp.cos(v),
    "abs": lambda xp, v: abs(v),
    "tanh": lambda xp, v: xp.tanh(v),
    "log": lambda xp, v: xp.log(abs(_nonzero(xp, v))),
    "decay": lambda xp, v: xp.exp(xp.minimum(-v, 50)),
    "inverse": lambda xp, v: 1 / _nonzero(xp, v),
    "sqrt": lambda xp, v: abs(v) / xp.sqrt(abs(_nonzero(xp, v))),
    "drag": lambda xp, v: v * abs(v),
}


def saturation_index(saturation: tuple[int, int], variables: int) -> int:
    """Where a denominator's log K lies in `Library.theta`.

    A hard one, which is for a variable that changes sign, takes the place of the first power's,
    which is for an amount.
    """
    index, power = saturation
    return max(power - 1, 0) * variables + index
