"""The delays that no solver here can follow, each refused by name."""

import math
from collections.abc import Iterator

from nullcline.language import tree
from nullcline.language.delays import NEGATIVE, Delay
from nullcline.language.evaluation import value_of
from nullcline.language.parser import mistake
from nullcline.language.system import System
from nullcline.language.tree import Name, apply


def check_delays(system: System) -> None:
    """Point at the first that is negative or varies, or that is beside what it cannot be."""
    for delay in system.delays:
        for message in (*_of_pairings(system, delay), *_of_length(system, delay)):
            raise mistake(system.text, delay.source.at, message)


def _of_pairings(system: System, delay: Delay) -> Iterator[str]:
    if system.driven:
        yield "a delay is for equations without dW."
    if system.drawn:
        yield "a population cannot have a delay."
    changes = (value for each in system.events for value in each.values)
    if delay.name.label in system.uses(apply("all", *changes)):
        yield "a dose or an event cannot use a delayed value. A dose may come after a lag."
    if delay not in system.state_delays:
        return
    if system.events:
        yield "doses and events are for equations in which no state is delayed."
    scatter = (value for each in system.measurements.values() for value in each.arguments)
    read = apply("all", *(name for _, name in system.observed), *scatter)
    if delay.name.label in system.uses(read):
        yield "a column cannot measure a delayed state. Delay the inputs instead."
    switches = system.with_history_states.switches
    if not switches.uses(*switches.levels).isdisjoint(system.states):
        yield (
            "where a state is delayed, the rates cannot also jump with a present state, as by sign "
            "or if. Smooth the jump with tanh."
        )


def _of_length(system: System, delay: Delay) -> Iterator[str]:
    used, definitions = system.uses(delay.length), system.definitions
    varying = {
        "the state": system.state_names,
        "the time": map(Name, system.time_names),
        "the column": map(Name, system.inputs),
        "a value by label,": (each.target for each in system.grouped),
    }
    causes = [f"{kind} {n.label}" for kind, own in varying.items() for n in own if n.label in used]
    if tree.calls(tree.NET, delay.length, *(definitions[n] for n in used if n in definitions)):
        causes.append("a net")
    for cause in causes:
        yield f"a delay is made of numbers and parameters, and this one depends on {cause}."
    if used <= definitions.keys() and not causes:
        length = value_of(delay.length, definitions, {})
        if not 0 <= length < math.inf:
            yield NEGATIVE if length < 0 else "this delay is not a finite number."
