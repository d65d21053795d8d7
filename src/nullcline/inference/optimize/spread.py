"""A few points that cover many."""

import numpy as np


def spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """Each is the farthest from those before it."""
    chosen, gaps = [], np.full(len(points), np.inf)
    for _ in range(count):
        chosen.append(points[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(points - chosen[-1], axis=1))
    return np.array(chosen)
