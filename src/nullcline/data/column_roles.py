"""What each column of a table is for."""

from dataclasses import dataclass
from typing import NamedTuple

from nullcline.data.sensors import Sensor

# The grouping whose labels are the runs themselves, whatever marks them.
BY_RUN = "by run"


class Coded(NamedTuple):
    """A column of labels. As an input or a column of a dose, it numbers its `labels` from 1, and is
    0 for any other. Else it is named as in `by ID`, and `Data.groups` has each row's label."""

    name: str
    column: str
    labels: tuple[str, ...]
    # The rest of those that the fit has seen.
    others: tuple[str, ...] = ()


class Amount(NamedTuple):
    """A row holds a dose if the `columns` are filled, and none of the `factors` is zero. Without
    factors, any of the columns that is not zero will do."""

    factors: tuple[str, ...]
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Roles:
    """What each column of a table is for."""

    time: str | None
    run: str | None
    outputs: tuple[str, ...]
    inputs: tuple[str, ...] = ()
    hold: str = "linear"
    step: float | None = None
    # Set when the time column holds dates: "days" or "seconds", counted from the ISO `origin`.
    unit: str | None = None
    origin: str | None = None
    # The coordinates of a field, besides time.
    space: tuple[str, ...] = ()
    # Whether the time column counts back, as an age does. Time is then its negative.
    backward: bool = False
    # What was decided in reading the time column, for later tables; as the options of these names.
    dates: str | None = None
    timezone: str | None = None
    # A model file without this field comes from a release that read 14:40 so.
    clock: str | None = "h:m"
    # Inputs that a table may lack, each with the value that it then takes.
    defaults: tuple[tuple[str, float], ...] = ()
    # The columns in which a code such as -999 is a blank.
    sentinels: tuple[str, ...] = ()
    # Of the columns that clip or wrap.
    sensors: tuple[Sensor, ...] = ()
    # The columns that doses use. A blank in one is no dose, and is never filled.
    doses: tuple[str, ...] = ()
    # The ways in which those make a dose.
    amounts: tuple[Amount, ...] = ()
    # The inputs and columns of doses that are made from labels; and the groupings.
    coded: tuple[Coded, ...] = ()
    # The columns of the variable and the value, if the table had one measurement a row.
    long: tuple[str, str] | None = None

    @property
    def dose_amounts(self) -> tuple[Amount, ...]:
        """The `amounts`; for want of any, each column of the doses is one."""
        return self.amounts or tuple(Amount((name,), (name,)) for name in self.doses)

    @property
    def groupings(self) -> tuple[Coded, ...]:
        """The columns by which parameters differ."""
        return tuple(each for each in self.coded if each.name not in (*self.inputs, *self.doses))

    @property
    def label_numbers(self) -> dict[int, int]:
        """For each grouping by which parameters differ freely: the input that numbers labels."""
        names = (f"{each.name}: number" for each in self.groupings)
        return {at: self.inputs.index(name) for at, name in enumerate(names) if name in self.inputs}

    @property
    def holds(self) -> tuple[str, ...]:
        """The hold of each input. There is nothing between two labels."""
        coded = {each.name for each in self.coded}
        return tuple("step" if name in coded else self.hold for name in self.inputs)

    @property
    def interpolable(self) -> list[int]:
        """The places of the inputs that drive the system, and are numbers."""
        coded = {each.name for each in self.coded}
        return [at for at, name in enumerate(self.inputs[: self.driving]) if name not in coded]

    def column_of(self, name: str) -> str:
        """The column from which an input, or one of the `doses`, is read."""
        return next((each.column for each in self.coded if each.name == name), name)

    @property
    def driving(self) -> int:
        """How many of the inputs drive the system. Those after them only describe a measurement."""
        return len(self.inputs) - len(self.defaults)
