"""The density of the next state, as a Gaussian mixture that depends on this one."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from nullcline.language.printer import quote
from nullcline.models.base import Dynamics, Model
from nullcline.models.schema import as_array, as_value
from nullcline.shapes import Float, Members, PerRow, PerState, States

Features: TypeAlias = Float[np.ndarray, "features rows"]
ByComponent: TypeAlias = Float[np.ndarray, "components rows"]
ByState: TypeAlias = Float[np.ndarray, "components states rows"]


class Coefficients(NamedTuple):
    """Of the features, for the logarithms of the weights, the means, and the logarithms of the
    widths; and of the states before each in its mean, which make them correlated."""

    weights: Float[np.ndarray, "components features"]
    means: Float[np.ndarray, "components states features"]
    widths: Float[np.ndarray, "components states features"]
    couplings: Float[np.ndarray, "components states states"]

    @property
    def theta(self) -> Float[np.ndarray, " theta"]:
        """Flat, one component after another."""
        return np.hstack([each.reshape(len(each), -1) for each in self]).ravel()

    def log_weights(self, features: Features) -> ByComponent:
        """The logarithm of each component's chance."""
        return special.log_softmax(self.weights @ features, axis=0)

    def standardised(
        self, features: Features, offsets: Float[np.ndarray, "states rows"]
    ) -> tuple[ByState, ByState]:
        """Each offset's error in a component, in its widths; and the logarithms of those."""
        logs = self.widths @ features
        return (offsets - self.couplings @ offsets - self.means @ features) * np.exp(-logs), logs

    def offsets(self, features: Features, errors: ByState | float) -> ByState:
        """The inverse of `standardised`."""
        own = self.means @ features + errors * np.exp(self.widths @ features)
        return np.linalg.inv(np.eye(own.shape[1]) - self.couplings) @ own


@dataclass(frozen=True, eq=False)
class GaussianMixture(Model):
    """The next state is a linear forecast plus an offset, in `units`, that the mixture gives.

    Its features are constant beyond the data, where only the linear forecast still changes.
    """

    kind: ClassVar[str] = "mixture"
    dynamics: ClassVar[Dynamics] = "chain"

    lag: float = field(metadata=as_value("lag", float))
    # The forecast is (state − centre)·slopes + intercept.
    centre: PerState = field(metadata=as_array("centre"))
    slopes: Float[np.ndarray, "states states"] = field(metadata=as_array("slopes"))
    intercept: PerState = field(metadata=as_array("intercept"))
    units: PerState = field(metadata=as_array("units"))
    # Each state's standard deviation; and its quantiles, with the normal score of each.
    spread: PerState = field(metadata=as_array("spread"))
    quantiles: Float[np.ndarray, "states levels"] = field(metadata=as_array("quantiles"))
    levels: Float[np.ndarray, " levels"] = field(metadata=as_array("levels"))
    # Of the radial basis functions, among the `places`.
    centres: Float[np.ndarray, "bases states"] = field(metadata=as_array("centres"))
    radii: Float[np.ndarray, " bases"] = field(metadata=as_array("radii"))

    @property
    def interval(self) -> float:
        return self.lag

    @property
    def coefficients(self) -> Coefficients:
        """`theta`, in its parts."""
        size = len(self.states)
        count = 1 + 2 * size + len(self.radii)
        ends = np.cumsum([count, size * count, size * count, size * size])
        weights, *others = np.hsplit(self.theta.reshape(-1, ends[-1]), ends[:-1])
        return Coefficients(weights, *(each.reshape(len(each), size, -1) for each in others))

    @property
    def components(self) -> int:
        """How many normal densities it mixes."""
        return len(self.coefficients.weights)

    def scaled(self, states: States) -> Float[np.ndarray, "2 states rows"]:
        """The states in standard deviations, and as normal scores. Their mean is a row's place,
        which resolves both a crowded part of the range and an empty one."""
        inside = states.clip(self.quantiles[:, 0], self.quantiles[:, -1])
        pairs = zip(inside.T, self.quantiles, strict=True)
        scores = [np.interp(own, knots, self.levels) for own, knots in pairs]
        return np.array([((inside - self.centre) / self.spread).T, scores])

    def features(self, states: States) -> Features:
        """One, the `scaled` states, and the radial basis functions."""
        scaled = self.scaled(states)
        places, centres = scaled.mean(axis=0), self.centres
        squares = (
            np.sum(places**2, axis=0) - 2 * centres @ places + np.sum(centres.T**2, 0)[:, None]
        )
        bases = np.exp(-squares / (2 * self.radii[:, None] ** 2))
        return np.vstack([np.ones(len(states)), *scaled, bases])

    def linear_forecast(self, states: States) -> States:
        """What the offsets are added to."""
        return (states - self.centre) @ self.slopes + self.intercept

    def offsets(self, before: States, after: States) -> Float[np.ndarray, "states rows"]:
        """Of the states one lag later, from the linear forecast."""
        return np.ascontiguousarray(((after - self.linear_forecast(before)) / self.units).T)

    def next_means(self, states: States) -> States:
        """The mean of the state one lag later."""
        own, features = self.coefficients, self.features(states)
        weighted = np.exp(own.log_weights(features))[:, None] * own.offsets(features, 0.0)
        return self.linear_forecast(states) + self.units * weighted.sum(axis=0).T

    def log_density(self, before: States, after: States, leading: int | None = None) -> PerRow:
        """Of each state `after`, one lag from that `before`; or of its `leading` entries alone."""
        weights, _, densities = self._terms(before, after)
        return special.logsumexp(weights + densities[:, :leading].sum(axis=1), axis=0)

    def normal_scores(self, before: States, after: States) -> States:
        """Rosenblatt's transform: each entry's quantile given those before it, as a normal value.
        If the model is right, all are independent and standard normal."""
        weights, errors, densities = self._terms(before, after)
        given = special.log_softmax(weights[:, None] + densities.cumsum(axis=1) - densities, axis=0)
        # The nearer tail keeps its digits.
        below, above = (
            special.logsumexp(given + special.log_ndtr(e), 0) for e in (errors, -errors)
        )
        return (np.sign(above - below) * special.ndtri_exp(np.minimum(below, above))).T

    def _terms(self, before: States, after: States) -> tuple[ByComponent, ByState, ByState]:
        """The logarithms of the weights, the standardised errors, and their log densities."""
        own, features = self.coefficients, self.features(before)
        errors, logs = own.standardised(features, self.offsets(before, after))
        volumes = np.log(np.sqrt(2 * np.pi) * self.units)[:, None]
        return own.log_weights(features), errors, -(errors**2) / 2 - logs - volumes

    def jump(self, states: Members, count: int, rng: np.random.Generator) -> Members:
        own, rows = self.coefficients, np.arange(len(states))
        for _ in range(count):
            features = self.features(states)
            # Gumbel's way to draw from a softmax.
            logits = own.weights @ features
            chosen = np.argmax(logits + rng.gumbel(size=logits.shape), axis=0)
            offsets = own.offsets(features, rng.normal(size=(1, *states.T.shape)))
            states = self.linear_forecast(states) + self.units * offsets[chosen, :, rows]
        return states

    def text(self, digits: int = 12) -> str:
        names = [quote(name) for name in self.states]
        later = ", ".join(f"{name}(t + {self.lag:.6g})" for name in names)
        return f"{later} ~ mixture({', '.join(names)})  # normal components: {self.components}"
