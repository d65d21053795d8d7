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
        column, (in_rates, throughout) = quote(name), _uses(model, name)
        if not (in_rates or names_dose(name)):
            continue
        if throughout:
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
    """Whether the values stand alone among zeros and blanks. A covariate, on every row of a run or
    on one, and a rate that lasts over several rows, are no doses."""
    marked = np.nan_to_num(values) != 0
    alone = ~((np.roll(marked, 1) & ~data.first) | np.roll(marked & ~data.first, -1))[marked]
    if name.upper() == "AMT":
        # It means nothing else, and its rows often follow each other.
        are_lone = not marked.all()
    elif names_dose(name):
        are_lone = alone.sum() >= _MOSTLY * len(alone)
    else:
        are_lone = not stated_hold and alone.all() and np.mean(values == 0) >= 1 - _RARE
    own = (values[run] for run in data.runs if marked[run].any())
    return bool(are_lone and any(np.sum(~np.isnan(each)) > 1 and np.ptp(each) != 0 for each in own))


def _uses(model: Model, name: str) -> tuple[bool, bool]:
    """Whether the input acts on the rates; and whether it acts on anything but a start."""
    system = model.ode_system
    if system is None or not model.lists_values:
        return True, True
    others: list[Expression] = [each for _, each in system.observed]
    others += [value for event in system.events for value in event.values]
    in_rates, in_others = (
        any(Name(name).label in system.uses(each) for each in part)
        for part in (system.rate_names, others)
    )
    return in_rates, in_rates or in_others
