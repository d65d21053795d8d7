"""Small studies of one oral dose, from the closed form."""

import numpy as np
import pandas as pd

TIMES = np.array([0.5, 1, 2, 4, 8, 12, 24])
DRAWS = "V ~ lognormal(V_pop, omega_V) by ID; CL ~ lognormal(CL_pop, omega_CL) by ID\n"
BOLUS = "A' = -CL/V*A; A += AMT; C = A/V\n" + DRAWS
ORAL = "gut' = -ka*gut; A' = ka*gut - CL/V*A; C = A/V; gut += AMT\n" + DRAWS
NOISE = "DV ~ normal(C, b*C)"


def curve(t, volume, clearance, ka=None):
    k, t = clearance / volume, np.maximum(t, 0)
    if ka is None:
        return 100 / volume * np.exp(-k * t)
    return 100 / volume * ka / (ka - k) * (np.exp(-k * t) - np.exp(-ka * t))


def study(subjects=20, ka=None, seed=0, lag=0.0, additive=0.0, power=0.0):
    """The table, and each subject's true values."""
    rng = np.random.default_rng(seed)
    volume, clearance, weight = np.exp(rng.normal(0, 0.3, (3, subjects, 1)))
    volume, clearance = 10 * volume, 1.2 * clearance * weight**power
    values = curve(TIMES - lag, volume, clearance, ka)
    values += (additive or 0.1 * values) * rng.normal(size=values.shape)
    table = pd.DataFrame(
        {
            "ID": np.arange(1, subjects + 1).repeat(len(TIMES) + 1),
            "TIME": np.tile(np.r_[0, TIMES], subjects),
            "AMT": np.tile(np.r_[100, 0 * TIMES], subjects),
            "DV": np.insert(values, 0, np.nan, axis=1).ravel(),
            "WT": 70 * weight.repeat(len(TIMES) + 1),
        }
    )
    return table, pd.DataFrame({"V": volume[:, 0], "CL": clearance[:, 0]}, range(1, subjects + 1))
