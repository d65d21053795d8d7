"""Where Adam starts a network, and how fast it moves each weight."""

import numpy as np

from nullcline.models.network import ScaledNetwork
from nullcline.models.perceptron import Perceptron
from nullcline.models.subnetworks import Subnetworks
from nullcline.shapes import Theta

# Adam is slow to sharpen features, so they start sharper than the engine's.
SHARPNESS = 2.0
# Weights are about 1 in size, and a faster rate throws a small network out of its valley.
_FASTEST = 0.03
# Units beyond which each matters so little that it can move faster; and the most that it gains.
_WIDE, _MOST_HASTE = 50, 10.0


def layer_rates(net: Perceptron) -> Theta:
    """Adam moves all weights equally fast, so a layer that sums many of them must go slower."""
    return np.concatenate(
        [np.full(rows * columns, min(_FASTEST, 1 / columns)) for rows, columns in net.shapes]
    )


def most_haste(net: Perceptron | Subnetworks) -> float:
    """How many times faster a wide layer's features can move, where no minibatch adds noise."""
    return float(np.clip(net.sizes[1] / _WIDE, 1, _MOST_HASTE)) if len(net.shapes) == 2 else 1.0


def network_rates(network: ScaledNetwork, given: float | None, haste: float = 1.0) -> Theta:
    """The highest learning rate of each weight."""
    assert isinstance(network.net, Perceptron)
    inner = layer_rates(network.net)
    first, *_, last = network.net.layers(inner)
    first *= haste
    # The outputs must keep up with their features, but they add up.
    last *= haste**0.3
    rates = np.r_[layer_rates(network.linear), inner]
    return rates if given is None else np.full_like(rates, given)
