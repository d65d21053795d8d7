"""Tests that suit a random process: likelihood and calibration, not one path.

docs/stochastic.md explains each threshold.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from nullcline.data.dataset import Data
from nullcline.fitting.checking.validation import root_mean_square, spreads
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.residuals import autocorrelation
from nullcline.fitting.stochastic.filtering import FilterRun
from nullcline.result import ColumnScore, DensityScore, Finding, Validation

_CHANCE = 1e-3
_LAGS = 20
_KNOTS = 7
_LEAST_HELD = 20
# Departures that are too small to matter, however sure: of the coverage from 95%; of the
# residuals' correlations and of their mean, in standard deviations; and of their variance.
_COVERAGE = 0.03
_PATTERN = 0.1
_UNEVEN = 0.2
_WILD, _WILD_SHARE = 4.5, 0.002
_NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Odds:
    """For each of some measurements: its log density under the model and the two baselines,
    and whether the model's 95% region held it."""

    model: np.ndarray
    walk: np.ndarray
    independent: np.ndarray
    covered: np.ndarray

    def take(self, rows: np.ndarray) -> "Odds":
        return Odds(*(each[rows] for each in vars(self).values()))

    def score(self, column: str) -> DensityScore:
        return DensityScore(column, *(float(each.mean()) for each in vars(self).values()))

    def gain(self) -> np.ndarray:
        """Over the better baseline."""
        return self.model - max(self.walk, self.independent, key=np.sum)


class Forecasts:
    """Of each cell, from the rows before it."""

    def __init__(self, estimate: Estimate) -> None:
        run, data = FilterRun(estimate), estimate.data
        passed = run.run(estimate)
        self.estimate, self.values, self.deviations = estimate, passed.forecasts, passed.deviations
        self.before = np.roll(passed.means, 1, axis=0)
        self.misses = np.nan_to_num((data.measured - self.values) / self.deviations, nan=np.inf)
        rows = np.arange(len(data))[:, None]
        latest = np.maximum.accumulate(np.where(data.seen, rows, -1), axis=0)
        earlier = np.r_[np.full_like(latest[:1], -1), latest[:-1]]
        self.last = np.take_along_axis(data.measured, earlier, axis=0)
        self.waited = data.times[:, None] - data.times[earlier]
        self.scored = run.telling & (earlier >= data.run_begin[:, None]) & (self.waited > 0)

    def odds(self) -> Odds:
        """By row and column. The baselines are fitted to all the rows, which favours them."""
        data = self.estimate.data
        jumps = np.where(self.scored, (data.measured - self.last) / np.sqrt(self.waited), np.nan)
        paces = np.sqrt(np.nansum(jumps**2, axis=0) / np.maximum(self.scored.sum(axis=0), 1))
        paces = np.maximum(paces, 1e-12 * data.scales)
        offsets = (data.measured - _means(data)) / spreads(data)
        return Odds(
            np.nan_to_num(_log_normal(self.misses, self.deviations), nan=-np.inf, neginf=-np.inf),
            _log_normal(jumps / paces, paces * np.sqrt(self.waited)),
            _log_normal(offsets, spreads(data)),
            np.abs(self.misses) < 1.959964,
        )

    def validation(self, rows: np.ndarray, held_out: str) -> Validation:
        data, odds, scores, densities = self.estimate.data, self.odds(), [], []
        noises = self.estimate.sigma * (self.values if self.estimate.noise == "log" else 1)
        guesses = np.broadcast_arrays(self.values, _means(data), self.last, data.measured + noises)
        for column, name in enumerate(data.roles.outputs):
            cells = self.scored & rows[:, None] & (np.arange(len(data.scales)) == column)
            if cells.any():
                own, mean, last, noise = (
                    root_mean_square((data.measured - g)[cells]) for g in guesses
                )
                scores.append(
                    ColumnScore(name, own, mean, last, float(spreads(data)[column]), noise)
                )
                densities.append(odds.take(cells).score(name))
        return Validation(held_out, tuple(scores), densities=tuple(densities))

    def faults(self) -> list[Finding]:
        """Patterns in what should be independent, standard normal residuals."""
        data, found = self.estimate.data, []
        for column, name in enumerate(data.roles.outputs):
            rows = self.scored[:, column] & np.isfinite(self.misses[:, column])
            misses = self.misses[rows, column]
            exact = np.all(self.deviations[rows, column] < _NEGLIGIBLE * data.scales[column])
            if len(misses) >= _LEAST_HELD and not exact:
                places = np.column_stack([self.before, data.inputs, data.times])[rows]
                odds = self.odds().take((rows, column))  # type: ignore[arg-type]
                found += _column_faults(name, misses, data.run[rows], _features(places), odds)
        return list({each.code: each for each in reversed(found)}.values())[::-1]


def grade(
    held: Odds, whole: Odds, parameters: float, converged: bool, found: list[Finding]
) -> tuple[str, str, tuple[Finding, ...]]:
    """The verdict, its reason and the findings. Each of `found` undermines the fit."""
    failures, doubts = [], [each.message for each in found]
    count = len(held.model)
    gain = float(held.gain().mean()) if count else 0.0
    error = float(held.gain().std() / np.sqrt(count)) if count and np.isfinite(gain) else 0.0
    # Held-out rows are few, so a gain is shown on all the data, less what chance would give.
    if gain < -2 * error or not 2 * whole.gain().sum() > special.chdtri(max(parameters, 1), 0.01):
        message = (
            "The measurements are no more likely under the model than under a random walk or "
            "independent draws. Try a longer record, the inputs, hidden states, or other equations."
        )
        failures.append(Finding("no-better-than-baseline", message))
    if not converged:
        message = (
            "The fit had not settled when it stopped. Try another seed, or guesses and bounds."
        )
        failures.append(Finding("not-converged", message))
    if count < _LEAST_HELD:
        doubts.append("There are too few measurements to test a random process.")
    elif gain <= 0:
        doubts.append("On held-out data the model is no better than a random walk or the mean.")
    elif whole.covered.mean() < 1 and (fault := miscalibration("held-out values", held.covered)):
        found = found + fault * all(each.code != fault[0].code for each in found)
        doubts.append(fault[0].message)
    if failures or doubts:
        reason = failures[0].message if failures else doubts[0]
        return (
            "poor" if failures else "doubtful",
            reason.split(". ")[0].rstrip(".") + ".",
            (*failures, *found),
        )
    reason = (
        "Held-out values are more likely than under a random walk or independent draws, and its "
        f"95% bands hold {held.covered.mean():.0%} of them."
    )
    return "good", reason, ()


def miscalibration(what: str, covered: np.ndarray) -> list[Finding]:
    share = covered.mean()
    message = (
        f"The 95% bands hold {share:.0%} of the {what}. The noise may depend on the state, or come "
        "in jumps."
    )
    allowed = max(_COVERAGE, 3 * np.sqrt(0.95 * 0.05 / len(covered)))
    return [Finding("miscalibrated", message)] * bool(abs(share - 0.95) > allowed)


def memory(misses: np.ndarray, run: np.ndarray) -> float:
    """The size of the residuals' correlations with earlier ones, if they are more than chance."""
    lags = int(np.clip(len(misses) // len(np.unique(run)) // 4, 1, _LAGS))
    found = autocorrelation(misses, run, lags)[1:]
    return max(
        _beyond_chance(len(misses) * np.sum(found[:n] ** 2), n, len(misses)) for n in (1, lags)
    )


def _column_faults(
    name: str, misses: np.ndarray, run: np.ndarray, features: np.ndarray, odds: Odds
) -> list[Finding]:
    found = []
    # What the drift explains, against which a missing part of it is measured.
    explained = np.sqrt(2 * max(float(np.mean(odds.model - odds.walk)), 0))
    if _dependence(misses, features) > min(_PATTERN, 0.25 * explained):
        message = (
            f"The errors in {name} depend on the state, the inputs or the time, so the drift lacks "
            "a term. Look for a missing input or state, or try another drift."
        )
        found.append(Finding("wrong-drift", message))
    squares = np.minimum(misses**2, _WILD**2)
    if _dependence(squares - squares.mean(), features) * squares.std() > _UNEVEN:
        message = (
            f"The size of the errors in {name} changes with the state, the inputs or the time in a "
            "way that the model lacks. Try another factor of dW, or log noise."
        )
        found.append(Finding("wrong-diffusion", message))
    if memory(misses, run) > _PATTERN:
        message = (
            f"Each error in {name} can be told in part from those before it. The model may lack a "
            "state or an input, or the noise may have a memory."
        )
        found.append(Finding("correlated-residuals", message))
    wild = int(np.sum(np.abs(misses) > _WILD))
    if wild > max(2, _WILD_SHARE * len(misses)):
        message = (
            f"{wild} values of {name} lie over {_WILD} standard deviations from their forecasts. "
            "The noise may come in jumps, which dW does not have; or they are mistakes to blank."
        )
        found.append(Finding("miscalibrated", message))
    return found + miscalibration(f"values of {name}", odds.covered)


def _features(places: np.ndarray) -> np.ndarray:
    """An orthonormal basis of broken lines in each variable, and of their products in pairs."""
    places = np.nan_to_num(places, posinf=0, neginf=0)
    ranks = np.column_stack([np.searchsorted(np.sort(each), each) for each in places.T]) / len(
        places
    )
    knots = np.linspace(0, 1, int(np.clip(len(places) // 40, 2, _KNOTS)))
    lines = [np.abs(each - knot) for each in ranks.T for knot in knots]
    pairs = [a * b for a, b in combinations(ranks.T[:-1][:6], 2)]
    basis, sizes, _ = np.linalg.svd(np.column_stack(lines + pairs), full_matrices=False)
    return basis[:, sizes > 1e-8 * sizes[0]]


def _dependence(values: np.ndarray, features: np.ndarray) -> float:
    """The part of the values that the features explain, if it is more than chance."""
    # Each direction is weighed by its own scatter, which may differ from place to place.
    pulls = features * values[:, None]
    total = pulls.sum(axis=0)
    statistic = total @ np.linalg.lstsq(pulls.T @ pulls, total)[0]
    return _beyond_chance(statistic, features.shape[1], len(values))


def _beyond_chance(statistic: float, freedom: int, count: int) -> float:
    sure = statistic > special.chdtri(freedom, _CHANCE)
    return float(np.sqrt((statistic - freedom) / count)) if sure else 0.0


def _means(data: Data) -> np.ndarray:
    return np.nansum(data.measured, axis=0) / np.maximum(data.seen.sum(axis=0), 1)


def _log_normal(misses: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    return -(misses**2 + np.log(2 * np.pi)) / 2 - np.log(deviations)
