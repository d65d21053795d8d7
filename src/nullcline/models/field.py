"""Fields over time and space, given by a network or a spline, with the equations that they obey."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from nullcline.language.evaluation import evaluate
from nullcline.language.field_parser import parse_field
from nullcline.language.field_system import FieldSystem, Orders, resolve_field
from nullcline.language.printer import show_fitted
from nullcline.language.tree import Apply, Expression, Name, Relation, Statement, only
from nullcline.models.arrays import namespace
from nullcline.models.base import Dynamics, Model
from nullcline.models.nets import WithNets
from nullcline.models.perceptron import Perceptron
from nullcline.models.schema import (
    STATIC,
    Arrays,
    Header,
    as_array,
    as_list,
    as_value,
    several,
)
from nullcline.models.splines import Spline
from nullcline.models.taylor import tanh_series
from nullcline.shapes import Array, Float, State


@dataclass(frozen=True, eq=False)
class Field(WithNets, Model):
    """`theta` begins with the coefficients. The states are the fields."""

    dynamics: ClassVar[Dynamics] = "field"
    symbolic: ClassVar[bool] = True

    # The middle and half the length of each side of the box; and the same of each field's range.
    middle: Float[Array, " sides"] = field(metadata=as_array("middle"))
    half: Float[Array, " sides"] = field(metadata=as_array("half"))
    centre: State = field(metadata=as_array("centre"))
    size: State = field(metadata=as_array("size"))
    system: FieldSystem = field(metadata=STATIC)
    measured: tuple[int, ...] = field(metadata=as_list("measured", int))
    periodic: tuple[bool, ...] = field(metadata=as_list("periodic", bool))

    @property
    def lists_values(self) -> bool:
        return True

    @property
    def measured_states(self) -> tuple[int | None, ...]:
        return self.measured

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return self.system.parameters

    @property
    def named_definitions(self) -> tuple[list[Name], dict[str, Expression]]:
        system = self.system
        sides = [side for each in only(Relation, system.statements) for side in each.sides]
        defined = [name for name in only(Name, sides) if name.label in system.definitions]
        return list(dict.fromkeys(defined)), system.definitions

    def _bounded(self) -> dict[int, tuple[float, float]]:
        return dict(enumerate(self.system.bounds[name] for name in self.system.parameters))

    @property
    def periods(self) -> Float[np.ndarray, " sides"]:
        """The length after which the fields repeat along each side; 0 where they do not."""
        return 2 * self.half * np.array(self.periodic)

    def values_of(self, expressions: Sequence[Expression], known: dict[str, Any]) -> list[Any]:
        """In NumPy, given the coordinates and the derivatives that they use, by label."""
        system = self.system
        values = known | dict(zip(system.parameters, self.theta, strict=False))
        needed = (
            set().union(*map(system.uses, expressions)) if len(system.definitions) > 1 else {"pi"}
        )
        for label in filter(needed.__contains__, system.definitions):
            values[label] = evaluate(system.definitions[label], values, np, self._net)
        return [evaluate(each, values, np, self._net) for each in expressions]

    def _net(self, call: Apply, arguments: list[Any]) -> Any:
        index = [each.at for each in self.system.nets].index(call.at)
        stacked = np.stack(np.broadcast_arrays(*arguments), axis=-1)
        return self.net_value(index, stacked.reshape(-1, len(arguments))).reshape(
            stacked.shape[:-1]
        )

    def text(self, digits: int = 12) -> str:
        stated = filter(self._is_kept, only(Relation, self.system.statements))
        return show_fitted(stated, self.parameter_names, self.theta, digits, not self.lists_values)

    def _is_kept(self, relation: Relation) -> bool:
        """Once a coefficient has a value, it can have no bound."""
        bounded = any(Name(name) in relation.sides for name in self.parameter_names)
        return relation.sign == "=" or not bounded

    def statements(self, digits: int = 12) -> Sequence[Statement]:
        return parse_field(self.text(digits))

    def describe(self) -> tuple[Header, Arrays]:
        header, arrays = super().describe()
        return header | {"system": [self.system.text, self.system.coordinates]}, arrays

    @classmethod
    def restore(cls, header: Header, arrays: Arrays, **given: Any) -> Self:
        text, coordinates = header["system"]
        columns = [header["states"][index] for index in several(int, header["measured"])]
        system = resolve_field(text, several(str, coordinates), columns)
        return super().restore(header, arrays, system=system, **given)


@dataclass(frozen=True, eq=False)
class FieldNetwork(Field):
    """The weights follow the coefficients. Along a periodic side the network sees a sine and a
    cosine, so all derivatives match exactly."""

    kind: ClassVar[str] = "field"
    has_network: ClassVar[bool] = True

    layers: tuple[int, ...] = field(metadata=as_list("layers", int))

    @property
    def net(self) -> Perceptron:
        """From the features of a point to the fields."""
        return Perceptron((len(self.periodic) + sum(self.periodic), *self.layers, len(self.states)))

    def derivatives(
        self,
        points: Float[Array, "points sides"],
        orders: tuple[Orders, ...],
        offsets: list[Float[Array, "orders points _"]] | None = None,
    ) -> tuple[Float[Array, "orders points fields"], list[Float[Array, "orders points _"]]]:
        """The fields' derivatives, in the user's units; and the input of each layer.

        `offsets` are added to each layer's output, so that a caller can differentiate by them.
        """
        series, seen = self._features(points, orders), []
        is_value = np.eye(len(orders), 1)[:, :, None]
        for index, layer in enumerate(self.net.layers(self.theta[len(self.parameter_names) :])):
            seen.append(tanh_series(orders, series) if index else series)
            series = seen[-1] @ layer[:, :-1].T + is_value * layer[:, -1]
            series += offsets[index] if offsets else 0
        factorials = np.array([math.prod(map(math.factorial, each)) for each in orders])
        units = factorials / (self.half ** np.array(orders)).prod(axis=1)
        return units[:, None, None] * self.size * series + is_value * self.centre, seen

    def _features(self, points: Array, orders: tuple[Orders, ...]) -> Array:
        scaled = (points - self.middle) / self.half
        xp = namespace(scaled)

        def coefficients(side: int, each: Orders) -> list[Array]:
            z, order = scaled[:, side], each[side]
            alone = float(order == sum(each))
            if not self.periodic[side]:
                return [alone * (z if order == 0 else xp.full_like(z, order == 1))]
            factor = alone * np.pi**order / math.factorial(order)
            return [factor * xp.sin(np.pi * (z + (order + shift) / 2)) for shift in (0, 1)]

        sides = range(len(self.periodic))
        return xp.array(
            [[row for side in sides for row in coefficients(side, each)] for each in orders]
        ).transpose(0, 2, 1)


@dataclass(frozen=True, eq=False)
class SplineField(Field):
    """The spline follows the data of a grid, or a solution of the equations."""

    kind: ClassVar[str] = "spline field"

    spline: Spline
    # Of the spline, for each field.
    error: State = field(metadata=as_array("error"))
    # The `periods` that the grid showed.
    lengths: Float[np.ndarray, " sides"] = field(metadata=as_array("periods"))
    # Whether the coefficients were named by the program, and so print as their values.
    inline: bool = field(metadata=as_value("inline", bool))
    net_scaling: tuple[Float[np.ndarray, "2 arguments+1"], ...] = ()

    @property
    def lists_values(self) -> bool:
        return not self.inline

    @property
    def periods(self) -> Float[np.ndarray, " sides"]:
        return self.lengths

    def describe(self) -> tuple[Header, Arrays]:
        header, arrays = super().describe()
        knots = {f"knots{side}": each for side, each in enumerate(self.spline.knots)}
        scaling = {f"net{index}": each for index, each in enumerate(self.net_scaling)}
        return header, arrays | knots | scaling | {"spline": self.spline.coefficients}

    @classmethod
    def restore(cls, header: Header, arrays: Arrays, **given: Any) -> Self:
        knots = tuple(arrays[f"knots{side}"] for side in range(len(arrays["middle"])))
        spline = Spline(knots, arrays["spline"])
        # SciPy refuses knots and coefficients that do not belong together.
        spline.at(arrays["middle"][None], (0,) * len(knots))
        found = super().restore(header, arrays, spline=spline, **given)
        return found.replace(net_scaling=tuple(arrays[f"net{i}"] for i in range(len(found.nets))))
