"""Equations with delays in x, which may take the input u; and rows for them."""

import numpy as np

from nullcline.backends.kernel import Kernel
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.inference.estimate import Estimate
from nullcline.language.resolver import rebuild
from nullcline.language.tree import Name
from nullcline.models.equations import Equations


def equations(text, observed="x", **values):
    system = rebuild(text, {observed: Name(observed)}, ["u"])
    return Equations.of(system, np.array([values[name] for name in system.parameters], float))


def rows_at(times, inputs=0.0, runs=1):
    times, run = np.tile(times, runs), np.arange(runs).repeat(len(times))
    inputs = (inputs + 0 * times)[:, None]
    roles = Roles("t", "run", ("x",), ("u",), "step")
    return Data(roles, times, run, np.cos(times)[:, None], inputs, np.arange(len(times)))


def simulated(model, data, start=1.0):
    starts = np.where(data.first[:, None], start, np.nan) + np.zeros(len(model.states))
    return Kernel(model).simulate(data, starts, np.ones(len(model.states)), "adaptive")


def estimate_of(model, data):
    return Estimate.begin(data, model, data.measured, np.ones(1))
