"""What a set of statements means, given the columns of a table."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from nullcline.errors import NullclineError, listed, nearest, suggest
from nullcline.language import tree
from nullcline.language.driving_noise import DW, driven_definitions
from nullcline.language.evaluation import labels_used
from nullcline.language.parser import NEEDS_SPACE, mistake, parse
from nullcline.language.stated import (
    Distributions,
    Measurement,
    Observed,
    Prior,
    centre_name,
    holding_increase,
    without_priors,
)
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
    observed: Observed
    # The `descriptors` come last.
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
    increases: tuple[Apply, ...] = field(compare=False)
    # The columns that need the row before, for an increase.
    differenced: tuple[str, ...] = field(compare=False)
    # What is stated with ~, by column and by parameter.
    measurements: dict[str, Measurement] = field(compare=False)
    priors: dict[str, Prior] = field(compare=False)
    # The inputs, such as error bars, and the parameters that only describe a column's scatter.
    descriptors: tuple[str, ...] = field(compare=False)
    noise_parameters: tuple[str, ...] = field(compare=False)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The measured columns."""
        return tuple(column for column, _ in self.observed)

    @property
    def driving_inputs(self) -> tuple[str, ...]:
        """The inputs that a simulation needs."""
        return tuple(name for name in self.inputs if name not in self.descriptors)

    @property
    def model_statements(self) -> list[Equation | Start | tree.Distributed]:
        """Those that still hold once the parameters have values: no bound, guess or prior."""
        return without_priors(self.statements, self.priors)

    @property
    def first_values(self) -> dict[str, float]:
        """The guesses; and for want of one, the centre of a prior, unless that is zero."""
        centres = {name: prior.arguments[0] for name, prior in self.priors.items()}
        return {name: value for name, value in centres.items() if value} | self.guesses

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

    @property
    def rate_names(self) -> list[Name]:
        """What stands for the rate of each state."""
        return [Name(state.name, state.primes + 1) for state in self.state_names]

    def applies(self, functions: Iterable[str], *defined: Name) -> bool:
        """Whether the value of any of these names depends on any of these functions."""
        used = {label for name in defined for label in self.uses(name)}
        parts = [value for label, value in self.definitions.items() if label in used]
        return any(tree.calls(function, *parts) for function in functions)

    def uses(self, expression: Expression) -> set[str]:
        """Every label that an expression depends on, through any definitions."""
        return labels_used(expression, self.definitions)


def resolve(
    text: str, columns: Collection[str], column_of_state: ColumnOf, time: str | None = None
) -> System:
    """Sort the names into states, definitions, columns and parameters, or point at a mistake."""
    return _Resolver(text, columns, time).system(column_of_state, column_of_state)


def rebuild(
    text: str, observed: dict[str, Name], inputs: Sequence[str], time: str | None = None
) -> System:
    """A system whose columns are known. It takes `inputs` in their order, used or not."""
    column_of = {name: column for column, name in observed.items()}

    def column_of_stated(target: Name) -> str:
        return column_of.get(centre_name(target), target.name + "'" * target.primes)

    system = _Resolver(text, [*observed, *inputs], time).system(column_of.get, column_of_stated)
    return replace(system, inputs=tuple(inputs))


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
        clocks = dict.fromkeys(["t", time or "t"])
        self.time_names = tuple(name for name in clocks if name not in (*self.equations, *columns))
        taken = (*self.equations, *columns, *self.time_names)
        self.stated = Distributions(text, self.statements, self.definitions, columns, taken)
        self.definitions = self.stated.definitions
        self.values = [each.value for each in without_priors(self.statements, self.stated.priors)]
        self.used = names(*self.values)

    def _fail(self, name: Name, message: str) -> NullclineError:
        return mistake(self.text, name.at, message)

    def system(self, column_of_state: ColumnOf, column_of_stated: ColumnOf) -> System:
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
        stated = self.stated.by_column(inputs, parameters, column_of_stated)
        observed = self._observed(inputs, column_of_state, stated)
        read = [name for column, name in observed if column not in stated]
        read += names(*(each.value for each in stated.values()))
        driven = driven_definitions(self.text, self.definitions, read, self.starts) if noise else ()
        increases = tuple(tree.calls(tree.INCREASE, *self.values))
        if driven:
            self.stated.refuse_with_driving_noise(increases)
        starts = self.starts + self._starts_of_totals(increases, observed)
        rates = [each.target for each in self.equations.values() if each.target.primes]
        dynamics = [*rates, *(start.value for start in self.starts)]
        descriptors, noise_parameters = self.stated.scatter_only(
            inputs, parameters, dynamics, observed
        )
        holding = holding_increase(self.text, self.definitions, rates, self.starts)
        holding |= self.stated.centres_with(holding)
        return System(
            text=self.text,
            observed=observed,
            driven=driven,
            inputs=(*(name for name in inputs if name not in descriptors), *descriptors),
            time_names=self.time_names,
            statements=self.statements,
            state_names=self.state_names,
            definitions={**constants, **self.definitions},
            starts=starts,
            parameters=parameters,
            bounds=bounds,
            guesses=self._guesses(parameters, bounds),
            nets=tuple(tree.calls(tree.NET, *self.values)),
            increases=increases,
            differenced=tuple(column for column, name in observed if name.label in holding),
            measurements={
                column: self.stated.measurement(each, noise_parameters)
                for column, each in stated.items()
            },
            priors=self.stated.prior_values(),
            descriptors=descriptors,
            noise_parameters=noise_parameters,
        )

    def _starts_of_totals(
        self, increases: Sequence[Apply], observed: Observed
    ) -> tuple[Start, ...]:
        """A state of which only the increase is used could start anywhere, so it starts at zero."""
        totals = [call.arguments[0] for call in increases]
        known = [start.target for start in self.starts] + [name for _, name in observed]
        return tuple(
            Start(state, None, tree.Number(0.0))
            for state in self.state_names
            if state in totals
            and state not in known
            and totals.count(state) == self.used.count(state)
        )

    def _check_unknown(self, name: Name) -> None:
        if name.primes:
            hint = suggest(name.label, self.states) or f" The states are {listed(self.states)}."
            raise self._fail(name, f"{name.label} is not a state or the rate of one.{hint}")
        if name.name in (*tree.FUNCTIONS, tree.NET) and name.name not in self.columns:
            raise self._fail(name, f"{name.name} is a function; its argument goes in brackets.")

    def _observed(
        self, inputs: Sequence[str], column_of: ColumnOf, stated: dict[str, tree.Distributed]
    ) -> Observed:
        observed: dict[str, Name] = {}
        mentioned = {name.label for name in self.used}
        taken = (*self.equations, *inputs, *stated)
        spare = [column for column in self.columns if column not in taken]
        for name, equation in self.equations.items():
            if equation.target.primes:
                continue
            moves = self._states_in(equation.value)
            if name in self.columns and (moves or equation.target.label not in mentioned):
                observed[name] = equation.target
            elif equation.target.label not in mentioned and moves and nearest(name, spare):
                message = f"{name!r} is not a column, and nothing uses it.{suggest(name, spare)}"
                raise self._fail(equation.target, message)
        observed |= {column: centre_name(each.target) for column, each in stated.items()}
        for state in self.state_names:
            column = column_of(state)
            if column is not None and column not in (*observed, *inputs):
                observed[column] = state
        if not observed:
            raise self._nothing_measured(spare)
        ordered = dict.fromkeys([*self.columns, *stated])
        return tuple((column, observed[column]) for column in ordered if column in observed)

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
        for bound in [*self.stated.implied_bounds(parameters), *only(tree.Bound, self.statements)]:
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
