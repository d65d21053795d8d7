"""Video: runs of frames, from arrays or .npy files."""

import io
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nullcline.data.arrays import DAMAGE
from nullcline.errors import NullclineError
from nullcline.files import read_bytes, write_whole
from nullcline.limits import VIDEO_BYTES
from nullcline.shapes import Bool, Float, Int, Pixels

# The whole video is held in memory, where these values take 2 GB.
MOST_PIXELS = 200_000
MOST_VALUES = 500_000_000
# A last axis this short holds colours.
_MOST_CHANNELS = 4
# A matrix with no more columns than this is a table of states.
_SHORT = 8


@dataclass(frozen=True, eq=False)
class Video:
    """Frames as rows of pixels, run after run. A frame that is all NaN is "not measured"."""

    pixels: Pixels
    frame_shape: tuple[int, ...]
    lengths: tuple[int, ...]
    # The shape of the one array that was given; None for a list.
    given_shape: tuple[int, ...] | None

    @cached_property
    def seen(self) -> Bool[np.ndarray, " frames"]:
        """Which frames are measured."""
        return ~np.isnan(self.pixels[:, 0])

    @cached_property
    def run(self) -> Int[np.ndarray, " frames"]:
        """The run of each frame."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def index(self) -> Int[np.ndarray, " frames"]:
        """The position of each frame in its run."""
        return np.concatenate([np.arange(length) for length in self.lengths])

    def like_given(
        self, pixels: Pixels
    ) -> Float[np.ndarray, ...] | list[Float[np.ndarray, "frames ..."]]:
        """The frames as one array of the shape that was given, or as an array for each run."""
        if self.given_shape:
            return pixels.reshape(self.given_shape)
        return np.split(pixels.reshape(-1, *self.frame_shape), np.cumsum(self.lengths)[:-1])


def is_video(sources: Any) -> bool:
    """Whether the sources are frames, rather than tables."""
    first = sources[0] if isinstance(sources, list | tuple) and sources else sources
    if isinstance(first, str | os.PathLike):
        try:
            return Path(first).suffix.lower() == ".npy" and np.load(first, mmap_mode="r").ndim > 2
        except (AttributeError, *DAMAGE):
            return False
    if not isinstance(first, np.ndarray):
        return False
    # A list of matrices is frames, unless they have few columns, as runs do.
    return first.ndim > 2 or (first is not sources and first.ndim == 2 and first.shape[1] > _SHORT)


def load_video(sources: Any) -> Video:
    """The video in arrays of (time, height, width), perhaps with runs before and colours after."""
    listing = list(sources) if isinstance(sources, list | tuple) else [sources]
    arrays = [_array(each) for each in listing]
    if len(arrays) > 1 and all(a.ndim == 2 and a.shape == arrays[0].shape for a in arrays):
        arrays = [np.stack(arrays)]
    runs = [run for array in arrays for run in _runs(array)]
    if len(shapes := sorted({run.shape[1:] for run in runs})) > 1:
        raise NullclineError(f"The frames differ in shape: {shapes[0]} and {shapes[1]}. Crop them.")
    size = int(np.prod(shapes[0]))
    if size > MOST_PIXELS or sum(run.size for run in runs) > MOST_VALUES:
        raise NullclineError(
            f"The video is too large: a frame may have {MOST_PIXELS:,} values, and all of them "
            f"{MOST_VALUES:,}. Crop the frames, or scale them down."
        )
    pixels = np.concatenate([run.reshape(-1, size) for run in runs], dtype=np.float32)
    damaged = ~np.isfinite(pixels).all(axis=1) & ~np.isnan(pixels).all(axis=1)
    video = Video(
        pixels, shapes[0], tuple(map(len, runs)), arrays[0].shape if len(arrays) == 1 else None
    )
    if damaged.any():
        at = int(damaged.argmax())
        raise NullclineError(
            f"Frame {video.index[at]} of run {video.run[at]} has pixels that are NaN or infinite. "
            "Mend them, or set the whole frame to NaN."
        )
    return video


def save_frames(frames: Float[np.ndarray, ...], path: Path) -> None:
    """Write the frames as a .npy file."""
    content = io.BytesIO()
    np.save(content, frames)
    write_whole(path, content.getvalue())


def _array(source: Any) -> np.ndarray:
    try:
        if isinstance(source, str | os.PathLike):
            return np.lib.format.read_array(
                io.BytesIO(read_bytes(Path(source), VIDEO_BYTES)), allow_pickle=False
            )
        return np.asarray(source)
    except DAMAGE:
        raise NullclineError(f"{source!s:.200} is not a whole NumPy array of numbers.") from None


def _runs(array: np.ndarray) -> list[np.ndarray]:
    coloured = array.ndim > 3 and array.shape[-1] <= _MOST_CHANNELS
    axes = array.ndim - 1 if coloured else array.ndim
    if axes not in (3, 4) or array.size == 0 or array.dtype.kind not in "biuf":
        raise NullclineError(
            f"An array of {array.dtype} with shape {array.shape} is not a video. Frames are "
            "numbers by (time, height, width), perhaps with runs before and colours after; give "
            "other data as a table."
        )
    return [array] if axes == 3 else list(array)
