"""A picture as a PNG that a page can hold."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from matplotlib import style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from nullcline.errors import NullclineError

# In inches: two fit side by side on a page, or one across it.
LOW, MIDDLE, TALL = (5.6, 2.7), (5.2, 3.3), (5.6, 4.6)
ACROSS = (10.0, 3.8)
# Of a picture whose labels are short. To measure them would take a third of its time.
_MARGINS = {"left": 0.155, "right": 0.97, "bottom": 0.15, "top": 0.86}


@dataclass(frozen=True)
class Picture:
    """One figure of a report."""

    caption: str
    # A PNG in base 64; None if it could not be drawn, and the caption then says why.
    image: str | None
    # Whether it takes the page's whole width.
    is_wide: bool = False


def drawn(draw: Callable[..., Any], caption: str, size: tuple[float, float] = LOW) -> Picture:
    """On the axes of a figure of this size."""
    return _rendered(lambda f: draw(ax=f.subplots()), caption, figsize=size, layout="constrained")


def drawn_plainly(draw: Callable[..., Any], caption: str) -> Picture:
    """On axes that have fixed margins."""
    return _rendered(lambda f: draw(ax=f.subplots(gridspec_kw=_MARGINS)), caption, figsize=MIDDLE)


def drawn_across(draw: Callable[..., Any], caption: str) -> Picture:
    """On a figure that `draw` lays out, for the page's whole width."""
    return replace(_rendered(lambda figure: draw(figure=figure), caption), is_wide=True)


def _rendered(draw: Callable[[Figure], Any], caption: str, **options: Any) -> Picture:
    """On a figure of its own, whatever the user's Matplotlib settings."""
    with style.context("default"), warnings.catch_warnings(action="ignore"):
        canvas = FigureCanvasAgg(Figure(dpi=150, **options))
        try:
            draw(canvas.figure)
        except NullclineError as error:
            return Picture(str(error), None)
        canvas.draw()
    # With few colours it has a third of the size, and no change shows.
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(png := io.BytesIO(), "png")
    return Picture(caption, base64.b64encode(png.getvalue()).decode())
