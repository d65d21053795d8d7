"""The `net(...)` terms of typed equations."""

from typing import Any

from nullcline.models.perceptron import Perceptron
from nullcline.shapes import AnyTheta, Array, Float

# Enough for a smooth function of a few arguments. Model files rely on it.
_NET_WIDTH = 10


class WithNets:
    """For a model whose `theta` is its named parameters, and then the weights of each net."""

    theta: AnyTheta
    system: Any
    # For each net, two rows: the centre and the size of each argument, and last of its value.
    net_scaling: tuple[Float[Array, "2 arguments+1"], ...]

    @property
    def nets(self) -> list[tuple[Perceptron, slice]]:
        """Each net, and where its weights lie in `theta`."""
        found, at = [], len(self.system.parameters)
        for call in self.system.nets:
            net = Perceptron((len(call.arguments), _NET_WIDTH, 1))
            found.append((net, slice(at, at + len(net))))
            at += len(net)
        return found

    def net_value(
        self, index: int, arguments: Float[Array, "*rows arguments"]
    ) -> Float[Array, "*rows"]:
        """The value of one `net(...)`, in the user's units."""
        (net, weights), (centre, size) = self.nets[index], self.net_scaling[index]
        return size[-1] * net(self.theta[weights], (arguments - centre[:-1]) / size[:-1])[..., 0]
