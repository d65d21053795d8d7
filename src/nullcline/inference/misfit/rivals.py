"""The search for the effects that explain a misfit best, one kind at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from nullcline.inference.estimate import Estimate
from nullcline.inference.misfit.effects import (
    Delay,
    Effect,
    Lag,
    ParameterChange,
    RateChange,
    SensorError,
    Term,
    delayed,
    polynomial_terms,
)
from nullcline.inference.misfit.extended import Extended
from nullcline.inference.misfit.regression import Score
from nullcline.inference.sampled_rates import rate_slopes, some_points
from nullcline.shapes import Float

Kind = Literal["offset", "drift", "delay", "runs", "term"]

# The chance that noise alone passes any test of an effect that runs share; and any test by run.
FALSE_ALARM = 0.02
# Once runs are known to differ, the chance at which one more effect is taken to differ too.
_ALSO_DIFFERS = 0.05
# Effects of a kind that are fitted alone, since one step can rank them wrongly; and together.
_MOST_TRIED, _MOST_TOGETHER = 2, 3
# An effect whose first step gains less than this share of the best one's will not win.
_OUT_OF_REACH = 0.3
# In deviance. In a linear model a constant term is an offset, and to first order a short lag is a
# delay. Where the data cannot tell, the offset or the delay is named.
_TERM_CHARGE = 2.0
# Two terms are one if they agree to this share, which is above the error of a finite difference.
_SAME = 1e-4
# Parameters that are tested; each is a column to solve for.
_MOST_PARAMETERS = 40
# In rows: delays that are tried, where a misfit is plain to see; and the time constants of lags.
_DELAYS = np.r_[np.arange(1, 40), np.round(40 * 1.08 ** np.arange(25))]
_LAGS = 2.0 ** np.arange(-1, 7)
# In rows: the span of a delay's derivative, and a correction to it that is too small to refit for.
_SHORT = 0.05
_MOST_REFITS = 4


@dataclass(frozen=True, eq=False)
class Rival:
    """One explanation, fitted."""

    kind: Kind
    fit: Extended
    # Of its first effect, in the model as it was.
    score: Score

    @property
    def deviance(self) -> float:
        """By which rivals are compared."""
        return self.fit.deviance + (_TERM_CHARGE if self.kind == "term" else 0)


class _Scored(NamedTuple):
    kind: Kind
    effect: Effect
    score: Score


@dataclass(frozen=True, eq=False)
class Search:
    """For what `base` lacks."""

    base: Extended
    # Whether to try effects that all runs share; long delays and lags too; and effects by run.
    shared: bool
    thorough: bool
    by_run: bool
    false_alarm: float = FALSE_ALARM

    def best(self) -> Rival | None:
        """The rival with the least deviance, of those that noise cannot account for."""
        rivals = [each for each in self._rivals() if self._is_significant(each)]
        return min(rivals, key=lambda each: each.deviance, default=None)

    def lacks_term(self, fit: Extended) -> bool:
        """Whether a missing term is significant beside these effects by run."""
        terms = self._candidates["term"]
        scores = fit.regressors(terms).scores_beside_runs(len(fit.effects), fit.posterior.freedom)
        return any(each.chance() < self.false_alarm / len(terms) for each in scores)

    @cached_property
    def _candidates(self) -> dict[Kind, list[Effect]]:
        point = self.base.point
        model, data = point.model, point.data
        columns, inputs = range(len(model.outputs)), range(len(model.inputs))
        named = np.flatnonzero(point.free[: len(model.parameter_names)]).tolist()
        named = named if len(named) <= _MOST_PARAMETERS else []
        states, offsets = range(len(model.states)), [SensorError(at) for at in columns]
        longest = data.duration / data.spacing / 2 if self.thorough else 0
        delays, lags = np.r_[_SHORT, _DELAYS[longest > _DELAYS]], _LAGS[longest > _LAGS]
        # A network could have taken up any term.
        terms = polynomial_terms(len(states), len(inputs)) if model.symbolic else []
        return {
            "offset": [*offsets],
            "drift": [
                *(SensorError(at, drifts=True) for at in columns),
                *(ParameterChange(at, drifts=True) for at in named),
            ],
            "delay": [Delay(at, rows * data.spacing) for at in inputs for rows in delays],
            "term": [*terms, *(Lag(at, rows * data.spacing) for at in inputs for rows in lags)],
            "runs": [
                *(map(ParameterChange, named) if named else map(RateChange, states)),
                *offsets,
            ],
        }

    @cached_property
    def _scored(self) -> list[_Scored]:
        """Every candidate, with the one that gains most first."""
        candidates, found = self._candidates, list[_Scored]()
        if self.shared:
            pairs = [
                (kind, each) for kind, own in candidates.items() if kind != "runs" for each in own
            ]
            scores = _scores(self.base, [effect for _, effect in pairs])
            found += [_Scored(*pair, score) for pair, score in zip(pairs, scores, strict=True)]
        if self.by_run:
            scores = _scores(self.base, candidates["runs"], by_run=True)
            found += [
                _Scored("runs", *each) for each in zip(candidates["runs"], scores, strict=True)
            ]
        return sorted(found, key=lambda each: -each.score.gain)

    def _level(self, kind: Kind) -> float:
        """Bonferroni's level for one test."""
        by_run = kind == "runs"
        return self.false_alarm / sum((each.kind == "runs") == by_run for each in self._scored)

    def _is_significant(self, rival: Rival) -> bool:
        if not rival.fit.deviance < self.base.deviance:
            return False
        return rival.kind == "term" or rival.score.chance(
            rival.fit.inflation(self.base)
        ) < self._level(rival.kind)

    def _rivals(self) -> Iterator[Rival]:
        levels = {kind: self._level(kind) for kind in {each.kind for each in self._scored}}
        passed = [each for each in self._scored if each.score.chance() < levels[each.kind]]
        if not passed:
            return
        if not self.shared:
            # Runs can seem to differ because the model misses each in its own way.
            yield from replace(self, shared=True)._rivals()
            return
        most = 1 if self.base.point.model.has_network else _MOST_TRIED
        least = _OUT_OF_REACH * passed[0].score.gain
        for kind in self._candidates:
            own = [each for each in passed if each.kind == kind and each.score.gain >= least]
            if kind == "term":
                own = [e for e in self._scored if e.kind == kind and self._is_new(e.effect, ())]
            tried = [Rival(kind, self._alone(each), each.score) for each in own[:most]]
            if tried:
                best = min(tried, key=lambda each: each.deviance)
                yield replace(best, fit=self._grown(kind, best.fit))

    def _is_new(self, effect: Effect, chosen: Sequence[Effect]) -> bool:
        """A term that the equations have would be fitted for the error of its trapezoid rule."""
        if not isinstance(effect, Term):
            return effect not in chosen
        point = self.base.point
        terms = [each for each in (*chosen, effect) if isinstance(each, Term)]
        *others, own = ((each.rates(some_points(point)) / point.scales).ravel() for each in terms)
        known = np.column_stack([self._rate_slopes, *(e / np.linalg.norm(e) for e in others)])
        left = own - known @ np.linalg.lstsq(known, own, rcond=_SAME)[0]
        return bool(np.linalg.norm(left) > _SAME * np.linalg.norm(own))

    @cached_property
    def _rate_slopes(self) -> Float[np.ndarray, "points*states named"]:
        return rate_slopes(self.base.point, some_points(self.base.point))

    def _alone(self, scored: _Scored) -> Extended:
        if isinstance(scored.effect, Delay):
            return _with_delay(self.base.point, scored.effect)
        start = Extended(self.base.point, by_run=scored.kind == "runs")
        return start.adding(scored.effect).fitted()

    def _grown(self, kind: Kind, fit: Extended) -> Extended:
        """With further effects of the kind, while each is significant."""
        offered = self._candidates[kind]
        if kind == "drift" and isinstance(fit.effects[0], SensorError):
            # A sensor that drifts need not have been right at the first row.
            offered = [SensorError(fit.effects[0].column)]
        elif kind in ("drift", "delay"):
            return fit
        while len(fit.effects) < _MOST_TOGETHER and np.isfinite(fit.deviance):
            others = [each for each in offered if self._is_new(each, fit.effects)]
            if not others:
                break
            scores = _scores(fit, others, fit.by_run)
            best = int(np.argmin([each.chance() for each in scores]))
            level = _ALSO_DIFFERS if fit.by_run else self.false_alarm
            if not scores[best].chance() < level / (1 if kind == "term" else len(others)):
                break
            larger = fit.adding(others[best]).fitted()
            if not larger.deviance < fit.deviance:
                break
            fit = larger
        return fit


def _scores(fit: Extended, candidates: Sequence[Effect], by_run: bool = False) -> list[Score]:
    """Of each candidate, as one more effect."""
    regressors, known = fit.regressors(candidates), (len(fit.effects), fit.posterior.freedom)
    return regressors.run_scores(*known) if by_run else regressors.shared_scores(*known)


def _with_delay(point: Estimate, effect: Delay) -> Extended:
    """The fit with the input delayed, near the effect's span. Its coefficient is what remains to
    be added to `Delay.applied`."""
    data, short = point.data, _SHORT * point.data.spacing
    delay, fits = effect.span, list[Extended]()
    # A wrong delay may have left the input with no effect, and so the delay with no derivative.
    point = Extended(point.but(data=delayed(data, effect.input, delay))).fitted().point
    for _ in range(_MOST_REFITS):
        start = Extended(point.but(data=delayed(data, effect.input, delay)))
        fits.append(start.adding(Delay(effect.input, short, delay)).fitted())
        point, correction = fits[-1].point, fits[-1].coefficients.item()
        if abs(correction) < short:
            break
        delay += correction
    return min(fits, key=lambda each: each.deviance)
