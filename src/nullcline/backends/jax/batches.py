"""Compiled programs run on batches of a fixed size, so that all data share them."""

from collections.abc import Callable
from typing import Any

import numpy as np


def in_batches(kernel: Callable[[np.ndarray], Any], rows: np.ndarray, width: int = 0) -> np.ndarray:
    """By default, batches come in two sizes."""
    width = width or (64 if len(rows) <= 4096 else 1024)
    spare = -len(rows) % width
    padded = np.concatenate([rows, np.repeat(rows[-1:], spare, axis=0)]) if spare else rows
    batches = [kernel(padded[at : at + width]) for at in range(0, len(rows), width)]
    return np.concatenate(batches)[: len(rows)]
