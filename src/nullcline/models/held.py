"""A network of which only some weights are fitted, while the others keep their first values.

The field of a few states has a few hundred degrees of freedom, however many weights give it. Exact
Gauss-Newton steps in that many are faster than inexact ones in all, and go further.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from nullcline.models.arrays import namespace
from nullcline.models.perceptron import Perceptron
from nullcline.models.schema import Arrays, Header, several
from nullcline.shapes import Array, Bool, Float, Int

Shapes = list[tuple[int, int]]

# A matrix with a longer shorter side joins two hidden layers.
_THIN = 24
# The most weights that are fitted; and the fewest, to which the inner matrices make them up.
_MOST_FITTED, _LEAST_FITTED = 1200, 300


@dataclass(frozen=True, eq=False)
class Held:
    """Of each matrix, the leading rows are fitted; or the leading columns, if it is wide."""

    shapes: Shapes
    # How many, for each matrix.
    lengths: tuple[int, ...]
    # The first values of all the weights.
    values: Float[np.ndarray, " weights"]

    @classmethod
    def of(cls, shapes: Shapes, values: Float[np.ndarray, " weights"]) -> Self:
        """The thin matrices come first: they are the first and last layers, and the biases."""
        short, long = np.sort(shapes, axis=1).T
        thin = _shared(short, long * (short <= _THIN), _MOST_FITTED)
        left = max(_LEAST_FITTED - thin @ short, 0 if thin.any() else short.sum())
        lengths = thin + _shared(short, long * (short > _THIN), left)
        return cls(shapes, tuple(lengths.tolist()), values)

    @cached_property
    def fitted(self) -> Bool[np.ndarray, " weights"]:
        """Which weights are."""
        pairs = zip(self.shapes, self.lengths, strict=True)
        masks = [np.indices(shape)[int(np.argmax(shape))] < length for shape, length in pairs]
        return np.concatenate(masks, axis=None)

    @property
    def count(self) -> int:
        """Of the weights that are held."""
        return int(np.count_nonzero(~self.fitted))

    def matrices(self, theta: Float[Array, " fitted"]) -> list[Float[Array, "_ _"]]:
        """All of them, given the fitted weights. No derivative is taken in a held one."""
        found, at, xp = [], 0, namespace(theta)
        wholes = np.split(self.values, np.cumsum(np.prod(self.shapes, axis=1))[:-1])
        for whole, shape, length in zip(wholes, self.shapes, self.lengths, strict=True):
            axis = int(np.argmax(shape))
            first, rest = np.split(whole.reshape(shape), [length], axis)
            own, at = theta[at : at + first.size].reshape(first.shape), at + first.size
            if first.size and rest.size:
                found.append(xp.concatenate([own, rest.astype(own.dtype)], axis=axis))
            else:
                found.append(own if first.size else rest)
        return found

    def describe(self) -> tuple[Header, Arrays]:
        """Its part of a model's file."""
        return {"fitted_lengths": self.lengths}, {"first_weights": self.values}

    @classmethod
    def restore(cls, shapes: Shapes, header: Header, arrays: Arrays) -> Self | None:
        """None if the file's weights were all fitted."""
        if "fitted_lengths" not in header:
            return None
        held = cls(shapes, several(int, header["fitted_lengths"]), arrays["first_weights"])
        if held.values.shape != (np.prod(shapes, axis=1).sum(),) or min(held.lengths) < 0:
            raise ValueError("the held weights are not those of the network")
        return held


@dataclass(frozen=True, kw_only=True)
class HeldPerceptron(Perceptron):
    """Its `weights` are the fitted ones."""

    held: Held = field()

    @property
    def prior_groups(self) -> Int[np.ndarray, " weights"]:
        return super().prior_groups[self.held.fitted]

    def __len__(self) -> int:
        return int(np.count_nonzero(self.held.fitted))

    def layers(self, weights: Float[Array, " weights"]) -> list[Float[Array, "after before+1"]]:
        return self.held.matrices(weights)


def _shared(short: np.ndarray, long: np.ndarray, weights: int) -> np.ndarray:
    """The greatest common length at which the matrices have no more than so many weights."""
    counts = np.minimum(np.arange(min(long.max(), weights) + 1)[:, None], long) @ short
    return np.minimum(np.searchsorted(counts, weights, "right") - 1, long)
