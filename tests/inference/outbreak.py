"""A decay whose losses are counted. The tests of stated distributions share its programs."""

import numpy as np
import pandas as pd
from scipy import stats

from nullcline.families.typed import Typed
from nullcline.inference.estimate import EXACT, Estimate
from nullcline.models.equations import Equations
from nullcline.spec.options import Options

TEXT = """
x' = -k*x; R' = k*x; R(start) = 0
x ~ normal(x, x_sd); cases ~ negbin(rho*increase(R), size); z = g*x
g ~ lognormal(2.2, 0.05)
"""
# k, rho, size and g; and x at the first row.
THETA, START = np.array([0.1, 0.7, 6.0, 2.0]), 300.0
TIMES = np.arange(41.0)


def states(k=THETA[0], start=START, times=TIMES):
    x = start * np.exp(-k * times)
    return np.column_stack([x, start - x])


def distributions(theta, start, x_sd, times=TIMES):
    """SciPy's, of x and of the cases. The first row's cases have none."""
    k, rho, size, _ = theta
    x, lost = states(k, start, times).T
    before = np.searchsorted(times, times) - 1
    mean = np.where(before < 0, np.nan, rho * (lost - lost[before]))
    return stats.norm(x, x_sd), stats.nbinom(size, size / (size + mean))


def table(seed=0, times=TIMES, understated=1.0):
    """The error bars are too small by the factor `understated`."""
    rng, x = np.random.default_rng(seed), states(times=times)[:, 0]
    x_sd = 1 + 0.03 * x
    shares = rng.random((2, len(times)))
    x_cells, cases = map(
        lambda own, at: own.ppf(at), distributions(THETA, START, x_sd, times), shares
    )
    columns = {"x": x_cells, "x_sd": x_sd / understated, "cases": np.nan_to_num(cases)}
    return pd.DataFrame({"t": times, **columns, "z": rng.normal(THETA[3] * x, 5)})


def estimate_of(frame, theta=THETA):
    """With the nodes on the true path, and defects that must close."""
    request = Typed(TEXT).read(frame, Options())
    model, data = Equations.of(request.family.system, theta, usual=(2.0,)), request.data
    start = Estimate.begin(data, model, states(times=data.times), np.full(2, START / 2))
    start = start.with_observation(sigma=np.array([4.0, 3.0, 5.0])).with_process(level=EXACT)
    return start.with_solver(counts=np.full(len(data), 4))
