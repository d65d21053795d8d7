"""Runs whose steps are not normal."""

import numpy as np
import pandas as pd


def as_table(step, **columns):
    """From arrays by run and row."""
    run, row = np.indices(next(iter(columns.values())).shape).reshape(2, -1)
    values = {name: each.ravel() for name, each in columns.items()}
    return pd.DataFrame({"run": run, "t": step * row, **values})


def hopping(seed, runs=20, samples=100):
    """It changes between wells at -1 and 1 in a fifth of the steps."""
    rng = np.random.default_rng(seed)
    changes = np.where(rng.random((runs, samples)) < 0.2, -1, 1)
    wells = rng.choice([-1, 1], (runs, 1)) * changes.cumprod(axis=1)
    return as_table(1.0, x=rng.normal(wells, 0.2))


def square_root(seed, runs=20, samples=100, size=0.6):
    """Exact steps of dx = (1 - x) dt + size sqrt(x) dW, from its stationary density."""
    rng, keep = np.random.default_rng(seed), np.exp(-0.25)
    unit, path = size**2 * (1 - keep) / 4, [rng.gamma(2 / size**2, size**2 / 2, runs)]
    for _ in range(samples - 1):
        path.append(unit * rng.noncentral_chisquare(4 / size**2, path[-1] * keep / unit))
    return as_table(0.25, x=np.transpose(path))
