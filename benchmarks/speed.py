"""nullcline beside its peers, each as a whole process. Keep the machine otherwise idle.

Install the peers first: pip install ".[peers]". Burgers' equation needs --data.
"""

import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import field_problems
import numpy as np
import pandas as pd
from common import command, parser, process, solve
from study_protocol import table_for

import nullcline as nc

TYPED = "v' = v - v^3/3 - w + I; w' = (v + a - b*w)/tau"
WIDE = ["--width", 500, "--activation", "elu", "--method"]
# Our flags, and the peers that do the same job.
NEURON = {
    "neural": (["-m", "neural"], ["diffrax_optimistix", "diffrax_adam", "torchdiffeq_adam"]),
    "multi-step": ([*WIDE, "multi-step"], ["diffrax_adam", "torchdiffeq_adam"]),
    "conjugate": ([*WIDE, "conjugate"], []),
    "sparse": (["-m", "sparse"], ["pysindy_cubic"]),
    "typed": (["-m", TYPED], ["scipy_typed"]),
}
BURGERS = {"burgers": [], "burgers, 30 steps": ["--steps", 30]}
SEEDS = 3


def peer_field(name, arrays):
    if name == "pysindy_cubic":
        return lambda _, x: arrays[0] @ np.prod(x ** arrays[1], axis=1)
    if name == "scipy_typed":
        current, a, b, tau = arrays[0]
        return lambda _, x: [x[0] - x[0] ** 3 / 3 - x[1] + current, (x[0] + a - b * x[1]) / tau]
    bend = (
        np.tanh
        if "optimistix" in name
        else lambda z: np.where(z > 0, z, np.expm1(np.minimum(z, 0)))
    )
    return lambda _, x: arrays[2] @ bend(arrays[0] @ x + arrays[1]) + arrays[3]


def neuron_errors(field, seed):
    """The mean distance after one time unit; and the median over runs of the mean along each."""
    found = []
    for test, average in (("pair test", np.mean), ("rollout test", np.median)):
        runs = [run for _, run in table_for(test, "D", seed).groupby("run")]
        paths = [
            (solve(field, run[["v", "w"]].iloc[0], run.t.to_numpy()), run[["v", "w"]])
            for run in runs
        ]
        found.append(
            average(
                [
                    np.linalg.norm(ours - true, axis=1)[1:].mean()
                    if len(ours) == len(true)
                    else np.inf
                    for ours, true in paths
                ]
            )
        )
    return dict(zip(("pair error", "run error"), found, strict=True))


def burgers_errors(values):
    shares = np.abs(np.divide(values, list(field_problems.TRUE_BURGERS.values())) - 1)
    return dict(zip(("a %", "nu %"), 100 * shares, strict=True))


def peer(name, table, seed):
    """Its time, and the arrays that it found."""
    words = [Path(__file__).parent / "peers" / f"{name}.py", table, table.with_suffix(".npz"), seed]
    return {"name": name, "cold s": process(words)[1]}, list(np.load(words[2]).values())


def ours(name, table, flags, seed):
    """The times with a cold and with a warm cache, and the fit."""
    cache, model = table.with_name("cache"), table.with_suffix(".ncl")
    shutil.rmtree(cache, ignore_errors=True)
    words = "fit", table, *flags, "--seed", seed, "-o", model
    cold, warm = (command(*words, cache=cache)[1] for _ in range(2))
    fit = nc.load(model)
    return {"name": name, "cold s": cold, "warm s": warm, "good": int(fit.verdict == "good")}, fit


def neuron(folder, tasks, seed):
    table = folder / "runs.csv"
    table_for("runs", "D", seed)[["run", "t", "v", "w"]].to_csv(table, index=False)
    for name in dict.fromkeys(name for task in tasks for name in NEURON[task][1]):
        line, arrays = peer(name, table, seed)
        yield line | neuron_errors(peer_field(name, arrays), seed)
    for task in tasks:
        line, fit = ours(task, table, NEURON[task][0], seed)
        (folder / "model.py").write_text(fit.export())
        yield line | neuron_errors(runpy.run_path(str(folder / "model.py"))["rhs"], seed)


def burgers(folder, data, seed):
    table = folder / "points.csv"
    problem = field_problems.scattered(data, np.random.default_rng(seed))
    problem.table[["x", "t", "u"]].to_csv(table, index=False)
    line, (values,) = peer("deepxde_burgers", table, seed)
    yield line | burgers_errors(values)
    for name, flags in BURGERS.items():
        line, fit = ours(name, table, ["-m", problem.text, "--space", "x", *flags], seed)
        yield line | burgers_errors(fit.parameters.value)


def show(lines, rivals):
    """Each line as it comes, then the medians, and each peer's time over ours."""
    found = []
    for line in lines:
        print(line, file=sys.stderr, flush=True)
        found.append(line)
    medians = pd.DataFrame(found).groupby("name", sort=False).median()
    print(medians.to_string(float_format="{:.3g}".format, na_rep=""))
    for name, peers in rivals.items():
        for rival in peers:
            cold, warm = medians["cold s"][rival] / medians.loc[name, ["cold s", "warm s"]]
            print(f"{rival} over {name}: {cold:.3g} cold, {warm:.3g} warm", flush=True)


def main():
    options = parser(__doc__)
    options.add_argument("--data", type=Path, help="the folder of burgers_shock.mat")
    options.add_argument("--tasks", nargs="*", choices=NEURON, default=list(NEURON))
    given = options.parse_args()
    seeds = range(given.seed, given.seed + SEEDS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if given.tasks:
            lines = (line for seed in seeds for line in neuron(folder, given.tasks, seed))
            show(lines, {task: NEURON[task][1] for task in given.tasks})
        if given.data:
            rivals = dict.fromkeys(BURGERS, ("deepxde_burgers",))
            show(burgers(folder, given.data, given.seed), rivals)


if __name__ == "__main__":
    main()
