"""Fields, with default settings and no hint of the coefficients, beside the published figures.

Each result is kept in --output, so an interrupted run goes on where it stopped.
"""

import json
import resource
import time
from functools import partial
from itertools import product
from pathlib import Path

import field_problems
import numpy as np
import pandas as pd
from common import each, parser
from matplotlib.figure import Figure

import nullcline as nc

GAPS, PERCENTS, STAGES = (0.2, 0.4, 0.6, 0.8), (0, 1, 5, 10), (1, 2, 4, 8, 16, 32, 64, 100, 500)
MAIN = {
    ("scattered", 2000, 0): "0.096%, 0.469%",
    ("forward",): "6.7e-4",
    ("snapshots", "continuous", 0.8, 0): "",
    ("step", 0.8, None, 250): "8.2e-4",
    ("snapshots", "discrete", 0.8, 0): "0.010%, 1.918%",
    ("kdv",): "0.000%, 0.008%",
    ("allen_cahn",): "7.0e-3",
    ("heat",): "",
    ("coupled",): "",
}
PUBLISHED_MEANS = {"scattered": "0.45%, 4.5%", "snapshots": "1.2%, 13.5%"}
PUBLISHED_BY_Q = {
    0.2: (3.5e-2, 5.4e-3, 1.2e-3, 6.7e-4, 5.1e-4, 7.4e-4, 4.5e-4, 5.1e-4, 4.1e-4),
    0.4: (1.1e-1, 5.1e-2, 1.5e-2, 1.8e-3, 7.6e-2, 5.2e-4, 4.8e-4, 5.7e-4, 3.8e-4),
    0.6: (2.3e-1, 9.3e-2, 3.6e-2, 8.7e-3, 8.4e-4, 4.2e-4, 1.2e-3, 1.8e-2, 4.2e-4),
    0.8: (3.8e-1, 2.2e-1, 5.4e-2, 5.8e-2, 1.1e-3, 7.0e-4, 7.8e-4, 1.2e-3, 8.2e-4),
}
PUBLISHED_BY_COUNT = {250: 4.0e-4, 200: 2.9e-3, 150: 9.4e-3, 100: 5.5e-2, 50: 1.8e-2, 10: 7.6e-1}


def measure(given, case):
    name, *arguments = case
    rng = np.random.default_rng([given.seed, *str(case).encode()])
    problem = getattr(field_problems, name)(given.data, rng, *arguments)
    began = time.perf_counter()
    fit = nc.fit(
        problem.table, problem.text, space=problem.space, method=problem.method, seed=given.seed
    )
    result = {
        "seconds": time.perf_counter() - began,
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        "verdict": fit.verdict,
        "findings": [each.code for each in fit.findings],
    }
    if case == ("scattered", 2000, 0):
        picture(fit).savefig(given.output / "burgers.png", dpi=100)
    if problem.wanted is not None:
        misses = fit.predict(problem.wanted.drop(columns="u")).u - problem.wanted.u
        return result | {"L2": np.linalg.norm(misses) / np.linalg.norm(problem.wanted.u)}
    true = pd.Series(problem.truth)
    found = fit.parameters.loc[true.index]
    covered = true.between(found.low, found.high)
    return result | {
        "percent": (100 * (found.value / true - 1).abs()).tolist(),
        "covered": covered.tolist(),
    }


def picture(fit):
    figure = Figure((13, 3.6), layout="constrained")
    for draw, ax in zip(
        (nc.plot.field, nc.plot.slices, nc.plot.residual), figure.subplots(1, 3), strict=True
    ):
        draw(fit, ax=ax)
    return figure


def run(given, case):
    path = given.output / ("-".join(map(str, case)) + ".json")
    if not path.exists():
        path.write_text(json.dumps(measure(given, case)))
    return json.loads(path.read_text())


def error(result):
    if "L2" in result:
        return f"{result['L2']:.1e}"
    return ", ".join(f"{each:.2g}%" for each in result["percent"])


def main_table(results_of):
    for (case, published), found in zip(MAIN.items(), results_of(MAIN), strict=True):
        cost = f"{found['seconds']:.0f} s, at most {found['GB']:.1f} GB"
        print(case, error(found), found["verdict"], cost, f"published {published or '-'}", sep="; ")


def noise_tables(results_of):
    rows = {
        "scattered": [("scattered", count) for count in (500, 1000, 1500, 2000)],
        "snapshots": [("snapshots", "discrete", gap) for gap in GAPS],
    }
    for name, starts in rows.items():
        results = list(
            results_of([(*start, percent) for start, percent in product(starts, PERCENTS)])
        )
        cells = np.reshape([f"{error(each)} {each['verdict']}" for each in results], (4, 4))
        print(pd.DataFrame(cells, [start[-1] for start in starts], PERCENTS).to_string())
        means = np.mean([each["percent"] for each in results], axis=0)
        covered = np.reshape([each["covered"] for each in results], (4, 4, 2))[:, 1:]
        print(
            f"means {means[0]:.2g}%, {means[1]:.2g}% (published {PUBLISHED_MEANS[name]}); "
            f"{covered.sum()} of 24 noisy intervals hold the truth, and both in "
            f"{covered.all(axis=2).sum()} of 12 cells"
        )


def stage_table(results_of):
    results = results_of([("step", gap, q, 250) for gap, q in product(GAPS, STAGES)])
    published = np.ravel(list(PUBLISHED_BY_Q.values()))
    cells = [
        f"{error(ours)} ({theirs:.1e})" for ours, theirs in zip(results, published, strict=True)
    ]
    print(pd.DataFrame(np.reshape(cells, (4, -1)), GAPS, STAGES).T.to_string())


def count_table(results_of):
    results = results_of([("step", 0.8, None, count) for count in PUBLISHED_BY_COUNT])
    for (count, theirs), ours in zip(PUBLISHED_BY_COUNT.items(), results, strict=True):
        print(f"{count} points: {error(ours)} ({theirs:.1e}), {ours['verdict']}")


def main():
    tables = {
        "main": main_table,
        "noise": noise_tables,
        "counts": count_table,
        "stages": stage_table,
    }
    options = parser(__doc__, data=True)
    options.add_argument("--output", type=Path, default=Path("build/fields"))
    options.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    given = options.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    for name in given.tables:
        print(f"\n{name}", flush=True)
        tables[name](lambda cases: each(partial(run, given), cases, given.jobs))


if __name__ == "__main__":
    main()
