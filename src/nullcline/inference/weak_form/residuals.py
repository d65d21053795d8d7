"""Typed equations under the test functions. Any expression can be had from the spline."""

from functools import cached_property
from typing import Any

import numpy as np

from nullcline.data.grids import along, differences
from nullcline.inference.weak_form.columns import NoiseMap, WeakForm
from nullcline.inference.weak_form.modes import WIDTH, WIDTH_AT_ENDS, Modes, PerMode
from nullcline.inference.weak_form.smoothing import undersmoothed
from nullcline.language.field_system import FieldSystem
from nullcline.models.field import Field
from nullcline.shapes import Float

# Places for each of the spline's coefficients, so that its squares are resolved too.
_PLACES = 1.5
# Of a derivative's size: the step of a finite difference in it.
_STEP = 1e-6


class WeakResiduals:
    """Of one system in one weak form, for any values of its parameters."""

    def __init__(self, system: FieldSystem, form: WeakForm) -> None:
        spline = undersmoothed(form.grid, form.spline)
        sizes = zip(form.modes.tests, spline.coefficients.shape[1:], strict=True)
        tests = [each.on_fewer(int(_PLACES * size)) for each, size in sizes]
        axes = tuple(each.axis for each in tests)
        self.system, self.modes = system, Modes(tuple(tests), form.modes.chosen)
        self._fields = spline.on_grid(axes)
        self._levels = form.levels * np.sqrt(self._fields.size / form.grid.values.size)
        self.measured_share = form.measured_share
        self._used = system.derivatives(*system.equations)
        # The coordinates and the derivatives, by label.
        self.known: dict[str, Any] = dict(zip(system.coordinates, np.ix_(*axes), strict=True))
        for label, (_, field, orders) in self._used.items():
            found = self._fields[field]
            for side, order in enumerate(orders):
                if order:
                    found = along(differences(axes[side], order, WIDTH, WIDTH_AT_ENDS), found, side)
            self.known[label] = np.ascontiguousarray(found)

    def sample(self, count: int) -> dict[str, Any]:
        """What is `known`, at so many points where the window is high."""
        rng, places = np.random.default_rng(0), []
        for each in self.modes.tests:
            places.append(rng.choice(len(each.axis), count, p=each.window / each.window.sum()))
        shape = self._fields.shape[1:]
        return {name: np.broadcast_to(v, shape)[tuple(places)] for name, v in self.known.items()}

    def still(self, known: dict[str, Any]) -> dict[str, Any]:
        """With every derivative in time at zero."""
        return known | {n: 0 * known[n] for n, (*_, orders) in self._used.items() if orders[0]}

    def tested(self, model: Field, still: bool = False) -> PerMode:
        """Each equation's left side less its right, under each mode; one equation after another."""
        shape, none = self._fields.shape[1:], [(0,) * len(self.modes.tests)]
        found = model.values_of(
            self.system.equations, self.still(self.known) if still else self.known
        )
        return np.concatenate(
            [self.modes.tested(np.broadcast_to(v, shape), none)[0] for v in found]
        )

    def noise_map(self, model: Field) -> NoiseMap:
        """How a standard error in each value enters those."""
        equations = self.system.equations
        centre = model.values_of(equations, self.known)
        multipliers: list[dict[Any, Any]] = [{} for _ in equations]
        for label, (_, field, orders) in self._used.items():
            step = _STEP * (np.abs(self.known[label]).max() or 1.0)
            moved = model.values_of(equations, self.known | {label: self.known[label] + step})
            for own, before, after in zip(multipliers, centre, moved, strict=True):
                if np.any(after != before):
                    own[field, orders] = (after - before) / step * self._levels[field]
        return NoiseMap(self.modes, self._fields.shape, multipliers)

    def variances(self, noise: NoiseMap) -> Float[np.ndarray, " modes"]:
        """Of each residual by itself, as if the multipliers were the same everywhere."""
        found = np.zeros((len(noise.multipliers), len(self.modes)))
        for own, multipliers in zip(found, noise.multipliers, strict=True):
            for (field, orders), first in multipliers.items():
                for (other, theirs), second in multipliers.items():
                    if field == other:
                        mean = np.sum(first * second * self._weights)
                        own += mean * self.modes.overlap(orders, theirs).real
        return np.abs(found.ravel())

    @cached_property
    def _weights(self) -> np.ndarray:
        found = np.prod(np.broadcast_arrays(*np.ix_(*(e.window**2 for e in self.modes.tests))), 0)
        return found / found.sum()
