"""Networks for a vector field or a flow map, and what all the families of networks share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Self

from nullcline.declarations import choice, count, positive, switch
from nullcline.errors import NullclineError, listed, suggest
from nullcline.families.learned import SEVERAL_STATES, Entrant, Scalable, allows_matrix_free
from nullcline.families.stochastic import FilteringMethod
from nullcline.spec.options import Options

if TYPE_CHECKING:
    import numpy as np

    from nullcline.data.arranging import Arranged
    from nullcline.data.column_roles import Roles
    from nullcline.data.dataset import Data
    from nullcline.families.learned.trials import Trials
    from nullcline.inference.estimate import Estimate
    from nullcline.models.network import ScaledNetwork
    from nullcline.pipeline.candidate import Candidate, Study
    from nullcline.shapes import Float

# Units in a layer, unless another number is asked for.
_WIDTH = 24


@dataclass(frozen=True)
class Layers(Entrant):
    """The options that every network has."""

    # What the network is, in words.
    noun: ClassVar[str] = "a network"

    width: int | None = count(None, 1, 4096, "Units in each layer of a network.")
    depth: int = count(1, 1, 16, "Hidden layers of a network.")
    activation: str = choice(
        "tanh", ("tanh", "elu", "relu", "sigmoid"), "tanh, elu, relu or sigmoid."
    )

    @abstractmethod
    def trained(
        self, data: Data, noise: str, rng: np.random.Generator, sharpness: float
    ) -> Estimate:
        """By shooting, from random features whose weights have about that size."""

    def layers(self, states: int) -> tuple[int, ...]:
        """The width of each hidden layer."""
        return (self.width or _WIDTH,) * self.depth

    def ends(self, states: int, inputs: int) -> tuple[int, int]:
        """How many values the network takes and gives."""
        return states + inputs, states

    def size(self, roles: Roles, options: Options) -> tuple[int, int]:
        states = len(roles.outputs) + (options.hidden or 0)
        first, last = self.ends(states, len(roles.inputs))
        sizes = pairwise((first, *self.layers(states), last))
        return states, sum((before + 1) * after for before, after in sizes)

    @property
    def activity(self) -> str:
        return f"Training {self.noun}"

    def entries(self, trials: Trials, hidden: int) -> list[Candidate]:
        from nullcline.families.neural.candidates import network_entries

        return network_entries(self, trials)


@dataclass(frozen=True)
class Unstructured(Layers, Scalable):
    """A network plus a linear term, which Adam can train too."""

    least_large_states = SEVERAL_STATES

    def widened(self, states: int) -> Self:
        """With the width of a large network, unless one was asked for: a unit for each state, one
        for each rate, and some to spare."""
        return replace(self, width=self.width or 2 * states + _WIDTH)

    def size(self, roles: Roles, options: Options) -> tuple[int, int]:
        states = len(roles.outputs)
        has_many = states >= self.least_large_states and allows_matrix_free(options)
        return Layers.size(self.widened(states) if has_many else self, roles, options)

    def entries(self, trials: Trials, hidden: int) -> list[Candidate]:
        if not self.is_large(trials.holdout.data.roles, Options()):
            return super().entries(trials, hidden)
        from nullcline.families.neural.regressed import large_entries

        return large_entries(self, trials)

    @abstractmethod
    def features(self, data: Data) -> list[Float[np.ndarray, "rows ..."]]:
        """What it sees at each row besides the states."""

    @abstractmethod
    def build(self, data: Data, **fields: Any) -> ScaledNetwork:
        """The model, with the fields that every such network has."""

    def check_solver(self, is_default: bool) -> None:
        """Refuse a solver or an adjoint, if it has no use for them."""

    def trained(
        self, data: Data, noise: str, rng: np.random.Generator, sharpness: float
    ) -> Estimate:
        from nullcline.families.neural.networks import new_network, train_network
        from nullcline.inference.first_nodes import loose_start

        start = loose_start(data, noise)
        return train_network(new_network(self, start, rng, sharpness, may_hold=True))


@dataclass(frozen=True)
class Neural(Unstructured):
    """A vector field that is a network plus a linear term. With `time`, it also sees t."""

    name = "neural"

    time: bool = switch(False)

    def ends(self, states: int, inputs: int) -> tuple[int, int]:
        return states + inputs + (1 if self.time else 0), states

    def features(self, data: Data) -> list[Float[np.ndarray, "rows ..."]]:
        return [data.inputs, data.times] if self.time else [data.inputs]

    def build(self, data: Data, **fields: Any) -> ScaledNetwork:
        from nullcline.models.network import Network

        return Network(**fields, timed=bool(self.time))

    def entries(self, trials: Trials, hidden: int) -> list[Candidate]:
        from nullcline.families.neural.candidates import hidden_entries

        return hidden_entries(self, trials, hidden) if hidden else super().entries(trials, hidden)

    def check_driven(self) -> None:
        pass

    def stochastic_candidates(self, study: Study, method: FilteringMethod) -> list[Candidate]:
        from nullcline.families.neural.stochastic import candidate

        return [candidate(self, study, method)]


@dataclass(frozen=True)
class Map(Unstructured):
    """A network that takes each sample to the next, and so serves that time step only.

    `step` is by default the shortest time between rows.
    """

    name = "map"
    noun = "a flow map"

    step: float | None = positive()

    def ends(self, states: int, inputs: int) -> tuple[int, int]:
        return states + 2 * inputs, states

    def features(self, data: Data) -> list[Float[np.ndarray, "rows ..."]]:
        return [data.inputs, data.inputs]

    def build(self, data: Data, **fields: Any) -> ScaledNetwork:
        from nullcline.models.network import FlowMap

        return FlowMap(**fields, step=self.step or data.spacing)

    def check_solver(self, is_default: bool) -> None:
        if not is_default:
            raise NullclineError(
                "A map takes its steps with no solver and no adjoint. Drop them, or use the model "
                "neural."
            )

    def resolved(self, arranged: Arranged, options: Options) -> Self:
        from nullcline.data.even_steps import common_step, first_off_grid

        if options.hidden:
            raise NullclineError(
                "A map has no hidden states. Drop hidden, or use the model neural."
            )
        data, step = arranged.data, self.step or common_step(arranged.data)
        if (row := first_off_grid(data, step)) is not None:
            raise NullclineError(
                f"A map needs rows that are whole steps of {step:.6g} apart, but in "
                f"{arranged.run_names[data.run[row]]} time {data.times[row]:.6g} comes "
                f"{data.intervals[row]:.6g} after the row before. Use the model neural, which "
                "takes any times."
            )
        return replace(self, step=step)


def check_state_names(names: Iterable[str], states: tuple[str, ...]) -> None:
    """Refuse an option that names something else."""
    for name in names:
        if name not in states:
            raise NullclineError(
                f"{name!r} is not a state; the states are {listed(states)}.{suggest(name, states)}"
            )
