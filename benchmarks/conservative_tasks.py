"""The tasks of Greydanus, Dzamba and Yosinski (2019), and Hénon-Heiles, from the states alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

import nullcline as nc


@dataclass(frozen=True)
class Task:
    train: pd.DataFrame
    # The true paths on which it is scored.
    test: pd.DataFrame
    energies: dict[str, Callable]
    truth: nc.Model | None
    choice: nc.Hamiltonian | str = "hamiltonian"


def runs_from(model, starts, times):
    starts = [dict(zip(model.states, start, strict=True)) for start in starts]
    shape = {"runs": 1, "samples": len(times), "step": times[1]}
    runs = [
        nc.generate(model, start=start, **shape).assign(run=n) for n, start in enumerate(starts)
    ]
    return pd.concat(runs, ignore_index=True)


def one_body(truth, radii, samples, energies, seed):
    rng = np.random.default_rng(seed)
    directions = rng.uniform(-1, 1, (25, 2))
    starts = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    train = runs_from(truth, starts * rng.uniform(*radii, (25, 1)), np.linspace(0, 3, samples))
    train[["q", "p"]] += 0.1 * rng.normal(size=(len(train), 2))
    tests = rng.uniform(0.2, 1, (15, 2)) * rng.choice([-1, 1], (15, 2))
    return Task(train, runs_from(truth, tests, np.linspace(0, 20, 100)), energies, truth)


def circle(s):
    return s.q**2 + s.p**2


def spring(seed, _):
    return one_body(nc.systems.spring(m=0.5, k=2), (0.1, 1), 30, {"energy": circle}, seed)


def pendulum(seed, _):
    energies = {"energy": lambda s: 3 * (1 - np.cos(s.q)) + s.p**2, "q² + p²": circle}
    return one_body(nc.systems.pendulum(m=0.5, k=3), (1.3, 2.3), 45, energies, seed)


def real_pendulum(_, folder):
    table = nc.read(folder / "real_pend_h_1.txt").iloc[:, 1:].set_axis(["t", "q", "p"], axis=1)
    energies = {"energy": lambda s: 2.4 * (1 - np.cos(s.q)) + s.p**2}
    test = table[444:554].assign(run=0).reset_index(drop=True)
    return Task(table[:444], test, energies, None, nc.Hamiltonian(friction=True))


def damped_pendulum(seed, _):
    """Near rest."""
    truth, box = nc.systems.pendulum(c=0.3), {"q": (-1, 1), "p": (-1, 1)}
    train = nc.generate(truth, runs=10, samples=50, noise=0.02, box=box, seed=2 * seed)
    test = nc.generate(truth, runs=15, samples=80, box=box, seed=2 * seed + 1)
    return Task(train, test, {"energy": lambda s: 1 - np.cos(s.q) + s.p**2 / 2}, truth, "stable")


def two_bodies(seed, _):
    def energy(s):
        kinetic = (s.px1**2 + s.py1**2 + s.px2**2 + s.py2**2) / 2
        return kinetic - 1 / np.hypot(s.x1 - s.x2, s.y1 - s.y2)

    truth = nc.systems.two_bodies()
    train = nc.generate(truth, runs=800, samples=50, step=20 / 49, seed=2 * seed)
    test = nc.generate(truth, runs=15, samples=500, step=25 / 499, seed=2 * seed + 1)
    return Task(train, test, {"energy": energy}, truth)


def henon_heiles_energy(s):
    return (s.px**2 + s.py**2 + s.x**2 + s.y**2) / 2 + s.x**2 * s.y - s.y**3 / 3


def on_section(energy, y, py):
    """The state at x = 0 with that energy."""
    return [0, y, np.sqrt(2 * energy - py**2 - y**2 + 2 * y**3 / 3), py]


def henon_heiles(seed, _):
    truth = nc.systems.henon_heiles()
    train = nc.generate(truth, runs=40, samples=25, step=0.5, noise=1e-3, seed=seed)
    regular = runs_from(truth, [on_section(1 / 12, 0.1, 0.05)], np.linspace(0, 20, 101))
    return Task(train, regular, {"energy": henon_heiles_energy}, truth)
