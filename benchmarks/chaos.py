"""Chaotic systems of Gilpin's dysts: for how many Lyapunov times a forecast stays right.

First: pip install ".[peers]", and pip install --no-deps dysts.
"""

import json
import sys
import time
import warnings
from importlib import resources
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
from common import each, parser
from scipy.integrate import odeint

import nullcline as nc

ROWS, ROWS_A_PERIOD, STARTS, NOISES = 1000, 100, 8, (0.0, 0.02)
# A forecast is wrong from when its error first passes this share of the spread. It is followed for
# so many Lyapunov times, or periods.
WRONG, MOST_TIMES, MOST_PERIODS = 0.4, 30, 60


def catalogue():
    """Thirty autonomous systems of three states, evenly through the alphabet, in two halves."""
    # dysts imports these for its own data sets and noise, which are not used here.
    sys.modules.update(dict.fromkeys(("gluonts", "gluonts.dataset.arrow", "sdeint"), MagicMock()))
    known = json.loads((resources.files("dysts") / "data/chaotic_attractors.json").read_text())
    names = [
        name
        for name, entry in sorted(known.items())
        if len(entry["initial_conditions"]) == 3
        and not any(map(entry.get, ("delay", "nonautonomous", "unbounded_indices")))
    ]
    chosen = [names[at] for at in np.linspace(0, len(names) - 1, 30).round().astype(int)]
    return {"development": chosen[::2], "report": chosen[1::2]}


def true_runs(name, seed):
    """A run to learn from, runs to tune on and to test, the step, and the Lyapunov time."""
    catalogue()
    from dysts import flows

    system = getattr(flows, name)()
    step, lyapunov = system.period / ROWS_A_PERIOD, 1 / system.maximum_lyapunov_estimated
    ahead = int(min(MOST_TIMES * lyapunov / step, MOST_PERIODS * ROWS_A_PERIOD))
    first = ROWS // 2 * (1 + seed)
    later = first + ROWS + 3 * ROWS_A_PERIOD * np.arange(1, 2 * STARTS + 1)
    times = step * np.arange(later[-1] + ahead)
    path = odeint(system.rhs, system.ic, times, rtol=1e-13, atol=1e-13, mxstep=10**5)
    tests = path[later[:, None] + np.arange(ahead)]
    return path[first : first + ROWS], tests[::2], tests[1::2], step, lyapunov


def rows_right(forecasts, runs):
    """The median over the runs."""
    spread = runs.reshape(-1, runs.shape[2]).std(axis=0)
    right = np.sqrt(np.mean(((forecasts - runs) / spread) ** 2, axis=2)) < WRONG
    return float(np.median(np.logical_and.accumulate(right, axis=1).sum(axis=1) - 1))


@np.errstate(all="ignore")
def followed(field, runs, step, substeps=4):
    """`rows_right` of a NumPy field, by Runge-Kutta steps. It ends once all runs are wrong."""
    forecasts, x, h = np.full(runs.shape, np.nan), runs[:, 0], step / substeps
    for row in range(runs.shape[1]):
        forecasts[:, row] = x
        if row % 50 == 49 and rows_right(forecasts, runs) < row - 1:
            break
        for _ in range(substeps):
            a = field(x)
            b = field(x + h / 2 * a)
            c = field(x + h / 2 * b)
            x = x + h / 6 * (a + 2 * b + 2 * c + field(x + h * c))
    return rows_right(forecasts, runs)


def as_table(runs, step):
    run, row = np.indices(runs.shape[:2]).reshape(2, -1)
    return pd.DataFrame(runs.reshape(-1, 3), columns=list("xyz")).assign(run=run, t=step * row)


def true_terms(name, run):
    """The true equations, with a free coefficient for each term; None unless polynomials."""
    from dysts import flows

    system, size = getattr(flows, name)(), np.abs(run).max(axis=0)
    powers = np.array([each for each in np.ndindex(6, 6, 6) if sum(each) <= 5])
    points = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    rates = np.array([system.rhs(size * point, 0.0) for point in points])
    design, least = np.prod(points[:, None] ** powers, axis=2), 1e-9 * np.abs(rates).max(axis=0)
    found = np.linalg.lstsq(design, rates)[0]
    if not np.all(np.abs(design @ found - rates) <= least):
        return None
    guesses, sums = [], {state: [] for state in "xyz"}
    for term, state in np.argwhere(np.abs(found) > least):
        factors = [f"{v}^{power}" for v, power in zip("xyz", powers[term], strict=True) if power]
        sums["xyz"[state]].append("*".join([f"c{len(guesses)}", *factors]))
        guesses.append(f"c{len(guesses)} ~ {found[term, state] / np.prod(size ** powers[term])}")
    return "; ".join([f"{state}' = {' + '.join(terms)}" for state, terms in sums.items()] + guesses)


def predicted(fit, runs, step):
    """`rows_right` of a fit."""
    starts = np.where(np.arange(runs.shape[1])[:, None] == 0, runs, np.nan)
    forecasts = fit.predict(as_table(starts, step))[list("xyz")].to_numpy()
    return rows_right(forecasts.reshape(runs.shape), runs)


def compare(case):
    name, noise, seed, peers = case
    warnings.simplefilter("ignore")
    run, tuning, tests, step, lyapunov = true_runs(name, seed)
    run = run + noise * run.std(axis=0) * np.random.default_rng(seed).normal(size=run.shape)
    began = time.process_time()
    fit = nc.fit(as_table(run[None], step), seed=seed)
    line = {"system": name, "noise": noise, "seconds": time.process_time() - began}
    rows = {"auto": predicted(fit, tests, step), "most": tests.shape[1] - 1}
    if equations := true_terms(name, run):
        rows["typed"] = predicted(nc.fit(as_table(run[None], step), equations), tests, step)
    if peers:
        from peers.chaos_peers import adam_field, sindy_fields

        # pysindy is tuned on clean runs of the true system, which no user has.
        tuned = max(sindy_fields(run, step), key=lambda field: followed(field, tuning, step, 1))
        rows["pysindy"] = followed(tuned, tests, step)
        rows["adam"] = followed(adam_field(run, step, seed), tests, step)
    line |= {who: count * step / lyapunov for who, count in rows.items()}
    return line | {"verdict": fit.verdict, "model": fit.to_dict()["model"]}


def summarise(table):
    """Medians over all the systems, and over those whose true terms were fitted too."""
    if "pysindy" in table:
        better = table[["pysindy", "adam"]].max(axis=1)
        table = table.assign(ratio=table.auto / better)
        if "typed" in table:
            table = table.assign(typed_ratio=table.typed / better)
    parts = {"all": table.drop(columns=["typed", "typed_ratio"], errors="ignore")}
    if "typed" in table:
        parts["polynomial"] = table.dropna(subset="typed")
    for title, part in parts.items():
        medians = part.groupby("noise").median(numeric_only=True)
        print(f"{title}: {part.system.nunique()} systems")
        print(medians.to_string(float_format="{:.3g}".format))


def main():
    options = parser(__doc__)
    options.add_argument("--half", choices=("development", "report"), default="report")
    options.add_argument("--only", nargs="+", help="the names of the systems to run")
    options.add_argument("--no-peers", action="store_true")
    options.add_argument("--results", type=Path, help="a file to which each line is added")
    given = options.parse_args()
    names, lines = given.only or catalogue()[given.half], []
    cases = [(name, noise, given.seed, not given.no_peers) for name in names for noise in NOISES]
    for line in each(compare, cases, given.jobs):
        lines.append(line)
        print(*(f"{k} {v:.3g}" if isinstance(v, float) else v for k, v in line.items()), flush=True)
        if given.results:
            with given.results.open("a") as file:
                print(json.dumps(line), file=file)
    summarise(pd.DataFrame(lines))


if __name__ == "__main__":
    main()
