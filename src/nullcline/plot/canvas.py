"""What all pictures share."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from nullcline.errors import NullclineError, listed, suggest
from nullcline.report.text import printable

DATA = "#4a4a4a"
MODEL = "#1f6fb2"
SUPPORTED = "#d5e8f6"
ACCENT = "#d1495b"


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # Imported late: a caller with axes of its own may not want pyplot's global state.
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def label(ax: Axes, across: str, up: str) -> None:
    """A column's name stays text: Matplotlib would read $ as mathematics."""
    ax.set_xlabel(printable(across), parse_math=False)
    ax.set_ylabel(printable(up), parse_math=False)


def legend(ax: Axes) -> None:
    """Above the picture, where it hides nothing."""
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize="small")


def plane(names: Sequence[str], asked: Sequence[str] | None) -> list[int]:
    """The places of the two names to draw; of one, if there is no other."""
    if asked is None:
        return list(range(min(len(names), 2)))
    if isinstance(asked, str) or len(asked) != 2:
        raise NullclineError(f"states is {asked!r}; it must list two of {listed(names)}.")
    for name in asked:
        if name not in names:
            raise NullclineError(
                f"{name!r} is not one of {listed(names)}.{suggest(str(name), names)}"
            )
    return [names.index(name) for name in asked]
