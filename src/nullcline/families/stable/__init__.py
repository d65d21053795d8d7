"""Networks under which every start comes to rest."""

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
    from nullcline.data.dataset import Data
    from nullcline.inference.estimate import Estimate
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
        help="stable: where it rests, as x=0,v=0.", check=_check_equilibrium, pairs=True
    )

    def layers(self, states: int) -> tuple[int, ...]:
        return (self.width or 12,) * self.depth

    def ends(self, states: int, inputs: int) -> tuple[int, int]:
        return states + inputs, states**2

    def trained(
        self, data: Data, noise: str, rng: np.random.Generator, sharpness: float
    ) -> Estimate:
        from nullcline.families.stable.start import train_stable

        return train_stable(self, data, noise, rng, sharpness)

    @property
    def checks(self) -> tuple[Check, ...]:
        from nullcline.families.stable.checks import comes_to_rest

        return (comes_to_rest,)

    def resolved(self, arranged: Arranged, options: Options) -> Self:
        roles = arranged.data.roles
        check_state_names(self.equilibrium or (), roles.outputs)
        if options.hidden or roles.inputs:
            raise NullclineError(
                "A stable model has one fixed equilibrium among the measured states, so it takes "
                "no inputs and no hidden states. Drop them, or use the model neural."
            )
        return self
