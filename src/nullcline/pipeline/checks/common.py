"""What several kinds of check share."""

from collections.abc import Iterable, Iterator

from nullcline.language.tree import Name
from nullcline.models.base import Model
from nullcline.pipeline.solution import Concern

# As a share of a column's spread: an error that no use of the model would notice; and noise
# beyond which most of the column is unexplained.
NEGLIGIBLE = 1e-3
NOISIEST = 0.6
# An error within this multiple of the noise is as small as a few held-out rows can show.
NEAR_NOISE = 1.5
# Of a baseline's error: a gain of less than 5% is within chance.
NO_BETTER = 0.95

NOT_CONVERGED = Concern(
    "The fit had not converged when it stopped. Try another seed, a simpler model, or guesses and "
    "bounds.",
    "not-converged",
    "poor",
)


def joined(parts: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def at_bounds(model: Model) -> Iterator[Concern]:
    """For each named parameter that stopped at one of its bounds."""
    vanished = set[str]()
    if (system := model.ode_system) and system.delays:
        delays = zip(system.delays, model.delays(), strict=True)
        vanished = vanished.union(
            *(system.uses(own.length) for own, length in delays if not length)
        )
    for name, value, *ends in zip(model.parameter_names, model.theta, *model.bounds, strict=False):
        if value in ends and Name(name).label in vanished:
            message = f"The data show no delay: {name} stopped at {value:.6g}. It can be left out."
            yield Concern(message, "at-bound", "good")
        elif value in ends:
            yield Concern(
                f"{name} stopped at its bound, {value:.6g}. The data ask for a value beyond it: "
                "widen the bound, or question the equations.",
                "at-bound",
            )
