"""Runs that are followed from box to box. Counting their jumps maximises the likelihood."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from nullcline.data.boxes import Boxes, jumps
from nullcline.data.dataset import Data
from nullcline.models.markov import MarkovGrid


def counted_grid(data: Data, boxes: int, lag: float) -> MarkovGrid | None:
    """None if no two rows are a lag apart."""
    begins, ends = jumps(data, lag)
    if not len(begins):
        return None
    grid = Boxes.over(data.measured, boxes)
    # A box that no run was seen to leave counts as the nearest that one was.
    grid = replace(grid, cells=grid.cells[np.unique(grid.of_row[begins])])
    blank = MarkovGrid.of(data.roles.outputs, grid, sparse.eye_array(len(grid.cells)), lag)
    grid = replace(grid, of_row=blank.box_of(data.measured))
    places = grid.of_row[ends], grid.of_row[begins]
    counts = sparse.coo_array((np.ones(len(ends)), places), shape=blank.matrix.shape)
    return MarkovGrid.of(data.roles.outputs, grid, counts, lag)
