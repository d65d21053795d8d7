"""A parameter that is `by` a column, as one parameter for each of that column's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from nullcline.errors import NullclineError
from nullcline.language.groups import label_number
from nullcline.language.system import System
from nullcline.language.tree import IF, Expression, Name, Number, apply, names, total

# By column, as the equations write it.
Levels = Mapping[str, Sequence[str]]


def own_name(parameter: str, label: str) -> str:
    """That of the parameter's value for one label."""
    return f"{parameter}[{label}]"


def with_levels(system: System, levels: Levels) -> System:
    """The system with values for these labels. Bounds, guesses and priors hold for each."""
    system = system.shared or system
    columns = {each.target.name: each.column.name for each in system.grouped}
    own = {n: [own_name(n, label) for label in levels[column]] for n, column in columns.items()}

    # A line such as `k[3]` = 0.5 fixes one.
    labels = (Name(name).label for each in own.values() for name in each)
    stated = {label: system.definitions[label] for label in labels if label in system.definitions}
    for label, value in stated.items():
        if names(value):
            raise NullclineError(f"The line for {label} must give it a number.")

    def each(shared: Sequence[str]) -> tuple[str, ...]:
        expanded = (new for name in shared for new in own.get(name, [name]))
        return tuple(new for new in expanded if Name(new).label not in stated)

    def copied(known: dict) -> dict:
        return {new: value for name, value in known.items() for new in each([name])}

    chosen = {Name(name).label: _chosen(columns[name], own[name]) for name in own}
    return replace(
        system,
        levels=tuple((column, tuple(levels[column])) for column in dict.fromkeys(columns.values())),
        definitions=stated | chosen | system.definitions,
        parameters=each(system.parameters),
        noise_parameters=each(system.noise_parameters),
        bounds=copied(system.bounds),
        guesses=copied(system.guesses),
        priors=copied(system.priors),
        shared=system,
        shared_places=tuple(at for at, name in enumerate(system.parameters) for _ in each([name])),
    )


def _chosen(column: str, own: list[str]) -> Expression:
    """The value for the row's label; for any other number, the mean of them all."""
    values: list[Expression] = [*map(Name, own)]
    found: Expression = apply("/", total(values), Number(len(values)))
    for number, value in enumerate(values, 1):
        found = apply(IF, apply("==", Name(label_number(column)), Number(number)), value, found)
    return found
