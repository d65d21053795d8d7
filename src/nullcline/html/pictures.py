"""The pictures that suit a fit, each with its caption."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from nullcline import plot
from nullcline.errors import NullclineError
from nullcline.pipeline.predictors.field import field_predictor
from nullcline.pipeline.record import Recorded

# Columns and learned terms that get a picture each; more would make the page slow to open.
MOST_COLUMNS = 6
# In inches: two fit side by side on a page.
_WIDE, _TALL = (5.6, 2.7), (5.6, 4.6)


@dataclass(frozen=True)
class Picture:
    """One figure of a report."""

    caption: str
    # A PNG in base 64; None if it could not be drawn, and the caption then says why.
    image: str | None


def drawn(draw: Callable[..., Any], caption: str, size: tuple[float, float] = _WIDE) -> Picture:
    """On a figure of its own, whatever the user's Matplotlib settings."""
    content = io.BytesIO()
    with style.context("default"), warnings.catch_warnings(action="ignore"):
        figure = Figure(size, layout="constrained")
        try:
            draw(ax=figure.subplots())
        except NullclineError as error:
            return Picture(str(error), None)
        figure.savefig(content, format="png", dpi=150)
    return Picture(caption, base64.b64encode(_with_few_colours(content)).decode())


def _with_few_colours(content: io.BytesIO) -> bytes:
    """A third of the size, with no change that shows."""
    from PIL import Image

    small = io.BytesIO()
    Image.open(content).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(small, "png")
    return small.getvalue()


def sections(fit: Recorded) -> dict[str, list[Picture]]:
    """The pictures under each heading."""
    if fit.record.model.dynamics == "field":
        found = {"The field": list(_field(fit))}
    else:
        found = {
            "Data and simulation": list(_over_time(fit, plot.simulation)),
            "Residuals": list(_over_time(fit, plot.errors)),
            "The state space": list(_state_space(fit)),
        }
    found["How it was found"] = list(_search(fit))
    return {title: pictures for title, pictures in found.items() if pictures}


def _over_time(fit: Recorded, draw: Callable[..., Any]) -> Iterator[Picture]:
    record = fit.record
    if record.shown is None or record.model.dynamics == "chain":
        return
    if draw is plot.errors:
        less = (
            "the forecast from the rows before"
            if fit.record.model.is_stochastic
            else "the simulation"
        )
        caption = f"The measurements of {{}} less {less}."
        caption += (
            " Bursts are chaos at work."
            if record.validation.horizon
            else " A pattern that recurs points to a missing term."
        )
    else:
        what = (
            "the mean of random paths"
            if fit.record.model.is_stochastic
            else "a free run of the final model"
        )
        again = ", started afresh as chaos takes it away" if record.validation.horizon else ""
        caption = f"Part of the data for {{}}, and {what}{again}."
    for column in fit.record.roles.outputs[:MOST_COLUMNS]:
        yield drawn(partial(draw, fit, column), caption.format(column))


def _state_space(fit: Recorded) -> Iterator[Picture]:
    model, record = fit.record.model, fit.record
    size = _TALL if len(model.states) > 1 else _WIDE
    held = " Inputs are held at the middle of their range." if model.inputs else ""
    if model.dynamics == "chain":
        yield drawn(partial(plot.transitions, fit), "The chance of each jump between boxes.", _TALL)
    elif not (model.sees_time or model.has_many_states):
        captions = {
            1: "The rate, and the equilibria.",
            2: "The flow, its nullclines and its equilibria.",
        }
        aside = "Runs and equilibria, seen in the first two states."
        yield drawn(
            partial(plot.phase_portrait, fit), captions.get(len(model.states), aside) + held, size
        )
    if model.is_stochastic and not model.inputs:
        yield drawn(partial(plot.density, fit), "Where the system is found in the long run.", size)
    if model.kind in ("hamiltonian", "stable"):
        what = "energy" if model.kind == "hamiltonian" else "Lyapunov function, which never rises"
        yield drawn(partial(plot.energy, fit), f"The learned {what}.", size)
    if record.conjugates is not None:
        yield drawn(
            partial(plot.conjugates, fit), "The runs, before and after their transforms.", _TALL
        )
    if record.autoencoder and record.shown and not record.decoder:
        yield drawn(
            partial(plot.frames, fit), "A run's frames, above the model's forecast of them."
        )
    for index, term in enumerate(record.learned_terms[:MOST_COLUMNS]):
        yield drawn(partial(plot.learned_term, fit, index), f"The learned term {term.call}.")
    if not record.domain.is_mapped:
        return
    caption = "Where the data support the model. Elsewhere it extrapolates."
    yield drawn(
        partial(plot.coverage, fit),
        caption,
        _TALL if len(model.states + model.inputs) > 1 else _WIDE,
    )


def _field(fit: Recorded) -> Iterator[Picture]:
    model = field_predictor(fit.record).model
    for index, name in enumerate(model.states[:3]):
        if len(model.middle) > 1:
            yield drawn(partial(plot.field, fit, name), f"The field {name}.", (5.6, 3.6))
        yield drawn(
            partial(plot.slices, fit, name=name),
            f"Slices of {name}, with any data on them.",
            (5.6, 3.6),
        )
        if len(model.middle) > 1 and index < len(model.system.equations):
            caption = f"The left side of equation {index + 1} less its right."
            yield drawn(partial(plot.residual, fit, index + 1), caption, (5.6, 3.6))


def _search(fit: Recorded) -> Iterator[Picture]:
    if count := len(fit.record.rivals):
        caption = "The candidates. A less simple one must be clearly better to win."
        yield drawn(partial(plot.candidates, fit), caption, (5.6, max(1.2 + 0.5 * count, 2.7)))
    if fit.record.history:
        tightens = fit.record.history.measure.startswith("misfit")
        rise = (
            " The misfit rises where the path is held more tightly to the equations."
            if tightens
            else ""
        )
        yield drawn(partial(plot.training, fit), "The training of the chosen model." + rise)
