"""How often 95% intervals of typed equations hold the truth, over many simulated data sets."""

import numpy as np
import pandas as pd
from common import each, parser, solve
from scipy.signal import lfilter

import nullcline as nc

PREDATION = {"a": 0.55, "b": 0.028, "d": 0.024, "c": 0.8}
SPRING = {"w": 2.0, "d": 0.15}


def predation(rng):
    """21 rows of two columns with unequal noise."""
    a, b, d, c = PREDATION.values()
    times = np.arange(21.0)
    path = solve(lambda _, s: [(a - b * s[1]) * s[0], (d * s[0] - c) * s[1]], [33, 6], times)
    table = pd.DataFrame(path + [4, 2] * rng.normal(size=path.shape), columns=["x", "y"])
    return table.assign(t=times), "x' = (a - b*y)*x; y' = (d*x - c)*y", PREDATION


def spring(rng, memory=0.0):
    """200 rows of the position alone."""
    w, d = SPRING.values()
    times = np.arange(200) * 0.1
    position = solve(lambda _, s: [s[1], -(w**2) * s[0] - 2 * d * s[1]], [1, 0], times)[:, 0]
    noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=300))[100:]
    return pd.DataFrame({"t": times, "x": position + 0.05 * noise}), "x'' = -w^2*x - 2*d*x'", SPRING


def spring_with_correlated_noise(rng):
    """The same, with noise whose correlation from row to row is 0.8."""
    return spring(rng, memory=0.8)


def run(case):
    simulate, seed, intervals = case
    table, equations, truth = simulate(np.random.default_rng(seed))
    found = nc.fit(table, equations, intervals=intervals).parameters
    return pd.Series(truth).between(found.low, found.high)


def main():
    options = parser(__doc__)
    options.add_argument("--sets", type=int, default=200)
    options.add_argument("--intervals", default="curvature")
    given = options.parse_args()
    for simulate in (predation, spring, spring_with_correlated_noise):
        cases = [(simulate, given.seed + index, given.intervals) for index in range(given.sets)]
        shares = pd.DataFrame(each(run, cases, given.jobs)).mean()
        parts = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
        print(f"{simulate.__name__}: {shares.mean():.1%} ({parts})", flush=True)


if __name__ == "__main__":
    main()
