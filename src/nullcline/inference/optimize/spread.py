"""A few points that cover many."""

import numpy as np

from nullcline.shapes import BoxPoints, Float, Int, PerPoint


def spread_out(points: BoxPoints, count: int) -> Float[np.ndarray, "count sides"]:
    """That many of the points, each the farthest from those before it."""
    return points[spread_out_rows(points, count, np.full(len(points), np.inf))]


def spread_out_rows(points: BoxPoints, count: int, gaps: PerPoint) -> Int[np.ndarray, " count"]:
    """Their places, where `gaps` is how far each point is from any that were chosen earlier."""
    chosen = np.zeros(count, dtype=int)
    for index in range(count):
        chosen[index] = gaps.argmax()
        gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[index]], axis=1))
    return chosen
