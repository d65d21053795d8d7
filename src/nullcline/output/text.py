"""Making values safe to print."""

import math
from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from nullcline.data.escaping import escaped

if TYPE_CHECKING:
    import pandas as pd


def finite(value: Any) -> Any:
    """JSON has no infinity and no NaN; they become null."""
    if isinstance(value, dict):
        return {key: finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def plain(label: Hashable) -> str | float:
    """A run's label as JSON can hold it: a finite number, or else text."""
    if isinstance(label, bool) or not (isinstance(label, Real) and math.isfinite(label)):
        return str(label)
    return int(label) if isinstance(label, Integral) else float(label)


def printable(text: str) -> str:
    """A column's name cannot send control codes to a terminal."""
    return "".join(
        letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in text
    )


def complex_numbers(values: Iterable[complex]) -> str:
    """A conjugate pair is written once."""
    shown = (each for each in values if each.imag >= 0)
    return ", ".join(f"{z.real:.4g} ± {z.imag:.4g}i" if z.imag else f"{z.real:.4g}" for z in shown)


def csv_text(frame: "pd.DataFrame") -> str:
    """A spreadsheet would run text that begins like a formula, so that gets an apostrophe."""
    safe = frame.apply(lambda cells: cells if cells.dtype.kind in "biufmM" else cells.map(escaped))
    return safe.rename(columns=escaped).to_csv(index=False, lineterminator="\n")


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  " + "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]
