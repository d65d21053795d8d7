"""From a request for a system that noise drives to the record of its fit."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from nullcline.backends.jax.paths import path_step
from nullcline.choices import Auto, EulerMaruyama, Filtering, Neural, Sparse
from nullcline.data.dataset import Data
from nullcline.fitting.checking.holdout import Holdout, hold_out, in_blocks
from nullcline.fitting.checking.uncertainty import curvature_intervals, placed_model, uncertainty_of
from nullcline.fitting.engine.estimate import Estimate
from nullcline.fitting.progress import Progress
from nullcline.fitting.stochastic.judging import Forecasts, Odds, grade
from nullcline.fitting.stochastic.learned import first_estimate, learn_network, learn_sparse
from nullcline.fitting.stochastic.likelihood import (
    Likelihood,
    Local,
    climb,
    climb_with_priors,
    fineness,
    moved_to,
    recentred,
    refined,
)
from nullcline.fitting.stochastic.typed import find_likely
from nullcline.fitting.typed import diagnosis
from nullcline.fitting.typed.grey_box import plain_terms
from nullcline.fitting.typed.search import Optimum
from nullcline.language.system import System
from nullcline.models.base import Model
from nullcline.requests.series import Request
from nullcline.result import TYPED, Finding, History, Interval, Record, Rival, Shown, Validation

# Rows on which starts are tried, and on which terms are chosen or a network is trained.
_START_ROWS = 1000
_LEARNING_ROWS = 10_000
_NETWORK_ROWS = 40_000


@dataclass(frozen=True)
class _Tested:
    """A fit that has not seen the held-out rows, and its forecasts of all."""

    title: str
    estimate: Estimate
    forecasts: Forecasts
    holdout: Holdout

    @classmethod
    def of(cls, title: str, estimate: Estimate, data: Data, holdout: Holdout) -> "_Tested":
        return cls(title, estimate, Forecasts(moved_to(estimate, data)), holdout)

    @property
    def held(self) -> Odds:
        return self.forecasts.odds().take(self.forecasts.scored & self.holdout.rows[:, None])

    @property
    def validation(self) -> Validation:
        return self.forecasts.validation(self.holdout.rows, self.holdout.description)


def fit_stochastic(request: Request, method: Filtering, progress: Progress) -> Record:
    choice, rng = request.model, np.random.default_rng(request.options.seed)
    typed = isinstance(choice, System)
    data = request.data.trimmed(leading=not typed)
    if isinstance(choice, System) and choice.starts:
        data = data.with_times(choice.start_times)
    else:
        data = data.without_pauses()
    holdout, optima = hold_out(data), []
    if isinstance(choice, System):
        sample = _sample(data, holdout, _START_ROWS, bool(choice.starts))
        optima = find_likely(choice, sample, request.options.noise, method, rng, progress)
        training = _sample(data, holdout, _LEARNING_ROWS, bool(choice.starts))
        trained = refined(recentred(climb_with_priors(moved_to(optima[0].estimate, training), 6)))
        rivals = [_Tested.of(TYPED, trained, data, holdout)]
    else:
        rivals = _learn(request, method, data, holdout, rng, progress)
    best = rivals[-1] if _clearly_better(rivals[-1], rivals[0]) else rivals[0]
    progress("Fitting all the data", 0.7)
    network = bool(best.estimate.precision.any())
    whole = in_blocks(data, _NETWORK_ROWS) if network and not typed else data
    estimate = climb(moved_to(best.estimate, whole), tolerance=0.1 if network else 0.01)[0]
    progress("Checking the model", 0.9)
    record = _record(request, estimate, best, optima)
    notes = (f"It was fitted to a sample of {len(whole)} rows.",) * (len(whole) < len(data))
    if isinstance(method, EulerMaruyama):
        notes += ("Euler-Maruyama's steps are biased by coarse sampling and by sensor noise.",)
    compared = tuple(Rival(each.title, each.validation.relative()) for each in rivals)
    return replace(record, notes=notes, rivals=compared * (not typed))


def _sample(data: Data, holdout: Holdout, most: int, from_starts: bool) -> Data:
    """Rows that are not held out. Where the equations state a start, no run may begin later."""
    if not from_starts:
        return in_blocks(data.keep(~holdout.rows), most)
    shown = data.blank(holdout.rows).trimmed(leading=False)
    early = np.arange(len(shown)) - shown.run_begin < max(most // len(shown.runs), 50)
    return shown.take(early).take(slice(2 * most))


def _learn(
    request: Request,
    method: Filtering,
    data: Data,
    holdout: Holdout,
    rng: np.random.Generator,
    progress: Progress,
) -> list[_Tested]:
    choice, options, found = request.model, request.options, []
    training = _sample(data, holdout, _LEARNING_ROWS, from_starts=False)
    start = first_estimate(training, options.hidden or 0, options.noise, method)
    if isinstance(choice, Auto | Sparse):
        progress("Searching for sparse equations", 0.05)
        estimate = refined(
            climb(learn_sparse(choice if isinstance(choice, Sparse) else Sparse(), start))[0]
        )
        found.append(_Tested.of("sparse equations, driven by noise", estimate, data, holdout))
    if isinstance(choice, Neural) or (
        isinstance(choice, Auto)
        and any(f.code == "wrong-drift" for f in found[0].forecasts.faults())
    ):
        progress("Training a network", 0.3)
        estimate = learn_network(choice if isinstance(choice, Neural) else Neural(), start, rng)
        found.append(_Tested.of("a network, driven by noise", estimate, data, holdout))
    return found


def _clearly_better(one: _Tested, simpler: _Tested) -> bool:
    gains = one.held.model - simpler.held.model
    return bool(gains.sum() > 2 * np.sqrt(np.sum(gains**2)))


def _record(request: Request, estimate: Estimate, tested: _Tested, optima: list[Optimum]) -> Record:
    local, data, model = Likelihood(estimate).local(estimate), estimate.data, estimate.model
    free = int(estimate.free.sum())
    spread = local.sandwich_root if local.finite else np.zeros_like(local.curvature)
    root = np.zeros((len(estimate.free), spread.shape[1]))
    root[estimate.free] = spread[:free]
    step = (
        path_step(model, data.times, estimate.nodes, data.inputs) if model.is_stochastic else np.inf
    )
    trust = replace(
        uncertainty_of(estimate.but(looseness=0.0)),
        root=root,
        quantile=float(special.stdtrit(max(data.seen.sum() - len(spread), 1), 0.975)),
        substep=data.spacing / fineness(estimate),
        path_step=min(step, data.spacing),
    )
    intervals, found = curvature_intervals(model, trust), list[Finding]()
    if isinstance(request.model, System) and local.finite:
        found, lost = diagnosis.diagnose(optima, estimate, _influence(local), root)
        intervals = diagnosis.unbounded(intervals, lost, request.model)
    forecasts = Forecasts(estimate)
    determined = np.sum(
        1 - local.prior * np.sum(spread**2, axis=1).clip(max=1 / (local.prior + 1e-300))
    )
    verdict, reason, findings = grade(
        tested.held,
        forecasts.odds().take(forecasts.scored),
        float(determined),
        estimate.converged and local.finite,
        found + forecasts.faults(),
    )
    sensors = local.problem.sharing @ spread[free:] * estimate.column_scales[:, None] ** 2
    noises = _process_noise(estimate, root) + [
        (f"sensor: {name}", sigma**2, np.linalg.norm(row))
        for name, sigma, row in zip(model.outputs, estimate.sigma, sensors, strict=True)
    ]
    return Record(
        model=placed_model(estimate),
        roles=data.roles,
        title=tested.title,
        parameters=intervals,
        noise=tuple(estimate.sigma.tolist()),
        noise_intervals=tuple(
            Interval(
                name,
                *np.sqrt(
                    np.maximum(value + np.array([0, -1, 1]) * trust.quantile * error, 0)
                ).tolist(),
            )
            for name, value, error in noises
        ),
        uncertainty=trust,
        verdict=verdict,
        reason=reason,
        findings=findings,
        validation=tested.validation,
        means=tuple(np.nanmean(request.data.measured, axis=0).tolist()),
        reading=request.reading,
        learned_terms=plain_terms(estimate),
        history=History(estimate.history, "round", "deviance for each value"),
        shown=Shown(
            request.tables, request.data, tested.forecasts.estimate.data.rows[tested.holdout.rows]
        ),
    )


def _influence(local: Local) -> diagnosis.Influence:
    count = len(local.point.model.parameter_names)
    own, sensors = local.effects[:, 1 : 1 + count], local.effects[:, 1 + len(local.point.free) :]
    left = own - sensors @ np.linalg.lstsq(sensors, own)[0]
    errors = np.linalg.norm(local.root[:count], axis=1)
    return diagnosis.Influence(left, np.linalg.norm(own, axis=0), errors)


def _process_noise(estimate: Estimate, root: np.ndarray) -> list[tuple[str, float, float]]:
    """For each driven state: the variance that it gains in unit time, on average over the data,
    and the standard error of that."""
    model, data = estimate.model, estimate.data
    if not model.is_stochastic:
        return []
    rows = np.linspace(0, len(data) - 1, 2048).astype(int)
    slopes, values = _gained(model, data.times[rows], estimate.nodes[rows], data.inputs[rows])
    errors = np.linalg.norm(np.asarray(slopes) @ root, axis=1)
    return [
        (f"process: {name}", float(value), float(error))
        for name, value, error in zip(model.states, np.asarray(values), errors, strict=True)
        if value or error
    ]


@jax.jit
def _gained(model: Model, *points: jax.Array) -> tuple[jax.Array, jax.Array]:
    def average(theta: jax.Array) -> tuple[jax.Array, jax.Array]:
        found = jnp.diag(
            jax.vmap(model.replace(theta=theta).process_covariance)(*points).mean(axis=0)
        )
        return found, found

    return jax.jacrev(average, has_aux=True)(model.theta)
