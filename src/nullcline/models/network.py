"""A vector field that is a network plus a linear term."""

from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.language.printer import quote
from nullcline.models.base import Model
from nullcline.models.perceptron import Perceptron

_ARRAYS = ("theta", "centre", "size", "speed")


class Network(Model):
    """x' = speed · (linear(z) + net(z)), where z is the states, inputs and time scaled to ±1."""

    kind: ClassVar[str] = "neural"

    centre: Any
    size: Any
    speed: Any
    net: Perceptron = eqx.field(static=True)
    timed: bool = eqx.field(static=True)

    @property
    def sees_time(self) -> bool:
        return self.timed

    @property
    def linear(self) -> Perceptron:
        return Perceptron((self.net.sizes[0], self.net.sizes[-1]))

    def rates(self, t: Array, x: Array, u: Array) -> Array:
        seen = [x, u, jnp.atleast_1d(t)] if self.sees_time else [x, u]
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

    def text(self, digits: int = 12) -> str:
        seen = [*map(quote, self.states + self.inputs), *["t"] * self.sees_time]
        return "\n".join(f"{quote(state)}' = net({', '.join(seen)})" for state in self.states)

    def describe(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        description = {
            "states": self.states,
            "outputs": self.outputs,
            "inputs": self.inputs,
            "sizes": self.net.sizes,
            "activation": self.net.activation,
            "sees_time": self.sees_time,
        }
        return description, {name: getattr(self, name) for name in _ARRAYS}

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls(
            states=tuple(description["states"]),
            outputs=tuple(description["outputs"]),
            inputs=tuple(description["inputs"]),
            net=Perceptron(tuple(description["sizes"]), description["activation"]),
            timed=description["sees_time"],
            theta=arrays["theta"],
            centre=arrays["centre"],
            size=arrays["size"],
            speed=arrays["speed"],
        )
