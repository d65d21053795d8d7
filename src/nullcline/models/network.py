"""Models that are a network plus a linear term: a vector field, and a flow map."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np

from nullcline.language.printer import quote
from nullcline.models.arrays import namespace
from nullcline.models.base import Model
from nullcline.models.held import Held, HeldPerceptron
from nullcline.models.perceptron import Perceptron
from nullcline.models.schema import (
    STATIC,
    Arrays,
    Header,
    as_array,
    as_value,
    one,
    several,
)
from nullcline.models.subnetworks import Subnetworks
from nullcline.shapes import Array, Bool, Float, Inputs, Int, Scalar, State, ThetaIndices, ThetaMask


@dataclass(frozen=True, eq=False)
class ScaledNetwork(Model):
    """speed · (linear(z) + net(z)), where z is all that the network sees, scaled to ±1."""

    has_network: ClassVar[bool] = True

    centre: Float[Array, " seen"] = field(metadata=as_array("centre"))
    size: Float[Array, " seen"] = field(metadata=as_array("size"))
    speed: State = field(metadata=as_array("speed"))
    net: Perceptron | Subnetworks = field(metadata=STATIC)

    @property
    def linear(self) -> Perceptron:
        """The linear term, whose weights come first."""
        return Perceptron((self.net.sizes[0], self.net.sizes[-1]))

    def response(self, *seen: Float[Array, " _"]) -> State:
        """The output, given the pieces of what it sees, in the user's units."""
        z = (namespace(self.theta, *seen).concatenate(seen) - self.centre) / self.size
        split = len(self.linear)
        return self.speed * (self.linear(self.theta[:split], z) + self.net(self.theta[split:], z))

    @property
    def prior_groups(self) -> ThetaIndices:
        return np.r_[np.full(len(self.linear), -1), self.net.prior_groups]

    @property
    def rate_of_weight(self) -> ThetaIndices:
        """The state to whose rate alone each weight adds; -1 for weights that all rates share."""
        first, last = (np.indices(net.shapes[-1])[0].ravel() for net in (self.linear, self.net))
        return np.r_[first, np.full(len(self.net) - len(last), -1), last]

    @property
    def weight_shapes(self) -> list[tuple[int, int]]:
        return self.linear.shapes + self.net.shapes

    @property
    def held_weights(self) -> Held | None:
        return self.net.held

    @property
    def first_layer(self) -> tuple[ThetaMask, ThetaMask]:
        groups, inputs = self.prior_groups, self.net.sizes[0]
        return (groups >= 0) & (groups < inputs), groups == inputs

    @property
    def has_separate_rates(self) -> bool:
        return bool(self.net.sources)

    @property
    def rate_places(self) -> list[Int[np.ndarray, "states _"]]:
        """If it has separate rates: each one's entries of theta, in the linear term and the net."""
        parts = np.split(np.arange(len(self.theta)), [len(self.linear)])
        return [each.reshape(len(self.states), -1) for each in parts]

    @property
    def dependence(self) -> Bool[np.ndarray, "states seen"]:
        """What each rate sees. If the rates are separate, that is what has a weight."""
        found = np.ones((len(self.states), len(self.centre)), dtype=bool)
        if isinstance(self.net, Subnetworks):
            linear, weights = (np.asarray(self.theta)[each] for each in self.rate_places)
            found = (linear[:, :-1] != 0) | np.eye(*found.shape, dtype=bool)
            for row, own, sources in zip(found, weights, self.net.sources, strict=True):
                row[np.array(sources)[self.net.part.layers(own)[0][:, :-1].any(axis=0)]] = True
        return found

    def rate_slopes(
        self, t: np.ndarray, x: np.ndarray, u: np.ndarray, wanted: ThetaMask
    ) -> Iterator[tuple[Int[np.ndarray, " own"], Float[np.ndarray, "points own"]]]:
        assert isinstance(self.net, Subnetworks)
        z = (np.column_stack(self.seen(t, x, u)) - self.centre) / self.size
        linear, theta = np.column_stack([z, np.ones(len(z))]), np.asarray(self.theta)
        for first, last, sources, speed in zip(
            *self.rate_places, self.net.sources, self.speed, strict=True
        ):
            slopes = linear[:, wanted[first]]
            if wanted[last[:-1]].any():
                own = self.net.part.weight_slopes(theta[last], z[:, sources])
            else:
                own = np.broadcast_to(1.0, (len(z), len(last)))
            slopes = np.hstack([slopes, own[:, wanted[last]]])
            yield np.r_[first[wanted[first]], last[wanted[last]]], speed * slopes

    def seen(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> list[np.ndarray]:
        """The pieces of what it sees at these points."""
        raise NotImplementedError

    def describe(self) -> tuple[Header, Arrays]:
        header, arrays = super().describe()
        if self.net.sources:
            header["sources"] = self.net.sources
        if self.held_weights:
            more = self.held_weights.describe()
            header, arrays = header | more[0], arrays | more[1]
        return header | {"sizes": self.net.sizes, "activation": self.net.activation}, arrays

    @classmethod
    def restore(cls, header: Header, arrays: Arrays, **given: Any) -> Self:
        sizes, activation = several(int, header["sizes"]), one(str, header["activation"])
        net: Perceptron | Subnetworks = Perceptron(sizes, activation)
        if held := Held.restore(net.shapes, header, arrays):
            net = HeldPerceptron(sizes, activation, held=held)
        if "sources" in header:
            sources = tuple(several(int, each) for each in header["sources"])
            if not 0 <= np.min(sources) <= np.max(sources) < sizes[0]:
                raise ValueError("a network sees a variable that there is not")
            net = Subnetworks(sizes[0], sources, sizes[1], activation)
        return super().restore(header, arrays, net=net, **given)


@dataclass(frozen=True, eq=False)
class Network(ScaledNetwork):
    """The network is the vector field."""

    kind: ClassVar[str] = "neural"

    timed: bool = field(metadata=as_value("sees_time", bool))

    @property
    def sees_time(self) -> bool:
        return self.timed

    def seen(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> list[np.ndarray]:
        return [x, u, t] if self.timed else [x, u]

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        if self.timed:
            return self.response(x, u, namespace(t).atleast_1d(t))
        return self.response(x, u)

    def text(self, digits: int = 12) -> str:
        seen = [*map(quote, self.states + self.inputs), *(["t"] if self.timed else [])]
        return "\n".join(
            f"{quote(state)}' = net({', '.join(compress(seen, used))})"
            for state, used in zip(self.states, self.dependence, strict=True)
        )


@dataclass(frozen=True, eq=False)
class FlowMap(ScaledNetwork):
    """The network is the mean rate over one step. It sees the inputs at both ends."""

    kind: ClassVar[str] = "map"

    step: float = field(metadata=as_value("step", float))

    @property
    def interval(self) -> float:
        return self.step

    def seen(self, t: np.ndarray, x: np.ndarray, u: np.ndarray) -> list[np.ndarray]:
        return [x, u, u]

    def advance(self, x: State, u_begin: Inputs, u_end: Inputs) -> State:
        return x + self.step * self.response(x, u_begin, u_end)

    def text(self, digits: int = 12) -> str:
        seen = ", ".join(map(quote, self.states + self.inputs))
        return "\n".join(
            f"{quote(state)}(t + {self.step:.6g}) = net({seen})" for state in self.states
        )
