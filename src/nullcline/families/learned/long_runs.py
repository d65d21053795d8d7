"""Long runs: testing a driven model on them, and holding their nodes together from end to end."""

import numpy as np

from nullcline.data.dataset import Data
from nullcline.families.learned import SEVERAL_STATES, most_working_rows
from nullcline.inference.estimate import EXACT, TIGHT, Estimate
from nullcline.inference.hyperparameters import evidence_deviance, refine
from nullcline.pipeline.holdout import Holdout, hold_out
from nullcline.pipeline.sampling import in_blocks
from nullcline.time_limit import out_of_time

# From the evidence's last level of process noise, two such steps lead to exact nodes.
_FACTOR = 11.0
# Nodes act as a free run over about 1/level rows. With fewer such stretches in a run than this,
# joining them tells little more.
_LEAST_STRETCHES = 3.0
# Values of the columns that a driven model is simulated through. More would seldom change it.
_MOST_SIMULATED = 120_000
# Rows of an average run. With fewer, a free run shows no more than the steps that it is made of.
_LEAST_ROWS = 30
# Rows before a held-out block, from which a model finds its state there.
_LEAD = 50


def is_driven(data: Data) -> bool:
    """Whether inputs move a few columns, through runs that are long enough to show how."""
    roles = data.roles
    is_small = max(len(roles.outputs), len(roles.inputs)) < SEVERAL_STATES
    varies = bool(roles.inputs) and np.ptp(data.inputs, axis=0).any()
    return bool(is_small and varies and data.seen.sum(axis=0).min() >= _LEAST_ROWS * len(data.runs))


def simulated_part(data: Data) -> Data:
    """All the rows, unless there are very many."""
    return in_blocks(data, _MOST_SIMULATED // len(data.scales))


def long_hold_out(data: Data) -> Holdout | None:
    """Unbroken stretches of a driven record that is too long to fit candidates to; else None. In
    the short blocks of a sample, a small error in a rate has no time to add up."""
    if is_driven(data) and len(data) > most_working_rows(data):
        return hold_out(simulated_part(data))
    return None


def as_whole_runs(holdout: Holdout) -> Holdout:
    """Its held-out rows as runs of their own, for a model that has no nodes beside them."""
    data, kept = holdout.data, holdout.rows.copy()
    for begin in np.flatnonzero(holdout.rows & ~np.roll(holdout.rows, 1)):
        kept[max(begin - _LEAD, data.run_begin[begin]) : begin] = True
    return Holdout(data.keep(kept), np.ones(kept.sum(), dtype=bool), holdout.description)


def joined(estimate: Estimate) -> Estimate:
    """The fit with less process noise than the evidence's ladder reaches, for as long as the
    evidence rises. Over a whole run, an error in a period or in a slow rate adds up and shows."""
    longest = max(run.stop - run.start for run in estimate.data.runs)
    level = estimate.process.level
    if level > 2 * TIGHT or level * longest < _LEAST_STRETCHES:
        return estimate
    deviance = evidence_deviance(estimate)
    while level > 2 * EXACT and not out_of_time():
        level /= _FACTOR
        tighter = refine(estimate.with_process(level=level), rounds=2, least_gain=0.3)
        before, deviance = deviance, evidence_deviance(tighter)
        if not (tighter.converged and deviance < before):
            break
        estimate = tighter
    return estimate
