"""Robertson's rates by least_squares over LSODA, in their logarithms, from guesses ten times off.

Prints the seconds of a second fit in this process, and the rates.
"""

import json
import sys
import time

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

table = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
times, measured = table[:, 0], table[:, 1:]


def misses(logs):
    k1, k2, k3 = np.exp(logs)

    def rates(_, y):
        first, second, third = k1 * y[0], k2 * y[1] ** 2, k3 * y[1] * y[2]
        return [third - first, first - second - third, second]

    path = solve_ivp(rates, times[[0, -1]], measured[0], "LSODA", times, rtol=1e-8, atol=1e-12)
    return ((path.y.T - measured) / np.ptp(measured, axis=0)).ravel()


for _ in range(2):
    began = time.perf_counter()
    found = np.exp(least_squares(misses, np.log([0.4, 3e6, 1e5]), diff_step=1e-6).x)
print(json.dumps({"seconds": time.perf_counter() - began, "values": found.tolist()}))
