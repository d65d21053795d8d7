"""The time by which a fit is to stop searching."""

import math
import time
from contextvars import ContextVar

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


def out_of_time() -> bool:
    """Whether a search should end with the best that it has."""
    return time.time() > _deadline.get()
