"""The maximum-likelihood fit of typed equations, from many starts and no guess."""

from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from nullcline.data.dataset import Data, interpolate
from nullcline.errors import NullclineError
from nullcline.fitting.checking.holdout import thinned
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.progress import Progress
from nullcline.fitting.typed.stages import (
    deviance,
    first_stage,
    is_aliased,
    loosened,
    roughness,
    shaken,
    simulated,
    tighten,
    with_suitable_scheme,
)
from nullcline.fitting.typed.starts import Starts
from nullcline.language.system import System
from nullcline.workers import everywhere

_STARTS_A_BATCH = 10
_BATCHES = 4
_SEARCH_ROWS = 1200
# The best optimum is trusted once this many starts have reached it.
_AGREEING = 3
# Even sampling cannot tell an oscillation from its faster aliases; the slow one is meant.
_ALIAS_PENALTY = 20.0
# Fits whose deviances differ by less are equal.
EQUAL = 0.02
NO_START = (
    "The equations are undefined or overflow at every start that was tried. Look for a division by "
    "zero or the logarithm of a negative value, or give guesses, as in k ~ 0.5."
)


@dataclass(frozen=True)
class Optimum:
    estimate: Estimate
    deviance: float

    @property
    def values(self) -> np.ndarray:
        return self.estimate.model.theta[: len(self.estimate.model.parameter_names)]

    def is_near(self, other: "Optimum") -> bool:
        return bool(np.allclose(self.values, other.values, rtol=0.02, atol=0))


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
        for rough in sorted(filter(None, everywhere(first_stage, drawn)), key=roughness):
            search.follow(rough)
        if batch == 0 and system.guesses:
            search.follow(simulated(drawn[0]))
        if search.is_settled():
            break
        # With hidden states the first stage can mislead, and the best fit so far is a better guide.
        near_best = [shaken(search.best.estimate, rng) for _ in range(3)] if search.optima else []
        for rough in sorted(
            filter(None, everywhere(simulated, drawn[:3] + near_best)), key=roughness
        ):
            search.follow(rough)
        if search.is_settled():
            break
    if not search.optima:
        raise NullclineError(NO_START)
    progress("Looking for other optima", 0.7)
    search.try_twins()
    if part is not data:
        search = search.extended(data, system)
    return search.ranked(system)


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
            if self._explains_most() and roughness(rough) > 3 * min(
                roughness(o.estimate) for o, _ in self._followed
            ):
                return
            rival = self.best.deviance if self.optima else np.inf
            outcome = self._add(tighten(with_suitable_scheme(rough), self.noise, rival))
            self._followed.append((Optimum(rough, 0.0), outcome))
        self._reached.append(outcome)

    def _add(self, estimate: Estimate | None) -> float:
        value = np.inf if estimate is None else deviance(estimate)
        if estimate is not None and np.isfinite(value):
            value += _ALIAS_PENALTY * is_aliased(estimate)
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
        small = len(model.theta) <= 6 and len(best.estimate.data) < 300
        if not (small and model.hidden):
            return
        for pair in combinations(range(len(best.values)), 2):
            theta = model.theta.copy()
            theta[list(pair)] = theta[list(pair[::-1])]
            alike = 1e-3 < abs(theta[pair[0]] / theta[pair[1]]) < 1e3
            if alike and np.array_equal(theta, theta.clip(*model.bounds)):
                # The others adapt first, or the pair would be pulled straight back.
                others = ~np.isin(np.arange(len(theta)), pair)
                twin = simulated(best.estimate.with_theta(theta), others)
                if twin and roughness(twin) < 2 * roughness(best.estimate):
                    self._add(tighten(twin.but(free=best.estimate.free), self.noise, best.deviance))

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
            self.follow(first_stage(loosened(flipped)))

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
