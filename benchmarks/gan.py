"""The gan method beside the filter: the mean and spread of paths from one start, at three times.

Each line has the worst of those errors for one seed. `start` is the generator after three steps.
The data and the truth come from fine Euler steps in NumPy, not from nullcline.
"""

import time
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from common import each, parser
from stochastic import table

import nullcline as nc

# The sampling error of a mean or a spread is then about 1%.
PATHS = 10_000


class Task(NamedTuple):
    drift: Callable
    noise: Callable
    step: float
    # Where the paths begin, and the rows after that at which they are compared.
    start: dict
    rows: tuple
    runs: int = 400
    samples: int = 40
    sensor: float = 0.0


def oscillator(z):
    x, v = z.T
    return np.column_stack([v, (1 - x**2) * v - x])


RELAXING = Task(np.negative, lambda _: 0.5, 0.1, {"x": 1.5}, (5, 10, 15))
WELL = Task(lambda x: x - x**3, lambda _: 0.5, 0.2, {"x": 0.5}, (3, 10, 25))
TASKS = {
    "ornstein-uhlenbeck": RELAXING,
    "double-well": WELL,
    "one-noisy-record": WELL._replace(runs=1, samples=16_000, sensor=0.1),
    "van-der-pol": Task(
        oscillator, lambda _: np.array([0.2, 0.4]), 0.1, {"x": 1, "v": 2}, (3, 15, 20)
    ),
}
METHODS = {"gan": "gan", "filter": "filter", "start": nc.GAN(steps=1)}


def sampled(task, starts, samples, sensor, rng):
    return table(task.drift, task.noise, starts, task.step, samples, sensor, rng, list(task.start))


def moments(paths, task):
    by_time = paths.groupby(np.round(paths.t / task.step))[list(task.start)]
    return np.array([by_time.mean().loc[list(task.rows)], by_time.std().loc[list(task.rows)]])


@cache
def truth(name):
    task = TASKS[name]
    starts = np.tile(list(task.start.values()), (4 * PATHS, 1))
    return moments(sampled(task, starts, task.rows[-1] + 1, 0, np.random.default_rng(0)), task)


@cache
def measured(name, seed):
    task, rng = TASKS[name], np.random.default_rng(seed)
    starts = rng.uniform(-2, 2, (task.runs, len(task.start)))
    return sampled(task, starts, task.samples, task.sensor, rng)


def run(name, method, seed):
    task, data = TASKS[name], measured(name, seed)
    began = time.process_time()
    fit = nc.fit(data, "neural", stochastic=True, method=METHODS[method], seed=seed)
    seconds = time.process_time() - began
    paths = fit.simulate(task.start, task.step * np.array([0, *task.rows]), paths=PATHS)
    mean, spread = np.abs(moments(paths, task) / truth(name) - 1).max(axis=(1, 2))
    codes = [finding.code for finding in fit.findings]
    line = f"mean {mean:.1%}, spread {spread:.1%}, {seconds:.1f} s of CPU, {fit.verdict} {codes}"
    return max(mean, spread) < 0.1, f"{name}, {method}, seed {seed}: {line}"


def main():
    options = parser(__doc__)
    # Van der Pol takes over twice as long as the rest together.
    options.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS)[:-1])
    options.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    options.add_argument("--seeds", type=int, default=5, help="how many")
    given = options.parse_args()
    seeds = range(given.seed, given.seed + given.seeds)
    for name in given.tasks:
        for method in given.methods:
            passed = 0
            for is_close, line in each(partial(run, name, method), seeds, given.jobs):
                passed += is_close
                print(line, flush=True)
            print(f"{name}, {method}: within 10% on {passed} of {len(seeds)} seeds\n", flush=True)


if __name__ == "__main__":
    main()
