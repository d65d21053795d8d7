"""What follows for a fit that the time limit cut short."""

from collections.abc import Iterator

from nullcline.pipeline.checks.free_run import OwnErrors
from nullcline.pipeline.solution import Concern, Evidence


def cut_short(seconds: float, finished: bool, evidence: Evidence) -> Iterator[Concern]:
    """The limit is always named. `finished` is whether it ended the search alone, and the fit of
    all the data and its review then ran to their ends."""
    limit = f"The time limit of {seconds:g} s"
    if not finished:
        yield Concern(
            f"{limit} ended the fit before it was finished and fully checked. This is the best "
            "model so far; raise the limit.",
            "time-limit",
            is_cause=True,
        )
    elif _stands_alone(evidence):
        yield Concern(
            f"{limit} ended the search early. The best model so far then converged on all the "
            "data.",
            "time-limit",
            "good",
        )
    else:
        yield Concern(
            f"{limit} ended the search, which may have missed a better model. This is the best so "
            "far; raise the limit.",
            "time-limit",
            is_cause=True,
        )


def _stands_alone(evidence: Evidence) -> bool:
    """Whether the checks can vouch for it with no search behind it. Equations claim their terms
    and values, which only other terms and optima can refute. And of the networks, only one that is
    fitted by shooting converges anew on all the data."""
    solution = evidence.solution
    if solution.model.symbolic or solution.straying is None or not solution.converged:
        return False
    return not evidence.derived(OwnErrors.of).patterned.any()
