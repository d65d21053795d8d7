"""The one grader. docs/verdicts.md explains each check."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from nullcline.pipeline.checks import CHECKS
from nullcline.pipeline.checks.common import NEAR_NOISE, NEGLIGIBLE
from nullcline.pipeline.record import Finding
from nullcline.pipeline.scores import Validation
from nullcline.pipeline.solution import VERDICTS, Check, Evidence


@dataclass(frozen=True)
class Judgement:
    """The verdict, its reason in one sentence, and the findings with any cause first."""

    verdict: str
    reason: str
    findings: tuple[Finding, ...]


def grade(evidence: Evidence, checks: Iterable[Check] = ()) -> Judgement:
    """Run the solution's own checks, these, and those of every model with its kind of dynamics."""
    solution = evidence.solution
    kind = "population" if solution.model.is_population else solution.model.dynamics
    for check in (*solution.checks, *checks, *CHECKS[kind]):
        evidence.concerns += list(check(evidence))
    verdict = evidence.verdict
    ranked = sorted(
        evidence.concerns, key=lambda each: (not each.is_cause, VERDICTS.index(each.verdict))
    )
    if verdict == "good":
        reason = _praise(evidence.validation)
    else:
        first = next(each.message for each in ranked if each.verdict == verdict)
        reason = re.split(r"(?<=\.) (?=[A-Z])", first)[0]
    findings = tuple(Finding(each.code, each.message) for each in ranked if each.code)
    return Judgement(verdict, reason, findings)


def _praise(validation: Validation) -> str:
    if validation.log_densities is not None:
        return (
            "Held-out values are more likely than under a random walk or independent draws, and "
            f"its 95% bands hold {validation.log_densities.covered.mean():.0%} of them."
        )
    error = validation.relative()
    held = f"The held-out error is {100 * error:.2g}% of the spread"
    if validation.residual is not None:
        fresh = f"fresh points the equations hold to {validation.residual:.1e} of the field's size."
        return f"{held}, and at {fresh}" if validation.scores else f"At {fresh}"
    if error < NEGLIGIBLE:
        return f"The held-out error is under {NEGLIGIBLE:.1%} of the spread."
    near = error < NEAR_NOISE * validation.relative("noise")
    return f"{held}, near the noise." if near else f"{held}."
