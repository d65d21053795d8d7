"""The model and the options that were asked for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nullcline.arguments import check_choice, check_count, check_positive, check_switch
from nullcline.choices import METHODS, MODELS, Learned, Method
from nullcline.data.cells import Conventions
from nullcline.data.delimited import read_equations
from nullcline.data.table import Table
from nullcline.errors import NullclineError, listed, suggest

ModelChoice = str | os.PathLike[str] | Learned
Names = str | Sequence[str] | None
MOST_HIDDEN = 12


@dataclass(frozen=True)
class Options:
    """The keyword options of `fit`; flags carry the same names."""

    time: str | None = None
    run: str | None = None
    states: Names = None
    inputs: Names = None
    space: Names = None
    step: float | None = None
    hidden: int | None = None
    latents: int | None = None
    hold: str = "linear"
    noise: str = "additive"
    stochastic: bool = False
    method: str | Method | None = None
    intervals: str = "curvature"
    seed: int = 0
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    clock: str | None = None
    timezone: str | None = None
    direction: str | None = None

    @property
    def conventions(self) -> Conventions:
        return Conventions(self.decimal, self.dates, self.sheet, self.clock, self.timezone)

    def __post_init__(self) -> None:
        check_choice("hold", self.hold, ("linear", "step"))
        check_choice("noise", self.noise, ("additive", "shared", "log"))
        if not isinstance(self.method, Method | None):
            check_choice("method", self.method, tuple(METHODS))
        check_choice("intervals", self.intervals, ("curvature", "profile"))
        if self.direction is not None:
            check_choice("direction", self.direction, ("forward", "backward"))
        check_switch("stochastic", self.stochastic)
        check_count("seed", self.seed, 0, 2**63)
        if self.hidden is not None:
            check_count("hidden", self.hidden, 0, MOST_HIDDEN)
        if self.latents not in (None, 2, 4, 6, 8):
            raise NullclineError(
                f"latents is {self.latents!r}; it must be 2, 4, 6 or 8: a position and a momentum "
                "for each way in which things can move."
            )
        if self.step is not None:
            check_positive("step", self.step)
        if self.step is not None and self.time is not None:
            raise NullclineError("Give either time or step, not both.")


def model_or_text(model: ModelChoice) -> Learned | str:
    if isinstance(model, Learned):
        return model
    if isinstance(model, os.PathLike):
        return read_equations(Path(model))
    if isinstance(model, str) and "=" in model:
        return model
    if isinstance(model, str) and model in MODELS:
        return MODELS[model]()
    raise NullclineError(
        f'{model!r} is not a model. Give one of {listed(MODELS)}, equations such as "x\' = -k*x", '
        f"or a file of them (a pathlib.Path in Python).{suggest(str(model), MODELS)}"
    )


def named_columns(table: Table, names: Names, purpose: str) -> list[str]:
    """One string may list several columns with commas, unless it is itself a column's name."""
    if isinstance(names, str):
        names = [names] if table.match(names) else [name.strip() for name in names.split(",")]
    return [table.find(str(name), purpose) for name in ([] if names is None else names)]
