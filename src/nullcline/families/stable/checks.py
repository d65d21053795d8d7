"""Whether the data bear out what a stable model assumes."""

from collections.abc import Iterator

import numpy as np

from nullcline.inference.estimate import Estimate
from nullcline.pipeline.solution import Concern, Evidence
from nullcline.shapes import PerState

# Shares of a state's size: the distance that counts as at rest, and the least path that could
# show a run coming to rest.
_AT_REST, _LEAST_PATH = 0.05, 0.3
# What is left of the distance from one third of a run to the next, if it has stalled.
STALLED = 0.985


def rest_tolerance(estimate: Estimate) -> PerState:
    """The distance from an equilibrium within which each state counts as at rest."""
    return np.maximum(_AT_REST * estimate.scales, 3 * estimate.state_noise)


def comes_to_rest(evidence: Evidence) -> Iterator[Concern]:
    """A stable model can mimic a limit cycle or a second attractor by creeping, ever so slowly."""
    estimate = evidence.solution.along
    data, nodes = estimate.data, estimate.nodes
    moves = np.linalg.norm(np.diff(nodes / estimate.scales, axis=0), axis=1)[~data.first[1:]]
    if moves.sum() < _LEAST_PATH * len(data.runs):
        return
    both = nodes, np.where(data.seen, data.measured, nodes)
    energies = [estimate.kernel.energy(estimate.points._replace(states=each)) for each in both]
    heights = np.sqrt(np.column_stack(energies))
    near = rest_tolerance(estimate)
    away = np.max(np.abs(nodes - estimate.model.theta[: len(near)]) / near, axis=1)
    thirds = (np.array_split(np.arange(run.start, run.stop), 3) for run in data.runs)
    left = [
        heights[last].mean(axis=0) / heights[middle].mean(axis=0)
        for _, middle, last in thirds
        if len(last) >= 3 and np.median(away[last]) > 1
    ]
    if not left:
        return
    of_nodes, of_measured = np.transpose(left)
    # Tight nodes creep as the model does. Measurements do not, but only together outweigh noise.
    stalled = len(left) if np.median(of_measured) > STALLED else np.sum(of_nodes > STALLED)
    if stalled:
        yield Concern(
            f"A stable model does not fit: {stalled} of {len(data.runs)} runs end away from its "
            "equilibrium and come no nearer, as on a limit cycle or at a second attractor. Use the "
            "model neural, or record until the system comes to rest.",
            "does-not-settle",
            "poor",
        )
