"""nullcline beside its peers, each as a whole process. Keep the machine otherwise idle.

Install the peers first: pip install ".[peers]". Burgers' equation needs --data.
"""

import runpy
import shutil
import tempfile
from pathlib import Path

import field_problems
import numpy as np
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
BURGERS = {"burgers": [], "burgers, 100 steps": ["--steps", 100]}
REPEATS = 3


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
    return "pairs {:.1e}, runs {:.1e}".format(*found)


def burgers_errors(values):
    shares = np.abs(np.divide(values, list(field_problems.TRUE_BURGERS.values())) - 1)
    return "a {:.2g}%, nu {:.2g}%".format(*100 * shares)


def peer(name, table, seed):
    """The median time of a few runs, if they are short; and the arrays that it found."""
    words = [Path(__file__).parent / "peers" / f"{name}.py", table, table.with_suffix(".npz"), seed]
    times = [process(words)[1]]
    times += [process(words)[1] for _ in range((REPEATS - 1) * (times[0] < 40))]
    return float(np.median(times)), list(np.load(words[2]).values())


def ours(table, flags, seed):
    """The median times with a cold and with a warm cache, and the fit."""
    cache, model, times = table.with_name("cache"), table.with_suffix(".ncl"), []
    while not times or (len(times) < REPEATS and times[0][0] < 12):
        shutil.rmtree(cache, ignore_errors=True)
        words = "fit", table, *flags, "--seed", seed, "-o", model
        times.append([command(*words, cache=cache)[1] for _ in range(2)])
    return *np.median(times, axis=0), nc.load(model)


def show(name, cold, warm, error, rivals):
    ratios = "".join(f"; {rival} {s / cold:.3g} and {s / warm:.3g} times" for rival, s in rivals)
    print(f"nullcline {name}: {cold:.1f} s cold, {warm:.1f} s warm; {error}{ratios}", flush=True)


def neuron(folder, tasks, seed):
    table, times = folder / "runs.csv", {}
    table_for("runs", "D", seed)[["run", "t", "v", "w"]].to_csv(table, index=False)
    for task in tasks:
        flags, peers = NEURON[task]
        for name in (name for name in peers if name not in times):
            times[name], arrays = peer(name, table, seed)
            print(
                f"{name}: {times[name]:.1f} s; {neuron_errors(peer_field(name, arrays), seed)}",
                flush=True,
            )
        cold, warm, fit = ours(table, flags, seed)
        (folder / "model.py").write_text(fit.export())
        error = neuron_errors(runpy.run_path(str(folder / "model.py"))["rhs"], seed)
        show(task, cold, warm, error, [(name, times[name]) for name in peers])


def burgers(folder, data, seed):
    table, problem = (
        folder / "points.csv",
        field_problems.scattered(data, np.random.default_rng(seed)),
    )
    problem.table[["x", "t", "u"]].to_csv(table, index=False)
    seconds, (values,) = peer("deepxde_burgers", table, seed)
    print(f"deepxde_burgers: {seconds:.1f} s; {burgers_errors(values)}", flush=True)
    for name, flags in BURGERS.items():
        cold, warm, fit = ours(table, ["-m", problem.text, "--space", "x", *flags], seed)
        error = f"{burgers_errors(fit.parameters.value)}, {fit.verdict}"
        show(name, cold, warm, error, [("deepxde_burgers", seconds)])


def main():
    options = parser(__doc__)
    options.add_argument("--data", type=Path, help="the folder of burgers_shock.mat")
    options.add_argument("--tasks", nargs="*", choices=NEURON, default=list(NEURON))
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        neuron(Path(folder), given.tasks, given.seed)
        if given.data:
            burgers(Path(folder), given.data, given.seed)


if __name__ == "__main__":
    main()
