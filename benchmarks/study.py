"""The tables of Nguyen Hoang Quoc Anh's thesis (Hanoi, 2024), regenerated, with noise and Lorenz.

Each result is kept in --output, so an interrupted study goes on where it stopped.
"""

import json
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import study_figures
from common import each, parser
from study_protocol import (
    NETWORK,
    SYSTEMS,
    coverage,
    distances,
    sweep,
    table_for,
    with_and_without_transform,
)

import nullcline as nc

MAP = nc.Map(500, 1, "elu")
PUBLISHED_FORM = nc.Conjugate(conditioning=False, shooting=False)
# The data, the model, the method, and the published pair-test errors in regimes D and G.
ROWS = {
    "flow map, uniform": ("pairs", MAP, "one-step", "0.0553, 0.0505"),
    "neural ODE, uniform": ("pairs", NETWORK, "one-step", "0.0533, 0.0556 (0.0681, 0.0721)"),
    "engine, uniform": ("pairs", "neural", None, ""),
    "flow map, one-step": ("runs", MAP, "one-step", "0.6179, 0.6677"),
    "flow map, multi-step": ("runs", MAP, "multi-step", "0.3909, 0.3546"),
    "one-step": ("runs", NETWORK, "one-step", "0.3849, 0.3811"),
    "multi-step": ("runs", NETWORK, "multi-step", "0.2281, 0.2082"),
    "conjugate": ("runs", NETWORK, "conjugate", ""),
    "conjugate, published form": ("runs", NETWORK, PUBLISHED_FORM, ""),
    "engine": ("runs", "neural", None, ""),
}
RIVALS = ["multi-step", "conjugate", "engine"]
LEFT_OPEN = [
    ("D", 0.01),
    ("D", 0.05),
    ("G", 0.05),
    ("D", 0.1),
    ("Lorenz", 0.0),
    ("Lorenz", 0.5),
]


def fitted(row, system, noise, seed):
    data, model, method, _ = ROWS[row]
    began = time.perf_counter()
    fit = nc.fit(table_for(data, system, seed, noise), model, method=method, seed=seed)
    result = {"seconds": time.perf_counter() - began, "verdict": fit.verdict}
    tests = ["pair test", "rollout test", "runs"] + ["long pair test"] * (not fit.model.interval)
    result |= {test: distances(fit.model, test, system, seed).tolist() for test in tests}
    if noise:
        result["coverage"] = coverage(fit, system, seed, noise)
    return fit, result


def run(folder, case):
    path = folder / ("-".join(map(str, case)).replace(" ", "_").replace(",", "") + ".json")
    if not path.exists():
        row, system, _, seed = case
        if row == "sweep":
            result = sweep(system, seed)
        elif row == "alone":
            result = with_and_without_transform(system, seed)
        else:
            fit, result = fitted(*case)
            if case[1:] == ("G", 0, 0):
                study_figures.of_fit(row, fit, folder)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def wins(results, errors, system, noise, seeds):
    """On each seed, the test runs on which these errors are under the multi-step's."""
    rivals = [results["multi-step", system, noise, seed]["rollout test"] for seed in seeds]
    return np.sum(np.less(errors, rivals), axis=1)


def line(results, row, system, noise, seeds):
    found = pd.DataFrame([results[row, system, noise, seed] for seed in seeds])
    rollouts = np.array(found["rollout test"].tolist())
    won = wins(results, rollouts, system, noise, seeds)
    means = found.filter(["pair test", "long pair test", "runs", "coverage"]).map(np.mean).median()
    return {
        "row": row,
        "system": system,
        "noise": noise,
        **means.rename({"long pair test": "at 1.5", "runs": "training runs"}),
        "rollout median": np.median(np.median(rollouts, axis=1)),
        "worst rollout": rollouts.max(),
        "wins": f"{np.median(won):.0f} ({won.min()} to {won.max()})",
        "good": int(np.sum(found.verdict == "good")),
        "seconds": round(found.seconds.median()),
        "published pair test (at 1.5)": ROWS[row][3] * (noise == 0 and system != "Lorenz"),
    }


def show(title, lines):
    print(f"\n{title}\n{pd.DataFrame(lines).to_string(index=False, float_format='{:.2g}'.format)}")


def report(results, seeds):
    show(
        "Medians over seeds. Wins are against multi-step, of 100 (published: 65 in D, 83 in G).",
        [line(results, row, system, 0, seeds) for row, system in product(ROWS, "DG")],
    )
    show(
        "What the thesis left open.",
        [line(results, row, *case, seeds) for case, row in product(LEFT_OPEN, RIVALS)],
    )
    alone = {
        system: np.median([results["alone", system, 0, seed] for seed in seeds], 0)
        for system in "DG"
    }
    show(
        "Each run fitted alone (published: 0.075 to 0.062 in D, 0.047 to 0.031 in G).",
        [{"system": key, "plain": both[0], "transformed": both[1]} for key, both in alone.items()],
    )
    lines = []
    for network, system in product(results["sweep", "D", 0, seeds[0]], "DG"):
        errors = [results["sweep", system, 0, seed][network] for seed in seeds]
        lines.append(
            {
                "last network": network,
                "system": system,
                "rollout median": np.median(np.median(errors, axis=1)),
                "wins": int(np.median(wins(results, errors, system, 0, seeds))),
            }
        )
    show("Conjugate, with the last network varied.", lines)


def compare(folder, system, noise, seeds):
    """Conjugate against multi-step in one case, with each seed printed as it comes."""
    results, rows = {}, ["multi-step", "conjugate"]
    for seed in seeds:
        for row in rows:
            results[row, system, noise, seed] = run(folder, (row, system, noise, seed))
        found = line(results, "conjugate", system, noise, [seed])
        print(f"seed {seed}: {found['wins'].split()[0]} wins", flush=True)
    show("Medians over seeds.", [line(results, row, system, noise, seeds) for row in rows])


def main():
    options = parser(__doc__)
    options.add_argument("--output", type=Path, default=Path("build/study"))
    options.add_argument("--only", choices=SYSTEMS, help="just conjugate against multi-step, here")
    options.add_argument("--noise", type=float, default=0.0, help="for --only")
    options.add_argument("--seeds", type=int, default=5, help="how many")
    given = options.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    seeds = range(given.seed, given.seed + given.seeds)
    if given.only:
        compare(given.output, given.only, given.noise or 0, seeds)
        return
    cases = list(product([*RIVALS, *ROWS, "sweep", "alone"], "DG", [0], seeds))
    cases += [(row, *case, seed) for case, row, seed in product(LEFT_OPEN, RIVALS, seeds)]
    cases = list(dict.fromkeys(cases))
    results = dict(zip(cases, each(partial(run, given.output), cases, given.jobs), strict=True))
    report(results, seeds)
    rollouts = {
        system: {
            row: np.ravel([results[row, system, 0, seed]["rollout test"] for seed in seeds])
            for row in ROWS
        }
        for system in "DG"
    }
    study_figures.box_plot(rollouts, given.output)


if __name__ == "__main__":
    main()
