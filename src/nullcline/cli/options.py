"""Arguments and flags that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Files = Annotated[
    list[Path],
    Argument(help="Tables of measurements; each is a run or several. - is standard input."),
]
ModelFile = Annotated[Path, Argument(help="A file written by `fit -o`.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
TableOutput = Annotated[
    Path | None, Option("--output", "-o", help="Write the table here, not to standard output.")
]
