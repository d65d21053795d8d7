"""Stated events that would be lost, for coming before the start."""

from collections.abc import Collection
from typing import Any

from nullcline.language.evaluation import evaluate
from nullcline.language.parser import mistake
from nullcline.language.system import System
from nullcline.language.tree import NET, calls, names


def check_stated_times(system: System, first: float, given: Collection[str] = ()) -> None:
    """Refuse an `at` before the `first` row of a run, if it changes a state whose start is stated
    at `start`. The states that are `given` start otherwise."""
    if not any(event.times for event in system.events):
        return
    fixed = {each.target.label for each in system.starts if each.time is None}.difference(given)
    first, known = min([first, *system.start_times]), dict[str, Any]()
    for label, value in system.definitions.items():
        if all(name.label in known for name in names(value)) and not calls(NET, value):
            known[label] = evaluate(value, known)
    for event in system.events:
        stated = [each for each in event.times if all(n.label in known for n in names(each))]
        time = min((float(evaluate(each, known)) for each in stated), default=first)
        for state in [change.target for change in event.changes]:
            if time < first and state.label in fixed:
                raise mistake(
                    system.text,
                    state.at,
                    f"the event at {time:g} would be lost: a run begins at {first:g}, and "
                    f"{state.label}(start) holds there. Begin the run at {time:g}, if need be with "
                    f"a blank row, or state the starts then, as {state.label}({time:g}) = 0.",
                )
