"""Driven systems with hidden states: the free-run error on a test record, after 50 rows."""

import resource
import time

import pandas as pd
import scipy.io
from common import parser
from plants import free_run_error

import nullcline as nc

# The upper level is unmeasured, so it is counted in units of the input. What rises over a rim
# spills within one sample.
TANKS = """
spill = max(upper - rim, 0)/4
upper' = (u - upper)/tau - spill
inflow = b*upper + c*upper^2 + share*spill
lower' = inflow - k*sqrt(lower - floor) - max(lower - 10, 0)/4
y = min(lower, 10)
"""


def tanks(folder):
    table = nc.read(folder / "cascaded_tanks.csv")
    train, test = (
        pd.DataFrame({"u": table[f"u{part}"], "y": table[f"y{part}"]}) for part in ("Est", "Val")
    )
    return train, {"test": test}, 4.0


def silverbox(folder):
    record = scipy.io.loadmat(folder / "SNLS80mV.mat")
    table = pd.DataFrame({"u": record["V1"].ravel(), "y": record["V2"].ravel()})
    return (
        table[40650:105712],
        {"test": table[105712:127400], "arrow": table[100:40575]},
        1 / 610.35,
    )


# Name: the records, the model, and the unit of the error.
PROBLEMS = {
    "tanks": (tanks, "auto", ("V", 1)),
    "tanks-typed": (tanks, TANKS, ("V", 1)),
    "silverbox": (silverbox, "auto", ("mV", 1e3)),
}


def main():
    options = parser(__doc__, data=True)
    options.add_argument("--only", nargs="+", choices=PROBLEMS, default=PROBLEMS)
    options.add_argument("--seeds", type=int, default=1)
    options.add_argument(
        "--no-test", action="store_true", help="for making choices: print the fit only"
    )
    given = options.parse_args()
    for name in given.only:
        records, model, (unit, factor) = PROBLEMS[name]
        train, tests, step = records(given.data)
        for seed in range(given.seed, given.seed + given.seeds):
            began, cpu = time.perf_counter(), time.process_time()
            fit = nc.fit(train, model, inputs=["u"], step=step, seed=seed)
            seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print(
                f"{name}, seed {seed}: {seconds:.0f} s ({cpu:.0f} s of CPU), "
                f"peak {memory:.1f} GB; {fit.to_dict()['model']}, {fit.verdict}"
            )
            if given.no_test:
                print(fit, flush=True)
                continue
            for part, test in tests.items():
                print(f"  {part}: {factor * free_run_error(fit, test):.3g} {unit}", flush=True)


if __name__ == "__main__":
    main()
