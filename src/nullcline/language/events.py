"""Doses, and changes of the state at stated times or when a condition turns true."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from nullcline.errors import listed, suggest
from nullcline.language import tree
from nullcline.language.driving_noise import DW
from nullcline.language.evaluation import labels_used
from nullcline.language.parser import mistake
from nullcline.language.tree import Bound, Expression, Name, Phrase, Rewriting, Statement

_WORDS = {"rate": "at rate", "duration": "over", "lag": "after"}


@dataclass(frozen=True)
class Change:
    """What an event does to one state. Its `sign` is =, += or -=."""

    target: Name
    sign: str
    amount: Expression
    rate: Expression | None = None
    duration: Expression | None = None
    lag: Expression | None = None

    @property
    def timing(self) -> dict[str, Expression]:
        """Those of the rate, the duration and the lag that are stated."""
        parts = {role: getattr(self, role) for role in _WORDS}
        return {role: part for role, part in parts.items() if part is not None}

    @property
    def is_infusion(self) -> bool:
        """Whether it may be spread over time."""
        return self.rate is not None or self.duration is not None


@dataclass(frozen=True)
class Event(Statement):
    """With neither `times` nor a `condition`, it is a dose at the rows of a table."""

    in_model: ClassVar[bool] = True
    changes: tuple[Change, ...]
    times: tuple[Expression, ...] = ()
    condition: Expression | None = None

    @property
    def is_dose(self) -> bool:
        """Whether the table says when it happens."""
        return not self.times and self.condition is None

    @property
    def phrases(self) -> tuple[Phrase, ...]:
        found: list[Phrase] = [("," if at else "at", time) for at, time in enumerate(self.times)]
        if self.condition is not None:
            found.append(("when", self.condition))
        for at, change in enumerate(self.changes):
            found.append(("," if at else ":" if found else "", change.target))
            found.append((change.sign, change.amount))
            found += [(_WORDS[role], part) for role, part in change.timing.items()]
        return tuple(found)

    @property
    def values(self) -> tuple[Expression, ...]:
        own = [part for each in self.changes for part in (each.amount, *each.timing.values())]
        return *self.times, *([] if self.condition is None else [self.condition]), *own

    @property
    def timing(self) -> tuple[Expression, ...]:
        """The expressions that decide when it begins and ends, if no condition does."""
        return *self.times, *(part for each in self.changes for part in each.timing.values())

    def rewritten(self, change: Rewriting) -> Self:
        def changed(each: Change) -> Change:
            parts = {"amount": each.amount, **each.timing}
            return replace(each, **{role: change(part) for role, part in parts.items()})  # type: ignore[arg-type]

        condition = None if self.condition is None else change(self.condition)
        changes, times = tuple(map(changed, self.changes)), tuple(map(change, self.times))
        return replace(self, changes=changes, times=times, condition=condition)


def columns_used(
    expressions: Iterable[Expression], definitions: dict[str, Expression], columns: Iterable[str]
) -> tuple[str, ...]:
    """Those of the columns on which any of the expressions depend."""
    used = {label for each in expressions for label in labels_used(each, definitions)}
    return tuple(name for name in columns if Name(name).label in used)


def implied_bounds(events: Iterable[Event], parameters: Collection[str]) -> Iterator[Bound]:
    """A parameter that is a whole rate, duration or lag is not negative."""
    for change in (change for event in events for change in event.changes):
        for part in tree.only(Name, change.timing.values()):
            if part.label in parameters:
                yield Bound(part, 0.0, math.inf)


def check_event(
    text: str,
    event: Event,
    definitions: dict[str, Expression],
    states: Collection[str],
    clocks: Collection[str],
    columns: Collection[str],
) -> None:
    """Point at what makes it meaningless."""

    def uses(labels: Collection[str], *expressions: Expression) -> list[str]:
        return sorted(
            {n for each in expressions for n in labels_used(each, definitions)} & {*labels}
        )

    first, seen = event.changes[0], set[str]()
    for change in event.changes:
        label, at = change.target.label, change.target.at
        if label not in states:
            hint = suggest(label, states) or f" The states are {listed(states)}."
            raise mistake(
                text, at, f"{label} is not a state; give it a rate, as {label}' = 0.{hint}"
            )
        if label in seen and not change.timing:
            raise mistake(text, at, f"this event changes {label} twice.")
        seen |= set() if change.timing else {label}
        if change.timing and event.condition is not None:
            raise mistake(text, at, "what follows when happens at once, with no rate or lag.")
        fixed = [*event.timing, *([change.amount] if change.is_infusion else [])]
        if moving := uses(states, *fixed):
            message = "the time of an event and the size of an infusion cannot depend on a state,"
            raise mistake(
                text, at, f"{message} such as {moving[0]}. Use when, or a term of a rate."
            )
    if uses(clocks, *event.times):
        message = "a stated time cannot depend on time itself. Write it as at 12: A += 100."
        raise mistake(text, first.target.at, message)
    if uses({DW.label} - {*states, *definitions, *columns}, *event.values):
        raise mistake(text, first.target.at, "dW belongs in a rate, not in an event.")
    if event.is_dose and not columns_used([first.amount], definitions, columns):
        hints = (suggest(name.name, columns) for name in tree.names(first.amount))
        message = (
            "this dose has neither a column nor a time. Name the column of the amounts, or state "
            f"the times, as in at 0, 12: {first.target.label} += 100. The changes of one event are "
            "joined by commas."
        )
        raise mistake(text, first.target.at, message + next(filter(None, hints), ""))
    if event.condition is not None:
        parts = [event.condition, *(definitions[n] for n in uses(definitions, event.condition))]
        equal = [part for sign in tree.EQUALITIES for part in tree.calls(sign, *parts)]
        is_condition = any(part.operation in tree.CONDITIONS for part in tree.walk(*parts))
        if uses([*states, *clocks], *equal) or not is_condition:
            message = "when needs a comparison that stays true for a while, with < or >. For a"
            raise mistake(text, first.target.at, f"{message} moment, use at.")
        if not (uses([*states, *clocks], *parts) or columns_used(parts, definitions, columns)):
            hints = (suggest(name.name, [*states, *columns]) for name in tree.names(*parts))
            message = "this condition never changes: it has no state, time or column."
            raise mistake(text, first.target.at, message + next(filter(None, hints), ""))
