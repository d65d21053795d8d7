"""From a request for a Markov grid to the record of its fit; and its score on other data."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special

from nullcline.choices import Markov
from nullcline.data.boxes import Boxes, are_snapshots, full_rows, jumps
from nullcline.data.dataset import Data
from nullcline.errors import NullclineError
from nullcline.fitting.checking.holdout import hold_out
from nullcline.fitting.markov.snapshots import Census, fit_bells, refitted
from nullcline.fitting.markov.tracked import (
    counted,
    errors_of,
    jump_errors,
    jump_odds,
    tracked_faults,
)
from nullcline.fitting.stochastic.judging import Odds, grade
from nullcline.models.domain import Domain
from nullcline.models.markov import MarkovGrid
from nullcline.requests.series import Request
from nullcline.result import Finding, Record, Shown, Uncertainty, Validation

_NEGLIGIBLE_CHANCE = 1e-9
# The divergence from the counted shares, beyond that of sampling, that matters.
_MISMATCH = 0.02


@dataclass(frozen=True)
class _Outcome:
    model: MarkovGrid
    validation: Validation
    judgement: tuple[str, str, tuple[Finding, ...]]


def fit_markov(request: Request, choice: Markov) -> Record:
    assert choice.boxes and choice.lag
    data, rng = full_rows(request.data), np.random.default_rng(request.options.seed)
    snapshots = are_snapshots(data)
    outcome = (_from_snapshots if snapshots else _from_runs)(data, choice.boxes, choice.lag, rng)
    model, none = outcome.model, np.zeros(len(data.scales))
    verdict, reason, findings = outcome.judgement
    times = ", ".join(f"{time:.3g}" for time in model.relaxation_times(3))
    return Record(
        model=model.replace(domain=Domain.around(model.states, data.measured)),
        roles=data.roles,
        title=f"a Markov grid, {choice.boxes} boxes a side, from "
        + ("snapshots of a population" if snapshots else "tracked runs"),
        parameters=(),
        noise=(np.nan,) * len(none),
        uncertainty=Uncertainty(
            noise_model="additive",
            sigma=none,
            growth=0.0,
            column_scales=data.scales,
            state_scales=data.scales,
            drift=none,
            spacing=model.lag,
            root=np.zeros((len(model.theta), 0)),
            quantile=1.96,
            stiff=False,
        ),
        verdict=verdict,
        reason=reason,
        findings=findings,
        validation=outcome.validation,
        means=tuple(data.measured.mean(axis=0).tolist()),
        reading=request.reading,
        notes=(f"The slowest relaxation times are {times}.",),
        shown=Shown(request.tables, request.data, np.zeros(0, dtype=int)),
    )


def score_markov(model: MarkovGrid, data: Data) -> Validation:
    if not data.seen.all(axis=1).any() or not len(jumps(data := full_rows(data), model.lag)[0]):
        raise NullclineError(
            f"There is nothing to score: no two full rows are {model.lag:g} apart."
        )
    rng = np.random.default_rng(0)
    if not are_snapshots(data):
        return _jump_validation(model, data, jump_odds(model, data, rng), "")
    census = Census.of(data, model.box_of(data.measured), len(model.cells), model.lag)
    walk = fit_bells(census, model.cells, walk_only=True).matrix()
    return _snapshot_test(model, walk, census, census.lags > 0, data, rng)[1]


def _from_runs(data: Data, boxes: int, lag: float, rng: np.random.Generator) -> _Outcome:
    model, holdout = counted(data, boxes, lag), hold_out(data)
    assert model is not None
    held = Odds(*np.zeros((4, 0)))
    validation = Validation("nothing", ())
    trained = counted(data.keep(~holdout.rows), boxes, lag)
    if trained and holdout.rows.any() and len(jumps(tested := data.keep(holdout.rows), lag)[0]):
        held = jump_odds(trained, tested, rng)
        validation = _jump_validation(trained, tested, held, holdout.description)
    # Counts flatter themselves on their own data, so the held-out jumps alone must show a gain.
    return _Outcome(
        model, validation, grade(held, held, 1, True, tracked_faults(model, data, boxes))
    )


def _jump_validation(model: MarkovGrid, data: Data, odds: Odds, held_out: str) -> Validation:
    return Validation(held_out, jump_errors(model, data), densities=_joint(model, odds))


def _joint(model: MarkovGrid, odds: Odds) -> tuple:
    """A box is of all the states together, so each column has the same figures."""
    return tuple(map(odds.score, model.states))


def _from_snapshots(data: Data, boxes: int, lag: float, rng: np.random.Generator) -> _Outcome:
    grid = Boxes.over(data.measured, boxes)
    census = Census.of(data, grid.of_row, len(grid.cells), lag)
    later = census.lags > 0
    held = later & (np.cumsum(later) % 4 == 2)
    shown = replace(census, counts=census.counts * ~held[:, None])

    def chain(matrix: np.ndarray) -> MarkovGrid:
        chances = sparse.coo_array(matrix * (matrix > _NEGLIGIBLE_CHANCE))
        return MarkovGrid.of(data.roles.outputs, grid, chances, lag).replace(counted=len(data))

    trained, walk = (
        fit_bells(shown, grid.cells),
        fit_bells(census, grid.cells, walk_only=True).matrix(),
    )
    odds, validation = _snapshot_test(chain(trained.matrix()), walk, census, held, data, rng)
    bells = refitted(census, trained)
    model = chain(bells.matrix())
    whole = _snapshot_test(model, walk, census, later, data, rng)[0]
    faults = _snapshot_faults(model, census, data.duration)
    return _Outcome(
        model,
        replace(validation, held_out=f"{held.sum()} of {len(held)} snapshots"),
        grade(odds, whole, bells.theta.size, bells.converged, faults),
    )


def _snapshot_test(
    model: MarkovGrid,
    walk: np.ndarray,
    census: Census,
    scored: np.ndarray,
    data: Data,
    rng: np.random.Generator,
) -> tuple[Odds, Validation]:
    """The odds of each member of the scored snapshots; the errors are those of their means."""
    shares, counts = census.carried(model.matrix), census.counts * scored[:, None]
    members = np.unravel_index(
        np.repeat(np.arange(counts.size), counts.ravel().astype(int)), counts.shape
    )
    pooled = np.broadcast_to(census.counts.sum(axis=0) / census.counts.sum(), counts.shape)
    order = np.argsort(-shares, axis=1)
    ahead = np.empty_like(shares)
    np.put_along_axis(
        ahead, order, np.take_along_axis(shares, order, axis=1).cumsum(axis=1), axis=1
    )
    place = ahead[members] - shares[members] * rng.random(len(members[0]))
    own, walked, independent = (
        np.log(each[members] / model.width.prod())
        for each in (shares, census.carried(walk), pooled)
    )
    odds = Odds(own, walked, independent, place < 0.95)
    means = census.counts / census.counts.sum(axis=1, keepdims=True) @ model.centres
    guesses = shares @ model.centres, pooled @ model.centres, np.roll(means, 1, axis=0)
    scores = errors_of(model, data, [(means - guess)[scored] for guess in guesses])
    return odds, Validation("", scores, densities=_joint(model, odds))


def _snapshot_faults(model: MarkovGrid, census: Census, duration: float) -> list[Finding]:
    later, found = census.lags > 0, []
    counts = census.counts[later]
    expected = census.carried(model.matrix)[later] * counts.sum(axis=1, keepdims=True)
    divergence = 2 * special.rel_entr(counts, expected).sum()
    by_chance = 2 * special.rel_entr(np.random.default_rng(0).poisson(expected), expected).sum()
    by_chance = max(by_chance, np.sum(expected > 1))
    if divergence - 1.3 * by_chance > max(2 * _MISMATCH * counts.sum(), 6 * np.sqrt(by_chance)):
        message = (
            "The snapshots differ from the model's densities by more than sampling explains. The "
            "population may grow, or depend on a state that is not measured."
        )
        found.append(Finding("miscalibrated", message))
    if (slowest := model.relaxation_times(1).max(initial=0)) > duration:
        message = (
            f"The slowest relaxation takes {slowest:.3g}, longer than the snapshots span, so the "
            "stationary density is extrapolated. Add later snapshots."
        )
        found.append(Finding("unidentifiable", message))
    return found
