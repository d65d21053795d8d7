"""Whether the data bear out a Markov grid, and are long enough to show its stationary density."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from nullcline.data.boxes import separate_jumps
from nullcline.data.dataset import Data
from nullcline.families.markov.counting import counted_grid
from nullcline.inference.populations import Snapshots
from nullcline.models.markov import MarkovGrid
from nullcline.pipeline.checks.innovations import memory
from nullcline.pipeline.predictors.chain import next_means
from nullcline.pipeline.solution import Concern

# A correlation of the errors with earlier ones that matters. Boxes hide some of the state, so this
# is twice what a filter is allowed.
_MEMORY = 0.2
# At a lag this many times longer, the slowest relaxation time may grow by this factor.
_LONGER, _DISAGREEMENT = 4, 1.5
# With fewer relaxation times in the record, the shares of slow states are off by a third or more.
_LEAST_RELAXATIONS = 10
# The divergence from the counted shares, beyond that of sampling, that matters.
_MISMATCH = 0.02


def tracked_concerns(model: MarkovGrid, data: Data, boxes: int) -> Iterator[Concern]:
    """Of a grid that was counted from these runs."""
    slowest = model.relaxation_times(1).max(initial=0)
    if slowest * _LEAST_RELAXATIONS > data.intervals.sum():
        yield Concern(
            f"The slowest relaxation takes {slowest:.3g}, too long for this record to show the "
            "stationary density. Record for longer, or add runs.",
            "unidentifiable",
        )
        return
    begins, ends = separate_jumps(data, model.lag)
    errors = data.measured[ends] - next_means(model, data)[begins]
    recalled = max(memory(each, data.run[ends]) for each in errors.T)
    # If the box tells all, the relaxation times are the same at any lag.
    longer = _LONGER * model.lag
    coarse = counted_grid(data, boxes, longer) if slowest > longer else None
    later = coarse.relaxation_times(1).max(initial=0) if coarse else slowest
    if recalled > _MEMORY or later > _DISAGREEMENT * slowest:
        yield Concern(
            "Where a run goes next depends on more than its box, so the relaxation times are off. "
            "Use a longer lag or more boxes, or measure another state.",
            "correlated-residuals",
        )


def snapshot_concerns(
    model: MarkovGrid, snapshots: Snapshots, duration: float
) -> Iterator[Concern]:
    """Of a grid that was fitted to these snapshots."""
    counts = snapshots.counts[later := snapshots.lags > 0]
    expected = snapshots.expected(model.matrix)[later] * counts.sum(axis=1, keepdims=True)
    divergence = 2 * special.rel_entr(counts, expected).sum()
    # Poisson draws change the totals, which this form of the divergence allows for.
    by_chance = 2 * special.kl_div(np.random.default_rng(0).poisson(expected), expected).sum()
    by_chance = max(by_chance, np.sum(expected > 1))
    if divergence - 1.3 * by_chance > max(2 * _MISMATCH * counts.sum(), 6 * np.sqrt(by_chance)):
        yield Concern(
            "The snapshots differ from the model's densities by more than sampling explains. The "
            "population may grow, or depend on a state that is not measured.",
            "miscalibrated",
        )
    if (slowest := model.relaxation_times(1).max(initial=0)) > duration:
        yield Concern(
            f"The slowest relaxation takes {slowest:.3g}, longer than the snapshots span, so the "
            "stationary density is extrapolated. Add later snapshots.",
            "unidentifiable",
        )
