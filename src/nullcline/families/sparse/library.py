"""The terms on offer for each equation, their prices, and which subsets look best."""

from dataclasses import replace
from functools import cached_property

import jax
import numpy as np

from nullcline.backends.jax.compiling import compiled
from nullcline.choices import Sparse
from nullcline.errors import NullclineError
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.learned.starts import speeds
from nullcline.fitting.learned.terms import monomials, offered_terms
from nullcline.inference.optimize.subsets import Regression
from nullcline.models.library import Library, Slot, Term, saturation_index

MOST_TERMS = 8
_MOST_SLOTS = 2500

# The slots that are worth a search, each with a first coefficient or zero.
Screened = dict[Slot, float]


class Shelf:
    """`parents` names, for each hidden state, the state whose rate it is. Those are the `fixed`
    slots, which come first."""

    def __init__(
        self,
        choice: Sparse,
        start: Estimate,
        parents: tuple[int, ...] = (),
        screened: Screened | None = None,
    ) -> None:
        data, size = start.data, len(start.scales)
        self.start = start
        values = np.column_stack([start.nodes, data.inputs])
        self._variables = values.shape[1]
        self.screened = screened
        terms = offered_terms(
            replace(choice, degree=choice.degree or 2) if screened else choice, values
        )
        linear = monomials(self._variables, 1)
        hidden = range(size - len(parents), size)
        self.slots: list[Slot] = [(p, linear[h]) for p, h in zip(parents, hidden, strict=True)]
        self.fixed = len(self.slots)
        for state in range(size):
            self.slots += [(state, term) for term in (linear[size:] if state in parents else terms)]
        self.slots = list(screened or self.slots)
        if len(self.slots) > _MOST_SLOTS:
            raise NullclineError(
                f"This library has {len(self.slots):,} coefficients, and the limit is "
                f"{_MOST_SLOTS:,}. Use a lower degree or fewer states."
            )
        self.offered = tuple(range(self.fixed, len(self.slots)))
        self._surprises = np.array([terms[term] for _, term in self.slots])
        self.halves = np.tile(np.log(0.5 * np.median(np.abs(values), axis=0) + 1e-300), 2)
        everything = Library.of(start.model, self.slots, np.ones(len(self.slots)), self.halves)
        sample = np.linspace(0, len(data) - 1, 64).astype(int)
        sizes = np.asarray(_term_sizes(everything, start.nodes[sample], data.inputs[sample]))
        rates = speeds(data, start.nodes)[[state for state, _ in self.slots]]
        self.units = rates / np.maximum(sizes[: len(self.slots)], 1e-150)
        self.units[: self.fixed] = 1.0

    @cached_property
    def prices(self) -> np.ndarray:
        """What a slot must earn: the Bayesian information criterion, plus its surprise."""
        saturating = np.array([term.saturation is not None for _, term in self.slots])
        return np.log(self.start.data.seen.sum()) * (1 + 0.5 * saturating) + self._surprises

    def price(self, chosen: tuple[int, ...], values: np.ndarray) -> float:
        """Terms far larger than the rate itself must cancel, which takes a coincidence."""
        return float(self.prices[list(chosen)].sum() + np.log1p((values / 3) ** 2).sum())

    def up_to(self, degree: int) -> tuple[int, ...]:
        terms = {term for low in range(degree + 1) for term in monomials(self._variables, low)}
        return tuple(at for at in self.offered if self.slots[at][1] in terms)

    def places(self, slots: tuple[int, ...]) -> np.ndarray:
        """Where their coefficients lie in a model of all the slots."""
        return len(self.halves) + np.array(slots, dtype=int)

    def constants(self, chosen: tuple[int, ...]) -> list[int]:
        """Where the constants of their denominators lie."""
        saturations = (self.slots[index][1].saturation for index in chosen)
        return [saturation_index(each, self._variables) for each in saturations if each]

    def coefficients(self, estimate: Estimate, chosen: tuple[int, ...]) -> np.ndarray:
        """Of a model of the chosen slots."""
        return estimate.model.theta[len(self.halves) + self.fixed :][: len(chosen)]

    def estimate(self, near: Estimate, chosen: tuple[int, ...], values: np.ndarray) -> Estimate:
        used = [*range(self.fixed), *chosen]
        halves = self.halves.copy()
        free = np.isin(np.arange(len(halves)), self.constants(chosen))
        if isinstance(near.model, Library):
            halves = np.where(near.free[: len(free)], near.model.theta[: len(free)], halves)
        theta = np.r_[halves, np.ones(self.fixed), values]
        model = Library.of(near.model, [self.slots[i] for i in used], self.units[used], theta)
        free = np.r_[free, np.zeros(self.fixed, dtype=bool), np.ones(len(chosen), dtype=bool)]
        free = np.pad(free, (0, len(model.theta) - len(free)))
        return near.with_model(model).but(free=free, correlation_time=1.0)

    def proposals(
        self, regression: Regression, chosen: tuple[int, ...]
    ) -> list[tuple[tuple[int, ...], np.ndarray]]:
        """Subsets with their coefficients, the best first, from a regression on all on offer."""
        current = [index - self.fixed for index in chosen]
        polynomial = [index for index in self.offered if _is_monomial(self.slots[index][1])]
        pools = [polynomial] + [list(self.offered)] * (len(polynomial) < len(self.offered))
        proposals: dict[tuple[int, ...], tuple[np.ndarray, float]] = {}
        leaders = []
        for pool in pools:
            subsets = self._subsets(regression, current, pool)
            proposals |= {subset: regression.solve(list(subset)) for subset in subsets}
            leaders.append(subsets[0])
        if chosen and len(chosen) <= MOST_TERMS * len(self.start.scales):
            # Where the regression is a poor guide far from here, a small step still gains.
            leaders.append(regression.prune(current, 1 + len(chosen) // 5))
            proposals[leaders[-1]] = regression.solve(list(leaders[-1]))
        ranked = sorted(proposals, key=lambda subset: (subset not in leaders, proposals[subset][1]))
        return [(tuple(i + self.fixed for i in s), proposals[s][0]) for s in ranked]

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


def _is_monomial(term: Term) -> bool:
    return term.saturation is None and all(function.isdigit() for _, function in term.factors)


@compiled
def _term_sizes(library: Library, nodes: jax.Array, inputs: jax.Array) -> jax.Array:
    return (jax.vmap(library.terms)(nodes, inputs) ** 2).mean(axis=0) ** 0.5
