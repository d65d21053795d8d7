"""The commands. Each imports what it needs, so that help and bad input never wait for JAX."""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import nullcline
from nullcline.choices import METHODS, MODELS, SOLVERS
from nullcline.cli.options import (
    Dates,
    Decimal,
    Files,
    Json,
    ModelFile,
    TableOutput,
    configured_method,
    configured_model,
)
from nullcline.cli.terminal import emit_table, print_json, progress_bar, tell
from nullcline.errors import NullclineError
from nullcline.files import check_writable
from nullcline.report.text import printable

app = typer.Typer(
    help=nullcline.__doc__,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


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
    data: Annotated[
        list[Path] | None,
        Argument(help="Tables of measurements, each a run or several; or frames as .npy."),
    ] = None,
    model: Annotated[
        str, Option("--model", "-m", help=f"{', '.join(MODELS)}, equations, or a file of them.")
    ] = "auto",
    time: Annotated[
        str | None, Option(help="The time column, if its name is not a usual one.")
    ] = None,
    run: Annotated[str | None, Option(help="The column that tells runs apart.")] = None,
    states: Annotated[
        str | None, Option(help="The measured columns, as A,B. Default: all that are left.")
    ] = None,
    inputs: Annotated[str | None, Option(help="The columns that drive the system, as U,V.")] = None,
    space: Annotated[str | None, Option(help="For a field: its coordinates, as x or x,y.")] = None,
    step: Annotated[
        float | None, Option(help="The time between rows, if there is no time column.")
    ] = None,
    hidden: Annotated[
        int | None, Option(help="Hidden states for a learned model; auto decides by default.")
    ] = None,
    latents: Annotated[
        int | None, Option(help="For video: the positions and momenta together.")
    ] = None,
    hold: Annotated[str, Option(help="Inputs between rows: linear or step.")] = "linear",
    noise: Annotated[str, Option(help="additive, shared or log.")] = "additive",
    stochastic: Annotated[
        bool, Option("--stochastic", help="Learn a drift, and the noise that drives it.")
    ] = False,
    boxes: Annotated[int | None, Option(help="markov: the boxes along each state.")] = None,
    lag: Annotated[float | None, Option(help="markov: the time of one jump.")] = None,
    substeps: Annotated[int | None, Option(help="filter: the sub-steps between rows.")] = None,
    width: Annotated[int | None, Option(help="Units in each layer of a network.")] = None,
    depth: Annotated[int | None, Option(help="Hidden layers of a network.")] = None,
    activation: Annotated[str | None, Option(help="tanh, elu, relu or sigmoid.")] = None,
    positions: Annotated[str | None, Option(help="hamiltonian: the positions, as X,Y.")] = None,
    momenta: Annotated[str | None, Option(help="hamiltonian: their momenta, in order.")] = None,
    separable: Annotated[
        bool | None, Option("--separable", help="hamiltonian: H = T(p) + V(q).")
    ] = None,
    friction: Annotated[bool | None, Option("--friction", help="hamiltonian: add a drag.")] = None,
    equilibrium: Annotated[str | None, Option(help="stable: where it rests, as x=0,v=0.")] = None,
    method: Annotated[str | None, Option(help=f"{', '.join(METHODS)}.")] = None,
    steps: Annotated[int | None, Option(help="Steps of Adam; for a field, the most steps.")] = None,
    rate: Annotated[float | None, Option(help="Adam's highest learning rate.")] = None,
    solver: Annotated[str | None, Option(help=f"For Adam: {', '.join(SOLVERS)}.")] = None,
    adjoint: Annotated[
        bool | None, Option("--adjoint", help="Gradients by the continuous adjoint.")
    ] = None,
    horizon: Annotated[
        int | None, Option(help="multi-step: the most steps predicted at once.")
    ] = None,
    final_steps: Annotated[
        int | None, Option(help="conjugate: steps for the last network.")
    ] = None,
    conditioning: Annotated[
        bool | None, Option(help="conjugate: keep the transforms from flattening.")
    ] = None,
    shooting: Annotated[
        bool | None, Option(help="conjugate: fit the second stage by the engine.")
    ] = None,
    points: Annotated[int | None, Option(help="For a field: the collocation points.")] = None,
    q: Annotated[int | None, Option(help="discrete: the stages of each step.")] = None,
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
    from nullcline.cli.values import assignments
    from nullcline.requests import prepare_any
    from nullcline.requests.options import Options

    from_file = model not in MODELS and os.path.isfile(model)
    if output:
        check_writable(output, [*(data or []), *[Path(model)] * from_file])
    layers = {"width": width, "depth": depth}
    options = Options(
        time=time,
        run=run,
        states=states,
        inputs=inputs,
        space=space,
        step=step,
        hidden=hidden,
        latents=latents,
        hold=hold,
        noise=noise,
        stochastic=stochastic,
        method=configured_method(
            method or ("continuous" if space else None if substeps is None else "filter"),
            {
                **(layers if space else {}),
                "points": points,
                "q": q,
                "substeps": substeps,
                "steps": steps,
                "rate": rate,
                "solver": solver,
                "adjoint": adjoint,
                "horizon": horizon,
                "final_steps": final_steps,
                "conditioning": conditioning,
                "shooting": shooting,
            },
        ),
        intervals=intervals,
        seed=seed,
        decimal=decimal,
        dates=dates,
    )
    choice = configured_model(
        model,
        {
            **({} if space else layers),
            "activation": activation,
            "positions": positions,
            "momenta": momenta,
            "boxes": boxes,
            "lag": lag,
            "separable": separable,
            "friction": friction,
            "equilibrium": equilibrium and assignments("--equilibrium", equilibrium),
        },
    )
    request = prepare_any(data or None, Path(model) if from_file else choice, options)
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
    """Fill in a table's blank cells by simulation; or a video's blank frames."""
    from nullcline.data.frames import is_video, save_frames

    if output:
        check_writable(output, [model, *data])
    if not is_video(data):
        filled = nullcline.load(model).predict(data, bands, decimal=decimal, dates=dates)
        emit_table(filled, output, as_json)
    elif output and len(data) == 1:
        save_frames(nullcline.load(model).predict(data, bands), output)
    else:
        raise NullclineError("Frames go from one .npy file to another. Name that one with -o.")


@app.command()
def simulate(
    model: ModelFile,
    times: Annotated[str, Option(help="FIRST:LAST:STEP, or a list such as 0,1,5.")],
    start: Annotated[str, Option(help="The state at the first time, as v=1,w=0.")] = "",
    inputs: Annotated[
        str | None, Option(help="Constant inputs, as u=1, or a table of them over time.")
    ] = None,
    solver: Annotated[str | None, Option(help=f"{', '.join(SOLVERS)}.")] = None,
    step: Annotated[float | None, Option(help="The longest step of euler or rk4.")] = None,
    paths: Annotated[int | None, Option(help="For a random model: how many paths.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same paths.")] = 0,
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
    emit_table(
        nullcline.load(model).simulate(
            *arguments, given, paths, seed=seed, solver=solver, step=step
        ),
        output,
        as_json,
    )


@app.command()
def density(
    model: ModelFile,
    start: Annotated[
        str | None, Option(help="A state, as x=1; or a table of a population.")
    ] = None,
    time: Annotated[float | None, Option(help="How long after the start.")] = None,
    inputs: Annotated[str, Option(help="Constant inputs, as u=1.")] = "",
    states: Annotated[str | None, Option(help="One or two states, as A,B.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same density.")] = 0,
    output: TableOutput = None,
    as_json: Json = False,
) -> None:
    """Give a random model's density at a time; with no start, the stationary one."""
    from nullcline.cli.values import assignments

    if (start is None) != (time is None):
        raise NullclineError("Give both --start and --time, or neither for the stationary density.")
    if output:
        check_writable(output, [model, Path(start or "")])
    held, sides = assignments("--inputs", inputs), states.split(",") if states else None
    if start is None or time is None:
        found = nullcline.load(model).stationary_density(held, states=sides, seed=seed)
    else:
        first = start if os.path.isfile(start) else assignments("--start", start)
        found = nullcline.load(model).density(first, time, held, states=sides, seed=seed)
    emit_table(found, output, as_json)


@app.command()
def generate(
    system: Annotated[
        str, Argument(help="fitzhugh-nagumo, lorenz or another name; equations; or a file of them.")
    ],
    runs: Annotated[int | None, Option(help="How many runs; 10 by default.")] = None,
    samples: Annotated[int | None, Option(help="Rows in each run; 21 by default.")] = None,
    pairs: Annotated[int | None, Option(help="This many runs of two rows.")] = None,
    step: Annotated[float | None, Option(help="The time between rows.")] = None,
    noise: Annotated[float, Option(help="The standard deviation added to each value.")] = 0.0,
    seed: Annotated[int, Option(help="The same seed gives the same table.")] = 0,
    parameters: Annotated[str, Option(help="Values to change, as b=2,I=5.")] = "",
    box: Annotated[str, Option(help="Ranges of the starts, as v=-2:2,w=0:1.")] = "",
    start: Annotated[str, Option(help="Fixed starts, as v=1,w=0.")] = "",
    output: TableOutput = None,
    as_json: Json = False,
) -> None:
    """Simulate a table from a known system."""
    from nullcline.cli.values import assignments, ranges

    from_file = os.path.isfile(system)
    if output:
        check_writable(output, [Path(system)] * from_file)
    values, first = assignments("--parameters", parameters), assignments("--start", start)
    sides = ranges("--box", box)
    table = nullcline.generate(
        Path(system) if from_file else system,
        runs=runs,
        samples=samples,
        pairs=pairs,
        step=step,
        noise=noise,
        seed=seed,
        parameters=values,
        box=sides,
        start=first,
    )
    emit_table(table, output, as_json)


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
