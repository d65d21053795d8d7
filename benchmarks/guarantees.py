"""`contractive` beside `neural`, and `diffeomorphic` beside `stable`.

Errors are those of free runs from new starts without noise, as a share of the spread.
"""

import time

import numpy as np
from common import parser
from guarantee_data import CONTRACTING, NOT_CONTRACTING, PACES, STROKES, demonstrations, runs

import nullcline as nc


def fitted(table, model):
    began = time.process_time()
    fit = nc.fit(table, model, **({"inputs": "u"} if "u" in table else {}))
    return fit, f"{fit.verdict}, {time.process_time() - began:.1f} s"


def error(fit, table):
    scores = fit.score(table)
    return float(np.sqrt(np.mean((scores.rmse / scores.spread) ** 2)))


def compared(train, test, model, peer):
    (fit, own), (other, theirs) = fitted(train, model), fitted(train, peer)
    errors = error(fit, test), error(other, test)
    line = f"{errors[0]:.2g} ({own}); {peer} {errors[1]:.2g} ({theirs})"
    return fit, f"{line}; ratio {errors[0] / errors[1]:.2f}"


def far_runs(fit, table, duration, seed):
    """As (runs, times, states), from ten times the data's range, under one input."""
    states, rng = list(fit.model.states), np.random.default_rng(seed)
    reach, times = 10 * np.ptp(table[states].to_numpy(), axis=0), np.linspace(0, duration, 41)
    starts = table[states].mean().to_numpy() + reach * rng.uniform(-0.5, 0.5, (20, len(states)))
    inputs = {"u": np.sin(np.arange(41.0))} if fit.model.inputs else None
    paths = (fit.simulate(dict(zip(states, each, strict=True)), times, inputs) for each in starts)
    return times, np.array([path[states] for path in paths])


def contracting(name, noise, seed):
    system = CONTRACTING[name]
    train = runs(system, noise, seed)
    test = runs(system._replace(reach=0.8 * system.reach, drive=0.8 * system.drive), 0, 100 + seed)
    fit, line = compared(train, test, "contractive", "neural")
    rate, factor = fit.model.contraction_rate, np.linalg.cholesky(fit.model.metric)
    times, paths = far_runs(fit, train, 10 * system.duration, seed)
    apart = np.linalg.norm((paths[1:] - paths[0]) @ factor, axis=2)
    left = (apart / apart[:, :1]).max(axis=0)
    holds = np.all(left <= np.exp(-rate * times) + 1e-5)
    return f"{line}; rate {rate:.2g}; far runs keep {left[-1]:.0e} of their gap; in bound: {holds}"


def not_contracting(name, noise, seed):
    fit, line = fitted(runs(NOT_CONTRACTING[name], noise, seed, count=6, rows=40), "contractive")
    return f"{line}; {', '.join(each.code for each in fit.findings)}"


def stroke(name, pace, seed):
    train = demonstrations(name, pace, seed)
    test = demonstrations(name, pace, 100 + seed, count=10, noise=0)
    fit, line = compared(train, test, "diffeomorphic", "stable")
    slowest = -np.linalg.eigvals(fit.model.matrix).real.max()
    paths = far_runs(fit, train, 40 / slowest, seed)[1]
    points = np.vstack([train[["x", "y"]], *paths])
    back = np.abs(fit.model.inverse(fit.model.forward(points)) - points).max()
    left = np.abs(paths[:, -1] - fit.parameters.value.to_numpy()).max()
    return f"{line}; inverts to {back:.0e}; far runs end within {left:.0e}"


def main():
    made = parser(__doc__)
    made.add_argument("words", nargs="*", help="run only the cases whose title has all of these")
    arguments = made.parse_args()
    cases = [
        *((contracting, name, noise) for noise in (0.02, 0.0) for name in CONTRACTING),
        *((not_contracting, name, 0.01) for name in NOT_CONTRACTING),
        *((stroke, name, list(PACES)[at % len(PACES)]) for at, name in enumerate(STROKES)),
    ]
    for work, name, setting in cases:
        title = f"{work.__name__}: {name}, {setting}:"
        if all(word in title for word in arguments.words):
            print(title, work(name, setting, arguments.seed), flush=True)


if __name__ == "__main__":
    main()
