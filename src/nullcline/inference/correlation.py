"""Whether residuals look like independent noise, and what it costs if they do not."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg

from nullcline.data.dataset import Data
from nullcline.data.scatter import robust_deviation
from nullcline.inference.estimate import Estimate
from nullcline.shapes import Columns, Curvature, Float, PerColumn, PerRow, RowIndices

# Fewer residuals than this show no correlation worth testing.
_LEAST_RESIDUALS = 8
# The longest memory that is summed, and the highest order of an autoregression; both bound work.
_MOST_SUMMED = 500
_MOST_ORDER = 30
# A glitch is so many standard deviations from the median of this many neighbours. Normal noise is
# so once in some 10,000 values, and three glitches in a row do not move the median.
_GLITCH, _NEIGHBOURS = 4.5, 7
# Of a column. If more stand out, they are its noise, as with a coarse sensor that mostly rests.
_MOST_GLITCHES = 0.2


def autocorrelation(residuals: PerRow, run: RowIndices, lags: int) -> Float[np.ndarray, " lags+1"]:
    """At lags 0 to `lags` rows, counting only pairs within one run."""
    if lags == 1:
        pairs = residuals[:-1] * (run[1:] == run[:-1])
        sums = np.array([residuals @ residuals, pairs @ residuals[1:]])
    else:
        places = np.arange(len(run)) + lags * np.cumsum(np.diff(run, prepend=run[:1]) != 0)
        spread = np.zeros(_smooth_length(len(run) + lags * _run_count(run)))
        spread[places] = residuals
        sums = np.fft.irfft(np.abs(np.fft.rfft(spread)) ** 2, len(spread))[: lags + 1]
    return sums / sums[0] if sums[0] > 0 else np.eye(1, lags + 1)[0]


def _smooth_length(least: int) -> int:
    """At most a quarter more, with small factors alone. Other lengths slow the FFT tenfold."""
    unit = 1 << max(int(least).bit_length() - 3, 0)
    return -(-least // unit) * unit


def _run_count(run: RowIndices) -> int:
    return 1 + int(np.count_nonzero(run[1:] != run[:-1]))


def usable_lags(run: RowIndices, most: int) -> int:
    """A quarter of a typical run, beyond which a correlation rests on too few pairs."""
    return int(np.clip(len(run) // _run_count(run) // 4, 1, most))


def correlation_times(residuals: Columns, data: Data) -> PerColumn:
    """For each column, the rows to one independent residual; 1 unless it is clearly more."""
    times = np.ones(data.seen.shape[1])
    for column, seen in enumerate(data.seen.T):
        own, run = residuals[:, column][seen], data.run[seen]
        if len(own) < _LEAST_RESIDUALS:
            continue
        # Long records are held to 1 false alarm in 400; short ones, which could then never
        # show a wrong model, to 1 in 20.
        error = len(own) ** -0.5
        if autocorrelation(own, run, 1)[1] > min(max(0.45, 1.65 * error), 2.8 * error):
            lags = min(max(each.stop - each.start for each in data.runs), _MOST_SUMMED)
            found = autocorrelation(own, run, lags)[1:]
            times[column] = 1 + 2 * found[: np.argmax(np.r_[found, 0] <= 0)].sum()
    return times


def glitches(residuals: Columns, estimate: Estimate) -> Columns:
    """How far each residual stands out from its neighbours, if that is far; zero elsewhere."""
    found = np.zeros_like(residuals)
    # Where most counts are zero, any other stands out.
    counts = estimate.count_columns
    for column, seen in enumerate(estimate.data.seen.T):
        if seen.sum() < _LEAST_RESIDUALS or column in counts:
            continue
        own = residuals[seen, column]
        windows = sliding_window_view(np.pad(own, _NEIGHBOURS // 2, "reflect"), _NEIGHBOURS)
        apart = own - np.median(windows, axis=1)
        noise = robust_deviation(np.diff(own)) / np.sqrt(2)
        # Where a smooth pattern outweighs the noise, its peaks are no glitches.
        size = max(noise, robust_deviation(own - np.median(own)) / 2)
        wild = (np.abs(apart) > _GLITCH * size) & (np.abs(own) > np.abs(own - apart))
        if wild.mean() <= _MOST_GLITCHES:
            found[seen, column] = np.where(wild, apart, 0)
    return found


def variance_inflation(residuals: Columns, direction: Columns, data: Data) -> float:
    """The variance of the residuals' sum along a direction, as a multiple of that of independent
    ones of one size; at least 1."""
    length, variance = np.linalg.norm(direction), np.mean(residuals[data.seen] ** 2)
    if not length * variance > 0:
        return 1.0
    correlated = sandwich_middle(residuals, direction[:, :, None] / length, data).item()
    uneven = np.sum((direction / length * residuals) ** 2) / variance
    return float(max(correlated, 1.0) * max(uneven, 1.0))


def sandwich_middle(
    residuals: Columns, whitened: Float[np.ndarray, "rows columns unknowns"], data: Data
) -> Curvature:
    """The covariance of the gradient, given a Jacobian that would make it the identity if the
    residuals were independent. Each column's are taken as an autoregression.

    A single correlation time would not do: residuals that oscillate at the system's own frequency
    sum to little, yet they move its parameters most.
    """
    middle = np.eye(whitened.shape[2])
    for column in np.flatnonzero(correlation_times(residuals, data) > 1):
        seen = data.seen[:, column]
        whitening, innovation = _autoregression(residuals[seen, column], data.run[seen])
        rows = np.flatnonzero(seen)
        for run in np.split(rows, np.flatnonzero(np.diff(data.run[rows])) + 1):
            length = _smooth_length(max(4 * len(run), 256))
            spectrum = innovation / np.abs(np.fft.fft(whitening, length)) ** 2
            waves = np.fft.rfft(whitened[run, column], length, axis=0)
            waves *= (spectrum / spectrum.mean() - 1)[: len(waves), None]
            middle += whitened[run, column].T @ np.fft.irfft(waves, length, axis=0)[: len(run)]
    return middle


def _autoregression(
    residuals: PerRow, run: RowIndices
) -> tuple[Float[np.ndarray, " order+1"], float]:
    """The whitening filter and its innovation variance, with the order chosen by BIC."""
    most = usable_lags(run, _MOST_ORDER)
    found = autocorrelation(residuals, run, most)
    fits = []
    for order in range(1, most + 1):
        weights = linalg.solve_toeplitz(found[:order], found[1 : order + 1])
        innovation = max(1 - weights @ found[1 : order + 1], 1e-12)
        criterion = len(residuals) * np.log(innovation) + order * np.log(len(residuals))
        fits.append((criterion, np.r_[1.0, -weights], innovation))
    return min(fits, key=lambda fit: fit[0])[1:]
