"""Telling a caller how far a fit has come."""

from collections.abc import Callable

# Called with what is being done, and the share of the work that is behind.
Progress = Callable[[str, float], None]


def silent(stage: str, share: float) -> None:
    """Report nothing."""


def within(progress: Progress, stage: str, begin: float, share: float) -> Callable[[float], None]:
    """For one stage, which begins there and is that share of the work."""
    return lambda done: progress(stage, begin + share * done)


def never_backward(progress: Progress) -> Progress:
    """Each step guesses its own share of the work, so a later one may guess lower."""
    most = 0.0

    def report(stage: str, share: float) -> None:
        nonlocal most
        most = max(most, share)
        progress(stage, most)

    return report
