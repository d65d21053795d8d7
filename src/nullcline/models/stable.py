"""A field under which every start goes to one equilibrium."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nullcline.language.printer import quote
from nullcline.models.arrays import namespace
from nullcline.models.base import Model
from nullcline.models.lyapunov import LEAST, first_ridges, lyapunov
from nullcline.models.perceptron import Perceptron
from nullcline.models.schema import (
    as_array,
    as_list,
    as_value,
)
from nullcline.shapes import AnyTheta, Array, Float, Inputs, Matrix, Scalar, State, ThetaIndices

# The network gives a matrix, in which a nearly straight unit would add little to the constant.
_LEAST_SHARPNESS = 2.5


def dissipated(matrix: Matrix, vectors: Float[Array, "states ..."]) -> Float[Array, "states ..."]:
    """(S − R) times the vectors. The matrix holds the skew S above its diagonal, and a Cholesky
    factor of the positive definite R on and below."""
    xp = namespace(matrix)
    upper, lower = xp.triu(matrix, 1), xp.tril(matrix)
    return (upper - upper.T) @ vectors - lower @ (lower.T @ vectors) - LEAST * vectors


def positive_definite(factor: Matrix) -> Matrix:
    """FᵀF, and a little more."""
    return factor.T @ factor + LEAST * np.eye(len(factor))


@dataclass(frozen=True, eq=False)
class RestingNetwork(Model):
    """A network with one equilibrium, with which `theta` begins, and a Lyapunov function."""

    has_network: ClassVar[bool] = True

    # The first weights, from which theta departs. Priors that pulled toward zero would flatten the
    # features while the nodes are loose, and nothing could bring them back.
    base: AnyTheta = field(metadata=as_array("base"))
    size: State = field(metadata=as_array("size"))
    # The typical rate of the states, over their size.
    speed: Scalar = field(metadata=as_array("pace"))
    layers: tuple[int, ...] = field(metadata=as_list("layers", int))
    activation: str = field(metadata=as_value("activation", str))

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(f"equilibrium: {state}" for state in self.states)

    def first_weights(self, rng: np.random.Generator, sharpness: float) -> Float[np.ndarray, " _"]:
        """Those after the equilibrium: random features, a round bowl and mild damping."""
        raise NotImplementedError

    def text(self, digits: int = 12) -> str:
        names = [quote(name) for name in self.states]
        seen = ", ".join(names)
        rest = ", ".join(f"{n} = {v:.{digits}g}" for n, v in zip(names, self.theta, strict=False))
        return "\n".join(
            [*(f"{name}' = net({seen})" for name in names), f"# comes to rest at {rest}"]
        )


@dataclass(frozen=True, eq=False)
class StableNetwork(RestingNetwork):
    """z' = (S(z) − R(z))·∇V(z), with S skew, R positive definite and V strongly convex.

    So V' = −∇Vᵀ·R·∇V ≤ −cV for some c > 0, whatever the weights. z is the scaled distance from the
    equilibrium. `theta` is the equilibrium, V's quadratic and its ridges, then a constant matrix
    and a network whose sum holds S above its diagonal and a Cholesky factor of R on and below.
    """

    kind: ClassVar[str] = "stable"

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

    def first_weights(self, rng: np.random.Generator, sharpness: float) -> Float[np.ndarray, " _"]:
        ridges, identity = (
            first_ridges(self.ridges, rng, sharpness),
            np.eye(len(self.states)).ravel(),
        )
        weights = self.net.draw(rng, max(sharpness, _LEAST_SHARPNESS))
        return np.r_[identity, ridges, 0.3 * identity, weights]

    def _lyapunov(self, z: State) -> tuple[Scalar, State]:
        """V and its gradient."""
        _, factor, ridges, *_ = self.pieces()
        return lyapunov(factor, self.ridges, ridges, z)

    def energy(self, x: State, u: Inputs) -> Scalar:
        """The Lyapunov function V."""
        return self._lyapunov((x - self.theta[: len(x)]) / self.size)[0]

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        equilibrium, _, _, constant, weights = self.pieces()
        z = (x - equilibrium) / self.size
        matrix = (constant + self.net(weights, z)).reshape(len(z), -1)
        return self.speed * self.size * dissipated(matrix, self._lyapunov(z)[1])

    @property
    def prior_groups(self) -> ThetaIndices:
        size, ridges = len(self.states), self.ridges.prior_groups
        # V and the matrices could trade their sizes freely, so both have a prior.
        net = ridges.max() + 2 + self.net.prior_groups
        return np.r_[
            np.full(size, -1), np.zeros(size**2, int), ridges + 1, np.zeros(size**2, int), net
        ]
