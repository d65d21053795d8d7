"""Findings that name why a model misses its data."""

from collections.abc import Iterator

import numpy as np

from nullcline.errors import counted
from nullcline.inference.misfit.effects import (
    Delay,
    Effect,
    Lag,
    ParameterChange,
    RateChange,
    SensorError,
    Term,
)
from nullcline.models.base import Model
from nullcline.pipeline.checks.free_run import OwnErrors
from nullcline.pipeline.explanation import Explanation
from nullcline.pipeline.solution import Concern, Evidence, Solution

# Of a column's spread: runs that differ by more are not one system with a little scatter.
_MOST_SCATTER = 0.25
# Of a parameter's value: a bias that matters to no use, however precise the data.
_SLIGHT_BIAS = 2e-3


def cause(evidence: Evidence) -> Iterator[Concern]:
    """What explains the misfit best, unless an earlier check has named its cause."""
    solution, found = evidence.solution, evidence.solution.explanation
    if found is None or (evidence.has_cause and found.kind != "runs"):
        return
    if found.kind == "runs":
        yield _runs_differ(evidence, found)
        return
    bias = _bias(solution, found)
    verdict = "doubtful" if bias else "good"
    effect, size, model = found.effects[0], found.sizes[0], solution.model
    if found.kind == "term":
        if bias and model.lists_values:
            terms = " and ".join(_described(each, model) for each in found.effects)
            yield Concern(
                f"The equations lack something: with {terms} they fit clearly better.{bias} Compare "
                "with the model auto, or add a net(...).",
                "missing-term",
                is_cause=True,
            )
    elif found.kind == "offset":
        pairs = list(zip(found.effects, found.sizes, strict=True))
        reads = " and ".join(f"{_described(each, model)} of {by:+.3g}" for each, by in pairs)
        yield Concern(
            f"The errors are those of {reads}.{bias} Subtract it from the column, or type it as a "
            "parameter, as in measured = state + offset. A constant that a rate lacks can look alike.",
            "offset",
            verdict,
            is_cause=True,
        )
    elif isinstance(effect, Delay):
        delay, name = effect.applied + size, model.inputs[effect.input]
        rows = abs(delay) / solution.along.data.spacing
        advice = "Shift its column by that much"
        if rows < 0.75:
            advice += ", or try the other hold"
        yield Concern(
            f"The input {name} acts {'late' if delay > 0 else 'early'}, by {abs(delay):.3g} in time "
            f"or about {rows:.1f} rows.{bias} {advice}. A state that lags behind it can look alike.",
            "delay",
            verdict,
            is_cause=True,
        )
    else:
        over = size * np.ptp(solution.along.data.times)
        if isinstance(effect, ParameterChange):
            name = model.parameter_names[effect.index]
            what, advice = f"The parameter {name}", "Type it as a function of t, such as a + b*t"
        else:
            assert isinstance(effect, SensorError)
            what = f"The sensor of {model.outputs[effect.column]}"
            advice = "Subtract the trend from the column, or type it, as in measured = state + b*t"
        yield Concern(
            f"{what} drifts, by {size:+.3g} in each unit of time and {over:+.3g} over the record."
            f"{bias} {advice}.",
            "drift",
            verdict,
            is_cause=True,
        )


def _runs_differ(evidence: Evidence, found: Explanation) -> Concern:
    solution, errors = evidence.solution, evidence.derived(OwnErrors.of)
    each = " and ".join(
        f"{_described(effect, solution.model)}, with a standard deviation of {size:.3g}"
        for effect, size in zip(found.effects, found.sizes, strict=True)
    )
    runs = counted(len(solution.along.data.runs), "run")
    modest = found.is_complete and errors.systematic.max() < _MOST_SCATTER
    rest = "" if found.is_complete else " That is not all that the model misses."
    return Concern(
        f"The runs differ in {each}.{rest} Intervals are for the mean over runs, and rest on {runs}. "
        "For each run's own values, fit the runs apart (--each).",
        "runs-differ",
        "good" if modest or not (found.is_complete or solution.model.lists_values) else "doubtful",
        is_cause=not evidence.has_cause,
    )


def _bias(solution: Solution, found: Explanation) -> str:
    """A sentence on the parameter that is moved furthest, if that is out of its interval."""
    names, theta = solution.model.parameter_names, solution.model.theta
    allowed = np.maximum(solution.uncertainty.half_widths, _SLIGHT_BIAS * np.abs(theta))
    moved = (np.abs(found.shift) / np.maximum(allowed, 1e-300))[: len(names)]
    if not moved.max(initial=0) > 1:
        return ""
    at = int(moved.argmax())
    return (
        f" With that allowed for, {names[at]} is {theta[at] + found.shift[at]:.4g}, outside the "
        "interval that is reported."
    )


def _described(effect: Effect, model: Model) -> str:
    match effect:
        case SensorError(column):
            return f"an offset in {model.outputs[column]}"
        case ParameterChange(index):
            return model.parameter_names[index]
        case RateChange(state):
            return f"the relative rate of {model.states[state]}"
        case Lag(index):
            return f"a state that lags behind {model.inputs[index]}"
    assert isinstance(effect, Term)
    names, factors = model.states + model.inputs, effect.factors
    powers = [
        names[each] + (f"^{factors.count(each)}" if factors.count(each) > 1 else "")
        for each in dict.fromkeys(factors)
    ]
    term = f"a term in {'*'.join(powers)}" if powers else "a constant"
    return f"{term} in the rate of {model.states[effect.state]}"
