"""Fields whose equations are known, solved by Fourier's or finite differences, in odd units."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import scipy.fft
from scipy.integrate import solve_ivp


@dataclass(frozen=True)
class System:
    """`terms` gives each coefficient by its name. The rates are computed from those alone."""

    terms: dict[str, float]
    start: Callable
    lengths: tuple[float, ...]
    places: int
    duration: float
    snapshots: int
    # Of time, of space and of the fields: what the solution's numbers are multiplied by.
    units: tuple[float, float, float]
    # Walls that nothing crosses, in place of periodic ends: the solution is even about them.
    walls: bool = False

    @property
    def fields(self):
        return list(dict.fromkeys(name[0] for name in self.terms))

    @property
    def truth(self):
        """The coefficients in the table's units."""
        time, space, size = self.units
        found = {}
        for name, value in self.terms.items():
            left, right = name.split(": ")
            factors = _factors(right)
            letters = "".join(letters for _, letters in factors)
            value /= time ** (len(left) - 2 - letters.count("t"))
            found[name] = value * space ** (len(letters) - letters.count("t"))
            found[name] /= size ** (len(factors) - 1)
        return found


def _factors(product):
    found = re.findall(r"([uv])_?([txy]*)\^?(\d?)", product)
    return [(field, letters) for field, letters, power in found for _ in range(int(power or 1))]


def _bump(x, at, width):
    return np.exp(-(((x - at) / width) ** 2))


def _spiral(x, y):
    r = np.hypot(x - 10, y - 10)
    angle = np.arctan2(y - 10, x - 10) - r
    size = np.tanh(r) * (1 - np.tanh(r - 8)) / 2
    return [size * np.cos(angle), size * np.sin(angle)]


LAMBDA_OMEGA = {"u_t: u": 1, "u_t: u^3": -1, "u_t: u*v^2": -1, "u_t: u^2*v": 1, "u_t: v^3": 1}
LAMBDA_OMEGA |= {"v_t: v": 1, "v_t: v^3": -1, "v_t: u^2*v": -1, "v_t: u*v^2": -1, "v_t: u^3": -1}
LAMBDA_OMEGA |= {f"{n}_t: {n}_{d}": 0.1 for n in "uv" for d in ("xx", "yy")}
# Settings were chosen on these.
CHOSEN_ON = {
    "Fisher": System(
        {"u_t: u": 1, "u_t: u^2": -1, "u_t: u_xx": 0.5},
        lambda x: [0.6 * _bump(x, 12, 1) + 0.2 * _bump(x, 30, 2)],
        *((45,), 200, 8, 100, (86400, 1e3, 4e5)),
        walls=True,
    ),
    "Allen-Cahn": System(
        {"u_t: u": 1, "u_t: u^3": -1, "u_t: u_xx": 0.05},
        lambda x: [0.3 * np.sin(2 * x) + 0.2 * np.cos(5 * x + 1) + 0.1 * np.sin(x)],
        *((2 * np.pi,), 192, 5, 100, (1e-6, 1e-8, 0.37)),
    ),
    "wave": System(
        {"u_tt: u_xx": 2.25},
        lambda x: [_bump(x, 3, 0.6) - 0.5 * _bump(x, 7, 1), 0 * x],
        *((10,), 128, 10, 150, (3e-4, 0.065, 2e-3)),
        walls=True,
    ),
    "spiral": System(LAMBDA_OMEGA, _spiral, (20, 20), 64, 8, 60, (17, 0.02, 350)),
    "porous medium": System(
        {"u_t: u*u_xx": 0.6, "u_t: u_x^2": 0.6},
        lambda x: [0.2 + _bump(x, 3, 0.7) + 0.6 * _bump(x, 7, 0.5)],
        *((10,), 160, 2, 100, (3600, 0.3, 0.42)),
    ),
}
# These were run once the settings were fixed.
APART = {
    "Schrödinger": System(
        {"u_t: v_xx": -0.5, "u_t: u^2*v": -1, "u_t: v^3": -1}
        | {"v_t: u_xx": 0.5, "v_t: u^3": 1, "v_t: u*v^2": 1},
        lambda x: [2 / np.cosh(x - 10), 0 * x],
        *((20,), 384, 3, 250, (7e-12, 5e-5, 90)),
    ),
    "damped Klein-Gordon": System(
        {"u_tt: u_xx": 1, "u_tt: u_t": -0.2, "u_tt: u": -2, "u_tt: u^3": -1},
        lambda x: [1.5 * _bump(x, 6, 1) - _bump(x, 13, 1.5), 0 * x],
        *((20,), 160, 12, 160, (0.013, 40, 6)),
    ),
    "plume": System(
        {"u_t: u_x": -1, "u_t: u_y": 0.4, "u_t: u_xx": 0.08, "u_t: u_yy": 0.2, "u_t: u": -0.1},
        lambda x, y: [_bump(x, 3, 0.8) * _bump(y, 6, 0.9) + _bump(x, 5, 0.6) * _bump(y, 3.5, 0.6)],
        *((12, 10), 56, 4, 40, (600, 250, 3e-6)),
    ),
    "Swift-Hohenberg": System(
        {"u_t: u": -0.6, "u_t: u^3": -1, "u_t: u_xx": -2, "u_t: u_xxxx": -1},
        lambda x: [0.8 * _bump(x, 15, 1.5) - 0.5 * _bump(x, 40, 3) * np.sin(1.4 * x)],
        *((60,), 192, 20, 200, (0.2, 1.3e-3, 0.05)),
    ),
    "FitzHugh-Nagumo": System(
        {"u_t: u": 1, "u_t: u^3": -1 / 3, "u_t: v": -1, "u_t: u_xx": 1}
        | {"v_t: 1": 0.056, "v_t: u": 0.08, "v_t: v": -0.064},
        lambda x: [-1.2 + 3 * _bump(x, 15, 3), -0.62 + 0.5 * _bump(x, 45, 8)],
        *((70,), 200, 60, 200, (1e-3, 2e-4, 45)),
        walls=True,
    ),
}
SYSTEMS = CHOSEN_ON | APART


@cache
def solved(name):
    """The table of a system, without noise."""
    system = SYSTEMS[name]
    count, fields, sides = system.places, system.fields, "xy"[: len(system.lengths)]
    axes = [(np.arange(count) + 0.5) * length / count for length in system.lengths]
    first = np.array(system.start(*np.meshgrid(*axes, indexing="ij")))
    copies = 2 if system.walls else 1
    first = np.concatenate([first, first[:, ::-1]], axis=1) if system.walls else first
    waves = [2j * np.pi * scipy.fft.fftfreq(copies * count, a[1] - a[0]) for a in axes]
    waves = dict(zip(sides, np.ix_(*waves), strict=True))

    def factor(state, field, letters):
        values = state[-1] if letters == "t" else state[fields.index(field)]
        if letters in ("", "t"):
            return values
        symbol = np.prod([np.broadcast_to(waves[each], values.shape) for each in letters], axis=0)
        return scipy.fft.ifftn(symbol * scipy.fft.fftn(values)).real

    def rates(_, flat):
        state, found = flat.reshape(first.shape), np.zeros(first.shape)
        found[: len(state) - len(fields)] = state[len(fields) :]
        for term, value in system.terms.items():
            left, right = term.split(": ")
            parts = [factor(state, *each) for each in _factors(right)]
            found[fields.index(left[0]) + left.endswith("tt")] += value * np.prod(parts, axis=0)
        return found.ravel()

    times = np.linspace(0, system.duration, system.snapshots)
    method = "LSODA" if any("xxxx" in term for term in system.terms) else "DOP853"
    path = solve_ivp(rates, times[[0, -1]], first.ravel(), method, times, rtol=1e-7, atol=1e-9).y
    path = np.moveaxis(path.reshape(*first.shape, -1)[:, :count], -1, 1)
    time, space, size = system.units
    grid = np.meshgrid(time * times, *(space * axis for axis in axes), indexing="ij")
    columns = zip([*"t", *sides, *fields], [*grid, *(size * path)], strict=False)
    return pd.DataFrame({column: values.ravel() for column, values in columns})


def with_noise(table, level, seed):
    """As a share of each field's root mean square."""
    rng, fields = np.random.default_rng(seed), table.columns.difference([*"txy"])
    sizes = level * np.sqrt((table[fields] ** 2).mean())
    return table.assign(**{n: table[n] + sizes[n] * rng.normal(size=len(table)) for n in fields})
