"""Time and memory against rows, runs and states, as whole processes with a cold cache."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import command, parser

import nullcline as nc

FORCING = 8.0


def paths(field, starts, samples, step, noise, rng, names):
    """By Runge-Kutta steps of a fifth of the sampling, in NumPy."""
    found, h = [starts], step / 5
    for _ in range(samples - 1):
        x = found[-1]
        for _ in range(5):
            a = field(x)
            b = field(x + h / 2 * a)
            c = field(x + h / 2 * b)
            x = x + h / 6 * (a + 2 * b + 2 * c + field(x + h * c))
        found.append(x)
    values = np.swapaxes(found, 0, 1).reshape(-1, len(names))
    values = values + noise * rng.normal(size=values.shape)
    run, sample = np.divmod(np.arange(len(values)), samples)
    return pd.DataFrame({"run": run, "t": step * sample, **dict(zip(names, values.T, strict=True))})


def van_der_pol(rng, runs, samples):
    """Runs with noise 0.05, and ten clean ones from new starts."""

    def field(z):
        return np.column_stack([z[:, 1], (1 - z[:, 0] ** 2) * z[:, 1] - z[:, 0]])

    fresh = paths(field, rng.uniform(-2, 2, (10, 2)), 100, 0.1, 0, rng, "xy")
    return paths(field, rng.uniform(-3, 3, (runs, 2)), samples, 0.1, 0.05, rng, "xy"), fresh


def oscillator(rng, runs, samples):
    """The error is that of free runs from the new starts."""
    table, fresh = van_der_pol(rng, runs, samples)

    def error(fit):
        return f"free-run RMSE {fit.score(fresh).rmse.mean():.1e}"

    return table, error


def lorenz96(rng, size):
    """One run of 2000 samples 0.01 apart, with noise 0.05."""

    def field(x):
        return (np.roll(x, -1, 1) - np.roll(x, 2, 1)) * np.roll(x, 1, 1) - x + FORCING

    names, true = [f"x{at + 1}" for at in range(size)], {}
    table = paths(field, rng.normal(2, 3, (1, size)), 2000, 0.01, 0.05, rng, names)
    for at, name in enumerate(names):
        products = (
            "*".join(names[i] for i in sorted([(at - 1) % size, (at + k) % size])) for k in (1, -2)
        )
        terms = dict(zip(("1", name, *products), (FORCING, -1, 1, -1), strict=True))
        true |= {f"{name}': {term}": value for term, value in terms.items()}

    def error(fit):
        found = fit.parameters.value
        worst = (found / pd.Series(true) - 1).abs().max()
        wrong = len(found.index.difference(true))
        return (
            f"{len(found) - wrong} of {len(true)} terms, {wrong} others; worst off by {worst:.1%}"
        )

    return table, error


TASKS = {
    "rows": [
        (oscillator, (runs, 10_000), model) for model in ("sparse", "neural") for runs in (10, 100)
    ],
    "runs": [
        (oscillator, (runs, 50), model) for model in ("sparse", "neural") for runs in (10, 100)
    ],
    "states": [(lorenz96, (size,), "sparse") for size in (5, 40)],
}


def main():
    options = parser(__doc__)
    options.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as name:
        data, model, report = (Path(name, each) for each in ("data.csv", "model.ncl", "r.html"))
        for make, size, kind in (case for task in given.tasks for case in TASKS[task]):
            table, error = make(np.random.default_rng(given.seed), *size)
            table.to_csv(data, index=False, float_format="%.7g")
            printed, seconds, memory = command("fit", data, "-m", kind, "-o", model, "--json")
            print(
                f"{make.__name__} {size}, {len(table):,} rows, {kind}: {seconds:.0f} s, "
                f"{memory:.2f} GB, {json.loads(printed)['verdict']}; {error(nc.load(model))}",
                flush=True,
            )
            if len(table) >= 10**6:
                seconds = command("report", model, data, "-o", report)[1]
                print(
                    f"  its report: {seconds:.0f} s, {report.stat().st_size / 1e6:.2f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
