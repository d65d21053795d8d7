"""What a set of statements means, given the columns of a table."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from nullcline.errors import NullclineError, listed, nearest, suggest
from nullcline.language.driving_noise import KICK, driven_definitions
from nullcline.language.parser import NEEDS_SPACE, mistake, parse
from nullcline.language.tree import (
    FUNCTIONS,
    NET,
    Apply,
    Bound,
    Equation,
    Expression,
    Guess,
    Name,
    Number,
    Start,
    Statement,
    names,
    walk,
)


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
    bounds: dict[str, tuple[float, float]] = field(compare=False)
    guesses: dict[str, float] = field(compare=False)
    nets: tuple[Apply, ...] = field(compare=False)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(column for column, _ in self.observed)

    @property
    def start_times(self) -> list[float]:
        """The times at which starts are stated; each run needs a row there."""
        return [start.time for start in self.starts if start.time is not None]

    @cached_property
    def states(self) -> tuple[str, ...]:
        return tuple(name.label for name in self.state_names)

    @cached_property
    def measured_states(self) -> tuple[int | None, ...]:
        """For each column, the state that it measures as it is, perhaps under another name."""
        found = []
        for _, name in self.observed:
            while isinstance(alias := self.definitions.get(name.label), Name):
                name = alias
            found.append(self.states.index(name.label) if name.label in self.states else None)
        return tuple(found)

    def uses(self, expression: Expression) -> set[str]:
        """Every label that an expression depends on, through any definitions."""
        return labels_used(expression, self.definitions)

    def with_inputs(self, inputs: Sequence[str]) -> "System":
        """Taking these inputs in this order, which may be more than it uses."""
        return replace(self, inputs=tuple(inputs))


def resolve(
    text: str,
    columns: Collection[str],
    column_of_state: Callable[[Name], str | None],
    time: str | None = None,
) -> System:
    """Sort the names into states, definitions, columns and parameters, or point at a mistake."""
    return _Resolver(text, columns, column_of_state, time).system()


def rebuild(
    text: str, observed: dict[str, Name], inputs: Sequence[str], time: str | None = None
) -> System:
    """A system whose columns are already known."""
    column_of = {name: column for column, name in observed.items()}
    return resolve(text, [*observed, *inputs], column_of.get, time).with_inputs(inputs)


class _Resolver:
    def __init__(
        self,
        text: str,
        columns: Collection[str],
        column_of_state: Callable[[Name], str | None],
        time: str | None,
    ) -> None:
        self.text, self.statements = text, parse(text)
        self.columns, self.column_of_state = columns, column_of_state
        self.equations: dict[str, Equation] = {}
        for statement in self.statements:
            if isinstance(statement, Equation):
                self._add(statement)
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
        self.definitions = self._ordered()
        self.starts = tuple(each for each in self.statements if isinstance(each, Start))
        values = [each.value for each in self.statements if isinstance(each, Equation | Start)]
        self.parts = [part for value in values for part in walk(value)]
        self.used = [part for part in self.parts if isinstance(part, Name)]
        clocks = dict.fromkeys(["t", time or "t"])
        self.time_names = tuple(name for name in clocks if name not in (*self.equations, *columns))

    def _fail(self, name: Name, message: str) -> NullclineError:
        return mistake(self.text, name.at, message)

    def _add(self, equation: Equation) -> None:
        name = equation.target.name
        if name == "t" and name not in self.columns:
            raise self._fail(equation.target, "t is time; choose another name.")
        if name in self.equations:
            raise self._fail(equation.target, f"{name!r} already has an equation.")
        self.equations[name] = equation

    def _ordered(self) -> dict[str, Expression]:
        return in_order(self.text, list(self.equations.values()))

    def system(self) -> System:
        known = {*self.states, *self.definitions, *(Name(name).label for name in self.time_names)}
        kicked = KICK.label not in (*known, *self.columns)
        known |= {KICK.label} if kicked else set()
        unknown = [name for name in self.used if name.label not in known]
        for name in unknown:
            self._check_unknown(name)
        free = list(dict.fromkeys(name.name for name in unknown))
        inputs = tuple(name for name in free if name in self.columns)
        constants = {"pi": Number(math.pi)} if "pi" in free and "pi" not in inputs else {}
        parameters = tuple(name for name in free if name not in (*inputs, *constants))
        self._check_starts()
        bounds = self._bounds(parameters)
        observed = self._observed(inputs)
        read = [name for _, name in observed]
        driven = (
            driven_definitions(self.text, self.definitions, read, self.starts) if kicked else ()
        )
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
            nets=tuple(p for p in self.parts if isinstance(p, Apply) and p.operation == NET),
        )

    def _check_unknown(self, name: Name) -> None:
        if name.primes:
            hint = suggest(name.label, self.states) or f" The states are {listed(self.states)}."
            raise self._fail(name, f"{name.label} is not a state or the rate of one.{hint}")
        if name.name in self.columns:
            return
        if name.name in (*FUNCTIONS, NET):
            raise self._fail(name, f"{name.name} is a function; its argument goes in brackets.")

    def _observed(self, inputs: tuple[str, ...]) -> tuple[tuple[str, Name], ...]:
        observed: dict[str, Name] = {}
        mentioned = {name.label for name in self.used}
        spare = [column for column in self.columns if column not in (*self.equations, *inputs)]
        for name, equation in self.equations.items():
            if equation.target.primes:
                continue
            moves = not labels_used(equation.value, self.definitions).isdisjoint(self.states)
            if name in self.columns and (moves or equation.target.label not in mentioned):
                observed[name] = equation.target
            elif equation.target.label not in mentioned and moves and nearest(name, spare):
                message = f"{name!r} is not a column, and nothing uses it.{suggest(name, spare)}"
                raise self._fail(equation.target, message)
        for state in self.state_names:
            column = self.column_of_state(state)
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
                raise self._fail(
                    start.target, f"{label} is not a state.{suggest(label, self.states)}"
                )
            if label in stated:
                raise self._fail(start.target, f"{label} already has a start.")
            stated.add(label)
            if moving := sorted(
                labels_used(start.value, self.definitions).intersection(self.states)
            ):
                raise self._fail(
                    start.target,
                    "a start may use numbers, parameters and input columns, not the state "
                    f"{moving[0]}.",
                )

    def _parameter(self, name: Name, parameters: tuple[str, ...]) -> str:
        if name.primes or name.name not in parameters:
            hint = (
                suggest(name.label, parameters)
                or f" The parameters are {listed(parameters) or 'none'}."
            )
            raise self._fail(name, f"{name.label!r} is not a parameter.{hint}")
        return name.name

    def _bounds(self, parameters: tuple[str, ...]) -> dict[str, tuple[float, float]]:
        bounds = dict.fromkeys(parameters, (-math.inf, math.inf))
        for bound in self.statements:
            if isinstance(bound, Bound):
                name = self._parameter(bound.target, parameters)
                bounds[name] = (max(bounds[name][0], bound.low), min(bounds[name][1], bound.high))
                if bounds[name][0] >= bounds[name][1]:
                    raise self._fail(bound.target, f"these bounds leave no room for {name!r}.")
        return bounds

    def _guesses(
        self, parameters: tuple[str, ...], bounds: dict[str, tuple[float, float]]
    ) -> dict[str, float]:
        guesses = {}
        for guess in self.statements:
            if isinstance(guess, Guess):
                name = self._parameter(guess.target, parameters)
                if not bounds[name][0] <= guess.value <= bounds[name][1]:
                    raise self._fail(guess.target, f"this guess is outside the bounds of {name!r}.")
                guesses[name] = guess.value
        return guesses


def in_order(text: str, equations: list[Equation]) -> dict[str, Expression]:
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
    found: set[str] = set()
    waiting = [expression]
    while waiting:
        fresh = {name.label for name in names(waiting.pop())} - found
        found |= fresh
        waiting += [definitions[label] for label in fresh if label in definitions]
    return found
