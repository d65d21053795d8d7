"""The systems, with the box in which each is sampled and a time step that suits it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from nullcline.arguments import check_choice
from nullcline.models.base import Model
from nullcline.models.domain import Domain
from nullcline.systems.written import from_text

Box = tuple[tuple[float, float], ...]
Starts = Callable[[np.random.Generator, int], np.ndarray]


@dataclass(frozen=True)
class Entry:
    """A system's equations and usual values, and how it is sampled."""

    text: str
    values: Mapping[str, float]
    box: Box
    step: float
    # Where most of the box would escape or collide, the starts are drawn otherwise.
    starts: Starts | None = None

    def model(self, changes: Mapping[str, float]) -> Model:
        """The system with these parameters changed, and its box as its domain."""
        model = from_text(self.text, {**self.values, **changes})
        return model.replace(domain=Domain.box(model.states, *np.array(self.box, dtype=float).T))


def _near_circular(rng: np.random.Generator, count: int) -> np.ndarray:
    """Opposite bodies, at the speed of a circular orbit give or take 5% (Greydanus et al.)."""
    place = rng.uniform(0.5, 1.5, (count, 2))
    radius = np.linalg.norm(place, axis=1, keepdims=True)
    momentum = place[:, ::-1] * [-1, 1] / (2 * radius**1.5) * rng.normal(1, 0.05, (count, 1))
    return np.hstack([place, -place, momentum, -momentum])


def _bound(rng: np.random.Generator, count: int) -> np.ndarray:
    """Even over the states inside the triangle that have too little energy to leave it."""
    low, high = np.transpose(_HENON_HEILES_BOX)
    x, y, px, py = drawn = rng.uniform(low, high, (100 * count + 500, 4)).T
    energy = (px**2 + py**2 + x**2 + y**2) / 2 + x**2 * y - y**3 / 3
    return drawn.T[(energy < 1 / 6) & (np.sqrt(3) * np.abs(x) < 1 - y)][:count]


_SQUARE = ((-2, 2), (-2, 2))
_HENON_HEILES_BOX = ((-0.87, 0.87), (-0.5, 1.0), (-0.58, 0.58), (-0.58, 0.58))
_NEURON = "v' = v - v^3/3 - w + R*I\nw' = (v + a - b*w)/tau"
_TWO_BODIES = """\
x1' = px1/m1; y1' = py1/m1; x2' = px2/m2; y2' = py2/m2
px1' = pull*(x2 - x1); py1' = pull*(y2 - y1); px2' = pull*(x1 - x2); py2' = pull*(y1 - y2)
pull = G*m1*m2/((x1 - x2)^2 + (y1 - y2)^2)^1.5"""

CATALOGUE = {
    "fitzhugh-nagumo": Entry(
        _NEURON, {"a": 0.7, "b": 0.8, "tau": 12.5, "R": 0.1, "I": 0.5}, _SQUARE, 1.0
    ),
    "fitzhugh-nagumo-g": Entry(
        _NEURON, {"a": 0.7, "b": 2.0, "tau": 12.5, "R": 0.1, "I": 5.393}, _SQUARE, 1.0
    ),
    "lorenz": Entry(
        "x' = sigma*(y - x)\ny' = x*(rho - z) - y\nz' = x*y - beta*z",
        {"sigma": 10, "rho": 28, "beta": 8 / 3},
        ((-20, 20), (-27, 27), (0, 50)),
        0.02,
    ),
    "saddle": Entry("x' = -a*x\ny' = b*y", {"a": 1, "b": 1}, _SQUARE, 0.1),
    "van-der-pol": Entry("x' = y\ny' = mu*(1 - x^2)*y - x", {"mu": 1}, ((-3, 3), (-3, 3)), 0.25),
    "lotka-volterra": Entry(
        "prey' = (alpha - beta*predator)*prey\npredator' = (delta*prey - gamma)*predator",
        {"alpha": 1, "beta": 1, "gamma": 1, "delta": 1},
        ((0.2, 3), (0.2, 3)),
        0.25,
    ),
    "spring": Entry("q' = p/m\np' = -k*q - c*p/m", {"m": 1, "k": 1, "c": 0}, _SQUARE, 0.25),
    "pendulum": Entry(
        "q' = p/m\np' = -k*sin(q) - c*p/m", {"m": 1, "k": 1, "c": 0}, ((-2, 2), (-1, 1)), 0.25
    ),
    "two-bodies": Entry(
        _TWO_BODIES,
        {"m1": 1, "m2": 1, "G": 1},
        ((-2.5, 2.5),) * 4 + ((-0.7, 0.7),) * 4,
        0.4,
        _near_circular,
    ),
    "henon-heiles": Entry(
        "x' = px\ny' = py\npx' = -x - 2*a*x*y\npy' = -y - a*(x^2 - y^2)",
        {"a": 1},
        _HENON_HEILES_BOX,
        0.25,
        _bound,
    ),
}


def fitzhugh_nagumo(regime: str = "D", **parameters: float) -> Model:
    """A neuron. Regime "D" has one equilibrium; "G" has three, and a separatrix."""
    check_choice("regime", regime, ("D", "G"))
    return CATALOGUE["fitzhugh-nagumo-g" if regime == "G" else "fitzhugh-nagumo"].model(parameters)


def lorenz(**parameters: float) -> Model:
    """Lorenz's convection, with sigma, rho and beta; chaotic by default."""
    return CATALOGUE["lorenz"].model(parameters)


def saddle(**parameters: float) -> Model:
    """x' = −a·x, y' = b·y."""
    return CATALOGUE["saddle"].model(parameters)


def van_der_pol(**parameters: float) -> Model:
    """An oscillator with one limit cycle, which stiffens as mu grows."""
    return CATALOGUE["van-der-pol"].model(parameters)


def lotka_volterra(**parameters: float) -> Model:
    """Prey and predators, with alpha, beta, gamma and delta."""
    return CATALOGUE["lotka-volterra"].model(parameters)


def spring(**parameters: float) -> Model:
    """H = p²/2m + k·q²/2, with friction c."""
    return CATALOGUE["spring"].model(parameters)


def pendulum(**parameters: float) -> Model:
    """H = p²/2m + k·(1 − cos q), with friction c."""
    return CATALOGUE["pendulum"].model(parameters)


def two_bodies(**parameters: float) -> Model:
    """Masses m1 and m2 in a plane, under gravity G."""
    return CATALOGUE["two-bodies"].model(parameters)


def henon_heiles(**parameters: float) -> Model:
    """A Hamiltonian with cubic coupling a, chaotic at high energy."""
    return CATALOGUE["henon-heiles"].model(parameters)
