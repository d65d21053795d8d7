"""A field's equations by the method of lines: finite differences in space, and SciPy's solvers."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy

from nullcline.data.grids import Axis, along, differences
from nullcline.language.evaluation import evaluate
from nullcline.language.field_system import FieldSystem
from nullcline.models.splines import Spline
from nullcline.shapes import Coefficients, Float, PerState

# Nodes in a finite difference. Half of the rest, at each end, follow a measured boundary.
_WIDTH = 9
_TOLERANCE = 1e-4
# The fastest rate times the duration, beyond which implicit steps cost less: in one dimension, and
# in two, where they are much dearer.
_STIFF = {1: 1000.0, 2: 20_000.0}
# In the fields' sizes: where a solution has blown up.
_BLOWN_UP = 1e3


@dataclass(frozen=True, eq=False)
class Lines:
    """On a grid of `nodes`. The state is the fields, and then the rates of those of second order."""

    system: FieldSystem
    coefficients: Coefficients
    nodes: tuple[Axis, ...]
    sizes: PerState

    def between_measured(
        self, start: Spline, boundary: Spline, times: Axis
    ) -> Float[np.ndarray, "fields times *grid"]:
        """From the first spline at the first time, with the nodes at the edges following the
        second. NaN from where it blows up."""
        shape, strip = tuple(map(len, self.nodes)), _WIDTH // 2
        inner = np.zeros(shape, bool)
        inner[(slice(strip, -strip),) * len(shape)] = True
        edges = boundary.over_time(self.nodes, ~inner)
        at, still = (times[:1], *self.nodes), (0,) * len(shape)
        fields, count = start.on_grid(at)[:, 0], len(self.sizes)
        first = np.vstack([fields, start.on_grid(at, (1, *still))[self._second_order, 0]])
        whole, units = (
            first.copy(),
            np.r_[self.sizes, self.sizes[self._second_order] / np.ptp(times)],
        )

        def rates(t: float, state: np.ndarray) -> np.ndarray:
            whole[:, inner] = state.reshape(len(whole), -1)
            whole[:count, ~inner] = edges(t)
            return self._rates(t, whole)[:, inner].ravel()

        found = self._solved(rates, first[:, inner], units, times, inner)
        values = np.empty((count, len(times), *shape))
        values[:, :, inner], values[:, :, ~inner] = found[:count], edges(times).swapaxes(0, 1)
        values[:, 0] = fields
        return values

    def _solved(
        self, rates: Any, first: np.ndarray, units: PerState, times: Axis, inner: np.ndarray
    ) -> Float[np.ndarray, "states times nodes"]:
        scales, state = units.repeat(first.shape[1]), first.ravel()
        options: dict[str, Any] = {"method": "RK45"}
        if _fastest_rate(rates, times[0], state, scales) * np.ptp(times) > _STIFF[inner.ndim]:
            options = {"method": "Radau", "jac_sparsity": self._sparsity(inner, len(first))}

        def blows_up(_: float, now: np.ndarray) -> float:
            return _BLOWN_UP - np.abs((now - state) / scales)[: first[0].size].max()

        blows_up.terminal = True  # type: ignore[attr-defined]
        solution = scipy.integrate.solve_ivp(
            rates,
            times[[0, -1]],
            state,
            t_eval=times,
            events=blows_up,
            rtol=_TOLERANCE,
            atol=_TOLERANCE * scales,
            **options,
        )
        found = np.full((len(state), len(times)), np.nan)
        found[:, : len(solution.t)] = solution.y
        return found.reshape(*first.shape, -1).swapaxes(1, 2)

    @cached_property
    def _used(self) -> dict[str, tuple[int, int, tuple[int, ...]]]:
        return self.system.derivatives(*self.system.equations)

    @cached_property
    def _second_order(self) -> list[int]:
        return sorted({field for _, field, orders in self._used.values() if orders[0] == 2})

    @cached_property
    def _differences(self) -> dict[tuple[int, int], "scipy.sparse.csr_array"]:
        wanted = {each for *_, orders in self._used.values() for each in enumerate(orders[1:])}
        return {(s, n): differences(self.nodes[s], n, _WIDTH) for s, n in wanted if n}

    def _rates(self, t: float, state: np.ndarray) -> np.ndarray:
        """Each equation is its field's highest rate, less the rest."""
        system, count, second = self.system, len(self.sizes), self._second_order
        values: dict[str, Any] = dict(zip(system.parameters, self.coefficients, strict=False))
        values |= dict(zip(system.coordinates, (t, *np.ix_(*self.nodes)), strict=True))
        for label, (_, field, (in_time, *orders)) in self._used.items():
            if in_time > (field in second):
                values[label] = 0.0
                continue
            found = state[count + second.index(field) if in_time else field]
            for side, order in enumerate(orders):
                found = along(self._differences[side, order], found, side) if order else found
            values[label] = found
        rates = np.empty_like(state)
        for field, equation in enumerate(system.equations):
            rates[count + second.index(field) if field in second else field] = -evaluate(
                equation, values
            )
        rates[second] = state[count:]
        return rates

    def _sparsity(self, inner: np.ndarray, states: int) -> "scipy.sparse.csr_array":
        near = 0
        for orders in {(0,) * inner.ndim, *(orders[1:] for *_, orders in self._used.values())}:
            parts = [
                abs(self._differences[side, n]) if n else scipy.sparse.eye_array(inner.shape[side])
                for side, n in enumerate(orders)
            ]
            near += reduce(scipy.sparse.kron, parts).tocsr()[inner.ravel()][:, inner.ravel()]
        return scipy.sparse.kron(np.ones((states, states)), near, "csr")


def _fastest_rate(rates: Any, t: float, state: np.ndarray, scales: np.ndarray) -> float:
    """The largest eigenvalue's size, by an even number of steps of the power method."""
    centre, direction = rates(t, state), np.random.default_rng(0).normal(size=len(state))
    growths = []
    for _ in range(8):
        direction /= np.abs(direction).max() or 1.0
        direction = (rates(t, state + 1e-6 * scales * direction) - centre) / (1e-6 * scales)
        growths.append(np.abs(direction).max())
    return float(np.sqrt(growths[-1] * growths[-2]))
