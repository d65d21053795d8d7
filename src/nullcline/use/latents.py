"""Using the autoencoder of a model: on frames, or on a wide table."""

import numpy as np
import pandas as pd

from nullcline.data.dataset import Data
from nullcline.data.frames import Video
from nullcline.data.long_tables import widened
from nullcline.data.table import Table
from nullcline.errors import NullclineError
from nullcline.models.autoencoder import FrameAutoencoder
from nullcline.pipeline.predictors import predictor_for
from nullcline.pipeline.predictors.latent import LatentPredictor
from nullcline.pipeline.record import Record
from nullcline.shapes import Float, Pixels
from nullcline.spec.latents import latent_table
from nullcline.use.tables import joined, own_names, predict


def encoded_frames(record: Record, video: Video) -> pd.DataFrame:
    """The run, the time and the latent positions of each frame."""
    codec = autoencoder_of(record)
    if video.frame_shape != codec.frame_shape:
        raise NullclineError(
            f"These frames have shape {video.frame_shape}, and the model was fitted to "
            f"{codec.frame_shape}."
        )
    return latent_table(video, codec.encode(video.pixels), codec.step)


def encoded_rows(record: Record, tables: list[Table]) -> pd.DataFrame:
    """The tables one under another, with the latents in place of the measured columns."""
    tables = [widened(each, record.roles) for each in tables]
    frame = joined(record.roles, tables).drop(
        columns=own_names(record.roles, tables[0]), errors="ignore"
    )
    data = in_model_columns(record, predictor_for(record).arrange(tables, record.roles).data)
    latents = pd.DataFrame(data.measured, data.rows, list(data.roles.outputs))
    return frame.assign(**latents.reindex(frame.index))


def in_model_columns(record: Record, data: Data) -> Data:
    """The data as the model measures them: for a wide table, its latents."""
    if record.decoder is None:
        return data
    return LatentPredictor(record.model, record.uncertainty, record.decoder).encoded(data)


def decoded_rows(record: Record, table: Table) -> pd.DataFrame:
    """The table, with the measured columns in place of the latents."""
    columns = pd.DataFrame(decoded(record, table), table.frame.index, list(record.roles.outputs))
    replaced = [*(table.find(name, "a latent") for name in record.model.outputs), *columns]
    return pd.concat([table.frame.drop(columns=replaced, errors="ignore"), columns], axis=1)


def decoded(record: Record, table: Table) -> Pixels:
    """The pixels or the columns that each row's latents stand for."""
    codec = record.decoder or autoencoder_of(record)
    columns = [table.numbers(table.find(name, "a latent")) for name in record.model.outputs]
    return codec.decode(np.column_stack(columns))


def predict_frames(
    record: Record, video: Video
) -> Float[np.ndarray, "*frames"] | list[Float[np.ndarray, "*frames"]]:
    """The video in the shape that it was given in, with its blank frames filled."""
    filled = predict(record, [Table(encoded_frames(record, video), "the video")], bands=False)
    drawn = decoded(record, Table(filled))
    return video.like_given(np.where(video.seen[:, None], video.pixels, drawn))


def autoencoder_of(record: Record) -> FrameAutoencoder:
    """Of a model of video; any other is refused."""
    if not isinstance(record.autoencoder, FrameAutoencoder):
        raise NullclineError("This model was fitted to a table, so it takes and gives no frames.")
    return record.autoencoder
