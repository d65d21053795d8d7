"""What is to be fitted, once it has been checked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from nullcline.data.dataset import Data
from nullcline.data.table import Table
from nullcline.spec.options import Names, Options

if TYPE_CHECKING:
    from nullcline.pipeline.family import Family


@dataclass(frozen=True)
class Request:
    """A family, with all that was left to the data decided; and the data."""

    family: Family
    options: Options
    tables: list[Table]
    data: Data
    # How the data were read, in sentences.
    reading: tuple[str, ...]
    # The user's name for each run.
    run_names: tuple[str, ...] = ()


def named_columns(table: Table, names: Names, purpose: str) -> list[str]:
    """One string may list several columns with commas, unless it is itself a column's name."""
    if isinstance(names, str):
        names = [names] if table.match(names) else [name.strip() for name in names.split(",")]
    return [table.find(str(name), purpose) for name in ([] if names is None else names)]
