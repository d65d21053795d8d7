"""Systems with known equations, and tables of them with one planted fault."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from nullcline.language.evaluation import evaluate
from nullcline.language.ode_parser import parse

# Runge-Kutta steps from row to row, which leave an error far under the noise.
SUBSTEPS = 8


@dataclass(frozen=True)
class System:
    equations: str
    # The same with a term missing or of the wrong form.
    wrong: str
    # The first is the one that differs between runs.
    values: dict
    start: dict
    duration: float
    rows: int = 100
    # As a share of each column's standard deviation.
    noise: float = 0.03
    hidden: tuple = ()
    # "positive" if it spans a decade or more, "angle", "chaotic", and "driven" by the input u.
    traits: set = field(default_factory=set)

    @property
    def columns(self):
        return [name for name in self.start if name not in self.hidden]

    @property
    def times(self):
        return np.linspace(0, self.duration, self.rows)


# Thresholds are set on these.
DEVELOPMENT = {
    "decay": System("x' = -k*x", "x' = -k*x^2", {"k": 0.5}, {"x": 10}, 8, traits={"positive"}),
    "logistic": System(
        "x' = r*x*(1 - x/K)",
        "x' = r*x*log(K/x)",
        {"r": 0.9, "K": 20},
        {"x": 0.3},
        10,
        rows=60,
        traits={"positive"},
    ),
    "oscillator": System(
        "x' = v; v' = -k*x - c*v", "x' = v; v' = -k*x", {"c": 0.3, "k": 4}, {"x": 1, "v": 0}, 10
    ),
    "lotka-volterra": System(
        "x' = a*x - b*x*y; y' = c*x*y - d*y",
        "x' = a*x - b*x*y; y' = c*x - d*y",
        {"a": 1.1, "b": 0.4, "c": 0.1, "d": 0.4},
        {"x": 10, "y": 2},
        22,
        traits={"positive"},
    ),
    "lag": System(
        "x' = -a*x + b*u", "x' = -a*x^3 + b*u", {"a": 1, "b": 2}, {"x": 0}, 15, traits={"driven"}
    ),
    "michaelis-menten": System(
        "s' = -V*s/(K + s)",
        "s' = -V*s",
        {"V": 2, "K": 3},
        {"s": 10},
        10,
        rows=30,
        noise=0.02,
        traits={"positive"},
    ),
    "chain": System(
        "a' = -p*a; b' = p*a - q*b",
        "a' = -p*a; b' = p*a - q",
        {"q": 0.3, "p": 1.2},
        {"a": 5, "b": 0.5},
        10,
        rows=50,
    ),
    "lorenz": System(
        "x' = s*(y - x); y' = x*(r - z) - y; z' = x*y - b*z",
        "x' = s*(y - x); y' = x*(r - z); z' = x*y - b*z",
        {"s": 10, "r": 28, "b": 8 / 3},
        {"x": -8, "y": 7, "z": 27},
        8,
        rows=300,
        traits={"chaotic"},
    ),
}
# And figures are reported on these.
REPORTED = {
    "gompertz": System(
        "x' = r*x*log(K/x)",
        "x' = r*x*(1 - x/K)",
        {"r": 0.4, "K": 300},
        {"x": 3},
        14,
        rows=70,
        noise=0.02,
        traits={"positive"},
    ),
    "dimerisation": System(
        "c' = -k*c^2", "c' = -k*c", {"k": 0.02}, {"c": 50}, 25, rows=40, traits={"positive"}
    ),
    "van der pol": System(
        "x' = v; v' = m*(1 - x^2)*v - w*x",
        "x' = v; v' = m*(1 - v^2)*v - w*x",
        {"m": 1.0, "w": 1.5},
        {"x": 0.4, "v": 0},
        16,
        rows=120,
    ),
    "pendulum": System(
        "q' = w; w' = -g*sin(q) - c*w",
        "q' = w; w' = -g*sin(q) - c",
        {"c": 0.3, "g": 6},
        {"q": 0, "w": 8},
        10,
        rows=140,
        noise=0.01,
        traits={"angle"},
    ),
    "sir": System(
        "S' = -b*S*I; I' = b*S*I - g*I",
        "S' = -b*S*I; I' = b*S*I - g*I^2",
        {"g": 0.25, "b": 0.0008},
        {"S": 990, "I": 10},
        28,
        rows=60,
        traits={"positive"},
    ),
    "duffing": System(
        "x' = v; v' = u - k*x - b*x^3 - c*v",
        "x' = v; v' = u - k*x - c*v",
        {"c": 0.6, "k": 1, "b": 2},
        {"x": 0.5, "v": 0},
        25,
        rows=130,
        traits={"driven"},
    ),
    "two tanks": System(
        "h' = b*u - p*h; y' = h - q*y",
        "y' = b*u - q*y",
        {"b": 1.5, "p": 2, "q": 0.5},
        {"h": 0, "y": 0},
        24,
        rows=120,
        hidden=("h",),
        traits={"driven"},
    ),
    "rossler": System(
        "x' = -y - z; y' = x + a*y; z' = b + z*(x - c)",
        "x' = -y - z/2; y' = x + a*y; z' = b + z*(x - c)",
        {"a": 0.2, "b": 0.2, "c": 5.7},
        {"x": -7, "y": 1, "z": 0.02},
        70,
        rows=400,
        noise=0.02,
        traits={"chaotic"},
    ),
}
# Without this bound its two rates could be exchanged, and it would rightly not be good.
BOUNDS = {"two tanks": "; p > 1"}

# For each fault: the trait that it needs, whether the fit allows for it, and the code that should
# come first among the findings.
FAULTS = {
    "clean": (None, True, None),
    "wild cells": (None, True, "outliers"),
    "sentinels": (None, True, "outliers"),
    "growing noise": ("positive", True, None),
    "held input": ("driven", True, None),
    "clipped": (None, True, "clipped-sensor"),
    "wrapped": ("angle", True, "wrapped-angle"),
    "runs differ": ("regular", True, "runs-differ"),
    "duplicated runs": (None, True, None),
    "counts": ("positive", True, None),
    "offset": (None, False, "offset"),
    "drift": (None, False, "drift"),
    "delay": ("driven", False, "delay"),
    "process noise": ("regular", False, "process-noise"),
    "wrong equations": (None, False, None),
}


def can_have(system, fault, typed):
    """Whether that fault is planted in that system, for typed equations or for a learned model."""
    needs = FAULTS[fault][0]
    regular = set() if "chaotic" in system.traits else {"regular"}
    # A learned model has no stated equations or likelihood, and an offset only shifts its states.
    stated = fault in ("wrong equations", "counts", "offset")
    return (typed or not stated) and needs in {None, *system.traits, *regular}


def path(system, inputs, hold="linear", values=None, kicks=None):
    """The measured columns at each row. `kicks` are added to the states after each row."""
    rates, values = [each.value for each in parse(system.equations)], values or system.values
    step = system.times[1] / SUBSTEPS

    def field(x, u):
        known = values | dict(zip(system.start, x, strict=True)) | {"u": u}
        return np.array([evaluate(rate, known) for rate in rates])

    states = [np.array(list(system.start.values()), dtype=float)]
    for row in range(system.rows - 1):
        x, end = states[-1], inputs[row if hold == "step" else row + 1]
        u = np.linspace(inputs[row], end, 2 * SUBSTEPS + 1)
        for at in range(0, 2 * SUBSTEPS, 2):
            a = field(x, u[at])
            b = field(x + step / 2 * a, u[at + 1])
            c = field(x + step / 2 * b, u[at + 1])
            x = x + step / 6 * (a + 2 * b + 2 * c + field(x + step * c, u[at + 2]))
        states.append(x if kicks is None else x + kicks(x))
    return pd.DataFrame(states, columns=list(system.start))[system.columns].to_numpy()


class Experiment:
    """One system under one fault. `table` is fitted; `truth` and `repeat` test the fit."""

    def __init__(self, system, fault, seed):
        self.system, self.fault = system, fault
        # The inputs and the plain noise do not depend on the fault, so that fits can be paired.
        self.plain, self.rng = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
        self.hold = "step" if fault == "held input" else "linear"
        self.inputs = self._inputs()
        lag = 2.5 * system.times[1] if fault == "delay" else 0
        acting = np.interp(system.times - lag, system.times, self.inputs)
        self.truth = path(system, acting, self.hold)
        self.spread = self.truth.std(axis=0)
        self.ceiling = np.quantile(self.truth[:, 0], 0.85)
        # Counts are of a hundred or so at most.
        self.per_unit = 120 / self.truth.max(axis=0)

    def table(self):
        """What the user brings."""
        if self.fault == "runs differ":
            return pd.concat([self.repeat().assign(run=run) for run in range(6)], ignore_index=True)
        if self.fault == "duplicated runs":
            once = self.repeat()
            return pd.concat([once.assign(run=run) for run in range(3)], ignore_index=True)
        return self.frame(self._glitched(self._measured(self._run())))

    def repeat(self):
        """Another run from the same start, with no glitches."""
        return self.frame(self._measured(self._run()))

    def frame(self, values):
        table = pd.DataFrame(values, columns=self.system.columns).assign(t=self.system.times)
        return table.assign(u=self.inputs) if "driven" in self.system.traits else table

    def read(self, values):
        """As the sensors show them."""
        values = values * self.per_unit if self.fault == "counts" else values.copy()
        if self.fault == "offset":
            values[:, 0] += 0.4 * self.spread[0]
        if self.fault == "drift":
            values[:, 0] += 0.8 * self.spread[0] * np.linspace(0, 1, len(values))
        if self.fault == "clipped":
            values[:, 0] = np.minimum(values[:, 0], self.ceiling)
        if self.fault == "wrapped":
            values[:, 0] = (values[:, 0] + np.pi) % (2 * np.pi) - np.pi
        return values

    def equations(self):
        """What the user types."""
        system = self.system
        if self.fault == "wrong equations":
            return system.wrong
        if self.fault != "counts":
            return system.equations
        scaled = zip(system.columns, self.per_unit.tolist(), strict=True)
        return "; ".join([system.equations, *(f"{n} ~ poisson({s!r}*{n})" for n, s in scaled)])

    def _inputs(self):
        system, phases = self.system, self.plain.uniform(0, 2 * np.pi, 4)
        if self.fault == "held input":
            return np.repeat(self.rng.uniform(-1.5, 1.5, system.rows), 3)[: system.rows]
        waves = np.array([0.35, 0.8, 1.5, 2.6])
        return 0.5 * np.sin(system.times[:, None] * waves + phases).sum(axis=1)

    def _run(self):
        system, rng = self.system, self.rng
        if self.fault == "runs differ":
            name, value = next(iter(system.values.items()))
            own = system.values | {name: value * (1 + 0.08 * rng.normal())}
            return path(system, self.inputs, values=own)
        if self.fault == "process noise":
            size = np.mean(self.spread) * np.ones(len(system.start))
            size[[list(system.start).index(name) for name in system.columns]] = self.spread

            def kicks(x):
                scale = np.abs(x) if "positive" in system.traits else size
                return 0.04 * scale * rng.normal(size=len(x))

            return path(system, self.inputs, kicks=kicks)
        return self.truth

    def _measured(self, values):
        if self.fault == "counts":
            return self.rng.poisson(self.read(values)).astype(float)
        errors = self.plain.normal(size=values.shape)
        if self.fault == "growing noise":
            return values * (1 + 0.06 * errors)
        return self.read(values + self.system.noise * self.spread * errors)

    def _glitched(self, values):
        rng, cells = self.rng, values.reshape(-1)
        if self.fault == "wild cells":
            wild = rng.choice(
                cells.size, max(round(rng.uniform(0.01, 0.05) * cells.size), 1), False
            )
            # From eight times the noise to twenty times the spread.
            sizes = np.exp(rng.uniform(np.log(8 * self.system.noise), np.log(20), len(wild)))
            spreads = self.spread[wild % len(self.spread)]
            cells[wild] += rng.choice([-1, 1], len(wild)) * sizes * spreads
        if self.fault == "sentinels":
            cells[[rng.choice([0, -1]), *rng.choice(cells.size, 2)]] = rng.choice([9999, -9999])
        return cells.reshape(values.shape)
