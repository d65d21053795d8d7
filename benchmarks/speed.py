"""nullcline beside its peers and its release 0.2.0. Keep the machine otherwise idle.

Run it in a clone, after: pip install ".[peers]". Silverbox and Burgers' equation need --data.
"""

import io
import json
import runpy
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import driven
import field_problems
import numpy as np
import pandas as pd
import scaling
from common import parser, process, solve
from speed_errors import neuron_errors, peer_field
from study_protocol import table_for

import nullcline as nc

HERE, RELEASE = Path(__file__).parent, "c75cfca"
NOW, BEFORE = "nullcline", "0.2.0"
TYPED = "v' = v - v^3/3 - w + I; w' = (v + a - b*w)/tau"
MODELS = {"typed": TYPED, "sparse": "sparse", "neural": "neural"}
WIDE = ["--width", 500, "--activation", "elu", "--method"]
# Our flags, and the peers that do the same job.
NEURON = {
    "sparse": (["-m", "sparse"], ["pysindy_cubic"]),
    "typed": (["-m", TYPED], ["scipy_typed"]),
    "neural": (["-m", "neural"], ["diffrax_optimistix", "torchdiffeq_adam"]),
    "multi-step": ([*WIDE, "multi-step"], ["diffrax_adam", "torchdiffeq_adam"]),
    "conjugate": ([*WIDE, "conjugate"], []),
}
ROBERTSON = (
    "a' = -k1*a + k3*b*c; b' = k1*a - k2*b^2 - k3*b*c; c' = k2*b^2; k1 ~ 0.4; k2 ~ 3e6; k3 ~ 1e5"
)
RATES = {"k1": 0.04, "k2": 3e7, "k3": 1e4}
WELL, WELL_VALUES = "x' = a*x - b*x^3 + s*dW", {"a": 1, "b": 1, "s": 0.5}
# Each peer's time over ours should be at least this.
TARGETS = {
    "sparse": {BEFORE: 4, "pysindy_cubic": 1},
    "neural": {BEFORE: 2.5, "diffrax_optimistix": 8, "torchdiffeq_adam": 16},
    "typed": {BEFORE: 1.5, "scipy_typed": 1},
    "second typed": {BEFORE: 8},
    "second sparse": {BEFORE: 6},
    "second neural": {BEFORE: 3},
    "robertson": {"scipy_robertson": 10},
    "multi-step": {"torchdiffeq_adam": 8},
    "burgers, 30 steps": {"deepxde_burgers": 10},
    **{task: {BEFORE: 5} for task in ("silverbox", "million", "stochastic")},
}


@dataclass
class Bench:
    """A folder to work in. Each version has a cache there, as it would on a user's machine."""

    folder: Path
    data: Path | None

    def __post_init__(self):
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=HERE.parent)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(self.folder / BEFORE, filter="data")
        self.model = self.folder / "model.ncl"

    def python(self, who, words, cache="cache"):
        """What it prints, its seconds, and its peak memory."""
        source = self.folder / BEFORE / "src" if who == BEFORE else Path(nc.__file__).parents[1]
        caches = self.folder / f"{who} {cache}"
        return process(words, {"PYTHONPATH": str(source), "XDG_CACHE_HOME": str(caches)})

    def command(self, who, *words, repeated=True):
        """Its time with an empty cache, if it is to be repeated; and then with a full one."""
        words, cache = ["-m", "nullcline", *words], "cache"
        line = {"who": who}
        if repeated:
            cache = Path(tempfile.mkdtemp(dir=self.folder)).name
            line["cold s"] = self.python(who, words, cache)[1]
        _, line["seconds"], line["GB"] = self.python(who, words, cache)
        return line

    def fits(self, table, *flags, repeated=True, versions=(BEFORE, NOW)):
        """For each version, its line and its fit."""
        for who in versions:
            line = self.command(who, "fit", table, *flags, "-o", self.model, repeated=repeated)
            yield self.graded(line)

    def graded(self, line):
        fit = nc.load(self.model)
        return line | {"good": int(fit.verdict == "good")}, fit

    def peer(self, name, table, seed):
        """Its line, and the arrays that it found."""
        words = [HERE / "peers" / f"{name}.py", table, self.folder / "peer.npz", seed]
        return {"who": name, "seconds": process(words)[1]}, list(np.load(words[2]).values())

    def second_fit(self, who, model, first, second):
        words = [HERE / "peers" / "second_fit.py", model, first, second, self.model]
        return self.graded({"who": who} | json.loads(self.python(who, words)[0]))

    def saved(self, table, name="table"):
        table.to_csv(path := self.folder / f"{name}.csv", index=False)
        return path

    def neuron_table(self, seed):
        return self.saved(table_for("runs", "D", seed)[["run", "t", "v", "w"]], f"runs{seed}")

    def field_errors(self, fit, seed):
        (module := self.folder / "model.py").write_text(fit.export())
        return neuron_errors(runpy.run_path(str(module))["rhs"], seed)


def worst(values, true):
    """The largest relative error."""
    return {"error": float(np.abs(np.divide(values, list(true.values())) - 1).max())}


def neuron(task, bench, seed):
    table, (flags, peers) = bench.neuron_table(seed), NEURON[task]
    for name in peers:
        line, arrays = bench.peer(name, table, seed)
        yield line | neuron_errors(peer_field(name, arrays), seed)
    for line, fit in bench.fits(table, *flags, "--seed", seed):
        yield line | bench.field_errors(fit, seed)


def second(model, bench, seed):
    """After a fit of other runs, as in a notebook."""
    tables = bench.neuron_table(seed + 100), bench.neuron_table(seed)
    for who in (BEFORE, NOW):
        line, fit = bench.second_fit(who, model, *tables)
        yield line | bench.field_errors(fit, seed)


def robertson(bench, seed):
    """Forty clean rows over ten decades, of which the seed shifts the first."""

    def rates(_, y):
        first, second, third = np.multiply(list(RATES.values()), [y[0], y[1] ** 2, y[1] * y[2]])
        return [third - first, first - second - third, second]

    times = np.geomspace(1e-5 * (1 + seed % 5), 1e5, 40)
    states = solve(rates, [1, 0, 0], np.r_[0, times])[1:]
    table = bench.saved(pd.DataFrame(np.column_stack([times, states]), columns=list("tabc")))
    found = json.loads(process([HERE / "peers" / "scipy_robertson.py", table])[0])
    yield {"who": "scipy_robertson", "seconds": found["seconds"]} | worst(found["values"], RATES)
    for who in (BEFORE, NOW):
        line, fit = bench.second_fit(who, ROBERTSON, table, table)
        yield line | worst(fit.parameters.value[list(RATES)], RATES)


def silverbox(bench, seed):
    """The error is that of a free run on the test record, in volts."""
    train, tests, step = driven.silverbox(bench.data)
    flags = "--inputs", "u", "--step", step, "--seed", seed
    for line, fit in bench.fits(bench.saved(train), *flags, repeated=False):
        yield line | {"error": driven.free_run_error(fit, tests["test"])}


def million(bench, seed):
    table, fresh = scaling.van_der_pol(np.random.default_rng(seed), 100, 10_000)
    table = bench.saved(table)
    for line, fit in bench.fits(table, "-m", "sparse", repeated=False):
        yield line | {"error": fit.score(fresh).rmse.mean()}


def stochastic(bench, seed):
    runs = {"runs": 10, "samples": 10_000, "step": 0.2, "box": {"x": (-1, 1)}}
    table = bench.saved(nc.generate(WELL, parameters=WELL_VALUES, noise=0.1, seed=seed, **runs))
    for line, fit in bench.fits(table, "-m", WELL):
        yield line | worst(fit.parameters.value[list(WELL_VALUES)], WELL_VALUES)


def use(name, bench, seed):
    """Of a network that the release fitted."""
    table, page = bench.neuron_table(seed), bench.folder / "report.html"
    if not (model := bench.folder / f"neural{seed}.ncl").exists():
        bench.command(BEFORE, "fit", table, "-m", "neural", "-o", model, repeated=False)
    runs = table_for("rollout test", "D", seed)
    later = bench.saved(runs.mask(np.outer(runs.run.duplicated(), runs.columns.isin(["v", "w"]))))
    words = {
        "predict": [later, "--bands"],
        "simulate": ["--start", "v=1,w=0", "--times", "0:1000:0.1"],
        "score": [bench.saved(runs, "test")],
        "analyze": [],
        "report": [table, "-o", page],
    }
    for who in (BEFORE, NOW):
        yield bench.command(who, name, model, *words[name])


def burgers(flags, bench, seed):
    problem = field_problems.scattered(bench.data, np.random.default_rng(seed))
    table, true = bench.saved(problem.table[["x", "t", "u"]]), field_problems.TRUE_BURGERS
    line, (values,) = bench.peer("deepxde_burgers", table, seed)
    yield line | worst(values, true)
    flags = "-m", problem.text, "--space", "x", "--seed", seed, *flags
    for line, fit in bench.fits(table, *flags, versions=[NOW]):
        yield line | worst(fit.parameters.value, true)


USES = ("predict", "simulate", "score", "analyze", "report")
# Each with its number of seeds.
TASKS = {
    **{task: (partial(neuron, task), 3) for task in NEURON},
    **{f"second {name}": (partial(second, model), 3) for name, model in MODELS.items()},
    "robertson": (robertson, 3),
    **{name: (partial(use, name), 1) for name in USES},
    **{task.__name__: (task, 1) for task in (stochastic, million, silverbox)},
    "burgers": (partial(burgers, []), 1),
    "burgers, 30 steps": (partial(burgers, ["--steps", 30]), 1),
}


def show(task, lines):
    """The medians, and each peer's time over ours."""
    medians = pd.DataFrame(lines).drop(columns=["task", "seed"]).groupby("who", sort=False).median()
    medians["over ours"] = medians.seconds / medians.seconds[NOW]
    medians["target"] = pd.Series(TARGETS.get(task, {BEFORE: 1}))
    print(task, medians.to_string(float_format="{:.3g}".format, na_rep=""), sep="\n", flush=True)


def main():
    options = parser(__doc__)
    options.add_argument("--data", type=Path, help="the folder of public data")
    options.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    options.add_argument("--results", type=Path, help="a file to which each line is added")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(Path(name), given.data)
        for task in given.tasks:
            if not given.data and task.startswith(("silverbox", "burgers")):
                continue
            (work, seeds), lines = TASKS[task], []
            for seed in range(given.seed, given.seed + seeds):
                for line in work(bench, seed):
                    lines.append({"task": task, "seed": seed} | line)
                    if given.results:
                        with given.results.open("a") as file:
                            print(json.dumps(lines[-1]), file=file)
                    print(lines[-1], file=sys.stderr, flush=True)
            show(task, lines)


if __name__ == "__main__":
    main()
