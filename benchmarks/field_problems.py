"""The problems of Raissi, Perdikaris and Karniadakis (2019), and two with closed forms."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd

import nullcline as nc

BURGERS = "u_t + a*u*u_x = nu*u_xx"
KNOWN_BURGERS = BURGERS + "; a = 1; nu = 0.01/pi; u(t, -1) = 0; u(t, 1) = 0"
TRUE_BURGERS = {"a": 1, "nu": 0.01 / np.pi}


@dataclass(frozen=True)
class Problem:
    table: pd.DataFrame | None
    text: str
    method: object = "continuous"
    # The true coefficients, or the true field where it is to be predicted.
    truth: dict = field(default_factory=dict)
    wanted: pd.DataFrame | None = None
    space: str = "x"


@cache
def grid(path):
    return nc.read(path).rename(columns={"usol": "u", "uu": "u", "tt": "t"})


def at(table, time):
    return table[np.isclose(table.t, time)]


def noisy(table, share, rng, columns=("u",)):
    """Noise is a share of the standard deviation."""
    noise = {name: share * table[name].std() * rng.normal(size=len(table)) for name in columns}
    return table.assign(**{name: table[name] + each for name, each in noise.items()})


def two_snapshots(table, times, rng, share=0):
    parts = (
        at(table, t).sample(n, random_state=rng) for t, n in zip(times, (199, 201), strict=True)
    )
    return pd.concat(noisy(part, share, rng) for part in parts)


def forward(folder, _):
    text = KNOWN_BURGERS + "; u(0, x) = -sin(pi*x); t < 1"
    return Problem(None, text, wanted=grid(folder / "burgers_shock.mat"))


def scattered(folder, rng, count=2000, percent=0):
    table = grid(folder / "burgers_shock.mat").sample(count, random_state=rng)
    return Problem(noisy(table, percent / 100, rng), BURGERS, truth=TRUE_BURGERS)


def snapshots(folder, rng, method="discrete", gap=0.8, percent=0):
    table = two_snapshots(grid(folder / "burgers_shock.mat"), (0.1, 0.1 + gap), rng, percent / 100)
    return Problem(table, BURGERS, method, TRUE_BURGERS)


def step(folder, rng, gap=0.8, q=None, count=250):
    table, end = grid(folder / "burgers_shock.mat"), round(0.1 + gap, 6)
    first = at(table, 0.1).sample(count, random_state=rng)
    return Problem(first, f"{KNOWN_BURGERS}; t < {end}", nc.Discrete(q=q), wanted=at(table, end))


def kdv(folder, rng):
    table = two_snapshots(grid(folder / "KdV.mat"), (0.2, 0.8), rng)
    return Problem(table, "u_t + a*u*u_x + b*u_xxx = 0", "discrete", {"a": 1, "b": 0.0025})


def allen_cahn(folder, rng):
    table = grid(folder / "AC.mat")
    text = "u_t = 1e-4*u_xx + 5*u - 5*u^3; u(t, -1) = u(t, 1); t < 0.9"
    first = at(table, 0.1).sample(200, random_state=rng)
    return Problem(first, text, "discrete", wanted=at(table, 0.9))


def heat(_, rng):
    t, x, y = rng.random((3, 2000))
    u = sum(
        np.exp(-(0.05 * m**2 + 0.02 * n**2) * np.pi**2 * t)
        * np.sin(m * np.pi * x)
        * np.sin(n * np.pi * y)
        for m, n in ((1, 2), (2, 1))
    )
    table = noisy(pd.DataFrame({"t": t, "x": x, "y": y, "u": u}), 0.01, rng)
    return Problem(table, "u_t = a*u_xx + b*u_yy", truth={"a": 0.05, "b": 0.02}, space="x,y")


def coupled(_, rng):
    """Two species that diffuse and turn into each other."""
    t, x = rng.random((2, 2000))
    z = sum(np.exp((3j - 0.02 * (m * np.pi) ** 2) * t) * np.cos(m * np.pi * x) for m in (1, 3))
    table = noisy(pd.DataFrame({"t": t, "x": x, "u": z.real, "v": z.imag}), 0.01, rng, "uv")
    text = "u_t = D*u_xx - a*v; v_t = D*v_xx + b*u"
    return Problem(table, text, truth={"D": 0.02, "a": 3, "b": 3})
