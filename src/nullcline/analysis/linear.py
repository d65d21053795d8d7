"""A model's linearisation about one state, with the uncertainty of what follows from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from nullcline.analysis import operating_points
from nullcline.analysis.flow import Box, Flow, Values
from nullcline.analysis.transfer import LinearSystem
from nullcline.arguments import check_count
from nullcline.backends.affine import rates_and_columns, seen_inputs
from nullcline.errors import NullclineError, warn
from nullcline.inference.uncertainty import NORMAL_QUANTILE, Uncertainty
from nullcline.models.base import Model
from nullcline.numerics import numerics
from nullcline.shapes import CovarianceFactor, PerState, Theta
from nullcline.systems.sampling import known_system

# Beyond this order, rounding spoils an approximant more than its order helps.
_MOST_PADE = 12
# Directions of the parameters' errors. So many random ones give a width to within 5%.
_MOST_DIRECTIONS = 200
# The share by which the matrices change in a finite difference: both of its errors are then slight.
_CHANGE = 1e-5
# In its own sizes: the error of a parameter that the data leave open; and the width of an interval
# that only such a parameter can cause.
_OPEN, _ENDLESS = 1e9, 1e6
# The box on which equations that come with none must be linear, to need none.
_WIDE = 1e3
# As a share of the fastest rate: motion that is as good as none.
_AT_REST = 1e-6


@numerics()
def linearize(
    model: Any, at: Any = None, inputs: Values = None, pade: int = 3, *, box: Box = None
) -> "scipy.signal.StateSpace":
    """The linear model from the inputs to the measured columns, in deviations from the state `at`.

    By default that is the only equilibrium, or any state if the model is linear. Each dead time
    becomes Padé's approximant of order `pade`, whose states follow the model's; 0 leaves it out.
    """
    check_count("pade", pade, 0, _MOST_PADE)
    found = Linearization.of(model, at, inputs, box)
    return scipy.signal.StateSpace(*found.system.with_pade(len(found.model.inputs), pade))


@numerics()
def transfer_function(
    model: Any, at: Any = None, inputs: Values = None, *, box: Box = None
) -> pd.DataFrame:
    """The `gain`, each `dead time` and each `zero` from every `input` to every `output`, and each
    `pole`, with 95% intervals of the real and the imaginary part. `at` is as for `linearize`."""
    return Linearization.of(model, at, inputs, box).table()


@dataclass(frozen=True, eq=False)
class Linearization:
    """Of a flow, about a scaled point. Its parameters are exact if it has no `uncertainty`."""

    flow: Flow
    point: PerState
    uncertainty: Uncertainty | None
    # The parameters of which the data say nothing at all.
    undetermined: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, subject: Any, at: Any, inputs: Values, box: Box = None, any_state: bool = False
    ) -> Self:
        """With `any_state`, a model that has no single equilibrium is taken at a usual state."""
        record = getattr(subject, "record", None)
        model = known_system(getattr(subject, "model", subject), inputs=_names(inputs))
        _check_form(model, bool(record and record.decoder))
        flow = Flow.of(model, inputs, _box_for(model, at, box))
        if at is not None:
            point = operating_points.given_point(flow, at)
        elif operating_points.is_linear(flow):
            point = np.zeros(flow.size)
        elif any_state:
            point = operating_points.usual_point(flow)
        else:
            flow = Flow.of(model, inputs, box)
            point = operating_points.only_equilibrium(flow)
        listed = enumerate(record.parameters if record else ())
        undetermined = tuple(i for i, each in listed if np.isinf([each.low, each.high]).all())
        found = cls(flow, point, record and record.uncertainty, undetermined)
        if not np.isfinite(_flattened(found.system)).all():
            raise NullclineError(f"The model has no finite slope at {found.place}. Give another.")
        if not (found.is_linear or flow.supported(point[None])[0]):
            warn(f"outside-data: the model saw no data near {found.place}.")
        return found

    @property
    def model(self) -> Model:
        """What is linearised."""
        return self.flow.model

    @cached_property
    def is_linear(self) -> bool:
        """Whether the point makes no difference."""
        return operating_points.is_linear(self.flow)

    @property
    def place(self) -> str:
        """The states and the inputs there, in words."""
        return operating_points.described(self.model.states + self.model.inputs, self._values)

    @cached_property
    def system(self) -> LinearSystem:
        """At the fitted parameters."""
        return _linear_system(self.model, self._values)[0]

    def half_widths(self, function: Callable[[LinearSystem], np.ndarray]) -> np.ndarray:
        """Of the 95% interval of each real value that the function gives, by the delta method."""
        squares = np.zeros(np.shape(function(self.system)))
        for above, below, step in self._neighbours:
            squares += ((function(above) - function(below)) / (2 * step)) ** 2
        return np.sqrt(squares) * (self.uncertainty.quantile if self.uncertainty else 0.0)

    def table(self) -> pd.DataFrame:
        """What `transfer_function` returns."""
        centre = _properties(self.model, self.system)
        values = np.concatenate(list(centre.values()))

        def matched(system: LinearSystem) -> np.ndarray:
            other = _properties(self.model, system)
            found = np.concatenate([_nearest(other.get(k), own) for k, own in centre.items()])
            return np.nan_to_num([found.real, found.imag], posinf=0, neginf=0)

        widths = self.half_widths(matched)
        if self.undetermined:
            widths[widths > _ENDLESS * np.abs(values)] = np.inf
        keys = [key for key, own in centre.items() for _ in own]
        table = pd.DataFrame(keys, columns=["quantity", "input", "output"])
        least = np.where(table.quantity == "dead time", 0, -np.inf)
        return table.assign(
            value=values.real,
            low=np.maximum(values.real - widths[0], least),
            high=values.real + widths[0],
            imaginary=values.imag,
            imaginary_low=values.imag - widths[1],
            imaginary_high=values.imag + widths[1],
        )

    @cached_property
    def _values(self) -> PerState:
        return np.r_[self.flow.unscaled(self.point), self.flow.system.held]

    @cached_property
    def _is_at_rest(self) -> bool:
        rates = self.flow.linearize(self.point[None])[0]
        return bool(np.abs(rates).max() <= _AT_REST * self.flow.fastest_rate)

    @cached_property
    def _neighbours(self) -> list[tuple[LinearSystem, LinearSystem, float]]:
        """The systems a small step to each side along each direction of error, and that step."""
        found, centre = [], self._in_box_units(self.system)
        for direction in self._directions().T:
            step = 1e-3
            # A direction that the data hardly fix is long, so the step is set by its effect.
            for _ in range(8):
                above = self._moved(step * direction)
                change = np.abs(self._in_box_units(above) - centre).max() / np.abs(centre).max()
                if change <= 10 * _CHANGE:
                    break
                step *= max(_CHANGE / change, 1e-4) if np.isfinite(change) else 1e-4
            found.append((above, self._moved(-step * direction), step))
        return found

    def _directions(self) -> CovarianceFactor:
        theta = self.model.theta
        if self.uncertainty is None:
            return np.zeros((len(theta), 0))
        factor = np.nan_to_num(self.uncertainty.covariance_factor, posinf=0, neginf=0)
        if factor.shape[1] > _MOST_DIRECTIONS:
            mixing = np.random.default_rng(0).normal(size=(factor.shape[1], _MOST_DIRECTIONS))
            factor = factor @ mixing / np.sqrt(_MOST_DIRECTIONS)
        lost = [index for index in self.undetermined if not factor[index].any()]
        alone = np.zeros((len(theta), len(lost)))
        alone[lost, range(len(lost))] = _OPEN / NORMAL_QUANTILE * (np.abs(theta[lost]) + 1e-9)
        return np.hstack([factor[:, factor.any(axis=0)], alone])

    def _moved(self, shift: Theta) -> LinearSystem:
        """With other parameters; an equilibrium moves with them."""
        model, size, half = self.model, self.flow.size, self.flow.half
        moved = model.replace(theta=model.theta + shift)
        system, rates = _linear_system(moved, self._values)
        if self.is_linear or not self._is_at_rest:
            return system
        inverse = np.linalg.pinv(self.system.a * half / half[:, None], rcond=1e-10)
        values = self._values.copy()
        values[:size] -= half * (inverse @ (rates / half))
        return _linear_system(moved, values)[0]

    def _in_box_units(self, system: LinearSystem) -> np.ndarray:
        """Its entries, made comparable: each block by the size that it has at the centre."""
        half, own = self.flow.half, self.system
        scalings = half / half[:, None], 1 / half[:, None], half, 1.0, 1.0
        blocks = zip(_blocks(system), _blocks(own), scalings, strict=True)
        return np.concatenate(
            [
                np.ravel(each * scale) / (np.abs(centre * scale).max(initial=0) or 1.0)
                for each, centre, scale in blocks
            ]
        )


def _names(inputs: Values) -> tuple[str, ...]:
    if not isinstance(inputs, Mapping | None):
        raise NullclineError("inputs must map inputs to their values, as in {'u': 1}.")
    return tuple(inputs or ())


def _check_form(model: Model, has_latents: bool) -> None:
    if has_latents:
        raise NullclineError(
            "A model with latents is not linearised in its measured columns. Give fit.model, for "
            "the latents themselves."
        )
    if model.delayed_states:
        name = model.states[model.delayed_states[0]]
        raise NullclineError(
            f"linearize does not hold for a delayed state, as {name!r} is here: such a system has "
            "endlessly many poles. Use simulate."
        )
    if model.differenced:
        raise NullclineError(
            f"{model.differenced[0]!r} is an increase between rows, which a linear model in "
            "continuous time cannot give."
        )


def _box_for(model: Model, at: Any, box: Box) -> Box:
    """Equations that come with no box need one only to search it for equilibria."""
    if model.domain or box:
        return box
    given = at if isinstance(at, Mapping | pd.Series) else {}
    middles = [pd.to_numeric(given.get(name, 0), "coerce") for name in model.states]
    halves = [abs(middle) or (1.0 if len(given) else _WIDE) for middle in np.nan_to_num(middles)]
    sides = zip(model.states, np.nan_to_num(middles), halves, strict=True)
    return {name: (middle - half, middle + half) for name, middle, half in sides}


def _linear_system(model: Model, values: PerState) -> tuple[LinearSystem, PerState]:
    """At these states and inputs; and the rates there."""
    size, sources = len(model.states), seen_inputs(model)
    found = rates_and_columns(model.undelayed, np.r_[values[:size], values[size:][sources]][None])
    (a, b), (c, d) = (np.hsplit(rows, [size]) for rows in np.vsplit(found.by_varied[0], [size]))
    delays = np.r_[np.zeros(len(sources) - len(model.delayed_inputs)), model.delays()]
    return LinearSystem(a, b, c, d, sources, delays), found.values[0, :size]


def _blocks(system: LinearSystem) -> tuple[np.ndarray, ...]:
    return system.a, system.b, system.c, system.d, system.delays


def _flattened(system: LinearSystem) -> np.ndarray:
    return np.concatenate([block.ravel() for block in _blocks(system)])


def _properties(model: Model, system: LinearSystem) -> dict[tuple[str, str, str], np.ndarray]:
    """The complex values of each quantity, by its name, input and output."""
    found: dict[tuple[str, str, str], Any] = {}
    for source, cause in enumerate(model.inputs):
        for output, effect in enumerate(model.outputs):
            gain, integrators = system.low_frequency_gain(output, source)
            static = gain if not integrators else gain * np.inf if integrators > 0 else 0.0
            found["gain", cause, effect] = [static]
            if integrators > 0:
                found["integrator gain", cause, effect] = [gain]
            paths = system.paths(output, source)
            found["dead time", cause, effect] = system.delays[paths]
            found["zero", cause, effect] = system.zeros(output, source)
    found["pole", "", ""] = system.poles
    return {key: np.array(values, complex) for key, values in found.items()}


def _nearest(values: np.ndarray | None, targets: np.ndarray) -> np.ndarray:
    """For each target, the nearest value; itself if there is none."""
    if values is None or not len(values) or not len(targets):
        return targets
    return values[np.nan_to_num(np.abs(values - targets[:, None])).argmin(axis=1)]
