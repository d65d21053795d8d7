"""The pictures of the structure benchmark."""

import conservative_tasks as tasks
import numpy as np
from matplotlib.figure import Figure

import nullcline as nc


def draw(name, task, fits, folder):
    if name == "henon_heiles":
        sections(task.truth, fits["hamiltonian"].model).savefig(folder / "poincare.png", dpi=100)
    if name in ("pendulum", "damped_pendulum"):
        energy(task, fits).savefig(folder / f"{name}.png", dpi=100)


def energy(task, fits):
    """The learned energy, and the true one along long forecasts."""
    figure = Figure((10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    nc.plot.energy(next(iter(fits.values())), ax=left)
    models = {"true": task.truth} | {kind: fit.model for kind, fit in fits.items()}
    for (name, model), style in zip(models.items(), ("k:", "C0", "C1"), strict=True):
        path = nc.generate(model, runs=1, samples=401, step=0.5, start={"q": 0.9, "p": 0.3})
        right.plot(path.t, task.energies["energy"](path), style, label=name, lw=1.2)
    right.set(xlabel="t", ylabel="true energy along the forecast")
    right.legend()
    return figure


def crossings(model, start):
    """y and py where x rises through zero."""
    start = dict(zip(model.states, start, strict=True))
    path = nc.generate(model, runs=1, samples=15_000, step=0.1, start=start)
    x, plane = path.x.to_numpy(), path[["y", "py"]].to_numpy()
    at = np.flatnonzero((x[:-1] < 0) & (x[1:] >= 0))
    return plane[at] + (x[at] / (x[at] - x[at + 1]))[:, None] * (plane[at + 1] - plane[at])


def sections(truth, learned):
    figure = Figure((9, 7), layout="constrained")
    rows = figure.subplots(2, 2, sharex="row", sharey="row")
    for axes, inverse in zip(rows, (12, 6), strict=True):
        places = [(y, 0) for y in (-0.3, -0.2, -0.05, 0.05, 0.15, 0.35)] + [(0, 0.17), (0, -0.2)]
        for ax, name, model in zip(axes, ("true", "learned"), (truth, learned), strict=True):
            for place in places:
                ax.plot(*crossings(model, tasks.on_section(1 / inverse, *place)).T, ".", ms=1.5)
            ax.set(title=f"{name}, energy 1/{inverse}", xlabel="y", ylabel="py")
    return figure
