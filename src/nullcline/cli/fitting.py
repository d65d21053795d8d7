"""The command that fits."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from nullcline.arguments import SOLVERS
from nullcline.choices import METHODS, MODELS
from nullcline.cli.options import (
    Clock,
    Dates,
    Decimal,
    Direction,
    Json,
    Run,
    Sheet,
    Step,
    Time,
    Timezone,
    configured_method,
    configured_model,
)
from nullcline.cli.terminal import emit_table, print_json, printing_beside, progress_bar, tell
from nullcline.errors import NullclineError
from nullcline.files import check_writable
from nullcline.output.provenance import shell_command
from nullcline.workers import working_on

if TYPE_CHECKING:
    from nullcline.requests import AnyRequest
    from nullcline.requests.groups import Groups


def fit(
    data: Annotated[
        list[Path] | None,
        Argument(help="Tables of measurements, each a run or several; or frames as .npy."),
    ] = None,
    model: Annotated[
        str, Option("--model", "-m", help=f"{', '.join(MODELS)}, equations, or a file of them.")
    ] = "auto",
    time: Time = None,
    run: Run = None,
    states: Annotated[
        str | None, Option(help="The measured columns, as A,B. Default: all that are left.")
    ] = None,
    inputs: Annotated[str | None, Option(help="The columns that drive the system, as U,V.")] = None,
    space: Annotated[str | None, Option(help="For a field: its coordinates, as x or x,y.")] = None,
    step: Step = None,
    direction: Direction = None,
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
    sheet: Sheet = None,
    clock: Clock = None,
    timezone: Timezone = None,
    each: Annotated[
        str | None, Option(help="A fit for each value of this column, in one table.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="The address of a Dask scheduler to work on.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Save the model here; with --each, a folder.")
    ] = None,
    report: Annotated[Path | None, Option(help="Write a report here, as one page of HTML.")] = None,
    as_json: Json = False,
) -> None:
    """Learn or fit a differential equation, and judge it."""
    from nullcline.cli.values import assignments
    from nullcline.requests import prepare_any
    from nullcline.requests.groups import prepare_groups
    from nullcline.requests.options import Options

    from_file = model not in MODELS and os.path.isfile(model)
    if each and report:
        raise NullclineError(
            "--report is for one fit. Keep the models with -o, and use the command report."
        )
    if output and report and output.resolve() == report.resolve():
        raise NullclineError("The model and the report need a file each. Give another name.")
    for path in filter(None, (None if each else output, report)):
        check_writable(path, [*(data or []), *[Path(model)] * from_file])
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
        sheet=sheet,
        clock=clock,
        timezone=timezone,
        direction=direction,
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
    asked = data or None, Path(model) if from_file else choice, options
    if each:
        if output and output.is_dir():
            check_writable(output / "fits.csv", data or [])
        served = _fit_each(prepare_groups(*asked, each), scheduler, output, as_json)
    else:
        served = _fit_one(prepare_any(*asked), scheduler, output, report, as_json)
    raise typer.Exit(0 if served else 3)


def _fit_one(
    request: "AnyRequest",
    scheduler: str | None,
    output: Path | None,
    report: Path | None,
    as_json: bool,
) -> bool:
    tell("\n".join(request.reading))
    with working_on(scheduler), progress_bar() as progress:
        from nullcline.api.running import fit_prepared

        result = fit_prepared(request, shell_command(sys.argv[1:]), progress)
    try:
        if output:
            result.save(output)
    finally:
        # The result is shown even if saving it fails.
        with printing_beside(output, report):
            print_json(result.to_dict()) if as_json else print(result.summary(), flush=True)
    if output:
        tell(f"Saved {output}.")
    if report:
        result.report(report)
        tell(f"Wrote {report}.")
    return result.verdict != "poor"


def _fit_each(groups: "Groups", scheduler: str | None, folder: Path | None, as_json: bool) -> bool:
    from nullcline.api.groups import GroupFits

    tell("\n".join(groups.reading))
    job = GroupFits(groups, shell_command(sys.argv[1:]), folder)
    with working_on(scheduler):
        try:
            with progress_bar() as progress:
                job.run(progress)
        finally:
            emit_table(found := job.table(), None, as_json)
    return bool(found.iloc[:, 1].isin(["good", "doubtful"]).all())
