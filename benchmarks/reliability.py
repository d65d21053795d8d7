"""Whether `neural` works from every seed, and whether more rows make a network worse."""

import time
from itertools import product

import numpy as np
from common import parser
from scaling import paths, van_der_pol
from study_protocol import distances, table_for

import nullcline as nc


def timed_fit(table, seed, model="neural"):
    began = time.perf_counter()
    fit = nc.fit(table, model, seed=seed)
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


def rest(first, count):
    """The same for a damped pendulum, five runs of which come to rest within 300 rows."""

    def field(z):
        return np.column_stack([z[:, 1], -np.sin(z[:, 0]) - 0.3 * z[:, 1]])

    for seed in range(first, first + (count or 3)):
        rng = np.random.default_rng(seed)
        fresh = paths(field, rng.uniform(-1, 1, (10, 2)), 100, 0.1, 0, rng, "qp")
        table = paths(field, rng.uniform(-1.4, 1.4, (5, 2)), 1000, 0.1, 0.03, rng, "qp")
        for model, length in product((nc.Stable(), nc.Hamiltonian(friction=True)), (200, 1000)):
            fit, outcome = timed_fit(table.groupby("run").head(length), 0, model)
            error = fit.score(fresh).rmse.mean()
            print(f"seed {seed}, {model.name}, {length} rows: {error:.2g}, {outcome}", flush=True)


TASKS = {task.__name__: task for task in (seeds, rows, rest)}


def main():
    options = parser(__doc__)
    options.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    options.add_argument("--count", type=int, help="of seeds")
    given = options.parse_args()
    for task in given.tasks:
        TASKS[task](given.seed, given.count)


if __name__ == "__main__":
    main()
