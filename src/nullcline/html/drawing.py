"""A picture as a PNG that a page can hold."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from matplotlib import style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from nullcline.errors import NullclineError

# In inches: two fit side by side on a page.
LOW, MIDDLE, TALL = (5.6, 2.7), (5.0, 3.2), (5.6, 4.6)


@dataclass(frozen=True)
class Picture:
    """One figure of a report."""

    caption: str
    # A PNG in base 64; None if it could not be drawn, and the caption then says why.
    image: str | None
    # Whether it takes the page's whole width.
    is_wide: bool = False


def drawn(
    draw: Callable[..., Any], caption: str, size: tuple[float, float] | None = LOW
) -> Picture:
    """On a figure of its own, whatever the user's Matplotlib settings. Without a size, `draw` is
    given the figure, and the page's whole width."""
    with style.context("default"), warnings.catch_warnings(action="ignore"):
        figure = Figure(size, dpi=150, layout="constrained")
        canvas = FigureCanvasAgg(figure)
        try:
            draw(ax=figure.subplots()) if size else draw(figure=figure)
        except NullclineError as error:
            return Picture(str(error), None)
        canvas.draw()
    # With few colours it has a third of the size, and no change shows.
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
    image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(png := io.BytesIO(), "png")
    return Picture(caption, base64.b64encode(png.getvalue()).decode(), size is None)
