"""Typed equations with delays, fitted with no guess.

    python benchmarks/delays.py                     # every case
    python benchmarks/delays.py mackey-glass --seeds 20
    python benchmarks/delays.py heater --heater heater_step.csv

The tables come from a solver of this script's own. Odd seeds begin in mid-course, and even ones
from a constant history.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import nullcline as nc

# Of each column's standard deviation; and the relative error that counts as right.
NOISE, RIGHT = 0.02, 0.02
# Steps of the reference solver from one row to the next.
STEPS = 20
HEATER = "T' = (K*Q(t - theta) - (T - ambient))/tau; T(start) = ambient"
HEATER_REFERENCE = {"K": 0.360727, "tau": 138.094, "theta": 14.2419, "ambient": 299.717}


class Case(NamedTuple):
    """`rates` takes the state, and a function that gives it that long ago."""

    text: str
    truth: dict[str, float]
    rates: Callable
    start: list[float]
    columns: dict[str, int]
    spacing: float
    rows: int
    seeds: int = 4


CASES = {
    "mackey-glass": Case(
        "x' = a*x(t - tau)/(1 + x(t - tau)^n) - b*x",
        {"a": 0.2, "tau": 17, "n": 10, "b": 0.1},
        lambda x, ago: 0.2 * ago(17) / (1 + ago(17) ** 10) - 0.1 * x,
        [1.2],
        {"x": 0},
        1.0,
        600,
        seeds=20,
    ),
    "logistic": Case(
        "x' = r*x*(1 - x(t - tau)/K)",
        {"r": 0.6, "tau": 2.83, "K": 50},
        lambda x, ago: 0.6 * x * (1 - ago(2.83) / 50),
        [10.0],
        {"x": 0},
        0.25,
        200,
        seeds=20,
    ),
    "blowflies": Case(
        "N' = p*N(t - tau)*exp(-N(t - tau)/c) - d*N",
        {"p": 8, "tau": 14.8, "c": 600, "d": 0.19},
        lambda x, ago: 8 * ago(14.8) * np.exp(-ago(14.8) / 600) - 0.19 * x,
        [900.0],
        {"N": 0},
        2.0,
        180,
    ),
    "predator": Case(
        "x' = x*(r - a*y - c*x); y' = b*x(t - tau)*y(t - tau) - d*y",
        {"r": 1, "a": 0.5, "c": 0.1, "b": 0.3, "tau": 0.64, "d": 0.7},
        lambda x, ago: np.array(
            [x[0] * (1 - 0.5 * x[1] - 0.1 * x[0]), 0.3 * np.prod(ago(0.64)) - 0.7 * x[1]]
        ),
        [4.0, 1.0],
        {"x": 0, "y": 1},
        0.2,
        250,
    ),
    "hidden-gene": Case(
        "m' = 1/(1 + (p(t - tau)/K)^5) - d*m; p' = m - d*p",
        {"tau": 18.5, "K": 100, "d": 0.03},
        lambda x, ago: np.array([1 / (1 + (ago(18.5)[1] / 100) ** 5), x[0]]) - 0.03 * x,
        [3.0, 60.0],
        {"p": 1},
        4.0,
        200,
    ),
    "two-delays": Case(
        "x' = -a*x + b*tanh(y(t - first)); y' = -a*y - c*tanh(x(t - second))",
        {"a": 1, "b": 2, "first": 0.7, "c": 1.5, "second": 2.35},
        lambda x, ago: np.array([2 * np.tanh(ago(0.7)[1]), -1.5 * np.tanh(ago(2.35)[0])]) - x,
        [0.5, -0.3],
        {"x": 0, "y": 1},
        0.2,
        300,
    ),
    "pendulum": Case(
        "x'' = -k*sin(x) - c*x' - g*x(t - tau)",
        {"k": 4, "c": 0.3, "g": 0.5, "tau": 1.1},
        lambda x, ago: np.array([x[1], -4 * np.sin(x[0]) - 0.3 * x[1] - 0.5 * ago(1.1)[0]]),
        [2.0, 0.0],
        {"x": 0},
        0.1,
        250,
    ),
}


def solved(case: Case, start: np.ndarray, rows: int) -> np.ndarray:
    """By classical Runge-Kutta steps, which look back on cubics."""
    h = case.spacing / STEPS
    states, slopes = [start], []

    def rates(steps: float, state: np.ndarray) -> np.ndarray:
        def ago(delay: float) -> np.ndarray:
            whole, s = divmod(steps - delay / h, 1)
            if whole < 0:
                return start
            (a, b), (p, q) = (each[int(whole) : int(whole) + 2] for each in (states, slopes))
            return (
                a + s * (b - a) + s * (s - 1) * ((1 - 2 * s) * (b - a) + h * ((s - 1) * p + s * q))
            )

        return case.rates(state, ago)

    for step in range((rows - 1) * STEPS):
        slopes.append(first := rates(step, x := states[-1]))
        second = rates(step + 0.5, x + h / 2 * first)
        third = rates(step + 0.5, x + h / 2 * second)
        states.append(x + h / 6 * (first + 2 * (second + third) + rates(step + 1, x + h * third)))
    return np.array(states[::STEPS])


def table(case: Case, seed: int, noise: float = NOISE) -> pd.DataFrame:
    """One run, from a start of its own."""
    rng = np.random.default_rng(seed)
    start = np.array(case.start) * rng.uniform(0.7, 1.1, len(case.start))
    skipped = int(rng.uniform(0.1, 0.3) * case.rows) if seed % 2 else 0
    values = solved(case, start, skipped + case.rows)[skipped:, list(case.columns.values())]
    values += noise * values.std(axis=0) * rng.normal(size=values.shape)
    found = pd.DataFrame(values, columns=list(case.columns))
    return found.assign(t=case.spacing * np.arange(case.rows))


def report(name: str, data: pd.DataFrame, text: str, truth: dict[str, float]) -> tuple:
    """Print one fit. Returns its largest relative error, how many intervals cover, and its time."""
    begin = time.process_time()
    fit = nc.fit(data, text)
    seconds, found = time.process_time() - begin, fit.parameters.loc[list(truth)]
    true = np.array(list(truth.values()))
    error = np.abs(found["value"] / true - 1).max()
    covered = int(np.sum((found["low"] <= true) & (true <= found["high"])))
    codes = ", ".join(each.code for each in fit.findings)
    print(
        f"{name:16} error {error:7.3%}  covered {covered}/{len(true)}  {seconds:5.1f} s  "
        f"{fit.verdict:8} {codes}",
        flush=True,
    )
    return error, covered, seconds


def main() -> None:
    """Run the cases that are named."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["heater", *CASES])
    parser.add_argument("--seeds", type=int, help="how many; by default 20 or 4")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--noise", type=float, default=NOISE)
    parser.add_argument("--heater", help="the step test of APMonitor's heater, as a CSV file")
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in asked.cases:
        if name == "heater":
            if asked.heater:
                data = pd.read_csv(asked.heater, header=None, names=["t", "Q", "T"])
                report(name, data, HEATER, HEATER_REFERENCE)
            continue
        case = CASES[name]
        seeds = range(asked.first, asked.first + (asked.seeds or case.seeds))
        errors, covered, seconds = np.transpose(
            [report(f"{name} {n}", table(case, n, asked.noise), *case[:2]) for n in seeds]
        )
        print(
            f"== {name}: {np.sum(errors <= RIGHT)} of {len(seeds)} within {RIGHT:.0%}; worst "
            f"{errors.max():.2%}; intervals cover {covered.mean() / len(case.truth):.0%}; median "
            f"{np.median(seconds):.1f} s\n"
        )


if __name__ == "__main__":
    main()
