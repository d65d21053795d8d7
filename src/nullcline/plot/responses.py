"""How a model's linearisation answers one input: to a step, and at each frequency."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from nullcline.analysis.flow import Box, Values
from nullcline.analysis.linear import Linearization
from nullcline.analysis.transfer import LinearSystem
from nullcline.errors import NullclineError
from nullcline.models.domain import plane
from nullcline.numerics import numerics
from nullcline.plot.canvas import MODEL, axes, label, legend, shortened
from nullcline.shapes import Float

_POINTS = 400
# A step response is shown until the slowest mode has decayed, or the fastest grown, so many
# e-folds; and for no more periods than can be told apart.
_DECAYS, _GROWTHS, _PERIODS = 5.0, 2.5, 25
# The factor by which the frequencies reach beyond the corners; and the radians of lag by a dead
# time at which they end, far beyond where any loop could be closed.
_BEYOND, _MOST_LAG = 20.0, 7.0
_DECIBELS = 20 / np.log(10)


@numerics()
def step_response(
    model: Any,
    column: str | None = None,
    ax: Axes | None = None,
    *,
    source: str | None = None,
    at: Any = None,
    inputs: Values = None,
    box: Box = None,
) -> Axes:
    """The change in a column when the input `source` rises by one, with its 95% band. Both are the
    first by default, and `at` is as for `nc.linearize`."""
    found = Linearization.of(model, at, inputs, box)
    return draw_step(found, *pair(found, column, source), ax=ax)


@numerics()
def bode(
    model: Any,
    column: str | None = None,
    ax: Axes | None = None,
    *,
    source: str | None = None,
    at: Any = None,
    inputs: Values = None,
    box: Box = None,
) -> tuple[Axes, Axes]:
    """The gain and the phase, with 95% bands, on two axes that take the place of `ax`. The
    arguments are as for `step_response`."""
    found = Linearization.of(model, at, inputs, box)
    return draw_bode(found, *pair(found, column, source), ax=ax)


def pair(found: Linearization, column: str | None, source: str | None) -> tuple[int, int]:
    """The places of the output and the input."""
    model = found.model
    if not model.inputs:
        raise NullclineError("The model has no input, so it has no response to one.")
    output, cause = plane(model.outputs, column)[0], plane(model.inputs, source)[0]
    if not found.system.paths(output, cause):
        raise NullclineError(
            f"To first order, {model.inputs[cause]!r} has no effect on {model.outputs[output]!r}."
        )
    return output, cause


@numerics()
def draw_step(found: Linearization, output: int, source: int, ax: Axes | None = None) -> Axes:
    """`step_response`, of a linearisation that is at hand."""
    ax, spacing = axes(ax), _duration(found, output, source) / (_POINTS - 1)

    def response(system: LinearSystem) -> Float[np.ndarray, " times"]:
        return system.step_response(output, source, spacing, _POINTS)

    ax.axhline(0, color="0.8", lw=0.8)
    _curve(ax, spacing * np.arange(_POINTS), response(found.system), found.half_widths(response))
    effect, cause = _names(found, output, source)
    label(ax, f"time since {cause} rose by 1", f"change in {effect}")
    legend(ax)
    return ax


@numerics()
def draw_bode(
    found: Linearization, output: int, source: int, ax: Axes | None = None
) -> tuple[Axes, Axes]:
    """`bode`, of a linearisation that is at hand."""
    frequencies = _frequencies(found, output, source)
    centre = found.system.frequency_response(output, source, frequencies)

    def change(system: LinearSystem) -> Float[np.ndarray, "2 frequencies"]:
        ratio = np.log(system.frequency_response(output, source, frequencies) / centre)
        return np.array([_DECIBELS * ratio.real, np.degrees(ratio.imag)])

    gain, integrators = found.system.low_frequency_gain(output, source)
    phase = np.degrees(np.unwrap(np.angle(centre)))
    phase -= 360 * np.round((phase[0] + 90 * integrators - (180 if gain < 0 else 0)) / 360)
    widths, (upper, lower) = found.half_widths(change), _halves(axes(ax))
    _curve(upper, frequencies, _DECIBELS * np.log(np.abs(centre)), widths[0])
    _curve(lower, frequencies, phase, widths[1])
    lower.set_xscale("log")
    lower.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 1.5, 3, 4.5, 9, 10]))
    for each in (upper, lower):
        each.grid(which="both", color="0.92", lw=0.6)
        each.set_axisbelow(True)
    label(upper, "", "{} / {}, dB".format(*_names(found, output, source)))
    label(lower, "frequency, in radians per unit of time", "phase, degrees")
    legend(upper)
    return upper, lower


def _names(found: Linearization, output: int, source: int) -> tuple[str, str]:
    return shortened(found.model.outputs[output], 14), shortened(found.model.inputs[source], 14)


def _halves(ax: Axes) -> tuple[Axes, Axes]:
    """Two axes, one over the other, in the place of these."""
    place = ax.get_subplotspec()
    if place is None:
        raise NullclineError("A Bode plot divides its axes, which must come from subplots.")
    figure, rows = ax.figure, place.subgridspec(2, 1)
    ax.remove()
    upper = figure.add_subplot(rows[0])
    upper.tick_params(labelbottom=False)
    return upper, figure.add_subplot(rows[1], sharex=upper)


def _curve(ax: Axes, across: np.ndarray, values: np.ndarray, widths: np.ndarray) -> None:
    """A band that dwarfs the curve is cut off."""
    ax.plot(across, values, color=MODEL, lw=1.2, label="model")
    ax.set_xlim(across[0], across[-1])
    if widths.any():
        reach = np.ptp(values) or np.inf
        low, high = values - widths, values + widths
        ends = values.min() - reach, values.max() + reach
        band = np.clip(low, *ends), np.clip(high, *ends)
        ax.fill_between(across, *band, color=MODEL, alpha=0.25, lw=0, label="95% band")


def _duration(found: Linearization, output: int, source: int) -> float:
    system = found.system
    poles, delay = (
        system.poles[system.poles != 0],
        system.delays[system.paths(output, source)].max(),
    )
    if not len(poles):
        return float(10 * delay or 100 * (found.uncertainty.spacing if found.uncertainty else 0.1))
    if (growth := poles.real.max()) > 0 and growth * _PERIODS * 2 * np.pi > np.abs(poles).min():
        return float(delay + _GROWTHS / growth)
    lasts = np.minimum(_DECAYS / np.abs(poles.real), _PERIODS * 2 * np.pi / np.abs(poles.imag))
    return float(delay + max(lasts.max(), delay / 2))


def _frequencies(found: Linearization, output: int, source: int) -> Float[np.ndarray, " points"]:
    """Around the corners, and up to half the rate of sampling, beyond which data say nothing."""
    system = found.system
    roots = np.r_[system.poles, system.zeros(output, source)]
    corners = (
        np.abs(roots[roots != 0]) if roots.any() else 1 / np.r_[_duration(found, output, source)]
    )
    high = min(
        _BEYOND * corners.max(),
        _MOST_LAG / system.delays[system.paths(output, source)].max(),
        np.pi / found.uncertainty.spacing if found.uncertainty else np.inf,
    )
    low = max(min(corners.min() / _BEYOND, high / 100), high / 1e7)
    # Beside each resonance, so that a sharp one shows; an undamped one has no value at it.
    peaks = np.abs(roots.imag) * (1 + 1e-4)
    return np.sort(np.r_[np.geomspace(low, high, _POINTS), peaks[(low < peaks) & (peaks < high)]])
