"""Trying richer models for as long as the best so far leaves room."""

from collections.abc import Callable

from nullcline.data.dataset import Data
from nullcline.families.auto import can_be_sparse
from nullcline.families.driven.candidates import OutputError
from nullcline.families.learned import large_hold_out
from nullcline.families.learned.long_runs import is_driven
from nullcline.families.learned.subspace import identify
from nullcline.families.learned.trials import Contest
from nullcline.families.neural import Neural
from nullcline.families.sparse import Sparse
from nullcline.families.stochastic import FilteringMethod
from nullcline.inference.filter_fits import moved_to
from nullcline.pipeline.candidate import Candidate, Study
from nullcline.pipeline.checks.innovations import innovation_patterns
from nullcline.pipeline.family import MOST_COLUMNS
from nullcline.pipeline.predictors.stochastic import OneStepForecasts
from nullcline.time_limit import out_of_time

# Hidden states that are added unasked; and the rows from which any could be told.
_MOST_ADDED = 5
_LEAST_ROWS_FOR_HIDDEN = 40


def candidates(study: Study) -> list[Candidate]:
    """Sparse equations; with inputs, output-error models; then perhaps a network; then perhaps
    hidden states."""
    contest, hidden, roles = Contest(study), study.options.hidden, study.data.roles
    if not can_be_sparse(study.data, study.options):
        contest.begin(Neural(), 0)()
        return contest.candidates
    sparse = contest.begin(Sparse(), hidden or 0)
    # A network of many states needs far more rows than a search over terms can afford.
    is_large = Neural().is_large(roles, study.options) and len(study.holdout.data) < len(study.data)
    neural = contest.begin(Neural(), hidden or 0, large_hold_out(study.data) if is_large else None)
    if not is_driven(study.data):
        sparse()
    elif _enter_driven(contest, study, sparse):
        return contest.candidates
    if not contest.candidates or (contest.best.leaves_room and not out_of_time()):
        neural()
    may_hide = hidden is None and len(roles.outputs + roles.inputs) <= MOST_COLUMNS
    if may_hide and not (contest.best.is_close or out_of_time()):
        _add_hidden_states(contest, study.holdout.training)
    return contest.candidates


def stochastic_candidates(study: Study, method: FilteringMethod) -> list[Candidate]:
    """A sparse drift; and a network, if the errors show that the drift lacks a term."""
    found = Sparse().stochastic_candidates(study, method)
    forecasts = OneStepForecasts(moved_to(found[0].trial.along, study.data))
    lacks_a_term = any(each.code == "wrong-drift" for each in innovation_patterns(forecasts))
    if lacks_a_term and not out_of_time():
        found += Neural().stochastic_candidates(study, method)
    return found


def _enter_driven(contest: Contest, study: Study, sparse: Callable[[], None]) -> bool:
    """Sparse equations, the best linear model, and perhaps that with further terms. Returns whether
    they settle the search: nothing is left to explain, or a fair model has shown the hidden states.
    """
    is_sampled = contest.holdout is not study.holdout
    # One long column seldom is the whole state, and a search that lacks a state is slow to fail.
    is_put_off = is_sampled and len(study.data.scales) == 1
    if not is_put_off:
        sparse()
    search = OutputError(study, contest.holdout)
    is_settled = bool(contest.candidates) and not contest.best.leaves_room
    if not (contest.candidates and out_of_time()):
        contest.candidates += search.linear(_hidden(contest.best) if is_settled else None)
    if contest.candidates and contest.best.leaves_room and not out_of_time():
        contest.candidates += search.nonlinear()
    lacks_states = contest.candidates and _hidden(contest.best) and contest.best.verdict != "poor"
    if is_put_off and not (lacks_states or (contest.candidates and out_of_time())):
        later, contest.candidates = contest.candidates, []
        sparse()
        contest.candidates += later
    if not contest.candidates or contest.best.verdict == "poor":
        return False
    if not (contest.best.leaves_room and (hidden := _hidden(contest.best))):
        return not contest.best.leaves_room
    # A sample of a long record adds little to a close fit of all of it.
    if not ((is_sampled and contest.best.is_close) or out_of_time()):
        contest.begin(Sparse(), hidden)()
    if not (contest.best.is_close or out_of_time()):
        contest.begin(Neural(), hidden)()
    return True


def _hidden(candidate: Candidate) -> int:
    model = candidate.trial.model
    return len(model.states) - len(model.outputs)


def _add_hidden_states(contest: Contest, training: Data) -> None:
    """One, two, and as many as a linear model shows; then a network."""
    columns = len(training.scales)
    subspace = identify(training, columns + 1)
    if subspace is None or training.seen.any(axis=1).sum() < _LEAST_ROWS_FOR_HIDDEN:
        return
    shown = subspace.order - columns
    # A second state may show too weakly for a linear model to count it.
    if shown < 1 and not (subspace.order == columns == 1):
        return
    counts = [n for n in range(1, _MOST_ADDED + 1) if n <= 2 or n == shown]
    for hidden, enter in [(n, contest.begin(Sparse(), n)) for n in counts]:
        if hidden <= shown or _hidden(contest.best) == hidden - 1:
            enter()
        # Chaos is tested on short forecasts alone, which a model with too few states can pass.
        chaotic = contest.best.validation.horizon is not None
        if not (contest.best.leaves_room or (chaotic and hidden < shown)) or out_of_time():
            return
    if not contest.best.is_close:
        contest.begin(Neural(), max(_hidden(contest.best), 1))()
