"""Holding the nodes of long runs together from end to end, where the evidence allows it."""

from nullcline.inference.estimate import EXACT, TIGHT, Estimate
from nullcline.inference.hyperparameters import evidence_deviance, refine
from nullcline.time_limit import out_of_time

# From the evidence's last level of process noise, two such steps lead to exact nodes.
_FACTOR = 11.0
# Nodes act as a free run over about 1/level rows. With fewer such stretches in a run than this,
# joining them tells little more.
_LEAST_STRETCHES = 3.0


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
