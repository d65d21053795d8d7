"""Sums of library terms, in a form that compiles once for every choice of terms."""

import math
from dataclasses import dataclass, field, fields
from functools import reduce
from typing import ClassVar, Self

import numpy as np

from nullcline.language.evaluation import evaluate
from nullcline.language.tree import Expression, Name, Number, apply
from nullcline.models.arrays import materialized, namespace
from nullcline.models.base import Model
from nullcline.models.schema import STATIC
from nullcline.shapes import Array, Float, Inputs, Int, Scalar, State, Theta, ThetaIndices

FUNCTIONS = ("1", "2", "3", "4", "5", "sin", "cos", "log", "decay", "inverse", "sqrt", "drag")
# The most factors in any term that is offered.
_FACTORS = 3
# Slots come in powers of two and then in multiples of the larger, so that few sizes are compiled.
_LEAST_SLOTS, _SLOT_BLOCK = 32, 128


@dataclass(frozen=True, order=True)
class Term:
    """A product of functions of the variables, perhaps over a saturating denominator.

    Each factor is a variable's index and one of `FUNCTIONS`, where a digit is a power,
    `decay` is exp(−x) and `drag` is x·|x|.
    `saturation` is a variable x and a power p: the term is divided by K^p + x^p, with K fitted.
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
            result = apply("/", result, apply("+", constant, _power(variables[index], power)))
        return result


def _power(x: Expression, power: int) -> Expression:
    return x if power == 1 else apply("^", x, Number(float(power)))


# A term in the equation of one state.
Slot = tuple[int, Term]


@dataclass(frozen=True, eq=False)
class Library(Model):
    """The model that the sparse search works on; what it finds becomes `Equations`.

    `theta` is log K for each variable and each of the powers 1 and 2, then a coefficient for
    each slot. Which terms fill the slots is data, and unused slots have no effect.
    """

    kind: ClassVar[str] = "library"
    symbolic: ClassVar[bool] = True

    factor_of_slot: Int[Array, "factors slots"]
    saturation_of_slot: Float[Array, "saturations slots"]
    # Puts each slot in its equation, scaled so that coefficients are near 1.
    placing: Float[Array, "states slots"]

    @classmethod
    def of(
        cls, like: Model, slots: list[Slot], units: Float[np.ndarray, " slots"], theta: Theta
    ) -> Self:
        """These terms, in the states and inputs of `like`, with coefficients in `units`."""
        variables = len(like.states) + len(like.inputs)
        count = max(_LEAST_SLOTS, 1 << (len(slots) - 1).bit_length())
        if count > _SLOT_BLOCK:
            count = math.ceil(len(slots) / _SLOT_BLOCK) * _SLOT_BLOCK
        factors = np.zeros((_FACTORS, count), dtype=np.int32)
        saturations = np.zeros((2 * variables, count))
        placing = np.zeros((len(like.states), count))
        for at, (state, term) in enumerate(slots):
            placing[state, at] = units[at]
            for position, (index, function) in enumerate(term.factors):
                factors[position, at] = 1 + FUNCTIONS.index(function) * variables + index
            if term.saturation:
                saturations[saturation_index(term.saturation, variables), at] = 1
        theta = np.r_[theta, np.zeros(count - len(slots))]
        return cls(theta, like.states, like.outputs, like.inputs, factors, saturations, placing)

    @property
    def prior_groups(self) -> ThetaIndices:
        """The coefficients of each equation share a prior."""
        used = self.placing.any(axis=0)
        equations = np.where(used, np.abs(self.placing).argmax(axis=0), -1)
        return np.r_[np.full(len(self.theta) - len(used), -1), equations]

    def terms(self, x: State, u: Inputs) -> Float[Array, " slots"]:
        """The value of the term in each slot."""
        xp = namespace(self.theta, x, u)
        v = xp.concatenate([x, u])
        # Every function is evaluated, used or not, so none may overflow or be undefined.
        nonzero = xp.where(xp.abs(v) < 1e-100, 1e-100, v)
        powers = [v, v**2, v**3, v**4, v**5]
        others = [xp.sin(v), xp.cos(v), xp.log(xp.abs(nonzero)), xp.exp(xp.minimum(-v, 50))]
        others += [1 / nonzero, xp.abs(v) / xp.sqrt(xp.abs(nonzero)), v * xp.abs(v)]
        # Otherwise XLA would compute every function again for each slot.
        table = materialized(xp.concatenate([xp.ones(1), *powers, *others]))
        products = reduce(
            xp.multiply, [xp.take(table, row, mode="clip") for row in self.factor_of_slot]
        )
        half = xp.exp(self.theta[: 2 * len(v)])
        below = xp.concatenate([half[: len(v)] + xp.abs(v), half[len(v) :] ** 2 + v**2])
        plain = 1 - self.saturation_of_slot.sum(axis=0)
        return products * (plain + (1 / below) @ self.saturation_of_slot)

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        return self.placing @ (self.terms(x, u) * self.theta[2 * (len(x) + len(u)) :])


@dataclass(frozen=True, eq=False)
class FewTerms(Library):
    """The same field, evaluating only the `used` slots. It compiles anew for each choice of them,
    which pays where every row is costly."""

    used: tuple[tuple[int, Slot], ...] = field(metadata=STATIC)

    @classmethod
    def within(cls, library: Library, used: dict[int, Slot]) -> Self:
        """The library, cut down to these slots."""
        own = {each.name: getattr(library, each.name) for each in fields(Library)}
        return cls(**own, used=tuple(used.items()))

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        xp, variables = namespace(self.theta, x, u), [*x, *u]
        names: list[Expression] = [Name(str(index)) for index in range(len(variables))]
        values = {str(index): value for index, value in enumerate(variables)}
        rates = [xp.zeros(())] * len(x)
        for at, (state, term) in self.used:
            values["c"] = self.placing[state, at] * self.theta[2 * len(variables) + at]
            if term.saturation:
                log = self.theta[saturation_index(term.saturation, len(variables))]
                values["K"] = xp.exp(term.saturation[1] * log)
            rates[state] += evaluate(term.expression(Name("c"), names, Name("K")), values, xp)
        return xp.stack(rates)


def saturation_index(saturation: tuple[int, int], variables: int) -> int:
    """Where a denominator's log K lies in `Library.theta`."""
    index, power = saturation
    return (power - 1) * variables + index
