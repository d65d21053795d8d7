"""What the commands show: messages, progress and tables."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nullcline.files import write_whole
from nullcline.output.text import csv_text, finite, printable

if TYPE_CHECKING:
    import pandas as pd


def tell(message: str) -> None:
    """To standard error, which leaves standard output for the result."""
    print(printable(message), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(finite(value), indent=2, default=str))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Shown on a terminal only."""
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
    if as_json:
        text = json.dumps(finite(frame.to_dict(orient="records")), default=str) + "\n"
    else:
        text = csv_text(frame)
    emit(text, output)


def emit(text: str, output: Path | None) -> None:
    if output:
        write_whole(output, text.encode())
    else:
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
