"""The keyword options of `fit`. Flags carry the same names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from nullcline.arguments import check_choice, check_count, check_seed
from nullcline.declarations import (
    FIELD,
    SERIES,
    VIDEO,
    Declared,
    choice,
    count,
    declarations,
    option,
    positive,
    switch,
)
from nullcline.errors import NullclineError

Names = str | Sequence[str] | None
# Each hidden state is one more derivative of noisy data, so more could not be found.
MOST_HIDDEN = 12
# No record could fill a surface of more dimensions.
MOST_LATENTS = 16

_TABLES, _IN_TIME = (SERIES, FIELD), (SERIES, VIDEO)
_REFUSALS = {
    FIELD: "{} is for time series, not for a field. Drop it.",
    VIDEO: "{} is for tables. A video takes step and latents.",
}


def _check_noise(name: str, value: object) -> None:
    from nullcline.models.likelihood import LIKELIHOODS

    check_choice(name, value, tuple(LIKELIHOODS))


def _check_latents(name: str, value: object) -> None:
    if not (isinstance(value, str) and value == "auto"):
        check_count(f'{name}, unless "auto",', value, 0, MOST_LATENTS)


@dataclass(frozen=True, kw_only=True)
class Reading(Declared):
    """What settles the spelling of a table."""

    decimal: str | None = option(
        help="The decimal mark, . or , where a file leaves it open.", takers=_TABLES
    )
    dates: str | None = option(
        help="dmy, mdy, ymd, ym or numbers, where a file leaves it open.", takers=_TABLES
    )
    sheet: str | None = option(
        help="The sheet, where a workbook has several tables.", takers=_TABLES
    )
    clock: str | None = option(help="h:m or m:s, for times such as 14:40.", takers=_TABLES)
    timezone: str | None = option(
        help="The zone of local times, as Europe/Rome. UTC takes them as written.", takers=_TABLES
    )
    long: Names = option(
        help="For one measurement a row: the columns of its variable and its value, as NAME,VALUE.",
        takers=(SERIES,),
    )

    @property
    def conventions(self) -> Conventions:
        """The same, for the reader."""
        from nullcline.data.cells import Conventions

        return Conventions(**{each.name: getattr(self, each.name) for each in fields(Reading)})


@dataclass(frozen=True, kw_only=True)
class Layout(Reading):
    """And which rows follow which."""

    time: str | None = option(
        help="The time column, if its name is not a usual one.", takers=_TABLES
    )
    run: str | None = option(help="The column that tells runs apart.", takers=(SERIES,))
    step: float | None = positive(
        "The time between rows, if there is no time column.", takers=_IN_TIME
    )
    direction: str | None = choice(
        None,
        ("forward", "backward"),
        "forward, or backward if larger times are earlier, as ages are.",
        takers=(SERIES,),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step is not None and self.time is not None:
            raise NullclineError("Give either time or step, not both.")


@dataclass(frozen=True, kw_only=True)
class Options(Layout):
    """And how they are fitted."""

    states: Names = option(
        help="The measured columns, as A,B. Default: all that are left.", takers=_TABLES
    )
    inputs: Names = option(help="The columns that drive the system, as U,V.", takers=(SERIES,))
    space: Names = option(help="For a field: its coordinates, as x or x,y.")
    hidden: int | None = count(
        None,
        0,
        MOST_HIDDEN,
        "Hidden states for a learned model; auto decides by default.",
        takers=(SERIES,),
    )
    latents: int | str | None = option(
        help="The states that a wide table's columns depend on: a number, auto, or 0 for the "
        "columns themselves. For video: the positions and momenta together.",
        check=_check_latents,
        takers=_IN_TIME,
    )
    hold: str = choice(
        "auto",
        ("auto", "linear", "step"),
        "Inputs between rows: linear, step, or auto for what the data show.",
        takers=_IN_TIME,
    )
    outliers: str = choice(
        "exclude", ("exclude", "keep"), "Wild cells: exclude or keep.", takers=_TABLES
    )
    sensor: str = choice(
        "auto",
        ("auto", "plain"),
        "auto looks for clipping and wrapped angles; plain does not.",
        takers=(SERIES,),
    )
    noise: str = option(
        "auto",
        "auto (constant, or growing with the value), additive, shared or log.",
        check=_check_noise,
        takers=_IN_TIME,
    )
    stochastic: bool = switch(
        False,
        "Learn a drift, and the noise that drives it.",
        takers=(SERIES,),
        refusal="stochastic is for tables of time series, not for fields or video.",
    )
    # Its flag lists the methods that there are, and so is made where they are known.
    method: str | Method | None = None
    intervals: str = choice(
        "curvature",
        ("curvature", "profile"),
        "curvature, or profile for typed equations.",
        takers=_IN_TIME,
    )
    time_limit: float | None = positive("Seconds after which to return the best fit so far.")
    seed: int = option(0, "The same seed gives the same model.", flag_type=int, check=check_seed)

    def check_for(self, kind: str) -> None:
        """Refuse any option that is given, and that this kind of data does not take."""
        for each, declared in declarations(self):
            value = getattr(self, each.name)
            given = value is not None if each.default is None else value != each.default
            if given and kind not in declared.takers:
                raise NullclineError(declared.refusal or _REFUSALS[kind].format(each.name))


if TYPE_CHECKING:
    from nullcline.data.cells import Conventions
    from nullcline.pipeline.family import Method
