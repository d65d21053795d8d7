"""The kinds of model that can be asked for, with their options."""

from dataclasses import dataclass
from numbers import Integral

from nullcline.errors import NullclineError, listed, suggest


def check_choice(option: str, value: object, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        hint = suggest(str(value), allowed)
        raise NullclineError(f"{option} is {value!r}; it must be one of {listed(allowed)}.{hint}")


def check_count(option: str, value: object, least: int, most: int) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise NullclineError(
            f"{option} is {value!r}; it must be a whole number from {least} to {most}."
        )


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
class Neural:
    """A network plus a linear term. With `time`, it also sees t."""

    width: int = 24
    depth: int = 1
    activation: str = "tanh"
    time: bool = False

    def __post_init__(self) -> None:
        check_count("width", self.width, 1, 4096)
        check_count("depth", self.depth, 1, 16)
        check_choice("activation", self.activation, ("tanh", "elu", "relu", "sigmoid"))


Learned = Auto | Sparse | Neural
BY_NAME: dict[str, type[Learned]] = {"auto": Auto, "sparse": Sparse, "neural": Neural}
