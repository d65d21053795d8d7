"""A linear model of the measurements by subspace identification, which needs no start."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nullcline.data.dataset import Data, interpolate
from nullcline.inference.first_nodes import measured_nodes
from nullcline.shapes import Float

# Rows of past and of future; a dozen states need far fewer, and the work grows as the square.
_MOST_LAGS = 40
# A direction counts if it is this many times what chance gives, and this share of the strongest.
_OVER_CHANCE, _LEAST_STRENGTH = 2.5, 3e-3


@dataclass(frozen=True)
class Subspace:
    """The directions in which the past of the columns predicts their future, strongest first."""

    directions: Float[np.ndarray, "lags*columns directions"]
    # How many of them stand clear of the noise.
    order: int
    columns: int
    spacing: float

    def dynamics(
        self, order: int
    ) -> tuple[Float[np.ndarray, "order order"], Float[np.ndarray, "columns order"]]:
        """A and C of x' = Ax, y = Cx, with each column over its scale. Growing modes are damped."""
        observed = self.directions[:, :order]
        shift = np.linalg.lstsq(observed[: -self.columns], observed[self.columns :])[0]
        multipliers, modes = np.linalg.eig(shift)
        decay = -np.abs(np.log(np.clip(np.abs(multipliers), 0.1, 10)))
        # A mode that changes sign on every row has no counterpart in continuous time.
        turning = np.where(multipliers.imag == 0, 0, np.angle(multipliers))
        rates = (decay + 1j * turning) / self.spacing
        return (modes * rates @ np.linalg.pinv(modes)).real, observed[: self.columns]


def identify(data: Data, most: int) -> Subspace | None:
    """None if the runs are too short to show `most` states."""
    columns = data.measured.shape[1]
    runs = _evenly_sampled(data)
    width, longest, rows = runs[0].shape[1], max(map(len, runs)), sum(map(len, runs))
    lags = min(_MOST_LAGS, longest // 4, rows // (6 * width))
    if (lags - 1) * columns < most:
        return None
    windows = np.concatenate(
        [sliding_window_view(run, 2 * lags, 0) for run in runs if len(run) >= 2 * lags]
    )
    count = len(windows)
    past = windows[:, :, :lags].reshape(count, -1)
    future = windows[:, :columns, lags:].transpose(0, 2, 1).reshape(count, -1)
    known = np.column_stack([np.ones(count), windows[:, columns:, lags:].reshape(count, -1)])
    past, future = (
        part - known @ np.linalg.lstsq(known, part, rcond=1e-8)[0] for part in (past, future)
    )
    predicted = past @ np.linalg.lstsq(past, future, rcond=1e-8)[0]
    _, strengths, directions = np.linalg.svd(predicted, full_matrices=False)
    if len(strengths) < most:
        return None
    left = np.linalg.norm((future - predicted) @ directions.T, axis=0)
    chance = _OVER_CHANCE * left * np.sqrt(past.shape[1] / max(count - past.shape[1], 1))
    clear = (strengths > chance) & (strengths > _LEAST_STRENGTH * strengths[0])
    return Subspace(directions.T, int(np.argmin(np.r_[clear, False])), columns, data.spacing)


def _evenly_sampled(data: Data) -> list[Float[np.ndarray, "rows variables"]]:
    values = np.column_stack(
        [measured_nodes(data) / data.scales, data.inputs / (data.inputs.std(axis=0) + 1e-300)]
    )
    runs = []
    for run in data.runs:
        times = data.times[run]
        count = min(round(np.ptp(times) / data.spacing) + 1, 4 * len(times))
        runs.append(
            interpolate(times[0] + data.spacing * np.arange(count), times, values[run], "linear")
        )
    return runs
