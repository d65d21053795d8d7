"""A sparse drift, by the filter."""

from dataclasses import replace

import numpy as np

from nullcline.families.sparse import Sparse
from nullcline.families.sparse.formulas import as_equations, with_named_terms
from nullcline.families.sparse.library import CandidateLibrary, Subset
from nullcline.families.sparse.proposals import Proposal, Ranking
from nullcline.families.sparse.search import Selection, TermSearch
from nullcline.families.stochastic import FilteringMethod
from nullcline.families.stochastic.candidates import learning_start, refit_on_all
from nullcline.families.stochastic.diffusion import (
    regressed_rates,
    with_best_diffusion,
    with_constant_noise,
)
from nullcline.inference.estimate import Estimate
from nullcline.inference.filter_fits import most_likely, recentred, with_enough_substeps
from nullcline.inference.filtering import Scoring
from nullcline.language.printer import show
from nullcline.language.tree import Equation, Name, apply, assignments
from nullcline.models.noisy import Noisy, noise_coefficients, noise_term
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.solution import Solution
from nullcline.shapes import Coefficients

# Subsets that are fitted in a pass.
_PROPOSALS = 3


def candidate(family: Sparse, study: Study, method: FilteringMethod) -> Candidate:
    """Equations with dW, from a linear drift on."""
    study.progress(family.activity, 0.05)
    start = learning_start(study, method)
    parents = tuple(range(len(start.model.hidden)))
    # Driving noise blurs a switch, and the filter's steps need smooth rates.
    search = _FilterSearch(CandidateLibrary(family, start, parents, rough=False))
    estimate = with_enough_substeps(most_likely(_as_equations(search.library, search.run()))[0])
    return study.tested(
        "sparse equations, driven by noise", Solution.of(estimate), refit_on_all(estimate)
    )


class _FilterSearch(TermSearch):
    passes = 6

    def run(self) -> Selection:
        library, start, linear = self.library, self.library.start, self.library.up_to(1)
        features = np.column_stack([start.nodes, start.data.inputs, np.ones(len(start.data))])
        values = library.linear_coefficients(regressed_rates(start, features).T)
        noisy = with_constant_noise(library.estimate(start, linear, values))
        first = self.fit(noisy, linear, values)
        first = replace(first, estimate=recentred(first.estimate))
        self.tried[linear] = first.deviance
        return self.improve(first, first) or first

    def fit(
        self, near: Estimate, chosen: Subset, values: Coefficients, rival: Selection | None = None
    ) -> Selection:
        plain = self.library.estimate(_drift(near), chosen, values)
        fitted, cost = most_likely(_driven_as(near, plain), 20, tolerance=0.1)
        values = self.library.coefficients(fitted, chosen)
        return Selection(chosen, values, fitted, cost, self.library.prior.penalty(chosen, values))

    def ends_pass(self, gained: Selection) -> bool:
        # A fit by the filter is costly.
        return True

    def prepared(self, best: Selection) -> Selection:
        around = with_best_diffusion(best.estimate)
        return self.fit(around, best.chosen, self.library.coefficients(around, best.chosen))

    def proposals(self, around: Selection) -> list[Proposal]:
        library = self.library
        wide = library.widened(_drift(around.estimate), around.chosen, around.values)
        local = Scoring.at(_driven_as(around.estimate, wide))
        if not local.finite:
            return []
        ranking = Ranking(library, local.regression(library.prior.penalties()[library.fixed :]))
        limit = ranking.solved(around.chosen).score + 1
        promising = [each for each in ranking.proposals(around.chosen) if each.score < limit]
        return sorted(promising, key=lambda each: each.score)[:_PROPOSALS]


def _noisy(estimate: Estimate) -> Noisy:
    assert isinstance(estimate.model, Noisy)
    return estimate.model


def _drift(estimate: Estimate) -> Estimate:
    """Without the noise that drives it."""
    drift = _noisy(estimate).drift
    return estimate.with_model(drift).with_parameters(free=estimate.free[: len(drift.theta)])


def _driven_as(other: Estimate, drift: Estimate) -> Estimate:
    """The drift, with the noise that drives another estimate."""
    noisy = _noisy(other)
    free = np.r_[drift.free, other.free[-noisy.units.size :]]
    model = Noisy.of(drift.model, noisy.units, noisy.shares)
    return drift.with_model(model).with_parameters(free=free)


def _as_equations(library: CandidateLibrary, best: Selection) -> Estimate:
    noisy = _noisy(best.estimate)
    variances = noisy.shares * noisy.units
    # A state that noise drives is not exactly the integral of the next.
    driven = set(np.flatnonzero(variances.any(axis=1)).tolist())
    plain, order = as_equations(library, _drift(best.estimate), best.chosen, driven)
    system = plain.model.ode_system
    assert system is not None
    known = dict(zip(system.parameters, plain.model.theta, strict=True))
    statements = []
    for rate in assignments(system.statements):
        state = Name(rate.target.name, rate.target.primes - 1)
        found = noise_coefficients(variances[order[system.state_names.index(state)]])
        parts = {p: "dW" if len(found) == 1 else f"variance by power {p}" for p in found}
        names = {power: Name(f"{show(rate.target)}: {part}") for power, part in parts.items()}
        known |= {names[power].name: value for power, value in found.items()}
        value = apply("+", rate.value, noise_term(state, names)) if found else rate.value
        statements.append(Equation(rate.target, value))
    return plain.with_model(
        with_named_terms(statements, known, dict(system.observed), system.inputs)
    )
