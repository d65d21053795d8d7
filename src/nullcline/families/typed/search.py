"""The maximum-likelihood fit of typed equations by shooting, from many starts and no guess."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from nullcline.data.dataset import Data, interpolate
from nullcline.families.typed.exchanges import hopeful_exchanges
from nullcline.families.typed.optima import EQUAL, STARTS_WITH_NETS, EquationSearch, are_near
from nullcline.families.typed.stages import (
    as_guessed,
    first_stage,
    has_collapsed,
    loosened,
    perturbed,
    polish,
    profiled_deviance,
    roughness,
    simulated,
    tighten,
    with_suitable_scheme,
)
from nullcline.families.typed.starts import Starts
from nullcline.inference.dispersion import dispersions
from nullcline.inference.estimate import Estimate
from nullcline.inference.multistart import Optimum
from nullcline.language.system import System
from nullcline.pipeline.candidate import Study
from nullcline.pipeline.sampling import thinned
from nullcline.workers import everywhere

# Forty starts in all. The classic test problems that need more need a guess.
_STARTS_A_BATCH, _BATCHES = 10, 4
# Rows on which starts are tried, where the sampling is dense enough to thin.
_SEARCH_ROWS = 1200
# In deviance: an optimum that is further behind on those rows will not win on all.
_OUT_OF_REACH = 20.0


def find_optima(system: System, study: Study) -> list[Optimum[Estimate]]:
    """The different optima that were reached on all the data, the preferred one first."""
    # An increase is over the interval that the table has.
    part = study.data if system.increases else thinned(study.data, _SEARCH_ROWS)
    part = part.with_times(system.start_times)
    search = _ShootingSearch(system, part, study).run()
    search.try_exchanges()
    if part is not study.data:
        search.extend_to(study.data)
    return search.ranked()


class _ShootingSearch(EquationSearch):
    # Each may cost a fit.
    most_flips = 6

    def __init__(self, system: System, data: Data, study: Study) -> None:
        super().__init__(system, data, study)
        # Each first stage's result, with what it led to.
        self._followed: list[tuple[Estimate, Optimum[Estimate] | None]] = []

    def deviance(self, estimate: Estimate) -> float:
        return profiled_deviance(estimate)

    def batches(self) -> Iterator[Iterable[Optimum[Estimate] | None]]:
        system, starts = self.system, iter(Starts(self.system, self.data, self.rng))
        for batch in range(1 if system.nets else _BATCHES):
            self.progress("Fitting from several starts", 0.6 * (1 - 0.5**batch))
            drawn = list(islice(starts, STARTS_WITH_NETS if system.nets else _STARTS_A_BATCH))
            rough = _closest_first(everywhere(first_stage, drawn))
            guessed = batch == 0 and bool(system.first_values)
            yield chain(map(self._follow, rough), self._from_guesses(drawn[0]) if guessed else ())
            # With hidden states the first stage can mislead, and the best fit is a better guide.
            near = [perturbed(self.best.point, self.rng) for _ in range(3)] if self.optima else []
            yield map(self._follow, _closest_first(everywhere(simulated, drawn[:3] + near)))

    def is_enough(self) -> bool:
        return super().is_enough() and self._explains_most()

    def with_other_signs(self, flipped: Estimate) -> Optimum[Estimate] | None:
        """A hidden state may have to change its sign too."""
        return self._follow(first_stage(loosened(flipped))) if flipped.model.hidden else None

    def try_exchanges(self) -> None:
        """Two rates can often be exchanged, above all with a hidden state."""
        best = self.best
        for twin in () if self.system.nets else hopeful_exchanges(best.point):
            # The others adapt first, or the pair would be pulled straight back.
            rough = simulated(twin, twin.free)
            if rough and roughness(rough) < 2 * roughness(best.point):
                freed = rough.with_parameters(free=best.point.free)
                self.add(self.optimum(tighten(freed, self.noise, best.deviance)))

    def extend_to(self, data: Data) -> None:
        """Fit the best few optima again, on all the rows between those that were searched."""
        found = []
        for optimum in self.ranked()[:3]:
            part = optimum.point
            if optimum.deviance < self.least_deviance + _OUT_OF_REACH:
                nodes = [
                    interpolate(data.times[run], part.data.times[own], part.nodes[own], "linear")
                    for run, own in zip(data.runs, part.data.runs, strict=True)
                ]
                start = part.on(data, np.concatenate(nodes)).with_process(level=0.2)
                found.append(self.optimum(tighten(start, self.noise)))
        self.optima = [each for each in found if each] or self.optima

    def _from_guesses(self, start: Estimate) -> Iterator[Optimum[Estimate] | None]:
        """Least squares and loose nodes can lead away from a good guess, so it is also followed
        under the final likelihood alone. No fit then ends worse than the guess."""
        yield self._follow(simulated(start))
        named = [name in self.system.first_values for name in self.system.parameters]
        guessed = np.pad(named, (0, len(start.free) - len(named)))
        if own := as_guessed(start, guessed, self.noise):
            yield self.optimum(tighten(own, self.noise, self.least_deviance))
            if self.deviance(own) < self.least_deviance - EQUAL:
                yield self.optimum(polish(own))

    def _explains_most(self) -> bool:
        """Starts also agree on a flat line, which is no reason to stop looking."""
        if not self.optima or has_collapsed(self.best.point):
            return False
        estimate = self.best.point
        spread = np.nanstd(estimate.observation.transform(estimate.data.measured), axis=0)
        sigma, found = estimate.sigma.copy(), dispersions(estimate, estimate.observations)
        if estimate.has_known_noise and not any(e.too_narrow or e.too_wide for e in found):
            # However large the noise is, nothing else is left to explain.
            return True
        for each in found:
            sigma[each.stated.column] *= np.sqrt(each.ratio)
        return bool(np.mean(sigma / np.maximum(spread, 1e-300)) <= 0.5)

    def _follow(self, rough: Estimate | None) -> Optimum[Estimate] | None:
        """Take a rough fit to its optimum, unless its like went before or it is far behind."""
        if rough is None:
            return None
        for other, reached in self._followed:
            if are_near(rough, other):
                return reached
        # Hidden states can make a rough fit look close that leads nowhere, so only the best count.
        least = self.least_deviance + 1
        led = [roughness(one) for one, end in self._followed if end and end.deviance < least]
        if self._explains_most() and roughness(rough) > 3 * min(led, default=np.inf):
            return None
        reached = self.optimum(
            tighten(with_suitable_scheme(rough), self.noise, self.least_deviance)
        )
        self._followed.append((rough, reached))
        return reached


def _closest_first(rough: Iterable[Estimate | None]) -> list[Estimate]:
    return sorted(filter(None, rough), key=roughness)
