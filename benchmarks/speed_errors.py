"""How far the fields that speed.py's peers find are from FitzHugh-Nagumo's."""

import numpy as np
from common import solve
from study_protocol import table_for


def peer_field(name, arrays):
    """The vector field, from the arrays that this peer saved."""
    if name == "pysindy_cubic":
        return lambda _, x: arrays[0] @ np.prod(x ** arrays[1], axis=1)
    if name == "scipy_typed":
        current, a, b, tau = arrays[0]
        return lambda _, x: [x[0] - x[0] ** 3 / 3 - x[1] + current, (x[0] + a - b * x[1]) / tau]
    bend = (
        np.tanh
        if "optimistix" in name
        else lambda z: np.where(z > 0, z, np.expm1(np.minimum(z, 0)))
    )
    return lambda _, x: arrays[2] @ bend(arrays[0] @ x + arrays[1]) + arrays[3]


def neuron_errors(field, seed):
    """The mean distance after one time unit; and the median over runs of the mean along each."""
    found = []
    for test, average in (("pair test", np.mean), ("rollout test", np.median)):
        runs = [run for _, run in table_for(test, "D", seed).groupby("run")]
        paths = [
            (solve(field, run[["v", "w"]].iloc[0], run.t.to_numpy()), run[["v", "w"]])
            for run in runs
        ]
        found.append(
            average(
                [
                    np.linalg.norm(ours - true, axis=1)[1:].mean()
                    if len(ours) == len(true)
                    else np.inf
                    for ours, true in paths
                ]
            )
        )
    return dict(zip(("pair error", "run error"), found, strict=True))
