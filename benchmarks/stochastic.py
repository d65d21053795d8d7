"""Systems that noise drives, with default settings: medians over five seeds.

The data come from Euler steps 40 times finer than the sampling, in NumPy, not from nullcline.
"""

import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import each, parser

import nullcline as nc

WELL = "x' = a*x - b*x^3 + s*dW"


def table(drift, noise, starts, step, samples, sensor, rng, names="x"):
    state, path, h = starts, [starts], step / 40
    for _ in range(samples - 1):
        for kick in rng.normal(size=(40, *starts.shape)):
            state = state + h * drift(state) + noise(state) * np.sqrt(h) * kick
        path.append(state)
    values = np.swapaxes(path, 0, 1).reshape(-1, len(names))
    values = values + sensor * rng.normal(size=values.shape)
    run, sample = np.divmod(np.arange(len(values)), samples)
    return pd.DataFrame({"run": run, "t": step * sample, **dict(zip(names, values.T, strict=True))})


def well(rng, runs=40, samples=200):
    starts = rng.uniform(-1.5, 1.5, (runs, 1))
    return table(lambda x: x - x**3, lambda _: 0.5, starts, 0.2, samples, 0.1, rng)


def percent_off(fit, truth, sensor=None):
    found = {
        name: 100 * abs(fit.parameters.value[name] / value - 1) for name, value in truth.items()
    }
    return found | ({"sensor": 100 * abs(fit.noise.iloc[0] / sensor - 1)} if sensor else {})


def relaxing(rng, sensor):
    data = table(np.negative, lambda _: 0.5, rng.normal(0, 0.35, (200, 1)), 0.05, 201, sensor, rng)
    return data, "x' = -k*x + s*dW", {}, lambda fit: percent_off(fit, {"k": 1, "s": 0.5}, sensor)


def typed_well(rng, method="filter", **size):
    figures = partial(percent_off, truth={"a": 1, "b": 1, "s": 0.5}, sensor=0.1)
    return well(rng, **size), WELL, {"method": method}, figures


def learned_well(rng, model):
    def figures(fit):
        x, density = fit.stationary_density().to_numpy().T
        fine = np.linspace(-3, 3, 6001)
        true = np.exp(8 * (fine**2 / 2 - fine**4 / 4))
        box = np.round((fine - x[0]) / (x[1] - x[0])).astype(int)
        ours = np.pad(density, 1)[box.clip(-1, len(x)) + 1] * (fine[1] - fine[0])
        peaks = [x[side][density[side].argmax()] for side in (x < 0, x > 0)]
        dip = np.interp(0, x, density) < 0.5 * np.interp(peaks, x, density).min()
        variation = np.abs(ours - true / true.sum()).sum() / 2
        return {
            "total variation": variation,
            "left": peaks[0],
            "right": peaks[1],
            "dip": float(dip),
        }

    return well(rng), model, {"stochastic": model != "markov"}, figures


def coverage(fit, fresh, known):
    """Of forecasts through new runs, from their first rows."""
    columns = list(fit.model.outputs)
    later = fresh.groupby("run").cumcount() >= known
    with warnings.catch_warnings(action="ignore"):
        bands = fit.predict(fresh.assign(**{c: fresh[c].mask(later) for c in columns}), bands=True)
    inside = [fresh[c].between(bands[f"{c}_low"], bands[f"{c}_high"])[later] for c in columns]
    return {
        "forecast %": 100 * np.mean(inside),
        "one step %": 100 * fit.score(fresh).covered.mean(),
    }


def neuron(rng):
    def drift(z):
        v, w = z.T
        return np.column_stack([v - v**3 / 3 - w + 0.5, (v + 0.7 - 0.8 * w) / 12.5])

    def draw(runs, samples):
        starts = rng.uniform(-1, 1, (runs, 2))
        return table(drift, lambda _: np.array([0.2, 0.05]), starts, 0.5, samples, 0.05, rng, "vw")

    text = "v' = v - v^3/3 - w + I + s*dW; w' = (v + a - b*w)/tau + r*dW"
    return draw(10, 200), text, {}, partial(coverage, fresh=draw(100, 50), known=5)


def growth(rng):
    def draw(runs, samples):
        starts = rng.uniform(1, 2, (runs, 1))
        return table(lambda x: 0.1 * x, lambda x: 0.3 * x, starts, 0.1, samples, 0, rng)

    return draw(40, 100), "x' = m*x + s*x*dW", {}, partial(coverage, fresh=draw(400, 25), known=1)


TASKS = {
    "relaxing": partial(relaxing, sensor=0),
    "relaxing-sensor": partial(relaxing, sensor=0.1),
    "well": typed_well,
    "well-euler": partial(typed_well, method="euler-maruyama"),
    **{
        f"well-{name}": partial(learned_well, model=name) for name in ("sparse", "neural", "markov")
    },
    "neuron": neuron,
    "growth": growth,
    "rows-100000": partial(typed_well, runs=10, samples=10_000),
    "rows-400000": partial(typed_well, runs=40, samples=10_000),
}


def run(name, seed):
    data, model, options, figures = TASKS[name](np.random.default_rng(seed))
    began = time.perf_counter()
    fit = nc.fit(data, model, seed=seed, **options)
    return {"seconds": time.perf_counter() - began, "good": fit.verdict == "good"} | figures(fit)


def ice_core(folder: Path):
    options = {"time": "Age_BP", "direction": "backward", "states": "d18O", "stochastic": True}
    print(nc.fit(folder / "NGRIP_10yr.csv", **options))


def main():
    options = parser(__doc__)
    options.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS))
    options.add_argument("--data", type=Path, help="the folder of NGRIP_10yr.csv")
    given = options.parse_args()
    for name in given.tasks:
        seeds = range(given.seed, given.seed + (1 if name.startswith("rows") else 5))
        lines = pd.DataFrame(each(partial(run, name), seeds, given.jobs))
        medians = lines.drop(columns="good").median().map("{:.3g}".format).to_dict()
        print(name, medians, f"good: {lines.good.sum()} of {len(lines)}", flush=True)
    if given.data:
        ice_core(given.data)


if __name__ == "__main__":
    main()
