"""A model written in the equation language."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.language.driving_noise import KICK
from nullcline.language.evaluation import evaluate
from nullcline.language.printer import show, show_statements, unquoted, with_values
from nullcline.language.system import System, rebuild
from nullcline.language.tree import Apply, Equation, Expression, Name, Start, names, number
from nullcline.models.base import Dynamics, Model
from nullcline.models.perceptron import Perceptron

_NET_WIDTH = 10


class Equations(Model):
    """`theta` is the named parameters, then the weights of each `net(...)`."""

    kind: ClassVar[str] = "equations"

    system: System = eqx.field(static=True)
    # For each net, two rows: the centre and the size of each argument, and last of its value.
    net_scaling: tuple[Any, ...] = ()
    # Whether the parameters were named by the program, and so print as their values.
    inline: bool = eqx.field(static=True, default=False)

    @classmethod
    def of(cls, system: System, theta: np.ndarray, **options: Any) -> Self:
        states = unquoted(map(show, system.state_names))
        return cls(theta, states, system.outputs, system.inputs, system, **options)

    @property
    def nets(self) -> list[tuple[Perceptron, slice]]:
        """Each net, and where its weights lie in `theta`."""
        found, at = [], len(self.system.parameters)
        for call in self.system.nets:
            net = Perceptron((len(call.arguments), _NET_WIDTH, 1))
            found.append((net, slice(at, at + len(net))))
            at += len(net)
        return found

    def net_value(self, index: int, arguments: Array) -> Array:
        (net, weights), (centre, size) = self.nets[index], self.net_scaling[index]
        return size[-1] * net(self.theta[weights], (arguments - centre[:-1]) / size[:-1])[0]

    def evaluate(
        self, expressions: Sequence[Expression], t: Array, x: Array, u: Array, kicks: Any = None
    ) -> Array:
        """`kicks` are the values of each dW; by default, zero."""
        system = self.system
        # One split, whose reverse is one concatenation; that of each index would be a padding.
        named = jnp.unstack(self.theta[: len(system.parameters)]) if system.parameters else ()
        values: dict[str, Any] = {
            Name(name).label: each for name, each in zip(system.parameters, named, strict=True)
        }
        values |= {Name(name).label: u[i] for i, name in enumerate(system.inputs)}
        values |= dict(zip(system.states, jnp.unstack(jnp.asarray(x)), strict=True))
        values |= {Name(name).label: t for name in system.time_names}
        places = [call.at for call in system.nets]

        def net(call: Apply, arguments: list[Array]) -> Array:
            return self.net_value(places.index(call.at), jnp.array(arguments))

        for label, expression in system.definitions.items():
            if label in system.driven:
                values[KICK.label] = 0.0 if kicks is None else kicks[system.driven.index(label)]
            values[label] = evaluate(expression, values, jnp, net)
        return jnp.array([evaluate(each, values, jnp, net) for each in expressions], dtype=float)

    def rates(self, t: Array, x: Array, u: Array, kicks: Any = None) -> Array:
        rates = [Name(state.name, state.primes + 1) for state in self.system.state_names]
        return self.evaluate([*rates], t, x, u, kicks)

    @property
    def dynamics(self) -> Dynamics:
        return "stochastic" if self.system.driven else "deterministic"

    @property
    def has_network(self) -> bool:
        return bool(self.system.nets)

    @property
    def symbolic(self) -> bool:
        return True

    @property
    def lists_values(self) -> bool:
        return bool(self.system.parameters)

    def diffusion(self, t: Array, x: Array, u: Array) -> Array:
        return jax.jacfwd(self.rates, 3)(t, x, u, jnp.zeros(len(self.system.driven)))

    def observe(self, t: Array, x: Array, u: Array) -> Array:
        return self.evaluate([name for _, name in self.system.observed], t, x, u)

    def start_values(self, t: Array, u: Array) -> Array:
        unused = jnp.zeros(len(self.states))
        return self.evaluate([start.value for start in self.system.starts], t, unused, u)

    @property
    def measured_states(self) -> tuple[int | None, ...]:
        return self.system.measured_states

    @property
    def stated_starts(self) -> tuple[tuple[int, float | None], ...]:
        return tuple(
            (self.system.states.index(each.target.label), each.time) for each in self.system.starts
        )

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return self.system.parameters

    @property
    def prior_groups(self) -> np.ndarray:
        groups = np.full(len(self.theta), -1)
        for net, weights in self.nets:
            groups[weights] = groups.max() + 1 + net.prior_groups
        return groups

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = super().bounds
        for index, name in enumerate(self.system.parameters):
            low[index], high[index] = self.system.bounds[name]
        return low, high

    @property
    def sees_time(self) -> bool:
        used = {name.name for each in self.system.definitions.values() for name in names(each)}
        return not used.isdisjoint(self.system.time_names)

    def without_starts(self) -> Self:
        return self.replace(system=replace(self.system, starts=()))

    def text(self, digits: int = 12) -> str:
        named = zip(self.system.parameters, self.theta, strict=False)
        values = {Name(name): float(f"{value:.{digits}g}") for name, value in named}
        stated = [each for each in self.system.statements if isinstance(each, Equation | Start)]
        if self.inline:
            return show_statements(
                replace(each, value=with_values(each.value, values)) for each in stated
            )
        return show_statements(
            stated + [Equation(name, number(value)) for name, value in values.items()]
        )

    def describe(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        system = self.system
        description = {
            "text": system.text,
            "observed": [[column, name.name, name.primes] for column, name in system.observed],
            "inputs": system.inputs,
            "time": system.time_names[-1] if system.time_names else None,
            "inline": self.inline,
        }
        scaling = {f"net{index}": each for index, each in enumerate(self.net_scaling)}
        return description, {"theta": self.theta, **scaling}

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        observed = {column: Name(name, primes) for column, name, primes in description["observed"]}
        system = rebuild(description["text"], observed, description["inputs"], description["time"])
        scaling = tuple(arrays[f"net{index}"] for index in range(len(system.nets)))
        return cls.of(system, arrays["theta"], net_scaling=scaling, inline=description["inline"])
