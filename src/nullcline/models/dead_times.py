"""Any model in continuous time, with inputs that act late."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any, ClassVar, Self

import numpy as np

from nullcline.language.ode_parser import parse
from nullcline.language.printer import show_statements
from nullcline.language.resolver import rebuild
from nullcline.language.tree import AT, Expression, Name, Number, apply, rewrite
from nullcline.models.base import Model
from nullcline.models.equations import Equations
from nullcline.models.held import Held
from nullcline.models.schema import Arrays, Header, one
from nullcline.shapes import Array, Float, Inputs, PerInput, Scalar, State, ThetaIndices, ThetaMask


@dataclass(frozen=True, eq=False)
class DeadTimes(Model):
    """`theta` is that of the `plant`, and then the dead time of each input."""

    kind: ClassVar[str] = "dead times"

    plant: Model

    @property
    def undelayed(self) -> Model:
        return self.plant.replace(theta=self.theta[: len(self.plant.theta)])

    @property
    def delayed_inputs(self) -> tuple[int, ...]:
        return tuple(range(len(self.inputs)))

    def delays(self) -> Float[Array, " delays"]:
        return self.theta[len(self.plant.theta) :]

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        return self.undelayed.rates(t, x, u)

    def observe(self, t: Scalar, x: State, u: Inputs) -> Float[Array, " columns"]:
        return self.undelayed.observe(t, x, u)

    def energy(self, x: State, u: Inputs) -> Scalar:
        return self.undelayed.energy(x, u)

    @property
    def has_network(self) -> bool:
        return self.plant.has_network

    @property
    def symbolic(self) -> bool:
        return self.plant.symbolic

    @property
    def sees_time(self) -> bool:
        return self.plant.sees_time

    @property
    def is_hybrid(self) -> bool:
        return self.plant.is_hybrid

    @property
    def measured_states(self) -> tuple[int | None, ...]:
        return self.plant.measured_states

    @property
    def held_weights(self) -> Held | None:
        return self.plant.held_weights

    @property
    def prior_groups(self) -> ThetaIndices:
        return np.pad(self.plant.prior_groups, (0, len(self.inputs)), constant_values=-1)

    @property
    def first_layer(self) -> tuple[ThetaMask, ThetaMask]:
        weights, biases = (np.pad(each, (0, len(self.inputs))) for each in self.plant.first_layer)
        return weights, biases

    def _bounded(self) -> dict[int, tuple[float, float]]:
        own = range(len(self.plant.theta), len(self.theta))
        return self.plant._bounded() | dict.fromkeys(own, (0.0, np.inf))

    def text(self, digits: int = 12) -> str:
        lengths = {
            name: Number(float(f"{length:.{digits}g}"))
            for name, length in zip(self.inputs, self.delays(), strict=True)
            if length > 0
        }
        return _with_earlier_inputs(self.undelayed.text(digits), lengths, "t")

    def describe(self) -> tuple[Header, Arrays]:
        header, arrays = self.undelayed.describe()
        return header | {"plant": self.plant.kind}, arrays | {"dead_times": self.delays()}

    @classmethod
    def restore(cls, header: Header, arrays: Arrays, **given: Any) -> Self:
        from nullcline.models.kinds import model_class

        if (kind := one(str, header["plant"])) == cls.kind:
            raise ValueError("dead times are given twice")
        plant = model_class(kind).restore(header, arrays, **given)
        return cls.of(plant, arrays["dead_times"].reshape(len(plant.inputs)))

    @classmethod
    def of(cls, plant: Model, times: Sequence[float] | PerInput) -> Self:
        """The plant with these dead times."""
        if plant.interval or plant.dynamics != "deterministic":
            raise plant.lacks("a deterministic vector field")
        return cls(np.r_[plant.theta, times], plant.states, plant.outputs, plant.inputs, plant)


@singledispatch
def with_dead_times(model: Model, times: Sequence[float] | PerInput) -> Model:
    """The model with each input acting that much later. The dead times join `theta`."""
    return DeadTimes.of(model, times)


@with_dead_times.register
def _in_equations(model: Equations, times: Sequence[float] | PerInput) -> Model:
    """Each dead time above zero is a parameter, named after its input."""
    old, late = model.system, [each for each in zip(model.inputs, times, strict=True) if each[1]]
    taken = {*old.parameters, *old.inputs, *old.definitions, *old.states, *old.outputs}
    values, lengths = dict(zip(old.parameters, model.theta, strict=False)), {}
    for name, time in late:
        own = f"{name}_delay"
        while own in taken:
            own += "_"
        values[own], lengths[name] = time, Name(own)
    if not late:
        return model
    if not old.time_names:
        return DeadTimes.of(model, times)
    text = _with_earlier_inputs(old.text, lengths, old.time_names[0])
    system = rebuild(text, dict(old.observed), old.inputs, old.time_names[-1], old.dose_columns)
    named = [values[name] for name in system.parameters]
    return model.replace(system=system, theta=np.r_[named, model.theta[len(old.parameters) :]])


def _with_earlier_inputs(text: str, lengths: dict[str, Any], clock: str) -> str:
    by_label = {Name(name).label: length for name, length in lengths.items()}

    def earlier(part: Expression) -> Expression:
        if part.label not in by_label:
            return part
        return apply(AT, part, apply("-", Name(clock), by_label[part.label]))

    return show_statements(each.rewritten(lambda e: rewrite(e, earlier)) for each in parse(text))
