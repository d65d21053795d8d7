"""Whether residuals look like independent noise."""

import numpy as np

from nullcline.data.dataset import Data


def autocorrelation(residuals: np.ndarray, run: np.ndarray, lags: int) -> np.ndarray:
    """At lags 0 to `lags` rows, counting only pairs within one run."""
    spread = np.zeros(len(residuals) + lags * (len(np.unique(run)) + 1))
    spread[np.arange(len(run)) + lags * np.cumsum(np.r_[0, run[1:] != run[:-1]])] = residuals
    sums = np.fft.irfft(np.abs(np.fft.rfft(spread)) ** 2, len(spread))[: lags + 1]
    return sums / sums[0] if sums[0] > 0 else np.eye(1, lags + 1)[0]


def correlation_times(residuals: np.ndarray, data: Data) -> np.ndarray:
    """For each column, the rows to one independent residual; 1 unless it is clearly more."""
    longest = max(run.stop - run.start for run in data.runs)
    times = np.ones(data.seen.shape[1])
    for column, seen in enumerate(data.seen.T):
        if seen.sum() < 8:
            continue
        found = autocorrelation(residuals[seen, column], data.run[seen], min(longest, 500))[1:]
        # Long records are held to 1 false alarm in 400; short ones, which could then never
        # show a wrong model, to 1 in 20.
        error = 1 / np.sqrt(seen.sum())
        if found[0] > np.clip(0.45, 1.65 * error, 2.8 * error):
            times[column] = 1 + 2 * found[: np.argmax(np.r_[found, 0] <= 0)].sum()
    return times
