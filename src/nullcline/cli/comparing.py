"""The command that compares saved fits."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import nullcline
from nullcline.cli.flags import with_flags
from nullcline.cli.options import Json
from nullcline.cli.terminal import print_json, tell
from nullcline.errors import NullclineError
from nullcline.output.text import printable
from nullcline.spec.options import Reading

_FORMATS = {
    **dict.fromkeys(("log_likelihood", "aic", "bic", "penalty"), "{:.2f}".format),
    "parameters": "{:.4g}".format,
    "held_out_error": "{:.2%}".format,
}


@with_flags(Reading)
def compare(
    models: Annotated[list[Path], Argument(help="Files written by `fit -o`, of the same data.")],
    data: Annotated[
        list[Path] | None,
        Option(help="Their table, if they did not keep the same cells. Repeat it for each file."),
    ] = None,
    *,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Rank fits of the same data by AIC, with their held-out errors and verdicts."""
    from nullcline.api.comparing import compared
    from nullcline.data.cells import Conventions

    names = [path.stem for path in models]
    if len(set(names)) < len(names):
        names = list(map(str, models))
    if repeated := [name for name in names if names.count(name) > 1]:
        raise NullclineError(f"{repeated[0]} is given twice.")
    fits = {name: nullcline.load(path) for name, path in zip(names, models, strict=True)}
    table, remarks = compared(fits, data or None, Conventions(**reading))
    if as_json:
        print_json(table.to_dict(orient="index"))
    else:
        print(printable(table.rename_axis(None).to_string(formatters=_FORMATS, na_rep="-")))
    for remark in remarks.notes + remarks.cautions:
        tell(remark)
