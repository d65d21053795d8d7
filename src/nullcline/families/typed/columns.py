"""What typed equations make of the columns of doses and labels."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from nullcline.data.column_roles import Amount, Coded
from nullcline.data.dataset import Data
from nullcline.data.labels import label_order, label_text, numbered_labels
from nullcline.data.table import Table
from nullcline.errors import listed, suggest
from nullcline.language import tree
from nullcline.language.evaluation import evaluate
from nullcline.language.events import columns_used
from nullcline.language.groups import Drawn, Grouped
from nullcline.language.parser import mistake
from nullcline.language.system import System
from nullcline.language.tree import Expression, Name, Statement, only
from nullcline.shapes import Bool

# Products of sums multiply their terms. Beyond this many, any filled row may hold a dose.
_MOST_TERMS = 64


def grouping_columns(
    text: str, statements: Sequence[Statement], tables: list[Table]
) -> dict[str, str | None]:
    """For each name after `by`, the first table's column. `run` needs none."""
    found = {}
    drawn = [each.column for each in only(Drawn, statements)]
    for name in drawn + [each.column for each in only(Grouped, statements)]:
        found[name.name] = tables[0].match(name.name)
        for table in tables:
            if name.name != "run" and not table.match(name.name):
                hint = suggest(name.name, table.names) or f" Its columns are {listed(table.names)}."
                message = f"{name.name!r} is no column of {table.source}.{hint}"
                raise mistake(text, name.at, f"{message} For a value in each run, write by run.")
    return found


def compared_columns(statements: Sequence[Statement]) -> list[str]:
    """Those that are compared with a text."""
    used = tree.names(*(value for each in statements for value in each.values))
    return [name.comparison[0] for name in used if name.comparison]


def compared_labels(system: System, tables: list[Table]) -> Iterator[Coded]:
    """The input for each comparison with a text. A text that no row has is refused."""
    for name in system.categories:
        assert name.comparison is not None
        column, label = name.comparison[0], label_text(name.comparison[1])
        cells = [table.frame[table.find(column, "a comparison")] for table in tables]
        labels = sorted(
            {each for own in cells for each in numbered_labels(own)[1]}, key=label_order
        )
        if label not in labels:
            message = f"no row has {name.comparison[1]!r} in {column}, whose values are"
            hint = suggest(label, labels)
            raise mistake(system.text, name.at, f"{message} {listed(labels) or 'blank'}.{hint}")
        yield Coded(name.name, column, (label,), tuple(each for each in labels if each != label))


def dose_amounts(system: System) -> tuple[Amount, ...]:
    """How the rows that hold a dose can be told with no value of any parameter."""
    found = []
    for amount in [event.changes[0].amount for event in system.events if event.is_dose]:
        used = columns_used([amount], system.definitions, system.dose_columns)
        # The blanks of an input are filled from its neighbours.
        needed = tuple(name for name in used if name not in system.inputs) or used
        for labels in _factors(amount, system.definitions, {Name(name).label for name in needed}):
            found.append(Amount(tuple(n for n in needed if Name(n).label in labels), needed))
    return tuple(dict.fromkeys(found))


def idle_doses(system: System, data: Data) -> Bool[np.ndarray, " doses"]:
    """The doses for which every amount is zero, as for a CMT that no line names."""
    if data.dosing is None or system.nets:
        return np.zeros(0, dtype=bool)
    amounts = [event.changes[0].amount for event in system.events if event.is_dose]
    used = {label for each in amounts for label in system.uses(each)}
    columns = [Name(name).label for name in system.dose_columns]
    idle = np.ones(len(data.dosing.times), dtype=bool)
    # Any other name is far to either side of whatever it may be compared with.
    for other in (np.float64(1e-9), np.float64(1e9)):
        values = dict.fromkeys(used, other) | dict(zip(columns, data.dosing.values.T, strict=True))
        values |= {Name(name).label: data.dosing.times for name in system.time_names}
        with np.errstate(all="ignore"):
            for label in filter(used.__contains__, system.definitions):
                values[label] = evaluate(system.definitions[label], values)
            for amount in amounts:
                idle &= evaluate(amount, values) == 0
    return idle


def _factors(
    amount: Expression, definitions: dict[str, Expression], columns: set[str]
) -> list[frozenset[str]]:
    """For each term of the amount, the columns of which it is a multiple."""

    @cache
    def defined(label: str) -> list[frozenset[str]]:
        return terms(definitions[label])

    def terms(part: Expression) -> list[frozenset[str]]:
        if part.label in definitions:
            return defined(part.label)
        if part.constant == 0:
            return []
        if part.operation in ("/", "^", "neg", "abs", "sqrt"):
            return terms(part.arguments[0])
        if part.operation == "*":
            left, right = map(terms, part.arguments)
            found = [first | second for first in left for second in right]
        elif part.operation in (*tree.SUM, tree.IF, "min", "max"):
            found = [term for each in part.arguments[-2:] for term in terms(each)]
            # A cap, as in min(AMT, 500), is no dose by itself.
            found = [term for term in found if term or part.operation != "min"] or found
        else:
            return [frozenset(columns & {part.label} if not part.operation else ())]
        if len(found := list(dict.fromkeys(found))) > _MOST_TERMS:
            return [frozenset()]
        # A term that has more factors than another adds no row.
        return [term for term in found if not any(other < term for other in found)]

    return terms(amount) or [frozenset()]
