"""How uncertainty travels along a path, to first order."""

import numpy as np

from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.shooting import Shooting
from nullcline.fitting.engine.step_counts import plan_steps


def forecast_variance(path: Estimate, root: np.ndarray) -> np.ndarray:
    """The variance of each column's forecast at each row, before the noise of measuring it.

    A Kalman filter along the path carries the state's own variance, and beside it the state's
    response to each direction of the parameters' uncertainty.
    """
    problem = Shooting(plan_steps(path))
    read, flow = problem.derivatives(path)
    scales, columns = path.scales, len(path.sigma)
    _, weights = problem.misfits(read.values)
    sensors = read.by_state * scales
    direct = (
        np.zeros((*read.values.shape, root.shape[1]))
        if read.by_theta is None
        else read.by_theta @ root
    )
    drifts = (problem.slack * problem.unit / scales) ** 2
    variances = np.empty((len(path.data), columns))
    for row, first in enumerate(path.data.first):
        if first:
            variance = np.diag(np.where(np.isnan(path.anchor), 100.0, 1.0))  # type: ignore[arg-type]
            response = np.zeros((len(scales), root.shape[1]))
        else:
            step = -flow.before[row] * scales / scales[:, None]
            variance = step @ variance @ step.T + np.diag(drifts[row])
            response = step @ response - flow.by_theta[row] @ root / scales[:, None]
        for channel in np.flatnonzero(weights[row] > 0):
            sensor, noise = sensors[row, channel], weights[row, channel] ** -2
            gain = variance @ sensor / (sensor @ variance @ sensor + noise)
            kept = np.eye(len(scales)) - np.outer(gain, sensor)
            variance = kept @ variance @ kept.T + noise * np.outer(gain, gain)
            response = kept @ response - np.outer(gain, direct[row, channel])
        seen = sensors[row, :columns]
        by_parameters = seen @ response + direct[row, :columns]
        variances[row] = np.sum(seen @ variance * seen, axis=1) + np.sum(by_parameters**2, axis=1)
    return variances


def bands(
    path: Estimate, values: np.ndarray, root: np.ndarray, quantile: float
) -> tuple[np.ndarray, np.ndarray]:
    """The range of a new measurement around each value."""
    variance = forecast_variance(path, root)
    noise = (path.sigma * path.column_spread) ** 2
    if path.noise == "log":
        factor = np.exp(quantile * np.sqrt(variance / values**2 + noise))
        return values / factor, values * factor
    width = quantile * np.sqrt(variance + noise)
    return values - width, values + width


def lyapunov_exponent(estimate: Estimate) -> float:
    """The rate at which neighbouring paths part, on average along the nodes."""
    _, flow = Shooting(estimate).derivatives(estimate)
    steps = -flow.before * estimate.scales / estimate.scales[:, None]
    growth = 0.0
    for run in estimate.data.runs:
        product = np.eye(len(estimate.scales))
        for step in steps[run][1:]:
            product = step @ product
            size = max(np.abs(product).max(), 1e-300)
            product, growth = product / size, growth + np.log(size)
    return float(growth / estimate.data.intervals.sum())


def parameter_sway(estimate: Estimate, root: np.ndarray, horizon: float) -> np.ndarray:
    """How far each column of a free run moves, as a root mean square, under the parameters'
    uncertainty alone. The run restarts at a node after each `horizon`."""
    data = estimate.data
    read, flow = Shooting(estimate).derivatives(estimate)
    pushes, responses = flow.by_theta @ root, np.zeros((*estimate.nodes.shape, root.shape[1]))
    begin = 0.0
    for row, time in enumerate(data.times):
        if data.first[row] or time - begin > horizon:
            begin = time
        else:
            responses[row] = -flow.before[row] @ responses[row - 1] - pushes[row]
    moved = (read.by_state @ responses)[:, : len(estimate.sigma)]
    return np.sqrt(np.mean(np.sum(moved**2, axis=2), axis=0))
