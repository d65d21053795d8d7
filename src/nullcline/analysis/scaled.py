"""A model as the analyses see it: on a box of ±1, with one quantity that may be varied."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from nullcline.models.base import Model
from nullcline.shapes import AnyTheta, Inputs, Scalar, State


@dataclass(frozen=True, eq=False)
class Scaled(Model):
    """Its states are (x − middle)/half. Its one input is the value of what is varied."""

    kind: ClassVar[str] = "scaled"

    inner: Model
    middle: State
    half: State
    # The inner model's inputs; and how they and its parameters move with a unit of the value.
    held: Inputs
    by_input: Inputs
    by_theta: AnyTheta

    @classmethod
    def of(cls, model: Model, middle: State, half: State, held: Inputs) -> Self:
        """With nothing varied."""
        names = model.states, model.states, ("value",)
        return cls(model.theta, *names, model, middle, half, held, 0 * held, 0 * model.theta)

    def varying(self, name: str) -> Self:
        """With the parameter or input of that name given by the value."""
        by_theta = np.zeros(len(self.theta))
        if name in self.inner.parameter_names:
            by_theta[self.inner.parameter_names.index(name)] = 1
        by_input = np.array([each == name for each in self.inner.inputs], dtype=float)
        theta, held = np.where(by_theta, 0, self.theta), np.where(by_input, 0, self.held)
        return self.replace(theta=theta, held=held, by_theta=by_theta, by_input=by_input)

    @property
    def interval(self) -> float | None:
        return self.inner.interval

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        """Of a map, the mean over one step."""
        model = self.inner.replace(theta=self.theta + u[0] * self.by_theta)
        x, u = self.middle + self.half * x, self.held + u[0] * self.by_input
        if model.interval:
            return (model.advance(x, u, u) - x) / model.interval / self.half
        return model.rates(t, x, u) / self.half

    def advance(self, x: State, u_begin: Inputs, u_end: Inputs) -> State:
        return x + self.interval * self.rates(0.0, x, u_begin)
