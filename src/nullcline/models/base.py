"""What every model is."""

import copy
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, ClassVar, Literal, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from nullcline.backends.jax import paths
from nullcline.backends.jax.steps import product
from nullcline.errors import NullclineError
from nullcline.language.tree import Expression
from nullcline.models.domain import Domain

Dynamics = Literal["deterministic", "stochastic", "chain", "field"]


class Model(eqx.Module):
    """How a state advances, what is observed of it, its parameters, and its domain.

    Everything is in the user's units. `theta` is the one flat vector of all that is fitted.
    """

    kind: ClassVar[str]

    theta: Any
    states: tuple[str, ...] = eqx.field(static=True)
    outputs: tuple[str, ...] = eqx.field(static=True)
    inputs: tuple[str, ...] = eqx.field(static=True)
    domain: Domain | None = eqx.field(static=True, default=None, kw_only=True)

    @property
    def dynamics(self) -> Dynamics:
        """How it advances: by a field or a map, by an Itô equation, by jumps, or over space too."""
        return "deterministic"

    @property
    def has_network(self) -> bool:
        """Whether some of `theta` are the weights of a network."""
        return False

    @property
    def symbolic(self) -> bool:
        """Whether its equations are formulas that can be printed, perhaps around a `net(...)`."""
        return False

    @property
    def lists_values(self) -> bool:
        """Whether the point of fitting it is its named parameters, which a result lists."""
        return False

    @property
    def conservative(self) -> bool:
        """Whether its field follows from a Hamiltonian."""
        return False

    def evaluate(self, expressions: Sequence[Expression], t: Array, x: Array, u: Array) -> Array:
        """The value of each expression in the names of its equations."""
        raise self.lacks("equations")

    def rates(self, t: Array, x: Array, u: Array) -> Array:
        """The vector field, for the kinds that have one."""
        raise self.lacks("a vector field")

    @property
    def interval(self) -> float | None:
        """The one time step that a map serves; None for a model in continuous time."""
        return None

    def advance(self, x: Array, u_begin: Array, u_end: Array) -> Array:
        """The state one `interval` later."""
        raise self.lacks("a flow map")

    @property
    def is_stochastic(self) -> bool:
        return self.dynamics in ("stochastic", "chain")

    def diffusion(self, t: Array, x: Array, u: Array) -> Array:
        """How strongly each source of noise, a column, drives each state."""
        raise self.lacks("noise that drives its states")

    def process_covariance(self, t: Array, x: Array, u: Array) -> Array:
        """The covariance that the states gain in unit time."""
        sizes = self.diffusion(t, x, u)
        return product(sizes, sizes.T)

    def wander(
        self,
        states: np.ndarray,
        starts: np.ndarray,
        legs: paths.Legs,
        rng: np.random.Generator,
        tilts: np.ndarray | None,
    ) -> np.ndarray:
        """Random paths across some intervals, by row and path."""
        from nullcline.backends.jax.wandering import wander

        keys = rng.integers(2**32, size=(len(starts), 2), dtype=np.uint32)
        return np.asarray(wander(self, states, starts, legs, keys, tilts))

    def energy(self, x: Array, u: Array) -> Array:
        """A Hamiltonian or a Lyapunov function, for the kinds that learn one."""
        raise self.lacks("a learned energy")

    def observe(self, t: Array, x: Array, u: Array) -> Array:
        """The value of each measured column."""
        return x[: len(self.outputs)]

    def start_values(self, t: Array, u: Array) -> Array:
        """The value of each of the `stated_starts`."""
        return jnp.zeros(0)

    @property
    def measured_states(self) -> tuple[int | None, ...]:
        """For each column, the state that it measures; None if it is a function of them."""
        return tuple(range(len(self.outputs)))

    @property
    def stated_starts(self) -> tuple[tuple[int, float | None], ...]:
        """States whose value is given, each with the time; None is the first row of a run."""
        return ()

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The leading entries of `theta`, which mean something to a reader."""
        return ()

    @property
    def prior_groups(self) -> np.ndarray:
        """For each entry of `theta`, the group whose prior it shares; -1 for no prior."""
        return np.full(len(self.theta), -1)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.full(len(self.theta), -np.inf), np.full(len(self.theta), np.inf)

    @property
    def hidden(self) -> tuple[str, ...]:
        """The states that no column measures directly."""
        return tuple(name for i, name in enumerate(self.states) if i not in self.measured_states)

    @property
    def sees_time(self) -> bool:
        return False

    def without_starts(self) -> Self:
        """For stretches that begin part-way through a run."""
        return self

    def text(self, digits: int = 12) -> str:
        """The model in the equation language."""
        raise self.lacks("equations")

    def describe(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """What `restore` needs: JSON values, and arrays. By default, the fields as they are."""
        own = [each for each in fields(self) if each.name != "domain"]
        return (
            {each.name: getattr(self, each.name) for each in own if each.metadata.get("static")},
            {
                each.name: np.asarray(getattr(self, each.name))
                for each in own
                if not each.metadata.get("static")
            },
        )

    @classmethod
    def restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        given: dict[str, Any] = description | arrays
        return cls(**given)

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed; it skips construction, so it is cheap in loops."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def bare(self) -> Self:
        """Without its domain, which would make each fit of one model compile anew."""
        return self.replace(domain=None)

    def lacks(self, capability: str) -> NullclineError:
        return NullclineError(
            f"This needs {capability}, which a {self.kind!r} model does not have."
        )
