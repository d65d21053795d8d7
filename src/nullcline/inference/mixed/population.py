"""A population's model and noise, and what it predicts for subjects with given draws."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from nullcline.backends.hybrid import Accuracy
from nullcline.backends.kernel import Kernel
from nullcline.backends.native.crossing import Control
from nullcline.backends.points import Points
from nullcline.data.dataset import Data
from nullcline.inference.estimate import observe_rows
from nullcline.inference.mixed.subjects import Subjects, labels_of
from nullcline.inference.stated import Channels
from nullcline.models.base import Model, StatedColumn
from nullcline.models.distributions import DISTRIBUTIONS
from nullcline.models.observation import ObservationModel
from nullcline.models.parameters import Parameters
from nullcline.shapes import Bool, Float, Int, PerState, RowIndices, States

# A subject's standard normal draws; then, for each of its runs, the starts that are not stated.
Draws: TypeAlias = Float[np.ndarray, "subjects draws"]
# Theta; then each column's σ; and then by how much that grows with each unit of its value.
Values: TypeAlias = Float[np.ndarray, " values"]
ValueMask: TypeAlias = Bool[np.ndarray, " values"]
Slopes: TypeAlias = Float[np.ndarray, "rows channels unknowns"]

# In scales of its state: the prior sd of a start that is not stated, which leaves it to the data.
_START_SD = 3.0
# Of a state's scale: errors are relative down to this size, as noise may be.
_SMALL_STATE = 1e-3
# Time constants of the fastest decay between two rows or doses, for each state, beyond which
# implicit steps cost less.
_STIFF = 5.0
# Rows at which that is looked for.
_STIFF_ROWS = 40


class Response(NamedTuple):
    """The channels are the columns, and then the other arguments of their distributions."""

    states: States
    values: Channels
    # In each row's own draws, and then in the values that were asked for.
    slopes: Slopes


@dataclass(frozen=True, eq=False)
class Population:
    """What all the subjects share."""

    model: Model
    # It serves the columns whose distribution the model does not state.
    observation: ObservationModel
    # The size of each state, and where a start that is not stated is expected.
    scales: PerState
    centre: PerState
    stiff: bool = False
    tolerance: float = 1e-7
    # Between two rows.
    most_steps: int = 100_000

    @property
    def drawn(self) -> int:
        """How many parameters are drawn."""
        assert self.model.ode_system is not None
        return len(self.model.ode_system.drawn)

    @property
    def timed_draws(self) -> list[int]:
        """The places of the draws on which the time of an event or a switch depends directly."""
        system = self.model.ode_system
        assert system is not None
        used = {n for each in system.events for part in each.timing for n in system.uses(part)}
        used |= system.switches.uses(*system.switches.levels)
        return [at for at, each in enumerate(system.drawn) if each.draw.label in used]

    @cached_property
    def unstated(self) -> list[int]:
        """The states whose start each run has for itself."""
        stated = [state for state, _ in self.model.stated_starts]
        return [state for state in range(len(self.scales)) if state not in stated]

    @cached_property
    def plain(self) -> list[int]:
        """The columns with no stated distribution."""
        stated = [each.column for each in self.model.stated_columns]
        return [column for column in range(len(self.model.outputs)) if column not in stated]

    @cached_property
    def columns(self) -> tuple[StatedColumn, ...]:
        """The distribution of each column, with its channels in a `Response`."""
        starts, found = len(self.model.stated_starts), []
        for each in self.model.stated_columns:
            others = (channel - starts for channel in each.channels[1:])
            found.append(each._replace(channels=(each.column, *others)))
        for at, column in enumerate(self.plain, -len(self.plain)):
            name = "normal" if self.observation.likelihoods[column].additive else "lognormal"
            found.append(StatedColumn(DISTRIBUTIONS[name], (column, at), fitted_noise=True))
        return tuple(sorted(found, key=lambda each: each.column))

    @property
    def values(self) -> Values:
        """All that a fit may change."""
        noise = self.observation
        return np.r_[self.model.theta, noise.sigma, noise.growth * noise.relative]

    def parameters(self, own: Parameters, free: ValueMask) -> Parameters:
        """Of its `values`: the model's `own`, and then those of the noise, which have no priors."""
        none = np.zeros(len(self.observation.sigma))
        return replace(
            own,
            low=np.r_[own.low, self.observation.floor, none],
            high=np.r_[own.high, none + np.inf, none + np.inf],
            free=free,
            precision=np.r_[own.precision, none, none],
            groups=np.r_[own.groups, np.full(2 * len(none), -1)],
        )

    def with_values(self, values: Values) -> Self:
        """Where the columns share one σ, it is the first's."""
        count, noise = len(self.model.theta), self.observation
        sigma, slopes = values[count:].reshape(2, -1)
        sigma = np.full(len(sigma), sigma[0]) if noise.pooled else sigma
        noise = replace(noise, sigma=sigma, growth=slopes * noise.scales / sigma)
        return replace(self, model=self.model.replace(theta=values[:count]), observation=noise)

    def subjects(self, data: Data) -> Subjects:
        """Of data that have a row for each run's start."""
        system = self.model.ode_system
        assert system is not None
        return Subjects.of(self.model, self.columns, data, labels_of(system, data)[1])

    def typical_draws(self, subjects: Subjects, states: States | None = None) -> Draws:
        """Zero. A start that is not stated is in `states`, or else its first measurement."""
        data, count = subjects.data, len(self.unstated)
        draws = np.zeros((len(subjects), subjects.occasions.max() + 1, count))
        if count:
            first, states = data.first, self._measured_states(data) if states is None else states
            own = ((states[first] - self.centre) / (_START_SD * self.scales))[:, self.unstated]
            draws[subjects.of_rows[first], subjects.occasions[first]] = np.nan_to_num(own)
        return np.hstack([np.zeros((len(subjects), self.drawn)), draws.reshape(len(draws), -1)])

    def points(self, subjects: Subjects, draws: Draws, states: States) -> Points:
        """The rows, with the draws of their subjects after the inputs."""
        data = subjects.data
        inputs = np.hstack([data.inputs, draws[subjects.of_rows, : self.drawn]])
        return Points(data.times, states, inputs)

    def respond(self, subjects: Subjects, draws: Draws, free: ValueMask | None = None) -> Response:
        """With slopes in the draws and in the `free` values; or if that is None, with none."""
        count, has_slopes = len(self.model.theta), free is not None
        free = np.zeros(len(self.values), dtype=bool) if free is None else free
        # The slopes in these further entries are those in each row's own draws.
        model = self.model.replace(theta=np.r_[self.model.theta, np.zeros(self.drawn)])
        wanted = np.r_[free[:count], np.ones(self.drawn, dtype=bool)]
        states = np.tile(self.centre, (len(subjects.data), 1))
        at = self.points(subjects, draws, states)
        data, kernel = replace(subjects.data, inputs=at.inputs), Kernel(model)
        first, places = np.flatnonzero(data.first), self._start_places(subjects)
        own = draws[subjects.of_rows[first, None], places[first]]
        states[first[:, None], self.unstated] += _START_SD * self.scales[self.unstated] * own
        begun, starts = kernel.start_states(at.take(first)), np.full(states.shape, np.nan)
        starts[first] = begun.states
        runs = kernel.runs(data, starts, self._accuracy(data), has_slopes, wanted)
        if not has_slopes:
            return Response(runs.states, self.channels(subjects, draws, runs.states), np.zeros(0))
        seen = observe_rows(model, data, runs.states, derivatives=True)
        kept = self._kept(seen.values)
        by_own = begun.by_state[:, :, self.unstated] * (_START_SD * self.scales[self.unstated])
        by_state = runs.by_start @ np.dstack([begun.by_theta[:, :, wanted], by_own])[data.run]
        by_state[:, :, : wanted.sum()] += runs.by_theta
        slopes = seen.by_state[:, kept] @ by_state
        if seen.by_theta is not None:
            slopes[:, :, : wanted.sum()] += seen.by_theta[:, kept][:, :, wanted]
        if earlier := seen.earlier:
            totals = (earlier.total_by_state @ by_state)[earlier.previous]
            slopes += earlier.by_total[:, kept] @ totals
        by_values, by_draws, by_starts = np.split(slopes, [free[:count].sum(), wanted.sum()], 2)
        by_own = np.zeros((*slopes.shape[:2], draws.shape[1]))
        by_own[:, :, : self.drawn] = by_draws
        np.put_along_axis(by_own, places[:, None], by_starts, axis=2)
        found = Response(runs.states, seen.values[:, kept], np.dstack([by_own, by_values]))
        return self._with_noise(found, free[count:])

    def channels(self, subjects: Subjects, draws: Draws, states: States) -> Channels:
        """The values of a `Response` with these states."""
        data = replace(subjects.data, inputs=self.points(subjects, draws, states).inputs)
        model = self.model.replace(theta=np.r_[self.model.theta, np.zeros(self.drawn)])
        values = observe_rows(model, data, states).values
        return self._with_noise(
            Response(states, values[:, self._kept(values)], values), None
        ).values

    def suited(self, subjects: Subjects, draws: Draws, states: States) -> Self:
        """With the solver that suits these states."""
        data = subjects.data
        rows = np.linspace(0, len(data) - 1, _STIFF_ROWS).astype(int)
        slopes = Kernel(self.model).jacobians(self.points(subjects, draws, states).take(rows))
        decay = -np.linalg.eigvals(np.nan_to_num(slopes, posinf=0, neginf=0)).real.min(axis=1)
        interval = data.intervals.sum() / subjects.size
        is_stiff = np.quantile(decay, 0.9) * interval > _STIFF * len(self.scales)
        return replace(self, stiff=bool(is_stiff))

    def _kept(self, channels: Channels) -> RowIndices:
        """All of the model's but those of its starts."""
        columns = len(self.model.outputs)
        return np.r_[:columns, columns + len(self.model.stated_starts) : channels.shape[1]]

    def _start_places(self, subjects: Subjects) -> Int[np.ndarray, "rows unstated"]:
        """Where the starts of each row's run lie among its subject's draws."""
        count = len(self.unstated)
        return self.drawn + count * subjects.occasions[:, None] + np.arange(count)

    def _measured_states(self, data: Data) -> States:
        states = np.tile(self.centre, (len(data), 1))
        for state, column in zip(self.model.measured_states, data.filled().T, strict=True):
            if state is not None:
                states[:, state] = column
        return states

    def _accuracy(self, data: Data) -> Accuracy:
        control = Control(_SMALL_STATE * self.scales, self.most_steps, tolerance=self.tolerance)
        return Accuracy("stiff" if self.stiff else "adaptive", control, np.ones(len(data)))

    def _with_noise(self, found: Response, free: ValueMask | None) -> Response:
        """With a channel for the sd of each plain column. `free` is of the noise's values."""
        plain, noise = self.plain, self.observation
        if not plain:
            return found
        sigma, rise = noise.sigma[plain], (noise.growth * noise.relative)[plain]
        values = found.values[:, plain]
        sd = np.hypot(sigma, rise * values)
        found = found._replace(values=np.hstack([found.values, sd]))
        if free is None:
            return found
        own, each = np.zeros((*sd.shape, 2, len(noise.sigma))), np.arange(len(plain))
        own[:, each, 0, 0 * each if noise.pooled else plain] = sigma / sd
        own[:, each, 1, plain] = rise * values**2 / sd
        chained = (rise**2 * values / sd)[:, :, None] * found.slopes[:, plain]
        slopes = np.pad(found.slopes, ((0, 0), (0, 0), (0, free.sum())))
        by_sd = np.dstack([chained, own.reshape(*sd.shape, -1)[:, :, free]])
        return found._replace(slopes=np.hstack([slopes, by_sd]))
