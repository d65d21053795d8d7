"""For each concern, an input that raises it and a near one that does not."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

CASES = []


@dataclass(frozen=True)
class Case:
    # Gives the concerns for one input.
    concerns: Callable
    # A part of the message.
    words: str
    code: str | None
    verdict: str
    raised: Any
    spared: Any
    # If the near input still gets the message: the verdict that it then allows.
    milder: str | None

    @property
    def name(self):
        return f"{self.concerns.__module__.rpartition('.')[2]}.{self.concerns.__name__}"

    def found(self, given):
        """The code and the verdict of each concern that has the words."""
        own = [each for each in self.concerns(given) if self.words in each.message]
        return [(each.code, each.verdict) for each in own]


def case(words, code=None, verdict="doubtful", *, raised, spared, milder=None):
    """Register a function from one input to the concerns."""

    def register(concerns):
        CASES.append(Case(concerns, words, code, verdict, raised, spared, milder))
        return concerns

    return register
