"""Finding a PDE, beside pysindy's weak form. Noise is a share of the field's root mean square."""

import json
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from common import parser, process
from pde_systems import APART, SYSTEMS, solved, with_noise

import nullcline as nc

# The file; its terms; and pysindy's domains, their half-widths as shares of the sides, and its
# threshold. Those are the fastest of 18 settings that find the terms in three draws of 1% noise.
FILES = {
    "Burgers": ("burgers_smooth", {"u*u_x": -1, "u_xx": 0.1}, (50, 0.2, 0.1)),
    "KdV": ("kdv_solitons", {"u*u_x": -6, "u_xxx": -1}, (1000, 0.05, 0.1)),
    "KS": ("kuramoto_sivashinsky", {"u*u_x": -1, "u_xx": -1, "u_xxxx": -1}, (50, 0.05, 0.1)),
}
LEVELS = (0.01, 0.05, 0.2, 1.0)


def read(folder, name):
    arrays = scipy.io.loadmat(folder / f"{FILES[name][0]}.mat")
    values = max((a for n, a in arrays.items() if n[0] != "_"), key=np.size).real
    x, t = np.meshgrid(arrays["x"].real, arrays.get("t", arrays.get("tt")).real, indexing="ij")
    return pd.DataFrame({"x": x.ravel(), "t": t.ravel(), "u": values.ravel()}, dtype=float)


def ours(table):
    began = time.perf_counter()
    fit = nc.fit(table, space=[name for name in "xy" if name in table])
    return fit, time.perf_counter() - began


def peer(table, setting):
    """Its terms, and its seconds. Its library is the smaller one of Rudy et al."""
    import pysindy

    domains, share, threshold = setting
    shape = table.x.nunique(), table.t.nunique()
    grid, values = table[["x", "t"]].to_numpy().reshape(*shape, 2), table.u.to_numpy()
    np.random.seed(0)
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        library = pysindy.WeakPDELibrary(
            pysindy.PolynomialLibrary(2, include_bias=False),
            derivative_order=4,
            spatiotemporal_grid=grid,
            K=domains,
            H_xt=share * np.ptp(grid, axis=(0, 1)),
        )
        model = pysindy.SINDy(pysindy.STLSQ(threshold, alpha=1e-12), library)
        model.fit(values.reshape(*shape, 1), t=grid[0, :, 1], feature_names=["u"])
    names = [n.replace("1", "x").replace("uu_", "u*u_") for n in model.get_feature_names()]
    found = pd.Series(model.coefficients()[0], names)
    return found[found != 0], time.perf_counter() - began


def error(found, truth):
    """The largest relative one; NaN unless the terms are the true ones."""
    is_right = set(found.index) == set(truth.index)
    return (found / truth - 1).abs().max() if is_right else np.nan


def files(given):
    for name, (_, terms, setting) in FILES.items():
        clean, truth = read(given.data, name), pd.Series(terms)
        ours(clean), peer(clean, setting)
        for level in LEVELS:
            rows = []
            for seed in range(given.seed, given.seed + given.draws):
                fit, seconds = ours(table := with_noise(clean, level, seed))
                found = fit.parameters.rename(lambda term: term.removeprefix("u_t: "))
                theirs, their_seconds = peer(table, setting)
                holds = truth.between(
                    found.low.reindex(truth.index), found.high.reindex(truth.index)
                )
                own = error(found.value, truth), holds.mean(), fit.verdict == "good", seconds
                rows.append((*own, error(theirs, truth), their_seconds))
            errors, covered, good, seconds, their_errors, their_seconds = pd.DataFrame(
                rows
            ).T.to_numpy(float)
            print(
                f"{name}, {level:.0%}: right {np.isfinite(errors).sum()}, error "
                f"{pd.Series(errors).mean():.1e}, covered {covered.mean():.0%}, "
                f"good {good.sum():.0f}, {np.median(seconds):.2f} s; "
                f"pysindy right {np.isfinite(their_errors).sum()}, "
                f"error {pd.Series(their_errors).mean():.1e}, {np.median(their_seconds):.2f} s",
                flush=True,
            )


def settings(given):
    """How pysindy's were chosen."""
    for name, (_, terms, _) in FILES.items():
        tables = [with_noise(read(given.data, name), 0.01, seed) for seed in (100, 101, 102)]
        for domains in (50, 200, 1000):
            right = [
                (domains, share, threshold)
                for share in (0.05, 0.1, 0.2)
                for threshold in (0.02, 0.1)
                if all({*peer(t, (domains, share, threshold))[0].index} == {*terms} for t in tables)
            ]
            if right:
                print(name, right, flush=True)
                break


def systems(given):
    for name, system in SYSTEMS.items():
        fit, seconds = ours(with_noise(solved(name), 0.05, given.seed))
        wrong = error(fit.parameters.value, pd.Series(system.truth))
        found = fit.model.text(3) if np.isnan(wrong) else f"the true terms, error {wrong:.1e}"
        print(
            f"{name}{', apart' if name in APART else ''}: {found}; {fit.verdict}, {seconds:.1f} s"
        )


def scattered(given):
    clean, truth = read(given.data, "Burgers"), pd.Series(FILES["Burgers"][1]).add_prefix("u_t: ")
    for seed in range(given.seed, given.seed + given.draws):
        fit, seconds = ours(with_noise(clean, 0.01, seed).sample(5000, random_state=seed))
        wrong = error(fit.parameters.value, truth)
        print(f"5000 points, seed {seed}: error {wrong:.1e}, {fit.verdict}, {seconds:.1f} s")


def scaling(given):
    """Burgers' equation by Cole and Hopf's formula, through the command."""
    for side in (250, 700, 1400, 2230):
        t, x = np.meshgrid(np.linspace(0, 4, side), np.linspace(-8, 8, side), indexing="ij")
        heat = [c * np.exp(0.25 * k**2 * t - k * x) for c, k in ((1, -3), (30, 0.5), (2, 4))]
        field = 0.5 * (-3 * heat[0] + 0.5 * heat[1] + 4 * heat[2]) / sum(heat)
        table = pd.DataFrame({"t": t.ravel(), "x": x.ravel(), "u": field.ravel()})
        with tempfile.TemporaryDirectory() as folder:
            with_noise(table, 0.05, 0).to_parquet(path := Path(folder) / "field.parquet")
            output, seconds, memory = process(
                ["-m", "nullcline", "fit", path, "--space", "x", "--json"]
            )
        found = json.loads(output)
        print(
            f"{len(table):,} points: {seconds:.1f} s, {memory:.2f} GB; {found['equations']}",
            flush=True,
        )


def typed(given):
    """The heat equation on a grid in two dimensions, through the command, beside release 0.2.0."""
    axes = np.meshgrid(np.linspace(0, 1, 21), *[np.linspace(0, 1, 40)] * 2)
    t, x, y = (each.ravel() for each in axes)
    u = sum(
        np.exp(-(0.05 * m**2 + 0.02 * n**2) * np.pi**2 * t)
        * np.sin(m * np.pi * x)
        * np.sin(n * np.pi * y)
        for m, n in ((1, 2), (2, 1))
    )
    table = with_noise(pd.DataFrame({"t": t, "x": x, "y": y, "u": u}), 0.01, given.seed)
    releases = {"now": {}} | ({"0.2.0": {"PYTHONPATH": given.release}} if given.release else {})
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(path := Path(folder) / "heat.parquet")
        words = ["fit", path, "-m", "u_t = a*u_xx + b*u_yy", "--space", "x,y", "--json"]
        for name, variables in releases.items():
            output, seconds, _ = process(["-m", "nullcline", *words], variables)
            found = json.loads(output)
            print(f"{name}: {seconds:.1f} s, {found['verdict']}; {found['parameters']}", flush=True)


def main():
    parts = {each.__name__: each for each in (files, systems, scattered, scaling, typed, settings)}
    options = parser(__doc__, data=True)
    options.add_argument(
        "parts", nargs="*", help=f"of {', '.join(parts)}; by default all but the last"
    )
    options.add_argument("--release", help="the src folder of release 0.2.0")
    options.add_argument("--draws", type=int, default=10)
    given = options.parse_args()
    for name in given.parts or list(parts)[:-1]:
        parts[name](given)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
