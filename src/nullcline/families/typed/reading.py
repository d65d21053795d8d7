"""Matching typed equations with the columns of a table."""

from dataclasses import replace

from nullcline.data.dataset import Data, Roles
from nullcline.data.table import Table
from nullcline.errors import NullclineError
from nullcline.language.parser import parse
from nullcline.language.system import System, resolve
from nullcline.language.tree import Equation, Name
from nullcline.spec.options import Options
from nullcline.spec.series import check_rows, given_roles, steps_in_time

# Every row has a node, and every node a dense block for each pair of states.
MOST_ROWS, MOST_STATES = 1_000_000, 200


def system_and_roles(text: str, tables: list[Table], options: Options) -> tuple[System, Roles]:
    """The equations, and the columns that they measure and take as inputs."""
    if options.hidden:
        raise NullclineError(
            "hidden is for learned models. In typed equations, any state without a column is "
            "hidden."
        )
    table = tables[0]
    defined = [each.target.name for each in parse(text) if isinstance(each, Equation)]
    roles = given_roles(tables, options, taken=defined)
    reserved = (roles.time, roles.run, None if "t" in defined else "t")
    columns = [name for name in table.names if name not in reserved]
    measurable = roles.outputs or columns

    def column_of_state(name: Name) -> str | None:
        state = name.name + "'" * name.primes
        column = table.match(state)
        # A loose match must not take the column of another state.
        own = column in measurable and (column == state or column not in defined)
        return column if own else None

    system = resolve(text, columns, column_of_state, roles.time)
    for option, given, found in (
        ("states", roles.outputs, system.outputs),
        ("inputs", roles.inputs, system.inputs),
    ):
        if unused := [name for name in given if name not in found]:
            raise NullclineError(
                f"{option} names {unused[0]!r}, but the equations do not use it as one."
            )
    return system, replace(roles, outputs=system.outputs, inputs=system.inputs)


def check_data(system: System, data: Data, source: str) -> None:
    """Refuse too large a problem, or one with no more measurements than unknowns."""
    check_rows(data, source, MOST_ROWS)
    if len(system.states) > MOST_STATES:
        raise NullclineError(
            f"The equations have {len(system.states)} states; the limit is {MOST_STATES}."
        )
    unknowns = len(system.parameters) + len(data.runs) * (len(system.states) - len(system.starts))
    if data.seen.sum() <= unknowns or not (steps_in_time(data) or system.starts):
        raise NullclineError(
            f"Too few rows: {source} has {data.seen.sum()} measured values, for {unknowns} "
            "unknown parameters and starts. Add measurements at more times, or state some of the "
            "unknowns."
        )
