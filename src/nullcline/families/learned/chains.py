"""Starts for learned models with hidden states.

Each hidden state is the rate of an earlier state, its parent, less any direct effect of the inputs.
Every observable system can be written so, and it leaves the hidden states no freedom to drift in
scale or to mix.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nullcline.data.dataset import Data, half_range
from nullcline.families.learned.subspace import Subspace, identify
from nullcline.inference.estimate import LOOSE, TIGHT, Estimate, ProcessNoise
from nullcline.inference.first_nodes import differences, loose_start
from nullcline.models.base import Model
from nullcline.shapes import Float, PerRow, StateMatrix


@dataclass(frozen=True)
class Chains:
    """The parent of each hidden state, and a linear field in those states if one is known."""

    parents: tuple[int, ...]
    linear: StateMatrix | None
    # The typical rate of change, as a share of a state's size.
    rate: float

    @classmethod
    def of(cls, data: Data, hidden: int, subspace: Subspace | None) -> "Chains":
        """Each parent is the state whose rate adds most to a linear model; with no such model,
        the first states in order."""
        columns = data.measured.shape[1]
        rate = _typical_rate(data)
        if subspace is None or len(subspace.directions.T) < columns + hidden:
            return cls(tuple(range(hidden)), None, rate)
        field, rows = subspace.dynamics(columns + hidden)
        parents: list[int] = []
        sizes = list(data.scales)
        for _ in range(hidden):
            parents.append(
                max(
                    set(range(len(rows))) - set(parents),
                    key=lambda at: _novelty(rows, rows[at] @ field),
                )
            )
            rows = np.vstack([rows, rows[parents[-1]] @ field / rate])
            sizes.append(sizes[parents[-1]] * rate)
        if np.linalg.cond(rows) > 1e9:
            return cls(tuple(parents), None, rate)
        change = rows * np.array(sizes)[:, None]
        return cls(tuple(parents), change @ field @ np.linalg.inv(rows) / sizes, rate)

    @classmethod
    def identified(cls, data: Data, hidden: int) -> "Chains":
        """With the help of subspace identification."""
        return cls.of(data, hidden, identify(data, len(data.scales) + hidden))

    def start(self, data: Data, noise: str) -> Estimate:
        """Loose nodes, on smoothed differences. Nearly all the process noise is at the end of each
        chain, so that the hidden states stay the rates that they are meant to be."""
        measured = loose_start(data, noise)
        paths, depths = list(measured.nodes.T), [0] * len(data.scales)
        stride = min(self.rate * data.spacing, 1.0)
        for parent in self.parents:
            paths.append(differences(data, _smoothed(data, paths[parent], int(0.25 / stride))))
            depths.append(depths[parent] + 1)
        shares = np.ones(len(paths))
        for hidden, parent in reversed(list(enumerate(self.parents, len(data.scales)))):
            shares[parent] = shares[hidden] * stride * 0.5
        roles, nodes = data.roles, np.column_stack(paths)
        model = Model(
            np.zeros(0),
            roles.outputs + _names(len(self.parents), data),
            roles.outputs,
            roles.inputs,
        )
        driven = bool(roles.inputs) and self.linear is not None
        # Loose hidden nodes would let an unstable field be steered through a driven run.
        ceiling = TIGHT if driven else LOOSE / stride ** max(depths)
        scales = np.r_[data.scales, half_range(nodes)[len(data.scales) :]]
        process = ProcessNoise(max(LOOSE, ceiling / 30), shares, ceiling)
        return Estimate.begin(data, model, nodes, scales, noise).but(process=process)


def _names(count: int, data: Data) -> tuple[str, ...]:
    roles, stem = data.roles, "h"
    while any(
        f"{stem}{n + 1}" in (*roles.outputs, *roles.inputs, roles.time, roles.run)
        for n in range(count)
    ):
        stem += "_"
    return tuple(f"{stem}{n + 1}" for n in range(count))


def _novelty(rows: Float[np.ndarray, "known order"], row: Float[np.ndarray, " order"]) -> float:
    """The part of a row that the others cannot make."""
    return float(np.linalg.norm(row - np.linalg.lstsq(rows.T, row)[0] @ rows))


def _typical_rate(data: Data) -> float:
    """One over the time in which a column moves by its standard deviation, noise aside."""
    moved = partial(data.change_over, data.filled())
    lag, longest = 1, max(run.stop - run.start for run in data.runs)
    noise = np.clip((4 * moved(1) - moved(2)) / 3, 0, 1) if longest > 2 else 0
    while 3 * lag < longest and np.max(moved(lag) - noise) < 0.3:
        lag = max(lag + 1, int(1.3 * lag))
    return float(np.sqrt(max(np.max(moved(lag) - noise), 0.01)) / (lag * data.spacing))


def _smoothed(data: Data, values: PerRow, half_width: int) -> PerRow:
    smooth = values.copy()
    for run in data.runs:
        near = min(half_width, run.stop - run.start - 1)
        window = np.hanning(2 * near + 3)[1:-1]
        padded = np.pad(values[run], near, "reflect", reflect_type="odd")
        smooth[run] = np.convolve(padded, window / window.sum(), "valid")
    return smooth
