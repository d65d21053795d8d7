"""The time by which a fit is to stop searching."""

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Deadline:
    """A time on the wall clock, which the machines of a cluster share."""

    time: float = math.inf
    # Whether any work has been cut short for it.
    reached: bool = False


_deadline: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def deadline() -> Deadline:
    """The one in force here; infinite if there is no limit."""
    return _deadline.get() or Deadline()


def seconds_left() -> float:
    """Zero once the deadline has passed."""
    return max(deadline().time - time.time(), 0.0)


def out_of_time() -> bool:
    """Whether a search should end with the best that it has. Ask only where there is more to do:
    after a yes, the result states that the limit cut the fit short."""
    if seconds_left():
        return False
    deadline().reached = True
    return True


@contextmanager
def until(moment: float) -> Iterator[Deadline]:
    """A block with this deadline in place of the one in force, which learns if it was reached."""
    outer, own = deadline(), Deadline(moment)
    token = _deadline.set(own)
    try:
        yield own
    finally:
        _deadline.reset(token)
        outer.reached |= own.reached


def limited(seconds: float | None) -> AbstractContextManager[Deadline]:
    """A block that has at most so many seconds, and no more than are left."""
    return until(min(deadline().time, time.time() + (math.inf if seconds is None else seconds)))


def share_of_time(share: float) -> AbstractContextManager[Deadline]:
    """A block that has this share of the time that is left."""
    return limited(share * seconds_left())


def unlimited() -> AbstractContextManager[Deadline]:
    """A block whose result would be wrong if it were cut short, as a test's is."""
    return until(math.inf)
