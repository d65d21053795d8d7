"""A fit for each group, gathered into one table."""

import math
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from nullcline.api.fitted import fit_prepared
from nullcline.api.preparing import Group, Groups
from nullcline.errors import NullclineError, warn
from nullcline.files import make_folder, write_whole
from nullcline.output import storage
from nullcline.output.text import csv_text
from nullcline.pipeline.record import Record
from nullcline.progress import Progress, part_of_progress, reporting, silent
from nullcline.spec.request import Request
from nullcline.time_limit import limited, out_of_time, seconds_left
from nullcline.workers import as_finished, tasks_at_once

TABLE = "fits.csv"
FAILED, UNFINISHED = "failed", "unfinished"
# Writing the whole table after each of thousands of quick fits would take longer than they do.
_SECONDS_BETWEEN_TABLES = 2.0
# The groups share a time limit evenly. But some whole fits are worth more than many that have
# hardly begun, so each may take this long.
_LEAST_SECONDS = 2.0


class _Turn(NamedTuple):
    """A group's place among those that are to be fitted, so many at once."""

    place: int
    groups: int
    at_once: int


class GroupFits:
    """The fits of all groups. A folder keeps each as it finishes, and a second run reuses it."""

    def __init__(self, groups: Groups, command: str, folder: str | os.PathLike[str] | None) -> None:
        self._groups, self._command = groups, command
        self._folder = None if folder is None else make_folder(Path(folder))
        self._rows: list[dict[str, Any]] = [{"verdict": UNFINISHED} for _ in groups.members]

    def run(self, progress: Progress = silent) -> None:
        """Fit each group that the folder does not hold. A failure becomes the group's row."""
        requests = {}
        for index, group in enumerate(self._groups.members):
            if group.refusal:
                self._rows[index] = _failed(group.refusal)
            elif kept := self._kept(group):
                self._rows[index] = self._row(group, kept)
            elif group.request:
                requests[index] = group.request
        count, at_once = len(requests), tasks_at_once()
        tasks = {
            index: partial(_record, request, self._command, _Turn(place, count, at_once))
            for place, (index, request) in enumerate(requests.items())
        }
        with reporting(progress) as progress:
            self._gather(tasks, progress)

    def _gather(self, tasks: Mapping[int, Callable[[], Record | None]], progress: Progress) -> None:
        written = -_SECONDS_BETWEEN_TABLES
        try:
            for done, (index, result) in enumerate(as_finished(tasks)):
                progress(f"Fitting {len(tasks)} groups", done / len(tasks))
                self._take(index, result)
                if time.monotonic() > written + _SECONDS_BETWEEN_TABLES:
                    # A spreadsheet that has the table open locks it, on Windows.
                    with suppress(NullclineError):
                        self._write_table()
                    written = time.monotonic()
        finally:
            try:
                self._write_table()
            except NullclineError as refusal:
                warn(
                    f"{refusal} It is out of date, but the models are saved. Close any program "
                    "that has it open, and run this again to write it from them."
                )

    def table(self) -> pd.DataFrame:
        """A row for each group. A name that is taken gains a trailing _."""
        found = pd.DataFrame(self._rows)
        last = [name for name in ("findings", "reason", "equations", "file") if name in found]
        found = found[[*found.columns.drop(last), *last]]
        column = self._groups.column
        found = found.rename(columns={column: column + "_"})
        found.insert(0, column, [group.label for group in self._groups.members])
        return found

    def _take(self, index: int, result: Callable[[], Record | None]) -> None:
        group = self._groups.members[index]
        try:
            record = result()
        except Exception as failure:
            # Whatever went wrong in one group, the others are still wanted.
            self._rows[index] = _failed(failure)
            return
        if record is None:
            self._rows[index]["reason"] = "The time limit was reached before its turn came."
            return
        self._rows[index] = self._row(group, record)
        if self._folder:
            storage.save(record, self._folder / _file_name(group))

    def _kept(self, group: Group) -> Record | None:
        if not self._folder or not (path := self._folder / _file_name(group)).exists():
            return None
        try:
            record = storage.load(path)
        except NullclineError:
            return None
        return None if any(each.code == "time-limit" for each in record.findings) else record

    def _row(self, group: Group, record: Record) -> dict[str, Any]:
        row: dict[str, Any] = {
            "verdict": record.verdict,
            "error": record.validation.relative(),
            "findings": " ".join(dict.fromkeys(each.code for each in record.findings)),
            "reason": record.reason,
            "equations": record.model.text().replace("\n", "; "),
            **({"file": _file_name(group)} if self._folder else {}),
        }
        for each in record.parameters + record.derived:
            name = each.name
            while name == "file" or not row.keys().isdisjoint(
                [name, f"{name}_low", f"{name}_high"]
            ):
                name += "_"
            row |= {name: each.value, f"{name}_low": each.low, f"{name}_high": each.high}
        noises = zip(record.roles.outputs, record.noise, strict=True)
        return row | {f"noise: {name}": value for name, value in noises}

    def _write_table(self) -> None:
        if self._folder:
            write_whole(self._folder / TABLE, csv_text(self.table()).encode())


def _failed(failure: Exception) -> dict[str, Any]:
    kind = "" if isinstance(failure, NullclineError) else f"{type(failure).__name__}: "
    return {"verdict": FAILED, "reason": f"{kind}{failure}"}


def _record(request: Request, command: str, turn: _Turn) -> Record | None:
    """None if no time is left to begin. The first group is always fitted."""
    place, count, at_once = turn
    if place and out_of_time():
        return None
    progress = part_of_progress(f"Group {place + 1} of {count}", place / count, 1 / count)
    share = seconds_left() / math.ceil((count - place) / at_once)
    with limited(max(share, _LEAST_SECONDS)):
        return fit_prepared(request, command, progress).record


def _file_name(group: Group) -> str:
    # The digest tells groups apart, so the label is cut to what any file system takes.
    return f"{re.sub('[^A-Za-z0-9]+', '_', str(group.label))[:40]}-{group.digest}.ncl"
