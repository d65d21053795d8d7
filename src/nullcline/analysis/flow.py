"""A model under constant inputs, on a box. States are scaled so that the box is ±1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from nullcline.analysis import switching
from nullcline.analysis.scaled import Scaled
from nullcline.arguments import check_finite
from nullcline.backends.affine import unsupported
from nullcline.backends.flows import Tangents
from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points
from nullcline.errors import NullclineError, listed, suggest, warn
from nullcline.limits import MOST_DENSE_STATES
from nullcline.models.base import Model
from nullcline.models.domain import grid, plane
from nullcline.shapes import (
    Bool,
    Complex,
    Jacobians,
    Orbits,
    PerState,
    PointStates,
    StateMatrix,
)
from nullcline.systems.sampling import check_range, known_system

Values = Mapping[str, float] | None
Box = Mapping[str, tuple[float, float]] | None
# Features are looked for this far out, and pictures show this much; runs beyond have escaped.
SEARCHED, SHOWN, ESCAPED = 2.0, 1.15, 1e3
BETWEEN_EVENTS = "This is the flow between doses and other events, which are left out."


@dataclass(frozen=True, eq=False)
class Flow:
    """Its methods take scaled states z, and the `value` of what is varied, for all or for each."""

    model: Model
    system: Scaled

    @classmethod
    def of(
        cls,
        subject: Any,
        inputs: Values = None,
        box: Box = None,
        maps: bool = False,
        timed: bool = False,
    ) -> Self:
        """The flow of a model, a fit, a name in the catalogue, or equations.

        Maps, and models that see time, are refused unless `maps` or `timed` allows them.
        """
        model = known_system(getattr(subject, "model", subject), inputs=tuple(inputs or ()))
        if model.dynamics in ("chain", "field") or (model.interval and not maps):
            raise model.lacks("a vector field")
        if model.delayed_states:
            raise NullclineError(
                f"The state {model.states[model.delayed_states[0]]!r} is delayed, so what follows "
                "depends on its whole history. Stability, cycles, portraits and exponents are "
                "found for equations in which only inputs are delayed. Use simulate."
            )
        if model.has_many_states:
            raise NullclineError(
                f"Equilibria, cycles, portraits and exponents are found for networks of at most "
                f"{MOST_DENSE_STATES} states, and this has {len(model.states)}. Use simulate."
            )
        if model.sees_time and not timed:
            raise NullclineError(
                "The rates depend on time, so nothing stands still in the state space. Lyapunov "
                "exponents and Poincaré sections can be found."
            )
        if model.has_events:
            warn(BETWEEN_EVENTS)
        ranges = _ranges(model, _coded(model, inputs or {}), box or {})
        low, high = np.array([ranges[name] for name in model.states + model.inputs], dtype=float).T
        middle, held = np.split((low + high) / 2, [len(model.states)])
        half = ((high - low) / 2)[: len(middle)]
        half = np.where(half > 0, half, np.where(middle == 0, 1, np.abs(middle)))
        return cls(model, Scaled.of(model, middle, half, held))

    def varying(self, name: str) -> Self:
        """With that parameter or input given as a `value` to each call."""
        if name not in (known := self.model.parameter_names + self.model.inputs):
            raise NullclineError(
                f"{name!r} is not a parameter or an input; those are {listed(known) or 'none'}."
                f"{suggest(name, known)}"
            )
        return replace(self, system=self.system.varying(name))

    @property
    def middle(self) -> PerState:
        """The centre of the box."""
        return self.system.middle

    @property
    def half(self) -> PerState:
        """Half of each side of the box."""
        return self.system.half

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self.model.states)

    @property
    def has_resets(self) -> bool:
        """Whether a `when` changes the state, so that runs do not follow the flow."""
        system = self.model.ode_system
        return bool(system and system.switches.conditions)

    @property
    def may_stick(self) -> bool:
        """Whether its rates switch with the state."""
        return bool(self.model.ode_system and self.model.ode_system.state_levels)

    @property
    def _switches(self) -> bool:
        return bool(self.model.ode_system and self.model.ode_system.switches.levels)

    def check_runs(self, wanted: str) -> None:
        """Refuse what is found from runs of the flow, if the model's own runs differ from those."""
        if self.has_resets:
            raise NullclineError(
                f"{wanted} are not found for equations with a when event, whose runs do not follow "
                "the flow. Use simulate; equilibria, nullclines and speeds hold between events."
            )

    def unscaled(self, z: PointStates) -> PointStates:
        """The points in the user's units."""
        return self.middle + self.half * z

    def scaled(self, state: Mapping[str, float], rest: PerState | None = None) -> PerState:
        """A state, given by name, as a scaled point. What it leaves out is taken from `rest`."""
        states = self.model.states
        for name, value in state.items():
            check_range(name, (value, value), states)
        if rest is None and (missing := [name for name in states if name not in state]):
            raise NullclineError(f"The start needs a value for {listed(missing)}.")
        given = np.array([state.get(name, np.nan) for name in states], dtype=float)
        z = (given - self.middle) / self.half
        return z if rest is None else np.where(np.isnan(z), rest, z)

    def scattered(self, count: int, reach: float = 1.0) -> PointStates:
        """Points drawn evenly from the box, enlarged by `reach`; the same on each call."""
        return np.random.default_rng(0).uniform(-reach, reach, (count, self.size))

    def typical(self, count: int) -> PointStates:
        """Points where the data lay."""
        if self.model.domain is None:
            return self.scattered(count)
        points = self.model.domain.sample(count, np.random.default_rng(0))[:, : self.size]
        return (points - self.middle) / self.half

    def slice(
        self, states: Sequence[str] | None, at: Values, side: int
    ) -> tuple[np.ndarray, list[int]]:
        """A grid over one or two states, with the others `at` values or at their middles."""
        sides = plane(self.model.states, states)
        flat = grid(np.full(len(sides), -SHOWN), np.full(len(sides), SHOWN), side)
        points = np.tile(self.scaled(at or {}, np.zeros(self.size)), (len(flat), 1))
        points[:, sides] = flat
        return points, sides

    def linearize(
        self, z: PointStates, value: Any = 0.0, time: Any = 0.0
    ) -> tuple[PointStates, Jacobians]:
        """The rates and their Jacobians. A map's rate is its mean over one step."""
        return Kernel(self.system).rates_and_jacobians(_points(z, value, time))

    def exponents(self, z: PointStates, value: Any = 0.0) -> Complex[np.ndarray, "points states"]:
        """The eigenvalues at each point, the least stable first; for a map, per unit of time."""
        slopes = np.nan_to_num(self.linearize(z, value)[1], posinf=0, neginf=0)
        found: np.ndarray = np.linalg.eigvals(slopes) + 0j
        if step := self.model.interval:
            found = np.log(1 + step * found + 1e-300) / step
        return np.sort(found, axis=1)[:, ::-1]

    @cached_property
    def fastest_rate(self) -> float:
        """The inverse of the shortest time scale, at a usual point."""
        return self.fastest_rate_at(self.typical(128))

    def fastest_rate_at(self, z: PointStates, value: Any = 0.0) -> float:
        """The median over these points of the largest eigenvalue or rate."""
        speeds = np.nan_to_num(np.abs(self.linearize(z, value)[0]).max(axis=1), posinf=0)
        largest = np.abs(self.exponents(z, value)).max(axis=1)
        return float(np.median(np.maximum(largest, speeds))) or 1.0

    def stride(self, wanted: float) -> float:
        """A time between samples that the model can take."""
        step = self.model.interval
        return step * max(round(wanted / step), 1) if step else wanted

    def orbits(
        self, z: PointStates, step: float, samples: int, value: Any = 0.0, time: float = 0.0
    ) -> Orbits:
        """By start, the samples after it; NaN once it has escaped."""
        self.check_runs("Runs in a portrait")
        if self._switches and step > 0:
            return switching.orbits(self.system, _points(z, value, time), step, samples, ESCAPED)
        return Kernel(self.system).orbits(_points(z, value, time), step, samples, ESCAPED)

    def tangents(
        self, start: PerState, frame: StateMatrix, step: float, count: int = 1, time: float = 0.0
    ) -> Tangents:
        """The state and the frame of tangent vectors, after that many steps."""
        at = _points(start[None], 0.0, time)
        if self._switches and step > 0:
            return switching.tangents(self.system, at, frame, step, count)
        return Kernel(self.system).tangents(at, frame, step, count)

    def supported(self, z: PointStates, value: Any = 0.0) -> Bool[np.ndarray, " points"]:
        """Whether each point lies where there were data."""
        if self.model.domain is None:
            return np.ones(len(z), dtype=bool)
        inputs = self.system.held + np.broadcast_to(value, len(z))[:, None] * self.system.by_input
        return ~unsupported(self.model, np.column_stack([self.unscaled(z), inputs]))

    def table(
        self, z: PointStates, before: Mapping[str, Any] | None = None, **after: Any
    ) -> pd.DataFrame:
        """A row for each point: the columns `before`, the states, and the columns `after`."""
        x = self.unscaled(z)
        # What is left of a zero after scaling is rounding.
        x[np.abs(x) < 1e-14 * self.half] = 0
        states = dict(zip(self.model.states, x.T, strict=True))
        after.setdefault("supported", self.supported(z))
        first, last = ({self.own(n): v for n, v in each.items()} for each in (before or {}, after))
        return pd.DataFrame(first | states | last)

    def own(self, name: str) -> str:
        """The name for a column of ours: it takes a trailing _ if a state has that name."""
        return self.own(name + "_") if name in self.model.states else name


def _coded(model: Model, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs, with 0 or 1 for each comparison with a text. A column that is not given holds
    the first text that it is compared with, among those that the data had."""
    categories = model.ode_system.categories if model.ode_system else ()
    compared = {n.name: n.comparison for n in categories if n.comparison and n.name in model.inputs}
    ranges = model.domain.ranges if model.domain else {}
    texts = {column: inputs[column] for column, _ in compared.values() if column in inputs}
    numbers = {n: v for n, v in inputs.items() if n not in texts or n in model.inputs}
    texts |= {column: text for name, (column, text) in compared.items() if inputs.get(name)}
    for name, (column, text) in compared.items():
        if name not in inputs and ranges.get(name, (0, 1))[1] > 0:
            texts.setdefault(column, text)
    held = {
        name: float(str(texts.get(column)) == text) for name, (column, text) in compared.items()
    }
    return held | numbers


def _ranges(model: Model, inputs: Mapping[str, float], box: Mapping[str, Any]) -> dict[str, Any]:
    ranges = model.domain.ranges if model.domain else {}
    for name, ends in box.items():
        check_range(name, ends, model.states)
    for name, value in inputs.items():
        if name not in model.inputs:
            raise NullclineError(
                f"{name!r} is not an input; the model's are {listed(model.inputs) or 'none'}."
            )
        check_finite(f"The input {name!r}", value)
    ranges |= {**box, **{name: (value, value) for name, value in inputs.items()}}
    if missing := [name for name in model.states + model.inputs if name not in ranges]:
        raise NullclineError(
            f"Nothing says where to look for {listed(missing)}. Give each a range in box."
        )
    return ranges


def _points(z: PointStates, value: Any, time: Any) -> Points:
    return Points(np.full(len(z), time, float), z, np.full(len(z), value, float)[:, None])
