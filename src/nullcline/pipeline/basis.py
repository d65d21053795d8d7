"""Recording which cells a fit is of, so that it can be compared with another."""

from dataclasses import replace

import numpy as np

from nullcline.data.arranging import arrange
from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.data.identity import Cells, Keys, digest
from nullcline.data.table import Table
from nullcline.inference.estimate import Estimate
from nullcline.inference.log_likelihood import scored_cells
from nullcline.pipeline.record import Basis
from nullcline.pipeline.solution import Solution
from nullcline.spec.request import Request

# From this standard deviation on, a normal density adds up to 1 over the whole numbers, to 1e-4.
_WIDE = 0.7


def basis_of(request: Request, usable: Data, solution: Solution) -> Basis | None:
    """`usable` are the rows that the family was given."""
    if not len(request.data) or (solution.autoencoder and not solution.decoder):
        return None
    cells, aside = _cells_and_aside(request)
    measured, wild = digest(cells.all), cells.wild_log_density(aside, request.data)
    basis = Basis(measured, "", "", cells.sealed(aside), wild)
    if solution.likelihood is None or solution.decoder:
        return basis
    model, estimate = solution.model, solution.estimate
    data = estimate.data if estimate else usable
    scored = cells.keys(data, scored_cells(model, data))
    counts = [model.outputs[e.column] for e in model.stated_columns if e.distribution.counts]
    return replace(
        basis,
        scored=digest(scored),
        offered=digest(scored, aside),
        counts=tuple(counts),
        narrow=tuple(name for name in _narrow(data, estimate) if name not in counts),
        process=tuple(estimate.process.level * estimate.process.shares) if estimate else (),
    )


def cells_in(tables: list[Table], roles: Roles) -> Cells:
    """With the codes such as -999, which another fit may have kept."""
    return Cells.of(arrange(tables, replace(roles, sentinels=())).data)


def _cells_and_aside(request: Request) -> tuple[Cells, Keys]:
    if (screening := request.screening) is None:
        return Cells.of(request.data), np.zeros(0, np.uint64)
    read, whole = screening.arranged.data, screening.whole
    codes = [each for each in screening.arranged.sentinels if each.column in read.roles.outputs]
    cells = cells_in(request.tables, read.roles)
    coded = [cells.table[each.row, read.roles.outputs.index(each.column)] for each in codes]
    return cells, np.r_[cells.keys(whole, screening.aside), np.array(coded, np.uint64)]


def _narrow(data: Data, estimate: Estimate | None) -> list[str]:
    narrow = np.all(~data.seen | (data.measured == np.round(data.measured)), axis=0)
    if estimate and narrow.any():
        slopes = np.abs(estimate.observation.slope(data.measured))
        deviations = estimate.sigma * estimate.column_growth / slopes
        narrow &= np.any(data.seen & ~(deviations >= _WIDE), axis=0)
    return [name for name, own in zip(data.roles.outputs, narrow, strict=True) if own]
