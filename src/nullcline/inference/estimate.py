"""The engine's working state: a model, its nodes, and how much each residual is trusted."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nullcline.data.dataset import Data
from nullcline.models.base import Model

# Values of `looseness`, the defect allowed at each node as a multiple of the noise.
LOOSE = 3.0
TIGHT = 1e-2
EXACT = 1e-4
# No column is taken to be more precise than this share of its half-range.
NOISE_FLOOR = 2e-5


@dataclass(frozen=True, eq=False)
class Estimate:
    """There is one shooting node for each row of the data."""

    data: Data
    model: Model
    nodes: np.ndarray
    # The size of each state, and of each column in the terms of the noise model.
    scales: np.ndarray
    column_scales: np.ndarray
    sigma: np.ndarray
    looseness: float
    # Each state's own multiple of the looseness.
    slack: np.ndarray
    # The prior precision of each parameter, and whether it may move.
    precision: np.ndarray
    free: np.ndarray
    # Runge-Kutta steps in the segment that leads to each row.
    steps: np.ndarray
    scheme: str = "explicit"
    noise: str = "additive"
    # Rows to one independent residual; it weakens the data against the priors.
    correlation_time: float = 1.0
    # Noise may grow with the value: σ·sqrt(1 + (growth·value/scale)²). Learned models only.
    growth: float = 0.0
    # The most by which one column's relative noise may be taken to exceed another's.
    contrast: float = np.inf
    # Whether the model's stated starts bind the nodes.
    use_starts: bool = True
    # Where each run's first node is expected, to within the state's scale; NaN for anywhere.
    anchor: np.ndarray | None = None
    # How far the evidence may raise the looseness.
    loosest: float = LOOSE
    # Whether each step must leave the named parameters their signs, and the nodes nearby.
    cautious: bool = False
    most_steps: int = 32
    converged: bool = False
    # How well it has fitted, after each round that led to it.
    history: tuple[float, ...] = ()

    @classmethod
    def begin(
        cls,
        data: Data,
        model: Model,
        nodes: np.ndarray,
        scales: np.ndarray,
        noise: str = "additive",
    ) -> Self:
        """A loose start, with a guess at the noise that the first update replaces."""
        column_scales = np.ones(len(data.scales)) if noise == "log" else data.scales
        return cls(
            data,
            model,
            nodes,
            scales,
            column_scales,
            sigma=0.03 * column_scales,
            looseness=LOOSE,
            slack=np.ones(len(scales)),
            precision=np.zeros(len(model.theta)),
            free=np.ones(len(model.theta), dtype=bool),
            steps=np.ones(len(data), dtype=int),
            noise=noise,
        )

    @property
    def state_noise(self) -> np.ndarray:
        """The noise in each state's units; a hidden state takes the columns' relative noise."""
        relative = self.sigma / self.column_scales
        shares = np.full(len(self.scales), np.exp(np.log(relative).mean()))
        for column, state in enumerate(self.model.measured_states):
            if state is not None:
                shares[state] = relative[column]
        return shares * self.scales

    def spread(self, growth: float | None = None) -> np.ndarray:
        """The noise at each node and state, as a multiple of that at zero."""
        measured = [state in self.model.measured_states for state in range(len(self.scales))]
        levels = self.nodes / self.scales * measured
        return np.sqrt(1 + ((self.growth if growth is None else growth) * levels) ** 2)

    @property
    def column_spread(self) -> np.ndarray:
        """The same for each measured cell."""
        if not self.growth:
            return np.ones(self.data.seen.shape)
        return self.spread()[:, np.array(self.model.measured_states)]

    @property
    def typical_spread(self) -> np.ndarray:
        """Its root mean square in each column."""
        return np.sqrt(np.mean(self.column_spread**2, axis=0))

    @property
    def is_loose(self) -> bool:
        """Whether the nodes are at present well off a free run."""
        return self.looseness > 5 * TIGHT

    @property
    def drift(self) -> np.ndarray:
        """The standard deviation of each state's defect over a usual interval."""
        return self.looseness * self.slack * self.state_noise

    @property
    def is_tight(self) -> bool:
        """Whether the nodes must stay a free run, whatever the evidence says."""
        return self.loosest < LOOSE

    @property
    def solver(self) -> str:
        """The adaptive solver that suits it."""
        return "stiff" if self.scheme == "implicit" else "adaptive"

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def with_model(self, model: Model) -> Self:
        """The same nodes under another model, all of whose parameters are free of priors."""
        count = len(model.theta)
        return self.but(model=model, precision=np.zeros(count), free=np.ones(count, dtype=bool))

    def with_theta(self, theta: np.ndarray) -> Self:
        return self.but(model=self.model.replace(theta=theta))

    def on(self, data: Data, nodes: np.ndarray) -> Self:
        """The same model and weights on other rows."""
        return self.but(data=data, nodes=nodes, steps=np.ones(len(data), dtype=int))


def drift_growth(data: Data, spacing: float) -> np.ndarray:
    """How much more each segment may drift than a usual one: as a random walk would."""
    return np.sqrt(np.clip(data.intervals / spacing, 0.01, 100))
