"""The doses and stated events of one run, as a picture marks them."""

from typing import NamedTuple

import numpy as np

from nullcline.backends.jumps import timed_jumps
from nullcline.backends.kernel import Kernel
from nullcline.data.dataset import Data
from nullcline.models.base import Model


class Dose(NamedTuple):
    """One dose, or any other change of the state at a known time."""

    # The state that it changes.
    target: str
    # NaN if it does more than add.
    amount: float
    # When it was given, and from when to when it acts.
    given: float
    begin: float
    end: float


def doses_by_run(model: Model, data: Data) -> list[list[Dose]]:
    """For each run, all those of the whole run of which it may be a part."""
    if not (model.has_events and model.ode_system):
        return [[] for _ in data.runs]
    events, jumps = Kernel(model).timed_events(data), timed_jumps(model.ode_system)
    origins = (data.dosing.origin if data.dosing else data.run)[data.first].tolist()
    found: dict[int, list[Dose]] = {origin: [] for origin in origins}
    # An event's source tells which beginning an infusion's end belongs to.
    keys = zip(events.origin.tolist(), map(tuple, events.sources.tolist()), strict=True)
    listed = list(zip(events.kind.tolist(), keys, events.times, events.amounts, strict=True))
    ends = {(kind - 1, key): time for kind, key, time, _ in listed if jumps[kind].phase == "end"}
    for kind, (origin, source), begin, amount in listed:
        end = ends.get((kind, (origin, source)), begin)
        if jumps[kind].phase != "end" and np.isfinite(begin + end):
            found[origin].append(
                Dose(jumps[kind].changes[0].target.label, amount, source[0], begin, end)
            )
    return [found[origin] for origin in origins]
