"""Training an autoencoder whose latents are smooth coordinates for what the frames show."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
from jax import Array
from scipy import linalg
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from nullcline.backends.jax.adam import Loss, Training, train
from nullcline.errors import NullclineError
from nullcline.families.training.rates import layer_rates
from nullcline.families.training.rollouts import length
from nullcline.inference.optimize.spread import spread_out
from nullcline.models.autoencoder import Autoencoder, networks
from nullcline.models.perceptron import Perceptron
from nullcline.shapes import Float, Pixels

# Frames for the principal components and for Isomap, whose work grows as their cube.
_SAMPLE = 1500
# The most components, and the units of each layer; enough for the few things that can move.
_COMPONENTS, _WIDTH = 48, 64
# Of each frame in Isomap's graph. More would short-cut a fold.
_NEIGHBOURS = 12
# Of Adam; the loss has stopped falling by then.
_STEPS = 6000
# Above the decoder's slope, or the encoder would trade an even coordinate for a sharper frame.
_ANCHORING = 10.0


def train_autoencoder(
    pixels: Pixels,
    frame_shape: tuple[int, ...],
    positions: int,
    seed: int,
    report: Callable[[float], None],
) -> tuple[Autoencoder, float]:
    """Also gives the share of the frames' spread, beyond noise, that it loses on unseen frames."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(pixels))
    unseen, shown = np.split(order, [min(len(order) // 10, _SAMPLE)])
    sample = pixels[shown[:_SAMPLE]].astype(float)
    mean, components, noise = _principal(sample)
    nets = networks(len(components), _WIDTH, positions)
    theta = np.r_[nets[0].draw(rng, 3.0), nets[1].draw(rng, 4.0)]
    codec = Autoencoder(frame_shape, positions, _WIDTH, mean, components, theta)
    # Rare poses, such as the ends of the widest swing, count as much as common ones.
    amounts = codec.project(pixels[shown[: 10 * _SAMPLE]]).astype(float)
    amounts = spread_out(amounts, min(_SAMPLE, len(amounts)))
    rates = 0.3 * np.concatenate([layer_rates(net) for net in nets])
    examples = amounts, _unrolled(amounts, positions)
    (trained,) = train(
        Training(_loss(*nets), theta, (), examples, _STEPS, rates, 128, seed=seed), report=report
    )
    codec = replace(codec, theta=trained.theta)
    lost = np.mean((codec.decode(codec.encode(pixels[unseen])) - pixels[unseen]) ** 2)
    return codec, float(
        np.sqrt(max(lost - noise, 0) / max(sample.var(axis=0).mean() - noise, 1e-300))
    )


def _principal(
    sample: Pixels,
) -> tuple[Float[np.ndarray, " pixels"], Float[np.ndarray, "components pixels"], float]:
    """The mean, the leading components, and the variance of a pixel's noise."""
    mean = sample.mean(axis=0)
    if not np.ptp(sample, axis=0).any():
        raise NullclineError("All the frames are the same, so there is no motion to learn.")
    _, sizes, directions = linalg.svd(sample - mean, full_matrices=False)
    # Noise spreads evenly over all components, and motion over few.
    noise = float(np.median(sizes) ** 2 / max(sample.shape))
    edge = np.sqrt(noise) * np.sqrt(sample.shape).sum()
    kept = int(np.clip(np.sum(sizes > max(1.1 * edge, 1e-4 * sizes[0])), 1, _COMPONENTS))
    return mean, directions[:kept] * np.sqrt(np.sum(sizes[:kept] ** 2) / len(sample)), noise


def _unrolled(
    points: Float[np.ndarray, "frames components"], dimensions: int
) -> Float[np.ndarray, "frames dimensions"]:
    """Coordinates that keep distances along the surface on which the points lie (Isomap).

    Left to itself an autoencoder folds that surface, and a fold is a jump in the latent path.
    """
    distances = cdist(points, points) + 1e-12
    radius = np.sort(distances, axis=1)[:, min(_NEIGHBOURS, len(points) - 1), None]
    # The spanning tree joins any groups that near neighbours leave apart.
    linked = (distances <= radius) | (csgraph.minimum_spanning_tree(distances).toarray() > 0)
    squares = csgraph.shortest_path(np.where(linked, distances, 0), "D", directed=False) ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    last = len(points) - 1
    _, vectors = linalg.eigh(-centred, subset_by_index=(last - dimensions + 1, last))
    return vectors[:, ::-1] / np.abs(vectors[:, ::-1]).max(axis=0)


@lru_cache
def _loss(encoder: Perceptron, decoder: Perceptron) -> Loss:
    """One function for each size, so that fits share a compiled program."""

    def loss(theta: Array, _: None, examples: tuple[Array, Array]) -> Array:
        amounts, unrolled = examples
        latents = encoder(theta[: len(encoder)], amounts)
        again = decoder(theta[len(encoder) :], latents)
        return length(again - amounts).mean() + _ANCHORING * length(latents - unrolled).mean()

    return loss
