"""One small model with a closed form. The direct tests share it, so that JAX compiles it once."""

import numpy as np

from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.inference.estimate import EXACT, Estimate
from nullcline.language.resolver import rebuild
from nullcline.language.tree import Name
from nullcline.models.equations import Equations

DRIFT = "x' = -k*x + a*u + b*w"
ODE = rebuild(f"{DRIFT}; k < 5", {"x": Name("x")}, ["u", "w"], "t")
SDE = rebuild(f"{DRIFT} + s*dW; x(0) = c", {"x": Name("x")}, ["u", "w"], "t")
# k, a and b; and x at t = 0.
THETA, START = np.array([1.0, 0.5, 0.4]), 4.0
TIMES = np.linspace(0, 6, 40)


def path(times=TIMES, theta=THETA, start=START):
    """The solution for u = 1 and w = t."""
    k, a, b = theta
    offset = a / k - b / k**2
    return (start - offset) * np.exp(-k * times) + offset + b / k * times


def series(measured, times=None, run=None, inputs=None):
    """Up to three columns, x, y and z; by default one run at times 0, 1, 2 and so on."""
    count = len(measured)
    measured = np.array(measured, dtype=float).reshape(count, -1)
    inputs = np.zeros((count, 0)) if inputs is None else inputs
    return Data(
        Roles("t", None, tuple("xyz"[: measured.shape[1]]), tuple("uw"[: inputs.shape[1]])),
        np.arange(float(count)) if times is None else times,
        np.zeros(count, dtype=int) if run is None else run,
        measured,
        inputs,
        np.arange(count),
    )


def driven(measured, times=TIMES):
    """With the inputs u = 1 and w = t."""
    return series(measured, times, inputs=np.column_stack([np.ones(len(times)), times]))


def noisy(sigma, seed=0, times=TIMES):
    """The true path with normal errors."""
    return driven(np.random.default_rng(seed).normal(path(times), sigma), times)


def estimate_on(data, theta=THETA, sigma=0.1, noise="additive", system=ODE, nodes=None):
    """With defects that must close, and by default with the nodes on the true path."""
    model = Equations.of(system, np.array(theta, dtype=float))
    nodes = path(data.times) if nodes is None else nodes
    start = Estimate.begin(data, model, nodes[:, None], data.scales, noise)
    start = start.with_observation(sigma=np.array([sigma])).with_process(level=EXACT)
    return start.with_solver(counts=np.full(len(data), 4)).but(converged=True)
