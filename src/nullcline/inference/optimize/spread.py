"""A few points that cover many."""

import numpy as np

from nullcline.shapes import BoxPoints, Float


def spread_out(points: BoxPoints, count: int) -> Float[np.ndarray, "count sides"]:
    """That many of the points, each the farthest from those before it."""
    chosen, gaps = [], np.full(len(points), np.inf)
    for _ in range(count):
        chosen.append(points[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(points - chosen[-1], axis=1))
    return np.array(chosen)
