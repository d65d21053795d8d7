"""How a model whose state may stick is fitted.

Each node at a switch puts a kink in the cost of multiple shooting, or under the trapezoid rule a
jump. Where a state sticks, many nodes lie on one, and nearly every step fails. So switches are
rounded while the nodes are loose, and tight nodes give way to a free run.
"""

from collections.abc import Callable

import numpy as np

from nullcline.inference.estimate import LOOSE, Estimate
from nullcline.language.tree import Name
from nullcline.models.rounded import with_widths

# Of a level's root mean square: the half-width over which the rates change. Much less would jam the
# descent again, and with much more, dry friction would pass for viscous.
_WIDTH = 0.1
# A rounded body creeps where it should stick, which tighter nodes forgive less. So the width goes
# as this power of the process noise, and ends near a hundredth.
_NARROWING = 0.7
# The share by which the parameters are nudged; far above the solver's error.
_NUDGE = 1e-5
# A free run that multiplies that more, in its states' scales, is chaotic or unstable. An
# oscillation takes some hundreds of periods to do so.
_MOST_GROWTH = 2e3


def runs_better_freely(estimate: Estimate) -> bool:
    """Whether a state may stick, and a free run depends tamely on the parameters."""
    model = estimate.model
    if not (model.is_hybrid and estimate.system.sliding_levels):
        return False
    theta = model.theta * (1 + _NUDGE * np.cos(np.arange(len(model.theta))))
    change = estimate.with_theta(theta).simulate() - estimate.simulate()
    growth = np.sqrt(np.mean(change**2, axis=0)) / (_NUDGE * estimate.scales)
    return bool(np.all(growth < _MOST_GROWTH))


def while_rounded(fit: Callable[[Estimate], Estimate], start: Estimate) -> Estimate:
    """The result of that fit, during which the switches are rounded if the nodes are loose."""
    if not (start.process.is_loose and _can_round(start)):
        return fit(start)
    levels = start.kernel.evaluate(start.system.switches.levels, start.points)
    share = _WIDTH * min(start.process.level / LOOSE, 1.0) ** _NARROWING
    # Powers of two, so that few models have to be traced.
    widths = 2 ** np.round(np.log2(share * np.sqrt(np.mean(levels**2, axis=0))))
    rounded = start.but(model=with_widths(start.model, tuple(widths.tolist())))
    # The rates of one side may be undefined on the other.
    if not (widths.all() and np.isfinite(rounded.kernel.rates(start.points)).all()):
        return fit(start)
    found = fit(rounded)
    return found.but(model=with_widths(found.model, ()))


def _can_round(estimate: Estimate) -> bool:
    """Whether all that jumps is the rates, at levels of the states that no parameter moves. Those
    that one does are placed between rows instead."""
    if not estimate.model.is_hybrid:
        return False
    system = estimate.system
    switches, parameters = system.switches, (Name(name).label for name in system.parameters)
    are_plain = len(system.sliding_levels) == len(switches.direct_levels) == len(switches.levels)
    are_fixed = switches.uses(*switches.levels).isdisjoint(parameters)
    return are_plain and are_fixed and not (system.events or system.state_delays)
