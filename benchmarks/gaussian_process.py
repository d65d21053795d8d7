"""The model gp beside neural: how often their 95% bands cover, inside the data and just outside.

A fit sees 8 runs of 30 rows. New runs are forecast for 10 rows from one noisy row, by
`predict(bands=True)`, and the bands are held against new noisy measurements.

A point's distance is that to the nearest point of a true training run, as the largest share of a
state's range. A forecast row is inside if its true run has so far kept within 0.1. It is just
outside if the step to it begins over 0.1 away, and the run has so far kept within 0.3.
"""

import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import each, parser, rmse, solve
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

import nullcline as nc

RUNS, ROWS, NEW_RUNS, AHEAD, NEAR, FAR = 8, 30, 60, 10, 0.1, 0.3
# Of each state's standard deviation, for even and odd seeds.
NOISES = 0.01, 0.05
# The stable form's runs begin within so many times the data's range, and last so many of its runs.
FAR_RANGES, FAR_DURATIONS = 10, 100


class System(NamedTuple):
    rates: object
    box: list
    step: float
    # Whether every run comes to one rest.
    settles: bool = False


def hill(x, power):
    return 1 / (1 + abs(x) ** power)


# The method's constants were chosen on these.
DEVELOPMENT = {
    "logistic": System(lambda x: [0.8 * x * (1 - x / 3)], [(1, 5)], 0.15, True),
    "elimination": System(lambda x: [0.5 - 2 * x / (1 + abs(x))], [(1, 4)], 0.2, True),
    "fitzhugh-nagumo": System(
        lambda v, w: [v - v**3 / 3 - w + 0.5, (v + 0.7 - 0.8 * w) / 12.5], [(-2, 2)] * 2, 0.5
    ),
    "pendulum": System(lambda q, p: [p, -np.sin(q) - 0.5 * p], [(-2, 2), (-1, 1)], 0.3, True),
    "drag": System(lambda x, v: [v, -x - 0.1 * v - 0.5 * v * abs(v)], [(-2, 2)] * 2, 0.3, True),
    "lorenz": System(
        lambda x, y, z: [10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3],
        [(-15, 15), (-20, 20), (10, 40)],
        0.03,
    ),
    "budworm": System(lambda x: [0.5 * x * (1 - x / 10) - x**2 * hill(x, 2)], [(1, 9)], 0.3),
    "cooling": System(lambda x: [1 - x * abs(x) ** 3], [(0.3, 1.8)], 0.04, True),
    "van-der-pol": System(lambda x, y: [y, (1 - x**2) * y - x], [(-2.5, 2.5)] * 2, 0.2),
    "toggle": System(lambda a, b: [3 * hill(b, 2) - a, 3 * hill(a, 2) - b], [(0, 3)] * 2, 0.2),
    "duffing": System(lambda x, v: [v, -x - x**3 - 0.5 * v], [(-1.5, 1.5)] * 2, 0.25, True),
}
# These were first run once the constants were fixed.
REPORT = {
    "gompertz": System(lambda x: [x * np.log(5 / (abs(x) + 1e-9))], [(2, 8)], 0.1, True),
    "tank": System(lambda x: [1 - np.sqrt(abs(x))], [(1.5, 4)], 0.25, True),
    "lotka-volterra": System(lambda x, y: [x * (1 - y), y * (x - 1)], [(0.5, 2)] * 2, 0.25),
    "brusselator": System(
        lambda x, y: [1 + x * x * y - 3.5 * x, 2.5 * x - x * x * y], [(0.5, 2), (1, 3)], 0.25
    ),
    "neurons": System(
        lambda x, y: [-x - np.tanh(2 * y), np.tanh(2 * x) - 0.5 * y], [(-2, 2)] * 2, 0.2, True
    ),
    "rossler": System(
        lambda x, y, z: [-y - z, x + 0.2 * y, 0.2 + z * (x - 2.5)], [(-3, 3), (-3, 3), (0, 2)], 0.2
    ),
    "goodwin": System(
        lambda x, y, z: [2 * hill(z, 3) - x, x - y, y - z], [(0, 2.5)] * 3, 0.25, True
    ),
}
SYSTEMS = DEVELOPMENT | REPORT
MODELS = {
    "gp": "gp",
    "neural": "neural",
    "stable gp": nc.GaussianProcess(stable=True),
    "stable": "stable",
}


def true_runs(system, starts, rows):
    times = system.step * np.arange(rows)

    def field(_, x):
        # Some runs from beside the data would blow up, long after they have ceased to count.
        return system.rates(*x.clip(-100, 100))

    return np.array([solve(field, start, times) for start in starts])


def table_of(system, runs):
    count, rows, states = runs.shape
    table = pd.DataFrame(runs.reshape(-1, states), columns=list("xyz"[:states]))
    times = np.tile(system.step * np.arange(rows), count)
    return table.assign(run=np.arange(count).repeat(rows), t=times)


def new_runs(system, training, rng):
    """True runs from the training starts' box and from beside the data; and which of their rows are
    inside, and just outside."""
    dense = CubicSpline(np.arange(ROWS), training, axis=1)(np.linspace(0, ROWS - 1, 10 * ROWS))
    points = dense.reshape(-1, len(system.box))
    low, ranges = points.min(axis=0), np.ptp(points, axis=0)
    tree = KDTree(points / ranges)

    def distance(states):
        return tree.query(states / ranges, p=np.inf)[0]

    within = rng.uniform(*np.transpose(system.box), (100 * NEW_RUNS, len(low)))
    around = low + ranges * rng.uniform(-FAR, 1 + FAR, within.shape)
    beside = around[(distance(around) > NEAR) & (distance(around) <= FAR)]
    starts = np.vstack([within[distance(within) <= NEAR][:NEW_RUNS], beside[:NEW_RUNS]])
    runs = true_runs(system, starts, AHEAD + 1)
    distances = distance(runs)
    furthest = np.maximum.accumulate(distances, axis=1)[:, 1:]
    return runs, furthest <= NEAR, (distances[:, :-1] > NEAR) & (furthest <= FAR)


def share_at_rest(fit, system, training, rng):
    """Of runs from far away, those that end within 1% of the range from the equilibrium."""
    ranges, rest = np.ptp(training, axis=(0, 1)), fit.parameters.value.to_numpy()
    starts = rest + FAR_RANGES * ranges * rng.uniform(-1, 1, (10, 1, len(rest)))
    blank = np.pad(starts, ((0, 0), (0, FAR_DURATIONS), (0, 0)), constant_values=np.nan)
    table = table_of(system._replace(step=ROWS * system.step), blank)
    ends = fit.predict(table).groupby("run").tail(1)[list(fit.model.states)].to_numpy()
    return np.mean(np.all(np.abs(ends - rest) < 0.01 * ranges, axis=1))


def measure(case):
    name, seed, model = case
    system, rng = SYSTEMS[name], np.random.default_rng([seed, *name.encode()])
    starts = rng.uniform(*np.transpose(system.box), (RUNS, len(system.box)))
    training = true_runs(system, starts, ROWS)
    spread = training.std(axis=(0, 1))
    noise = NOISES[seed % 2] * spread
    began = time.process_time()
    fit = nc.fit(table_of(system, rng.normal(training, noise)), MODELS[model])
    row = {"system": name, "seed": seed, "model": model, "verdict": fit.verdict}
    row |= {"seconds": time.process_time() - began, "kernel": getattr(fit.model, "kernel", "")}

    runs, inside, outside = new_runs(system, training, rng)
    measured = rng.normal(runs, noise)
    shown = np.where(np.arange(AHEAD + 1)[:, None] == 0, measured, np.nan)
    filled = fit.predict(table_of(system, shown), bands=True)
    values, low, high = (
        filled[[state + end for state in fit.model.states]].to_numpy().reshape(runs.shape)[:, 1:]
        for end in ("", "_low", "_high")
    )
    covered = (low <= measured[:, 1:]) & (measured[:, 1:] <= high)
    for place, rows in (("inside", inside), ("outside", outside)):
        row[f"covers {place}"] = covered[rows].mean()
        row[f"error {place}"] = rmse(((values - runs[:, 1:]) / spread)[rows])
        row[f"band {place}"] = np.median(((high - low) / 2 / spread)[rows])
    if "stable" in model:
        row["at rest"] = share_at_rest(fit, system, training, rng)
    return row


def is_tried(model, system, is_first):
    """A stable fit of what does not settle is slow, and is wanted only for its verdict."""
    if system.settles or "stable" not in model:
        return True
    return model == "stable gp" and is_first and len(system.box) == 2


def main():
    options = parser(__doc__)
    options.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    options.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options.add_argument("--seeds", type=int, default=2, help="how many")
    given = options.parse_args()
    cases = [
        (name, seed, model)
        for name in given.systems
        for seed in range(given.seed, given.seed + given.seeds)
        for model in given.models
        if is_tried(model, SYSTEMS[name], is_first=seed == given.seed)
    ]
    rows = []
    for row in each(measure, cases, given.jobs):
        print(*(f"{v:.3g}" if isinstance(v, float) else v for v in row.values()), flush=True)
        rows.append(row)
    table = pd.DataFrame(rows)
    table["set"] = np.where(table.system.isin(list(REPORT)), "report", "development")
    table["settles"] = [SYSTEMS[name].settles for name in table.system]
    print(table.groupby(["settles", "model"]).verdict.value_counts().to_string())
    # Shares are means over the fits, and the rest are medians.
    figures = table.select_dtypes(float).columns
    how = {name: "mean" if name.startswith(("covers", "at")) else "median" for name in figures}
    free = table[~table.model.str.contains("stable")]
    for part, keys in ((free, ["system"]), (free, ["set"]), (table[table.settles], [])):
        print(part.groupby([*keys, "model"], sort=False).agg(how).round(3).to_string())


if __name__ == "__main__":
    main()
