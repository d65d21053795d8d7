"""What the commands show: messages, progress and tables."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nullcline.files import descriptor, write_whole
from nullcline.output.text import csv_text, finite, printable

if TYPE_CHECKING:
    import pandas as pd


def tell(message: str) -> None:
    """Print to standard error, which leaves standard output for the result."""
    print(printable(message), file=sys.stderr, flush=True)


def printing_beside(*outputs: Path | None) -> AbstractContextManager[object]:
    """A block that prints to standard error if one of these files is standard output."""
    taken = any(descriptor(path) == 1 for path in outputs if path)
    return redirect_stdout(sys.stderr) if taken else nullcontext()


def print_json(value: Any) -> None:
    """Print strict JSON, with null for a number that is not finite."""
    print(json.dumps(finite(value), indent=2, default=str))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """A function that shows a stage and the share done, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=1.0)
        yield lambda stage, share: bar.update(task, description=printable(stage), completed=share)


def emit_table(frame: "pd.DataFrame", output: Path | None, as_json: bool) -> None:
    """Write a table as CSV or JSON, to the file or else to standard output."""
    if as_json:
        text = json.dumps(finite(frame.to_dict(orient="records")), default=str) + "\n"
    else:
        text = csv_text(frame)
    emit(text, output)


def emit(text: str, output: Path | None) -> None:
    """Write text to the file, or else to standard output."""
    if output:
        write_whole(output, text.encode())
    else:
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
