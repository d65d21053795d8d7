"""An Itô equation whose noise is additive once each state is transformed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nullcline.language.printer import quote
from nullcline.models.arrays import namespace
from nullcline.models.base import Dynamics, Model
from nullcline.models.network import Network
from nullcline.models.schema import Arrays, Header
from nullcline.models.transforms import Transform
from nullcline.shapes import (
    Array,
    Float,
    Inputs,
    Int,
    Matrix,
    PerState,
    Scalar,
    State,
    ThetaIndices,
)

# The powers of the state as which a noise may grow. Unless the state is positive, the transform
# would be no other beyond 1.
POWERS, MOST_SIGNED_POWER = (-1.0, 2.0), 0.98
# Sharper bends would slow the inverse.
MOST_BEND = 1.5


@dataclass(frozen=True, eq=False)
class Additive(Model):
    """A field with constant noise. `theta` is the field's; the variance of each state's own source
    of noise, in `units`; and what each state takes of the sources before it."""

    kind: ClassVar[str] = "additive"
    dynamics: ClassVar[Dynamics] = "stochastic"

    field: Model
    units: PerState

    @classmethod
    def of(cls, field: Model, units: PerState) -> Self:
        """With independent noises of those variances."""
        size = len(units)
        theta = np.r_[field.theta, np.ones(size), np.zeros(size * (size - 1) // 2)]
        return cls(theta, field.states, field.outputs, field.inputs, field, units)

    @property
    def drift(self) -> Model:
        """The field, at its present values."""
        return self.field.replace(theta=self.theta[: len(self.field.theta)])

    @property
    def _sources(self) -> tuple[Matrix, State]:
        """U and d, with U·diag(d)·Uᵀ the covariance."""
        size, own = len(self.units), self.theta[len(self.field.theta) :]
        places = np.ones((size, size), dtype=int) - np.eye(size, dtype=int)
        places[np.tril_indices(size, -1)] = 2 + np.arange(len(own) - size)
        entries = namespace(own).concatenate([np.array([1.0, 0.0]), own[size:]])
        return entries[places] * np.sqrt(self.units)[:, None], own[:size]

    @property
    def factor(self) -> Matrix:
        """The diffusion, which is the same everywhere."""
        (mixing, variances), xp = self._sources, namespace(self.theta)
        return mixing * xp.where(variances > 0, xp.sqrt(xp.where(variances > 0, variances, 1)), 0)

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        return self.drift.rates(t, x, u)

    def diffusion(self, t: Scalar, x: State, u: Inputs) -> Matrix:
        return self.factor

    def process_covariance(self, t: Scalar, x: State, u: Inputs) -> Matrix:
        mixing, variances = self._sources
        return (mixing * variances) @ mixing.T


class Conjugacy(NamedTuple):
    """A model in z = h(x), and the transform of each state. The states are an array's last axis."""

    model: Additive
    transforms: list[Transform]

    def forward(self, x: Array) -> tuple[Array, Array, Array]:
        """h, h' and h''/h'."""
        parts = zip(
            *(each(own) for each, own in zip(self.transforms, x.T, strict=True)), strict=True
        )
        z, slopes, turns = (namespace(x, self.model.theta).stack(list(each)).T for each in parts)
        return z, slopes, turns

    def extended(self, x: State, floors: State) -> tuple[State, State]:
        """h and h' of readings, as each transform extends them below its floor."""
        parts = zip(*map(Transform.extended, self.transforms, x, floors), strict=True)
        z, slopes = (namespace(x, self.model.theta).stack(list(each)) for each in parts)
        return z, slopes

    def inverse(self, z: Array) -> Array:
        """The x of this z."""
        found = [each.inverse(own) for each, own in zip(self.transforms, z.T, strict=True)]
        return namespace(*found).stack(found).T


@dataclass(frozen=True, eq=False)
class Conjugated(Model):
    """An `Additive` model in z, pulled back by Itô's formula. `theta` is that model's, and then
    each state's power and bends."""

    kind: ClassVar[str] = "lamperti"
    dynamics: ClassVar[Dynamics] = "stochastic"
    has_network: ClassVar[bool] = True

    inner: Additive
    # The fields of each transform that are not fitted.
    fixed: Float[np.ndarray, "states 5"]

    @classmethod
    def of(cls, inner: Additive, transforms: Sequence[Transform]) -> Self:
        """The model whose `conjugacy` these are."""
        theta = np.r_[inner.theta, *(np.r_[each.power, each.bends] for each in transforms)]
        fixed = np.array([each[:5] for each in transforms], dtype=float)
        return cls(theta, inner.states, inner.outputs, inner.inputs, inner, fixed)

    @property
    def transform_places(self) -> Int[np.ndarray, "states 1+bends"]:
        """Where each state's power, and then its bends, lie in `theta`."""
        return np.arange(len(self.inner.theta), len(self.theta)).reshape(len(self.states), -1)

    @property
    def conjugacy(self) -> Conjugacy:
        transforms = [
            Transform(bool(positive), low, high, centre, unit, own[0], own[1:])
            for (positive, low, high, centre, unit), own in zip(
                self.fixed.tolist(), self.theta[self.transform_places], strict=True
            )
        ]
        return Conjugacy(self.inner.replace(theta=self.theta[: len(self.inner.theta)]), transforms)

    @property
    def sees_time(self) -> bool:
        return self.inner.field.sees_time

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        xp, inner = namespace(self.theta, x), self.conjugacy.model
        z, slopes, turns = self.conjugacy.forward(x)
        variances = xp.diag(inner.process_covariance(t, z, u))
        drift = (inner.rates(t, z, u) - variances * turns / (2 * slopes)) / slopes
        return xp.where(x > np.where(self.fixed[:, 0], 0, -np.inf), drift, np.nan)

    def diffusion(self, t: Scalar, x: State, u: Inputs) -> Matrix:
        return self.conjugacy.model.factor / self.conjugacy.forward(x)[1][:, None]

    def process_covariance(self, t: Scalar, x: State, u: Inputs) -> Matrix:
        z, slopes, _ = self.conjugacy.forward(x)
        return self.conjugacy.model.process_covariance(t, z, u) / slopes / slopes[:, None]

    @property
    def prior_groups(self) -> ThetaIndices:
        """The network's, and one for each state's bends."""
        own = self.inner.field.prior_groups
        groups = np.r_[own, np.full(len(self.theta) - len(own), -1)]
        groups[self.transform_places[:, 1:]] = own.max() + 1 + np.arange(len(self.states))[:, None]
        return groups

    def _bounded(self) -> dict[int, tuple[float, float]]:
        first = len(self.inner.field.theta)
        found = dict.fromkeys(range(first, first + len(self.states)), (0.0, np.inf))
        for (power, *bends), positive in zip(self.transform_places, self.fixed[:, 0], strict=True):
            found[power] = POWERS if positive else (POWERS[0], MOST_SIGNED_POWER)
            found |= dict.fromkeys(bends, (-MOST_BEND, MOST_BEND))
        return found

    def text(self, digits: int = 12) -> str:
        (inner, transforms), lines = self.conjugacy, self.inner.field.text().splitlines()
        sources = ["dW"]
        if len(lines) > 1:
            prefix = "W"
            while any(name.startswith(prefix) for name in self.states + self.inputs):
                prefix += "_"
            sources = [f"{prefix}{number + 1}" for number in range(len(lines))]
        for at, (name, transform) in enumerate(zip(self.states, transforms, strict=True)):
            size, shape = _noise_shape(transform, quote(name), digits)
            for value, source in zip(size * inner.factor[at], sources, strict=True):
                if value:
                    lines[at] += f" {'-' if value < 0 else '+'} {abs(value):.{digits}g}*"
                    lines[at] += shape + source
        return "\n".join(lines + [f"{each} = dW" for each in sources if each != "dW"])

    def describe(self) -> tuple[Header, Arrays]:
        header, arrays = self.conjugacy.model.drift.describe()
        noise, transforms = np.split(self.theta, [len(arrays["theta"]), len(self.inner.theta)])[1:]
        own = {"units": self.inner.units, "noise": noise, "fixed": self.fixed}
        return header, arrays | own | {"transforms": transforms}

    @classmethod
    def restore(cls, header: Header, arrays: Arrays, **given: Any) -> Self:
        inner = Additive.of(field := Network.restore(header, arrays), arrays["units"])
        theta = np.r_[field.theta, arrays["noise"], arrays["transforms"]]
        return cls(theta, field.states, field.outputs, field.inputs, inner, arrays["fixed"])


def _noise_shape(transform: Transform, name: str, digits: int) -> tuple[float, str]:
    """1/h', as a number and the text of a factor."""
    if transform.bends.any() or (transform.power and not transform.positive):
        return 1 / transform(np.float64(transform.centre))[1], f"net({name})*"
    size = 1 / transform(np.float64(transform.unit))[1] / transform.unit**transform.power
    return size, f"{name}^{transform.power:.{digits}g}*" if transform.power else ""
