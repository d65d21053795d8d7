"""Simulated studies with known populations, solved in closed form."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

TIMES = 0.25, 0.5, 1, 2, 4, 6, 8, 12, 24
DRAWS = """
V ~ lognormal(V_pop, omega_V) by ID
CL ~ lognormal(CL_pop, omega_CL) by ID
"""
BOLUS = "A' = -CL/V*A; A += AMT; C = A/V" + DRAWS
ORAL = f"""gut' = -ka*gut; A' = ka*gut - CL/V*A; C = A/V; gut += AMT
ka ~ lognormal(ka_pop, omega_ka) by ID{DRAWS}"""
LAGGED = ORAL.replace("AMT", "AMT after lag") + "lag ~ lognormal(lag_pop, omega_lag) by ID\n"
TWO = f"A' = -(CL + Q)/V*A + Q/V2*B; B' = Q/V*A - Q/V2*B; A += AMT; C = A/V{DRAWS}"
COMBINED, PROPORTIONAL = "DV ~ normal(C, a + b*C)", "DV ~ normal(C, b*C)"
CENTRE = {"V_pop": 10, "omega_V": 0.25, "CL_pop": 1.2, "omega_CL": 0.3}
ABSORBED = CENTRE | {"ka_pop": 1.5, "omega_ka": 0.4}
DOSE = 100.0


def bolus(t, p):
    return DOSE / p["V"] * np.exp(-p["CL"] / p["V"] * t)


def oral(t, p):
    t, k, ka = np.maximum(t - p.get("lag", 0), 0), p["CL"] / p["V"], p["ka"]
    return DOSE / p["V"] * ka / (ka - k) * (np.exp(-k * t) - np.exp(-ka * t))


def two_compartments(t, p):
    k, out, back = p["CL"] / p["V"], p["Q"] / p["V"], p["Q"] / p["V2"]
    root = np.sqrt((k + out + back) ** 2 - 4 * k * back)
    fast, slow = (k + out + back + root) / 2, (k + out + back - root) / 2
    share = (fast - back) / root
    return DOSE / p["V"] * (share * np.exp(-fast * t) + (1 - share) * np.exp(-slow * t))


@dataclass(frozen=True)
class Design:
    """The right equations, their values, and how the subjects are sampled."""

    equations: str
    truth: dict
    curve: Callable
    subjects: int = 30
    # Each subject is sampled at so many of the times.
    samples: int = len(TIMES)

    def table(self, seed, change=None):
        """A study. `change(own, weight, rng)` may alter the subjects' parameters."""
        rng, count, truth = np.random.default_rng(seed), self.subjects, self.truth
        names = [name.removesuffix("_pop") for name in truth if name.endswith("_pop")]
        draws = dict(zip(names, rng.normal(size=(len(names), count, 1)), strict=True))
        if together := truth.get("corr(V, CL)"):
            draws["CL"] = together * draws["V"] + np.sqrt(1 - together**2) * draws["CL"]
        own = {n: truth[f"{n}_pop"] * np.exp(truth[f"omega_{n}"] * draws[n]) for n in names}
        weight = np.round(70 * rng.lognormal(0, 0.3, (count, 1)), 1)
        own["CL"] = own["CL"] * (weight / 70) ** truth.get("power", 0)
        if change:
            change(own, weight, rng)
        times = np.sort(rng.permuted(np.tile(TIMES, (count, 1)), axis=1)[:, : self.samples])
        values = self.curve(times, truth | own)
        sd = truth.get("a", 0) + truth.get("b", 0) * values
        values = values + sd * rng.normal(size=values.shape)
        none = np.zeros((count, 1))
        columns = {
            "ID": np.arange(1, count + 1).repeat(self.samples + 1),
            "TIME": np.hstack([none, times]),
            "AMT": np.hstack([none + DOSE, 0 * times]),
            "DV": np.hstack([none + np.nan, values]),
            "WT": weight.repeat(self.samples + 1),
        }
        return pd.DataFrame({name: np.ravel(each) for name, each in columns.items()})


DESIGNS = {
    "bolus, 12 subjects": Design(BOLUS + PROPORTIONAL, CENTRE | {"b": 0.12}, bolus, 12),
    "oral, 30 subjects": Design(ORAL + COMBINED, ABSORBED | {"a": 0.15, "b": 0.08}, oral),
    "sparse, correlated, with a covariate": Design(
        BOLUS.replace("CL_pop", "CL_pop*(WT/70)^power") + "correlated V, CL\n" + PROPORTIONAL,
        CENTRE | {"b": 0.12, "power": 0.75, "corr(V, CL)": 0.5},
        bolus,
        subjects=60,
        samples=3,
    ),
    "a lag": Design(
        LAGGED + COMBINED, ABSORBED | {"a": 0.15, "b": 0.08, "lag_pop": 0.6, "omega_lag": 0.4}, oral
    ),
    "two compartments": Design(
        TWO + PROPORTIONAL, CENTRE | {"Q": 6, "V2": 15, "b": 0.1}, two_compartments
    ),
}
