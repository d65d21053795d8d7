"""An autoencoder turns the frames into a table, and any learned family does the rest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nullcline.data.dataset import Data
from nullcline.data.frames import Video, load_video
from nullcline.errors import NullclineError, counted
from nullcline.families.latent.wrapper import Encoded, check_noise
from nullcline.pipeline.family import Wrapper
from nullcline.progress import Progress
from nullcline.shapes import Columns
from nullcline.spec.latents import latent_table
from nullcline.spec.options import Options
from nullcline.spec.request import Request

# A tenth are kept from the autoencoder, and Isomap needs a dozen neighbours for each of the rest.
_LEAST_FRAMES = 40
# The latents' errors are the encoder's, and would not average out over more rows.
_LATENT_ROWS = 2000


@dataclass(frozen=True)
class Frames(Wrapper):
    """A family that is to be fitted to the latents of a video."""

    video: Video | None = None

    def read(self, sources: Any, options: Options) -> Request:
        check_noise(options)
        positions = _positions(options)
        video = load_video(sources)
        if (count := video.seen.sum()) < _LEAST_FRAMES:
            raise NullclineError(
                f"The video has {count} frames, and needs at least {_LEAST_FRAMES}."
            )
        # A stand-in for the latents shows now whether the model and the method can take them.
        shape = len(video.pixels), positions
        request = self._on(video, np.random.default_rng(0).random(shape), options)
        reading = (
            f"Read {len(video.pixels)} frames of {' × '.join(map(str, video.frame_shape))} in "
            f"{counted(len(video.lengths), 'run')}; a frame every {options.step or 1:g}."
        )
        return replace(
            request, family=replace(self, video=video), options=options, reading=(reading,)
        )

    def as_table(self, request: Request, progress: Progress) -> Request:
        # Imported late, so that bad input is refused without waiting for SciPy.
        from nullcline.families.latent.frame_training import train_autoencoder

        video, options = self.video, request.options
        assert video is not None
        progress("Training the autoencoder", 0.0)
        codec, lost = train_autoencoder(
            video.pixels if video.seen.all() else video.pixels[video.seen],
            video.frame_shape,
            _positions(options),
            options.seed,
        )
        latent = self._on(video, codec.encode(video.pixels), options)
        family = EncodedFrames(latent.family, replace(codec, step=options.step or 1.0), lost)
        return replace(latent, family=family, data=_few_runs(latent.data), reading=request.reading)

    def _on(self, video: Video, positions: Columns, options: Options) -> Request:
        """A frame shows positions. Their momenta are hidden, and follow from the next frames."""
        table = latent_table(video, positions, options.step or 1.0)
        options = replace(options, time="t", run="run", states=list(table)[2:], step=None)
        # The latents come from no sensor.
        options = replace(options, outliers="keep", sensor="plain", hidden=_positions(options))
        return replace(self.inner.read(table, replace(options, latents=None)), screening=None)


@dataclass(frozen=True)
class EncodedFrames(Encoded):
    """Its forecasts are tested on the latents, whose errors are taken as noise."""

    noun = "frames"
    # The edges of a moving shape hold much of the spread, and little of the state.
    faithful = 0.25
    remedy = "crop the frames to the moving part"


def _positions(options: Options) -> int:
    if options.latents not in (None, 2, 4, 6, 8):
        raise NullclineError(
            f"latents is {options.latents!r}; for a video it must be 2, 4, 6 or 8: a position and "
            "a momentum for each way in which things can move."
        )
    return int(options.latents or 2) // 2


def _few_runs(data: Data) -> Data:
    """Whole runs, from the stillest to the widest."""
    widths = [np.nanvar(data.measured[run]) if data.seen[run].any() else 0 for run in data.runs]
    count = max(_LATENT_ROWS * len(data.runs) // len(data), 1)
    chosen = np.argsort(widths)[np.linspace(len(widths) - 1, 0, count).astype(int)]
    return data.take(np.isin(data.run, chosen))
