import numpy as np
import pytest
from samples import reloaded

import nullcline as nc
from nullcline.data.frames import load_video
from nullcline.requests import prepare_any
from nullcline.requests.options import Options


def bouncing(amplitudes, phase=0.0):
    """A blob on a spring, by run, time, height and width."""
    places = np.multiply.outer(amplitudes, np.cos(0.3 * np.arange(60) + phase))[..., None, None]
    y, x = np.mgrid[-3:4, -8:9]
    return np.exp(-((x - places) ** 2 + y**2) / 6)


@pytest.mark.filterwarnings("ignore:outside-data")
def test_a_forecast_comes_back_as_frames(tmp_path):
    frames = (255 * bouncing([1, 2, 3, 4, 5])).round().astype(np.uint8)
    np.save(tmp_path / "frames.npy", frames)
    fit = reloaded(nc.fit(tmp_path / "frames.npy", nc.Hamiltonian(width=6), step=0.1), tmp_path)
    true = 255 * bouncing([3.5], phase=1)[0]
    shown = np.where(np.arange(60)[:, None, None] < 6, true, np.nan)
    filled = fit.predict(shown)
    assert fit.verdict == "good" and filled.shape == true.shape
    np.testing.assert_allclose(filled[:6], true[:6], rtol=1e-6)
    assert np.std(filled[-20:] - true[-20:]) < 0.05 * np.std(true - true.mean(axis=0))
    np.testing.assert_allclose(fit.decode(fit.encode(true)), true, atol=10)
    with pytest.raises(nc.NullclineError, match="shape"):
        fit.predict(shown[:, :5])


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
        prepare_any(frames, "hamiltonian", Options(**options))
