"""A vector field that is the user's own Equinox module."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from nullcline.errors import NullclineError
from nullcline.language.printer import quote
from nullcline.models.base import Model
from nullcline.models.held import Held, Shapes
from nullcline.models.schema import STATIC, Arrays, Header, one, several
from nullcline.shapes import AnyTheta, Float, Inputs, Scalar, State, Theta, ThetaIndices

# Points at which a file holds the rates, and the share of their size by which they may differ.
_PROBES, _ROUNDING = 8, 1e-6
Leaves = tuple[tuple[str, tuple[int, ...]], ...]


class Form(Protocol):
    """A module without its weights."""

    name: str
    # The path and the shape of each array of weights, in the order of theta.
    leaves: Leaves
    held: Held | None

    @property
    def shapes(self) -> Shapes:
        """Of each array, as a matrix."""

    def holding(self, held: Held) -> Self:
        """With only the other weights in theta."""

    def __call__(self, theta: AnyTheta, t: Scalar, x: State, u: Inputs) -> State:
        """The rates under these weights."""

    def filled(self, theta: Theta) -> Any:
        """The module with these weights."""

    def check(self, states: tuple[str, ...], inputs: tuple[str, ...]) -> None:
        """Refuse, unless it gives a rate for each of these states."""


@dataclass(frozen=True, eq=False)
class CustomField(Model):
    """`theta` is every floating-point array of the module, flattened, less any held weights."""

    kind: ClassVar[str] = "custom"
    has_network: ClassVar[bool] = True

    form: Form = field(metadata=STATIC)
    timed: bool = field(metadata=STATIC)

    @property
    def module(self) -> Any:
        """The user's module, with the fitted weights."""
        return self.form.filled(self.theta)

    @property
    def sees_time(self) -> bool:
        return self.timed

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        return self.form(self.theta, t, x, u)

    @property
    def prior_groups(self) -> ThetaIndices:
        """A group for each array. A single number is more likely a constant, and has no prior."""
        shapes = [shape for _, shape in self.form.leaves]
        is_array = np.array([bool(shape) for shape in shapes])
        groups = np.where(is_array, np.cumsum(is_array) - 1, -1)
        groups = np.repeat(groups, [np.prod(shape, dtype=int) for shape in shapes])
        return groups[self.held_weights.fitted] if self.held_weights else groups

    @property
    def held_weights(self) -> Held | None:
        return self.form.held

    @property
    def weight_shapes(self) -> list[tuple[int, int]]:
        return self.form.shapes

    def text(self, digits: int = 12) -> str:
        seen = [*map(quote, self.states + self.inputs), *(["t"] if self.timed else [])]
        return "\n".join(f"{quote(state)}' = net({', '.join(seen)})" for state in self.states)

    def describe(self) -> tuple[Header, Arrays]:
        header, arrays = super().describe()
        assert self.domain is not None
        shares = np.random.default_rng(0).random((_PROBES, len(self.states + self.inputs)))
        points = self.domain.low + shares * (self.domain.high - self.domain.low)
        header |= {"module": self.form.name, "leaves": self.form.leaves, "sees_time": self.timed}
        if self.held_weights:
            more = self.held_weights.describe()
            header, arrays = header | more[0], arrays | more[1]
        return header, arrays | {"probes": points, "probed_rates": self._rates_at(points)}

    @classmethod
    def restore(cls, header: Header, arrays: Arrays, **given: Any) -> Self:
        """The file holds no code, so the `form` is given, and must compute what was saved."""
        name, form = one(str, header["module"]), given.get("form")
        leaves = tuple((one(str, path), several(int, shape)) for path, shape in header["leaves"])
        if form is None:
            raise NullclineError(
                f"This file holds only the weights of an Equinox module, {name!r:.60}. Open it in "
                f"Python by nc.load(path, like=module), with a module that has {_listed(leaves)}."
            )
        if form.leaves != leaves:
            raise NullclineError(
                f"The file is of a module {name!r:.60} with {_listed(leaves)}, but like has "
                f"{_listed(form.leaves)}. Build it as it was built for the fit."
            )
        if held := Held.restore(form.shapes, header, arrays):
            form = form.holding(held)
        model = super().restore(header, arrays, form=form, timed=one(bool, header["sees_time"]))
        form.check(model.states, model.inputs)
        saved = arrays["probed_rates"]
        allowed = _ROUNDING * np.abs(np.nan_to_num(saved)).max(axis=0)
        if not np.allclose(model._rates_at(arrays["probes"]), saved, 0, allowed, equal_nan=True):
            raise NullclineError(
                f"With the saved weights, like gives other rates than the fitted {name!r:.60} did. "
                "Its activation, a constant or its code differs; build it as it was for the fit."
            )
        return model

    def _rates_at(
        self, points: Float[np.ndarray, "probes variables"]
    ) -> Float[np.ndarray, "probes states"]:
        states, inputs = np.hsplit(points, [len(self.states)])
        return np.array(list(map(self.rates, np.linspace(0, 1, len(points)), states, inputs)))


def _listed(leaves: Leaves, most: int = 12) -> str:
    shown = ", ".join(f"{path:.60} of shape {shape}" for path, shape in leaves[:most])
    return f"the arrays {shown}" + (f" and {len(leaves) - most} more" if len(leaves) > most else "")
