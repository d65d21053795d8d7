"""FitzHugh-Nagumo from 10 runs of 21 samples: the mean error of one-unit steps from new starts."""

import time
from itertools import product

import numpy as np
import pandas as pd
from common import each, parser, solve

import nullcline as nc

REGIMES = {"D": (0.8, 0.5), "G": (2.0, 5.393)}


def run(case):
    model, noise, regime, seed = case
    b, current = REGIMES[regime]

    def field(_, x):
        return [x[0] - x[0] ** 3 / 3 - x[1] + 0.1 * current, (x[0] + 0.7 - b * x[1]) / 12.5]

    rng, times = np.random.default_rng([seed, ord(regime)]), np.arange(21.0)
    starts, tests = rng.uniform(-2, 2, (10, 2)), rng.uniform(-2, 2, (85, 2))
    runs = [solve(field, start, times) + noise * rng.normal(size=(21, 2)) for start in starts]
    began = time.perf_counter()
    tables = [pd.DataFrame(path, columns=["v", "w"]).assign(t=times) for path in runs]
    fit = nc.fit(tables, model, seed=seed)
    seconds = time.perf_counter() - began
    errors = [
        fit.simulate({"v": v, "w": w}, [0, 1]).loc[1, ["v", "w"]] - solve(field, [v, w], [0, 1])[1]
        for v, w in tests
    ]
    return np.linalg.norm(errors, axis=1).mean(), seconds, fit.verdict


def main():
    given = parser(__doc__).parse_args()
    for model, noise in product(["auto", "neural"], [0.0, 0.05]):
        cases = list(product([model], [noise], REGIMES, range(given.seed, given.seed + 3)))
        errors, seconds, verdicts = zip(*each(run, cases, given.jobs), strict=True)
        print(
            f"{model:6} noise {noise:<4}: median {np.median(errors):.2g}, worst {max(errors):.2g}, "
            f"{np.median(seconds):.0f} s a fit, {verdicts.count('good')} of {len(cases)} good",
            flush=True,
        )


if __name__ == "__main__":
    main()
