"""Telling a caller how far a fit has come, and how good it is so far."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Called with what is being done, and the share of the work that is behind.
Progress = Callable[[str, float], None]

# The costs that are shown, each with the place and form of its value.
MISFIT, HELD_OUT_ERROR, LOSS = "misfit {:.2%}", "held-out error {:.2%}", "loss {:.3g}"


def silent(stage: str, share: float) -> None:
    """Report nothing."""


def within(progress: Progress, stage: str, begin: float, share: float) -> Callable[[float], None]:
    """For one stage, which begins there and is that share of the work."""
    return lambda done: progress(stage, begin + share * done)


class _Line:
    """What a caller is shown: the stage, and the least of each cost."""

    def __init__(self, progress: Progress) -> None:
        self.progress, self.stage, self.share = progress, "Starting", 0.0
        self.least: dict[str, float] = {}

    def __call__(self, stage: str, share: float) -> None:
        # Each step guesses its own share of the work, so a later one may guess lower.
        self.stage, self.share = stage, max(self.share, share)
        self.show()

    def show(self) -> None:
        costs = ", ".join(form.format(value) for form, value in self.least.items())
        self.progress(f"{self.stage} (best {costs})" if costs else self.stage, self.share)


_line: ContextVar[_Line | None] = ContextVar("line", default=None)


@contextmanager
def reporting(progress: Progress) -> Iterator[Progress]:
    """The same callback, with the block's best costs in its text and a share that never falls."""
    token = _line.set(line := _Line(progress))
    try:
        yield line
    finally:
        _line.reset(token)


def part_of_progress(title: str, begin: float, share: float) -> Progress:
    """For one of several fits, which begins there and is that share of the work that is being
    reported. On a worker none is, and it is silent."""
    whole = _line.get() or silent
    return lambda stage, done: whole(f"{title}: {stage}", begin + share * done)


def report_cost(form: str, value: float) -> None:
    """Show this cost, if it is the least of its form so far."""
    if (line := _line.get()) and value < line.least.get(form, math.inf):
        line.least[form] = value
        line.show()


@contextmanager
def meanwhile(stage: str) -> Iterator[None]:
    """Show this in place of the stage, for the length of the block."""
    line = _line.get() or _Line(silent)
    line.progress(stage, line.share)
    yield
    line.show()
