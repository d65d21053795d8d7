"""Sums of library terms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from nullcline.language.evaluation import value_of
from nullcline.language.resolver import rebuild
from nullcline.language.switches import side_name
from nullcline.language.system import System
from nullcline.language.tree import Expression, Name, Number, apply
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
    `sqrt`, `abs`, `sign`, `tanh`, `inverse`, `decay` for exp(−x), or `drag` for x·|x|.
    `saturation` is a variable x and a power p: the term is divided by K^p + x^p, with K fitted;
    if p is `HARD`, by max(K, |x|).
    """

    factors: tuple[tuple[int, str], ...] = ()
    saturation: tuple[int, int] | None = None

    @property
    def is_monomial(self) -> bool:
        """Whether it is a product of powers alone."""
        return self.saturation is None and all(function.isdigit() for _, function in self.factors)

    @property
    def switch(self) -> int | None:
        """The variable of which it is the sign; None if it is any other term."""
        return self.factors[0][0] if self.factors and self.factors[0][1] == "sign" else None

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
    # The variables at whose change of sign a solver stops, and may stick. The sign of any other
    # must have no coefficient.
    switched: frozenset[int] = field(default=frozenset(), kw_only=True, metadata=STATIC)

    @classmethod
    def of(
        cls,
        like: Model,
        slots: list[Slot],
        units: Float[np.ndarray, " slots"],
        theta: Theta,
        switched: frozenset[int] = frozenset(),
    ) -> Self:
        """These terms, in the states and inputs of `like`, with coefficients in `units`."""
        return cls(
            theta, like.states, like.outputs, like.inputs, tuple(slots), units, switched=switched
        )

    @property
    def is_hybrid(self) -> bool:
        return bool(self.switched)

    @property
    def ode_system(self) -> System | None:
        """With switches: an outline of its equations, which tells the solver where they are."""
        if not self.switched:
            return None
        jumps = ((state, term.switch) for state, term in self.slots)
        own = tuple((state, at) for state, at in jumps if at in self.switched)
        return _outline(len(self.states), len(self.inputs), own)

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
        return namespace(self.theta, x).array(self._sums(x, u, frozenset())[0], dtype=float)

    def evaluate(
        self,
        expressions: Sequence[Expression],
        t: Scalar,
        x: State,
        u: Inputs,
        sides: Sequence[Scalar] = (),
        dose: Sequence[Scalar] = (),
    ) -> Float[Array, " expressions"]:
        """In the names of the outline, with the sides held."""
        system, xp = self.ode_system, namespace(self.theta, x)
        assert system is not None
        values = {f"v{at}": each for at, each in enumerate([*x, *u])}
        values |= {side_name(at).label: side for at, side in enumerate(sides)}
        if any(each.label not in values for each in expressions):
            sums, sizes = self._sums(x, u, self.switched)
            values |= {f"sum{at}": each for at, each in enumerate(sums)}
            values |= {f"size{at}": each for at, each in enumerate(sizes)}
        found = [value_of(each, system.switches.definitions, values) for each in expressions]
        return xp.array(found, dtype=float)

    def _sums(self, x: State, u: Inputs, held: frozenset[int]) -> tuple[list[Scalar], list[Scalar]]:
        """Each rate without the signs of the `held` variables; and the coefficients of those."""
        value, sums, sizes = self._term_values([*x, *u]), [0.0] * len(x), []
        coefficients = self.theta[len(self.theta) - len(self.slots) :]
        for (state, term), unit, coefficient in zip(
            self.slots, self.units.tolist(), coefficients, strict=True
        ):
            if held and term.switch in held:
                sizes.append(unit * coefficient)
            else:
                sums[state] += unit * coefficient * value(term)
        return sums, sizes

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


@lru_cache(maxsize=64)
def _outline(states: int, inputs: int, jumps: tuple[tuple[int, int], ...]) -> System:
    """Equations in which each of the `jumps`, a state and a variable, adds a sign to a sum."""
    rates = [f"v{state}' = sum{state}" for state in range(states)]
    for at, (state, variable) in enumerate(jumps):
        rates[state] += f" + size{at}*sign(v{variable})"
    names = [f"v{at}" for at in range(states + inputs)]
    return rebuild("; ".join(rates), {name: Name(name) for name in names[:states]}, names[states:])


def _nonzero(xp: Any, v: Array) -> Array:
    return xp.where(abs(v) < 1e-100, 1e-100, v)


# A trial may carry a state past zero or far away, where none may overflow or be undefined.
_FUNCTIONS: dict[str, Callable[[Any, Array], Array]] = {
    "sin": lambda xp, v: xp.sin(v),
    "cos": lambda xp, v: xp.cos(v),
    "abs": lambda xp, v: abs(v),
    "sign": lambda xp, v: xp.sign(v),
    "tanh": lambda xp, v: xp.tanh(v),
    "log": lambda xp, v: xp.log(abs(_nonzero(xp, v))),
    "decay": lambda xp, v: xp.exp(xp.minimum(-v, 50)),
    "inverse": lambda xp, v: 1 / _nonzero(xp, v),
    "sqrt": lambda xp, v: xp.where(v > 0, xp.sqrt(xp.where(v > 0, v, 1.0)), 0.0),
    "drag": lambda xp, v: v * abs(v),
}


def saturation_index(saturation: tuple[int, int], variables: int) -> int:
    """Where a denominator's log K lies in `Library.theta`.

    A hard one, which is for a variable that changes sign, takes the place of the first power's,
    which is for an amount.
    """
    index, power = saturation
    return max(power - 1, 0) * variables + index
