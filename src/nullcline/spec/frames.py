"""A video as a table."""

import pandas as pd

from nullcline.data.frames import Video
from nullcline.shapes import Columns


def latent_table(video: Video, positions: Columns, step: float) -> pd.DataFrame:
    """The run, the time and the latent positions of each frame."""
    count = positions.shape[1]
    names = ["q"] if count == 1 else [f"q{index + 1}" for index in range(count)]
    columns = dict(zip(names, positions.T, strict=True))
    return pd.DataFrame({"run": video.run, "t": step * video.index} | columns)
