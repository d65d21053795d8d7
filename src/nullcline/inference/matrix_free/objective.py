"""The cost of `Shooting`, whose steps are found by conjugate gradients in theta and the nodes.

The gradient is exact even where the curvature is not, so the optimum is that of the dense problem.
"""

from typing import Any

import jax
import numpy as np

from nullcline.backends.jax import normal_equations
from nullcline.backends.jax.batches import Crossing, double_precision, padded, table_of
from nullcline.backends.jax.normal_equations import Kronecker, NormalEquations
from nullcline.backends.points import Points
from nullcline.inference.estimate import Estimate
from nullcline.inference.matrix_free.curvatures import Approximation, ByMatrix, ByRate
from nullcline.inference.optimize.levenberg import Quadratic, Solve
from nullcline.inference.shooting import Shooting
from nullcline.shapes import Bool, States, Unknowns

# Iterations for one step, and the share of the mean gain under which one is the last.
_MOST_ITERATIONS, _LEAST_GAIN = 50, 0.1
_MOST_EXACT_ITERATIONS = 15
# Random gradients from which Kronecker factors are estimated.
_PROBES = 8
# Single precision halves the time of a product. It serves values up to this multiple of their
# scale, and scales whose squares it can hold.
_MOST_OFFSET, _MOST_SCALE = 1e3, 1e6


class MatrixFree:
    """For a model whose states are its columns. It is a `Problem` whose points are estimates."""

    def __init__(self, estimate: Estimate, exact: bool = False) -> None:
        """An `exact` curvature costs several times as much, and serves rows that are far apart."""
        self._exact = exact
        # Unlike freezing the parameters, clearing this needs no other compiled program.
        self.moves_theta = True
        self.shooting = shooting = Shooting(estimate)
        self.weights = (shooting.deviations * shooting.unit) ** -2.0
        self.weights[estimate.data.first] = 0
        self._approximation: Approximation | None = None
        self._last: tuple[Estimate, Crossing] | None = None

    def crossing(self, point: Estimate) -> Crossing:
        """The flow from its nodes. The last is kept, since an accepted step needs it again."""
        if self._last is None or self._last[0] is not point:
            self._last = point, Crossing.of(point.model, self.shooting.segments, point.nodes)
        return self._last[1]

    def defects(self, point: Estimate) -> States:
        """Each node less the flow from the one before."""
        return point.nodes - self.crossing(point).ends

    def cost(self, point: Estimate) -> float:
        """−2 log posterior, less constants; infinite where it is undefined."""
        shooting = self.shooting
        misfits, _ = shooting.misfits(point.nodes)
        return shooting.cost(point, misfits, self.defects(point) / shooting.unit)

    def expand(self, point: Estimate) -> Quadratic[Estimate] | None:
        """For the optimiser; None where the cost or its gradient is not finite."""
        if not np.isfinite(cost := self.cost(point)):
            return None
        misfits, slopes = self.shooting.misfits(point.nodes)
        pulls = self.weights * self.defects(point)
        by_theta, by_start = self.crossing(point).pulled(pulls)
        by_nodes = misfits * slopes + pulls - np.roll(by_start, -1, axis=0)
        by_theta = np.where(point.free, self.shooting.prior * point.model.theta - by_theta, 0)
        gradient = np.r_[by_theta, by_nodes.ravel()]
        if not np.isfinite(gradient).all():
            return None
        curvature, count = _Curvature(self, point, slopes**2), len(by_theta)

        def move(step: Unknowns, share: float, _: Solve) -> tuple[Estimate, float]:
            moved = point.with_theta(point.model.theta + share * step[:count])
            moved = moved.but(nodes=point.nodes + share * step[count:].reshape(point.nodes.shape))
            return moved, self.cost(moved)

        room = np.full(len(gradient), np.inf)
        return Quadratic(
            cost,
            cost,
            gradient,
            curvature,
            move,
            (-room, room),
            curvature.metric,
            _Curvature.solver,
        )

    def approximation(self, point: Estimate) -> Approximation:
        """Of the defects' curvature in theta. The first serves for later points too."""
        self._approximation = self._approximation or self._approximated(point)
        return self._approximation

    def _approximated(self, point: Estimate) -> Approximation:
        model, data = point.model, point.data
        if model.has_separate_rates:
            share = 0.0 if model.interval else 0.5
            before, (u_begin, u_end) = np.roll(point.nodes, 1, axis=0), data.input_ends
            points = Points(
                data.times - (1 - share) * data.intervals,
                before + share * (point.nodes - before),
                u_begin + share * (u_end - u_begin),
            )
            return ByRate.of(model, points, self.weights * data.intervals[:, None] ** 2, point.free)
        equations = self.equations(point, np.zeros(len(model.theta)), np.ones(point.nodes.shape))
        signs = np.random.default_rng(0).integers(2, size=(_PROBES, *equations.nodes.shape))
        with double_precision():
            found = normal_equations.random_gradients(equations, (2 * signs - 1).astype(np.int8))
        return ByMatrix.of(model, np.asarray(found, dtype=float), point.free)

    def equations(self, point: Estimate, by_theta: Unknowns, by_nodes: States) -> NormalEquations:
        """With these added to the diagonal."""
        table = padded(table_of(point.model, self.shooting.segments), "edge")
        nodes, weights = padded(point.nodes, "edge"), padded(self.weights)
        diagonal = by_theta, padded(by_nodes, "edge")
        steps = int(table[:, 2].max()) if self._exact else 0
        found = NormalEquations(point.model, table, nodes, weights, diagonal, steps)
        return _in_precision(point, found)


class _Curvature:
    """Known by its products. The unknowns are all of theta, and then the nodes."""

    def __init__(self, problem: MatrixFree, point: Estimate, measured: States) -> None:
        self._problem, self._point, self._measured = problem, point, measured
        self._last = np.zeros(0), np.zeros(0)
        by_theta, self._approximation = np.zeros(len(point.free)), None
        if point.free.any():
            self._approximation = problem.approximation(point)
            diagonal = self._approximation.diagonal + problem.shooting.prior
            by_theta[point.free] = point.parameters.metric(diagonal[point.free])
        # A node that nothing measures is held by this alone.
        self._faint = problem.shooting.damping / problem.shooting.unit**2
        self.metric = np.r_[by_theta, (measured + self._faint).ravel()]

    def __matmul__(self, step: Unknowns) -> Unknowns:
        """Of the last step that `solver` gave, whose iterations found the product too."""
        assert np.array_equal(step, self._last[0])
        return self._last[1]

    def solver(self, metric: Unknowns, damping: float, _: Bool[np.ndarray, " unknowns"]) -> Solve:
        """The damped step for a gradient."""
        point, count, shape = self._point, len(self._point.free), self._measured.shape
        by_theta = self._problem.shooting.prior + damping * metric[:count]
        by_nodes = self._measured + self._faint + damping * metric[count:].reshape(shape)
        root: Any = Kronecker([(None, None, np.zeros((count, 1)))])
        if self._approximation:
            root = self._approximation.inverse(by_theta).root
        if not self._problem.moves_theta:
            root = jax.tree.map(np.zeros_like, root)
        equations = self._problem.equations(point, by_theta, by_nodes)

        iterations = _MOST_EXACT_ITERATIONS if equations.steps else _MOST_ITERATIONS

        def solve(gradient: Unknowns) -> Unknowns:
            side = -gradient[:count], padded(-gradient[count:].reshape(shape))
            with double_precision():
                given = _in_precision(point, (root, side))
                found = normal_equations.solve(equations, *given, iterations, _LEAST_GAIN)
            step, product = (
                np.r_[theta, np.asarray(nodes)[: shape[0]].ravel()].astype(float)
                for theta, nodes in found
            )
            self._last = step, product - damping * metric * step
            return step

        return solve


def _in_precision(point: Estimate, tree: Any) -> Any:
    """With its numbers in single precision, if that serves."""
    data = point.data
    sizes = np.r_[point.scales, data.spacing, np.ptp(data.inputs, axis=0)]
    offsets = np.r_[point.nodes[0], data.times[0] * point.model.sees_time, data.inputs[0]]
    is_plain = (np.abs(offsets) < _MOST_OFFSET * sizes) & (
        np.abs(np.log(sizes + 1e-300)) < np.log(_MOST_SCALE)
    )
    kind = np.float32 if np.all(is_plain | (sizes == 0)) else float
    return jax.tree.map(lambda each: each.astype(kind) if each.dtype == float else each, tree)
