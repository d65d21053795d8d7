import numpy as np
from inference.tank import series
from pipeline.cases import case
from pipeline.handmade import bare, concerns_of, densities, held_out
from scipy import signal

from nullcline.data.boxes import Boxes
from nullcline.families.markov.checks import snapshot_concerns, tracked_concerns
from nullcline.families.markov.counting import counted_grid
from nullcline.inference.populations import Snapshots
from nullcline.models.markov import MarkovGrid

MEMORY = "depends on more than its box", "correlated-residuals"
WHITE = np.random.default_rng(0).normal(size=10_000)


def two_boxes(relaxation):
    """A symmetric chain with that relaxation time."""
    stay = (1 + np.exp(-1 / relaxation)) / 2
    chances = np.array([[stay, 1 - stay], [1 - stay, stay]])
    return MarkovGrid.of(("x",), Boxes.over(np.array([[0.0], [1.0]]), 2), chances, 1.0)


def _tracked(values):
    data = series(values)
    return tracked_concerns(counted_grid(data, 30, 1.0), data, 30)


@case("too long for this record", "unidentifiable", raised=10.1, spared=9.9)
def record_of_ten_relaxations(relaxation):
    return tracked_concerns(two_boxes(relaxation), series(WHITE[:101] > 0), 2)


@case(*MEMORY, raised=0.24, spared=0.16)
def memory(echo):
    return _tracked(signal.lfilter([1], [1, 0, -echo], WHITE))


@case(*MEMORY, raised=True, spared=False)
def relaxation_that_grows_with_the_lag(passing):
    # It rests at the mean for long spells, so its errors have no memory. But if it also passes
    # through that box, the box does not tell whether it is at rest.
    values = np.random.default_rng(0).uniform(-1, 1, 10_000)
    moving = values if passing else np.sign(values) * np.abs(values).clip(0.2)
    return _tracked(np.where(np.arange(10_000) % 1000 < 200, 0.03, moving))


def snapshots(surplus=0.0, members=100_000):
    """Of a population that begins in one box, with that share too many in it later."""
    shares = (1 + np.exp(-np.arange(7.0))) / 2 + np.r_[0, 0, np.full(5, surplus)]
    counts = members * np.column_stack([shares, 1 - shares])
    return Snapshots(counts, np.r_[0, np.ones(6, dtype=int)])


@case("more than sampling explains", "miscalibrated", raised=0.115, spared=0.1)
def divergence(surplus):
    return snapshot_concerns(two_boxes(1.0), snapshots(surplus), 6.0)


@case("longer than the snapshots span", "unidentifiable", raised=6.1, spared=5.9)
def snapshots_of_one_relaxation(relaxation):
    return snapshot_concerns(two_boxes(relaxation), snapshots(), 6.0)


@case("no more likely under", "no-better-than-baseline", "poor", raised=0.003, spared=0.004)
def a_chain_is_graded_as_a_random_process(gain):
    held = densities(gain)
    return concerns_of(bare(two_boxes(1.0), log_densities=held), held_out(log_densities=held))
