"""Using a model of video on frames."""

import numpy as np
import pandas as pd

from nullcline.data.frames import Video
from nullcline.data.table import Table
from nullcline.errors import NullclineError
from nullcline.models.autoencoder import Autoencoder
from nullcline.pipeline.record import Record
from nullcline.shapes import Float, Pixels
from nullcline.spec.frames import latent_table
from nullcline.use.tables import predict


def encoded(record: Record, video: Video) -> pd.DataFrame:
    """The run, the time and the latent positions of each frame."""
    codec = autoencoder_of(record)
    if video.frame_shape != codec.frame_shape:
        raise NullclineError(
            f"These frames have shape {video.frame_shape}, and the model was fitted to "
            f"{codec.frame_shape}."
        )
    return latent_table(video, codec.encode(video.pixels), codec.step)


def decoded(record: Record, table: Table) -> Pixels:
    """The frame that each row's latent positions stand for."""
    columns = [table.numbers(table.find(name, "a latent")) for name in record.model.outputs]
    return autoencoder_of(record).decode(np.column_stack(columns))


def predict_frames(
    record: Record, video: Video
) -> Float[np.ndarray, "*frames"] | list[Float[np.ndarray, "*frames"]]:
    """The video in the shape that it was given in, with its blank frames filled."""
    filled = predict(record, [Table(encoded(record, video), "the video")], bands=False)
    drawn = decoded(record, Table(filled))
    return video.like_given(np.where(video.seen[:, None], video.pixels, drawn))


def autoencoder_of(record: Record) -> Autoencoder:
    """Of a model of video; any other is refused."""
    if record.autoencoder is None:
        raise NullclineError("This model was fitted to a table, so it takes and gives no frames.")
    return record.autoencoder
