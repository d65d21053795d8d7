"""Fitting and forecasting frames: the autoencoder makes a table, and the engine does the rest."""

from dataclasses import replace

import numpy as np
import pandas as pd

from nullcline.data.frames import Video
from nullcline.data.table import Table
from nullcline.errors import NullclineError
from nullcline.fitting.pipeline import fit_request
from nullcline.fitting.prediction import predict
from nullcline.fitting.progress import Progress, within
from nullcline.fitting.training.encoding import train_autoencoder
from nullcline.models.autoencoder import Autoencoder
from nullcline.requests.series import Request
from nullcline.requests.video import VideoRequest, latent_table
from nullcline.result import Finding, Record

# Shares of the frames' spread that the latents may lose, for `good` and for `doubtful`.
_FAITHFUL = 0.25
_USELESS = 0.7
_LATENT_ROWS = 2000


def fit_video(request: VideoRequest, progress: Progress) -> Record:
    video = request.video
    codec, lost = train_autoencoder(
        video.pixels if video.seen.all() else video.pixels[video.seen],
        video.frame_shape,
        request.positions,
        request.options.seed,
        within(progress, "Training the autoencoder", 0, 0.3),
    )
    latent = _few_runs(request.on(codec.encode(video.pixels)))
    record = fit_request(latent, lambda stage, share: progress(stage, 0.3 + 0.7 * share))
    record = replace(
        record,
        autoencoder=replace(codec, step=request.step),
        title=f"{record.title}, in the latents of an autoencoder",
        reading=request.reading,
        notes=(*record.notes, f"The autoencoder loses {lost:.1%} of the spread of unseen frames."),
    )
    if lost < _FAITHFUL:
        return record
    reason = f"The latents lose {lost:.0%} of what changes in the frames."
    advice = "Raise latents, or crop the frames to the moving part."
    return replace(
        record,
        verdict="poor" if lost > _USELESS or record.verdict == "poor" else "doubtful",
        reason=reason,
        findings=(Finding("lossy-encoding", f"{reason} {advice}"), *record.findings),
    )


def _few_runs(request: Request) -> Request:
    """Whole runs, from the stillest to the widest. The latents' errors are the encoder's, and
    would not average out over more."""
    data = request.data
    widths = [
        np.nan_to_num(np.nanvar(data.measured[run])) if data.seen[run].any() else 0
        for run in data.runs
    ]
    count = max(_LATENT_ROWS * len(data.runs) // len(data), 1)
    chosen = np.argsort(widths)[np.linspace(len(widths) - 1, 0, count).astype(int)]
    kept = data.take(np.isin(data.run, chosen))
    return replace(request, arranged=replace(request.arranged, data=kept))


def encoded(record: Record, video: Video) -> pd.DataFrame:
    codec = autoencoder_of(record)
    if video.frame_shape != codec.frame_shape:
        raise NullclineError(
            f"These frames have shape {video.frame_shape}, and the model was fitted to "
            f"{codec.frame_shape}."
        )
    return latent_table(video, codec.encode(video.pixels), codec.step)


def decoded(record: Record, table: Table) -> np.ndarray:
    columns = [table.numbers(table.find(name, "a latent")) for name in record.model.outputs]
    return autoencoder_of(record).decode(np.column_stack(columns))


def predict_frames(record: Record, video: Video) -> np.ndarray | list[np.ndarray]:
    filled = predict(record, [Table(encoded(record, video), "the video")], with_bands=False)
    drawn = decoded(record, Table(filled))
    return video.like_given(np.where(video.seen[:, None], video.pixels, drawn))


def autoencoder_of(record: Record) -> Autoencoder:
    if record.autoencoder is None:
        raise NullclineError("This model was fitted to a table, so it takes and gives no frames.")
    return record.autoencoder
