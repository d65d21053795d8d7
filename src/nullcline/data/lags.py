"""How late each input or column seems to act, from the data alone."""

import numpy as np

from nullcline.data.dataset import Data, interpolate
from nullcline.shapes import Float, PerInput

# In rows. Short changes show a fast response, and long ones a slow response under noise.
_STRIDES = (1, 3, 9, 27, 81)
# The columns' earlier values that are allowed for: enough for an integrator and a resonance.
_ORDER = 3
# Of a run: with a longer delay, too little of it is left to regress on.
_LONGEST = 0.5
# A column's earlier value acts through straight lines between so many of its quantiles.
_KNOTS = 8
# More rows would only take longer.
_MOST_ROWS = 1500
# In the logarithm of a column's squared errors: so rough a regression cannot tell those apart.
_ALIKE = 0.5

Grid = Float[np.ndarray, "points variables"]


def likely_dead_times(data: Data) -> list[PerInput]:
    """Whole rows for each input. Each set is that at which the inputs best explain the columns'
    change over some stride, beside their earlier values; the set that gains most comes first."""
    count, columns = data.roles.driving, data.measured.shape[1]
    values = np.column_stack([np.nan_to_num(data.filled()), data.inputs[:, :count]])
    runs = [_evenly(data, run, values) for run in data.runs]
    longest, found = max(map(len, runs)), []
    for stride in (each for each in _STRIDES if 8 * _ORDER * each <= longest or each == 1):
        usable = [each for each in runs if len(each) > (_ORDER + 1) * stride]
        if usable and count:
            found.append(_best_lags(usable, columns, stride, int(_LONGEST * longest)))
    ranked = dict.fromkeys(lags for _, lags in sorted(found, reverse=True))
    return [data.spacing * np.array(lags, dtype=float) for lags in ranked]


def likely_delays(data: Data, source: int, targets: list[int], most: int) -> list[float]:
    """Delays of up to `most` rows at which one column best explains the change of some, beside the
    columns' present values; the best first, and of those alike the shortest. Each is better than
    those on either side."""
    values = np.nan_to_num((data.filled() - np.nanmean(data.measured, axis=0)) / data.scales)
    runs = [_evenly(data, run, values) for run in data.runs]
    places = np.concatenate([np.arange(len(each)) for each in runs])
    grid, rows = np.vstack(runs), np.flatnonzero(places > most)
    rows, middles = rows[:: len(rows) // _MOST_ROWS + 1], (grid + np.roll(grid, 1, axis=0)) / 2
    present, changes = middles[rows], (grid[rows] - grid[rows - 1])[:, targets]
    knots = np.unique(np.quantile(grid[:, source], np.linspace(0, 1, _KNOTS)))
    hats = np.column_stack([np.interp(middles[:, source], knots, e) for e in np.eye(len(knots))])
    errors = np.full(most + 2, np.inf)
    for lag in range(1, most + 1):
        earlier = middles[rows - lag, source, None]
        design = np.hstack([hats[rows - lag], present, present**2, present * earlier])
        if len(rows) > 2 * design.shape[1]:
            left = changes - design @ np.linalg.lstsq(design, changes)[0]
            errors[lag] = np.log(np.sum(left**2, axis=0) + 1e-300).sum()
    # The row just before foretells the change of any smooth column, so it does not count.
    least = 2 + np.flatnonzero((errors[2:-1] < errors[1:-2]) & (errors[2:-1] <= errors[3:]))
    # On a cycle, a delay that is a period longer does as well.
    behind = np.maximum(errors[least] - errors[least].min(initial=np.inf), _ALIKE * len(targets))
    return (data.spacing * least[np.argsort(behind, kind="stable")]).tolist()


def _evenly(data: Data, run: slice, values: Grid) -> Grid:
    times = data.times[run]
    # Long pauses must not make the grid huge.
    points = min(round(np.ptp(times) / data.spacing) + 1, 4 * len(times))
    return interpolate(times[0] + data.spacing * np.arange(points), times, values[run], "linear")


def _best_lags(runs: list[Grid], columns: int, stride: int, most: int) -> tuple[float, tuple]:
    """The log likelihood that they gain for each row, and the lag of each input."""
    # Each run is led by its first row, which the inputs hold before it.
    led = np.vstack([np.pad(each, ((most, 0), (0, 0)), mode="edge") for each in runs])
    places = np.concatenate([np.arange(-most, len(each)) for each in runs])
    rows = np.flatnonzero(places >= _ORDER * stride)
    totals = np.cumsum(led - led.mean(axis=0), axis=0)
    means = (totals - np.roll(totals, stride, axis=0)) / stride
    earlier = [means[rows - stride * back, :columns] for back in range(1, _ORDER + 1)]
    known, changes = [np.ones((len(rows), 1)), *earlier], means[rows, :columns]
    inputs, lags = np.roll(means[:, columns:], (stride + 1) // 2, axis=0), dict[int, int]()
    gains = np.zeros(inputs.shape[1])
    # With several inputs, each is sought again beside the others.
    for index in [*range(len(gains))] * min(len(gains), 2):
        others = [inputs[rows - lag, at, None] for at, lag in lags.items() if at != index]
        gained = _gains(np.hstack(known + others), changes, inputs[:, index], rows, most)
        lags[index], gains[index] = int(gained.argmax()), gained.max()
    return float(gains.sum()), tuple(lags.values())


def _gains(
    known: Grid, targets: Grid, signal: Float[np.ndarray, " points"], rows: np.ndarray, most: int
) -> Float[np.ndarray, " lags"]:
    """For each lag: how far the signal then lowers the logarithm of the targets' squared errors."""
    basis, size = np.linalg.qr(known)[0], 1 << (len(signal) - 1).bit_length()

    def correlated(own: Grid, other: Float[np.ndarray, " points"]) -> Grid:
        spread = np.zeros((own.shape[1], size))
        spread[:, rows] = own.T
        spectrum = np.fft.rfft(spread) * np.fft.rfft(other, size).conj()
        return np.fft.irfft(spectrum)[:, : most + 1].T

    left = targets - basis @ (basis.T @ targets)
    squares = correlated(np.ones((len(rows), 1)), signal**2)[:, 0]
    new = squares - np.sum(correlated(basis, signal) ** 2, axis=1)
    # What the known columns leave of a signal may be rounding.
    new = np.where(new > 1e-9 * squares.max(), new, np.inf)
    shares = correlated(left, signal) ** 2 / new[:, None] / (np.sum(left**2, axis=0) + 1e-300)
    return -np.log1p(-shares.clip(0, 1 - 1e-12)).sum(axis=1)
