"""A model under constant inputs, on a box. States are scaled so that the box is ±1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from nullcline.arguments import check_finite
from nullcline.backends.jax.batches import in_batches
from nullcline.backends.jax.compiling import compiled
from nullcline.backends.jax.interval import Solver
from nullcline.errors import NullclineError, listed, suggest
from nullcline.models.base import Model
from nullcline.models.domain import grid, plane
from nullcline.systems.sampling import check_range, known_system

Values = Mapping[str, float] | None
Box = Mapping[str, tuple[float, float]] | None
# Features are looked for this far out, and pictures show this much; runs beyond have escaped.
SEARCHED, SHOWN, ESCAPED = 2.0, 1.15, 1e3
SAMPLES_A_CALL = 64
_SOLVER = Solver("adaptive", most_steps=5000)


class _Setting(NamedTuple):
    model: Model
    middle: Any
    half: Any
    inputs: Any
    # How the parameters and the inputs move with a unit of what is varied.
    by_theta: Any
    by_input: Any


@dataclass(frozen=True, eq=False)
class Flow:
    model: Model
    setting: _Setting

    @classmethod
    def of(
        cls,
        subject: Any,
        inputs: Values = None,
        box: Box = None,
        maps: bool = False,
        timed: bool = False,
    ) -> Self:
        """`subject` is a model, a fit, a name in the catalogue, or equations."""
        model = known_system(getattr(subject, "model", subject))
        if model.kind in ("markov", "field") or (model.interval and not maps):
            raise model.lacks("a vector field")
        if model.sees_time and not timed:
            raise NullclineError(
                "The rates depend on time, so nothing stands still in the state space. Lyapunov "
                "exponents and Poincaré sections can be found."
            )
        ranges = _ranges(model, inputs or {}, box or {})
        low, high = np.array([ranges[name] for name in model.states + model.inputs], dtype=float).T
        middle, held = np.split((low + high) / 2, [len(model.states)])
        half = ((high - low) / 2)[: len(middle)]
        half = np.where(half > 0, half, np.abs(middle) + (middle == 0))
        still = np.zeros(len(model.theta)), np.zeros(len(held))
        return cls(model, _Setting(model.bare(), middle, half, held, *still))

    def varying(self, name: str) -> Self:
        """With that parameter or input given as a `value` to each call."""
        setting, named = self.setting, self.model.parameter_names
        if name not in (known := named + self.model.inputs):
            raise NullclineError(
                f"{name!r} is not a parameter or an input; those are {listed(known) or 'none'}."
                f"{suggest(name, known)}"
            )
        by_theta = np.isin(
            np.arange(len(setting.by_theta)), [named.index(name)] if name in named else []
        )
        by_input = np.array([each == name for each in self.model.inputs], dtype=bool)
        model = setting.model.replace(theta=self.model.theta * ~by_theta)
        moved = _Setting(
            model, *setting[1:3], setting.inputs * ~by_input, 1.0 * by_theta, 1.0 * by_input
        )
        return replace(self, setting=moved)

    @property
    def size(self) -> int:
        return len(self.model.states)

    def unscaled(self, z: np.ndarray) -> np.ndarray:
        return self.setting.middle + self.setting.half * z

    def scaled(self, state: Mapping[str, float], rest: np.ndarray | None = None) -> np.ndarray:
        """States that are not given take those of `rest`, if there is one."""
        states = self.model.states
        for name, value in state.items():
            check_range(name, (value, value), states)
        if rest is None and (missing := [name for name in states if name not in state]):
            raise NullclineError(f"The start needs a value for {listed(missing)}.")
        given = np.array([state.get(name, np.nan) for name in states], dtype=float)
        z = (given - self.setting.middle) / self.setting.half
        return z if rest is None else np.where(np.isnan(z), rest, z)

    def scattered(self, count: int, reach: float = 1.0) -> np.ndarray:
        return np.random.default_rng(0).uniform(-reach, reach, (count, self.size))

    def typical(self, count: int) -> np.ndarray:
        """Points where the data lay."""
        if self.model.domain is None:
            return self.scattered(count)
        points = self.model.domain.sample(count, np.random.default_rng(0))[:, : self.size]
        return (points - self.setting.middle) / self.setting.half

    def slice(
        self, states: Sequence[str] | None, at: Values, side: int
    ) -> tuple[np.ndarray, list[int]]:
        """A grid over one or two states, with the others `at` values or at their middles."""
        sides = plane(self.model.states, states)
        flat = grid(np.full(len(sides), -SHOWN), np.full(len(sides), SHOWN), side)
        points = np.tile(self.scaled(at or {}, np.zeros(self.size)), (len(flat), 1))
        points[:, sides] = flat
        return points, sides

    def local(
        self, z: np.ndarray, value: Any = 0.0, time: Any = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rates and their Jacobians. A map's rate is its mean over one step."""
        if not len(z):
            return z, np.zeros((0, self.size, self.size))
        found = in_batches(partial(_local, self.setting), _rows(z, value, time), 128)
        return found[:, :, 0], found[:, :, 1:]

    def exponents(self, z: np.ndarray, value: Any = 0.0) -> np.ndarray:
        """The eigenvalues at each point, the least stable first; for a map, per unit of time."""
        found: np.ndarray = (
            np.linalg.eigvals(np.nan_to_num(self.local(z, value)[1], posinf=0, neginf=0)) + 0j
        )
        if step := self.model.interval:
            found = np.log(1 + step * found + 1e-300) / step
        return np.sort(found, axis=1)[:, ::-1]

    @cached_property
    def pace(self) -> float:
        """The fastest rate, at a usual point."""
        return self.pace_at(self.typical(128))

    def pace_at(self, z: np.ndarray, value: Any = 0.0) -> float:
        speeds = np.nan_to_num(np.abs(self.local(z, value)[0]).max(axis=1), posinf=0)
        return (
            float(np.median(np.maximum(np.abs(self.exponents(z, value)).max(axis=1), speeds)))
            or 1.0
        )

    def stride(self, wanted: float) -> float:
        """A time between samples that the model can take."""
        step = self.model.interval
        return step * max(round(wanted / step), 1) if step else wanted

    def orbits(
        self, z: np.ndarray, step: float, calls: int, value: Any = 0.0, time: float = 0.0
    ) -> np.ndarray:
        """By start, the samples after it; NaN once it has escaped."""
        parts = []
        for call in range(calls):
            rows = _rows(z, value, time + call * SAMPLES_A_CALL * step)
            parts.append(in_batches(partial(_orbits, self.setting, float(step)), rows, 16))
            z = parts[-1][:, -1]
        return np.concatenate(parts, axis=1)

    def tangents(
        self, z: np.ndarray, frame: np.ndarray, step: float, count: int = 1, time: float = 0.0
    ) -> list[np.ndarray]:
        """After that many steps: the state, the frame made orthonormal, the last step's triangle,
        and the sum of the logarithms of each direction's growth."""
        return list(
            map(np.asarray, _tangents(self.setting, z, frame, float(step), count, float(time)))
        )

    def supported(self, z: np.ndarray, value: Any = 0.0) -> np.ndarray:
        setting = self.setting
        if self.model.domain is None:
            return np.ones(len(z), dtype=bool)
        inputs = setting.inputs + np.broadcast_to(value, len(z))[:, None] * setting.by_input
        return ~self.model.domain.outside(np.column_stack([self.unscaled(z), inputs]))

    def table(
        self, z: np.ndarray, before: Mapping[str, Any] | None = None, **after: Any
    ) -> pd.DataFrame:
        """Our own columns take a trailing _ if a state has their name."""
        x = self.unscaled(z)
        x[np.abs(x) < 1e-14 * self.setting.half] = 0
        states = dict(zip(self.model.states, x.T, strict=True))
        after.setdefault("supported", self.supported(z))
        first, last = ({self.own(n): v for n, v in each.items()} for each in (before or {}, after))
        return pd.DataFrame(first | states | last)

    def own(self, name: str) -> str:
        return self.own(name + "_") if name in self.model.states else name


def _ranges(model: Model, inputs: Mapping[str, float], box: Mapping[str, Any]) -> dict[str, Any]:
    domain, ranges = model.domain, {}
    if domain:
        ranges = dict(zip(domain.names, zip(domain.low, domain.high, strict=True), strict=True))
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


def _rows(z: np.ndarray, value: Any, time: Any) -> np.ndarray:
    return np.column_stack([np.broadcast_to(time, len(z)), np.broadcast_to(value, len(z)), z])


def _rates(setting: _Setting, time: Array, value: Any, z: Array) -> Array:
    model = setting.model.replace(theta=setting.model.theta + value * setting.by_theta)
    x, u = setting.middle + setting.half * z, setting.inputs + value * setting.by_input
    if model.interval:
        return (model.advance(x, u, u) - x) / model.interval / setting.half
    return model.rates(time, x, u) / setting.half


def _cross(interval: float | None, rates: Any, z: Array, step: Array) -> Array:
    """A run that has failed stands still, or it would hold up the others in its batch."""
    alive = jnp.isfinite(z).all()
    z = jnp.where(alive, z, 0)
    if interval:
        count = jnp.round(step / interval).astype(int)
        z = jax.lax.fori_loop(0, count, lambda _, z: z + interval * rates(0.0, z), z)
    else:
        z = _SOLVER.cross(lambda share, z: jnp.where(alive, step * rates(share * step, z), 0), z)
    return jnp.where(alive, z, jnp.nan)


@compiled
def _local(setting: _Setting, rows: Array) -> Array:
    def one(row: Array) -> Array:
        rates = partial(_rates, setting, row[0], row[1])
        return jnp.column_stack([rates(row[2:]), jax.jacfwd(rates)(row[2:])])

    return jax.vmap(one)(rows)


@compiled
def _orbits(setting: _Setting, step: Array, rows: Array) -> Array:
    def one(row: Array) -> Array:
        def sample(z: Array, index: Array) -> tuple[Array, Array]:
            def rates(since: Array, z: Array) -> Array:
                near = jnp.abs(z).max() < 2 * ESCAPED
                return jnp.where(near, _rates(setting, row[0] + index * step + since, row[1], z), 0)

            z = _cross(setting.model.interval, rates, z, step)
            z = jnp.where(jnp.abs(z).max() < ESCAPED, z, jnp.nan)
            return z, z

        return jax.lax.scan(sample, row[2:], jnp.arange(SAMPLES_A_CALL))[1]

    return jax.vmap(one)(rows)


@compiled
def _tangents(
    setting: _Setting, z: Array, frame: Array, step: Array, count: Array, time: Array
) -> tuple[Array, ...]:
    def advance(index: Array, carried: tuple[Array, ...]) -> tuple[Array, ...]:
        def rates(since: Array, flat: Array) -> Array:
            both = flat.reshape(-1, len(z))
            own, linear = jax.linearize(
                partial(_rates, setting, time + index * step + since, 0.0), both[0]
            )
            return jnp.vstack([own, jax.vmap(linear)(both[1:])]).ravel()

        both = jnp.vstack([carried[0], carried[1].T]).ravel()
        both = _cross(setting.model.interval, rates, both, step).reshape(-1, len(z))
        frame, triangle = jnp.linalg.qr(both[1:].T)
        return both[0], frame, triangle, carried[3] + jnp.log(jnp.abs(jnp.diag(triangle)))

    return jax.lax.fori_loop(0, count, advance, (z, frame, frame, jnp.zeros(len(z))))
