"""A field under which any two runs approach each other."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import linalg

from nullcline.models.arrays import namespace
from nullcline.models.lyapunov import LEAST
from nullcline.models.network import Network
from nullcline.models.stable import positive_definite
from nullcline.shapes import Array, Float, Inputs, Matrix, Scalar, State, ThetaIndices

# Of a multiplier's logarithm, so that nothing overflows.
_MOST_LOG = 20.0


class Bound(NamedTuple):
    """In scaled units, sym(`metric`·J) ≤ −`margin` for the Jacobian J of the network anywhere."""

    metric: Matrix
    margin: Matrix
    # Each unit takes the outer product of its row from the margin.
    shares: Float[Array, "units states"]


@dataclass(frozen=True, eq=False)
class ContractiveNetwork(Network):
    """z' = Az + Σ bσ(c·z + ...) + ... − κz, whose Jacobian J has sym(PJ) < 0 in a metric P.

    Each slope σ' lies between 0 and 1, and sym(Pb·cᵀ) ≤ ppᵀ with p = (Pb/λ + λc)/2 for any λ. So
    sym(PA) + Σ ppᵀ bounds the network's sym(PJ): the circle criterion. κ makes up for any part of
    that which is not negative, whatever the weights. A fit keeps to weights for which κ is zero.
    `theta` is that of a network, then a factor of P less the identity, and the logarithm of each λ.
    """

    kind: ClassVar[str] = "contractive"

    @property
    def pace(self) -> float:
        """The typical rate of the scaled states."""
        return float(np.mean(self.speed / self.size[: len(self.states)]))

    def bound(self) -> Bound:
        """Of the network without κ, in units of the `pace`."""
        xp, size = namespace(self.theta), len(self.states)
        ends = np.cumsum([len(self.linear), len(self.net), size**2])
        linear, weights, factor, logs = xp.split(self.theta, ends)
        (linear,), (first, last) = self.linear.layers(linear), self.net.layers(weights)
        speeds = (self.speed / self.size[:size] / self.pace)[:, None]
        metric = positive_definite(np.eye(size) + factor.reshape(size, size))
        metric = metric / np.sqrt(speeds * speeds.T)
        balance = xp.exp(xp.minimum(xp.maximum(logs, -_MOST_LOG), _MOST_LOG))[:, None]
        steepest = 0.25 if self.net.activation == "sigmoid" else 1.0
        heights = steepest * (speeds * last[:, :-1]).T @ metric
        shares = (heights / balance + balance * first[:, :size]) / 2
        straight = metric @ (speeds * linear[:, :size])
        return Bound(metric, -(straight + straight.T) / 2 - shares.T @ shares, shares)

    def damping(self) -> Scalar:
        """κ, in units of the `pace`."""
        metric, margin, _ = self.bound()
        fastest = np.max(self.speed / self.size[: len(self.states)]) / self.pace
        # The metric's eigenvalues are at least LEAST/fastest.
        return _shortfall(margin - LEAST * metric) * (fastest / LEAST)

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        return self.response(x, u) - self.pace * self.damping() * (x - self.centre[: len(x)])

    @property
    def metric(self) -> Matrix:
        """P in the user's units. Two states that differ by d are √(dᵀPd) apart."""
        size = self.size[: len(self.states)]
        return self.bound().metric / np.outer(size, size)

    @property
    def contraction_rate(self) -> float:
        """c: in the `metric`, two runs with the same inputs close at least as fast as exp(−ct)."""
        metric, margin, _ = self.bound()
        return float(self.pace * (linalg.eigvalsh(margin, metric)[0] + self.damping()))

    @property
    def prior_groups(self) -> ThetaIndices:
        groups = super().prior_groups
        return np.pad(groups, (0, len(self.theta) - len(groups)), constant_values=-1)

    def text(self, digits: int = 12) -> str:
        rate = f"{self.contraction_rate:.{digits}g}"
        return f"{super().text(digits)}\n# any two runs approach at a rate of at least {rate}"


def _shortfall(matrix: Matrix) -> Scalar:
    """A multiple of the identity that makes a symmetric matrix positive semidefinite, and is zero
    if it is so already. It is what Gill and Murray's Cholesky factorisation adds to the pivots."""
    xp = namespace(matrix)
    size, added = xp.abs(matrix).sum() + 1e-100, 0.0
    while len(matrix):
        own, column = matrix[0, 0], matrix[1:, 0]
        pivot = xp.maximum(own, (column * column).sum() / size + 1e-100)
        added, matrix = added + (pivot - own), matrix[1:, 1:] - xp.outer(column, column / pivot)
    return added
