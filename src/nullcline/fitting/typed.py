"""The maximum-likelihood fit of typed equations, from many starts and no guess."""

from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from nullcline.data.dataset import Data, half_range, interpolate
from nullcline.errors import NullclineError
from nullcline.fitting.estimate import EXACT, LOOSE, NOISE_FLOOR, Estimate
from nullcline.fitting.forecast import simulate_rows
from nullcline.fitting.holdout import thinned
from nullcline.fitting.progress import Progress
from nullcline.fitting.segments import Segments
from nullcline.fitting.shooting import Shooting, descend
from nullcline.fitting.step_counts import plan_steps
from nullcline.fitting.tuning import settle
from nullcline.fitting.typed_starts import Starts
from nullcline.language.system import System

_STARTS_A_BATCH = 10
_BATCHES = 4
_SEARCH_ROWS = 1200
# The best optimum is trusted once this many starts have reached it.
_AGREEING = 3
# A segment is stiff if its fastest decay outruns it this many times.
_STIFF = 60.0
# Even sampling cannot tell an oscillation from its faster aliases; the slow one is meant.
_ALIAS_PENALTY = 20.0
# Fits whose deviances differ by less are equal.
EQUAL = 0.02


@dataclass(frozen=True)
class Optimum:
    estimate: Estimate
    deviance: float

    @property
    def values(self) -> np.ndarray:
        return self.estimate.model.theta[: len(self.estimate.model.parameter_names)]

    def is_near(self, other: "Optimum", share: float = 0.02) -> bool:
        return bool(np.allclose(self.values, other.values, rtol=share, atol=0))


def deviance(estimate: Estimate) -> float:
    """−2 log likelihood, with the noise at its best; open defects count as misfit."""
    problem, seen = Shooting(estimate), estimate.data.seen.sum(axis=0)
    misfits, defects = problem.residuals(estimate)
    own = np.sum(misfits[:, : len(seen)] ** 2, axis=0)
    squares = (
        own + (problem.cost(estimate, misfits, defects) - own.sum()) * seen / seen.sum()
    ) * estimate.sigma**2
    floor = (NOISE_FLOOR * estimate.column_scales) ** 2
    if estimate.noise == "shared":
        total = seen.sum() * np.log(max(squares.sum() / seen.sum(), floor.max()))
    else:
        total = seen @ np.log(
            np.maximum(squares / np.maximum(seen, 1), np.maximum(floor, estimate.sigma**2 / 30))
        )
    return float(total) if np.isfinite(total) else np.inf


def find_optima(
    system: System, data: Data, noise: str, rng: np.random.Generator, progress: Progress
) -> list[Optimum]:
    """The different optima that were reached, the preferred one first."""
    search = _Search(noise)
    part = thinned(data, _SEARCH_ROWS).with_times(system.start_times)
    starts = iter(Starts(system, part, rng))
    for batch in range(1 if system.nets else _BATCHES):
        progress("Fitting from several starts", 0.6 * (1 - 0.5**batch))
        drawn = list(islice(starts, 3 if system.nets else _STARTS_A_BATCH))
        for rough in sorted(filter(None, map(_first_stage, drawn)), key=_roughness):
            search.follow(rough)
        if batch == 0 and system.guesses:
            search.follow(_simulated(drawn[0]))
        if search.is_settled():
            break
        # With hidden states the first stage can mislead, and the best fit so far is a better guide.
        near_best = [_shaken(search.best.estimate, rng) for _ in range(3)] if search.optima else []
        for rough in sorted(filter(None, map(_simulated, drawn[:3] + near_best)), key=_roughness):
            search.follow(rough)
        if search.is_settled():
            break
    if not search.optima:
        raise NullclineError(
            "The equations are undefined or overflow at every start that was tried. Look for a "
            "division by zero or the logarithm of a negative value, or give guesses, as in k ~ 0.5."
        )
    progress("Looking for other optima", 0.7)
    search.try_twins()
    if part is not data:
        search = search.extended(data, system)
    return search.ranked(system)


def tighten(estimate: Estimate, noise: str, rival: float = np.inf) -> Estimate | None:
    """From loose nodes to the exact ODE. None if it falls far behind the `rival` deviance."""
    with_nets = bool(estimate.precision.any())
    while estimate.looseness > 0.05:
        estimate = _rescaled(estimate).but(looseness=estimate.looseness / 6, contrast=3.0)
        estimate = settle(
            estimate, rounds=4 if with_nets else 1, iterations=15, priors=with_nets, tolerance=0.1
        )
    estimate = _with_noise_model(_rescaled(estimate), noise).but(cautious=False)
    estimate = settle(estimate, rounds=3, iterations=15, priors=with_nets, creep=0.3 * with_nets)
    if not deviance(estimate) < rival + 30 + 0.1 * estimate.data.seen.sum():
        return None
    return polish(estimate)


def polish(estimate: Estimate) -> Estimate:
    """Close the defects, and iterate until each column's noise has stopped moving."""
    with_nets = bool(estimate.precision.any())
    estimate = _with_suitable_scheme(
        _rescaled(estimate).but(looseness=EXACT, slack=np.ones_like(estimate.slack), most_steps=512)
    )
    if with_nets:
        return settle(estimate, rounds=6, iterations=10, priors=True, creep=0.5)
    return settle(estimate, rounds=30, iterations=30, tolerance=1e-5, steady=1e-3)


class _Search:
    def __init__(self, noise: str) -> None:
        self.noise = noise
        self.optima: list[Optimum] = []
        # Each first stage's result, with the deviance that it led to.
        self._followed: list[tuple[Optimum, float]] = []
        self._reached: list[float] = []

    @property
    def best(self) -> Optimum:
        return min(self.optima, key=lambda optimum: optimum.deviance)

    def is_settled(self) -> bool:
        agreeing = (
            sum(value < self.best.deviance + 1 for value in self._reached) if self.optima else 0
        )
        return agreeing >= _AGREEING and self._explains_most()

    def _explains_most(self) -> bool:
        """Starts also agree on a flat line, which is no reason to stop looking."""
        if not self.optima:
            return False
        estimate, measured = self.best.estimate, self.best.estimate.data.measured
        spread = np.nanstd(np.log(measured) if self.noise == "log" else measured, axis=0)
        return bool(np.mean(estimate.sigma / np.maximum(spread, 1e-300)) <= 0.5)

    def follow(self, rough: Estimate | None) -> None:
        """Take a rough fit to its optimum, unless its like went before or it is far behind."""
        if rough is None:
            return
        outcome = next(
            (led for other, led in self._followed if Optimum(rough, 0.0).is_near(other)), None
        )
        if outcome is None:
            if self._explains_most() and _roughness(rough) > 3 * min(
                _roughness(o.estimate) for o, _ in self._followed
            ):
                return
            rival = self.best.deviance if self.optima else np.inf
            outcome = self._add(tighten(_with_suitable_scheme(rough), self.noise, rival))
            self._followed.append((Optimum(rough, 0.0), outcome))
        self._reached.append(outcome)

    def _add(self, estimate: Estimate | None) -> float:
        value = np.inf if estimate is None else deviance(estimate)
        if estimate is not None and np.isfinite(value):
            value += _ALIAS_PENALTY * _is_aliased(estimate)
            self.optima.append(Optimum(estimate, value))
        return value

    def extended(self, data: Data, system: System) -> "_Search":
        """The best few optima, fitted again on all the rows between those that were searched."""
        whole = _Search(self.noise)
        for optimum in self.ranked(system)[:3]:
            part = optimum.estimate
            if optimum.deviance < self.best.deviance + 20:
                nodes = [
                    interpolate(data.times[run], part.data.times[own], part.nodes[own], "linear")
                    for run, own in zip(data.runs, part.data.runs, strict=True)
                ]
                whole._add(
                    tighten(part.on(data, np.concatenate(nodes)).but(looseness=0.2), self.noise)
                )
        return whole if whole.optima else self

    def try_twins(self) -> None:
        """Equations often fit as well with a sign changed or two rates exchanged."""
        for flips in self._flips():
            self._try_signs(flips)
        best = self.best
        model = best.estimate.model
        if len(best.values) > 6 or not model.hidden or len(model.theta) > len(best.values):
            return
        for pair in combinations(range(len(best.values)), 2):
            theta = model.theta.copy()
            theta[list(pair)] = theta[list(pair[::-1])]
            if np.array_equal(theta, theta.clip(*model.bounds)) and len(best.estimate.data) < 300:
                self.follow(_simulated(best.estimate.with_theta(theta)))

    def _flips(self) -> list[list[int]]:
        negative = np.flatnonzero(self.best.values < 0).tolist()[:6]
        return [negative] * (len(negative) > 1) + [[index] for index in negative]

    def _try_signs(self, flips: list[int]) -> None:
        equal = [each for each in self.optima if each.deviance < self.best.deviance + EQUAL]
        estimate = min(equal, key=lambda each: np.sum(each.values < 0)).estimate
        theta = estimate.model.theta.copy()
        theta[flips] = np.abs(theta[flips])
        if np.array_equal(theta, estimate.model.theta) or (theta > estimate.model.bounds[1]).any():
            return
        flipped = estimate.with_theta(theta)
        if deviance(flipped) < self.best.deviance + EQUAL:
            self._add(flipped)
        elif estimate.model.hidden:
            # A hidden state may have to change its sign too.
            self.follow(_first_stage(_loosened(flipped)))

    def ranked(self, system: System) -> list[Optimum]:
        """Among equal fits: positive, then nearest the guesses, then the first-named largest."""
        best = self.best.deviance
        guessed = [(system.parameters.index(name), value) for name, value in system.guesses.items()]

        def preference(optimum: Optimum) -> tuple:
            values = optimum.values
            away = sum(
                abs(values[i] - guess) / (abs(values[i]) + abs(guess) + 1e-300)
                for i, guess in guessed
            )
            behind = optimum.deviance - best
            sizes = [-float(f"{value:.2g}") for value in values]
            return (
                behind * (behind > EQUAL),
                not optimum.estimate.converged,
                np.sum(values < 0),
                round(away, 2),
                sizes,
            )

        distinct: list[Optimum] = []
        for optimum in sorted(self.optima, key=preference):
            if not any(optimum.is_near(other) for other in distinct):
                distinct.append(optimum)
        return distinct


def _roughness(rough: Estimate) -> float:
    """The size of the misfit, comparable between loose and tight nodes."""
    return float(np.mean(rough.sigma / rough.column_scales) * np.hypot(1, rough.looseness))


def _shaken(estimate: Estimate, rng: np.random.Generator) -> Estimate:
    theta = estimate.model.theta * np.exp(0.3 * rng.normal(size=len(estimate.free)))
    return estimate.with_theta(theta.clip(*estimate.model.bounds)).but(cautious=True)


def _loosened(estimate: Estimate) -> Estimate:
    """As at a start, with the nodes kept."""
    fresh = Estimate.begin(estimate.data, estimate.model, estimate.nodes, estimate.scales)
    return fresh.but(precision=estimate.precision, slack=estimate.slack, cautious=estimate.cautious)


def _first_stage(start: Estimate) -> Estimate | None:
    """Trapezoid defects with the measured nodes held, then released. No guess can overflow them."""
    estimate = start.but(scheme="trapezoid", sigma=start.sigma / 100, looseness=100.0)
    if not np.isfinite(Shooting(estimate).cost(estimate, *Shooting(estimate).residuals(estimate))):
        # Noise may have carried a node below zero, where a logarithm or a ratio fails.
        estimate = estimate.but(nodes=np.maximum(estimate.nodes, 1e-3 * estimate.scales))
    estimate, cost = descend(estimate, iterations=30, tolerance=1e-3)
    if not np.isfinite(cost):
        return None
    return settle(
        _rescaled(estimate).but(sigma=start.sigma, looseness=LOOSE, contrast=1.0),
        rounds=2,
        iterations=10,
    )


def _simulated(start: Estimate) -> Estimate | None:
    """Nodes on the start's own free run, for sampling too coarse for the trapezoid rule."""
    start = _with_suitable_scheme(_loosened(start))
    if _is_aliased(start):
        return None
    first = np.where(start.data.first[:, None], start.nodes, np.nan)
    nodes = simulate_rows(start.model, start.data, first, start.scales, start.scheme == "implicit")
    if not np.all(np.abs(nodes - start.nodes) < 1e3 * start.scales):
        return None
    return settle(
        _rescaled(start.but(nodes=nodes, looseness=0.03, contrast=1.0)), rounds=2, iterations=15
    )


def _rescaled(estimate: Estimate) -> Estimate:
    """Hidden states take the size that they have turned out to have."""
    hidden = [state in estimate.model.hidden for state in estimate.model.states]
    found = np.maximum(half_range(estimate.nodes), 0.01 * np.abs(estimate.nodes).max(axis=0))
    found = np.maximum(found, 1e-9 * estimate.scales)
    return estimate.but(scales=np.where(hidden, found, estimate.scales))


def _with_noise_model(estimate: Estimate, noise: str) -> Estimate:
    scales, sigma = estimate.column_scales, estimate.sigma
    if noise == "log" != estimate.noise:
        scales, sigma = np.ones(len(scales)), sigma / np.nanmean(estimate.data.measured, axis=0)
    elif noise == "shared":
        sigma = np.full(len(sigma), np.sqrt(np.mean(sigma**2)))
    return estimate.but(noise=noise, column_scales=scales, sigma=sigma, contrast=np.inf)


def _with_suitable_scheme(estimate: Estimate) -> Estimate:
    """Implicit steps if some decay is far faster than the sampling."""
    stiff = _local_exponents(estimate).real.min(initial=0) < -_STIFF
    return plan_steps(estimate.but(scheme="implicit" if stiff else "explicit"))


def _is_aliased(estimate: Estimate) -> bool:
    turns = np.abs(_local_exponents(estimate).imag).max(axis=1)
    return bool(np.median(turns) > np.pi)


def _local_exponents(estimate: Estimate) -> np.ndarray:
    """The eigenvalues of the field's Jacobian at the end of each segment, times its length."""
    flow = Segments(estimate.data, estimate.steps, "trapezoid").linearize(
        estimate.model, estimate.nodes
    )
    # The trapezoid defect's slope at its end is 1 − h·J/2.
    slopes = 2 * (np.eye(len(estimate.scales)) - flow.after[~estimate.data.first])
    return np.linalg.eigvals(np.nan_to_num(slopes, posinf=0, neginf=0))
