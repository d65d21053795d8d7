"""A request for each value of a column."""

import hashlib
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd

from nullcline.data.arranging import labelled_rows
from nullcline.data.frames import is_video
from nullcline.data.reading import load_tables
from nullcline.data.table import Table
from nullcline.errors import NullclineError
from nullcline.requests import AnyRequest, prepare_any
from nullcline.requests.options import ModelChoice, Options, model_or_text

MOST_GROUPS = 100_000


@dataclass(frozen=True)
class Group:
    label: Any
    request: AnyRequest | NullclineError
    # Of all that the fit depends on.
    digest: str


@dataclass(frozen=True)
class Groups:
    column: str
    members: list[Group]

    @property
    def reading(self) -> tuple[str, ...]:
        usable = next(each for each in self.members if not isinstance(each.request, Exception))
        assert not isinstance(usable.request, Exception)
        first = f"{len(self.members)} groups by {self.column}. For {usable.label}:"
        return first, *usable.request.reading


def prepare_groups(sources: Any, model: ModelChoice, options: Options, each: str) -> Groups:
    """A group that cannot be fitted keeps its refusal. If none can, the first is raised."""
    if sources is None or is_video(sources):
        raise NullclineError("each needs a table, with a column that tells the groups apart.")
    tables, parts = load_tables(sources, options.conventions), dict[Any, list[Table]]()
    for table in tables:
        rows = labelled_rows(table, table.find(str(each), "the groups"), "group")
        if len(rows) > MOST_GROUPS:
            raise NullclineError(
                f"{each!r} has {len(rows):,} values; the limit is {MOST_GROUPS:,}."
            )
        for label, own in rows.items():
            parts.setdefault(label, []).append(table.take(own))
    asked = repr((model_or_text(model), options, metadata.version("nullcline"))).encode()
    members = [
        Group(label, _prepared(own, model, options), _digest(asked, own))
        for label, own in parts.items()
    ]
    if not members:
        raise NullclineError(f"Column {each!r} is blank.")
    if isinstance(first := members[0].request, Exception) and all(
        isinstance(m.request, Exception) for m in members
    ):
        raise first
    return Groups(tables[0].find(str(each), "the groups"), members)


def _prepared(
    tables: list[Table], model: ModelChoice, options: Options
) -> AnyRequest | NullclineError:
    try:
        return prepare_any(tables, model, options)
    except NullclineError as refusal:
        return refusal


def _digest(asked: bytes, tables: list[Table]) -> str:
    digest = hashlib.sha256(asked)
    for table in tables:
        cells = np.asarray(pd.util.hash_pandas_object(table.frame, index=False))
        digest.update(repr(table.names).encode() + cells.tobytes())
    return digest.hexdigest()[:12]
