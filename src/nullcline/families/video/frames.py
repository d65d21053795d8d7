"""An autoencoder turns the frames into a table, and any learned family does the rest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nullcline.data.dataset import Data
from nullcline.data.frames import Video, load_video
from nullcline.errors import NullclineError, counted
from nullcline.models.autoencoder import Autoencoder
from nullcline.models.likelihood import LIKELIHOODS
from nullcline.pipeline.family import Wrapper
from nullcline.pipeline.solution import Concern, Evidence
from nullcline.progress import Progress, within
from nullcline.shapes import Columns
from nullcline.spec.frames import latent_table
from nullcline.spec.options import Options
from nullcline.spec.request import Request

if TYPE_CHECKING:
    from nullcline.pipeline.candidate import Candidate, Study

# A tenth are kept from the autoencoder, and Isomap needs a dozen neighbours for each of the rest.
_LEAST_FRAMES = 40
# Shares of the frames' spread that the latents may lose, for `good` and for `doubtful`. The second
# is half of the variance.
_FAITHFUL, _USELESS = 0.25, 0.7
# The latents' errors are the encoder's, and would not average out over more rows.
_LATENT_ROWS = 2000


@dataclass(frozen=True)
class Frames(Wrapper):
    """A family that is to be fitted to the latents of a video."""

    video: Video | None = None

    def read(self, sources: Any, options: Options) -> Request:
        if not LIKELIHOODS[options.noise].additive:
            raise NullclineError(
                f"The latents of a video are in no known units, so they take no {options.noise} "
                "noise. Drop it."
            )
        video = load_video(sources)
        if (count := video.seen.sum()) < _LEAST_FRAMES:
            raise NullclineError(
                f"The video has {count} frames, and needs at least {_LEAST_FRAMES}."
            )
        # A stand-in for the latents shows now whether the model and the method can take them.
        shape = len(video.pixels), _positions(options)
        request = self._on(video, np.random.default_rng(0).random(shape), options)
        reading = (
            f"Read {len(video.pixels)} frames of {' × '.join(map(str, video.frame_shape))} in "
            f"{counted(len(video.lengths), 'run')}; a frame every {options.step or 1:g}."
        )
        return replace(
            request, family=replace(self, video=video), options=options, reading=(reading,)
        )

    def as_table(self, request: Request, progress: Progress) -> Request:
        # Imported late, so that bad input is refused without waiting for JAX.
        from nullcline.families.video.encoding import train_autoencoder

        video, options = self.video, request.options
        assert video is not None
        codec, lost = train_autoencoder(
            video.pixels if video.seen.all() else video.pixels[video.seen],
            video.frame_shape,
            _positions(options),
            options.seed,
            within(progress, "Training the autoencoder", 0, 0.3),
        )
        latent = self._on(video, codec.encode(video.pixels), options)
        family = _Encoded(latent.family, replace(codec, step=options.step or 1.0), lost)
        return replace(latent, family=family, data=_few_runs(latent.data), reading=request.reading)

    def _on(self, video: Video, positions: Columns, options: Options) -> Request:
        """A frame shows positions. Their momenta are hidden, and follow from the next frames."""
        table = latent_table(video, positions, options.step or 1.0)
        options = replace(options, time="t", run="run", states=list(table)[2:], step=None)
        # The latents come from no sensor.
        options = replace(options, outliers="keep", sensor="plain", hidden=_positions(options))
        return replace(self.inner.read(table, replace(options, latents=None)), screening=None)


@dataclass(frozen=True)
class _Encoded(Wrapper):
    """A family in the latents of an autoencoder, which `lost` that share of the frames' spread."""

    codec: Autoencoder
    lost: float

    def candidates(self, study: Study) -> list[Candidate]:
        note = f"The autoencoder loses {self.lost:.1%} of the spread of unseen frames."
        found = super().candidates(study)
        return [
            each.adding((note,), (self._faithfulness,), autoencoder=self.codec) for each in found
        ]

    def title(self, candidate: str) -> str:
        return f"{candidate}, in the latents of an autoencoder"

    def _faithfulness(self, evidence: Evidence) -> Iterator[Concern]:
        if not self.lost < _FAITHFUL:
            yield Concern(
                f"The latents lose {self.lost:.0%} of what changes in the frames. Raise latents, "
                "or crop the frames to the moving part.",
                "lossy-encoding",
                "poor" if self.lost > _USELESS else "doubtful",
            )


def _positions(options: Options) -> int:
    return (options.latents or 2) // 2


def _few_runs(data: Data) -> Data:
    """Whole runs, from the stillest to the widest."""
    widths = [np.nanvar(data.measured[run]) if data.seen[run].any() else 0 for run in data.runs]
    count = max(_LATENT_ROWS * len(data.runs) // len(data), 1)
    chosen = np.argsort(widths)[np.linspace(len(widths) - 1, 0, count).astype(int)]
    return data.take(np.isin(data.run, chosen))
