"""Compiled programs run on batches of a fixed size, so that all data share them."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

# Up to here a wide batch would be mostly padding; beyond, narrow ones cost too many calls.
FEW_ROWS = 4096


def in_batches(
    program: Callable[[np.ndarray], Any], rows: np.ndarray, width: int = 0
) -> np.ndarray:
    """The program's result for each row, in float64. By default, batches come in two sizes."""
    width = width or (64 if len(rows) <= FEW_ROWS else 1024)
    padded = rows if len(rows) else np.zeros((1, *rows.shape[1:]))
    if spare := -len(padded) % width:
        padded = np.concatenate([padded, np.repeat(padded[-1:], spare, axis=0)])
    with jax.enable_x64(True):
        batches = [program(padded[at : at + width]) for at in range(0, len(padded), width)]
    return np.concatenate(batches)[: len(rows)]
