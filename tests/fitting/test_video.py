import numpy as np
import pytest
from samples import bouncing

import nullcline as nc
from nullcline.data.frames import load_video


@pytest.mark.parametrize(
    ("given", "lengths", "shape"),
    [
        (np.zeros((9, 6, 7)), (9,), (6, 7)),
        (np.zeros((9, 6, 7, 3)), (9,), (6, 7, 3)),
        (np.zeros((2, 9, 6, 7)), (9, 9), (6, 7)),
        ([np.zeros((9, 6, 7)), np.zeros((4, 6, 7))], (9, 4), (6, 7)),
        ([np.zeros((6, 7))] * 9, (9,), (6, 7)),
    ],
)
def test_the_axes_are_told_apart(given, lengths, shape):
    video = load_video(given)
    assert (video.lengths, video.frame_shape) == (lengths, shape)


def test_a_file_of_frames_is_read_as_the_array_is(tmp_path):
    frames = (255 * bouncing([1, 2])).round().astype(np.uint8)
    np.save(tmp_path / "frames.npy", frames)
    np.testing.assert_array_equal(
        load_video(tmp_path / "frames.npy").pixels, frames.reshape(120, -1)
    )
    np.save(tmp_path / "frames.npy", frames[:1, :20])
    with pytest.raises(nc.NullclineError, match="The video has 20 frames"):
        nc.fit(tmp_path / "frames.npy", "hamiltonian")


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (bouncing([1])[:, :20], {}, "at least 40"),
        (np.where(np.eye(7, 17), np.nan, bouncing([1])), {}, "Frame 0 of run 0"),
        (bouncing([1]), {"latents": 3}, "2, 4, 6 or 8"),
        (bouncing([1]), {"time": "t"}, "for tables"),
        (bouncing([1]), {"method": "multi-step"}, "multi-step"),
    ],
)
def test_refusals(frames, options, message):
    with pytest.raises(nc.NullclineError, match=message):
        nc.fit(frames, "hamiltonian", **options)
