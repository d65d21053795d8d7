"""Whether verdicts, intervals, bands and findings are right on data with planted faults.

Each result is added to the file --results as it comes, and a fit that is there is not run again.
"""

import json
import time
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from calibration_systems import BOUNDS, DEVELOPMENT, FAULTS, REPORTED, Experiment, can_have
from common import each, parser

import nullcline as nc

SYSTEMS = DEVELOPMENT | REPORTED
HALVES = {"development": DEVELOPMENT, "reported": REPORTED}
# A forecast fails if it misses a column by this share of its spread, as in the verdict.
FAILS = 1 / 3
# The share of a run that sets the state of a forecast; and of a chaotic run that is forecast.
SHOWN, CHAOS_FOLLOWED = 0.2, 0.12
REFUSED = {"verdict": "refused", "findings": [], "lost": 0, "forecast": 99, "bands": []}
KEY = ["system", "fault", "model", "seed"]


def forecast(fit, experiment, table, bands):
    """The later rows of the table from its first ones, and which rows those are."""
    system = experiment.system
    share = np.arange(system.rows) / system.rows
    later = share >= SHOWN
    blank = table.copy()
    blank.loc[later, system.columns] = np.nan
    scored = later & (share < SHOWN + CHAOS_FOLLOWED) if "chaotic" in system.traits else later
    return fit.predict(blank, bands=bands)[scored], scored


def errors(experiment, found, expected):
    missed = found - expected
    if experiment.fault == "wrapped":
        missed[:, 0] = (missed[:, 0] + np.pi) % (2 * np.pi) - np.pi
    return missed


def forecast_error(fit, experiment):
    """In the worst column, over its spread, from rows that have no noise."""
    read = experiment.read(experiment.truth)
    if experiment.fault == "counts":
        read = read.round()
    found, rows = forecast(fit, experiment, experiment.frame(read), bands=False)
    missed = errors(experiment, found[experiment.system.columns].to_numpy(), read[rows])
    scale = experiment.spread * (experiment.per_unit if experiment.fault == "counts" else 1)
    return float(np.nan_to_num(np.sqrt(np.mean(missed**2, axis=0)) / scale, nan=99).max())


def band_hits(fit, experiment):
    """For the lowest, middle and highest third of the signal: new values in the band, and all."""
    new, columns = experiment.repeat(), experiment.system.columns
    found, rows = forecast(fit, experiment, new, bands=True)
    centre, low, high = (
        found[[n + end for n in columns]].to_numpy() for end in ("", "_low", "_high")
    )
    values = new[columns].to_numpy()[rows]
    if experiment.fault == "wrapped":
        values = centre + errors(experiment, values, centre)
    inside = (low <= values) & (values <= high)
    truth = experiment.truth[rows]
    third = truth.argsort(axis=0).argsort(axis=0) * 3 // len(truth)
    return [[int(inside[third == level].sum()), int(np.sum(third == level))] for level in range(3)]


def run(case):
    name, fault, model, seed = case
    system = SYSTEMS[name]
    experiment = Experiment(system, fault, zlib.crc32(f"{name} {seed}".encode()))
    text = experiment.equations() + ("" if fault == "wrong equations" else BOUNDS.get(name, ""))
    options = {"inputs": "u"} if "driven" in system.traits else {}
    if model != "typed" and system.hidden:
        options["hidden"] = len(system.hidden)
    table, began = experiment.table(), time.perf_counter()
    result = dict(zip(KEY, case, strict=True)) | {"half_widths": [], "errors": []}
    try:
        fit = nc.fit(table, text if model == "typed" else model, seed=seed, **options)
    except nc.NullclineError as refusal:
        return result | REFUSED | {"reason": str(refusal)}
    result |= {
        "seconds": time.perf_counter() - began,
        "verdict": fit.verdict,
        "reason": fit.record.reason,
        "findings": [finding.code for finding in fit.findings],
        "lost": len(fit.outliers),
        "forecast": forecast_error(fit, experiment),
        "bands": band_hits(fit, experiment) if FAULTS[fault][1] else [],
    }
    if model == "typed" and fault != "wrong equations":
        for parameter, true in system.values.items():
            value, low, high = fit.parameters.loc[parameter]
            reach = high - value if true > value else value - low
            result["half_widths"].append(abs(true - value) / max(reach, 1e-300))
            result["errors"].append(value / true - 1)
    return result


def run_all(cases):
    """Those of one system, which share compiled programs."""
    path, cases = cases
    for case in cases:
        line = json.dumps(run(case))
        with path.open("a") as results:
            results.write(line + "\n")


def share(hits):
    hits = np.asarray(hits, dtype=float)
    return f"{hits.mean():.1%} of {len(hits)}" if len(hits) else "-"


def by_fault(fits):
    rows = {}
    for fault, (_, handled, code) in FAULTS.items():
        own = fits[fits.fault == fault]
        bands = np.sum([each for each in own.bands if each] or np.zeros((1, 3, 2)), axis=0)
        rows[fault] = {
            "good": share(own.good),
            "good and wrong": int((own.good & own.wrong).sum()),
            "intervals": share([x <= 1 for row in own.half_widths for x in row] if handled else []),
            "bands, low to high": " ".join(f"{a / b:.1%}" for a, b in bands if b) or "-",
            "cause first": share([each[:1] == [code] for each in own.findings] if code else []),
        }
    return pd.DataFrame(rows).T


def report(fits):
    wide = fits.half_widths.map(lambda row: max(row, default=0) > 2)
    # Under the other faults, the data are not of the kind that the equations state.
    stated, fails = fits.fault.map(lambda fault: FAULTS[fault][1]), fits.forecast > FAILS
    fits = fits.assign(good=fits.verdict == "good", wrong=(wide & stated) | fails)
    for model, own in fits.groupby("model"):
        print(f"\n{model}\n{by_fault(own).to_string()}")
    clean = fits[fits.fault == "clean"]
    handled = fits[stated & (fits.fault != "clean")]
    planted = fits[fits.fault.map(lambda fault: FAULTS[fault][2] is not None)]
    named = [row.findings[:1] == [FAULTS[row.fault][2]] for row in planted.itertuples()]
    print(f"\ngood and wrong: {share(fits.good & fits.wrong)}")
    print(f"  with the parameters judged under every fault: {share(fits.good & (wide | fails))}")
    print(f"right models called good: clean {share(clean.good)}, handled {share(handled.good)}")
    print(f"the first finding names the cause: {share(named)}")
    print(f"clean tables that lose a cell: {share(clean.lost > 0)}")
    pairs = clean.merge(fits[fits.fault == "wild cells"], on=["system", "model", "seed"])
    for model, own in pairs.groupby("model"):
        measure = "errors" if model == "typed" else "forecast"
        # Each system counts alike, whatever the size of its errors.
        squares = own.groupby("system")[[f"{measure}_x", f"{measure}_y"]].agg(
            lambda column: np.mean(np.hstack(column.tolist()) ** 2)
        )
        ratio = np.sqrt(squares.iloc[:, 1] / squares.iloc[:, 0])
        print(f"wild over clean error, {model}: mean {ratio.mean():.2f}, most {ratio.max():.2f}")


def main():
    options = parser(__doc__)
    options.add_argument("--results", type=Path, default=Path("build/calibration.jsonl"))
    options.add_argument("--half", choices=list(HALVES), nargs="+", default=list(HALVES))
    options.add_argument("--faults", choices=list(FAULTS), nargs="+", default=list(FAULTS))
    options.add_argument("--typed", type=int, default=5, help="seeds for typed equations")
    options.add_argument("--learned", type=int, default=1, help="seeds for the learned model")
    options.add_argument("--model", default="sparse", help="the learned model")
    given = options.parse_args()
    given.results.parent.mkdir(parents=True, exist_ok=True)
    given.results.touch()

    def results():
        return [json.loads(line) for line in given.results.read_text().splitlines()]

    done = {tuple(result[key] for key in KEY) for result in results()}
    batches = [
        [
            (name, fault, model, seed)
            for seed in range(given.seed, given.seed + seeds)
            for fault in given.faults
            if can_have(system, fault, model == "typed") and (name, fault, model, seed) not in done
        ]
        for model, seeds in (("typed", given.typed), (given.model, given.learned))
        for half in given.half
        for name, system in HALVES[half].items()
    ]
    list(each(run_all, [(given.results, cases) for cases in batches if cases], given.jobs))
    fits = pd.DataFrame(results())
    for half in given.half:
        print(f"\n== The {half} half")
        report(fits[fits.system.isin(HALVES[half])])


if __name__ == "__main__":
    main()
