"""Tensor-product splines of several fields."""

from typing import NamedTuple

import numpy as np
import scipy

from nullcline.data.grids import Axis, along
from nullcline.language.field_system import Orders
from nullcline.shapes import Float, Sites

# So that a fourth derivative is continuous.
_DEGREE = 5


class Spline(NamedTuple):
    """The first and the last knot of each axis come once more than its degree."""

    knots: tuple[Axis, ...]
    coefficients: Float[np.ndarray, " fields *sizes"]

    def on_grid(
        self, axes: tuple[Axis, ...], orders: Orders | None = None, fields: slice = slice(None)
    ) -> Float[np.ndarray, " fields *grid"]:
        """The fields, or a derivative of them, at every combination of these coordinates."""
        values = self.coefficients[fields]
        for side, (knots, axis) in enumerate(zip(self.knots, axes, strict=True)):
            values = np.moveaxis(values, side + 1, 0)
            spline = scipy.interpolate.BSpline(knots, values, _degree(knots))
            values = np.moveaxis(spline(axis, orders[side] if orders else 0), 0, side + 1)
        return values

    def over_time(self, nodes: tuple[Axis, ...], chosen: np.ndarray) -> "scipy.interpolate.BSpline":
        """What gives the fields at the `chosen` nodes of a grid in space, at any times."""
        values = self.coefficients
        for side, (knots, axis) in enumerate(zip(self.knots[1:], nodes, strict=True), 2):
            values = along(basis(knots, axis), values, side)
        over_time = np.ascontiguousarray(values[:, :, chosen].swapaxes(0, 1))
        return scipy.interpolate.BSpline(self.knots[0], over_time, _degree(self.knots[0]))

    def at(self, points: Sites, orders: Orders) -> Float[np.ndarray, "sites fields"]:
        """The same at any points. Beyond its box it keeps the value at the edge."""
        ends = np.array([each[[0, -1]] for each in self.knots]).T
        values, degrees = np.moveaxis(self.coefficients, 0, -1), tuple(map(_degree, self.knots))
        spline = scipy.interpolate.NdBSpline(self.knots, np.ascontiguousarray(values), degrees)
        return spline(np.clip(points, *ends), nu=orders)


def interpolating(axes: tuple[Axis, ...], values: Float[np.ndarray, " fields *grid"]) -> Spline:
    """The spline through these values."""
    knots = []
    for side, axis in enumerate(axes, 1):
        degree = min(_DEGREE, len(axis) - 1)
        found = scipy.interpolate.make_interp_spline(
            axis, values, degree, axis=side, check_finite=False
        )
        values = np.moveaxis(found.c, 0, side)
        knots.append(found.t)
    return Spline(tuple(knots), values)


def knots_over(axis: Axis, size: int) -> Axis:
    """For that many coefficients, with as many places between each two knots."""
    degree = min(_DEGREE, size - 1)
    places = np.linspace(0, len(axis) - 1, size - degree + 1)
    if size > len(axis) / 2:
        # As in a not-a-knot spline, or the pieces at the ends would have too few places.
        room = (degree - 1) / 2 * (2 * size / len(axis) - 1)
        places[1:-1] = np.linspace(room, len(axis) - 1 - room, len(places))[1:-1]
    return np.pad(np.interp(places, np.arange(len(axis)), axis), degree, mode="edge")


def basis(knots: Axis, places: Axis) -> "scipy.sparse.csr_array":
    """The value of each B-spline at each place."""
    return scipy.interpolate.BSpline.design_matrix(places, knots, _degree(knots), extrapolate=True)


def _degree(knots: Axis) -> int:
    return int(np.sum(knots == knots[0])) - 1
