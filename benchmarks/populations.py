"""Populations: published tables, a peer, many subjects, and simulated studies.

python benchmarks/populations.py --data FOLDER [tables] [peer] [scaling] [coverage] [bands] [wrong]
"""

import time
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import population_studies as studies
from common import each, parser, process
from peers import scipy_laplace

import nullcline as nc

PHENOBARBITAL = """A' = -CL/V*A; A += AMT; DV ~ normal(A/V, sigma*A/V)
CL ~ lognormal(CL_pop{}, omega_CL) by ID
V ~ lognormal(V_pop{}, omega_V) by ID"""
ORAL = """gut' = -ka*gut; A' = ka*gut - Cl/V*A; C = A/V
ka ~ lognormal(ka_pop, omega_ka) by {0}
V ~ lognormal(V_pop, omega_V) by {0}
Cl ~ lognormal(Cl_pop, omega_Cl) by {0}
"""
WARFARIN = """gut += amt after lag; dv ~ normal(C, a + b*C)
lag ~ lognormal(lag_pop, omega_lag) by id"""


def published(folder):
    """Each table with its equations, and the published values and −2 log likelihood."""
    warfarin = pd.read_csv(folder / "warfarin.csv", na_values=".").query("dvid != 2")
    names = "CL_pop", "V_pop", "omega_CL", "omega_V", "sigma", "theta"
    plain = 0.0058176, 1.44555, *np.sqrt([0.11105, 0.20153, 0.016418])
    weighted = 0.0046956, 0.98426, *np.sqrt([0.02935, 0.02791, 0.01324]), 0.15892
    oral = "ka_pop", "V_pop", "Cl_pop", "omega_ka", "omega_V", "omega_Cl", "a", "b"
    return {
        "phenobarbital": (
            folder / "pheno.dta",
            PHENOBARBITAL.format("", ""),
            dict(zip(names, plain, strict=False)),
            1015.766,
        ),
        "phenobarbital with covariates": (
            folder / "pheno.dta",
            PHENOBARBITAL.format("*WGT", "*WGT*(1 + theta*(APGR < 5))"),
            dict(zip(names, weighted, strict=True)),
            871.147,
        ),
        "theophylline": (
            folder / "theophylline_doses.txt",
            ORAL.format("ID") + "gut += AMT; CONC ~ normal(C, a + b*C)",
            dict(
                zip(oral, (1.533, 0.4555, 0.04017, 0.671, 0.126, 0.271, 0.433, 0.0543), strict=True)
            ),
            None,
        ),
        "warfarin": (
            warfarin.drop(columns="dvid"),
            ORAL.format("id") + WARFARIN,
            {"lag_pop": 0.764, "ka_pop": 1.46, "V_pop": 7.96, "Cl_pop": 0.132},
            None,
        ),
    }


def timed(table, equations, seeds=5):
    """The last fit, and the median seconds of those after the first, which compiles."""
    seconds = []
    for seed in range(seeds, -1, -1):
        began = time.perf_counter()
        fit = nc.fit(table, equations, seed=seed)
        seconds.append(time.perf_counter() - began)
    return fit, float(np.median(seconds[1:])), seconds[0]


def tables(arguments):
    for name, (table, equations, values, deviance) in published(arguments.data).items():
        fit, seconds, first = timed(table, equations)
        shown = fit.parameters.assign(published=pd.Series(values))
        shown["off by %"] = (100 * (shown.value / shown.published - 1)).round(1)
        print(
            f"{name}: {seconds:.2f} s ({first:.2f} s the first time); −2 log L "
            f"{-2 * fit.log_likelihood:.3f}, published {deviance}; {fit.verdict}, "
            f"{[finding.code for finding in fit.findings]}\n{shown}",
            flush=True,
        )


def peer(arguments):
    cases = published(arguments.data)
    infants = pd.read_csv(arguments.data / "pheno.dta", sep=r"\s+").replace({"DV": {0: np.nan}})
    one = scipy_laplace.Problem(
        [0.004, 1.0, 0.3, 0.3, 0.2],
        draws=2,
        states=1,
        rates=lambda x, p: -p[0] / p[1] * x,
        measured=lambda x, p: x[0] / p[1],
        noise=lambda mean, noise: noise[0] * mean,
    )
    lagged = scipy_laplace.Problem(
        [1.0, 10.0, 0.1, 1.0, 0.5, 0.3, 0.3, 0.5, 0.3, 0.1],
        draws=4,
        states=2,
        rates=lambda x, p: [-p[0] * x[0], p[0] * x[0] - p[2] / p[1] * x[1]],
        measured=lambda x, p: x[1] / p[1],
        noise=lambda mean, noise: noise[0] + noise[1] * mean,
        lag=3,
    )
    adults = cases["warfarin"][0].rename(columns=str.upper)
    for name, problem, table in (("phenobarbital", one, infants), ("warfarin", lagged, adults)):
        subjects = [
            (
                own[own.AMT > 0][["TIME", "AMT"]].to_numpy(),
                *own[["TIME", "DV"]].dropna().to_numpy().T,
            )
            for _, own in table.groupby("ID")
        ]
        fit, seconds, _ = timed(*cases[name][:2], seeds=3)
        began = time.perf_counter()
        deviance, ended = scipy_laplace.fit(problem, subjects, arguments.peer_seconds)
        theirs = time.perf_counter() - began
        print(
            f"{name}: {seconds:.2f} s to {-2 * fit.log_likelihood:.2f}; SciPy from a guess "
            f"{'ended' if ended else 'was stopped'} after {theirs:.0f} s at {deviance:.2f}: "
            f"{theirs / seconds:.0f} times as long",
            flush=True,
        )


def many(subjects):
    """In a process of its own, for its memory."""
    design = replace(studies.DESIGNS["oral, 30 subjects"], subjects=subjects)
    fit, seconds, _ = timed(design.table(0), design.equations, seeds=2)
    print(seconds, fit.verdict)


def scaling(_):
    found = {}
    for subjects in (100, 1000):
        output, _, memory = process([__file__, "--subjects", subjects])
        found[subjects], verdict = float(output.split()[0]), output.split()[1]
        print(
            f"{subjects} subjects: {found[subjects]:.2f} s, {memory:.2f} GB, {verdict}", flush=True
        )
    print(f"{found[1000] / found[100]:.1f} times as long")


def covered(design, seed):
    fit = nc.fit(design.table(seed), design.equations)
    truth, found = pd.Series(design.truth), fit.parameters.loc[list(design.truth)]
    return (found.low <= truth) & (truth <= found.high), fit.verdict, [e.code for e in fit.findings]


def coverage(arguments):
    for name, design in _chosen(arguments):
        seeds = range(arguments.seed, arguments.seed + arguments.studies)
        inside, verdicts, codes = zip(
            *each(partial(covered, design), seeds, arguments.jobs), strict=True
        )
        shares = 100 * pd.DataFrame(inside).mean()
        print(
            f"{name}: {shares.mean():.1f}% in all, {shares.round(1).to_dict()}; "
            f"{dict(Counter(verdicts))}, {dict(Counter(chain(*codes)))}",
            flush=True,
        )


def bands(arguments):
    """Of new subjects' later cells: with none of their own given, and with the first third."""
    for name, design in _chosen(arguments):
        inside = {0: [], design.samples // 3: []}
        for seed in range(arguments.seed, arguments.seed + 10):
            fit = nc.fit(design.table(seed), design.equations)
            new = replace(design, subjects=40).table(10_000 + seed).eval("ID = ID + 1000")
            for given, own in inside.items():
                later = new.groupby("ID").cumcount() > given
                found = fit.predict(new.assign(DV=new.DV.mask(later)), bands=True)
                own += new.DV.between(found.DV_low, found.DV_high)[later].tolist()
        print(name, {f"{n} given": f"{np.mean(own):.1%}" for n, own in inside.items()}, flush=True)


def heavier(own, weight, rng):
    own["CL"] = own["CL"] * (weight / 70) ** 1.2


def in_two_groups(own, weight, rng):
    own["CL"] = np.sqrt(own["CL"]) * rng.choice([1, 3], weight.shape)


def wrong(arguments):
    bolus, oral, _, lagged, two = studies.DESIGNS.values()
    bolus = replace(bolus, subjects=30)
    fixed = oral.equations.replace("ka ~ lognormal(ka_pop, omega_ka) by ID", "")
    cases = {
        "one compartment for two": (two.table, bolus.equations),
        "no absorption": (oral.table, studies.BOLUS + studies.COMBINED),
        "no lag": (lagged.table, oral.equations),
        "constant noise": (bolus.table, studies.BOLUS + "DV ~ normal(C, a)"),
        "a draw left out": (oral.table, fixed),
        "a covariate left out": (partial(bolus.table, change=heavier), bolus.equations),
        "two groups": (partial(bolus.table, change=in_two_groups), bolus.equations),
    }
    for name, (table, equations) in cases.items():
        fits = [nc.fit(table(arguments.seed + seed), equations) for seed in range(20)]
        codes = Counter(finding.code for fit in fits for finding in fit.findings)
        print(f"{name}: {dict(Counter(fit.verdict for fit in fits))}, {dict(codes)}", flush=True)


def _chosen(arguments):
    return [(n, d) for n, d in studies.DESIGNS.items() if n.startswith(arguments.design)]


PARTS = {part.__name__: part for part in (tables, peer, scaling, coverage, bands, wrong)}


def main():
    made = parser(__doc__)
    made.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    made.add_argument("--data", type=Path, help="the folder of public data, for tables and peer")
    made.add_argument("--studies", type=int, default=200, help="of each design")
    made.add_argument("--design", default="", help="the beginning of one design's name")
    made.add_argument("--peer-seconds", type=float, default=60, help="the peer is then stopped")
    made.add_argument("--subjects", type=int, help="time one study of so many subjects")
    arguments = made.parse_args()
    if arguments.subjects:
        many(arguments.subjects)
        return
    if not arguments.data and {"tables", "peer"} & set(arguments.parts):
        made.error("tables and peer need --data")
    for name in arguments.parts:
        PARTS[name](arguments)


if __name__ == "__main__":
    main()
