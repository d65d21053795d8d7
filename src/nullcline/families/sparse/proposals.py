"""Which subsets of a library look best, in one linearisation of all its terms."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nullcline.families.sparse.library import MOST_TERMS, CandidateLibrary, Subset
from nullcline.inference.optimize.subsets import Regression
from nullcline.shapes import Coefficients
from nullcline.time_limit import out_of_time

# The beam knows only what each term costs. So many of its subsets of each size, and in all, are
# scored with the whole prior, unless they are further behind than that could make up.
_OF_EACH_SIZE, _FINALISTS, _WITHIN_REACH = 6, 12, 20.0
# For each equation: the rivals that are proposed, and those whose terms the others are offered.
_RIVALS, _SHARED_RIVALS = 2, 4
# Passes over the equations. The choice seldom changes after the second.
_SWEEPS = 3


class Proposal(NamedTuple):
    """A subset with its coefficients, and the deviance and penalty that it is expected to have."""

    chosen: Subset
    values: Coefficients
    score: float


class Ranking:
    """A search of subsets by a regression that has a column for each slot on offer."""

    def __init__(self, library: CandidateLibrary, regression: Regression) -> None:
        self._library, self._regression, self._prior = library, regression, library.prior
        rows = library.start.data.seen.sum(axis=0).max()
        self._most = int(np.clip(rows // 4, 1, MOST_TERMS))
        self._states: list[int] = self._prior.states.tolist()
        self._linear = library.up_to(1)
        self._solved: dict[Subset, Proposal] = {}
        self._searched: dict[tuple[Subset, Subset, int], list[Proposal]] = {}

    def solved(self, chosen: Iterable[int]) -> Proposal:
        """These slots, with their best coefficients."""
        subset = tuple(sorted(chosen))
        if subset not in self._solved:
            values, deviance = self._regression.solve(self._columns(subset))
            score = deviance + self._prior.penalty(subset, values)
            self._solved[subset] = Proposal(subset, values, score)
        return self._solved[subset]

    def proposals(self, chosen: Subset) -> list[Proposal]:
        """The best that each pool gives, and the best part of `chosen`; then their rivals."""
        library = self._library
        found = [self._local_search(self.solved(chosen), pool) for pool in self._pools(chosen)]
        leaders = [each[0] for each in found]
        if chosen and len(chosen) <= MOST_TERMS * len(library.start.scales):
            # Where the regression is a poor guide far from here, a small step still gains.
            kept = self._regression.prune(self._columns(chosen), 1 + len(chosen) // 5)
            leaders.append(self.solved(column + library.fixed for column in kept))
        rivals = [rival for each in found for rival in each[1:]]
        return list({each.chosen: each for each in _ranked(leaders) + _ranked(rivals)}.values())

    def is_unrivalled(self, chosen: Subset) -> bool:
        """Whether every subset that does without one of these slots is far behind."""
        current = self.solved(chosen)
        rivals = (
            self._with(current, state, slots)
            for pool in self._pools(chosen)
            for state in {self._states[at] for at in chosen}
            for slots in self._equations(current, state, pool, self._most)
            if not set(chosen) <= {*slots, *self._others(current, state)}
        )
        return all(each.score > current.score + _WITHIN_REACH for each in rivals)

    def _pools(self, chosen: Subset) -> list[Subset]:
        """The monomials; those with the functions in use; and all the slots. Among very many terms
        that fit nearly as well, the beam can lose a plain subset."""
        terms = {at: self._library.slots[at][1] for at in self._library.offered}
        used = {terms[at] for at in chosen}
        plain = tuple(at for at, term in terms.items() if term.is_monomial)
        familiar = tuple(at for at, term in terms.items() if term.is_monomial or term in used)
        return list(dict.fromkeys([plain, familiar, tuple(terms)]))

    def _local_search(self, current: Proposal, pool: Subset) -> list[Proposal]:
        """Improve one equation at a time; returns the result, then its nearest rivals."""
        states = sorted({self._states[at] for at in pool})
        rivals: dict[int, list[Subset]] = {}
        # An equation need not be searched again until another has changed.
        settled = 0
        for state in states * _SWEEPS:
            best, *rivals[state] = self._equations(current, state, pool, self._most)
            before, current = current, self._with(current, state, best)
            settled = settled + 1 if current is before else 1
            if settled == len(states) or out_of_time():
                break
        found = [current]
        for state, others in rivals.items():
            found += [self._with(current, state, rival) for rival in others[:_RIVALS]]
            if not (self._library.screened or out_of_time()):
                found += self._sharing(current, state, others[:_SHARED_RIVALS], states)
        return _ranked(found)

    def _sharing(
        self, current: Proposal, state: int, rivals: list[Subset], states: list[int]
    ) -> Iterator[Proposal]:
        """A term may pay only once two equations share it, which no change of one alone shows."""
        known = self._prior.sharing([*self._linear, *current.chosen])
        for rival in rivals:
            if known[list(rival)].all():
                continue
            trial = self._with(current, state, rival)
            if not trial.score < current.score + _WITHIN_REACH:
                continue
            usable = (known | self._prior.sharing(rival)).tolist()
            pool = tuple(at for at in self._library.offered if usable[at])
            for other in states:
                if other != state:
                    count = sum(self._states[at] == other for at in trial.chosen)
                    most = min(count + 1, self._most)
                    trial = self._with(trial, other, self._equations(trial, other, pool, most)[0])
            yield trial

    def _equations(self, current: Proposal, state: int, pool: Subset, most: int) -> list[Subset]:
        """The best few choices of slots for one state, beside the terms of the others."""
        others = self._others(current, state)
        own = tuple(at for at in pool if self._states[at] == state)
        if (others, own, most) not in self._searched:
            self._searched[others, own, most] = list(self._finalists(others, own, most))
        staying = current.values[[self._states[at] != state for at in current.chosen]]
        scores = {
            slots: deviance + self._prior.penalty(others + slots, np.concatenate([staying, values]))
            for slots, values, deviance in self._searched[others, own, most]
        }
        return sorted(scores, key=scores.__getitem__)

    def _finalists(self, others: Subset, own: Subset, most: int) -> Iterator[Proposal]:
        """The beam's best subsets of `own`, scored by their deviance alone."""
        penalties = self._prior.penalties(others).take(own)
        alone = self._regression.beside(self._columns(others), self._columns(own), penalties)
        found = alone.best_subsets(most, _OF_EACH_SIZE)
        limit = min(found.values()) + _WITHIN_REACH
        for rank, (columns, score) in enumerate(found.items()):
            if rank == _FINALISTS or (rank > _RIVALS and score > limit):
                break
            yield Proposal(tuple(own[at] for at in columns), *alone.solve(list(columns)))

    def _with(self, current: Proposal, state: int, slots: Subset) -> Proposal:
        return self.solved(self._others(current, state) + slots)

    def _others(self, current: Proposal, state: int) -> Subset:
        return tuple(at for at in current.chosen if self._states[at] != state)

    def _columns(self, slots: Iterable[int]) -> list[int]:
        return [at - self._library.fixed for at in slots]


def _ranked(proposals: list[Proposal]) -> list[Proposal]:
    return sorted(proposals, key=lambda each: each.score)
