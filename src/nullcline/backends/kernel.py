"""What a back end does for one model. Arrays go in and come out as NumPy's, in the user's units."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from nullcline.backends.intervals import Intervals
from nullcline.data.dataset import Data
from nullcline.language.tree import Expression
from nullcline.models.base import Model
from nullcline.shapes import (
    Float,
    Jacobians,
    Members,
    Orbits,
    Paths,
    PerPoint,
    PerState,
    PointStates,
    RowIndices,
    RowMask,
    StateMatrix,
    States,
)

# Dormand-Prince steps, Radau IIA steps, or the trapezoid rule between the two nodes.
Scheme = Literal["explicit", "implicit", "trapezoid"]
# Of the explicit and the implicit scheme.
ORDER = 5
# In one step of a random path: the most that a state may relax, and that its noise may multiply
# its variance. Heun's method then errs by under 1% in the variance under a linear drift.
_RELAXATION = 0.15
_GROWTH = 0.02


class Points(NamedTuple):
    """Where a model is evaluated."""

    times: PerPoint
    states: PointStates
    inputs: Float[np.ndarray, "points inputs"]

    def take(self, rows: np.ndarray | slice) -> "Points":
        """Those rows alone."""
        return Points(*(each[rows] for each in self))


class Defects(NamedTuple):
    """Each node less the flow from the one before, and the Jacobians of that. Zero at starts."""

    values: States
    before: Float[np.ndarray, "rows states states"]
    after: Float[np.ndarray, "rows states states"]
    by_theta: Float[np.ndarray, "rows states theta"]


class Earlier(NamedTuple):
    """How what is observed depends on the row before, through quantities whose increase it is."""

    previous: RowIndices
    # In each quantity's value at the previous row; and that quantity's in its own row's state.
    by_total: Float[np.ndarray, "points channels increases"]
    total_by_state: Float[np.ndarray, "points increases states"]


class Observations(NamedTuple):
    """At each point: the measured columns, the error in each stated start, and the other arguments
    of stated distributions."""

    values: Float[np.ndarray, "points channels"]
    by_state: Float[np.ndarray, "points channels states"]
    # None if the columns are states, and no start is stated.
    by_theta: Float[np.ndarray, "points channels theta"] | None
    # For a model that observes an increase, if derivatives are asked for.
    earlier: Earlier | None = None


def previous_rows(times: PerPoint, first: RowMask, given: RowMask | bool = True) -> RowIndices:
    """For each row, the latest of the `given` rows of its run at an earlier time; −1 for none."""
    rows = np.arange(len(times))
    latest = np.r_[-1, np.maximum.accumulate(np.where(given, rows, -1))]
    begins = first | (np.diff(times, prepend=-np.inf) > 0)
    previous = latest[np.maximum.accumulate(np.where(begins, rows, 0))]
    return np.where(previous >= np.maximum.accumulate(np.where(first, rows, 0)), previous, -1)


class Tangents(NamedTuple):
    """The end of a run, and a frame of tangent vectors that was made orthonormal at each step."""

    state: PerState
    frame: StateMatrix
    # The R of the last step's QR factorisation.
    triangle: StateMatrix
    # The logarithm of each direction's growth over all the steps.
    growth: PerState


@dataclass(frozen=True, eq=False)
class Segments:
    """The intervals between the rows of some data, each crossed in its own number of steps.

    A back end may keep its own layout of them for as long as this object lives.
    """

    data: Data
    counts: RowIndices
    scheme: Scheme


@dataclass(frozen=True, eq=False)
class Kernel(ABC):
    """One model, evaluated at many points and integrated over many intervals."""

    model: Model

    @abstractmethod
    def rates(self, at: Points) -> PointStates:
        """The vector field."""

    @abstractmethod
    def rates_and_jacobians(self, at: Points) -> tuple[PointStates, Jacobians]:
        """The vector field, and its derivatives in the state."""

    @abstractmethod
    def channels(
        self, at: Points, increases: Float[np.ndarray, "points increases"], derivatives: bool
    ) -> Float[np.ndarray, "points channels fields"]:
        """The model's `channels`. If asked, each value is followed by its derivatives in the state,
        in the increases and in theta."""

    @abstractmethod
    def evaluate(
        self, expressions: Sequence[Expression], at: Points
    ) -> Float[np.ndarray, "points expressions"]:
        """Expressions in the names of a model that is written in the equation language."""

    @abstractmethod
    def energy(self, at: Points) -> PerPoint:
        """The model's Hamiltonian or Lyapunov function."""

    @abstractmethod
    def process_covariance(self, at: Points) -> Jacobians:
        """The covariance that a stochastic model's states gain in unit time."""

    @abstractmethod
    def mean_process_variance(
        self, at: Points
    ) -> tuple[PerState, Float[np.ndarray, "states theta"]]:
        """The diagonal of `process_covariance`, averaged over the points; and its Jacobian."""

    @abstractmethod
    def noise_slopes(self, at: Points) -> Float[np.ndarray, "points states sources"]:
        """The derivative of each row of a stochastic model's diffusion in that row's own state."""

    @abstractmethod
    def defects(self, segments: Segments, nodes: States) -> States:
        """Each node less the flow from the one before; zero where a run begins."""

    @abstractmethod
    def linearize(self, segments: Segments, nodes: States) -> Defects:
        """The defects with their Jacobians, in arrays that the caller may change."""

    @abstractmethod
    def simulate(
        self, data: Data, starts: States, scales: PerState, solver: str, step: float = np.inf
    ) -> States:
        """The state at each row, under the data's times and inputs.

        A row of `starts` that is not NaN sets the state. A run with none is NaN, as is a run from
        where it blows up. A fixed solver takes equal steps of at most `step`.
        """

    @abstractmethod
    def orbits(self, at: Points, step: float, samples: int, limit: float) -> Orbits:
        """The run from each point under its inputs, after each `step`, which may be negative.

        It is NaN once a state passes ±`limit`. The tolerance suits states of about unit size.
        """

    @abstractmethod
    def tangents(self, at: Points, frame: StateMatrix, step: float, count: int) -> Tangents:
        """The run from one point, and the columns of `frame` carried along, after `count` steps."""

    @abstractmethod
    def random_paths(
        self,
        states: Members,
        starts: Paths,
        intervals: Intervals,
        rng: np.random.Generator,
        perturbations: Float[np.ndarray, "paths theta"] | None = None,
    ) -> Paths:
        """Paths of an Itô equation on from `states`. `starts` that are not NaN set them anew.

        `perturbations` move each path's parameters, to first order.
        """

    def jacobians(self, at: Points) -> Jacobians:
        """The vector field's derivatives in the state."""
        return self.rates_and_jacobians(at)[1]

    def observe(
        self, at: Points, derivatives: bool = False, previous: RowIndices | None = None
    ) -> Observations:
        """What is measured. The Jacobians are meaningful only if they are asked for.

        An increase is since the `previous` point, and NaN where there is none. By default the
        points are runs, each of which begins where time goes back.
        """
        model, size, count = self.model, len(self.model.states), self.model.increases
        if None not in model.measured_states and not (model.stated_starts or model.stated_columns):
            measured = np.array(model.measured_states, dtype=int)
            by_state = np.broadcast_to(np.eye(size)[measured], (len(at.times), len(measured), size))
            return Observations(at.states[:, measured], by_state, None)
        found = self.channels(at, np.zeros((len(at.times), count)), derivatives)
        if not count:
            return Observations(found[:, :, 0], found[:, :, 1 : 1 + size], found[:, :, 1 + size :])
        if previous is None:
            previous = previous_rows(at.times, np.diff(at.times, prepend=np.inf) < 0)
        totals, linked = found[:, -count:], (previous >= 0)[:, None]
        changes = totals - totals[previous]
        found = self.channels(at, np.where(linked, changes[:, :, 0], np.nan), derivatives)
        values, slopes = found[:, :-count, 0], found[:, :-count, 1:]
        if not derivatives:
            return Observations(values, slopes, slopes)
        by_state, by_increase, by_theta = np.split(slopes, [size, size + count], axis=2)
        by_increase = np.where(linked[:, :, None], by_increase, 0)
        total_by_state = totals[:, :, 1 : 1 + size]
        return Observations(
            values,
            by_state + by_increase @ total_by_state,
            by_theta + by_increase @ changes[:, :, 1 + size + count :],
            Earlier(previous, -by_increase, total_by_state),
        )

    def columns(
        self, at: Points, previous: RowIndices | None = None
    ) -> Float[np.ndarray, "points columns"]:
        """The value of each measured column."""
        return self.observe(at, previous=previous).values[:, : len(self.model.outputs)]

    def path_step(self, at: Points) -> float:
        """A step for random paths that resolves the drift and the noise at most of the points."""
        some = at.take(np.linspace(0, len(at.times) - 1, 256).astype(int))
        relaxing = np.abs(np.linalg.eigvals(np.nan_to_num(self.jacobians(some)))).max(axis=1)
        growing = np.sum(np.nan_to_num(self.noise_slopes(some)) ** 2, axis=2).max(axis=1)
        rate = max(np.quantile(relaxing, 0.99) / _RELAXATION, np.median(growing) / _GROWTH)
        return 1 / max(float(rate), 1e-300)


def kernel_for(model: Model) -> Kernel:
    """The kernel that serves this model. It costs nothing to make; programs are shared."""
    # Imported late, so that bad input is refused without waiting for JAX.
    from nullcline.backends.jax.kernel import JaxKernel

    return JaxKernel(model)
