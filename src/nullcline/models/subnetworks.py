"""A small network for each output, which sees only some of the inputs."""

from dataclasses import dataclass

import numpy as np

from nullcline.models.arrays import namespace
from nullcline.models.perceptron import ACTIVATIONS, Perceptron
from nullcline.shapes import Array, Float, Int


@dataclass(frozen=True)
class Subnetworks:
    """The weights are those of each output's `part` in turn."""

    inputs: int
    # For each output, the inputs that it sees. All are as long, so some may repeat one.
    sources: tuple[tuple[int, ...], ...]
    width: int
    activation: str = "tanh"

    @property
    def sizes(self) -> tuple[int, ...]:
        """The inputs, the units of one part, and the outputs."""
        return self.inputs, self.width, len(self.sources)

    @property
    def held(self) -> None:
        """All of its weights are fitted."""

    @property
    def part(self) -> Perceptron:
        """The network of one output."""
        return Perceptron((len(self.sources[0]), self.width, 1), self.activation)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The weights as one matrix, with a row for each output."""
        return [(len(self.sources), len(self.part))]

    @property
    def prior_groups(self) -> Int[np.ndarray, " weights"]:
        """Each part has groups of its own."""
        own = self.part.prior_groups
        return (own + (own.max() + 1) * np.arange(len(self.sources))[:, None]).ravel()

    def __len__(self) -> int:
        return len(self.sources) * len(self.part)

    def __call__(
        self, weights: Float[Array, " weights"], z: Float[Array, " inputs"]
    ) -> Float[Array, " outputs"]:
        first, last = self._stacked(weights)
        xp = namespace(weights, z)
        places = np.array([(*each, self.inputs) for each in self.sources])
        seen = xp.concatenate([z, xp.ones_like(z[:1])])
        if len(set(self.sources)) == 1:
            # One large product is far faster than many small ones.
            sums = (first.reshape(-1, places.shape[1]) @ seen[places[0]]).reshape(first.shape[:2])
        else:
            sums = (first @ seen[places][:, :, None])[:, :, 0]
        hidden = ACTIVATIONS[self.activation][0](sums)
        return (last[:, None, :-1] @ hidden[:, :, None])[:, 0, 0] + last[:, -1]

    def layers(self, weights: Float[np.ndarray, " weights"]) -> list[Float[np.ndarray, "_ _"]]:
        """Those of the `Perceptron` that computes the same, which are mostly zeros."""
        (first, last), count = self._stacked(weights), len(self.sources)
        inner, outer = np.zeros((count, self.width, self.inputs + 1)), np.eye(count)[:, :, None]
        for own, matrix, sources in zip(inner, first, self.sources, strict=True):
            np.add.at(own.T, [*sources, self.inputs], matrix.T)
        outer = (outer * last[:, None, :-1]).reshape(count, -1)
        return [inner.reshape(-1, self.inputs + 1), np.column_stack([outer, last[:, -1]])]

    def _stacked(self, weights: Array) -> tuple[Array, Array]:
        """The first layer of each part, and its last."""
        rows, split = weights.reshape(self.shapes[0]), len(self.part) - self.width - 1
        return rows[:, :split].reshape(len(rows), self.width, -1), rows[:, split:]
