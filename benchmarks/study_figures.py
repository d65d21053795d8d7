"""The pictures of the study."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from study_protocol import SYSTEMS

import nullcline as nc


def of_fit(row, fit, folder):
    if row == "conjugate":
        figure = Figure((6, 4.5), layout="constrained")
        nc.plot.conjugates(fit, ax=figure.subplots())
        figure.savefig(folder / "conjugates.png", dpi=110)
    if row == "multi-step":
        coverage(fit, SYSTEMS["G"][0]).savefig(folder / "coverage.png", dpi=110)


def coverage(fit, truth):
    """Where the data support the model, beside its error one time unit after each start."""
    box = {"v": (-2.6, 2.6), "w": (-2.6, 2.6)}
    true, learned = (
        nc.generate(model, pairs=6000, step=1, box=box) for model in (truth, fit.model)
    )
    starts = true[true.t == 0]
    errors = np.linalg.norm((true - learned)[true.t == 1][["v", "w"]], axis=1)
    measured = fit.record.shown.data.measured
    figure = Figure((10, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    nc.plot.coverage(fit, ax=left)
    norm = LogNorm(3e-3, 1, clip=True)
    shade = right.tripcolor(starts.v, starts.w, errors, norm=norm, shading="gouraud", cmap="YlOrRd")
    right.plot(*measured.T, "k.", markersize=2)
    right.set(xlabel="v", xlim=box["v"], ylim=box["w"])
    figure.colorbar(shade, label="error after one time unit")
    supported = fit.coverage(starts).supported.to_numpy()
    along = KDTree(measured).query(starts[["v", "w"]])[0] < 0.05
    right.set_title(
        f"mean: {errors[along].mean():.2g} along the runs, {errors[supported].mean():.2g} where "
        f"supported, {errors[~supported].mean():.2g} elsewhere",
        fontsize="small",
    )
    return figure


def box_plot(rollouts, folder):
    figure = Figure((10, 4), layout="constrained")
    axes = figure.subplots(1, 2, sharex=True, sharey=True)
    for ax, (system, rows) in zip(axes, rollouts.items(), strict=True):
        errors = [np.minimum(each, 1e3) for each in rows.values()]
        ax.boxplot(
            errors,
            orientation="horizontal",
            whis=(5, 95),
            flierprops={"marker": ".", "markersize": 2},
        )
        ax.set(xscale="log", title=f"regime {system}", xlabel="mean distance along a test run")
    axes[0].set_yticks(range(1, len(rows) + 1), list(rows))
    axes[0].invert_yaxis()
    figure.savefig(folder / "rollouts.png", dpi=110)
