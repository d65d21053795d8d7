"""What was asked of a video, checked before any fitting starts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nullcline.choices import Hamiltonian
from nullcline.data.frames import Video, load_video
from nullcline.errors import NullclineError
from nullcline.requests.options import ModelChoice, Options, model_or_text
from nullcline.requests.series import Request, prepare

_LEAST_FRAMES = 40


@dataclass(frozen=True)
class VideoRequest:
    video: Video
    model: ModelChoice
    options: Options

    @property
    def positions(self) -> int:
        return (self.options.latents or 2) // 2

    @property
    def step(self) -> float:
        return self.options.step or 1.0

    @property
    def reading(self) -> tuple[str, ...]:
        runs, shape = len(self.video.lengths), " × ".join(map(str, self.video.frame_shape))
        size = f"{len(self.video.pixels)} frames of {shape} in {runs} run{'s' * (runs != 1)}"
        return (f"Read {size}; a frame every {self.step:g}.",)

    def on(self, positions: np.ndarray) -> Request:
        """A frame shows positions. Their momenta are hidden, and follow from the next frames."""
        table = latent_table(self.video, positions, self.step)
        columns = {"time": "t", "run": "run", "states": list(table)[2:], "hidden": self.positions}
        options = replace(self.options, step=None, latents=None, **columns)  # type: ignore[arg-type]
        return prepare(table, self.model, options)


def prepare_video(sources: Any, model: ModelChoice, options: Options) -> VideoRequest:
    for name in (
        "time",
        "run",
        "states",
        "inputs",
        "hidden",
        "decimal",
        "dates",
        "sheet",
        "clock",
        "timezone",
        "direction",
    ):
        if getattr(options, name) is not None:
            raise NullclineError(f"{name} is for tables. A video takes step and latents.")
    choice = model_or_text(model)
    if isinstance(choice, str) or options.noise == "log":
        raise NullclineError(
            "The latents of a video are in no known units, so they take neither typed equations "
            "nor log noise. Use the model hamiltonian or neural."
        )
    if isinstance(choice, Hamiltonian):
        choice = replace(choice, positions=(), momenta=())
    request = VideoRequest(load_video(sources), choice, options)
    if (count := request.video.seen.sum()) < _LEAST_FRAMES:
        raise NullclineError(f"The video has {count} frames, and needs at least {_LEAST_FRAMES}.")
    # A stand-in for the latents shows now whether the model and the method can take them.
    request.on(np.random.default_rng(0).random((len(request.video.pixels), request.positions)))
    return request


def latent_table(video: Video, positions: np.ndarray, step: float) -> pd.DataFrame:
    count = positions.shape[1]
    names = ["q"] if count == 1 else [f"q{index + 1}" for index in range(count)]
    columns = dict(zip(names, positions.T, strict=True))
    return pd.DataFrame({"run": video.run, "t": step * video.index} | columns)
