"""The user's own Equinox module as the vector field."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from nullcline.families.learned import Scalable
from nullcline.spec.options import Options

if TYPE_CHECKING:
    from nullcline.backends.jax.modules import ModuleForm
    from nullcline.data.arranging import Arranged
    from nullcline.data.column_roles import Roles
    from nullcline.families.learned.trials import Trials
    from nullcline.pipeline.candidate import Candidate


@dataclass(frozen=True, eq=False, repr=False)
class Custom(Scalable):
    """An Equinox module `f(t, x, u)` that returns the rates of x, in the table's own units.

    x holds the measured columns and then any hidden states; u the inputs. Every floating-point
    array of the module is fitted, from the values that it has.
    """

    name = "custom"

    module: Any

    def __post_init__(self) -> None:
        # What is no module is refused now.
        _ = self.form

    def __repr__(self) -> str:
        return f"Custom({self.form.name}(...))"

    @cached_property
    def form(self) -> ModuleForm:
        """The module without its weights."""
        from nullcline.backends.jax.modules import ModuleForm

        return ModuleForm(self.module)

    @property
    def activity(self) -> str:
        return f"Training {self.form.name}"

    def size(self, roles: Roles, options: Options) -> tuple[int, int]:
        return len(roles.outputs) + (options.hidden or 0), len(self.form.theta)

    def takes_many_weights(self, options: Options) -> bool:
        return True

    def resolved(self, arranged: Arranged, options: Options) -> Self:
        roles = arranged.data.roles
        hidden = tuple(f"hidden state {at + 1}" for at in range(options.hidden or 0))
        self.form.check(roles.outputs + hidden, roles.inputs)
        return self

    def entries(self, trials: Trials, hidden: int) -> list[Candidate]:
        from nullcline.families.custom.candidates import entries

        return entries(self, trials, hidden)
