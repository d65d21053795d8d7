"""What a set of statements means, given the columns of a table."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from nullcline.errors import NullclineError, listed, nearest, suggest
from nullcline.language import events, groups, tree
from nullcline.language.driving_noise import DW, driven_definitions
from nullcline.language.evaluation import labels_used
from nullcline.language.events import Event, check_event, columns_used
from nullcline.language.ode_parser import parse
from nullcline.language.parser import NEEDS_SPACE, mistake
from nullcline.language.reactions import as_rates
from nullcline.language.stated import (
    Distributions,
    Measurement,
    Observed,
    Prior,
    centre_name,
    holding_increase,
    without_priors,
)
from nullcline.language.switches import Switches, side_name
from nullcline.language.tree import Apply, Equation, Expression, Name, Start, Statement, names, only

Bounds = dict[str, tuple[float, float]]
# The column that measures a state, if any does.
ColumnOf = Callable[[Name], str | None]
UNBOUNDED = (-math.inf, math.inf)
# Tracing takes a second or two for so many, and grows with the cube of their number.
_MOST_SLIDING = 16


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
    events: tuple[Event, ...] = field(hash=False)
    # The columns that doses at the table's rows use. One that nothing else uses is no input.
    dose_columns: tuple[str, ...] = field(compare=False)
    # The parameters that are drawn from a population; and those that differ freely.
    drawn: tuple[groups.Drawn, ...] = field(compare=False)
    grouped: tuple[groups.Grouped, ...] = field(compare=False)
    # The labels of each column by which those differ. With none, they are still shared.
    levels: tuple[tuple[str, tuple[str, ...]], ...] = ()
    # With levels: the system without them, and the place there of each parameter.
    shared: "System | None" = field(default=None, compare=False)
    shared_places: tuple[int, ...] = field(default=(), compare=False)

    @property
    def outputs(self) -> tuple[str, ...]:
        """The measured columns."""
        return tuple(column for column, _ in self.observed)

    @property
    def driving_inputs(self) -> tuple[str, ...]:
        """The inputs that a simulation needs."""
        return tuple(name for name in self.inputs if name not in self.descriptors)

    @property
    def model_statements(self) -> list[Statement]:
        """Those that still hold once the parameters have values: no bound, guess or prior."""
        return without_priors(self.statements, self.priors)

    @property
    def categories(self) -> tuple[Name, ...]:
        """Each comparison of a column with a text, which is an input or a column of a dose."""
        return _categories(self.statements)

    @cached_property
    def switches(self) -> Switches:
        """Where the rates may jump, or a `when` may happen. Driving noise would blur that."""
        conditions = [each.condition for each in self.events if each.condition is not None]
        moving = [*self.states, *(Name(n).label for n in (*self.time_names, *self.driving_inputs))]
        return Switches.of(
            self.definitions, self.rate_names, conditions, [] if self.driven else moving
        )

    @property
    def sliding_levels(self) -> list[int]:
        """Those along which a solver lets the state slide. Along any other, events never end."""
        return self.state_levels if len(self.state_levels) <= _MOST_SLIDING else []

    @cached_property
    def state_levels(self) -> list[int]:
        """The levels of the states, whose sides the rates depend on."""
        switches = self.switches
        in_rates = switches.uses(*self.rate_names)
        return [
            index
            for index, level in enumerate(switches.levels)
            if side_name(index).label in in_rates and switches.uses(level) & {*self.states}
        ]

    def needed_by(self, dose: Event) -> tuple[str, ...]:
        """The columns that a row must fill to give this dose."""
        needed = columns_used([dose.changes[0].amount], self.definitions, self.dose_columns)
        # A covariate that scales the dose is often written on one row alone.
        return tuple(name for name in needed if name not in self.inputs) or needed

    @cached_property
    def has_moving_events(self) -> bool:
        """Whether the time of an event depends on the state or on a parameter."""
        used = {label for each in self.events for part in each.timing for label in self.uses(part)}
        is_fitted = any(Name(name).label in used for name in self.parameters)
        return is_fitted or any(each.condition is not None for each in self.events)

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
    text: str,
    observed: dict[str, Name],
    inputs: Sequence[str],
    time: str | None = None,
    dose_columns: Sequence[str] = (),
) -> System:
    """A system whose columns are known. It takes `inputs` in their order, used or not."""
    column_of = {name: column for column, name in observed.items()}

    def column_of_stated(target: Name) -> str:
        return column_of.get(centre_name(target), target.name + "'" * target.primes)

    columns = list(dict.fromkeys([*observed, *inputs, *dose_columns]))
    system = _Resolver(text, columns, time).system(column_of.get, column_of_stated)
    return replace(system, inputs=tuple(inputs), dose_columns=tuple(dose_columns))


def _categories(statements: Iterable[Statement]) -> tuple[Name, ...]:
    used = names(*(value for each in statements for value in each.values))
    return tuple(dict.fromkeys(name for name in used if name.comparison))


class _Resolver:
    def __init__(self, text: str, columns: Collection[str], time: str | None) -> None:
        self.text, self.written = text, parse(text)
        self.statements = groups.as_definitions(text, as_rates(text, self.written))
        self.columns = columns = self._with_categories(columns)
        self.events = tuple(only(Event, self.statements))
        self.drawn = tuple(only(groups.Drawn, self.written))
        self.equations: dict[str, Equation] = {}
        for equation in only(Equation, self.statements):
            name = equation.target.name
            if name == "t" and name not in columns:
                raise self._fail(equation.target, "t is time; choose another name.")
            if name in self.equations:
                message = f"{name!r} already has an equation."
                if not (equation.target.primes and self.equations[name].target.primes):
                    message += f" A dose is {name} += AMT, and a start is {name}(0) = 1."
                raise self._fail(equation.target, message)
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
        kept = without_priors(self.statements, self.stated.priors)
        self.values = [value for each in kept for value in each.values]
        self.used = names(*self.values)

    def _fail(self, name: Name, message: str) -> NullclineError:
        return mistake(self.text, name.at, message)

    def _with_categories(self, columns: Collection[str]) -> list[str]:
        categories = _categories(self.written)
        for name in categories:
            assert name.comparison is not None
            if (column := name.comparison[0]) not in columns and name.name not in columns:
                hint = suggest(column, columns) or f" The columns are {listed(columns)}."
                raise self._fail(
                    name, f"a text is compared with {column!r}, which is no column.{hint}"
                )
        return list(dict.fromkeys([*columns, *(name.name for name in categories)]))

    def system(self, column_of_state: ColumnOf, column_of_stated: ColumnOf) -> System:
        known = {*self.states, *self.definitions, *(Name(name).label for name in self.time_names)}
        # dW is noise unless it is given another meaning.
        noise = {DW.label}.difference(known, self.columns)
        known |= noise | {each.draw.label for each in self.drawn}
        unknown = [name for name in self.used if name.label not in known]
        for name in unknown:
            self._check_unknown(name)
        free = list(dict.fromkeys(name.name for name in unknown))
        inputs = tuple(name for name in free if name in self.columns)
        constants = {"pi": tree.Number(math.pi)} if "pi" in free and "pi" not in inputs else {}
        parameters = tuple(name for name in free if name not in (*inputs, *constants))
        self._check_starts()
        self._check_equalities(inputs, parameters)
        self._check_steady(inputs)
        self._check_groups(parameters)
        clocks = [Name(name).label for name in self.time_names]
        for event in self.events:
            check_event(self.text, event, self.definitions, self.states, clocks, self.columns)
        bounds = self._bounds(parameters)
        stated = self.stated.by_column(inputs, parameters, column_of_stated)
        observed = self._observed(inputs, column_of_state, stated)
        read = [name for column, name in observed if column not in stated]
        read += names(*(each.value for each in stated.values()))
        driven = driven_definitions(self.text, self.definitions, read, self.starts) if noise else ()
        increases = _distinct_calls(tree.INCREASE, self.values)
        if driven:
            self._refuse_with_driving_noise()
            self.stated.refuse_with_driving_noise(increases)
        starts = self.starts + self._steady_rates() + self._starts_of_totals(increases, observed)
        rates = [each.target for each in self.equations.values() if each.target.primes]
        dynamics = [*rates, *(value for start in self.starts for value in start.values)]
        changes = [value for event in self.events for value in event.values]
        dose_columns, inputs = self._dose_columns(inputs, [*dynamics, *read])
        descriptors, noise_parameters = self.stated.scatter_only(
            inputs, parameters, dynamics + changes, observed
        )
        grouped = tuple(only(groups.Grouped, self.statements))
        descriptors += tuple(
            dict.fromkeys(groups.label_number(each.column.name) for each in grouped)
        )
        unobserved = [*(self.definitions[rate.label] for rate in rates), *changes]
        unobserved += [start.value for start in self.starts]
        holding = holding_increase(self.text, self.definitions, unobserved)
        holding |= self.stated.centres_with(holding)
        return System(
            text=self.text,
            observed=observed,
            driven=driven,
            inputs=(*(name for name in inputs if name not in descriptors), *descriptors),
            time_names=self.time_names,
            statements=self.written,
            state_names=self.state_names,
            definitions={**constants, **self.definitions},
            starts=starts,
            parameters=parameters,
            bounds=bounds,
            guesses=self._guesses(parameters, bounds),
            nets=_distinct_calls(tree.NET, self.values),
            increases=increases,
            differenced=tuple(column for column, name in observed if name.label in holding),
            measurements={
                column: self.stated.measurement(each, noise_parameters)
                for column, each in stated.items()
            },
            priors=self.stated.prior_values(),
            descriptors=descriptors,
            noise_parameters=noise_parameters,
            events=self.events,
            dose_columns=dose_columns,
            drawn=self.drawn,
            grouped=grouped,
        )

    def _dose_columns(
        self, columns: Sequence[str], others: Sequence[Expression]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The columns that doses use; and the inputs: all but those that doses alone use."""
        own = [value for each in self.events if each.is_dose for value in each.values]
        rest = [*others, *(v for each in self.events if not each.is_dose for v in each.values)]
        dosed, used = (columns_used(each, self.definitions, columns) for each in (own, rest))
        return dosed, tuple(name for name in columns if name in used or name not in dosed)

    def _check_equalities(self, inputs: Sequence[str], parameters: Sequence[str]) -> None:
        """In SEX == M, the text would become a parameter that no data determine."""
        for part in (each for sign in tree.EQUALITIES for each in tree.calls(sign, *self.values)):
            column, other = part.arguments
            if column.label in inputs and other.label in parameters:
                message = f'a text goes in double quotes, as in {column.label} == "{other.label}".'
                raise self._fail(names(other)[0], message)

    def _check_groups(self, parameters: tuple[str, ...]) -> None:
        grouped = [each.target for each in only(groups.Grouped, self.statements)]
        for at, name in enumerate(grouped):
            if self._parameter(name, parameters) and name in grouped[:at]:
                raise self._fail(name, f"{name.name!r} can differ by one column only.")
        mentioned = {name.label for name in self.used}
        for drawn in self.drawn:
            if drawn.target.label not in mentioned:
                hint = suggest(drawn.target.name, parameters)
                raise self._fail(drawn.target, f"nothing uses {drawn.target.name!r}.{hint}")
            if moving := {label for value in drawn.values for label in self._states_in(value)}:
                message = f"a population cannot depend on a state, such as {min(moving)}."
                raise self._fail(drawn.target, message)

    def _refuse_with_driving_noise(self) -> None:
        for event in self.events:
            message = "doses and events are for equations without dW."
            raise self._fail(event.changes[0].target, message)
        for start in (each for each in self.starts if each.resting is not None):
            raise self._fail(start.target, "a steady start is for equations without dW.")
        for each in self.drawn:
            raise self._fail(each.target, "a population is for equations without dW.")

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
            if moving := {label for value in start.values for label in self._states_in(value)}:
                message = "a start may use numbers, parameters and input columns, not the state"
                raise self._fail(start.target, f"{message} {min(moving)}.")

    def _check_steady(self, inputs: Sequence[str]) -> None:
        for name, _ in (pair for start in self.starts for pair in start.resting or ()):
            if name.label not in inputs:
                hint = suggest(name.name, inputs) or f" The inputs are {listed(inputs) or 'none'}."
                raise self._fail(name, f"{name.label!r} is not an input of the equations.{hint}")

    def _steady_rates(self) -> tuple[Start, ...]:
        """Where x is at rest, so is the state x' of a higher order, unless its start is stated."""
        stated = {start.target: start for start in self.starts}
        return tuple(
            replace(own, target=state)
            for state in self.state_names
            if state not in stated
            and (own := stated.get(Name(state.name)))
            and own.resting is not None
        )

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
        implied = [
            *self.stated.implied_bounds(parameters),
            *events.implied_bounds(self.events, parameters),
            *groups.implied_bounds(self.written, parameters),
        ]
        for bound in [*implied, *only(tree.Bound, self.statements)]:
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


def _distinct_calls(function: str, expressions: Sequence[Expression]) -> tuple[Apply, ...]:
    """The middle of a < b < c stands twice in its tree."""
    return tuple({call.at: call for call in tree.calls(function, *expressions)}.values())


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
