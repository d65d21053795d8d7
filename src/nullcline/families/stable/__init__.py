"""Networks under which every start comes to rest, or is forgotten."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from nullcline.arguments import check_finite
from nullcline.declarations import option
from nullcline.errors import NullclineError
from nullcline.families.neural import Layers, check_state_names
from nullcline.spec.options import Options

if TYPE_CHECKING:
    import numpy as np

    from nullcline.data.arranging import Arranged
    from nullcline.data.column_roles import Roles
    from nullcline.data.dataset import Data
    from nullcline.inference.estimate import Estimate
    from nullcline.models.stable import RestingNetwork
    from nullcline.pipeline.solution import Check


def _check_equilibrium(name: str, values: object) -> None:
    if not isinstance(values, Mapping):
        raise NullclineError(f"{name} must map states to values, as in {{'x': 0}}.")
    for state, value in values.items():
        check_finite(f"The equilibrium of {state!r}", value)


@dataclass(frozen=True)
class Stable(Layers):
    """A field with a Lyapunov function, under which every start goes to one equilibrium.

    `equilibrium` gives its value for some or all states; the rest are estimated.
    """

    name = "stable"
    noun = "a stable network"

    equilibrium: Mapping[str, float] | None = option(
        help="stable, diffeomorphic: where it rests, as x=0,v=0.",
        check=_check_equilibrium,
        pairs=True,
    )

    def layers(self, states: int) -> tuple[int, ...]:
        return (self.width or 12,) * self.depth

    def ends(self, states: int, inputs: int) -> tuple[int, int]:
        return states + inputs, states**2

    def trained(
        self, data: Data, noise: str, rng: np.random.Generator, sharpness: float
    ) -> Estimate:
        from nullcline.families.stable.start import train_resting

        return train_resting(self, data, noise, rng, sharpness)

    @property
    def model_class(self) -> type[RestingNetwork]:
        """What it fits."""
        from nullcline.models.stable import StableNetwork

        return StableNetwork

    @property
    def checks(self) -> tuple[Check, ...]:
        from nullcline.families.stable.checks import comes_to_rest

        return (comes_to_rest,)

    def resolved(self, arranged: Arranged, options: Options) -> Self:
        roles = arranged.data.roles
        check_state_names(self.equilibrium or (), roles.outputs)
        if options.hidden or roles.inputs:
            raise NullclineError(
                f"A {self.name} model has one fixed equilibrium among the measured states, so it "
                "takes no inputs and no hidden states. Drop them, or use the model neural; "
                "contractive takes inputs too."
            )
        return self


@dataclass(frozen=True)
class Diffeomorphic(Stable):
    """A stable linear field z' = Az, seen through an invertible map z = ψ(x). Both are learned.

    The map is a chain of `width` times `depth` units. `equilibrium` is as for `Stable`.
    """

    name = "diffeomorphic"
    noun = "a linear field through an invertible map"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.activation == "relu":
            raise NullclineError("The slope of relu jumps, and so would the field. Use tanh.")

    def layers(self, states: int) -> tuple[int, ...]:
        return Layers.layers(self, states)

    def size(self, roles: Roles, options: Options) -> tuple[int, int]:
        states = len(roles.outputs)
        return states, 2 * states**2 + sum(self.layers(states)) * (2 * states + 1)

    @property
    def model_class(self) -> type[RestingNetwork]:
        from nullcline.models.diffeomorphic import DiffeomorphicNetwork

        return DiffeomorphicNetwork

    @property
    def checks(self) -> tuple[Check, ...]:
        from nullcline.families.stable.approach import rests_in_one_place

        return (*super().checks, rests_in_one_place)


@dataclass(frozen=True)
class Contractive(Layers):
    """A field under which any two runs with the same inputs approach each other, at a stated rate.

    It is a network with one hidden layer plus a linear term.
    """

    name = "contractive"
    noun = "a contractive network"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.depth > 1:
            raise NullclineError(
                "A contractive model's guarantee is for one hidden layer. Drop depth, and give a "
                "greater width."
            )

    def trained(
        self, data: Data, noise: str, rng: np.random.Generator, sharpness: float
    ) -> Estimate:
        from nullcline.families.stable.barrier import train_contractive

        return train_contractive(self, data, noise, rng, sharpness)

    @property
    def checks(self) -> tuple[Check, ...]:
        from nullcline.families.stable.approach import forgets_its_start

        return (forgets_its_start,)

    def resolved(self, arranged: Arranged, options: Options) -> Self:
        if options.hidden:
            raise NullclineError(
                "A contractive model has no hidden states. Drop hidden, or use the model neural."
            )
        return self
