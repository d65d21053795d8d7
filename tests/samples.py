"""Tables from known equations, solved by SciPy so that they owe nothing to nullcline."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

COMMAND = [sys.executable, "-m", "nullcline"]
STORED = Path(__file__).parent / "stored"
HOSTILE = ["<script>alert(1)</script>", "=1+1", "$x^$", 'a"); import os', "_\x1b[31m{}%"]
SWING_STARTS = np.array([[0.4, 0], [0, 0.8], [1.5, 0], [-1.2, 0.3], [0.1, -1.3]])


def run(*words, under=(), **options):
    return subprocess.run(
        [*under, *COMMAND, *map(str, words)], capture_output=True, text=True, **options
    )


def stored(kind):
    import nullcline as nc

    return nc.load(STORED / f"format2-{kind}.ncl")


def solve(field, start, times, method="DOP853"):
    span = (times[0], times[-1])
    return solve_ivp(field, span, start, method, times, rtol=1e-11, atol=1e-13).y.T


def sample(field, starts, times, names, noise=0.0, seed=0):
    """A run from each start, with columns run, t and the names."""
    rng = np.random.default_rng(seed)
    runs = []
    for run, start in enumerate(starts):
        path = solve(field, start, times)
        noisy = path + noise * rng.normal(size=path.shape)
        runs.append(pd.DataFrame(noisy, columns=list(names)).assign(run=run, t=times))
    return pd.concat(runs, ignore_index=True)[["run", "t", *names]]


def fitzhugh_nagumo(_, x):
    return [x[0] - x[0] ** 3 / 3 - x[1] + 0.05, (x[0] + 0.7 - 0.8 * x[1]) / 12.5]


def neuron_runs(noise, seed=0):
    starts = np.random.default_rng(seed).uniform(-2, 2, (10, 2))
    return sample(fitzhugh_nagumo, starts, np.arange(21.0), "vw", noise, seed)


def spring(_, x):
    return [x[1], -4 * x[0] - 0.3 * x[1]]


def blanked(table, columns, after):
    """The table with these columns blank from row `after` on."""
    table = table.copy()
    table.loc[table.index[after:], list(columns)] = np.nan
    return table


def codes(fit):
    return {finding.code for finding in fit.findings}


def values(fit):
    return fit.parameters["value"].to_dict()


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(np.asarray(errors, dtype=float)))))


def reloaded(fit, folder):
    import nullcline as nc

    fit.save(folder / "model.ncl")
    return nc.load(folder / "model.ncl")


def relaxing(runs, samples, step, sensor, seed=0):
    """Exact transitions of dx = -x dt + 0.5 dW."""
    rng, keep = np.random.default_rng(seed), np.exp(-step)
    x = rng.normal(0, 0.125**0.5, (runs, samples))
    for at in range(1, samples):
        x[:, at] = keep * x[:, at - 1] + np.sqrt(1 - keep**2) * x[:, at]
    run, index = np.indices(x.shape).reshape(2, -1)
    return pd.DataFrame({"run": run, "t": step * index, "x": rng.normal(x.ravel(), sensor)})


def drifting(t, x):
    """Solves u_t + 0.7 u_x = 0.05 u_xx."""
    return np.exp(-((x + 0.3 - 0.7 * t) ** 2) / (0.2 * (t + 0.5))) / np.sqrt(t + 0.5)


def scattered(count=400, noise=0.0, seed=0):
    """`drifting` at random points."""
    rng = np.random.default_rng(seed)
    t, x = rng.random(count), rng.uniform(-1, 1, count)
    return pd.DataFrame({"t": t, "x": x, "u": drifting(t, x) + noise * rng.normal(size=count)})


def bouncing(amplitudes, phase=0.0):
    """A blob on a spring, by run, time, height and width."""
    places = np.multiply.outer(amplitudes, np.cos(0.3 * np.arange(60) + phase))[..., None, None]
    y, x = np.mgrid[-3:4, -8:9]
    return np.exp(-((x - places) ** 2 + y**2) / 6)


def in_si(table):
    """`scattered` in seconds, metres and kelvin."""
    return table.assign(t=3600 * table.t, x=1e-4 * table.x, u=300 + 20 * table.u)


def logistic_runs(seed=0):
    starts, times = [[0.2], [1], [4], [5]], np.arange(25) * 0.25
    return sample(lambda _, x: 0.8 * x * (1 - x / 3), starts, times, "x", 0.01, seed)


def pendulum(_, x):
    return [x[1], -np.sin(x[0])]


def double_well(runs, samples, seed=0):
    """dx = (x - x³) dt + 0.5 dW by short Euler steps, seen every 0.2 with sensor noise 0.1."""
    rng, substeps = np.random.default_rng(seed), 40
    x, step = rng.uniform(-1.5, 1.5, runs), 0.2 / substeps
    path = np.empty((runs, samples))
    for at in range(samples):
        path[:, at] = x
        for _ in range(substeps):
            x = x + (x - x**3) * step + 0.5 * np.sqrt(step) * rng.normal(size=runs)
    run, index = np.indices(path.shape).reshape(2, -1)
    return pd.DataFrame({"run": run, "t": 0.2 * index, "x": rng.normal(path.ravel(), 0.1)})
