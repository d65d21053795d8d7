"""The mixture beside the filter and a Markov grid; and Lamperti's transform beside the filter.

Default settings. The data come from fine Euler steps in NumPy or from exact draws, and every
figure is of fresh runs. A likelihood is the mean log density of a row, given those before it.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
from common import each, parser
from stochastic import coverage, table

import nullcline as nc


def coarse(drift, noise, starts, step, samples, rng, names="x", fine=10, sensor=0.0):
    """Every `fine`-th row of runs that are sampled that much more often."""
    rows = table(drift, noise, starts, step / fine, (samples - 1) * fine + 1, sensor, rng, names)
    return rows[rows.groupby("run").cumcount() % fine == 0].reset_index(drop=True)


def relaxing(rng, runs):
    return coarse(np.negative, lambda _: 0.5, rng.normal(0, 0.35, (runs, 1)), 0.5, 100, rng, fine=2)


def two_wells(rng, runs):
    starts = rng.choice([-1.0, 1.0], (runs, 1))
    return coarse(lambda x: x - x**3, lambda _: 0.7, starts, 2.0, 100, rng, fine=5)


def three_wells(rng, runs):
    def drift(x):
        return -np.sin(2 * np.pi * x) - 0.3 * x**3 + 0.1

    return coarse(drift, lambda _: 0.5, rng.choice([-1.0, 0, 1], (runs, 1)), 2.0, 100, rng)


def coupled_wells(rng, runs):
    def drift(z):
        x, y = z.T
        return np.column_stack([x - x**3 + 0.3 * y, x**2 - 1 - y])

    starts = rng.normal(size=(runs, 2))
    return coarse(drift, lambda _: np.array([0.7, 0.4]), starts, 1.5, 100, rng, "xy", fine=4)


def mixture(draw, seed, peers):
    rng = np.random.default_rng(seed)
    data, fresh = draw(rng, 50), draw(rng, 100)
    fit, found = timed(data, "mixture", seed=seed)
    found |= {"components": fit.model.components, "mixture": fit.score(fresh).likelihood.iloc[0]}
    found |= coverage(fit, fresh[fresh.t <= fresh.t[20]], known=1)
    if peers:
        found["markov"] = nc.fit(data, "markov", seed=seed).score(fresh).likelihood.iloc[0]
    # The filter scores each column alone, and the others the whole row.
    if peers and len(fit.model.states) == 1:
        found["filter"] = nc.fit(data, stochastic=True, seed=seed).score(fresh).likelihood.iloc[0]
    return found


def geometric(rng, runs, samples, sensor=0.0):
    steps = rng.normal((0.1 - 0.3**2 / 2) * 0.1, 0.3 * 0.1**0.5, (runs, samples))
    steps[:, 0] = np.log(rng.uniform(1, 2, runs))
    return as_table(rng.normal(np.exp(steps.cumsum(axis=1)), sensor), 0.1)


def square_root(rng, runs, samples, rate=1.0, size=0.6, step=0.1):
    """Cox, Ingersoll and Ross's process about 1, whose steps are noncentral chi-squared."""
    unit, path = size**2 * -np.expm1(-rate * step) / (4 * rate), [rng.uniform(0.3, 2, runs)]
    for _ in range(samples - 1):
        kept = path[-1] * np.exp(-rate * step) / unit
        path.append(unit * rng.noncentral_chisquare(4 * rate / size**2, kept))
    return as_table(np.transpose(path), step)


def genetic(rng, runs, samples):
    """Wright and Fisher's diffusion of an allele's share, with mutation."""

    def noise(x):
        return 0.6 * np.sqrt((x * (1 - x)).clip(0))

    return table(lambda x: 0.5 - x, noise, rng.uniform(0.2, 0.8, (runs, 1)), 0.1, samples, 0, rng)


def hyperbolic(rng, runs, samples):
    starts = rng.normal(size=(runs, 1))
    return table(np.negative, lambda x: 0.7 * np.hypot(1, x), starts, 0.1, samples, 0, rng)


def two_states(rng, runs, samples, crossed=False):
    """If `crossed`, the noise of y grows with x, and no transform exists."""

    def drift(z):
        x, y = z.T
        return np.column_stack([1 - x, x - y])

    def noise(z):
        x, y = z.clip(0).T
        return np.column_stack([0.6 * np.sqrt(x), 0.3 * (x if crossed else y)])

    return table(drift, noise, rng.uniform(0.5, 2, (runs, 2)), 0.1, samples, 0, rng, "xy")


def as_table(values, step):
    run, sample = np.indices(values.shape).reshape(2, -1)
    return pd.DataFrame({"run": run, "t": step * sample, "x": values.ravel()})


def lamperti(draw, truths, seed, peers):
    rng = np.random.default_rng(seed)
    data, fresh = draw(rng, 40, 100), draw(rng, 300, 25)
    fit, found = timed(data, stochastic=True, method="conjugate", seed=seed)
    for name, truth in truths.items():
        true, learned = truth(data[name]), fit.conjugates[name]
        errors = np.polyval(np.polyfit(learned, true, 1), learned) - true
        found[f"h({name}) rms %"] = 100 * errors.std() / true.std()
        found[f"h({name}) worst %"] = 100 * errors.abs().max() / np.ptp(true)
    found |= coverage(fit, fresh, known=1) | {"conjugate": fit.score(fresh).likelihood.sum()}
    if peers and truths:
        found["filter"] = nc.fit(data, stochastic=True, seed=seed).score(fresh).likelihood.sum()
    return found


def timed(data, *model, **options):
    began = time.process_time()
    fit = nc.fit(data, *model, **options)
    codes = " ".join(each.code for each in fit.findings)
    return fit, {"verdict": f"{fit.verdict} {codes}", "seconds": time.process_time() - began}


TASKS = {
    "relaxing": partial(mixture, relaxing),
    "two-wells": partial(mixture, two_wells),
    "three-wells": partial(mixture, three_wells),
    "coupled-wells": partial(mixture, coupled_wells),
    "geometric": partial(lamperti, geometric, {"x": np.log}),
    "geometric-sensor": partial(lamperti, partial(geometric, sensor=0.02), {"x": np.log}),
    "square-root": partial(lamperti, square_root, {"x": np.sqrt}),
    "square-root-near-zero": partial(lamperti, partial(square_root, size=1.3), {"x": np.sqrt}),
    "genetic": partial(lamperti, genetic, {"x": lambda x: np.arcsin(np.sqrt(x.clip(0, 1)))}),
    "hyperbolic": partial(lamperti, hyperbolic, {"x": np.arcsinh}),
    "two-states": partial(lamperti, two_states, {"x": np.sqrt, "y": np.log}),
    "no-transform": partial(lamperti, partial(two_states, crossed=True), {}),
}


def main():
    options = parser(__doc__)
    options.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS))
    options.add_argument("--seeds", type=int, default=3, help="how many")
    options.add_argument("--alone", action="store_true", help="without the other models")
    given = options.parse_args()
    for name in given.tasks:
        seeds, run = range(given.seed, given.seed + given.seeds), TASKS[name]
        lines = each(partial(run, peers=not given.alone), seeds, given.jobs)
        for seed, line in zip(seeds, lines, strict=True):
            figures = ", ".join(f"{key} {line[key]:.4g}" for key in list(line)[1:])
            print(f"{name}, seed {seed}: {line['verdict'].strip()}; {figures}", flush=True)


if __name__ == "__main__":
    main()
