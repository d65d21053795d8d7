"""Flags that several commands take, and those that configure a model or a method."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nullcline.arguments import check_choice
from nullcline.choices import METHODS, MODELS
from nullcline.errors import NullclineError, listed

Files = Annotated[
    list[Path],
    Argument(help="Tables of measurements; each is a run or several. - is standard input."),
]
ModelFile = Annotated[Path, Argument(help="A file written by `fit -o`.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
TableOutput = Annotated[
    Path | None, Option("--output", "-o", help="Write the table here, not to standard output.")
]
Decimal = Annotated[
    str | None, Option(help="The decimal mark, . or , where a file leaves it open.")
]
Sheet = Annotated[str | None, Option(help="The sheet, where a workbook has several tables.")]
Time = Annotated[str | None, Option(help="The time column, if its name is not a usual one.")]
Run = Annotated[str | None, Option(help="The column that tells runs apart.")]
Step = Annotated[float | None, Option(help="The time between rows, if there is no time column.")]
Direction = Annotated[
    str | None, Option(help="forward, or backward if larger times are earlier, as ages are.")
]
Dates = Annotated[
    str | None, Option(help="dmy, mdy, ymd, ym or numbers, where a file leaves it open.")
]
Clock = Annotated[str | None, Option(help="h:m or m:s, for times such as 14:40.")]
Timezone = Annotated[
    str | None, Option(help="The zone of local times, as Europe/Rome. UTC takes them as written.")
]


def configured_model(name: str, flags: dict[str, Any]) -> Any:
    """A network's flags imply `neural`, unless another model is named."""
    given = _given(flags)
    if not given:
        return name
    return _configured(MODELS, "neural" if name == "auto" else name, given, "-m")


def configured_method(name: str | None, flags: dict[str, Any]) -> Any:
    if name is not None:
        check_choice("method", name, tuple(METHODS))
    given = _given(flags)
    return _configured(METHODS, name or "", given, "--method") if given else name


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def _configured(kinds: dict[str, Any], name: str, given: dict[str, Any], chooser: str) -> Any:
    for flag in given:
        takers = [key for key, kind in kinds.items() if flag in {f.name for f in fields(kind)}]
        if name not in takers:
            raise NullclineError(
                f"--{flag.replace('_', '-')} is for {listed(takers)}. Choose one with {chooser}, "
                "or drop it."
            )
    return kinds[name](**given)
