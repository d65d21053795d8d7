"""A parameter that is `by` a column, as one parameter for each of that column's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

from nullcline.language.system import System
from nullcline.language.tree import IF, Expression, Name, Number, apply

# By column, as the equations write it.
Levels = Mapping[str, Sequence[str]]


def level_input(column: str) -> str:
    """The descriptor that numbers each row's label from 1. Zero takes the mean over the labels."""
    return f"by {column}"


def own_name(parameter: str, label: str) -> str:
    """That of the parameter's value for one label."""
    return f"{parameter}[{label}]"


def with_levels(system: System, levels: Levels) -> System:
    """Of a system in which those parameters are still shared. Bounds, guesses and priors hold for
    each of their values."""
    columns = {each.target.name: each.column.name for each in system.grouped}
    own = {n: [own_name(n, label) for label in levels[column]] for n, column in columns.items()}

    def each(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(new for name in names for new in own.get(name, [name]))

    def copied(known: dict) -> dict:
        return {new: value for name, value in known.items() for new in each([name])}

    chosen = {Name(name).label: _chosen(columns[name], own[name]) for name in own}
    numbers = tuple(map(level_input, dict.fromkeys(columns.values())))
    return replace(
        system,
        levels=tuple((column, tuple(levels[column])) for column in dict.fromkeys(columns.values())),
        definitions=chosen | system.definitions,
        parameters=each(system.parameters),
        noise_parameters=each(system.noise_parameters),
        bounds=copied(system.bounds),
        guesses=copied(system.guesses),
        priors=copied(system.priors),
        inputs=tuple(dict.fromkeys(system.inputs + numbers)),
        descriptors=tuple(dict.fromkeys(system.descriptors + numbers)),
    )


def _chosen(column: str, names: list[str]) -> Expression:
    values: list[Expression] = [*map(Name, names)]
    found: Expression = apply("/", reduce(partial(apply, "+"), values), Number(len(values)))
    for number, value in enumerate(values, 1):
        found = apply(IF, apply("==", Name(level_input(column)), Number(number)), value, found)
    return found
