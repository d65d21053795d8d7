"""Fits of equations with events, with no guess, against the optimum of SciPy from the truth.

python benchmarks/events.py [--seeds 20] [--first 0] [problem ...]

Each problem has a closed form or a plain simulation of its own, and new true values for each seed.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import nullcline as nc

# In log likelihood: a fit this close to the reference has found the optimum.
CLOSE = 0.1


class Problem(NamedTuple):
    text: str
    column: str
    times: np.ndarray
    truth: Callable
    curve: Callable
    sd: float
    noise: str = "additive"
    doses: dict | None = None


def ball(t, g, e, height, speed):
    found, begin = np.zeros(len(t)), 0.0
    for _ in range(200):
        landing = np.sqrt(speed**2 + 2 * g * height)
        since = t - begin
        found = np.where(since >= 0, height + speed * since - g * since**2 / 2, found)
        begin, height, speed = begin + (speed + landing) / g, 0.0, e * landing
    return found


def onset(t, a, k, when, first):
    return first * np.exp(-k * t) + a / k * (1 - np.exp(-k * np.maximum(t - when, 0)))


def two_routes(t, f, duration, lag, ka, ke, volume):
    inside, since = np.minimum(t, duration), np.maximum(t - lag, 0)
    infused = f / duration / ke * (1 - np.exp(-ke * inside)) * np.exp(-ke * (t - inside))
    absorbed = (1 - f) * ka / (ka - ke) * (np.exp(-ke * since) - np.exp(-ka * since))
    return 100 * (infused + absorbed) / volume


def lockdown(t, before, after, recovery, when):
    def rates(_, y, beta):
        return [-beta * y[0] * y[1] / 1000, beta * y[0] * y[1] / 1000 - recovery * y[1]]

    def solved(span, start, beta):
        return solve_ivp(rates, span, start, args=(beta,), rtol=1e-10, dense_output=True).sol

    first = solved((0, when), [995, 5], before)
    second = solved((when, t[-1]), first(when), after)
    return np.where(t < when, first(np.minimum(t, when))[1], second(np.maximum(t, when))[1])


def thermostat(t, heat, loss, high, low):
    """From 15 degrees, with the heater on, in a room at 10."""
    found, begin, level, on = np.zeros(len(t)), 0.0, 15.0, True
    while begin <= t[-1]:
        limit, goal = (high, 10 + heat / loss) if on else (low, 10)
        found = np.where(t >= begin, goal + (level - goal) * np.exp(-loss * (t - begin)), found)
        begin += max(np.log((level - goal) / (limit - goal)) / loss, 1e-3)
        level, on = limit, not on
    return found


PROBLEMS = {
    "ball": Problem(
        "h' = v; v' = -g; when h < 0: v = -e*v",
        "h",
        np.linspace(0, 6, 120),
        lambda rng: [9.81, rng.uniform(0.75, 0.92), rng.uniform(4, 10), rng.uniform(-1, 2)],
        ball,
        0.05,
    ),
    "onset": Problem(
        "x' = if(t > T, a, 0) - k*x",
        "x",
        np.linspace(0, 20, 41),
        lambda rng: [rng.uniform(1, 3), rng.uniform(0.15, 0.6), rng.uniform(2, 16), 3.0],
        onset,
        0.1,
    ),
    "two-routes": Problem(
        "A' = ka*gut - ke*A; gut' = -ka*gut; A += f*AMT over D; gut += (1 - f)*AMT after lag\n"
        "A(0) = 0; gut(0) = 0; C = A/V; 0 < f < 1",
        "C",
        np.r_[0.25, 0.5, 0.75, 1:7.1:0.5, 8, 10, 12, 16, 24, 30],
        lambda rng: np.array([0.4, 1.7, 4.2, 0.8, 0.15, 20]) * rng.lognormal(0, 0.15, 6),
        two_routes,
        0.02,
        "log",
        {"AMT": 100},
    ),
    "lockdown": Problem(
        "b = if(t < T, b0, b1); S' = -b*S*I/1000; I' = b*S*I/1000 - g*I; S(0) = 995; I(0) = 5",
        "I",
        np.arange(1.0, 61),
        lambda rng: [rng.uniform(0.3, 0.4), rng.uniform(0.05, 0.15), 0.15, rng.uniform(12, 25)],
        lockdown,
        2.0,
    ),
    "thermostat": Problem(
        "x' = q*on - k*(x - 10); on' = 0; x(0) = 15; on(0) = 1\n"
        "when x > high: on = 0; when x < low: on = 1",
        "x",
        np.linspace(0.2, 40, 200),
        lambda rng: [rng.uniform(3, 4), rng.uniform(0.1, 0.15), 22.0, rng.uniform(17, 19)],
        thermostat,
        0.1,
    ),
}


def trial(problem, seed):
    """How far the fit's log likelihood is behind the reference's; its verdict; and its time."""
    rng, t = np.random.default_rng(seed), problem.times
    scale, back = (np.log, np.exp) if problem.noise == "log" else (np.asarray, np.asarray)
    truth = np.array(problem.truth(rng))
    noisy = scale(problem.curve(t, *truth)) + problem.sd * rng.normal(size=len(t))
    best = least_squares(lambda p: scale(problem.curve(t, *p)) - noisy, truth, x_scale=abs(truth))
    reference = -len(t) / 2 * (np.log(4 * np.pi * best.cost / len(t)) + 1)
    reference -= noisy.sum() if problem.noise == "log" else 0
    table = pd.DataFrame({"t": t, problem.column: back(noisy)})
    if problem.doses:
        table = pd.concat([pd.DataFrame([{"t": 0.0, **problem.doses}]), table], ignore_index=True)
    began = time.process_time()
    fit = nc.fit(table, problem.text, noise=problem.noise, outliers="keep", seed=seed)
    return reference - fit.log_likelihood, fit.verdict, time.process_time() - began


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.problems:
        seeds = range(arguments.first, arguments.first + arguments.seeds)
        behind, verdicts, seconds = zip(
            *(trial(PROBLEMS[name], seed) for seed in seeds), strict=True
        )
        missed = [
            (s, round(b, 1), v)
            for s, b, v in zip(seeds, behind, verdicts, strict=True)
            if not b < CLOSE
        ]
        print(
            f"{name}: the optimum on {len(seeds) - len(missed)} of {len(seeds)}, good on "
            f"{verdicts.count('good')}; CPU time {np.median(seconds):.1f} s, at most "
            f"{max(seconds):.1f}. Missed (seed, behind, verdict): {missed}",
            flush=True,
        )


if __name__ == "__main__":
    main()
