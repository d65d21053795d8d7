"""A stable linear field, seen through an invertible map."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nullcline.errors import NullclineError, listed
from nullcline.models.arrays import namespace
from nullcline.models.perceptron import ACTIVATIONS
from nullcline.models.stable import RestingNetwork, dissipated, positive_definite
from nullcline.shapes import Array, Float, Inputs, Matrix, Scalar, State, ThetaIndices

# The least share of a length to which one unit may squeeze it, so that rounding cannot fold it.
_LEAST_STRETCH = 0.01
# A nearly straight unit would add little to the linear field.
_LEAST_SHARPNESS = 2.5
# They narrow a bracket to well under the rounding of a number of its size.
_BISECTIONS = 72


class Units(NamedTuple):
    """In turn, each adds move·(σ(direction·z + bias) − σ(bias)) to z."""

    directions: Float[Array, "units states"]
    biases: Float[Array, " units"]
    moves: Float[Array, "units states"]


@dataclass(frozen=True, eq=False)
class DiffeomorphicNetwork(RestingNetwork):
    """x' = (∂ψ/∂x)⁻¹·A·ψ(x), so that z = ψ(x) follows z' = Az.

    ψ is a chain of planar flows (Rezende and Mohamed, 2015), each of which is invertible and keeps
    the equilibrium at z = 0. A = (S − R)·Q with S skew and R and Q positive definite: every stable
    matrix has that form, and no other. `theta` is the equilibrium, a factor of Q, the matrix that
    holds S and R, each unit's direction and bias, and each unit's move.
    """

    kind: ClassVar[str] = "diffeomorphic"

    def pieces(self) -> list[Float[Array, " _"]]:
        """The weights, split into the five parts of `theta`."""
        size, weights = len(self.states), self.theta + self.base
        ends = np.cumsum([size, size**2, size**2, sum(self.layers) * (size + 1)])
        return namespace(weights).split(weights, ends)

    def first_weights(self, rng: np.random.Generator, sharpness: float) -> Float[np.ndarray, " _"]:
        size, count = len(self.states), sum(self.layers)
        identity, sharpness = np.eye(size).ravel(), max(sharpness / 2, _LEAST_SHARPNESS)
        features = sharpness * rng.normal(size=count * (size + 1)) / np.sqrt(size + 1)
        return np.r_[identity, 0.7 * identity, features, 1e-3 * rng.normal(size=count * size)]

    @property
    def prior_groups(self) -> ThetaIndices:
        size, count = len(self.states), sum(self.layers)
        return np.repeat([-1, 0, 1, 2], [size, 2 * size**2, count * (size + 1), count * size])

    def units(self) -> Units:
        """Each move is scaled so that direction·move > −1, which makes the unit invertible."""
        first, moves = (each.reshape(sum(self.layers), -1) for each in self.pieces()[3:])
        along = (first[:, :-1] * moves).sum(axis=1)
        factors = 1 + along / (1 + namespace(along).sqrt(1 + along**2))
        return Units(first[:, :-1], first[:, -1], (1 - _LEAST_STRETCH) * factors[:, None] * moves)

    @property
    def _bowl(self) -> Matrix:
        """Q."""
        return positive_definite(self.pieces()[1].reshape(len(self.states), -1))

    @property
    def matrix(self) -> Matrix:
        """A, per unit of the user's time. Its eigenvalues are those of the equilibrium."""
        return self.speed * dissipated(self.pieces()[2].reshape(len(self.states), -1), self._bowl)

    def _mapped(self, x: Float[Array, "*points states"]) -> tuple[Array, list[Array]]:
        """ψ(x), and each unit's slope on the way."""
        (function, slope), xp = ACTIVATIONS[self.activation], namespace(self.theta, x)
        z, slopes = (x - self.pieces()[0]) / self.size, []
        for direction, bias, move in zip(*self.units(), strict=True):
            value = function(z @ direction[:, None] + bias)
            z = z + (value - function(xp.atleast_1d(bias))) * move
            slopes.append(slope(value))
        return z, slopes

    def forward(self, states: Any) -> Float[np.ndarray, "*points states"]:
        """z = ψ(x) for a state, an array with a state in each row, or a table with their names."""
        if hasattr(states, "keys"):
            states = np.transpose([states[name] for name in self.states if name in states])
        return self._mapped(self._points(states))[0]

    def inverse(self, coordinates: Any) -> Float[np.ndarray, "*points states"]:
        """The x that `forward` takes to each z, in the order of `states`."""
        z, function = self._points(coordinates), ACTIVATIONS[self.activation][0]
        for direction, bias, move in reversed(list(zip(*self.units(), strict=True))):
            # Its argument a solves a + along·(σ(a) − σ(bias)) = target, whose left side rises.
            target, along = z @ direction[:, None] + bias, direction @ move
            found, reach = np.full_like(target, bias), np.abs(target - bias) / _LEAST_STRETCH
            for _ in range(_BISECTIONS):
                reach = reach / 2
                found += reach * np.sign(
                    target - found - along * (function(found) - function(bias))
                )
            z = z - (function(found) - function(bias)) * move
        return self.pieces()[0] + self.size * z

    def _points(self, values: Any) -> Float[np.ndarray, "*points states"]:
        try:
            points = np.array(values, dtype=float, ndmin=1)
        except (TypeError, ValueError):
            points = np.zeros(0)
        if points.shape[-1] != len(self.states):
            raise NullclineError(f"Give each point as a number for each of {listed(self.states)}.")
        return points

    def energy(self, x: State, u: Inputs) -> Scalar:
        """The Lyapunov function V = zᵀQz/2."""
        z = self._mapped(x)[0]
        return z @ self._bowl @ z / 2

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        (z, slopes), (directions, _, moves) = self._mapped(x), self.units()
        change = self.matrix @ z
        # Back through each unit's Jacobian, by Sherman and Morrison's formula.
        for direction, move, slope in reversed(list(zip(directions, moves, slopes, strict=True))):
            change = change - slope * (direction @ change) / (1 + slope * (direction @ move)) * move
        return self.size * change
