"""Training an autoencoder whose latents are smooth coordinates for what the frames show."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
from jax import Array

from nullcline.backends.jax.adam import Loss, Training, train
from nullcline.errors import NullclineError
from nullcline.families.latent.manifold import Principal, unrolled
from nullcline.families.training.rates import layer_rates
from nullcline.families.training.rollouts import length
from nullcline.inference.optimize.spread import spread_out
from nullcline.models.autoencoder import FrameAutoencoder, networks
from nullcline.models.perceptron import Perceptron
from nullcline.shapes import Pixels

# Frames for the principal components and for Isomap, whose work grows as their cube.
_SAMPLE = 1500
# The most components, and the units of each layer; enough for the few things that can move.
_COMPONENTS, _WIDTH = 48, 64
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
) -> tuple[FrameAutoencoder, float]:
    """Also gives the share of the frames' spread, beyond noise, that it loses on unseen frames."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(pixels))
    unseen, shown = np.split(order, [min(len(order) // 10, _SAMPLE)])
    sample = pixels[shown[:_SAMPLE]].astype(float)
    if not np.ptp(sample, axis=0).any():
        raise NullclineError("All the frames are the same, so there is no motion to learn.")
    mean, directions, sizes, noise, rank = Principal.of(sample)
    kept = int(np.clip(rank, 1, _COMPONENTS))
    components = directions[:kept] * np.sqrt(np.sum(sizes[:kept] ** 2) / len(sample))
    nets = networks(len(components), _WIDTH, positions)
    theta = np.r_[nets[0].draw(rng, 3.0), nets[1].draw(rng, 4.0)]
    codec = FrameAutoencoder(
        frame_shape=frame_shape,
        positions=positions,
        width=_WIDTH,
        mean=mean,
        components=components,
        theta=theta,
    )
    # Rare poses, such as the ends of the widest swing, count as much as common ones.
    amounts = codec.project(pixels[shown[: 10 * _SAMPLE]]).astype(float)
    amounts = spread_out(amounts, min(_SAMPLE, len(amounts)))
    rates = 0.3 * np.concatenate([layer_rates(net) for net in nets])
    anchors = unrolled(amounts, positions)
    examples = amounts, anchors / np.abs(anchors).max(axis=0)
    (trained,) = train(
        Training(_loss(*nets), theta, (), examples, _STEPS, rates, 128, seed=seed), report=report
    )
    codec = replace(codec, theta=trained.theta)
    lost = np.mean((codec.decode(codec.encode(pixels[unseen])) - pixels[unseen]) ** 2)
    return codec, float(
        np.sqrt(max(lost - noise, 0) / max(sample.var(axis=0).mean() - noise, 1e-300))
    )


@lru_cache
def _loss(encoder: Perceptron, decoder: Perceptron) -> Loss:
    """One function for each size, so that fits share a compiled program."""

    def loss(theta: Array, _: None, examples: tuple[Array, Array]) -> Array:
        amounts, anchors = examples
        latents = encoder(theta[: len(encoder)], amounts)
        again = decoder(theta[len(encoder) :], latents)
        return length(again - amounts).mean() + _ANCHORING * length(latents - anchors).mean()

    return loss
