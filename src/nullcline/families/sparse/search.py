"""Searching a library for the few terms that the evidence supports.

Around any fit that follows the data, the shooting problem is nearly linear in every term's
coefficient. So one linearisation ranks all subsets cheaply, and only the best few are fitted.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nullcline.fitting.engine.estimate import TIGHT, Estimate
from nullcline.fitting.engine.posterior import Posterior
from nullcline.fitting.engine.shooting import Linearization, Shooting
from nullcline.fitting.engine.step_counts import plan_steps
from nullcline.fitting.engine.tuning import correlation_time, settle
from nullcline.fitting.forecasting.bands import lyapunov_exponent
from nullcline.fitting.learned.shelf import Shelf
from nullcline.inference.optimize.subsets import Regression

_MOST_DENSE = 150
_TOO_MANY = 1e4
_PASSES = 5
_PROPOSALS = 5
# Deviance for each measurement that later rounds are unlikely to make up.
_HOPELESS = 0.3


@dataclass(frozen=True, eq=False)
class Selection:
    """A fit of some of the library's slots."""

    chosen: tuple[int, ...]
    estimate: Estimate
    deviance: float
    price: float
    correlation_time: float

    def beats(self, other: "Selection") -> bool:
        closer = min(self, other, key=lambda selection: selection.deviance)
        return (self.deviance - other.deviance) / closer.correlation_time < other.price - self.price


class Search:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf
        # Each subset that was proposed, with the deviance of the fit that proposed it.
        self._tried: dict[tuple[int, ...], float] = {}

    def run(self, start: Estimate, linear: np.ndarray | None = None) -> Selection | None:
        """Climb from the `linear` field and from dense polynomials; keep the best summit."""
        best: Selection | None = None
        start = start.but(contrast=30.0)
        if self.shelf.screened:
            values = np.array([*self.shelf.screened.values()]) / self.shelf.units
            chosen = tuple(np.flatnonzero(values).tolist())
            if first := self.fit(start, chosen, values[values != 0]):
                return self.climb(first, first)
        for degree in (-1,) if start.is_tight else (-1, 0, 1, 2, 3):
            dense = self._dense(start, degree) if degree >= 0 else self.from_linear(start, linear)
            # A linear model is short enough to stand as it is.
            summit = self.climb(dense, dense if degree <= 1 else None) if dense else None
            if summit and (best is None or summit.beats(best)):
                best = summit
        return best

    def resume(self, selection: Selection, carried: Estimate) -> Selection:
        """Climb on, with the selection's estimate carried over to more data."""
        self._tried.clear()
        again = self.fit(carried, selection.chosen, self.coefficients(selection), rounds=8)
        if again is None:
            return replace(selection, estimate=carried)
        return self.climb(again, again) or again

    def climb(self, around: Selection, best: Selection | None) -> Selection | None:
        for _ in range(_PASSES):
            for chosen, coefficients in self._propose(around):
                # A subset that failed from a poor fit gets another chance from a far better one.
                stale = self._tried.get(chosen, np.inf) - around.estimate.data.seen.sum()
                if chosen == around.chosen or stale < around.deviance:
                    continue
                self._tried[chosen] = around.deviance
                fitted = self.fit(around.estimate, chosen, coefficients, rival=best)
                if fitted and (best is None or fitted.beats(best)):
                    best = fitted
            if best is None or best is around:
                break
            around = best
        return best

    def fit(
        self,
        near: Estimate,
        chosen: tuple[int, ...],
        values: np.ndarray,
        rival: Selection | None = None,
        rounds: int = 4,
    ) -> Selection | None:
        """None if one step misses by the whole range, or it stays far behind the rival."""
        refine = partial(settle, iterations=6, looseness=True, growth=True, creep=0.3)
        estimate = plan_steps(self.shelf.estimate(near, chosen, values))
        problem = Shooting(estimate)
        if not np.mean((problem.residuals(estimate)[1] * problem.unit / estimate.scales) ** 2) < 1:
            return None
        first = self._judge(chosen, refine(estimate, rounds=1))
        if first is None:
            return None
        hopeless = _HOPELESS * near.data.seen.sum() + 20
        if rival and rival.beats(replace(first, deviance=first.deviance - hopeless)):
            return None
        return self._judge(chosen, refine(first.estimate, rounds=rounds))

    def coefficients(self, selection: Selection) -> np.ndarray:
        return self.shelf.coefficients(selection.estimate, selection.chosen)

    def from_linear(self, start: Estimate, linear: np.ndarray | None) -> Selection | None:
        """Tight nodes under a linear field, whose offsets and inputs are found first."""
        if linear is None:
            return None
        chosen, size = self.shelf.up_to(1), len(linear)
        variables = [
            next((index for index, _ in self.shelf.slots[at][1].factors), size) for at in chosen
        ]
        given = np.array(variables) < size
        values = [
            linear[self.shelf.slots[at][0], v] / self.shelf.units[at] if v < size else 0.0
            for at, v in zip(chosen, variables, strict=True)
        ]
        whole = self.shelf.estimate(start.but(looseness=TIGHT), chosen, np.array(values))
        free = whole.free.copy()
        free[np.flatnonzero(free)[given]] = False
        estimate = settle(whole.but(free=free), rounds=1, iterations=4).but(free=whole.free)
        return self._judge(chosen, settle(estimate, rounds=3, iterations=10, creep=1.0))

    def _dense(self, start: Estimate, degree: int) -> Selection | None:
        chosen = self.shelf.up_to(degree)
        if chosen in self._tried or (
            degree > 1 and len(chosen) > min(0.6 * start.data.seen.sum(), _MOST_DENSE)
        ):
            return None
        self._tried[chosen] = np.inf
        estimate = self.shelf.estimate(start, chosen, np.zeros(len(chosen)))
        estimate = estimate.but(precision=np.where(estimate.free, 0.1, 0.0))
        estimate = settle(estimate, rounds=3, iterations=5, creep=1.0)
        estimate = settle(
            estimate, rounds=4, iterations=4, priors=True, looseness=True, growth=True, creep=1.0
        )
        return self._judge(chosen, estimate)

    def _judge(self, chosen: tuple[int, ...], estimate: Estimate) -> Selection | None:
        linear = Linearization.at(estimate)
        # An unstable field can be steered through the data by defects too small to see.
        steered = estimate.is_tight and lyapunov_exponent(estimate) * estimate.data.duration > 3
        if steered or not linear.finite:
            return None
        price = self.shelf.price(chosen, self.shelf.coefficients(estimate, chosen))
        # With few measurements the criterion is too lenient: enough terms can pass through them
        # all.
        count, spare = len(chosen), Posterior(linear).observations - len(chosen)
        price += 2 * count * (count + 1) / max(spare - 1, 0.01) + _TOO_MANY * (spare < 1.5 * count)
        return Selection(
            chosen, estimate, Posterior(linear).deviance(), price, correlation_time(linear)
        )

    def _propose(self, around: Selection) -> list[tuple[tuple[int, ...], np.ndarray]]:
        """The subsets that look best from here, with their coefficients."""
        regression = self._survey(around)
        # With many equations a fit is costly, and a rival would change only one of them.
        count = 2 if self.shelf.screened else _PROPOSALS
        return self.shelf.proposals(regression, around.chosen)[:count] if regression else []

    def _survey(self, around: Selection) -> Regression | None:
        """The problem as a linear regression on every slot."""
        shelf = self.shelf
        values = np.zeros(len(shelf.offered))
        values[np.array(around.chosen, dtype=int) - shelf.fixed] = self.coefficients(around)
        wide = shelf.estimate(around.estimate, shelf.offered, values)
        wide.free[: len(shelf.halves)] = False
        linear = Linearization.at(wide)
        if not linear.finite:
            return None
        return Posterior(linear).regression(shelf.prices[shelf.fixed :], around.correlation_time)
