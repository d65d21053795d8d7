"""A field under which every start goes to one equilibrium."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nullcline.language.printer import quote
from nullcline.models.arrays import namespace, sigmoid
from nullcline.models.base import Model
from nullcline.models.perceptron import Perceptron
from nullcline.models.schema import (
    as_array,
    as_list,
    as_value,
)
from nullcline.shapes import AnyTheta, Array, Float, Inputs, Scalar, State, ThetaIndices

# The least curvature of V and the least damping, in scaled units. They make the decay strict.
LEAST = 1e-3


@dataclass(frozen=True, eq=False)
class StableNetwork(Model):
    """z' = (S(z) − R(z))·∇V(z), with S skew, R positive definite and V strongly convex.

    So V' = −∇Vᵀ·R·∇V ≤ −cV for some c > 0, whatever the weights. z is the scaled distance from the
    equilibrium. `theta` is the equilibrium, V's quadratic and its ridges, then a constant matrix
    and a network whose sum holds S above its diagonal and a Cholesky factor of R on and below.
    """

    kind: ClassVar[str] = "stable"
    has_network: ClassVar[bool] = True

    # The first weights, from which theta departs. Priors that pulled toward zero would flatten the
    # features while the nodes are loose, and nothing could bring them back.
    base: AnyTheta = field(metadata=as_array("base"))
    size: State = field(metadata=as_array("size"))
    # The typical rate of z.
    speed: Scalar = field(metadata=as_array("pace"))
    layers: tuple[int, ...] = field(metadata=as_list("layers", int))
    activation: str = field(metadata=as_value("activation", str))

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(f"equilibrium: {state}" for state in self.states)

    @property
    def ridges(self) -> Perceptron:
        """The layout of V's softplus ridge functions."""
        return Perceptron((len(self.states), max(self.layers[0] // 2, 1), 1))

    @property
    def net(self) -> Perceptron:
        """The network that gives S and R."""
        return Perceptron((len(self.states), *self.layers, len(self.states) ** 2), self.activation)

    def pieces(self) -> list[Float[Array, " _"]]:
        """The weights, split into the five parts of `theta`."""
        size, weights = len(self.states), self.theta + self.base
        ends = np.cumsum([size, size**2, len(self.ridges), size**2])
        return namespace(weights).split(weights, ends)

    def _lyapunov(self, z: State) -> tuple[Scalar, State]:
        """V and its gradient."""
        xp, (_, factor, ridges, *_) = namespace(self.theta, z), self.pieces()
        factor, (first, last) = factor.reshape(len(z), -1), self.ridges.layers(ridges)
        rise, bias, heights = first[:, :-1] @ z, first[:, -1], last[0, :-1] ** 2
        # A convex function less its tangent at zero is convex, and least there.
        bends = xp.logaddexp(rise + bias, 0) - xp.logaddexp(bias, 0) - sigmoid(bias) * rise
        slopes = sigmoid(rise + bias) - sigmoid(bias)
        bowl = (factor @ z) @ factor + LEAST * z
        return z @ bowl / 2 + heights @ bends, bowl + (heights * slopes) @ first[:, :-1]

    def energy(self, x: State, u: Inputs) -> Scalar:
        """The Lyapunov function V."""
        return self._lyapunov((x - self.theta[: len(x)]) / self.size)[0]

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        xp, (equilibrium, _, _, constant, weights) = namespace(self.theta, x), self.pieces()
        z = (x - equilibrium) / self.size
        matrix = (constant + self.net(weights, z)).reshape(len(z), -1)
        upper, lower, gradient = xp.triu(matrix, 1), xp.tril(matrix), self._lyapunov(z)[1]
        change = (upper - upper.T) @ gradient - lower @ (gradient @ lower) - LEAST * gradient
        return self.speed * self.size * change

    @property
    def prior_groups(self) -> ThetaIndices:
        size, ridges = len(self.states), self.ridges.prior_groups
        # V and the matrices could trade their sizes freely, so both have a prior.
        net = ridges.max() + 2 + self.net.prior_groups
        return np.r_[
            np.full(size, -1), np.zeros(size**2, int), ridges + 1, np.zeros(size**2, int), net
        ]

    def text(self, digits: int = 12) -> str:
        names = [quote(name) for name in self.states]
        seen = ", ".join(names)
        rest = ", ".join(f"{n} = {v:.{digits}g}" for n, v in zip(names, self.theta, strict=False))
        return "\n".join(
            [*(f"{name}' = net({seen})" for name in names), f"# comes to rest at {rest}"]
        )
