"""A field that follows from a learned energy: q' = ∂H/∂p, p' = −∂H/∂q − friction·∂H/∂p."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.language.printer import quote
from nullcline.models.base import Model
from nullcline.models.perceptron import Perceptron


class HamiltonianNetwork(Model):
    """H is a quadratic plus a network, or plus one of q and one of p if it is separable.

    Only H is scaled. It is differentiated in the user's units, where the field is then canonical.
    `theta` is the frictions, the quadratic's coefficients, and the weights of each network.
    """

    kind: ClassVar[str] = "hamiltonian"

    # Of the states and inputs: the middle and half of their range, and where the quadratic is zero.
    centre: Any
    size: Any
    origin: Any
    # The size of H.
    unit: Any
    positions: tuple[int, ...] = eqx.field(static=True)
    momenta: tuple[int, ...] = eqx.field(static=True)
    layers: tuple[int, ...] = eqx.field(static=True)
    activation: str = eqx.field(static=True)
    separable: bool = eqx.field(static=True)
    friction: bool = eqx.field(static=True)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(f"friction: {self.states[at]}" for at in self.momenta) * self.friction

    @property
    def has_network(self) -> bool:
        return True

    @property
    def conservative(self) -> bool:
        return True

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
    def products(self) -> np.ndarray:
        """The pairs of variables in the quadratic; -1 stands for the number one."""
        pairs = {
            (min(one, other), max(one, other))
            for seen in self._groups
            for one in seen
            for other in [*seen, *[-1] * (one < len(self.outputs))]
            if one < len(self.states)
        }
        return np.array(sorted(pairs))

    def energy(self, x: Array, u: Array) -> Array:
        where, (one, other) = jnp.concatenate([x, u]), self.products.T
        at = len(self.parameter_names) + len(one)
        factors = jnp.append((where - self.origin) / self.size, 1)
        count = len(factors)
        form = jnp.zeros((count, count)).at[one, other].set(self.theta[at - len(one) : at])
        total = jnp.sum(form * factors * factors[:, None]) / 2
        z, rest = (where - self.centre) / self.size, (self.origin - self.centre) / self.size
        for seen, net in self.parts:
            weights, picked = self.theta[at : at + len(net)], np.array(seen)
            total += net(weights, z[picked])[0] - net(weights, rest[picked])[0]
            at += len(net)
        return self.unit * total

    def rates(self, t: Array, x: Array, u: Array) -> Array:
        slope = jax.grad(self.energy)(x, u)
        by_q, by_p = slope[np.array(self.positions)], slope[np.array(self.momenta)]
        drag = self.theta[: len(by_p)] * by_p if self.friction else 0
        return jnp.concatenate([by_p, -by_q - drag])[np.argsort(self.positions + self.momenta)]

    @property
    def prior_groups(self) -> np.ndarray:
        """Each coefficient has its own prior, so the evidence drops those that are not there."""
        groups = np.r_[np.full(len(self.parameter_names), -1), np.arange(len(self.products))]
        for _, net in self.parts:
            groups = np.r_[groups, groups.max() + 1 + net.prior_groups]
        return groups

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = super().bounds
        low[: len(self.parameter_names)] = 0
        return low, high

    def text(self, digits: int = 12) -> str:
        names = [quote(name) for name in self.states + self.inputs]
        nets = [f"net({', '.join(names[at] for at in seen)})" for seen, _ in self.parts]
        lines = [f"H = quadratic + {' + '.join(nets)}"]
        for index, (q, p) in enumerate(zip(self.positions, self.momenta, strict=True)):
            drag = f" - {self.theta[index]:.{digits}g}*{names[q]}'" * self.friction
            lines += [f"{names[q]}' = dH/d{names[p]}", f"{names[p]}' = -dH/d{names[q]}{drag}"]
        return "\n".join(lines)
