"""A large network's structure and first weights, by regression on the changes of the states."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from nullcline.families.learned.large import large_entry, large_start
from nullcline.families.learned.trials import Trials
from nullcline.families.neural import Unstructured
from nullcline.families.neural.networks import network_of, new_network
from nullcline.families.neural.separate import Plan, Rate, fitted_separately
from nullcline.families.neural.shared import (
    Scaled,
    Shared,
    additive,
    general,
    responses,
    units_along,
)
from nullcline.families.neural.sources import Column, Sources, robust_sources
from nullcline.families.neural.weak_form import Windows, cut_at_steps
from nullcline.inference.estimate import Estimate
from nullcline.models.parameters import Parameters
from nullcline.models.perceptron import Perceptron
from nullcline.pipeline.candidate import Candidate
from nullcline.shapes import Float
from nullcline.time_limit import out_of_time

# The rates on which structures are compared.
_COMPARED = 8
# Units for each variable that a rate is not linear in; the fewest, and the most.
_UNITS_A_SOURCE, _LEAST_UNITS, _MOST_UNITS = 4, 6, 24
# Among so few variables, units that see them all fit better than units for each interaction.
_FEW_SOURCES = 3
# The share of its squared error that counts against the sparse structure. A polynomial stands in
# for it, and it goes less wrong away from the data than the others do.
_SPARSE_SHARE = 0.5
# A structure with more units must cut the squared error to this share.
_WORTH_MORE = 0.9
# Neither more units nor shooting make up for these multiples of another's squared error.
_FAR_BEHIND, _BEHIND = 30.0, 4.0


class _Structure(NamedTuple):
    # What it adds to the family's noun.
    words: str
    # The geometric mean of the squared errors in the compared rates.
    error: float
    fitted: Callable[[], Estimate]


def large_entries(family: Unstructured, trials: Trials) -> list[Candidate]:
    """The structure that regression prefers; and, if that fails, the next. A width or a depth that
    was asked for means a network with none."""
    rng, start = np.random.default_rng(trials.seed), large_start(trials)
    start = new_network(family.widened(len(start.scales)), start, rng)
    structures = _Structures(family, start, rng)
    tried = [plain := structures.plain()]
    if not family.width and family.depth == 1:
        ranked = sorted([*structures.restricted(), plain], key=lambda each: each.error)
        rivals = [each for each in ranked if each.words != ranked[0].words]
        tried = [each for each in (ranked[0], rivals[0]) if each.error <= _BEHIND * ranked[0].error]
    found = []
    for each in tried:
        found.append(large_entry(f"{family.noun}{each.words}", trials, each.fitted()))
        if each is tried[-1] or found[-1].verdict == "good" or out_of_time():
            break
    return found


class _Structures:
    """Ways to restrict what the units see, without which many states need very many rows."""

    def __init__(self, family: Unstructured, start: Estimate, rng: np.random.Generator) -> None:
        self._start, self._rng, self._activation = start, rng, family.activation
        model, (data, nodes) = network_of(start), cut_at_steps(start.data, start.nodes)
        seen = np.column_stack([nodes, *family.features(data)])
        self._scaled: Scaled = (seen - model.centre) / model.size
        windows = Windows.of(data, nodes, bool(model.interval))
        self._windows = windows._replace(changes=windows.changes / model.speed)
        self._compared = rng.permutation(len(model.states))[:_COMPARED]

    def plain(self) -> _Structure:
        net = network_of(self._start).net
        assert isinstance(net, Perceptron)
        return self._shared("", general(net, self._windows, self._scaled, self._rng))

    def restricted(self) -> Iterator[_Structure]:
        yield (sparse := self._sparse())
        for grown in (self._additive(), self._projected()):
            before = np.inf
            for each in grown:
                if each.error > _WORTH_MORE * before:
                    break
                yield each
                before = each.error
                if out_of_time() or before > _FAR_BEHIND * sparse.error:
                    break

    def _sparse(self) -> _Structure:
        @cache
        def sources(state: int) -> tuple[Sources, Column]:
            return robust_sources(self._windows, self._scaled, state)

        def plan(state: int) -> Plan:
            found, trust = sources(state)
            return Plan(found.curved, found.linear, _units(found, self._rng), trust)

        errors = [sources(state)[0].error for state in self._compared]
        words = " for each rate, of the few variables that it needs"
        return _Structure(words, _SPARSE_SHARE * _mean(errors), partial(self._separate, plan))

    def _additive(self) -> Iterator[_Structure]:
        for copies, is_coupled in ((1, False), (3, True)):
            found = additive(copies, is_coupled, self._activation, self._windows, self._scaled)
            yield self._shared(" whose units each see one variable", found)

    def _projected(self) -> Iterator[_Structure]:
        count, slopes = self._scaled.shape[1], responses(self._windows, self._scaled)
        lengths = np.linalg.norm(slopes, axis=1)

        def plan(units: int, state: int) -> Plan:
            directions = np.tile(slopes[state], (units, 1))
            directions[:, state] = lengths[state] * np.array([0, 1, -1, 3])[:units]
            linear = np.isin(np.arange(count + 1), (state, count))
            return Plan(
                list(range(count)), linear, units_along(directions, self._scaled, self._rng)
            )

        for units in (1, 4):
            rate = partial(Rate.of, self._activation, self._windows, self._scaled)
            errors = [rate(each, plan(units, each)).fitted().error for each in self._compared]
            fitted = partial(self._separate, partial(plan, units))
            yield _Structure(" of a few units for each rate", _mean(errors), fitted)

    def _separate(self, plan: Callable[[int], Plan]) -> Estimate:
        model = network_of(self._start)
        plans = [plan(state) for state in range(len(model.states))]
        model, parameters = fitted_separately(model, plans, self._windows, self._scaled)
        return self._start.but(model=model, parameters=parameters)

    def _shared(self, words: str, found: Shared) -> _Structure:
        """Each group's prior is as wide as its weights are."""
        model = self._start.model.replace(net=found.net, theta=found.theta)
        groups = model.prior_groups + 1
        squares = np.bincount(groups, found.theta**2) / np.bincount(groups, found.free).clip(1)
        precision = 1 / np.maximum(squares, 1e-3)[groups]
        parameters = replace(Parameters.of(model), free=found.free, precision=precision)
        fitted = partial(self._start.but, model=model, parameters=parameters)
        return _Structure(words, _mean(found.errors[self._compared]), fitted)


def _units(sources: Sources, rng: np.random.Generator) -> Float[np.ndarray, "units curved+1"]:
    """A first layer in which each unit sees the variables of one interaction. A sum of functions
    of a few variables needs far fewer rows than one function of them all."""
    curved = sources.curved
    if not curved:
        return np.zeros((0, 1))
    parts = sources.interactions if len(curved) > _FEW_SOURCES else [set(curved)]
    sees = np.array([[*(each in own for each in curved), True] for own in parts])
    wanted = _UNITS_A_SOURCE * (sees.sum(axis=1) - 1)
    counts = np.ceil(wanted * wanted.sum().clip(_LEAST_UNITS, _MOST_UNITS) / wanted.sum())
    sees = sees.repeat(counts.astype(int), axis=0)
    return sees * rng.normal(size=sees.shape) / np.sqrt(sees.sum(axis=1, keepdims=True))


def _mean(errors: list[float] | np.ndarray) -> float:
    return float(np.exp(np.log(errors).mean()))
