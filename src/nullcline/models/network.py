"""Models that are a network plus a linear term: a vector field, and a flow map."""

from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.language.printer import quote
from nullcline.models.base import Model
from nullcline.models.perceptron import Perceptron

_ARRAYS = ("theta", "centre", "size", "speed")


class ScaledNetwork(Model):
    """speed · (linear(z) + net(z)), where z is all that the network sees, scaled to ±1."""

    centre: Any
    size: Any
    speed: Any
    net: Perceptron = eqx.field(static=True)

    @property
    def has_network(self) -> bool:
        return True

    @property
    def linear(self) -> Perceptron:
        return Perceptron((self.net.sizes[0], self.net.sizes[-1]))

    def response(self, *seen: Array) -> Array:
        z = (jnp.concatenate(seen) - self.centre) / self.size
        split = len(self.linear)
        return self.speed * (self.linear(self.theta[:split], z) + self.net(self.theta[split:], z))

    @property
    def prior_groups(self) -> np.ndarray:
        return np.r_[np.full(len(self.linear), -1), self.net.prior_groups]

    @property
    def rate_of_weight(self) -> np.ndarray:
        """The state to whose rate alone each weight adds; -1 for weights that all rates share."""
        first, last = (np.indices(net.shapes[-1])[0].ravel() for net in (self.linear, self.net))
        return np.r_[first, np.full(len(self.net) - len(last), -1), last]

    def describe(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        description = {
            "states": self.states,
            "outputs": self.outputs,
            "inputs": self.inputs,
            "sizes": self.net.sizes,
            "activation": self.net.activation,
        }
        return description, {name: getattr(self, name) for name in _ARRAYS}

    @staticmethod
    def _fields(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
        return {
            **{name: tuple(description[name]) for name in ("states", "outputs", "inputs")},
            **{name: arrays[name] for name in _ARRAYS},
            "net": Perceptron(tuple(description["sizes"]), description["activation"]),
        }


class Network(ScaledNetwork):
    """The network is the vector field."""

    kind: ClassVar[str] = "neural"

    timed: bool = eqx.field(static=True)

    @property
    def sees_time(self) -> bool:
        return self.timed

    def rates(self, t: Array, x: Array, u: Array) -> Array:
        return self.response(x, u, *[jnp.atleast_1d(t)] * self.sees_time)

    def text(self, digits: int = 12) -> str:
        seen = [*map(quote, self.states + self.inputs), *["t"] * self.sees_time]
        return "\n".join(f"{quote(state)}' = net({', '.join(seen)})" for state in self.states)

    def describe(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        description, arrays = super().describe()
        return description | {"sees_time": self.sees_time}, arrays

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls(**cls._fields(description, arrays), timed=description["sees_time"])


class FlowMap(ScaledNetwork):
    """The network is the mean rate over one step. It sees the inputs at both ends."""

    kind: ClassVar[str] = "map"

    step: float = eqx.field(static=True)

    @property
    def interval(self) -> float:
        return self.step

    def advance(self, x: Array, u_begin: Array, u_end: Array) -> Array:
        return x + self.step * self.response(x, u_begin, u_end)

    def text(self, digits: int = 12) -> str:
        seen = ", ".join(map(quote, self.states + self.inputs))
        return "\n".join(
            f"{quote(state)}(t + {self.step:.6g}) = net({seen})" for state in self.states
        )

    def describe(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        description, arrays = super().describe()
        return description | {"step": self.step}, arrays

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls(**cls._fields(description, arrays), step=description["step"])
