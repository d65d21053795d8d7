"""How unlikely a set of terms and their coefficients are beforehand, as −2 log probability."""

import math
from collections.abc import Sequence

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.sparse.terms import are_amounts
from nullcline.inference.estimate import Estimate
from nullcline.models.library import Library, Slot, Term
from nullcline.shapes import Bool, Coefficients, Float, Int, PerState, States

# Times the rate of its state: a larger term must cancel with another, which takes a coincidence.
_CANCELLING = 3.0
# In place of its rarity, for a term that another equation has: a chance of one in six. Among more
# other equations than these, the chance for each is smaller in proportion, or some would take it up
# for their noise.
_SHARED, _FEW_OTHERS = 3.5, 3
# Paid once, by a model that is not a polynomial. Over one run, some sine or logarithm can usually
# stand in for two powers, and it then fails from any other start.
_NOT_POLYNOMIAL = 3.0
# What one state loses another often gains, so a repeated term has this chance of the opposite
# coefficient. In logarithms: how closely fitted ones then agree, and how far others scatter.
_CONSERVED, _AGREEMENT, _SCATTER = 1 / 3, 0.1, 2.3
# For an equation that drives an amount below zero: a chance of one in eight.
_OVERDRAWN = 4.0
# Rows at which that is tested, and the share of them at which it may happen through noise.
_ROWS, _TOLERATED = 20, 0.1


class TermPrior:
    """Over the slots of `everything`, whose coefficients are given in `units`."""

    def __init__(
        self,
        start: Estimate,
        everything: Library,
        slots: list[Slot],
        rarities: dict[Term, float],
        units: Coefficients,
    ) -> None:
        numbers = {term: number for number, term in enumerate(rarities)}
        self.states = np.array([state for state, _ in slots])
        self.terms = np.array([numbers[term] for _, term in slots])
        # The Bayesian information criterion's penalty, half as much again for the constant of a
        # denominator, and the term's own.
        criterion = np.log(start.data.seen.sum())
        counts = np.array([1.5 if term.saturation else 1 for _, term in slots])
        self._first = criterion * counts + [rarities[term] for _, term in slots]
        shared = _SHARED + 2 * np.log(max((len(start.scales) - 1) / _FEW_OTHERS, 1))
        self._again = np.minimum(self._first, criterion + shared)
        self._functions = {at for at, (_, term) in enumerate(slots) if not term.is_monomial}
        sizes = _noise_in_speeds(start.data, start.nodes)[self.states] / _CANCELLING
        self._at_zero = _terms_at_zero(start, everything, self.states) * units
        self._amounts = np.unique(self.states[self._at_zero.any(axis=0)])
        columns = self.terms, self._first, self._again, sizes, units
        # A search asks for thousands of penalties of a few terms, for which NumPy is too slow.
        self._slots = list(zip(*(each.tolist() for each in columns), strict=True))

    def penalties(self, beside: Sequence[int] = ()) -> Coefficients:
        """What each slot must earn, whatever its coefficient, if those slots are in use."""
        return np.where(self.sharing(beside), self._again, self._first)

    def sharing(self, slots: Sequence[int]) -> Bool[np.ndarray, " slots"]:
        """Which slots hold the same term as any of these."""
        is_used = np.zeros(self.terms.max() + 1, dtype=bool)
        is_used[self.terms.take(slots)] = True
        return is_used[self.terms]

    def penalty(self, chosen: Sequence[int], values: Coefficients) -> float:
        """Of a whole model."""
        total = 0.0 if self._functions.isdisjoint(chosen) else _NOT_POLYNOMIAL
        # The coefficients that each term has had so far.
        earlier: dict[int, list[float]] = {}
        for at, value in zip(chosen, values.tolist(), strict=True):
            term, first, again, size, unit = self._slots[at]
            total += 2 * math.log(math.hypot(1, value * size))
            others = earlier.setdefault(term, [])
            total += again + _conservation(value * unit, others) if others else first
            others.append(value * unit)
        if self._amounts.size:
            equations = self.states.take(chosen)[:, None] == self._amounts
            falling = (self._at_zero.take(chosen, axis=1) * values) @ equations < 0
            total += _OVERDRAWN * np.count_nonzero(falling.sum(axis=0) > _TOLERATED * _ROWS)
        return float(total)


def _conservation(coefficient: float, earlier: list[float]) -> float:
    """Negative for a repeated term that balances an earlier one, and else a little positive."""
    agreement = sum(
        math.exp(-0.5 * ((math.log(abs(coefficient)) - math.log(abs(other))) / _AGREEMENT) ** 2)
        for other in earlier
        if coefficient * other < 0
    )
    odds = agreement / len(earlier) * _SCATTER / _AGREEMENT
    return -2 * math.log(1 - _CONSERVED + _CONSERVED * odds)


def _terms_at_zero(
    start: Estimate, everything: Library, states: Int[np.ndarray, " slots"]
) -> Float[np.ndarray, "rows slots"]:
    """Each slot's term at some rows, with its own state at zero; zero unless that is an amount,
    which stays positive and comes near enough to zero for the equation to hold there."""
    low, high = start.nodes.min(axis=0), start.nodes.max(axis=0)
    rows = np.linspace(0, len(start.data) - 1, _ROWS).astype(int)
    table = np.zeros((_ROWS, len(states)))
    amounts = are_amounts(start.nodes)
    sampled = np.where(amounts, np.abs(start.nodes[rows]), start.nodes[rows])
    for state in np.flatnonzero(amounts & (low < 0.5 * high)):
        nodes, own = sampled.copy(), np.flatnonzero(states == state)
        nodes[:, state] = 0
        table[:, own] = everything.terms(nodes, start.data.inputs[rows])[:, own]
    return table


def _noise_in_speeds(data: Data, nodes: States) -> PerState:
    """The factor by which noise makes each state's speed from row to row too large."""
    longest = max(run.stop - run.start for run in data.runs)
    lags = 2 ** np.arange(max(int(np.log2(longest / 2)), 1))
    if len(lags) < 2:
        return np.ones(nodes.shape[1])
    changes = np.array([data.change_over(nodes, lag) for lag in lags.tolist()])
    # Smooth motion changes twice as much over two rows, and noise no more.
    noise = (4 * changes[0] - changes[1]) / 3
    # The first lag at which the motion stands clear of the noise, or covers much of the spread.
    clear = changes > np.minimum(4 * noise, noise + 0.5)
    first = np.where(clear.any(axis=0), clear.argmax(axis=0), len(lags) - 1)
    moved = changes[first, np.arange(len(first))] / lags[first] ** 2
    return np.sqrt(np.maximum(changes[0] / (moved + 1e-300), 1.0))
