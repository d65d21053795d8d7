"""Where Adam starts a network, and how fast it moves each weight."""

import numpy as np

from nullcline.models.network import ScaledNetwork
from nullcline.models.perceptron import Perceptron
from nullcline.shapes import Theta

# Adam is slow to sharpen features, so they start sharper than the engine's.
SHARPNESS = 2.0
# Weights are about 1 in size, and a faster rate throws a small network out of its valley.
_FASTEST = 0.03


def layer_rates(net: Perceptron) -> Theta:
    """Adam moves all weights equally fast, so a layer that sums many of them must go slower."""
    return np.concatenate(
        [np.full(rows * columns, min(_FASTEST, 1 / columns)) for rows, columns in net.shapes]
    )


def network_rates(network: ScaledNetwork, given: float | None) -> Theta:
    """The highest learning rate of each weight."""
    assert isinstance(network.net, Perceptron)
    rates = np.r_[layer_rates(network.linear), layer_rates(network.net)]
    return rates if given is None else np.full_like(rates, given)
