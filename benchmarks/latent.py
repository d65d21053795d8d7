"""Latent ODEs: 200 noisy sensors that depend nonlinearly on a few states.

    python benchmarks/latent.py                      every case
    python benchmarks/latent.py lorenz-bump --seed 1 one case

Each fit is `nc.fit(table)`, which must find the latents itself. Errors are of forecasts of new runs
from their first 10 rows, against the sensors' true values, as a share of the spread. The peer is
dynamic mode decomposition, with the rank that does best on those same forecasts.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import nullcline as nc

WARM_UP = 10


def lorenz(_, x):
    return [10 * (x[1] - x[0]), x[0] * (28 - x[2]) - x[1], x[0] * x[1] - 8 / 3 * x[2]]


def rossler(_, x):
    return [-x[1] - x[2], x[0] + 0.2 * x[1], 0.2 + x[2] * (x[0] - 5.7)]


def wake(_, x):
    """The mean-field model of the flow behind a cylinder."""
    growth = 0.2 - 0.2 * x[2]
    return [growth * x[0] - x[1], x[0] + growth * x[1], 0.5 * (x[0] ** 2 + x[1] ** 2 - x[2])]


def filtered_van_der_pol(_, x):
    return [x[1], (1 - x[0] ** 2) * x[1] - x[0], 0.4 * (x[0] ** 2 - x[2])]


# The field, the box of starts, the time before a run is recorded, the runs, the rows of each, their
# step, and the rows that are forecast: for chaos, about one Lyapunov time.
SYSTEMS = {
    "wake": (wake, ([-1.5, -1.5, 0], [1.5, 1.5, 2]), 0, 20, 120, 0.15, 100),
    "vanderpol": (filtered_van_der_pol, ([-2.5, -2.5, 0], [2.5, 2.5, 4]), 0, 15, 150, 0.1, 100),
    "lorenz": (lorenz, ([-10, -10, 15], [10, 10, 35]), 5, 1, 3000, 0.02, 50),
    "rossler": (rossler, ([-5, -5, 0], [5, 5, 1]), 50, 1, 3000, 0.1, 100),
}
# The noise, and whether there are blanks and uneven times.
CASES = {
    "wake-tanh": (0.05, True),
    "wake-bump": (0.03, False),
    "vanderpol-product": (0.1, True),
    "vanderpol-bump": (0.05, True),
    "lorenz-tanh": (0.05, False),
    "lorenz-bump": (0.05, True),
    "rossler-product": (0.03, True),
    "lorenz-sine": (0.1, True),
    "vanderpol-sine": (0.05, True),
    "lorenz-network": (0.1, True),
    "rossler-network": (0.05, False),
    "wake-network": (0.1, True),
}


def sensors(kind, states, count, rng):
    """A function from states to readings, each in units of its own."""
    mean, size = states.mean(axis=0), states.std(axis=0)
    first, second = rng.normal(size=(2, states.shape[1], count)) / np.sqrt(states.shape[1])
    bias, centres = rng.normal(size=(2, count)), (rng.choice(states, count) - mean) / size
    widths, units = rng.uniform(0.8, 1.6, count), 10 ** rng.uniform(-3, 3, count)
    inner, outer = (
        rng.spawn(1)[0].normal(size=each) for each in ((len(mean) + 1, 32), (32, count))
    )

    def read(x):
        x = (x - mean) / size
        if kind == "tanh":
            values = np.tanh(1.5 * x @ first + 0.5 * bias[0])
        elif kind == "product":
            values = (x @ first + bias[0]) * (x @ second + bias[1])
        elif kind == "sine":
            values = np.sin(1.5 * x @ first + 2 * bias[0])
        elif kind == "network":
            hidden = np.tanh(0.7 * x @ inner[1:] + 0.5 * inner[0])
            values = np.tanh(1.5 * hidden @ outer / np.sqrt(32))
        else:
            values = np.exp(-np.sum((x[:, None] - centres) ** 2, axis=2) / (2 * widths**2))
        return units * (values + 3 * bias[1])

    return read


def runs(system, count, rows, uneven, rng):
    field, box, skipped, _, _, step, _ = SYSTEMS[system]
    found = []
    for run in range(count):
        times = np.cumsum(step * (rng.uniform(0.4, 1.6, rows) if uneven else np.ones(rows)))
        span, start = (-skipped, times[-1]), rng.uniform(*box)
        states = solve_ivp(field, span, start, "DOP853", times, rtol=1e-9, atol=1e-9).y.T
        found.append(np.column_stack([np.full(rows, run), times, states]))
    return np.vstack(found)


def problem(case, seed=0, columns=200):
    """The table to fit; new runs as measured; and their true values."""
    (system, kind), (noise, messy), rng = case.split("-"), CASES[case], np.random.default_rng(seed)
    count, rows, _, ahead = SYSTEMS[system][3:]
    own, new = runs(system, count, rows, messy, rng), runs(system, 12, WARM_UP + ahead, messy, rng)
    read = sensors(kind, own[:, 2:], columns, rng)
    sigma = noise * read(own[:, 2:]).std(axis=0)

    def table(path, sigma):
        values = pd.DataFrame(rng.normal(read(path[:, 2:]), sigma)).add_prefix("s")
        return pd.concat([pd.DataFrame({"run": path[:, 0], "t": path[:, 1]}), values], axis=1)

    fitted = table(own, sigma)
    if messy:
        blank = (rng.random((len(own), columns)) < 0.1) | (rng.random((len(own), 1)) < 0.03)
        fitted.iloc[:, 2:] = fitted.iloc[:, 2:].mask(blank)
    return fitted, table(new, sigma), table(new, 0)


def by_modes(table, new, names, rank):
    """Forecasts by a linear equation in the leading principal components."""
    mean, size = table[names].mean(), table[names].std()
    values = ((table[names].interpolate(limit_direction="both") - mean) / size).to_numpy()
    modes = np.linalg.svd(values, full_matrices=False)[2][:rank]
    amounts, same = (
        np.column_stack([values @ modes.T, np.ones(len(values))]),
        np.diff(table.run) == 0,
    )
    rates = np.diff(amounts, axis=0)[same] / np.diff(table.t)[same, None]
    roots, vectors = np.linalg.eig(
        np.linalg.lstsq((amounts[1:] + amounts[:-1])[same] / 2, rates)[0].T
    )
    found = []
    for _, run in new.groupby("run"):
        start = np.r_[modes @ ((run[names].iloc[WARM_UP - 1] - mean) / size), 1]
        growth = np.exp(np.outer(run.t - run.t.iloc[WARM_UP - 1], roots))
        found.append(((growth * np.linalg.solve(vectors, start)) @ vectors.T).real[:, :-1] @ modes)
    return pd.DataFrame(np.vstack(found), columns=names) * size + mean


def measure(case, seed, model="auto", **options):
    table, new, true = problem(case, seed)
    names, later = list(table)[2:], new.groupby("run").cumcount() >= WARM_UP
    began = time.process_time()
    fit = nc.fit(table, model, **options)
    seconds = time.process_time() - began
    found = fit.predict(new.mask(np.outer(later, new.columns.isin(names))), bands=True)
    low, high = (found[[f"{n}_{end}" for n in names]].to_numpy() for end in ("low", "high"))

    def errors(forecast):
        """Of each run."""
        shares = ((forecast[names] - true[names]) / table[names].std())[later].to_numpy()
        squares = np.mean(shares.reshape(new.run.nunique(), -1) ** 2, axis=1)
        return np.sqrt(np.nan_to_num(squares, nan=np.inf))

    def error(forecast):
        return np.sqrt(np.mean(errors(forecast) ** 2))

    peer = min(error(by_modes(table, new, names, rank)) for rank in (3, 6, 12, 24))
    covered = ((low <= new[names]) & (new[names] <= high))[later].to_numpy().mean()
    print(
        f"{case:18} {len(fit.model.outputs)} latents, {fit.verdict}, error {error(found):.3f}, "
        f"median run {np.median(errors(found)):.3f}, "
        f"held out {fit.record.validation.relative():.3f}, bands {covered:.3f}, {seconds:.0f} s of "
        f"CPU; modes {peer:.3f}",
        flush=True,
    )
    return fit


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    warnings.filterwarnings("ignore", "outside-data")
    for each in asked.cases:
        measure(each, asked.seed)
