"""Telling a caller how far a fit has come."""

from collections.abc import Callable

# Called with what is being done, and the share of the work that is behind.
Progress = Callable[[str, float], None]


def silent(stage: str, share: float) -> None:
    """Report nothing."""
