"""Training the autoencoder of a video."""

import numpy as np

from nullcline.errors import NullclineError
from nullcline.families.latent.manifold import Principal
from nullcline.families.latent.regression import regression
from nullcline.families.latent.surface import Surface
from nullcline.models.autoencoder import RadialFrames
from nullcline.shapes import Pixels

# Frames for the principal components, whose work grows as their cube; and for the decoder.
_SAMPLE, _FRAMES = 1500, 4000
# The most components; enough for the few things that can move.
_COMPONENTS = 48
# The least noise in a component, as a share of a frame's departure from the mean.
_LEAST_NOISE = 0.005
# Of the decoder, over the latents' spread: from a wide blob to a thin edge.
_SHARPNESS = 0.5, 1.0, 2.0, 4.0, 8.0


def train_autoencoder(
    pixels: Pixels, frame_shape: tuple[int, ...], positions: int, seed: int
) -> tuple[RadialFrames, float]:
    """Also gives the share of the frames' spread, beyond noise, that it loses on unseen frames."""
    order = np.random.default_rng(seed).permutation(len(pixels))
    unseen, shown = np.split(order, [min(len(order) // 10, _SAMPLE)])
    sample = pixels[shown[:_SAMPLE]].astype(float)
    if not np.ptp(sample, axis=0).any():
        raise NullclineError("All the frames are the same, so there is no motion to learn.")
    mean, directions, _, noise, rank = Principal.of(sample)
    variance, kept = sample.var(axis=0), int(np.clip(rank, positions + 1, _COMPONENTS))
    size = np.sqrt(noise + _LEAST_NOISE**2 * variance.sum())
    rows = (directions[:kept] / size).astype(pixels.dtype)
    blocks = np.array_split(shown[: 4 * _FRAMES], 16)
    points = np.vstack([pixels[each] @ rows.T for each in blocks]) - mean @ rows.T

    # A Gaussian process would bend its coordinates to the grid of pixels. Isomap's stay even.
    surface = Surface(points, kept)
    latents = surface.unrolled[:, :positions] / surface.unrolled[:, 0].std()
    first, points = regression(latents, points[surface.rows], _SHARPNESS), points[:_FRAMES]
    latents = first.inverse(points, np.eye(len(rows)))
    codec = RadialFrames(
        **vars(regression(latents, points, _SHARPNESS)),
        frame_shape=frame_shape,
        mean=mean,
        components=size * directions[:kept],
    )
    codec = codec.transformed(np.zeros(positions), np.diag(1 / np.abs(latents).max(axis=0)))
    lost = np.mean((codec.decode(codec.encode(pixels[unseen])) - pixels[unseen]) ** 2)
    return codec, float(np.sqrt(max(lost - noise, 0) / max(variance.mean() - noise, 1e-300)))
