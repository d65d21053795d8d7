"""The commands. Each imports what it needs, so that help and bad input never wait for JAX."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import nullcline
from nullcline.choices import BY_NAME
from nullcline.cli.terminal import emit_table, print_json, progress_bar, tell
from nullcline.files import check_writable
from nullcline.report.text import printable

app = typer.Typer(
    help=nullcline.__doc__,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Files = Annotated[
    list[Path], Argument(help="Tables of measurements; each file is a run, or holds several.")
]
ModelFile = Annotated[Path, Argument(help="A file written by `fit -o`.")]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
TableOutput = Annotated[
    Path | None, Option("--output", "-o", help="Write the table here, not to standard output.")
]
Decimal = Annotated[
    str | None, Option(help="The decimal mark, . or , where a file leaves it open.")
]
Dates = Annotated[str | None, Option(help="dmy or mdy, where a file leaves it open.")]


def _version(asked: bool) -> None:
    if asked:
        print(nullcline.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def fit(
    data: Files,
    model: Annotated[
        str, Option("--model", "-m", help=f"{', '.join(BY_NAME)}, equations, or a file of them.")
    ] = "auto",
    time: Annotated[
        str | None, Option(help="The time column, if its name is not a usual one.")
    ] = None,
    run: Annotated[str | None, Option(help="The column that tells runs apart.")] = None,
    states: Annotated[
        str | None, Option(help="The measured columns, as A,B. Default: all that are left.")
    ] = None,
    inputs: Annotated[str | None, Option(help="The columns that drive the system, as U,V.")] = None,
    step: Annotated[
        float | None, Option(help="The time between rows, if there is no time column.")
    ] = None,
    hidden: Annotated[
        int | None, Option(help="Hidden states for a learned model; auto decides by default.")
    ] = None,
    hold: Annotated[str, Option(help="Inputs between rows: linear or step.")] = "linear",
    noise: Annotated[str, Option(help="additive, shared or log.")] = "additive",
    method: Annotated[str, Option(help="How the model is fitted.")] = "gauss-newton",
    intervals: Annotated[
        str, Option(help="curvature, or profile for typed equations.")
    ] = "curvature",
    seed: Annotated[int, Option(help="The same seed gives the same model.")] = 0,
    decimal: Decimal = None,
    dates: Dates = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Save the model here.")] = None,
    as_json: Json = False,
) -> None:
    """Learn or fit a differential equation, and judge it."""
    from nullcline.request import Options, prepare

    from_file = model not in BY_NAME and os.path.isfile(model)
    if output:
        check_writable(output, [*data, *[Path(model)] * from_file])
    options = Options(
        time=time,
        run=run,
        states=states,
        inputs=inputs,
        step=step,
        hidden=hidden,
        hold=hold,
        noise=noise,
        method=method,
        intervals=intervals,
        seed=seed,
        decimal=decimal,
        dates=dates,
    )
    request = prepare(data, Path(model) if from_file else model, options)
    tell("\n".join(request.reading))
    with progress_bar() as progress:
        from nullcline.api import fit_prepared

        result = fit_prepared(request, progress)
    try:
        if output:
            result.save(output)
    finally:
        # The result is shown even if saving it fails.
        print_json(result.to_dict()) if as_json else print(result.summary())
    if output:
        tell(f"Saved {output}.")
    raise typer.Exit(3 if result.verdict == "poor" else 0)


@app.command()
def predict(
    model: ModelFile,
    data: Files,
    bands: Annotated[bool, Option("--bands", help="Add 95% bands for a new measurement.")] = False,
    decimal: Decimal = None,
    dates: Dates = None,
    output: TableOutput = None,
    as_json: Json = False,
) -> None:
    """Fill in a table's blank cells by simulation."""
    if output:
        check_writable(output, [model, *data])
    emit_table(
        nullcline.load(model).predict(data, bands, decimal=decimal, dates=dates), output, as_json
    )


@app.command()
def simulate(
    model: ModelFile,
    times: Annotated[str, Option(help="FIRST:LAST:STEP, or a list such as 0,1,5.")],
    start: Annotated[str, Option(help="The state at the first time, as v=1,w=0.")] = "",
    inputs: Annotated[
        str | None, Option(help="Constant inputs, as u=1, or a table of them over time.")
    ] = None,
    output: TableOutput = None,
    as_json: Json = False,
) -> None:
    """Run a model from a given state."""
    from nullcline.cli.values import assignments, time_points

    constant = inputs is not None and "=" in inputs and not os.path.isfile(inputs)
    if output:
        check_writable(output, [model, *[Path(inputs or "")] * (not constant)])
    arguments = assignments("--start", start), time_points(times)
    given = assignments("--inputs", inputs) if inputs and constant else inputs
    emit_table(nullcline.load(model).simulate(*arguments, given), output, as_json)


@app.command()
def score(
    model: ModelFile,
    data: Files,
    decimal: Decimal = None,
    dates: Dates = None,
    as_json: Json = False,
) -> None:
    """Give a model's free-run error, beside two baselines."""
    errors = nullcline.load(model).score(data, decimal=decimal, dates=dates)
    if as_json:
        print_json(errors.to_dict(orient="index"))
    else:
        print(printable(errors.rename_axis(None).to_string(float_format="{:.4g}".format)))
