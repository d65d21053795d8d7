"""Single shooting by least_squares, from the first rows, with every parameter started at 1."""

import sys

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

table, output, _ = sys.argv[1:]
runs = np.loadtxt(table, delimiter=",", skiprows=1)[:, 2:].reshape(-1, 21, 2).transpose(2, 0, 1)


def misses(parameters):
    current, a, b, tau = parameters

    def rates(_, x):
        v, w = x.reshape(2, -1)
        return np.r_[v - v**3 / 3 - w + current, (v + a - b * w) / tau]

    path = solve_ivp(
        rates, (0, 20), runs[:, :, 0].ravel(), "DOP853", range(21), rtol=1e-8, atol=1e-10
    )
    return path.y.ravel() - runs.ravel()


np.savez(output, least_squares(misses, np.ones(4), diff_step=1e-6).x)
