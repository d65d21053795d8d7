"""`hamiltonian` and `stable` beside `neural`. Each result is kept in --output, with pictures."""

import json
import sys
import time
from functools import partial
from itertools import product
from pathlib import Path

import conservative_tasks as tasks
import numpy as np
import pandas as pd
import pixel_pendulum
import structure_figures
from common import each, parser

import nullcline as nc
from nullcline.backends.kernel import Kernel
from nullcline.backends.points import Points

# The seeds, and the published energy errors of the plain and the Hamiltonian network.
TASKS = {
    "spring": (5, "0.17, 3.8e-4"),
    "pendulum": (5, "0.042, 0.025"),
    "real_pendulum": (5, "0.39, 0.014"),
    "damped_pendulum": (5, ""),
    "pixels": (3, "9.3e-3, 1.5e-4"),
    "henon_heiles": (5, ""),
    "two_bodies": (3, "0.063, 3.9e-5"),
}


def rates(model, table):
    states = table[list(model.states)].to_numpy()
    return Kernel(model).rates(Points(np.zeros(len(states)), states, states[:, :0]))


def forecast(fit, paths):
    """Each path from its first row."""
    later = paths.run.duplicated()
    return fit.predict(paths.assign(**{name: paths[name].mask(later) for name in fit.model.states}))


def scores(fit, task):
    states, test = list(fit.model.states), task.test
    found = forecast(fit, test)
    true = rates(task.truth, test) if task.truth else np.gradient(test[states], test.t, axis=0)
    energies = {f"{name} MSE": of(found) - of(test) for name, of in task.energies.items()}
    path = np.linalg.norm(found[states] - test[states], axis=1)
    return {
        "derivative MSE": np.mean((rates(fit.model, test) - true) ** 2),
        **{name: np.mean(error.to_numpy() ** 2) for name, error in energies.items()},
        "path error": path.mean(),
        "worst path error": path.max(),
        "held-out share": fit.record.validation.relative(),
    }


def long_orbits(fit):
    """The largest share by which the true energy strays to t = 1000, over six orbits."""
    starts = [tasks.on_section(e, y, 0.05) for e, y in product((1 / 12, 1 / 6), (-0.2, 0.1, 0.35))]
    drifts = []
    for start in starts:
        path = fit.simulate(dict(zip(fit.model.states, start, strict=True)), np.arange(1001.0))
        energy = tasks.henon_heiles_energy(path).to_numpy()
        drifts.append(np.nan_to_num(np.abs(energy / energy[0] - 1), nan=np.inf).max())
    return {"energy drift to 1000": max(drifts)}


def far_starts(fit):
    """From ten times the data's range: the steps on which V rose, and what is left at the end."""
    domain = fit.model.domain
    middle, reach = (domain.low + domain.high) / 2, 5 * (domain.high - domain.low)
    box = dict(zip(domain.names, zip(middle - reach, middle + reach, strict=True), strict=True))
    heights = fit.energy(nc.generate(fit.model, runs=1000, samples=101, step=0.5, box=box))
    heights = heights.to_numpy().reshape(1000, -1)
    left = (heights[:, -1] / heights[:, 0]).max()
    return {"rises of V": int(np.sum(~(np.diff(heights) <= 0))), "V left at 50": left}


def fitted(name, seed, given):
    task, lines, fits = getattr(tasks, name)(seed, given.data), [], {}
    for model in (task.choice, "neural"):
        began = time.perf_counter()
        fit = nc.fit(task.train, model, seed=seed)
        line = {"model": fit.model.kind, "seconds": time.perf_counter() - began}
        line |= {"good": fit.verdict == "good", **scores(fit, task)}
        line |= long_orbits(fit) if name == "henon_heiles" else {}
        line |= far_starts(fit) if fit.model.kind == "stable" else {}
        print(name, seed, line, file=sys.stderr, flush=True)
        lines.append(line)
        fits[fit.model.kind] = fit
    if seed == given.seed:
        structure_figures.draw(name, task, fits, given.output)
    return lines


def run(given, case):
    name, seed = case
    path = given.output / f"{name}-{seed}.json"
    if not path.exists():
        if name == "pixels":
            lines = pixel_pendulum.run(
                seed, given.output / "frames.png" if seed == given.seed else None
            )
        else:
            lines = fitted(name, seed, given)
        path.write_text(json.dumps(lines, default=float))
    return json.loads(path.read_text())


def main():
    options = parser(__doc__, data=True)
    options.add_argument("--output", type=Path, default=Path("build/structure"))
    options.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    given = options.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    for name in given.tasks:
        count, published = TASKS[name]
        cases = [(name, given.seed + index) for index in range(count)]
        lines = pd.concat(map(pd.DataFrame, each(partial(run, given), cases, given.jobs)))
        groups = lines.groupby("model")
        medians = groups.median().assign(good=groups.good.sum())
        print(
            f"\n{name}, medians of {count}"
            + f"; published energy MSE {published}" * bool(published)
        )
        print(medians.T.to_string(float_format="{:.2g}".format), flush=True)


if __name__ == "__main__":
    main()
