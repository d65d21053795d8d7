"""A field's equations by the method of lines: finite differences in space, and SciPy's solvers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import scipy

from nullcline.backends.boundaries import GHOSTS, Boundary
from nullcline.data.grids import Axis, along, differences
from nullcline.errors import NullclineError
from nullcline.models.field import Field
from nullcline.shapes import Float

# The fields, and then the rates of those whose equation is of second order in time.
GridState = Float[np.ndarray, " states *grid"]
Rates = Callable[[float, np.ndarray], np.ndarray]

# The fastest rate times the duration, beyond which implicit steps cost less: in one dimension, and
# in two, where they are much dearer.
_STIFF = {1: 1000.0, 2: 20_000.0}
# In the fields' sizes: where a solution has blown up.
_BLOWN_UP = 1e4


def orders_in_time(model: Field) -> list[int]:
    """Of each field's equation; or a refusal, unless the equations give every field's rate."""
    if not (found := model.system.orders_in_time):
        name = model.states[0]
        raise NullclineError(
            f"simulate needs an equation for each field that gives its {name}_t or {name}_tt, with "
            "no derivative of that in space. Use predict, on the fit's own domain."
        )
    return found


@dataclass(frozen=True, eq=False)
class Lines:
    """A model on the even nodes of a boundary."""

    model: Field
    boundary: Boundary
    tolerance: float
    # Evaluations of the rates, after which it gives up: ill-posed ones take ever shorter steps.
    most_work: float = np.inf

    def solve(self, first: GridState, times: Axis) -> Float[np.ndarray, " fields times *grid"]:
        """From that state at the first time. NaN from where it blows up. A last axis beyond the
        grid's holds several runs, each with its own column of theta."""
        size, state = self.model.size, first.ravel()
        scales = np.r_[size, size[self._second_order] / np.ptp(times)].repeat(first[0].size)
        rates = partial(self._rates, first.shape)
        fastest = _fastest_rate(rates, times[0], state, scales)
        method = scipy.integrate.RK45
        if fastest * np.ptp(times) > _STIFF[len(self.boundary.nodes)]:
            method = partial(scipy.integrate.Radau, jac_sparsity=self._sparsity(first))
        found, done = np.full((len(times), *first.shape), np.nan), 0
        if np.isfinite(fastest):
            tolerances = {"rtol": self.tolerance, "atol": self.tolerance * scales}
            solver = method(rates, times[0], state, times[-1], **tolerances)
            while solver.status == "running" and solver.nfev < self.most_work and not solver.step():
                moved = np.abs((solver.y - state) / scales)[: len(size) * first[0].size]
                if not moved.max() < _BLOWN_UP:
                    break
                while done < len(times) and times[done] <= solver.t:
                    found[done] = solver.dense_output()(times[done]).reshape(first.shape)
                    self.boundary.impose(times[done], found[done, : len(size)])
                    done += 1
        return found[:, : len(size)].swapaxes(0, 1)

    @cached_property
    def _orders(self) -> list[int]:
        return orders_in_time(self.model)

    @cached_property
    def _second_order(self) -> list[int]:
        return [field for field, order in enumerate(self._orders) if order == 2]

    @cached_property
    def _derivatives(self) -> tuple[dict[str, int], dict[str, tuple[int, list[Any]]]]:
        """The label of each field's highest rate; and for every other label, its place in the
        state, with what takes it from the padded nodes along each side."""
        system, rates, others = self.model.system, {}, {}
        for label, (_, field, (in_time, *orders)) in system.derivatives(*system.equations).items():
            if in_time == self._orders[field]:
                rates[label] = field
                continue
            place = len(self._orders) + self._second_order.index(field) if in_time else field
            others[label] = place, [*map(_central_differences, self.boundary.nodes, orders)]
        return rates, others

    @cached_property
    def _places(self) -> dict[str, Any]:
        return dict(
            zip(self.model.system.coordinates[1:], np.ix_(*self.boundary.nodes), strict=True)
        )

    def _rates(self, shape: tuple[int, ...], t: float, flat: np.ndarray) -> np.ndarray:
        boundary, count, second = self.boundary, len(self._orders), self._second_order
        state = flat.reshape(shape).copy()
        runs = (..., *[None] * (len(shape) - boundary.held.ndim))
        held, places = boundary.held[runs], {n: v[runs] for n, v in self._places.items()}
        boundary.impose(t, state[:count])
        padded, known = [*boundary.padded(t, state[:count])], places | {"t": t}
        padded += [np.pad(each, GHOSTS, "edge") for each in state[count:] if self._slopes_rates]
        for label, (place, matrices) in self._derivatives[1].items():
            found = state[place] if place >= len(padded) else padded[place]
            for side, matrix in enumerate(matrices if place < len(padded) else ()):
                found = along(matrix, found, side)
            known[label] = found
        highest = np.where(held, 0, self._highest_rates(known, shape[1:]))
        rates = np.concatenate([highest, highest[second]])
        rates[second] = np.where(held[second], 0, state[count:])
        return rates.ravel()

    @cached_property
    def _slopes_rates(self) -> bool:
        """Whether a rate is itself differentiated in space."""
        system = self.model.system
        return any(o[0] and any(o[1:]) for *_, o in system.derivatives(*system.equations).values())

    def _highest_rates(self, known: dict[str, Any], shape: tuple[int, ...]) -> np.ndarray:
        """The equations are linear in them."""
        equations, labels = self.model.system.equations, self._derivatives[0]
        if self._is_explicit:
            rates, sides = np.empty((len(equations), *shape)), [e.arguments[1] for e in equations]
            for field, values in enumerate(self.model.values_of(sides, known)):
                rates[field] = values
            return rates

        def residuals(rates: np.ndarray) -> np.ndarray:
            given = {label: rates[field] for label, field in labels.items()}
            found = self.model.values_of(equations, known | given)
            return np.array([np.broadcast_to(each, shape) for each in found])

        rest = residuals(np.zeros(len(labels)))
        if len(labels) == 1:
            step = np.abs(rest).max() + 1e-100
            return rest * step / (rest - residuals(np.array([step])))
        steps = np.abs(rest).reshape(len(rest), -1).max(axis=1) + 1e-100
        mass = np.array([(residuals(each) - rest) / each.max() for each in np.diag(steps)])
        return -np.linalg.solve(mass.T, rest.T[..., None])[..., 0].T

    @cached_property
    def _is_explicit(self) -> bool:
        """Whether each equation is its own field's highest rate, equal to the rest."""
        system, labels = self.model.system, self._derivatives[0]
        sides = [each.arguments for each in system.equations]
        return all(
            labels.get(left.label) == field and system.uses(right).isdisjoint(labels)
            for field, (left, right) in enumerate(sides)
        )

    def _sparsity(self, first: GridState) -> "scipy.sparse.csr_array":
        system, near = self.model.system, 0
        used = {tuple(map(bool, o[1:])) for *_, o in system.derivatives(*system.equations).values()}
        for sides in used | {(False,) * len(self.boundary.nodes)}:
            parts = [
                _band(len(axis), GHOSTS * own)
                for axis, own in zip(self.boundary.nodes, sides, strict=True)
            ]
            near += reduce(scipy.sparse.kron, parts)
        runs = scipy.sparse.eye_array(first[0].size // self.boundary.held[0].size)
        return scipy.sparse.kron(np.ones((len(first),) * 2), scipy.sparse.kron(near, runs), "csr")


def _central_differences(axis: Axis, order: int) -> "scipy.sparse.csr_array":
    """From the nodes with their ghosts, at the nodes."""
    padded = (axis[1] - axis[0]) * np.arange(len(axis) + 2 * GHOSTS)
    found = (
        differences(padded, order, 2 * GHOSTS + 1)
        if order
        else scipy.sparse.eye_array(len(padded), format="csr")
    )
    return found[GHOSTS:-GHOSTS]


def _band(count: int, reach: int) -> "scipy.sparse.csr_array":
    """Ones within that reach of the diagonal, around a circle."""
    rows = np.arange(count).repeat(2 * reach + 1)
    columns = (rows + np.tile(np.arange(-reach, reach + 1), count)) % count
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)))


def _fastest_rate(rates: Rates, t: float, state: np.ndarray, scales: np.ndarray) -> float:
    """The largest eigenvalue's size, by the power method. Two steps make a turn of a wave."""
    centre, direction = rates(t, state), np.random.default_rng(0).normal(size=len(state))
    growths = []
    for _ in range(6):
        direction /= np.abs(direction).max() or 1.0
        direction = (rates(t, state + 1e-6 * scales * direction) - centre) / (1e-6 * scales)
        growths.append(np.abs(direction).max())
    return float(np.sqrt(growths[-1] * growths[-2]))
