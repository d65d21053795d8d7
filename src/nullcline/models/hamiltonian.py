"""A field that follows from a learned energy: q' = ∂H/∂p, p' = −∂H/∂q − friction·∂H/∂p."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nullcline.language.printer import quote
from nullcline.models.arrays import namespace
from nullcline.models.base import Model
from nullcline.models.perceptron import Perceptron
from nullcline.models.schema import (
    as_array,
    as_list,
    as_value,
)
from nullcline.shapes import Array, Float, Inputs, Int, Scalar, State, ThetaIndices


@dataclass(frozen=True, eq=False)
class HamiltonianNetwork(Model):
    """H is a quadratic plus a network, or plus one of q and one of p if it is separable.

    Only H is scaled. It is differentiated in the user's units, where the field is then canonical.
    `theta` is the frictions, the quadratic's coefficients, and the weights of each network.
    """

    kind: ClassVar[str] = "hamiltonian"
    has_network: ClassVar[bool] = True
    conservative: ClassVar[bool] = True

    # Of the states and inputs: the middle and half of their range, and where the quadratic is zero.
    centre: Float[Array, " variables"] = field(metadata=as_array("centre"))
    size: Float[Array, " variables"] = field(metadata=as_array("size"))
    origin: Float[Array, " variables"] = field(metadata=as_array("origin"))
    # The size of H.
    unit: Scalar = field(metadata=as_array("unit"))
    positions: tuple[int, ...] = field(metadata=as_list("positions", int))
    momenta: tuple[int, ...] = field(metadata=as_list("momenta", int))
    layers: tuple[int, ...] = field(metadata=as_list("layers", int))
    activation: str = field(metadata=as_value("activation", str))
    separable: bool = field(metadata=as_value("separable", bool))
    friction: bool = field(metadata=as_value("friction", bool))

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(f"friction: {self.states[at]}" for at in self.momenta if self.friction)

    @property
    def parts(self) -> list[tuple[list[int], Perceptron]]:
        """What each network sees. Hidden momenta have none: it could reshape them at will."""
        groups = self._groups[:1] if self.hidden else self._groups
        return [
            (each, Perceptron((len(each), *self.layers, 1), self.activation)) for each in groups
        ]

    @property
    def _groups(self) -> list[list[int]]:
        """The variables that H may couple. Inputs go with the positions, as forces do."""
        inputs = range(len(self.states), len(self.states) + len(self.inputs))
        places, momenta = [*self.positions, *inputs], [*self.momenta]
        return [places, momenta] if self.separable or self.hidden else [places + momenta]

    @property
    def products(self) -> Int[np.ndarray, "pairs 2"]:
        """The pairs of variables in the quadratic; -1 stands for the number one."""
        pairs = {
            (min(first, other), max(first, other))
            for seen in self._groups
            for first in seen
            for other in ([*seen, -1] if first < len(self.outputs) else seen)
            if first < len(self.states)
        }
        return np.array(sorted(pairs))

    def pieces(self) -> list[Float[Array, " _"]]:
        """The frictions, the quadratic's coefficients, and the weights of each network."""
        sizes = len(self.parameter_names), len(self.products), *(len(n) for _, n in self.parts)
        return namespace(self.theta).split(self.theta, np.cumsum(sizes)[:-1])

    def _hamiltonian(self, x: State, u: Inputs) -> tuple[Scalar, State]:
        """H and its gradient."""
        xp, (_, quadratic, *weights) = namespace(self.theta, x, u), self.pieces()
        where = xp.concatenate([x, u])
        factors = xp.append((where - self.origin) / self.size, 1)
        # Matrices pick the entries, and sum the slopes of those that are picked twice.
        left, right = np.eye(len(factors))[self.products.T]
        by_left, by_right = quadratic * (right @ factors), quadratic * (left @ factors)
        value = by_left @ (left @ factors) / 2
        gradient = (by_left @ left + by_right @ right)[:-1] / 2
        z, origin = (where - self.centre) / self.size, (self.origin - self.centre) / self.size
        for (seen, net), own in zip(self.parts, weights, strict=True):
            picks = np.eye(len(z))[seen]
            value += net(own, picks @ z)[0] - net(own, picks @ origin)[0]
            gradient += net.gradient(own, picks @ z) @ picks
        return self.unit * value, (self.unit * gradient / self.size)[: len(x)]

    def energy(self, x: State, u: Inputs) -> Scalar:
        return self._hamiltonian(x, u)[0]

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        gradient = self._hamiltonian(x, u)[1]
        by_q, by_p = gradient[np.array(self.positions)], gradient[np.array(self.momenta)]
        drag = self.theta[: len(by_p)] * by_p if self.friction else 0
        rates = namespace(gradient).concatenate([by_p, -by_q - drag])
        return rates[np.argsort(self.positions + self.momenta)]

    @property
    def prior_groups(self) -> ThetaIndices:
        """Each coefficient has its own prior, so the evidence drops those that are not there."""
        groups = np.r_[np.full(len(self.parameter_names), -1), np.arange(len(self.products))]
        for _, net in self.parts:
            groups = np.r_[groups, groups.max() + 1 + net.prior_groups]
        return groups

    def _bounded(self) -> dict[int, tuple[float, float]]:
        return dict.fromkeys(range(len(self.parameter_names)), (0.0, np.inf))

    def text(self, digits: int = 12) -> str:
        names = [quote(name) for name in self.states + self.inputs]
        nets = [f"net({', '.join(names[at] for at in seen)})" for seen, _ in self.parts]
        lines = [f"H = quadratic + {' + '.join(nets)}"]
        for index, (q, p) in enumerate(zip(self.positions, self.momenta, strict=True)):
            drag = f" - {self.theta[index]:.{digits}g}*{names[q]}'" if self.friction else ""
            lines += [f"{names[q]}' = dH/d{names[p]}", f"{names[p]}' = -dH/d{names[q]}{drag}"]
        return "\n".join(lines)
