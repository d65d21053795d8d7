"""Networks that conserve an energy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from nullcline.declarations import option, switch
from nullcline.errors import NullclineError, listed
from nullcline.families.neural import Layers, check_state_names
from nullcline.pipeline.family import Family
from nullcline.spec.options import Options

if TYPE_CHECKING:
    import numpy as np

    from nullcline.data.arranging import Arranged
    from nullcline.data.column_roles import Roles
    from nullcline.data.dataset import Data
    from nullcline.data.table import Table
    from nullcline.inference.estimate import Estimate


@dataclass(frozen=True)
class Hamiltonian(Layers):
    """A learned energy H(q, p), which the field conserves.

    The positions are the first half of the states and the momenta the second, unless named. If all
    the states are named as positions, the momenta are hidden. A `separable` H is T(p) + V(q).
    `friction` adds a drag that can only lose energy.
    """

    name = "hamiltonian"
    noun = "a Hamiltonian network"

    positions: Sequence[str] = option((), "hamiltonian: the positions, as X,Y.")
    momenta: Sequence[str] = option((), "hamiltonian: their momenta, in order.")
    separable: bool = switch(False, "hamiltonian: H = T(p) + V(q).")
    friction: bool = switch(False, "hamiltonian: add a drag.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.activation == "relu":
            raise NullclineError("The slope of relu jumps, and so would the field. Use tanh.")

    def layers(self, states: int) -> tuple[int, ...]:
        """One function holds the whole field, so more states need more units."""
        return (self.width or min(8 + 8 * states, 96),) * self.depth

    def ends(self, states: int, inputs: int) -> tuple[int, int]:
        return states + inputs, 1

    def trained(
        self, data: Data, noise: str, rng: np.random.Generator, sharpness: float
    ) -> Estimate:
        from nullcline.families.hamiltonian.start import train_hamiltonian

        return train_hamiltonian(self, data, noise, rng, sharpness)

    def assign_roles(self, tables: list[Table], options: Options) -> tuple[Self, Roles, list[str]]:
        from nullcline.spec.request import named_columns
        from nullcline.spec.series import learned_roles

        positions = named_columns(tables[0], self.positions, "a position")
        momenta = named_columns(tables[0], self.momenta, "a momentum")
        states = positions + momenta if positions and momenta else []
        named = replace(self, positions=positions, momenta=momenta)
        return named, *learned_roles(tables, options, states)

    def resolved(self, arranged: Arranged, options: Options) -> Self:
        """With every state named as a position or a momentum."""
        positions, momenta = list(self.positions), list(self.momenta)
        states, hidden = arranged.data.roles.outputs, options.hidden or 0
        check_state_names([*positions, *momenta], states)
        if positions or momenta:
            rest = [name for name in states if name not in positions + momenta]
            positions, momenta = positions or rest, momenta or rest
        else:
            half = len(states) if hidden else len(states) // 2
            positions, momenta = list(states[:half]), list(states[half:])
        if sorted(positions + momenta) != sorted(states) or len(momenta) not in (0, len(positions)):
            raise NullclineError(
                "A Hamiltonian needs a momentum for each position, and so an even number of "
                f"states; of {listed(states)}, there would be {len(positions)} positions and "
                f"{len(momenta)} momenta. Choose the states with --states, or pair them with "
                "--positions and --momenta. If only positions are measured, name them all with "
                "--positions."
            )
        if hidden not in (0, len(positions) - len(momenta)):
            raise NullclineError(
                "The hidden states of a Hamiltonian are its momenta, one for each position. Drop "
                "hidden, and name the measured positions with --positions."
            )
        return replace(self, positions=tuple(positions), momenta=tuple(momenta))

    def in_latents(self) -> Family:
        return replace(self, positions=(), momenta=())
