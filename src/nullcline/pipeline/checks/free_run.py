"""How far a fit is to be trusted. docs/verdicts.md explains each threshold."""

import re
from dataclasses import dataclass

import numpy as np

from nullcline.backends.jax.segments import readings
from nullcline.fitting.checking.structure import unsettled
from nullcline.fitting.checking.validation import chaos_exponent, replay, root_mean_square, spreads
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.engine.residuals import correlation_times
from nullcline.fitting.forecasting.bands import parameter_sway
from nullcline.models.equations import Equations
from nullcline.result import Finding, Validation

# Shares of a column's spread.
_ACCURATE = 1 / 3
_NOISIEST = 0.6
_MOST_SWAY = 0.14
_SMALL = 0.05
_NEGLIGIBLE = 1e-3
_MISFIT_OF_LEARNED = 0.07
_MISFIT_OF_TYPED = 0.03
# A multiple of the noise, and of the better baseline's error.
_NEAR_NOISE = 1.5
_NO_BETTER = 0.95
# Counts of measurements.
_LEAST_SPARE = 4
_LEAST_TO_TELL = 12
# In Lyapunov times.
_CHAOS_PINNED = 4.0


@dataclass(frozen=True)
class Judgement:
    verdict: str
    reason: str
    findings: tuple[Finding, ...]
    # Whether the residuals hold a pattern that is large enough to matter.
    patterned: bool
    # The error on the model's own data, as a share of the spread.
    misfit: float


@dataclass(frozen=True)
class _Errors:
    """The finished model's errors on its own data, by column."""

    # Their size as a share of the spread, and the rows to one independent error.
    misfit: np.ndarray
    rows_to_one: np.ndarray

    @classmethod
    def of(cls, estimate: Estimate, chaotic: bool) -> "_Errors":
        """Those of a free run; for chaos, which no free run can follow, those of the nodes."""
        data = estimate.data
        if chaotic:
            values = readings(estimate.model, data, estimate.nodes).values[:, : len(data.scales)]
        else:
            values = replay(estimate).values
        errors = values - data.measured
        sizes = [
            root_mean_square(column[seen])
            for column, seen in zip(errors.T, data.seen.T, strict=True)
        ]
        errors /= data.measured if estimate.noise == "log" else estimate.column_spread
        return cls(
            sizes / spreads(data),
            correlation_times(np.nan_to_num(errors, posinf=0, neginf=0), data),
        )

    @property
    def patterned(self) -> np.ndarray:
        return (self.rows_to_one > 1) & (self.misfit > _NEGLIGIBLE)

    @property
    def white(self) -> np.ndarray:
        """Errors count as noise only where they are independent."""
        return ~self.patterned & np.isfinite(self.misfit)


def judge(
    estimate: Estimate,
    validation: Validation,
    root: np.ndarray | None = None,
    found: tuple[Finding, ...] = (),
    typed: bool = False,
    spare: float = np.inf,
) -> Judgement:
    """Grade a fit by its held-out errors, and by those on its own data.

    `root` is that of the parameters' covariance. Each of `found` undermines the fit. `spare` is the
    measurements left over once it is determined.
    """
    exponent = chaos_exponent(estimate, estimate.data.duration)
    errors, names = _Errors.of(estimate, bool(exponent)), estimate.model.outputs
    failures = unsettled(estimate) + _failures(estimate, validation, errors.misfit)
    findings = [*failures, *found]
    doubts = [finding.message for finding in found] + _inaccuracies(validation, errors)
    if spare < (_LEAST_SPARE if typed else 2 * _LEAST_SPARE):
        doubts.append("Too few measurements are left, once the model is determined, to test it.")
    if np.any((estimate.data.seen.sum(axis=0) < _LEAST_TO_TELL) & (errors.misfit > _SMALL)):
        doubts.append(
            "There are too few rows to tell whether the errors are noise or a wrong model."
        )
    if errors.patterned.any():
        worst = int(np.argmax(errors.misfit * errors.patterned))
        misfit, rows = errors.misfit[worst], errors.rows_to_one[worst]
        findings.append(_correlation(names[worst], rows, misfit))
        if misfit * np.sqrt(1 - 1 / rows) > (_MISFIT_OF_TYPED if typed else _MISFIT_OF_LEARNED):
            doubts.append(findings[-1].message)
    # Typed equations have intervals and findings of their own for this.
    if root is not None and not failures and not typed:
        sway = parameter_sway(estimate, root, _CHAOS_PINNED / exponent if exponent else np.inf)
        sway = np.nan_to_num(sway / spreads(estimate.data), nan=np.inf)
        if sway.max() > _MOST_SWAY:
            findings.append(_swaying(names[sway.argmax()], sway.max()))
            doubts.append(findings[-1].message)
    verdict = "poor" if failures else "doubtful" if doubts else "good"
    reason = failures[0].message if failures else doubts[0] if doubts else _praise(validation)
    first_sentence = re.split(r"(?<=\.) (?=[A-Z])", reason)[0]
    return Judgement(
        verdict,
        first_sentence,
        tuple(findings),
        bool(errors.patterned.any()),
        root_mean_square(errors.misfit),
    )


def _failures(estimate: Estimate, validation: Validation, misfit: np.ndarray) -> list[Finding]:
    failures = []
    advice = "Try more data, the inputs that drive the system, hidden states, or other equations."
    error = validation.relative()
    # Where the held-out rows stand still a baseline is as good as the truth, and proves nothing.
    if validation.scores and _against_baseline(validation) >= _NO_BETTER and error > _SMALL:
        message = (
            f"The held-out error is {_share(error)} the spread, no better than the mean or the "
            f"last value. {advice}"
        )
        failures.append(Finding("no-better-than-baseline", message))
    elif np.sqrt(np.mean(misfit**2)) >= _NO_BETTER:
        message = (
            "Run freely through the data it was fitted to, the model does no better than their "
            f"mean. {advice}"
        )
        failures.append(Finding("no-better-than-baseline", message))
    # A network can go on refining a fit that is already closer than matters.
    named = estimate.model.parameter_names and isinstance(estimate.model, Equations)
    if not estimate.converged and (named or misfit.max() > 10 * _NEGLIGIBLE):
        message = (
            "The fit had not settled when it stopped. Try another seed, a simpler model, or "
            "guesses and bounds."
        )
        failures.append(Finding("not-converged", message))
    return failures


def _against_baseline(validation: Validation, noise: float = 0.0) -> float:
    """The error over the better baseline's, beyond that multiple of the noise.

    It is a geometric mean over the columns, each within limits, so that none decides alone.
    """
    if np.isinf(validation.relative()):
        return np.inf
    errors, *baselines, scatter = np.array(
        [[each.rmse, each.mean, each.last, each.noise] for each in validation.scores]
    ).T
    excess = np.sqrt(np.maximum(errors**2 - (noise * scatter) ** 2, 0))
    ratios = np.clip(excess / (np.array(baselines) + 1e-300), 0.2, 5)
    return float(np.exp(np.log(ratios).mean(axis=1).max()))


def _inaccuracies(validation: Validation, errors: _Errors) -> list[str]:
    misfit, white = errors.misfit, errors.white
    if len(validation.scores) < len(misfit):
        return ["There are too few measurements to test every column on held-out data."]
    doubts = []
    for score, own, is_noise in zip(validation.scores, misfit, white, strict=True):
        allowed = max(_ACCURATE, _NEAR_NOISE * score.noise / score.spread * is_noise)
        if is_noise and own > _NOISIEST:
            doubts.append(
                f"Most of {score.column} is left unexplained, as noise of {own:.0%} of its spread."
            )
        elif score.rmse / score.spread > allowed:
            doubts.append(
                f"The held-out error in {score.column} is {_share(score.rmse / score.spread)} "
                "its spread."
            )
        elif own > _ACCURATE and not is_noise:
            doubts.append(
                f"A free run through all the data misses {score.column} by {_share(own)} its "
                "spread."
            )
    if _against_baseline(validation, noise=1.2 * white.all()) > 0.5:
        doubts.append(
            "On held-out data the model is only a little better than the mean or the last value."
        )
    if (validation.first_error or 0) > max(_ACCURATE, 2 * validation.relative()):
        doubts.append(
            "Terms chosen without the held-out rows failed on them, and these were chosen with "
            "them in view."
        )
    return doubts


def _correlation(name: str, time: float, misfit: float) -> Finding:
    return Finding(
        "correlated-residuals",
        f"The errors in {name}, {_share(misfit)} its spread, follow a pattern that lasts about "
        f"{time:.0f} rows. The model may lack a term, a state or an input; intervals are widened.",
    )


def _swaying(name: str, sway: float) -> Finding:
    return Finding(
        "unidentifiable",
        "The data do not pin the model down: from one start, equally likely parameters move "
        f"{name} by {_share(sway)} its spread. Add runs from other starts.",
    )


def _share(size: float) -> str:
    return "many times" if size > 5 else f"{size:.0%} of" if size > 0.1 else f"{size:.1%} of"


def _praise(validation: Validation) -> str:
    error = validation.relative()
    if error < _NEGLIGIBLE:
        return f"The held-out error is under {_NEGLIGIBLE:.1%} of the spread."
    near = ", near the noise" if error < _NEAR_NOISE * validation.relative("noise") else ""
    return f"The held-out error is {100 * error:.2g}% of the spread{near}."
