"""A video or a wide table, as a table of its latents."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nullcline.data.column_roles import Roles
from nullcline.data.dataset import Data
from nullcline.data.frames import Video
from nullcline.shapes import Columns, RowMask

# Of the cells that a run's fuller rows have. With fewer, a row's latents are over twice as noisy.
_LEAST_SHARE = 0.25


def latent_table(video: Video, positions: Columns, step: float) -> pd.DataFrame:
    """The run, the time and the latent positions of each frame."""
    count = positions.shape[1]
    names = ["q"] if count == 1 else [f"q{index + 1}" for index in range(count)]
    columns = dict(zip(names, positions.T, strict=True))
    return pd.DataFrame({"run": video.run, "t": step * video.index} | columns)


def latent_names(roles: Roles, count: int) -> tuple[str, ...]:
    """z1, z2 and so on; with more z's if a column has such a name."""
    taken = {str(name).lower() for name in (roles.time, roles.run, *roles.outputs, *roles.inputs)}
    stem = "z"
    while taken.intersection(names := tuple(f"{stem}{at + 1}" for at in range(count))):
        stem += "z"
    return names


def latent_data(data: Data, latents: Columns) -> Data:
    """The same rows and inputs, with the latents in place of the columns."""
    names = latent_names(data.roles, latents.shape[1])
    roles = replace(data.roles, outputs=names, sentinels=(), sensors=())
    return replace(data, roles=roles, measured=latents, censoring=None)


def telling_rows(data: Data) -> RowMask:
    """Those with enough cells for their latents to be about as precise as the others of the run."""
    counts = data.seen.sum(axis=1)
    telling = counts > 0
    for run in data.runs:
        if telling[run].any():
            telling[run] = counts[run] >= _LEAST_SHARE * np.quantile(counts[run][telling[run]], 0.9)
    return telling
