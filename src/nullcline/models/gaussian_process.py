"""Vector fields with a Gaussian-process prior, in a finite basis of sines and cosines."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nullcline.language.printer import quote
from nullcline.models.arrays import namespace
from nullcline.models.base import Model
from nullcline.models.lyapunov import lyapunov
from nullcline.models.perceptron import Perceptron
from nullcline.models.schema import as_array, as_value
from nullcline.shapes import Array, Float, Inputs, Scalar, State

# Matérn's smoothness ν of each kernel, from the smoothest on.
KERNELS = {"squared exponential": math.inf, "Matérn 5/2": 2.5, "Matérn 3/2": 1.5}
# The prior deviation of a linear term, in typical rates. It is nearly flat, yet leaves a finite
# band where two variables always move together.
_LINEAR_DEVIATION = 30.0
# The least logarithm of a wave's variance, so that the ratio of any two is finite.
_LEAST_LOG = -150.0
# Ridge functions in a Lyapunov function, as many as the model `stable` has by default.
_RIDGES = 6


def log_spectrum(
    kernel: str,
    lengths: Float[np.ndarray, " seen"],
    frequencies: Float[np.ndarray, "waves seen"],
) -> Float[np.ndarray, " waves"]:
    """The logarithm of the spectral density of a kernel with unit variance. It is the density of a
    normal distribution, or of Student's with 2ν degrees of freedom."""
    nu, half = KERNELS[kernel], len(lengths) / 2
    squares = np.sum((frequencies * lengths) ** 2, axis=1)
    constant = np.log(lengths).sum() - half * math.log(2 * math.pi)
    if nu == math.inf:
        return constant - squares / 2
    constant += math.lgamma(nu + half) - math.lgamma(nu) - half * math.log(nu)
    return constant - (nu + half) * np.log1p(squares / (2 * nu))


@dataclass(frozen=True, eq=False)
class KernelField(Model):
    """Each rate is a linear term plus a stationary Gaussian process in z, the states and inputs
    scaled to ±1.

    The kernel is a quadrature of its spectrum, so the prior's variance is the same everywhere,
    however far from the data. `theta` holds the weights, each in units of its prior deviation.
    """

    kind: ClassVar[str] = "gp"
    has_network: ClassVar[bool] = True

    centre: Float[np.ndarray, " seen"] = field(metadata=as_array("centre"))
    size: Float[np.ndarray, " seen"] = field(metadata=as_array("size"))
    speed: State = field(metadata=as_array("speed"))
    kernel: str = field(metadata=as_value("kernel", str))
    # In units of `size`, and of `speed`.
    lengths: Float[np.ndarray, " seen"] = field(metadata=as_array("lengths"))
    amplitudes: State = field(metadata=as_array("amplitudes"))
    # The quadrature's nodes, and the volume of the spectrum that each stands for.
    frequencies: Float[np.ndarray, "waves seen"] = field(metadata=as_array("frequencies"))
    volumes: Float[np.ndarray, " waves"] = field(metadata=as_array("volumes"))

    @property
    def deviations(self) -> Float[np.ndarray, "states features"]:
        """The prior's, for the coefficient of each feature in each rate."""
        logs = log_spectrum(self.kernel, self.lengths, self.frequencies) + np.log(self.volumes)
        waves = np.outer(self.amplitudes, np.exp(np.maximum(logs, _LEAST_LOG) / 2))
        linear = np.full((len(self.states), len(self.size) + 1), _LINEAR_DEVIATION)
        return np.hstack([waves, waves, linear])

    @property
    def coefficients(self) -> Float[Array, "states features"]:
        """Of each feature in each rate, in units of `speed`."""
        deviations = self.deviations
        return self.theta[-deviations.size :].reshape(deviations.shape) * deviations

    def features(self, z: Float[Array, "*points seen"]) -> Float[Array, "*points features"]:
        """The cosines, the sines, z itself, and 1."""
        xp, angles = namespace(z), z @ self.frequencies.T
        one = np.ones((*z.shape[:-1], 1))
        return xp.concatenate([xp.cos(angles), xp.sin(angles), z, one], axis=-1)

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        z = (namespace(x, u).concatenate([x, u]) - self.centre) / self.size
        return self.speed * (self.coefficients @ self.features(z))

    def text(self, digits: int = 12) -> str:
        seen = ", ".join(map(quote, self.states + self.inputs))
        return "\n".join(f"{quote(state)}' = net({seen})" for state in self.states)


@dataclass(frozen=True, eq=False)
class StableKernelField(KernelField):
    """The process g less its value at the equilibrium, with the least correction that makes V fall:

    z' = g − ∇V·max(0, ∇V·(g + ρz)) / |∇V|², where z is the scaled distance from the equilibrium.

    V is convex, so V' ≤ −ρ·z·∇V ≤ −ρV whatever the weights. `theta` is the equilibrium, the
    logarithm of ρ over `usual_decay`, and the weights.
    """

    kind: ClassVar[str] = "stable-gp"

    # V's quadratic, and then its ridges.
    bowl: Float[np.ndarray, " weights"] = field(metadata=as_array("bowl"))
    usual_decay: Scalar = field(metadata=as_array("decay"))

    @property
    def decay(self) -> Scalar:
        """ρ. It is a parameter, so that bands stay wide where the correction sets the rates."""
        return self.usual_decay * namespace(self.theta).exp(self.theta[len(self.states)])

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(f"equilibrium: {state}" for state in self.states)

    @property
    def ridges(self) -> Perceptron:
        """The layout of V's softplus ridge functions."""
        return Perceptron((len(self.states), _RIDGES, 1))

    @property
    def pieces(self) -> list[Float[np.ndarray, " _"]]:
        """The weights of V's quadratic, and of its ridges."""
        return np.split(self.bowl, [len(self.states) ** 2])

    def lyapunov(self, z: Float[Array, "*points states"]) -> tuple[Array, Array]:
        """V and its gradient."""
        factor, ridges = self.pieces
        return lyapunov(factor, self.ridges, ridges, z)

    def energy(self, x: State, u: Inputs) -> Scalar:
        """The Lyapunov function V."""
        return self.lyapunov((x - self.theta[: len(x)]) / self.size)[0]

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        xp, rest = namespace(self.theta, x), self.theta[: len(x)]
        here, there = (self.features((each - self.centre) / self.size) for each in (x, rest))
        free = self.speed / self.size * (self.coefficients @ (here - there))
        z = (x - rest) / self.size
        gradient = self.lyapunov(z)[1]
        excess = xp.maximum(gradient @ (free + self.decay * z), 0)
        # At the equilibrium this would be 0/0.
        return self.size * (free - gradient * excess / (gradient @ gradient + 1e-100))

    def text(self, digits: int = 12) -> str:
        values = zip(map(quote, self.states), self.theta, strict=False)
        rest = ", ".join(f"{name} = {value:.{digits}g}" for name, value in values)
        return f"{super().text(digits)}\n# comes to rest at {rest}"
