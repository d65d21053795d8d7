"""Doses that the model takes for something else."""

from collections.abc import Iterator

import numpy as np

from nullcline.data.dataset import Data
from nullcline.data.names import names_dose
from nullcline.language.printer import quote
from nullcline.language.tree import Expression, Name
from nullcline.models.base import Model
from nullcline.pipeline.solution import Concern, Evidence
from nullcline.shapes import PerRow
from nullcline.spec.screening import Screening

# Of the rows, at most. An input that is on more often is a train of pulses, as in a test signal.
_RARE = 0.25
# Of the values that are not zero, at least: a few doses may follow each other with no row between.
_MOSTLY = 0.8


def doses_as_inputs(screening: Screening, evidence: Evidence) -> Iterator[Concern]:
    """An input acts over the intervals beside its row, so the dose would depend on the sampling.
    That can fit well, with wrong parameters."""
    data, filled, model = (
        screening.arranged.data,
        screening.arranged.filled,
        evidence.solution.model,
    )
    for at in data.roles.interpolable:
        name = data.roles.inputs[at]
        values = np.where(False if filled is None else filled[:, at], np.nan, data.inputs[:, at])
        if name in data.roles.doses or not _are_doses(name, values, data, screening.stated_hold):
            continue
        column = quote(name)
        if _acts_over_time(model, name):
            fault = "but the model takes it for an input that acts between rows"
        elif np.any(np.nan_to_num(values)[data.snapshot > data.snapshot[data.run_begin]]):
            fault = "but the model uses only its value at a run's start"
        else:
            continue
        pulses = "" if names_dose(name) else " If it is a rate that lasts, state its hold."
        yield Concern(
            f"The column {name} looks like doses, {fault}. To give each at once, type equations "
            f"with a line such as {model.states[0]} += {column}.{pulses}",
            "dose-as-input",
            is_cause=True,
        )


def _are_doses(name: str, values: PerRow, data: Data, stated_hold: bool) -> bool:
    """Whether the values stand alone among zeros and blanks. A covariate on a run's first row, and
    a rate that lasts over several rows, are no doses."""
    marked = np.nan_to_num(values) != 0
    if not marked.any() or not ((values == 0).any() or names_dose(name)):
        return False
    beside = (np.roll(marked, 1) & ~data.first) | np.roll(marked & ~data.first, -1)
    if not names_dose(name):
        return bool(not stated_hold and marked.mean() <= _RARE and not (marked & beside).any())
    runs = [values[run] for run in data.runs if marked[run].any()]
    if all(np.sum(~np.isnan(own)) == 1 or np.ptp(own) == 0 for own in runs):
        return False
    # AMT means nothing else, and its rows often follow each other.
    return bool((name.upper() == "AMT" and not marked.all()) or np.mean(~beside[marked]) >= _MOSTLY)


def _acts_over_time(model: Model, name: str) -> bool:
    system = model.ode_system
    if system is None or not model.lists_values:
        return True
    used: list[Expression] = [*system.rate_names, *(each for _, each in system.observed)]
    used += [value for event in system.events for value in event.values]
    return any(Name(name).label in system.uses(each) for each in used)
