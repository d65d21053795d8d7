"""The kinds of model and the methods that can be asked for, with their options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nullcline.arguments import (
    SOLVERS,
    check_choice,
    check_count,
    check_finite,
    check_positive,
    check_switch,
)
from nullcline.errors import NullclineError

MOST_STAGES = 500


@dataclass(frozen=True)
class Auto:
    """Sparse equations where they fit, else a network; hidden states if they are needed."""


@dataclass(frozen=True)
class Sparse:
    """A few terms chosen from a library: powers up to `degree`, and, with `functions`, sines,
    logarithms, ratios and saturating terms. By default the degree suits the number of states."""

    degree: int | None = None
    functions: bool = True

    def __post_init__(self) -> None:
        if self.degree is not None:
            check_count("degree", self.degree, 1, 5)


@dataclass(frozen=True)
class Layers:
    """The options that every network has."""

    width: int | None = None
    depth: int = 1
    activation: str = "tanh"

    def __post_init__(self) -> None:
        if self.width is not None:
            check_count("width", self.width, 1, 4096)
        check_count("depth", self.depth, 1, 16)
        check_choice("activation", self.activation, ("tanh", "elu", "relu", "sigmoid"))

    def layers(self, states: int) -> tuple[int, ...]:
        """The width of each hidden layer."""
        return (self.width or 24,) * self.depth


@dataclass(frozen=True)
class Neural(Layers):
    """A vector field that is a network plus a linear term. With `time`, it also sees t."""

    time: bool = False


@dataclass(frozen=True)
class Map(Layers):
    """A network that takes each sample to the next, and so serves that time step only.

    `step` is by default the shortest time between rows.
    """

    step: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step is not None:
            check_positive("step", self.step)


@dataclass(frozen=True)
class Hamiltonian(Layers):
    """A learned energy H(q, p), which the field conserves.

    The positions are the first half of the states and the momenta the second, unless named. If all
    the states are named as positions, the momenta are hidden. A `separable` H is T(p) + V(q).
    `friction` adds a drag that can only lose energy.
    """

    positions: Sequence[str] = ()
    momenta: Sequence[str] = ()
    separable: bool = False
    friction: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_switch("separable", self.separable)
        check_switch("friction", self.friction)
        if self.activation == "relu":
            raise NullclineError("The slope of relu jumps, and so would the field. Use tanh.")

    def layers(self, states: int) -> tuple[int, ...]:
        """One function holds the whole field, so more states need more units."""
        return (self.width or min(8 + 8 * states, 96),) * self.depth


@dataclass(frozen=True)
class Stable(Layers):
    """A field with a Lyapunov function, under which every start goes to one equilibrium.

    `equilibrium` gives its value for some or all states; the rest are estimated.
    """

    equilibrium: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.equilibrium, Mapping | None):
            raise NullclineError("equilibrium must map states to values, as in {'x': 0}.")
        for name, value in (self.equilibrium or {}).items():
            check_finite(f"The equilibrium of {name!r}", value)

    def layers(self, states: int) -> tuple[int, ...]:
        return (self.width or 12,) * self.depth


@dataclass(frozen=True)
class Markov:
    """Jumps between boxes of the state space, with `boxes` along each side, over the time `lag`.

    By default the boxes suit the amount of data, and the lag is the shortest time between rows.
    """

    boxes: int | None = None
    lag: float | None = None

    def __post_init__(self) -> None:
        if self.boxes is not None:
            check_count("boxes", self.boxes, 2, 10**9)
        if self.lag is not None:
            check_positive("lag", self.lag)


Networks = Neural | Map | Hamiltonian | Stable
Learned = Auto | Sparse | Networks | Markov
MODELS: dict[str, type[Learned]] = {
    "auto": Auto,
    "sparse": Sparse,
    "neural": Neural,
    "map": Map,
    "hamiltonian": Hamiltonian,
    "stable": Stable,
    "markov": Markov,
}


@dataclass(frozen=True)
class GaussNewton:
    """Multiple shooting, with the noise and the priors set by the evidence."""


@dataclass(frozen=True)
class Adam:
    """The options that every method which trains by Adam has.

    `rate` is the highest learning rate, and by default suits the width. With `adjoint`, gradients
    come from the continuous adjoint and not from backpropagation through the `solver`.
    """

    steps: int = 1500
    rate: float | None = None
    solver: str = "rk4"
    adjoint: bool = False

    def __post_init__(self) -> None:
        check_count("steps", self.steps, 1, 10**8)
        if self.rate is not None:
            check_positive("rate", self.rate)
        check_choice("solver", self.solver, SOLVERS)
        check_switch("adjoint", self.adjoint)
        if self.adjoint and self.solver == "stiff":
            raise NullclineError(
                "The adjoint solves backwards in time, where a stiff system explodes. Drop "
                "adjoint, or choose another solver."
            )


@dataclass(frozen=True)
class OneStep(Adam):
    """Predict each sample from the one before."""


@dataclass(frozen=True)
class MultiStep(Adam):
    """Predict each run from its first sample; a long run, in stretches of `horizon` steps."""

    horizon: int = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("horizon", self.horizon, 1, 10**5)


@dataclass(frozen=True)
class Conjugate(Adam):
    """Straighten each run, fit it there, and fit one network to the velocities pulled back.

    `steps` is for the stages of each run, and `final_steps` for the last network. Turning off both
    `conditioning` and `shooting` gives the published form, which is unstable.
    """

    final_steps: int = 10_000
    conditioning: bool = True
    shooting: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("final_steps", self.final_steps, 1, 10**8)
        check_switch("conditioning", self.conditioning)
        check_switch("shooting", self.shooting)
        if self.shooting and (self.adjoint or self.solver != Adam.solver):
            raise NullclineError(
                "In the conjugate method, solver and adjoint are for the published second stage. "
                "Drop them, or turn off shooting."
            )


@dataclass(frozen=True)
class Continuous:
    """For a field: a network of time and space, held to the equation at collocation `points`.

    `steps` is the most steps of Levenberg-Marquardt; it stops sooner once they gain little.
    """

    width: int = 14
    depth: int = 5
    points: int = 2560
    steps: int = 600

    def __post_init__(self) -> None:
        check_count("width", self.width, 2, 1000)
        check_count("depth", self.depth, 1, 16)
        check_count("points", self.points, 100, 20_000)
        check_count("steps", self.steps, 10, 10**6)
        if self.width**2 * (self.depth - 1) > 4000:
            raise NullclineError(
                "A field's network may have 4,000 weights. Use a smaller width or depth."
            )


@dataclass(frozen=True)
class Discrete(Continuous):
    """For a field: a Gauss-Legendre step of q stages from each snapshot to the next.

    By default q is doubled until it no longer matters.
    """

    points: int = 1536
    q: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.q is not None:
            check_count("q", self.q, 1, MOST_STAGES)


@dataclass(frozen=True)
class Filter:
    """For a system that noise drives: the likelihood of a filter, which tells that noise from the
    sensors'. By default the `substeps` between rows are doubled until they no longer matter."""

    substeps: int | None = None

    def __post_init__(self) -> None:
        if self.substeps is not None:
            check_count("substeps", self.substeps, 1, 256)


@dataclass(frozen=True)
class EulerMaruyama:
    """The filter with one Euler sub-step and exact sensors. Coarse or noisy samples bias it."""


Filtering = Filter | EulerMaruyama
Method = GaussNewton | OneStep | MultiStep | Conjugate | Filtering | Continuous | Discrete
METHODS: dict[str, type[Method]] = {
    "gauss-newton": GaussNewton,
    "one-step": OneStep,
    "multi-step": MultiStep,
    "conjugate": Conjugate,
    "filter": Filter,
    "euler-maruyama": EulerMaruyama,
    "continuous": Continuous,
    "discrete": Discrete,
}


def name_of(choice: object) -> str:
    return next(name for name, kind in (MODELS | METHODS).items() if type(choice) is kind)
