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
    spread = np.zeros(len(residuals) + lags * (len(np.unique(run)) + 1))
    spread[np.arange(len(run)) + lags * np.cumsum(np.r_[0, run[1:] != run[:-1]])] = residuals
    sums = np.fft.irfft(np.abs(np.fft.rfft(spread)) ** 2, len(spread))[: lags + 1]
    return sums / sums[0] if sums[0] > 0 else np.eye(1, lags + 1)[0]


def usable_lags(run: RowIndices, most: int) -> int:
    """A quarter of a typical run, beyond which a correlation rests on too few pairs."""
    return int(np.clip(len(run) // len(np.unique(run)) // 4, 1, most))


def correlation_times(residuals: Columns, data: Data) -> PerColumn:
    """For each column, the rows to one independent residual; 1 unless it is clearly more."""
    lags = min(max(run.stop - run.start for run in data.runs), _MOST_SUMMED)
    times = np.ones(data.seen.shape[1])
    for column, seen in enumerate(data.seen.T):
        if seen.sum() < _LEAST_RESIDUALS:
            continue
        found = autocorrelation(residuals[seen, column], data.run[seen], lags)[1:]
        # Long records are held to 1 false alarm in 400; short ones, which could then never
        # show a wrong model, to 1 in 20.
        error = 1 / np.sqrt(seen.sum())
        if found[0] > np.clip(0.45, 1.65 * error, 2.8 * error):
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
        for run in np.unique(data.run[seen]):
            effects = whitened[seen & (data.run == run), column]
            length = max(4 * len(effects), 256)
            spectrum = innovation / np.abs(np.fft.fft(whitening, length)) ** 2
            waves = np.fft.fft(effects, length, axis=0)
            middle += ((waves.conj().T * (spectrum / spectrum.mean() - 1)) @ waves).real / length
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
