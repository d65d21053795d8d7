"""Fields over time and space, given by a network, with the equations that they obey."""

import math
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.backends.jax.taylor import tanh_series
from nullcline.language.field_system import FieldSystem, Orders, resolve_field
from nullcline.language.printer import show_statements
from nullcline.language.tree import Equation, Name, Relation, number
from nullcline.models.base import Dynamics, Model
from nullcline.models.perceptron import Perceptron


class FieldNetwork(Model):
    """`theta` is the coefficients, then the weights. The states are the fields."""

    kind: ClassVar[str] = "field"

    # The middle and half the length of each side of the box; and the same of each field's range.
    middle: Any
    half: Any
    centre: Any
    size: Any
    system: FieldSystem = eqx.field(static=True)
    measured: tuple[int, ...] = eqx.field(static=True)
    # Along a periodic side the network sees a sine and a cosine, so all derivatives match exactly.
    periodic: tuple[bool, ...] = eqx.field(static=True)
    layers: tuple[int, ...] = eqx.field(static=True)

    @property
    def dynamics(self) -> Dynamics:
        return "field"

    @property
    def has_network(self) -> bool:
        return True

    @property
    def symbolic(self) -> bool:
        return True

    @property
    def net(self) -> Perceptron:
        return Perceptron((len(self.periodic) + sum(self.periodic), *self.layers, len(self.states)))

    @property
    def measured_states(self) -> tuple[int | None, ...]:
        return self.measured

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return self.system.parameters

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = super().bounds
        for index, name in enumerate(self.parameter_names):
            low[index], high[index] = self.system.bounds[name]
        return low, high

    def derivatives(
        self, points: Array, orders: tuple[Orders, ...], nudges: list[Array] | None = None
    ) -> tuple[Array, list[Array]]:
        """By order, point and field, in the user's units; and the input of each layer.

        `nudges` are added to each layer's output, so that a caller can differentiate by them.
        """
        series, seen = self._features(points, orders), []
        at, is_value = len(self.parameter_names), np.eye(len(orders), 1)[:, :, None]
        for index, (rows, columns) in enumerate(self.net.shapes):
            layer = self.theta[at : at + rows * columns].reshape(rows, columns)
            seen.append(tanh_series(orders, series) if index else series)
            series = seen[-1] @ layer[:, :-1].T + is_value * layer[:, -1]
            series += nudges[index] if nudges else 0
            at += rows * columns
        factorials = np.array([math.prod(map(math.factorial, each)) for each in orders])
        units = factorials / jnp.prod(self.half ** np.array(orders), axis=1)
        return units[:, None, None] * self.size * series + is_value * self.centre, seen

    def _features(self, points: Array, orders: tuple[Orders, ...]) -> Array:
        scaled = (points - self.middle) / self.half

        def coefficients(side: int, each: Orders) -> list[Array]:
            z, order = scaled[:, side], each[side]
            alone = float(order == sum(each))
            if not self.periodic[side]:
                return [alone * (z if order == 0 else jnp.full_like(z, order == 1))]
            factor = alone * np.pi**order / math.factorial(order)
            return [factor * jnp.sin(np.pi * (z + (order + shift) / 2)) for shift in (0, 1)]

        sides = range(len(self.periodic))
        return jnp.array(
            [[row for side in sides for row in coefficients(side, each)] for each in orders]
        ).transpose(0, 2, 1)

    def text(self, digits: int = 12) -> str:
        stated = [s for s in self.system.statements if isinstance(s, Relation) and self._is_kept(s)]
        values = zip(self.parameter_names, self.theta, strict=False)
        return show_statements(
            [*stated, *(Equation(Name(n), number(float(f"{v:.{digits}g}"))) for n, v in values)]
        )

    def _is_kept(self, relation: Relation) -> bool:
        """Once a coefficient has a value, it can have no bound."""
        bounded = any(Name(name) in relation.sides for name in self.parameter_names)
        return relation.sign == "=" or not bounded

    def describe(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        description, arrays = super().describe()
        return description | {"system": [self.system.text, self.system.coordinates]}, arrays

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        text, coordinates = description["system"]
        measured = [description["states"][field] for field in description["measured"]]
        system = resolve_field(text, coordinates, measured)
        return super().restore(description | {"system": system}, arrays)
