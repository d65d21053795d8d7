"""ODEBench: systems learned from one run of 150 samples, and how the verdict tracks success."""

import json
import time

import numpy as np
import pandas as pd
from common import each, parser, solve

import nullcline as nc
from nullcline.language.evaluation import evaluate
from nullcline.language.ode_parser import parse

TIMES = np.linspace(0, 10, 150)


def true_paths(system):
    rates = [
        parse("f = " + text.replace("cot(", "1/tan("))[0].value for text in system["equations"]
    ]

    def field(_, x):
        values = system["constants"] | {f"x_{index}": value for index, value in enumerate(x)}
        return [evaluate(rate, values) for rate in rates]

    return [solve(field, start, TIMES) for start in system["initial_conditions"]]


def r_squared(fit, names, path):
    """Variance-weighted, from the true start. Hidden states are set by that one row."""
    table = pd.DataFrame(np.nan, index=range(len(TIMES)), columns=names).assign(t=TIMES)
    table.loc[0, names] = path[0]
    errors = fit.predict(table)[names].to_numpy() - path
    return 1 - np.sum(errors**2) / np.sum((path - path.mean(axis=0)) ** 2)


def run(case):
    system, noise, seed = case
    paths = true_paths(system)
    names = [f"x_{index}" for index in range(paths[0].shape[1])]
    scatter = np.random.default_rng([seed, system["id"]]).normal(size=paths[0].shape)
    table = pd.DataFrame(paths[0] * (1 + noise * scatter), columns=names).assign(t=TIMES)
    began = time.perf_counter()
    fit = nc.fit(table, seed=seed)
    seconds = time.perf_counter() - began
    return system["id"], [r_squared(fit, names, path) for path in paths], fit.to_dict(), seconds


def main():
    options = parser(__doc__, data=True)
    options.add_argument("--noise", type=float, nargs="+", default=[0.0, 0.05])
    options.add_argument("--only", type=int, nargs="+", help="the ids of the systems to run")
    given = options.parse_args()
    systems = json.loads((given.data / "odebench_sample.json").read_text())
    systems = [system for system in systems if not given.only or system["id"] in given.only]
    for noise in given.noise:
        rows = []
        cases = [(system, noise, given.seed) for system in systems]
        for number, scores, fit, seconds in each(run, cases, given.jobs):
            rows.append([scores[0] > 0.9, scores[1] > 0.9, fit["verdict"] == "good"])
            print(
                f"{number:3} R² {scores[0]:5.3g} {scores[1]:9.3g} {seconds:4.0f} s "
                f"{fit['model']}; {fit['verdict']}: {fit['reason'][:90]}",
                flush=True,
            )
        first, second, good = np.array(rows).T
        print(
            f"noise {noise}: reconstruction {first.mean():.0%}, generalisation "
            f"{second.mean():.0%}; good: {np.sum(good & first)} of {first.sum()} that reconstruct, "
            f"{np.sum(good & ~first)} of {np.sum(~first)} that do not"
        )


if __name__ == "__main__":
    main()
