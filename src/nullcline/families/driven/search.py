"""Adding terms to linear plants, one at a time, for as long as the simulation error pays for them."""

from collections.abc import Sequence

import numpy as np

from nullcline.families.driven.choice import best_of, pruned, ranked
from nullcline.families.driven.linear import time_constant, with_lags
from nullcline.families.driven.simulation import Simulation
from nullcline.families.driven.terms import freed, promising
from nullcline.time_limit import out_of_time

# The plants that are followed in each round. Terms change which order and which states suit best,
# so several begin.
_FOLLOWED = 5, 4, 3, 3, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1
# The terms that are fitted in a round, of which one is kept.
_TRIED = 4
# Rounds without a gain, after which a plant is left. One term may pay only with the next.
_PATIENCE = 2
# A stretch lasts at least so many time constants, and a run is cut into at most so many.
_SETTLING, _MOST_STRETCHES = 10, 16


def nonlinear_plants(linear: Sequence[Simulation], hidden: int | None = None) -> list[Simulation]:
    """The best that grows from these, which are of rising order. Its rows are cut into stretches,
    so that an integrator's drift, which any term could mimic, does not decide."""
    best = best_of(linear)
    rows = best.rows
    length = max(_SETTLING * time_constant(best) / rows.data.spacing, len(rows) / _MOST_STRETCHES)
    rows = rows.in_stretches(int(length))
    chosen = linear[: max(linear.index(best) + 1, 2)] if hidden is None else linear[-2:]
    lower = [each.on(rows).fitted(8) for each in chosen]
    # A lag before a mere integrator is the plant of the next order.
    settling = [fit for fit in lower[:2] if any("x" in each.text for each in fit.plant.terms)]
    lagged = [best_of([each.fitted(12) for each in with_lags(fit)]) for fit in settling]
    starts = [each for each in (*lower, *lagged) if np.isfinite(each.misfit)]
    if hidden is not None:
        starts = [each for each in starts if each.plant.sizes == linear[-1].plant.sizes]
    return grown(starts) if starts else []


def grown(fits: Sequence[Simulation]) -> list[Simulation]:
    """The best of these fits to the same rows, and of all that further terms make of them."""
    # For each line of descent: its latest fit, its best, and the rounds since that.
    lines = [(each, each, 0) for each in ranked(fits)]
    found = list(fits)
    for followed in _FOLLOWED:
        order = ranked([latest for latest, _, _ in lines])
        lines, before = [], sorted(lines, key=lambda line: order.index(line[0]))[:followed]
        for latest, best, idle in before:
            if out_of_time() or best_of(found).is_exact or not (larger := _larger(latest)):
                continue
            if best_of([best, larger]) is larger:
                found.append(larger := pruned(larger))
                lines.append((larger, larger, 0))
            elif idle + 1 < _PATIENCE:
                lines.append((larger, best, idle + 1))
        if not lines:
            break
    return ranked(found)


def _larger(fit: Simulation) -> Simulation | None:
    """With the one more term that does best."""
    tried = [each.fitted(4) for each in (*promising(fit, _TRIED), *freed(fit))]
    tried = [each for each in tried if np.isfinite(each.misfit)]
    return best_of(tried).fitted(12) if tried else None
