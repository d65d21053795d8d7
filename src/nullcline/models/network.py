"""Models that are a network plus a linear term: a vector field, and a flow map."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from nullcline.language.printer import quote
from nullcline.models.arrays import namespace
from nullcline.models.base import Model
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
from nullcline.shapes import Array, Float, Inputs, Scalar, State, ThetaIndices


@dataclass(frozen=True, eq=False)
class ScaledNetwork(Model):
    """speed · (linear(z) + net(z)), where z is all that the network sees, scaled to ±1."""

    has_network: ClassVar[bool] = True

    centre: Float[Array, " seen"] = field(metadata=as_array("centre"))
    size: Float[Array, " seen"] = field(metadata=as_array("size"))
    speed: State = field(metadata=as_array("speed"))
    net: Perceptron = field(metadata=STATIC)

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

    def describe(self) -> tuple[Header, Arrays]:
        header, arrays = super().describe()
        return header | {"sizes": self.net.sizes, "activation": self.net.activation}, arrays

    @classmethod
    def restore(cls, header: Header, arrays: Arrays, **given: Any) -> Self:
        net = Perceptron(several(int, header["sizes"]), one(str, header["activation"]))
        return super().restore(header, arrays, net=net, **given)


@dataclass(frozen=True, eq=False)
class Network(ScaledNetwork):
    """The network is the vector field."""

    kind: ClassVar[str] = "neural"

    timed: bool = field(metadata=as_value("sees_time", bool))

    @property
    def sees_time(self) -> bool:
        return self.timed

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        if self.timed:
            return self.response(x, u, namespace(t).atleast_1d(t))
        return self.response(x, u)

    def text(self, digits: int = 12) -> str:
        seen = [*map(quote, self.states + self.inputs), *(["t"] if self.timed else [])]
        return "\n".join(f"{quote(state)}' = net({', '.join(seen)})" for state in self.states)


@dataclass(frozen=True, eq=False)
class FlowMap(ScaledNetwork):
    """The network is the mean rate over one step. It sees the inputs at both ends."""

    kind: ClassVar[str] = "map"

    step: float = field(metadata=as_value("step", float))

    @property
    def interval(self) -> float:
        return self.step

    def advance(self, x: State, u_begin: Inputs, u_end: Inputs) -> State:
        return x + self.step * self.response(x, u_begin, u_end)

    def text(self, digits: int = 12) -> str:
        seen = ", ".join(map(quote, self.states + self.inputs))
        return "\n".join(
            f"{quote(state)}(t + {self.step:.6g}) = net({seen})" for state in self.states
        )
