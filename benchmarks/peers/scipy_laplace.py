"""First-order conditional estimation with interaction, written with SciPy.

Each subject is solved by `solve_ivp` from dose to dose, together with a copy for each of its random
effects, which gives the slopes. Its mode is found by Fisher scoring from the last one. L-BFGS-B
searches the population's logarithms, from a guess within a factor of two.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

STEP = 1e-4


class Problem(NamedTuple):
    # The centres of the subjects' parameters, their sds, and then the noise's parameters.
    guess: list[float]
    draws: int
    states: int
    # Of the states and the parameters, with a column for each copy. Doses enter the first state.
    rates: Callable
    measured: Callable
    noise: Callable
    # The place of the lag among the parameters.
    lag: int | None = None


class OutOfTime(Exception):
    pass


def curves(problem, own, subject):
    """The measured value at the subject's times, for each column of parameters."""
    doses, times, _ = subject
    if problem.lag is not None:
        # With one dose, each copy is the same system on a clock of its own.
        ((at, amount),) = doses
        clocks = np.maximum(times[:, None] - at - own[problem.lag], 0)
        grid, places = np.unique(clocks, return_inverse=True)
        found = curves(problem._replace(lag=None), own, ([(0.0, amount)], grid, None))
        return np.take_along_axis(found, places.reshape(clocks.shape), axis=0)
    x, found = np.zeros((problem.states, own.shape[1])), np.zeros((len(times), own.shape[1]))
    ends = [at for at, _ in doses[1:]] + [times[-1] + 1e-6]
    for (at, amount), end in zip(doses, ends, strict=True):
        x[0] += amount
        inside = (times >= at) & (times < end)
        if end > at:
            path = solve_ivp(
                lambda t, y: np.ravel(problem.rates(y.reshape(problem.states, -1), own)),
                (at, end),
                x.ravel(),
                "LSODA",
                np.r_[times[inside], end],
                rtol=1e-7,
                atol=1e-9,
            ).y.T.reshape(-1, *x.shape)
            found[inside], x = problem.measured(path[:-1].swapaxes(0, 1), own), path[-1]
    return found


def conditional(problem, values, subject, eta):
    """The subject's −2 log likelihood, and its mode."""
    count, y = problem.draws, subject[2]
    centre, omega, noise = np.split(values, [count, 2 * count])

    def expanded(eta):
        copies = centre[:, None] * np.exp(eta[:, None] + STEP * np.eye(count, count + 1, 1))
        mean = curves(problem, copies, subject)
        sd = problem.noise(mean, noise)
        by_mean, by_sd = ((each[:, 1:] - each[:, :1]) / STEP / sd[:, :1] for each in (mean, sd))
        z = (y - mean[:, 0]) / sd[:, 0]
        cost = np.sum(z**2 + np.log(2 * np.pi * sd[:, 0] ** 2)) + np.sum((eta / omega) ** 2)
        gradient = eta / omega**2 - z @ by_mean - (z**2 - 1) @ by_sd
        return cost, gradient, by_mean.T @ by_mean + 2 * by_sd.T @ by_sd + np.diag(omega**-2)

    here, share = expanded(eta), 1.0
    for _ in range(30):
        step = -share * np.linalg.solve(here[2], here[1])
        if -step @ here[1] < 1e-9:
            break
        if (there := expanded(eta + step.clip(-1, 1)))[0] < here[0]:
            eta, here, share = eta + step.clip(-1, 1), there, 1.0
        else:
            share /= 4
    return here[0] + np.linalg.slogdet(here[2])[1] + 2 * np.log(omega).sum(), eta


def fit(problem, subjects, seconds):
    """The least −2 log likelihood, and whether the search ended within the time. A subject is its
    doses as (time, amount), its times, and its measurements."""
    modes, costs = np.zeros((len(subjects), problem.draws)), []
    deadline = time.perf_counter() + seconds

    def cost(logs):
        if costs and time.perf_counter() > deadline:
            raise OutOfTime
        found = [
            conditional(problem, np.exp(logs), *own) for own in zip(subjects, modes, strict=True)
        ]
        modes[:] = [mode for _, mode in found]
        costs.append(sum(own for own, _ in found))
        return costs[-1]

    start = np.log(problem.guess)
    bounds = np.column_stack([start - 2, start + 2])
    try:
        minimize(cost, start, method="L-BFGS-B", bounds=bounds, options={"eps": 1e-3, "ftol": 1e-5})
    except OutOfTime:
        return min(costs), False
    return min(costs), True
