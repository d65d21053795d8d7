"""A few points that cover many."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Float


def spread_out(
    points: Float[np.ndarray, "points sides"], count: int
) -> Float[np.ndarray, "count sides"]:
    """That many of the points, each the farthest from those before it."""
    chosen, gaps = [], np.full(len(points), np.inf)
    for _ in range(count):
        chosen.append(points[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(points - chosen[-1], axis=1))
    return np.array(chosen)
