"""Linear plants of rising order, each fitted by its simulation error. The states are the columns,
and then their rates less any direct effect of the inputs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nullcline.families.driven.choice import best_of, pruned
from nullcline.families.driven.fitting import fitted
from nullcline.families.driven.plant import Plant, Term
from nullcline.families.driven.regression import Grid, Orders, starts
from nullcline.families.driven.rows import Rows
from nullcline.families.driven.simulation import Simulation
from nullcline.time_limit import out_of_time

# States beyond the columns. More are seldom told apart by one record.
_MOST_HIDDEN = 5
# The starts that are followed beyond their first step.
_FOLLOWED = 2


def linear_plants(rows: Rows, hidden: int | None = None) -> list[Simulation]:
    """The best of each order, from the lowest on: up to so many `hidden` states, or by default
    until further orders bring nothing."""
    grid, found = Grid.of(rows), list[Simulation]()
    options = [(1,) * len(rows.spreads)]
    for _ in range(1 + (_MOST_HIDDEN if hidden is None else hidden)):
        fits = {each: fit for each in options if (fit := _of_orders(grid, each))}
        if not fits:
            break
        orders = min(fits, key=lambda each: fits[each].misfit)
        found.append(fits[orders])
        best = best_of(found)
        # An oscillation takes two states, so one that brings nothing proves little.
        idle = len(found) - 1 - found.index(best)
        if (hidden is None and (best.is_complete or idle >= 2)) or out_of_time():
            break
        options = [tuple(n + (at == i) for i, n in enumerate(orders)) for at in range(len(orders))]
    return found


def with_lags(fit: Simulation) -> Iterator[Simulation]:
    """The plant with a first-order lag before an input: a fast one, and a slow one."""
    plant, spacing = fit.plant, fit.rows.data.spacing
    states, columns, inputs = plant.sizes
    new, slow = f"x{states}", min(time_constant(fit), fit.rows.data.duration / 10)
    for at, name in enumerate(plant.inputs):
        for lag in (max(plant.dead_times[at] / 2, slow / 10, spacing), 2 * max(slow, spacing)):
            entries = [
                (term._replace(text=new) if term.text == name else term, coefficient, shape)
                for term, coefficient, shape in plant.entries
            ]
            entries.append((Term(new, f"{name} - {new}"), 1 / lag, 0.0))
            delays = plant.dead_times.copy()
            delays[at] = max(delays[at] - lag, delays[at] / 4)
            lagged = Plant.of((states + 1, columns, inputs), entries, delays)
            first = np.c_[fit.starts, fit.inputs[fit.rows.data.first, at]]
            yield replace(fit, plant=lagged, starts=first)


def time_constant(fit: Simulation) -> float:
    """That of a plant's slowest mode which dies away within a run, where it usually is."""
    data, usual = fit.rows.data, np.nan_to_num(np.median(fit.jacobians, axis=0), posinf=0, neginf=0)
    decays = -np.linalg.eigvals(usual).real / data.spacing
    return float(1 / decays[decays * data.duration > 1].min(initial=1 / data.spacing))


def _of_orders(grid: Grid, orders: Orders) -> Simulation | None:
    """With zeros or without, from the starts that promise most."""
    fits = []
    for has_zeros in (False, True) if max(orders) > 1 else (False,):
        tried = [fitted(each, 1) for each in starts(grid, orders, has_zeros)]
        tried.sort(key=lambda each: each.misfit)
        fits += [fitted(each, 12) for each in tried[:_FOLLOWED] if np.isfinite(each.misfit)]
    return pruned(fitted(best_of(fits), 20)) if fits else None
