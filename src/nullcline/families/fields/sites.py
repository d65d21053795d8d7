"""Collocation sites that follow the residual."""

import numpy as np

from nullcline.backends.jax.field import BATCH
from nullcline.fields.demands import Demand, uniform, usual_reach
from nullcline.models.field import FieldNetwork


def following_residual(
    model: FieldNetwork, demand: Demand, old: np.ndarray, rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """New sites with about that many residuals, half even and half where those are large; and
    what to divide each residual by.

    Within a front a small error in the field makes a vast residual. Dividing by the reach there
    keeps the front from drowning out all else.
    """
    usual = usual_reach(model, demand, uniform(model, BATCH // 4, rng))
    count = max(rows // len(usual), 16)
    # Near the old sites too, or a narrow front would hold too few candidates.
    old = np.tile(old, (2, 1))
    near = old + model.half * 10 ** rng.uniform(-3, -1, (len(old), 1)) * rng.normal(size=old.shape)
    near = near.clip(model.middle - model.half, model.middle + model.half)
    pool = np.vstack([uniform(model, 3 * count, rng), near])
    reach = np.fmax(demand.reach(model, pool), usual)
    sizes = np.nan_to_num(np.linalg.norm(demand.residuals(model, pool) / reach, axis=1), posinf=0)
    odds = 1 + sizes / (sizes.mean() + 1e-300)
    chosen = rng.choice(len(pool), count, replace=False, p=odds / odds.sum())
    return pool[chosen], reach[chosen]
