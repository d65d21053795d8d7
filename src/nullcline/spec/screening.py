"""What is decided about the measurements before a fit, and again after it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nullcline.data.arranging import Arranged, with_hold
from nullcline.data.dataset import Data
from nullcline.data.repeats import repeated_runs
from nullcline.data.sensor_search import find_sensors
from nullcline.data.sensors import Sensor
from nullcline.data.spikes import find_spikes
from nullcline.errors import counted
from nullcline.shapes import Bool, CellMask
from nullcline.spec.options import Options

# Of a column. If more would be set aside, it is the model that is in doubt.
MOST_WILD = 0.1


@dataclass(frozen=True, eq=False)
class Screening:
    """The data as they were read, and how they are to be fitted."""

    arranged: Arranged
    # With the hold and the sensors in its roles. Only sentinels and repeated runs are missing.
    whole: Data
    # The cells of `whole` that are set aside, and those that lie far out and yet are kept.
    aside: CellMask
    far: CellMask
    # The columns in which a cell may be set aside, and those that had too many.
    screened: Bool[np.ndarray, " columns"]
    crowded: Bool[np.ndarray, " columns"]
    # Whether the hold is still open; sensors that only a fit can confirm; and any that the user
    # did not want.
    open_hold: bool
    possible: tuple[Sensor, ...] = ()
    unused: tuple[Sensor, ...] = ()
    # Whether the user gave the hold.
    stated_hold: bool = False

    @property
    def data(self) -> Data:
        """What is fitted."""
        return self.whole.without(self.aside)

    @property
    def clipped(self) -> CellMask:
        """The cells that are censored for lying at a sensor's limit."""
        read = self.arranged.data
        return self.whole.censored & ~read.moved(read.censored, self.whole)

    def with_limits_as_values(self) -> Self:
        """With those cells fitted as they read. Predictions are still clipped."""
        whole, clipped = self.whole, self.clipped
        measured = np.where(clipped, whole.readings, whole.measured)
        return replace(self, whole=replace(whole.without(clipped), measured=measured))

    def with_hold(self, hold: str) -> Self:
        """With the hold settled."""
        return replace(self, whole=with_hold(self.arranged, self.whole, hold), open_hold=False)

    def with_sensors(self, sensors: tuple[Sensor, ...]) -> Self:
        """With these sensors too."""
        roles = self.whole.roles
        whole = replace(self.whole, roles=replace(roles, sensors=sensors)).behind_sensors()
        whole = replace(whole, roles=replace(roles, sensors=roles.sensors + sensors))
        return replace(self, whole=whole, possible=())

    def with_wild(self, wild: CellMask, far: CellMask) -> Self:
        """With the `wild` cells set aside, in the columns that allow it and have few enough."""
        crowded = is_crowded(wild.sum(axis=0), np.sum(~np.isnan(self.whole.readings), axis=0))
        aside = wild & self.screened & ~crowded
        return replace(self, aside=aside, far=(far | wild) & ~aside, crowded=crowded)


def is_crowded(wild: np.ndarray, cells: np.ndarray) -> Bool[np.ndarray, " columns"]:
    """Whether that many wild cells are too many. One never is."""
    return wild > np.maximum(MOST_WILD * cells, 1)


def screen(
    arranged: Arranged, options: Options, stated: tuple[str, ...], plain: tuple[str, ...]
) -> tuple[Screening, list[str]]:
    """What the data show with no model, and notes. No cell of the `stated` columns is set aside,
    and the `plain` ones are taken as they are."""
    data, copies = arranged.data, repeated_runs(arranged.data)
    data = data.take(~np.isin(data.run, list(copies))) if copies else data
    names, none = data.roles.outputs, np.zeros(data.seen.shape, dtype=bool)
    screened = np.array([options.outliers == "exclude" and name not in stated for name in names])
    open_hold = options.hold == "auto" and data.has_hold
    found = Screening(arranged, data, none, none, screened, none[0], open_hold)
    found = replace(found, stated_hold=options.hold != "auto")
    if open_hold and _looks_held(data):
        found = replace(found.with_hold("step"), open_hold=True)
    # Dropouts all read the same, and must not pass for a limit.
    spikes = find_spikes(data)
    certain, possible = find_sensors(data.without(spikes), [n for n in names if n not in plain])
    if options.sensor == "plain":
        found = replace(found, unused=certain)
    else:
        found = replace(found.with_sensors(certain), possible=possible)
    if any(each.wraps for each in found.whole.roles.sensors):
        spikes = find_spikes(found.whole)
    return found.with_wild(spikes, none), list(_on_copies(arranged, copies))


def _looks_held(data: Data) -> bool:
    """Whether the inputs move by steps: from one level to another, or at random on every row."""
    inputs = data.inputs[:, data.roles.interpolable]
    steps = np.where(data.first[:, None], 0, np.diff(inputs, axis=0, prepend=0))
    squares = np.sum(steps**2, axis=0)
    varying = squares > 0
    # The correlation of a step with the one before: near 1 for a smooth input, 0 for one that rests
    # between its steps, and -0.5 for one that is drawn anew on each row.
    alike = np.sum(steps[1:] * steps[:-1], axis=0)[varying] / squares[varying]
    rests = np.mean(steps == 0, axis=0)[varying] > 0.4
    return bool(np.mean((rests & (alike < 0.2)) | (alike < -0.35)) >= 0.5)


def _on_copies(arranged: Arranged, copies: dict[int, int]) -> Iterator[str]:
    if copies:
        copy, first = (arranged.run_names[each] for each in next(iter(copies.items())))
        yield (
            f"Left out {counted(len(copies), 'duplicated run')}, which would narrow the intervals "
            f"for no reason: {copy} is a copy of {first}."
        )
