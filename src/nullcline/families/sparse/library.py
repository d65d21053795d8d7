"""The terms on offer for each equation, and models made of some of them."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from nullcline.errors import NullclineError
from nullcline.families.sparse import Sparse
from nullcline.families.sparse.prior import TermPrior
from nullcline.families.sparse.terms import monomials, offered_terms
from nullcline.inference.estimate import Estimate
from nullcline.inference.first_nodes import speeds
from nullcline.models.library import HARD, Library, Slot, saturation_index
from nullcline.shapes import Coefficients, Float

# In one equation. A longer one explains nothing, and a network does it better.
MOST_TERMS = 8
# Coefficients of the whole library, whose Jacobian is held at once.
_MOST_SLOTS = 2500

# The slots that are worth a search, each with a first coefficient or zero.
Screened: TypeAlias = dict[Slot, float]
# Indices of slots, rising.
Subset: TypeAlias = tuple[int, ...]


class CandidateLibrary:
    """A slot is a term in the equation of one state.

    `parents` names, for each hidden state, the state whose rate it is. Those are the `fixed` slots,
    which come first. Coefficients are in `units` that make them about 1. With `rare`, it also holds
    terms that few systems need; and with `rough`, those that jump or have a corner.
    """

    def __init__(
        self,
        family: Sparse,
        start: Estimate,
        parents: tuple[int, ...] = (),
        screened: Screened | None = None,
        rare: bool = False,
        rough: bool = True,
    ) -> None:
        data, size = start.data, len(start.scales)
        self.start, self.parents, self.screened = start, parents, screened
        values = np.column_stack([start.nodes, data.inputs])
        self._variables = values.shape[1]
        family = replace(family, degree=family.degree or 2) if screened else family
        terms = offered_terms(family, values, rare, rough)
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
        # The logarithms of the denominators' constants, at first half of a typical value.
        self.halves = np.tile(np.log(0.5 * np.median(np.abs(values), axis=0) + 1e-300), 2)
        ones = np.ones(len(self.slots))
        everything = Library.of(start.model, self.slots, ones, np.r_[self.halves, ones])
        rows = np.linspace(0, len(data) - 1, 64).astype(int)
        sample = everything.terms(start.nodes[rows], data.inputs[rows])
        sizes = np.sqrt(np.mean(sample**2, axis=0))
        rates = speeds(data, start.nodes)[[state for state, _ in self.slots]]
        self.units = rates / np.maximum(sizes, 1e-150)
        self.units[: self.fixed] = 1.0
        self.prior = TermPrior(start, everything, self.slots, terms, self.units)

    def up_to(self, degree: int) -> Subset:
        """The slots of a dense polynomial."""
        terms = {term for low in range(degree + 1) for term in monomials(self._variables, low)}
        return tuple(at for at in self.offered if self.slots[at][1] in terms)

    @property
    def limiters(self) -> Subset:
        """The slots of clipped variables."""
        saturations = ((at, self.slots[at][1].saturation) for at in self.offered)
        return tuple(at for at, each in saturations if each and each[1] == HARD)

    def linear_coefficients(self, matrix: Float[np.ndarray, "states variables+1"]) -> Coefficients:
        """Of the slots `up_to(1)`, from each state's slopes and then its offset."""
        chosen = list(self.up_to(1))
        slots = (self.slots[at] for at in chosen)
        values = [
            matrix[state, term.factors[0][0] if term.factors else -1] for state, term in slots
        ]
        return np.array(values) / self.units[chosen]

    def constants(self, chosen: Subset) -> list[int]:
        """Where the constants of their denominators lie."""
        saturations = (self.slots[index][1].saturation for index in chosen)
        return [saturation_index(each, self._variables) for each in saturations if each]

    def coefficients(self, estimate: Estimate, chosen: Subset) -> Coefficients:
        """Of a model of the chosen slots."""
        return estimate.model.theta[len(self.halves) + self.fixed :][: len(chosen)]

    def estimate(self, near: Estimate, chosen: Subset, values: Coefficients) -> Estimate:
        """A model of the chosen slots, with the nodes and any fitted constants of `near`."""
        used, halves = [*range(self.fixed), *chosen], self.halves
        if len(near.free):
            halves = np.where(near.free[: len(halves)], near.model.theta[: len(halves)], halves)
        theta = np.r_[halves, np.ones(self.fixed), values]
        slots = [self.slots[at] for at in used]
        model = Library.of(near.model, slots, self.units[used], theta, self._switched(chosen))
        free = np.arange(len(theta)) >= len(halves) + self.fixed
        free[self.constants(chosen)] = True
        estimate = near.with_model(model).with_parameters(free=free)
        return estimate.with_observation(correlation_time=1.0)

    def widened(self, near: Estimate, chosen: Subset, values: Coefficients) -> Estimate:
        """The same model with every slot on offer, whose coefficients alone are free."""
        padded = np.zeros(len(self.slots))
        padded[list(chosen)] = values
        wide = self.estimate(near, self.offered, padded[self.fixed :])
        model = wide.model.replace(switched=self._switched(chosen))
        return self.with_constants_held(wide.but(model=model))

    def _switched(self, chosen: Subset) -> frozenset[int]:
        switches = (self.slots[at][1].switch for at in chosen)
        return frozenset(each for each in switches if each is not None)

    def with_constants_held(self, estimate: Estimate) -> Estimate:
        """With the coefficients alone free, in which the rates are linear."""
        is_coefficient = np.arange(len(estimate.free)) >= len(self.halves)
        return estimate.with_parameters(free=estimate.free & is_coefficient)

    def saturating_at(self, estimate: Estimate, share: float) -> Estimate:
        """With the constant of each denominator at this share of its variable's largest value."""
        count, theta, free = len(self.halves), estimate.model.theta.copy(), estimate.free.copy()
        largest = np.abs(np.column_stack([estimate.nodes, estimate.data.inputs])).max(axis=0)
        theta[:count] = np.tile(np.log(share * largest + 1e-300), 2)
        free[:count] = True
        return estimate.with_theta(theta).with_parameters(free=free)
