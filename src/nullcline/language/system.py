"""What a set of statements means, given the columns of a table."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from nullcline.errors import NullclineError, listed, nearest, suggest
from nullcline.language import tree
from nullcline.language.driving_noise import DW, driven_definitions
from nullcline.language.evaluation import evaluate
from nullcline.language.parser import NEEDS_SPACE, mistake, parse
from nullcline.language.tree import Apply, Equation, Expression, Name, Start, Statement, names, only

Bounds = dict[str, tuple[float, float]]
# The column that measures a state, if any does.
ColumnOf = Callable[[Name], str | None]
UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class System:
    """First-order equations. Names are labels: `x'` is a state of `x'' = ...`.

    The text and the columns determine all the rest, so little else is compared or stored.
    """

    text: str
    # Each measured column, with the state or definition that it measures.
    observed: tuple[tuple[str, Name], ...]
    inputs: tuple[str, ...]
    time_names: tuple[str, ...]
    starts: tuple[Start, ...]
    # The definitions that hold a dW.
    driven: tuple[str, ...]
    statements: tuple[Statement, ...] = field(compare=False)
    state_names: tuple[Name, ...] = field(compare=False)
    # Named expressions and highest derivatives, each after those that it uses.
    definitions: dict[str, Expression] = field(compare=False)
    parameters: tuple[str, ...] = field(compare=False)
    bounds: Bounds = field(compare=False)
    guesses: dict[str, float] = field(compare=False)
    nets: tuple[Apply, ...] = field(compare=False)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The measured columns."""
        return tuple(column for column, _ in self.observed)

    @property
    def start_times(self) -> list[float]:
        """The times at which starts are stated; each run needs a row there."""
        return [start.time for start in self.starts if start.time is not None]

    @cached_property
    def states(self) -> tuple[str, ...]:
        """The labels of the states."""
        return tuple(name.label for name in self.state_names)

    @cached_property
    def measured_states(self) -> tuple[int | None, ...]:
        """For each column, the state that it measures as it is, perhaps under another name."""
        found = []
        for _, name in self.observed:
            label = name.label
            while label in self.definitions and self.definitions[label].label:
                label = self.definitions[label].label
            found.append(self.states.index(label) if label in self.states else None)
        return tuple(found)

    def uses(self, expression: Expression) -> set[str]:
        """Every label that an expression depends on, through any definitions."""
        return labels_used(expression, self.definitions)


def resolve(
    text: str, columns: Collection[str], column_of_state: ColumnOf, time: str | None = None
) -> System:
    """Sort the names into states, definitions, columns and parameters, or point at a mistake."""
    return _Resolver(text, columns, time).system(column_of_state)


def rebuild(
    text: str, observed: dict[str, Name], inputs: Sequence[str], time: str | None = None
) -> System:
    """A system whose columns are known. It takes `inputs` in their order, used or not."""
    column_of = {name: column for column, name in observed.items()}
    return replace(resolve(text, [*observed, *inputs], column_of.get, time), inputs=tuple(inputs))


class _Resolver:
    def __init__(self, text: str, columns: Collection[str], time: str | None) -> None:
        self.text, self.columns, self.statements = text, columns, parse(text)
        self.equations: dict[str, Equation] = {}
        for equation in only(Equation, self.statements):
            name = equation.target.name
            if name == "t" and name not in columns:
                raise self._fail(equation.target, "t is time; choose another name.")
            if name in self.equations:
                raise self._fail(equation.target, f"{name!r} already has an equation.")
            self.equations[name] = equation
        if not any(equation.target.primes for equation in self.equations.values()):
            raise NullclineError(
                f"The equations have no state. Give a rate, as in x' = -k*x. {NEEDS_SPACE}"
            )
        self.state_names = tuple(
            Name(name, primes)
            for name, equation in self.equations.items()
            for primes in range(equation.target.primes)
        )
        self.states = tuple(state.label for state in self.state_names)
        self.definitions = in_order(text, self.equations.values())
        self.starts = tuple(only(Start, self.statements))
        self.values = [each.value for each in tree.assignments(self.statements)]
        self.used = names(*self.values)
        clocks = dict.fromkeys(["t", time or "t"])
        self.time_names = tuple(name for name in clocks if name not in (*self.equations, *columns))

    def _fail(self, name: Name, message: str) -> NullclineError:
        return mistake(self.text, name.at, message)

    def system(self, column_of_state: ColumnOf) -> System:
        known = {*self.states, *self.definitions, *(Name(name).label for name in self.time_names)}
        # dW is noise unless it is given another meaning.
        noise = {DW.label}.difference(known, self.columns)
        known |= noise
        unknown = [name for name in self.used if name.label not in known]
        for name in unknown:
            self._check_unknown(name)
        free = list(dict.fromkeys(name.name for name in unknown))
        inputs = tuple(name for name in free if name in self.columns)
        constants = {"pi": tree.Number(math.pi)} if "pi" in free and "pi" not in inputs else {}
        parameters = tuple(name for name in free if name not in (*inputs, *constants))
        self._check_starts()
        bounds = self._bounds(parameters)
        observed = self._observed(inputs, column_of_state)
        read = [name for _, name in observed]
        driven = driven_definitions(self.text, self.definitions, read, self.starts) if noise else ()
        return System(
            text=self.text,
            observed=observed,
            driven=driven,
            inputs=inputs,
            time_names=self.time_names,
            statements=self.statements,
            state_names=self.state_names,
            definitions={**constants, **self.definitions},
            starts=self.starts,
            parameters=parameters,
            bounds=bounds,
            guesses=self._guesses(parameters, bounds),
            nets=tuple(tree.calls(tree.NET, *self.values)),
        )

    def _check_unknown(self, name: Name) -> None:
        if name.primes:
            hint = suggest(name.label, self.states) or f" The states are {listed(self.states)}."
            raise self._fail(name, f"{name.label} is not a state or the rate of one.{hint}")
        if name.name in (*tree.FUNCTIONS, tree.NET) and name.name not in self.columns:
            raise self._fail(name, f"{name.name} is a function; its argument goes in brackets.")

    def _observed(self, inputs: Sequence[str], column_of: ColumnOf) -> tuple[tuple[str, Name], ...]:
        observed: dict[str, Name] = {}
        mentioned = {name.label for name in self.used}
        spare = [column for column in self.columns if column not in (*self.equations, *inputs)]
        for name, equation in self.equations.items():
            if equation.target.primes:
                continue
            moves = self._states_in(equation.value)
            if name in self.columns and (moves or equation.target.label not in mentioned):
                observed[name] = equation.target
            elif equation.target.label not in mentioned and moves and nearest(name, spare):
                message = f"{name!r} is not a column, and nothing uses it.{suggest(name, spare)}"
                raise self._fail(equation.target, message)
        for state in self.state_names:
            column = column_of(state)
            if column is not None and column not in (*observed, *inputs):
                observed[column] = state
        if not observed:
            raise self._nothing_measured(spare)
        return tuple((column, observed[column]) for column in self.columns if column in observed)

    def _nothing_measured(self, spare: list[str]) -> NullclineError:
        targets = [equation.target for equation in self.equations.values()]
        target = next((each for each in targets if nearest(each.name, spare)), targets[0])
        return self._fail(
            target,
            f"nothing in the equations is measured; the columns are {listed(self.columns)}."
            f"{suggest(target.name, spare)} Name a state after its column, or add a line "
            f"`column` = {self.states[0]}.",
        )

    def _check_starts(self) -> None:
        stated: set[str] = set()
        for start in self.starts:
            label = start.target.label
            if label not in self.states:
                hint = suggest(label, self.states)
                raise self._fail(start.target, f"{label} is not a state.{hint}")
            if label in stated:
                raise self._fail(start.target, f"{label} already has a start.")
            stated.add(label)
            if moving := self._states_in(start.value):
                message = "a start may use numbers, parameters and input columns, not the state"
                raise self._fail(start.target, f"{message} {min(moving)}.")

    def _states_in(self, expression: Expression) -> set[str]:
        return labels_used(expression, self.definitions).intersection(self.states)

    def _parameter(self, name: Name, parameters: tuple[str, ...]) -> str:
        if name.primes or name.name not in parameters:
            known = listed(parameters) or "none"
            hint = suggest(name.label, parameters) or f" The parameters are {known}."
            raise self._fail(name, f"{name.label!r} is not a parameter.{hint}")
        return name.name

    def _bounds(self, parameters: tuple[str, ...]) -> Bounds:
        bounds = dict.fromkeys(parameters, UNBOUNDED)
        for bound in only(tree.Bound, self.statements):
            name = self._parameter(bound.target, parameters)
            narrow(bounds, name, [bound.low], [bound.high], self.text, bound.target.at)
        return bounds

    def _guesses(self, parameters: tuple[str, ...], bounds: Bounds) -> dict[str, float]:
        guesses = {}
        for guess in only(tree.Guess, self.statements):
            name = self._parameter(guess.target, parameters)
            if not bounds[name][0] <= guess.value <= bounds[name][1]:
                raise self._fail(guess.target, f"this guess is outside the bounds of {name!r}.")
            guesses[name] = guess.value
        return guesses


def narrow(
    bounds: Bounds, name: str, lows: list[float], highs: list[float], text: str, at: int
) -> None:
    """Tighten one name's bounds, or point at the statement that leaves it no room."""
    low, high = max([bounds[name][0], *lows]), min([bounds[name][1], *highs])
    if low >= high:
        raise mistake(text, at, f"these bounds leave no room for {name!r}.")
    bounds[name] = low, high


def in_order(text: str, equations: Iterable[Equation]) -> dict[str, Expression]:
    """Definitions by label, each after those that it uses."""
    targets = {equation.target.label: equation for equation in equations}
    needs = {
        label: [name.label for name in names(equation.value) if name.label in targets]
        for label, equation in targets.items()
    }
    try:
        return {label: targets[label].value for label in TopologicalSorter(needs).static_order()}
    except CycleError as error:
        circle = error.args[1]
        message = f"this is defined through itself: {' → '.join(reversed(circle))}."
        raise mistake(text, targets[circle[0]].target.at, message) from None


def labels_used(expression: Expression, definitions: dict[str, Expression]) -> set[str]:
    """Every label that an expression depends on, through any definitions."""
    found: set[str] = set()
    waiting = [expression]
    while waiting:
        fresh = {name.label for name in names(waiting.pop())} - found
        found |= fresh
        waiting += [definitions[label] for label in fresh if label in definitions]
    return found


def value_of(
    expression: Expression, definitions: dict[str, Expression], given: dict[str, Any]
) -> Any:
    """The expression's value, through any definitions, from the values of all other labels."""
    values, used = dict(given), labels_used(expression, definitions)
    for label in filter(used.__contains__, definitions):
        values[label] = evaluate(definitions[label], values)
    return evaluate(expression, values)
