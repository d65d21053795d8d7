"""One small fit of each family, for the contract test.

contract.json pins their figures as release 0.2.0 gave them. After an intended change of method,
pin a family again with `python tests/families.py FAMILY...`, and give the reason in the commit.
"""

import json
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import random_samples
import samples
from samples import SWING_STARTS, codes, sample

import nullcline as nc

PINNED = Path(__file__).with_name("contract.json")


def springs(seed):
    return sample(samples.spring, SWING_STARTS, np.arange(20) * 0.2, "xv", 0.01, seed)


def positions(seed):
    return sample(samples.spring, [[1, 0]], np.arange(120) * 0.1, "xv", 0.01, seed).drop(
        columns="v"
    )


def heated(seed):
    """Exact steps of x' = -1.5*x + 2*u^3, with u held."""
    rng = np.random.default_rng(seed)
    u, x = np.repeat(rng.permutation(np.linspace(-1, 1, 30)), 4), [0.0]
    for rest in 2 * u[:-1] ** 3 / 1.5:
        x.append(rest + (x[-1] - rest) * np.exp(-1.5 * 0.25))
    return pd.DataFrame({"run": 0, "t": np.arange(120) * 0.25, "u": u, "x": rng.normal(x, 0.01)})


def swinging(seed):
    """The momentum comes first, in units that are far from the position's."""
    table = sample(samples.pendulum, SWING_STARTS, np.arange(25) * 0.25, "qp", 0.003, seed)
    return table.assign(p=1e4 * table.p, q=50 + table.q)[["run", "t", "p", "q"]]


def settling(seed):
    def damped(_, x):
        return [x[1], -np.sin(x[0] - 3) - 0.6 * x[1]]

    return sample(damped, 0.6 * SWING_STARTS + [3, 0], np.arange(25) * 0.5, "qp", 0.005, seed)


def awkward(seed):
    """Extreme units, blank cells and missing rows."""
    table = samples.neuron_runs(0.01, seed)
    table.loc[[5, 50, 51, 100], "v"] = np.nan
    return table.assign(t=1.7e9 + 60 * table.t, v=1e9 + table.v, w=1e-9 * table.w).drop([30, 70])


def filmed(seed):
    light = 20 + 200 * samples.bouncing([1, 2, 3, 4, 5], phase=seed)
    return np.random.default_rng(seed).normal(light, 2).round().astype(np.uint8)


def sensed(seed):
    """A spring through eight saturating sensors."""
    starts = np.column_stack([np.cos(np.arange(6)), 2 * np.sin(np.arange(6))])
    table = sample(samples.spring, starts, np.arange(30) * 0.15, "xv")
    states, fixed = table[["x", "v"]].to_numpy() / [1, 2], np.random.default_rng(0)
    values = np.tanh(0.7 * states @ fixed.normal(size=(2, 8)) + 0.3 * fixed.normal(size=8))
    values = pd.DataFrame(np.random.default_rng(seed).normal(values, 0.01)).add_prefix("s")
    return pd.concat([table[["run", "t"]], values], axis=1)


@dataclass(frozen=True)
class Family:
    data: Callable  # of a seed; seed 0 is fitted
    model: object
    # A pinned value may move by this share of its 95% half-width, and a size by this share of
    # itself. Networks have no sharp optimum and need more room. Adam amplifies rounding, so its
    # figures move by up to 4% from one CPU to another.
    tolerance: float
    can: str  # which of the contract's optional behaviours it has
    truth: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)


FLOW = "simulate latex"
RANDOM = "simulate paths density"
FAMILIES = {
    "typed": Family(springs, "x' = v; v' = -k*x - c*v", 0.02, f"{FLOW} sympy", {"k": 4, "c": 0.3}),
    "hidden-state": Family(
        positions, "x'' = -w^2*x - 2*d*x'", 0.02, f"{FLOW} sympy", {"w": 2, "d": 0.15}
    ),
    "learned-term": Family(
        heated, "x' = -k*x + net(u)", 0.05, f"{FLOW} learned_term", {"k": 1.5}, {"hold": "step"}
    ),
    "sparse": Family(
        samples.logistic_runs, "sparse", 0.02, f"{FLOW} sympy", {"x': x": 0.8, "x': x^2": -0.8 / 3}
    ),
    "neural": Family(samples.logistic_runs, nc.Neural(width=4), 0.05, FLOW),
    "map": Family(samples.logistic_runs, nc.Map(width=4), 0.05, "simulate"),
    "hamiltonian": Family(
        swinging, nc.Hamiltonian(width=12, positions=["q"]), 0.05, f"{FLOW} energy"
    ),
    "stable": Family(
        settling,
        nc.Stable(width=6, equilibrium={"p": 0}),
        0.05,
        f"{FLOW} energy",
        {"equilibrium: q": 3, "equilibrium: p": 0},
    ),
    "gp": Family(heated, "gp", 0.05, FLOW, options={"inputs": ["u"], "hold": "step"}),
    "stable-gp": Family(
        samples.logistic_runs,
        nc.GaussianProcess(stable=True),
        0.05,
        f"{FLOW} energy",
        {"equilibrium: x": 3},
    ),
    "contractive": Family(
        heated, nc.Contractive(width=6), 0.05, FLOW, options={"inputs": "u", "hold": "step"}
    ),
    "diffeomorphic": Family(
        settling,
        nc.Diffeomorphic(width=10, equilibrium={"p": 0}),
        0.05,
        f"{FLOW} energy",
        {"equilibrium: q": 3, "equilibrium: p": 0},
    ),
    "multi-step": Family(awkward, "neural", 0.2, FLOW, options={"method": "multi-step"}),
    "typed-stochastic": Family(
        lambda seed: samples.relaxing(20, 100, 0.1, 0.1, seed),
        "x' = -k*x + s*dW",
        0.02,
        f"{RANDOM} latex sympy",
        {"k": 1, "s": 0.5},
    ),
    "learned-stochastic": Family(
        lambda seed: samples.double_well(20, 200, seed),
        "auto",
        0.05,
        f"{RANDOM} latex sympy",
        {"x': x": 1, "x': x^3": -1, "x': dW": 0.5},
        {"stochastic": True},
    ),
    "gan": Family(
        lambda seed: samples.double_well(20, 200, seed),
        "neural",
        0.2,
        f"{RANDOM} latex",
        options={"stochastic": True, "method": nc.GAN(steps=1000)},
    ),
    "markov": Family(
        lambda seed: samples.relaxing(20, 200, 0.25, 0, seed),
        nc.Markov(boxes=12),
        0.02,
        f"{RANDOM} relaxation_times",
    ),
    "mixture": Family(random_samples.hopping, "mixture", 0.02, RANDOM),
    "lamperti": Family(
        random_samples.square_root,
        "auto",
        0.05,
        f"{RANDOM} latex",
        options={"stochastic": True, "method": "conjugate"},
    ),
    "field": Family(
        lambda seed: samples.in_si(samples.scattered(noise=0.01, seed=seed)),
        "u_t + c*u_x = u_xx/R",
        0.05,
        "residuals latex",
        {"c": 0.7e-4 / 3600, "R": 3600 / 0.05e-8},
        {"space": "x", "method": nc.Continuous(width=8, depth=2, points=500, steps=150)},
    ),
    "latents": Family(sensed, nc.Neural(width=4), 0.2, FLOW, options={"latents": 2}),
    "video": Family(
        filmed, nc.Hamiltonian(width=6), 0.2, f"{FLOW} energy frames", options={"step": 0.1}
    ),
}


class Case:
    """A family's fit, and new data from the same system."""

    def __init__(self, name, folder=None):
        self.name, self.family, self.folder = name, FAMILIES[name], folder
        self.fit = nc.fit(self.family.data(0), self.family.model, **self.family.options)
        self.columns = list(self.fit.validation.index)

    def can(self, what):
        return what in self.family.can.split()

    @cached_property
    def new(self):
        """At least 1,000 rows, which is enough to bound the coverage of bands on both sides."""
        tables = []
        while sum(map(len, tables)) < 1000:
            data = self.family.data(1 + len(tables))
            table = self.fit.encode(data) if self.can("frames") else data
            tables.append(table.assign(run=100 * len(tables) + table.get("run", 0)))
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def run(self):
        """A short table of new data."""
        return self.new.head(20)

    def half_blank(self, table):
        """The table with the second half of each run left to be forecast."""
        runs, table = table.groupby("run"), table.copy()
        table.loc[runs.cumcount() >= runs.t.transform("size") // 2, self.columns] = np.nan
        return table

    @cached_property
    def forecast(self):
        return self.fit.predict(self.half_blank(self.run), bands=True)

    @property
    def start(self):
        return {
            name: self.run[name][0] if name in self.run else 0 for name in self.fit.model.states
        }

    def simulate(self, **options):
        inputs = {name: self.run[name].tolist() for name in self.fit.model.inputs}
        return self.fit.simulate(self.start, self.run.t.tolist(), inputs or None, **options)

    def figures(self):
        """Intervals as [value, low, high], and sizes as numbers."""
        fit = self.fit
        intervals = {
            name: row.tolist()
            for table in (fit.parameters, fit.noise_intervals)
            for name, row in table.iterrows()
        }
        forecast = {}
        for column in self.columns:
            for row in (10, 19):
                band = self.forecast.loc[row, [column, f"{column}_low", f"{column}_high"]].tolist()
                forecast[f"{column}, row {row}"] = self._in_pixels(band)
        held_out = fit.validation.stack().dropna()
        return {
            "verdict": fit.verdict,
            "findings": sorted(codes(fit)),
            "held out": fit.to_dict()["validation"]["held_out"],
            "intervals": intervals,
            "forecast": forecast,
            "noise": fit.noise.dropna().to_dict(),
            "validation": {": ".join(key): value for key, value in held_out.items()},
        }

    def _in_pixels(self, band):
        """The sign of a latent is arbitrary, so a video is pinned by where its blob is."""
        if not self.can("frames"):
            return band
        light = (self.fit.decode(pd.DataFrame({"q": band})) - 20).sum(axis=1).astype(float)
        value, *ends = (light @ np.arange(light.shape[1]) / light.sum(axis=1)).tolist()
        return [value, *sorted(ends)]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "outside-data")
    figures = json.loads(PINNED.read_text())
    figures |= {name: Case(name).figures() for name in sys.argv[1:]}
    PINNED.write_text(json.dumps(figures, indent=1) + "\n")
