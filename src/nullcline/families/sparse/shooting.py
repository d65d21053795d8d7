"""The search for terms by multiple shooting, from dense polynomials and from a linear field."""

from dataclasses import replace
from functools import partial

import numpy as np

from nullcline.families.sparse.friction import with_friction
from nullcline.families.sparse.library import CandidateLibrary, Subset
from nullcline.families.sparse.proposals import Proposal, Ranking
from nullcline.families.sparse.search import Selection, TermSearch
from nullcline.inference.estimate import LOOSE, TIGHT, Estimate
from nullcline.inference.evidence import marginal_deviance
from nullcline.inference.growth import GROWTH_PENALTY
from nullcline.inference.hyperparameters import has_independent_misfits, refine
from nullcline.inference.objective import Posterior
from nullcline.inference.propagation import CHAOS_SHOWS, lyapunov_exponent
from nullcline.inference.shooting import Condensed, Shooting
from nullcline.inference.step_counts import plan_steps
from nullcline.shapes import Coefficients, StateMatrix
from nullcline.time_limit import out_of_time

# Coefficients of a dense start; more would take longer than the whole search.
_MOST_DENSE = 150
# A penalty that no fit makes up, for more terms than the measurements can bear.
_TOO_MANY = 1e4
# Subsets that are fitted in a pass. With many equations a fit is costly, and a rival would change
# only one of them.
_PROPOSALS, _SCREENED_PROPOSALS = 5, 2
# In deviance: a subset that the linearisation puts further behind the present one is not fitted.
_PROMISING = 4.0
# Deviance for each measurement that later rounds are unlikely to make up.
_HOPELESS = 0.3
# Levels of process noise: the last on the evidence's ladder, and the first at which a model is too
# far from a free run to be tried as one.
_TIGHTEST, _WORTH_TIGHTENING = LOOSE / 3**5, 0.5
# Shares of a variable's largest value at which its saturating terms are tried too.
_SATURATIONS = (0.2, 0.5)
# The most by which one column's noise may exceed another's while terms are missing, or the column
# that is fitted first would bend the others' paths to suit it.
_NOISE_RATIO = 30.0


class ShootingSearch(TermSearch):
    """Subsets are compared by their marginal likelihood, with the nodes integrated out."""

    def __init__(self, library: CandidateLibrary) -> None:
        super().__init__(library)
        self._ranked: tuple[Selection, Ranking] | None = None

    def run(self, start: Estimate, linear: StateMatrix | None = None) -> Selection | None:
        """The best that a local search reaches from any of the starts."""
        best: Selection | None = None
        start, library = start.with_observation(most_ratio=_NOISE_RATIO), self.library
        if library.screened:
            values = np.array([*library.screened.values()]) / library.units
            if first := self.fit(
                start, tuple(np.flatnonzero(values).tolist()), values[values != 0]
            ):
                return self.improve(first, first)
        if sticking := self._from_friction(start):
            best = self.improve(sticking, sticking) or sticking
            if self._is_settled(best):
                return self._reconsidered(best)
        for degree in (-1,) if start.process.stays_tight else (-1, 0, 1, 2, 3):
            # Constant rates are of no use, so a linear field is fitted however late it is.
            if degree > 1 and best and out_of_time():
                break
            dense = self._dense(start, degree) if degree >= 0 else self.from_linear(start, linear)
            # A linear model is short enough to stand as it is.
            found = self.improve(dense, dense if degree <= 1 else None) if dense else None
            if found and (best is None or found.beats(best)):
                best = found
                if self._is_settled(best):
                    break
            elif degree == 2 and best and _leaves_only_noise(best.estimate):
                # The costliest start would only find the same again.
                break
        return best and self._reconsidered(best)

    def continued(self, found: Selection, smaller: CandidateLibrary) -> Selection | None:
        """What a search of this library gains on a selection from a part of it; None if nothing."""
        chosen = tuple(self.library.slots.index(smaller.slots[at]) for at in found.chosen)
        first = replace(found, chosen=chosen)
        best = self._reconsidered(self.improve(first, first) or first)
        # Signs and rectifiers can stand in for a limiter, so well that only noise is left.
        is_doubted = lacks_a_term(best) or best.estimate.model.is_hybrid
        if is_doubted and (other := self._from_limiters(found.estimate)):
            best = other if other.beats(best) else best
        return None if best.chosen == chosen else best

    def resume(self, selection: Selection, carried: Estimate) -> Selection:
        """Search on, with the selection's estimate carried over to more data."""
        self.tried.clear()
        again = None
        if not out_of_time():
            again = self.fit(carried, selection.chosen, selection.values, rounds=8)
        if again is None:
            return replace(selection, estimate=carried)
        return self._reconsidered(self.improve(again, again) or again)

    def fit(
        self,
        near: Estimate,
        chosen: Subset,
        values: Coefficients,
        rival: Selection | None = None,
        rounds: int = 4,
    ) -> Selection | None:
        refit = partial(refine, iterations=6, process_noise=True, growth=True, least_gain=0.3)
        estimate = plan_steps(self.library.estimate(near, chosen, values))
        problem = Shooting(estimate)
        # One step misses by the whole range.
        if not np.mean((problem.residuals(estimate)[1] * problem.unit / estimate.scales) ** 2) < 1:
            return None
        first = self._scored(chosen, refit(estimate, rounds=1))
        if first is None or out_of_time():
            return first
        hopeless = _HOPELESS * near.data.seen.sum() + 20
        if rival and rival.beats(replace(first, deviance=first.deviance - hopeless)):
            return None
        # Loose nodes on a switch creep from kink to kink, and never converge.
        patience = 1 if estimate.model.is_hybrid and first.estimate.process.is_loose else np.inf
        fitted = self._scored(chosen, refit(first.estimate, rounds=rounds, patience=patience))
        fitted = fitted and self._tight_if_better(fitted)
        return self._pruned(fitted, rival) if fitted and rival else fitted

    def proposals(self, around: Selection) -> list[Proposal]:
        ranking = self._ranking(around)
        if ranking is None:
            return []
        limit = ranking.solved(around.chosen).score + _PROMISING
        promising = [each for each in ranking.proposals(around.chosen) if each.score < limit]
        return promising[: _SCREENED_PROPOSALS if self.library.screened else _PROPOSALS]

    def ends_pass(self, gained: Selection) -> bool:
        # Its own linearisation ranks the others better than that which proposed them.
        return _leaves_only_noise(gained.estimate)

    def from_linear(self, start: Estimate, linear: StateMatrix | None) -> Selection | None:
        """Tight nodes under a linear field, whose offsets and inputs are found first."""
        if linear is None:
            return None
        chosen, others = self.library.up_to(1), len(start.model.inputs) + 1
        matrix = np.pad(linear, [(0, 0), (0, others)], constant_values=np.nan)
        values = self.library.linear_coefficients(matrix)
        tight = start.with_process(level=TIGHT)
        whole = self.library.estimate(tight, chosen, np.nan_to_num(values))
        unknown = whole.free.copy()
        unknown[whole.free] = np.isnan(values)
        estimate = refine(whole.with_parameters(free=unknown), rounds=1, iterations=4)
        estimate = estimate.with_parameters(free=whole.free)
        return self._scored(chosen, refine(estimate, rounds=3, iterations=10, least_gain=1.0))

    def _from_friction(self, start: Estimate) -> Selection | None:
        if (found := with_friction(self.library, start)) is None:
            return None
        chosen, estimate = found
        return self.fit(estimate, chosen, self.library.coefficients(estimate, chosen))

    def _from_limiters(self, near: Estimate) -> Selection | None:
        """From a linear field with every limiter, whose corners must be found all at once."""
        library = self.library
        if not library.limiters or out_of_time():
            return None
        chosen = tuple(sorted(library.up_to(1) + library.limiters))
        dense = self._from_zero(near.frozen().with_process(level=LOOSE), chosen)
        return dense and self.improve(dense, None)

    def _is_settled(self, best: Selection) -> bool:
        """Whether another start would end at the same nodes, where no other terms come near."""
        ranking = self._ranking(best) if _leaves_only_noise(best.estimate) else None
        return ranking is not None and ranking.is_unrivalled(best.chosen)

    def _ranking(self, around: Selection) -> Ranking | None:
        """In the linearisation of the whole library there; None if that is not finite."""
        if self._ranked and self._ranked[0] is around:
            return self._ranked[1]
        library = self.library
        local = Condensed.at(library.widened(around.estimate, around.chosen, around.values))
        if not local.finite:
            return None
        penalties = library.prior.penalties()[library.fixed :]
        ranking = Ranking(library, local.regression(penalties, around.correlation_time))
        self._ranked = around, ranking
        return ranking

    def _pruned(self, fitted: Selection, rival: Selection) -> Selection:
        """The fit or, where that would lose, the same without its idlest term if that could win.

        The linearisation of another model may have asked for a term that this one does not need.
        """
        library, chosen = self.library, fitted.chosen
        penalties = library.prior.penalties()[list(chosen)]
        freed = replace(fitted, penalty=fitted.penalty - penalties.max(initial=0))
        if fitted.beats(rival) or not freed.beats(rival) or out_of_time():
            return fitted
        estimate = library.with_constants_held(fitted.estimate)
        regression = Condensed.at(estimate).regression(penalties, fitted.correlation_time)
        kept = list(regression.prune(list(range(len(chosen))), 1))
        fewer = tuple(chosen[at] for at in kept)
        if fewer == chosen or fewer == rival.chosen or fewer in self.tried:
            return fitted
        self.tried[fewer] = fitted.deviance
        return self.fit(fitted.estimate, fewer, regression.solve(kept)[0], rival) or fitted

    def _tight_if_better(self, fitted: Selection) -> Selection:
        """The fit, or the same with tight nodes if that scores better.

        The evidence may stop at a level that is too loose, and by more than a term is worth.
        """
        if not _TIGHTEST < fitted.estimate.process.level < _WORTH_TIGHTENING:
            return fitted
        tight = fitted.estimate.with_process(level=_TIGHTEST)
        local = Condensed.at(tight)
        if not (local.finite and marginal_deviance(Posterior(local)) < fitted.deviance - 1):
            return fitted
        other = self._scored(fitted.chosen, refine(tight, rounds=2, iterations=6, least_gain=0.3))
        return other if other and other.beats(fitted) else fitted

    def _reconsidered(self, best: Selection) -> Selection:
        """Search on from linearisations that show what the fit's own hides."""
        if self.library.screened or _is_exact(best.estimate):
            return best
        # Loose nodes absorb a missing term, so that little seems to be gained by adding it.
        if best.estimate.process.is_loose:
            best = self._improved_from(best.estimate.with_process(level=3 * _TIGHTEST), best)
        # A saturating term fits only near its own constant, in which it is not linear.
        for share in _SATURATIONS if self.library.constants(self.library.offered) else ():
            best = self._improved_from(self.library.saturating_at(best.estimate, share), best)
        return best

    def _improved_from(self, estimate: Estimate, best: Selection) -> Selection:
        """Subsets with saturating terms get another chance, since their constants may differ."""
        self.tried = {
            each: at for each, at in self.tried.items() if not self.library.constants(each)
        }
        return self.improve(replace(best, estimate=estimate), best) or best

    def _dense(self, start: Estimate, degree: int) -> Selection | None:
        chosen = self.library.up_to(degree)
        too_many = degree > 1 and len(chosen) > min(0.6 * start.data.seen.sum(), _MOST_DENSE)
        if chosen in self.tried or too_many:
            return None
        return self._from_zero(start, chosen)

    def _from_zero(self, start: Estimate, chosen: Subset) -> Selection | None:
        self.tried[chosen] = np.inf
        estimate = self.library.estimate(start, chosen, np.zeros(len(chosen)))
        estimate = estimate.with_parameters(precision=np.where(estimate.free, 0.1, 0.0))
        refit = partial(refine, least_gain=1.0)
        estimate = refit(estimate, rounds=3, iterations=5)
        return self._scored(
            chosen,
            refit(estimate, rounds=4, iterations=4, priors=True, process_noise=True, growth=True),
        )

    def _scored(self, chosen: Subset, estimate: Estimate) -> Selection | None:
        local, duration = Condensed.at(estimate), estimate.data.duration
        # An unstable field can be steered through the data by defects too small to see.
        tight = estimate.process.stays_tight
        if (tight and lyapunov_exponent(estimate) * duration > CHAOS_SHOWS) or not local.finite:
            return None
        values = self.library.coefficients(estimate, chosen)
        # With few measurements enough terms can pass through them all; this is AICc's correction.
        count, spare = len(chosen), local.observations - len(chosen)
        penalty = self.library.prior.penalty(chosen, values)
        penalty += 2 * count * (count + 1) / max(spare - 1, 0.01)
        if spare < 1.5 * count:
            penalty += _TOO_MANY
        if estimate.observation.growth.any():
            # Or a subset that just gains enough for growth would beat one that just fails to.
            penalty += GROWTH_PENALTY
        deviance = marginal_deviance(Posterior(local))
        return Selection(chosen, values, estimate, deviance, penalty, local.correlation_time)


def lacks_a_term(found: Selection) -> bool:
    """Whether the evidence asks for some process noise, or the misfits hold a pattern."""
    estimate = found.estimate
    strays = estimate.process.level > 2 * _TIGHTEST
    return not _is_exact(estimate) and (strays or not has_independent_misfits(estimate))


def _is_exact(estimate: Estimate) -> bool:
    """Whether the noise is about the least that any fit is allowed."""
    return bool(np.all(estimate.sigma < 2 * estimate.observation.floor))


def _leaves_only_noise(estimate: Estimate) -> bool:
    if _is_exact(estimate):
        return True
    return not estimate.process.is_loose and has_independent_misfits(estimate)
