"""Fits that the time limit cut short, and that would otherwise be good."""

from dataclasses import replace
from functools import partial

from inference.tank import THETA
from pipeline.cases import case
from pipeline.handmade import concerns_of, learned, typed

from nullcline.models.base import Model
from nullcline.pipeline.checks.time_limit import cut_short


def _network(patterned=False, **fields):
    solution = learned(0.02, patterned)
    model = Model(THETA, ("x",), ("x",), ())
    return replace(solution, **{"model": model, "straying": solution.along, **fields})


def _with_straying(solution):
    return replace(solution, straying=solution.along)


SOLUTIONS = {
    "a network": _network,
    "typed": lambda: _with_straying(typed()),
    "sparse": lambda: _with_straying(learned()),
    "patterned": partial(_network, patterned=True),
    "not converged": partial(_network, converged=False),
    "by Adam": partial(_network, straying=None),
}
MISSED = "may have missed a better model", "time-limit"


@case("before it was finished", "time-limit", raised=False, spared=True)
@case("then converged", "time-limit", "good", raised=True, spared=False)
def last_fit_of_a_network(finished):
    return concerns_of(_network(), checks=[partial(cut_short, 5, finished)])


@case(*MISSED, raised="typed", spared="a network")
@case(*MISSED, raised="sparse", spared="a network")
@case(*MISSED, raised="patterned", spared="a network")
@case(*MISSED, raised="not converged", spared="a network")
@case(*MISSED, raised="by Adam", spared="a network")
def search_alone(kind):
    return concerns_of(SOLUTIONS[kind](), checks=[partial(cut_short, 5, True)])
