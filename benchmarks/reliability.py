"""Whether `neural` works from every seed, and whether more rows make it worse."""

import time

import numpy as np
from common import parser
from scaling import van_der_pol
from study_protocol import distances, table_for

import nullcline as nc


def timed_fit(table, seed):
    began = time.perf_counter()
    fit = nc.fit(table, "neural", seed=seed)
    return fit, f"{time.perf_counter() - began:.1f} s, {fit.verdict}"


def seeds(first, count):
    """Clean FitzHugh-Nagumo: the mean distance after one time unit from 85 new starts."""
    errors = []
    for seed in range(first, first + (count or 20)):
        fit, outcome = timed_fit(table_for("runs", "D", seed), seed)
        errors.append(distances(fit.model, "pair test", "D", seed).mean())
        print(f"seed {seed}: {errors[-1]:.1e}, {outcome}", flush=True)
    median, worst = np.median(errors), max(errors)
    print(f"median {median:.1e}; worst {worst:.1e}, which is {worst / median:.1f} times as much")


def rows(first, count):
    """Van der Pol, ten runs cut to each length: the RMSE of free runs from ten new starts."""
    for seed in range(first, first + (count or 3)):
        table, fresh = van_der_pol(np.random.default_rng(seed), 10, 10_000)
        for length in (50, 500, 10_000):
            fit, outcome = timed_fit(table.groupby("run").head(length), 0)
            error = fit.score(fresh).rmse.mean()
            print(f"seed {seed}, 10 runs of {length:,} rows: {error:.2g}, {outcome}", flush=True)


TASKS = {task.__name__: task for task in (seeds, rows)}


def main():
    options = parser(__doc__)
    options.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    options.add_argument("--count", type=int, help="of seeds")
    given = options.parse_args()
    for task in given.tasks:
        TASKS[task](given.seed, given.count)


if __name__ == "__main__":
    main()
