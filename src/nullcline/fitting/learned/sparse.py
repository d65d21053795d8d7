"""Searching a library for the few terms that the evidence supports.

Around any fit that follows the data, the shooting problem is nearly linear in every term's
coefficient. So one linearisation ranks all subsets cheaply, and only the best few are fitted.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import jax
import numpy as np

from nullcline.choices import Sparse
from nullcline.errors import NullclineError
from nullcline.fitting.engine.estimate import TIGHT, Estimate
from nullcline.fitting.engine.posterior import Posterior
from nullcline.fitting.engine.shooting import Linearization, Shooting
from nullcline.fitting.engine.step_counts import plan_steps
from nullcline.fitting.engine.tuning import correlation_time, settle
from nullcline.fitting.forecasting.bands import lyapunov_exponent
from nullcline.fitting.learned.starts import speeds
from nullcline.fitting.learned.terms import monomials, offered_terms
from nullcline.models.library import Library, Slot, Term, saturation_index
from nullcline.optimize.subsets import Regression

MOST_TERMS = 8
_MOST_SLOTS = 2500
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
    """`parents` names, for each hidden state, the state whose rate it is."""

    def __init__(self, choice: Sparse, start: Estimate, parents: tuple[int, ...] = ()) -> None:
        data, size = start.data, len(start.scales)
        self.start = start
        values = np.column_stack([start.nodes, data.inputs])
        self._variables = values.shape[1]
        terms = offered_terms(choice, values)
        linear = monomials(self._variables, 1)
        hidden = range(size - len(parents), size)
        self.slots: list[Slot] = [(p, linear[h]) for p, h in zip(parents, hidden, strict=True)]
        self.fixed = len(self.slots)
        for state in range(size):
            self.slots += [(state, term) for term in (linear[size:] if state in parents else terms)]
        if len(self.slots) > _MOST_SLOTS:
            raise NullclineError(
                f"This library has {len(self.slots):,} coefficients, and the limit is "
                f"{_MOST_SLOTS:,}. Use a lower degree or fewer states."
            )
        self._surprises = np.array([terms[term] for _, term in self.slots])
        self._halves = np.tile(np.log(0.5 * np.median(np.abs(values), axis=0) + 1e-300), 2)
        everything = Library.of(start.model, self.slots, np.ones(len(self.slots)), self._halves)
        sample = np.linspace(0, len(data) - 1, 64).astype(int)
        sizes = np.asarray(_term_sizes(everything, start.nodes[sample], data.inputs[sample]))
        rates = speeds(data, start.nodes)[[state for state, _ in self.slots]]
        self.units = rates / np.maximum(sizes[: len(self.slots)], 1e-150)
        self.units[: self.fixed] = 1.0
        # Each subset that was proposed, with the deviance of the fit that proposed it.
        self._tried: dict[tuple[int, ...], float] = {}

    @cached_property
    def prices(self) -> np.ndarray:
        """What a slot must earn: the Bayesian information criterion, plus its surprise."""
        saturating = np.array([term.saturation is not None for _, term in self.slots])
        return np.log(self.start.data.seen.sum()) * (1 + 0.5 * saturating) + self._surprises

    def run(self, start: Estimate, linear: np.ndarray | None = None) -> Selection | None:
        """Climb from the `linear` field and from dense polynomials; keep the best summit."""
        best: Selection | None = None
        start = start.but(contrast=30.0)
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
        estimate = plan_steps(self._estimate(near, chosen, values))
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
        begin = len(self._halves) + self.fixed
        return selection.estimate.model.theta[begin : begin + len(selection.chosen)]

    def from_linear(self, start: Estimate, linear: np.ndarray | None) -> Selection | None:
        """Tight nodes under a linear field, whose offsets and inputs are found first."""
        if linear is None:
            return None
        chosen, size = self._up_to(1), len(linear)
        variables = [next((index for index, _ in self.slots[at][1].factors), size) for at in chosen]
        given = np.array(variables) < size
        values = [
            linear[self.slots[at][0], v] / self.units[at] if v < size else 0.0
            for at, v in zip(chosen, variables, strict=True)
        ]
        whole = self._estimate(start.but(looseness=TIGHT), chosen, np.array(values))
        free = whole.free.copy()
        free[np.flatnonzero(free)[given]] = False
        estimate = settle(whole.but(free=free), rounds=1, iterations=4).but(free=whole.free)
        return self._judge(chosen, settle(estimate, rounds=3, iterations=10, creep=1.0))

    def _up_to(self, degree: int) -> tuple[int, ...]:
        terms = {term for low in range(degree + 1) for term in monomials(self._variables, low)}
        return tuple(at for at in range(self.fixed, len(self.slots)) if self.slots[at][1] in terms)

    def _dense(self, start: Estimate, degree: int) -> Selection | None:
        chosen = self._up_to(degree)
        if chosen in self._tried or (
            degree > 1 and len(chosen) > min(0.6 * start.data.seen.sum(), _MOST_DENSE)
        ):
            return None
        self._tried[chosen] = np.inf
        estimate = self._estimate(start, chosen, np.zeros(len(chosen)))
        estimate = estimate.but(precision=np.where(estimate.free, 0.1, 0.0))
        estimate = settle(estimate, rounds=3, iterations=5, creep=1.0)
        estimate = settle(
            estimate, rounds=4, iterations=4, priors=True, looseness=True, growth=True, creep=1.0
        )
        return self._judge(chosen, estimate)

    def _estimate(self, near: Estimate, chosen: tuple[int, ...], values: np.ndarray) -> Estimate:
        used = [*range(self.fixed), *chosen]
        halves = self._halves.copy()
        free = np.zeros(len(halves), dtype=bool)
        if isinstance(near.model, Library):
            halves = np.where(near.free[: len(free)], near.model.theta[: len(free)], halves)
        for index in chosen:
            if saturation := self.slots[index][1].saturation:
                free[saturation_index(saturation, self._variables)] = True
        theta = np.r_[halves, np.ones(self.fixed), values]
        model = Library.of(near.model, [self.slots[i] for i in used], self.units[used], theta)
        free = np.r_[free, np.zeros(self.fixed, dtype=bool), np.ones(len(chosen), dtype=bool)]
        free = np.pad(free, (0, len(model.theta) - len(free)))
        return near.with_model(model).but(free=free, correlation_time=1.0)

    def _judge(self, chosen: tuple[int, ...], estimate: Estimate) -> Selection | None:
        linear = Linearization.at(estimate)
        # An unstable field can be steered through the data by defects too small to see.
        steered = estimate.is_tight and lyapunov_exponent(estimate) * estimate.data.duration > 3
        if steered or not linear.finite:
            return None
        values = estimate.model.theta[len(self._halves) + self.fixed :][: len(chosen)]
        # Terms far larger than the rate itself must cancel, which takes a coincidence.
        price = self.prices[list(chosen)].sum() + np.log1p((values / 3) ** 2).sum()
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
        if regression is None:
            return []
        offered = range(self.fixed, len(self.slots))
        polynomial = [index for index in offered if _is_monomial(self.slots[index][1])]
        pools = [polynomial] + [list(offered)] * (len(polynomial) < len(offered))
        proposals: dict[tuple[int, ...], tuple[np.ndarray, float]] = {}
        leaders = []
        for pool in pools:
            subsets = self._subsets(regression, [i - self.fixed for i in around.chosen], pool)
            proposals |= {subset: regression.solve(list(subset)) for subset in subsets}
            leaders.append(subsets[0])
        if around.chosen and len(around.chosen) <= MOST_TERMS * len(around.estimate.scales):
            # Where the regression is a poor guide far from here, a small step still gains.
            leaders.append(
                regression.prune(
                    [i - self.fixed for i in around.chosen], 1 + len(around.chosen) // 5
                )
            )
            proposals[leaders[-1]] = regression.solve(list(leaders[-1]))
        ranked = sorted(proposals, key=lambda subset: (subset not in leaders, proposals[subset][1]))
        return [(tuple(i + self.fixed for i in s), proposals[s][0]) for s in ranked[:_PROPOSALS]]

    def _subsets(
        self, regression: Regression, current: list[int], pool: list[int]
    ) -> list[tuple[int, ...]]:
        """Improve one equation at a time; returns the result, then its nearest rivals."""
        equation = [state for state, _ in self.slots[self.fixed :]]
        states = sorted({equation[index - self.fixed] for index in pool})
        rivals: dict[int, list[list[int]]] = {}
        most = int(np.clip(self.start.data.seen.sum(axis=0).max() // 4, 1, MOST_TERMS))
        for _ in range(3):
            before = sorted(current)
            for state in states:
                others = [index for index in current if equation[index] != state]
                own = [i - self.fixed for i in pool if equation[i - self.fixed] == state]
                best, *rivals[state] = regression.search(others, own, most)
                current = others + best
            if sorted(current) == before or len(states) == 1:
                break
        subsets = [current] + [
            [index for index in current if equation[index] != state] + rival
            for state in states
            for rival in rivals[state][:2]
        ]
        return [tuple(sorted(subset)) for subset in subsets]

    def _survey(self, around: Selection) -> Regression | None:
        """The problem as a linear regression on every slot."""
        values = np.zeros(len(self.slots) - self.fixed)
        values[np.array(around.chosen, dtype=int) - self.fixed] = self.coefficients(around)
        wide = self._estimate(around.estimate, tuple(range(self.fixed, len(self.slots))), values)
        wide.free[: len(self._halves)] = False
        linear = Linearization.at(wide)
        if not linear.finite:
            return None
        return Posterior(linear).regression(self.prices[self.fixed :], around.correlation_time)


def _is_monomial(term: Term) -> bool:
    return term.saturation is None and all(function.isdigit() for _, function in term.factors)


@jax.jit
def _term_sizes(library: Library, nodes: jax.Array, inputs: jax.Array) -> jax.Array:
    return (jax.vmap(library.terms)(nodes, inputs) ** 2).mean(axis=0) ** 0.5
