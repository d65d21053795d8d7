"""The state space of a fit, or of any model. `options` go to the analysis of the same name."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm

from nullcline import analysis
from nullcline.analysis.branches import SPECIAL
from nullcline.analysis.cycles import find_cycles
from nullcline.analysis.flow import SHOWN, Box, Flow, Values
from nullcline.analysis.portrait import Names
from nullcline.analysis.sticking import STUCK, stuck_ranges
from nullcline.models.domain import plane
from nullcline.numerics import numerics
from nullcline.output.text import printable
from nullcline.plot.canvas import HELD, MODEL, axes, label, legend, scatter_data

# Grid points along a side: enough for smooth streamlines.
_SIDE = 81
_FILLS = ("#cfe3f3", "#fbe0c4", "#d3ecd5", "#e6d9f0", "#f6d0d4", "#f3efc2")


@numerics()
def phase_portrait(
    model: Any,
    states: Names = None,
    ax: Axes | None = None,
    *,
    inputs: Values = None,
    box: Box = None,
) -> Axes:
    """The flow, nullclines, separatrices, cycles and equilibria. Grey ground has no data. With
    more than two states, it shows runs and equilibria from the side; with one, its rate."""
    flow, ax = Flow.of(model, inputs, box, maps=True), axes(ax)
    given: dict[str, Any] = {"inputs": inputs, "box": box}
    sides = plane(flow.model.states, states)
    names = [flow.model.states[side] for side in sides]
    if flow.size == 1:
        z = np.linspace(-SHOWN, SHOWN, 400)[:, None]
        ax.axhline(0, color="0.7", lw=0.8)
        ax.plot(flow.unscaled(z), flow.linearize(z)[0] * flow.half, color=MODEL)
    elif flow.size == len(sides):
        _plane_features(ax, flow, sides, given)
    else:
        orbits = flow.orbits(flow.typical(4), flow.stride(0.2 / flow.fastest_rate), 1024)
        _lines(ax, flow.unscaled(orbits)[:, :, sides], "runs", color=MODEL, lw=0.5, alpha=0.6)
    if flow.size > 1:
        chaotic = hasattr(model, "record") and model.record.validation.horizon
        unsought = flow.model.interval or flow.has_resets or chaotic or flow.size > 4
        cycles = [] if unsought else find_cycles(flow)
        for index, cycle in enumerate(cycles):
            points = _two(flow.unscaled(cycle.points)[:, sides])
            style = "k-" if cycle.multiplier < 1 else "k--"
            ax.plot(*points, style, lw=1.8, label=None if index else "cycle")
        if hasattr(model, "record"):
            scatter_data(ax, model, sides)
        if len(sides) == 2:
            ax.set_ylim(*flow.unscaled(np.array([[-SHOWN], [SHOWN]]))[:, sides[1]])
    _mark_equilibria(ax, flow, analysis.equilibria(flow.model, **given), names)
    ax.set_xlim(*flow.unscaled(np.array([[-SHOWN], [SHOWN]]))[:, sides[0]])
    label(ax, *[*names, names[0] + "'" if flow.size == 1 else ""][:2])
    legend(ax)
    return ax


def basins(model: Any, states: Names = None, ax: Axes | None = None, **options: Any) -> Axes:
    """The axes, with each start coloured by the attractor that it goes to."""
    table, ax = analysis.basins(model, states, **options), axes(ax)
    codes, found = table.iloc[:, -2].factorize(sort=True)
    colours = [_FILLS[at % len(_FILLS)] for at in range(len(found))]
    _mesh(ax, table, states, codes, cmap=ListedColormap(colours), vmin=-0.5, vmax=len(found) - 0.5)
    for name, colour in zip(found, colours, strict=True):
        ax.fill([], [], color=colour, label=name)
    legend(ax)
    return ax


def speeds(model: Any, states: Names = None, ax: Axes | None = None, **options: Any) -> Axes:
    """The axes, with the speed of the flow on a logarithmic scale of colour."""
    table, ax = analysis.speeds(model, states, **options), axes(ax)
    speed = table.iloc[:, -3].to_numpy()
    top = np.nanmax(speed) + 1e-300
    image = _mesh(ax, table, states, speed.clip(1e-3 * top), norm=LogNorm(), cmap="cividis")
    ax.figure.colorbar(image, ax=ax, label="speed")
    return ax


def poincare_section(
    model: Any,
    section: Values = None,
    start: Any = None,
    states: Names = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The axes, with the points of each run in its own colour. Crosses lie outside the data."""
    table, ax = analysis.poincare_section(model, section, start, **options), axes(ax)
    others = [name for name in table.columns[2:-1] if name not in (section or {})]
    names = [others[side] for side in plane(others, states)]
    for _, run in table.groupby(table.columns[0]):
        (dots,) = ax.plot(*_two(run[names].to_numpy()), ".", markersize=1.5)
        outside = run[~run.iloc[:, -1]][names].to_numpy()
        ax.plot(*_two(outside), "x", color=dots.get_color(), markersize=3, mew=0.5)
    label(ax, *[*names, ""][:2])
    return ax


def bifurcations(
    model: Any,
    parameter: str,
    low: float,
    high: float,
    state: str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The axes, with one state against the parameter. Pale points lie outside the data."""
    table, ax = analysis.bifurcations(model, parameter, low, high, **options), axes(ax)
    names, kind = list(table.columns[1:-2]), table.iloc[:, -2].astype(str)
    name = names[plane(names, state)[0]]
    stable, turning = kind.str.startswith("stable"), kind.isin(["peak", "trough"])

    def scatter(title: str, chosen: pd.Series, marker: Any, colour: str, size: int) -> None:
        if len(rows := table[chosen]):
            x, y = rows.iloc[:, 0], rows[name]
            alpha: Any = np.where(rows.iloc[:, -1], 1, 0.25)
            ax.scatter(x, y, size, color=colour, marker=marker, alpha=alpha, lw=0, label=title)

    scatter("stable", stable, ".", "k", 22)
    scatter("not stable", ~(stable | turning | kind.isin(SPECIAL)), ".", HELD, 7)
    scatter("oscillation", turning, ".", MODEL, 5)
    for each, marker in zip(SPECIAL, "Dvs", strict=True):
        scatter(each, kind == each, marker, "C3", 50)
    label(ax, parameter, name)
    legend(ax)
    return ax


def _plane_features(ax: Axes, flow: Flow, sides: list[int], given: dict[str, Any]) -> None:
    names = [flow.model.states[side] for side in sides]
    z, _ = flow.slice(names, None, _SIDE)
    rates = np.nan_to_num(flow.linearize(z)[0] * flow.half, posinf=0, neginf=0)
    x, y, u, v, supported = (
        each.reshape(_SIDE, _SIDE).T
        for each in (*flow.unscaled(z)[:, sides].T, *rates[:, sides].T, flow.supported(z))
    )
    if not supported.all():
        ax.contourf(x, y, supported.astype(float), levels=[-1, 0.5], colors=["0.93"])
        ax.fill([], [], color="0.88", label="no data")
    across, up = (np.linspace(each.min(), each.max(), _SIDE) for each in (x, y))
    with warnings.catch_warnings(action="ignore"):
        ax.streamplot(across, up, u, v, color="0.72", linewidth=0.5, density=0.9, arrowsize=0.7)
    table = analysis.nullclines(flow.model, names, **given)
    for name, colour in zip(names, (MODEL, HELD), strict=True):
        title = f"rate of {printable(name)} is 0"
        _lines(ax, _curves(table, name, names), title, color=colour, lw=1.6)
    if not (flow.model.interval or flow.has_resets):
        table = analysis.separatrices(flow.model, **given)
        _lines(ax, _curves(table, "stable", names), "separatrix", color="C2", lw=1.2, ls="-.")


def _curves(table: pd.DataFrame, kind: str, names: list[str]) -> list[np.ndarray]:
    chosen = table[table.iloc[:, 1] == kind]
    return [curve[names].to_numpy() for _, curve in chosen.groupby(table.columns[0])]


def _lines(ax: Axes, curves: Iterable[np.ndarray], title: str, **style: Any) -> None:
    for index, curve in enumerate(curves):
        ax.plot(*_two(curve), label=None if index else title, **style)


def _mark_equilibria(ax: Axes, flow: Flow, table: pd.DataFrame, names: list[str]) -> None:
    sides = [flow.model.states.index(name) for name in names]
    ranges = flow.unscaled(stuck_ranges(flow))[:, :, sides]
    _lines(ax, ranges, STUCK, color="k", lw=5, marker="o", markersize=5, zorder=5)
    table = table[table[flow.own("kind")] != STUCK]
    z = (table[list(flow.model.states)] - flow.middle) / flow.half
    for kind, group in table[(z[names].abs() <= SHOWN).all(axis=1)].groupby(flow.own("kind")):
        face = "k" if str(kind).startswith("stable") else "white"
        marker = "X" if kind == "saddle" else "o" if "stable" in str(kind) else "s"
        points = _two(group[names].to_numpy())
        ax.plot(*points, marker, color="k", mfc=face, markersize=8, zorder=5, label=str(kind))


def _mesh(ax: Axes, table: pd.DataFrame, states: Names, values: np.ndarray, **style: Any) -> Any:
    """Hatched where there were no data."""
    has_speeds = table.iloc[:, -2].isin(["slow", "between", "fast"]).all()
    known = list(table.columns[: -3 if has_speeds else -2])
    names = [known[side] for side in plane(known, states)]
    ticks = [table[name].unique() for name in names] + [np.array([0.0, 1.0])]
    shape = len(ticks[0]), len(ticks[1])
    shown, supported = (
        np.broadcast_to(np.reshape(each, (shape[0], -1)), shape).T
        for each in (values, table.iloc[:, -1])
    )
    image = ax.pcolormesh(ticks[0], ticks[1], shown, shading="nearest", **style)
    if not supported.all():
        hatch = ax.contourf(
            *ticks[:2], supported.astype(float), [-1, 0.5], colors="none", hatches=["//"]
        )
        hatch.set(edgecolor="0.6", linewidth=0)
    if len(names) == 1:
        ax.set_yticks([])
    label(ax, *[*names, ""][:2])
    return image


def _two(points: np.ndarray) -> list[np.ndarray]:
    return [*points.T, np.zeros(len(points))][:2]
