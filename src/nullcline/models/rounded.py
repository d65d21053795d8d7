"""Models with their switches rounded off, for the stages of a fit in which nodes are loose."""

from dataclasses import dataclass, field, fields

from nullcline.models.arrays import namespace
from nullcline.models.base import Model
from nullcline.models.equations import Equations
from nullcline.models.library import Library
from nullcline.models.schema import STATIC
from nullcline.shapes import Inputs, Scalar, State


@dataclass(frozen=True, eq=False)
class _Rounded(Model):
    """Within its width of each level, the rates pass smoothly from one side's to the other's.
    Elsewhere they are exact."""

    widths: tuple[float, ...] = field(default=(), kw_only=True, metadata=STATIC)

    @property
    def is_hybrid(self) -> bool:
        return False

    def rates(self, t: Scalar, x: State, u: Inputs) -> State:
        system, xp = self.ode_system, namespace(self.theta, t, x, u)
        assert system is not None
        levels = self.evaluate(system.switches.levels, t, x, u)
        sides = list(xp.where(levels > 0, 1.0, -1.0))

        def on(sides: list[Scalar]) -> State:
            return self.evaluate(system.rate_names, t, x, u, sides)

        found = own = on(sides)
        for at, width in enumerate(self.widths):
            near = abs(levels[at]) / width
            other = on([*sides[:at], -sides[at], *sides[at + 1 :]])
            share = (2 - near * (3 - near**2)) / 4
            found = found + xp.where(near < 1, share * (other - own), 0.0)
        return found


@dataclass(frozen=True, eq=False)
class _RoundedEquations(_Rounded, Equations):
    pass


@dataclass(frozen=True, eq=False)
class _RoundedLibrary(_Rounded, Library):
    pass


# By the kind of model.
_SHARP = {each.kind: each for each in (Equations, Library)}
_ROUNDED = {each.kind: each for each in (_RoundedEquations, _RoundedLibrary)}


def with_widths(model: Model, widths: tuple[float, ...]) -> Model:
    """With each switch rounded over so much of its level; with no widths, as it is written."""
    own = {each.name: getattr(model, each.name) for each in fields(_SHARP[model.kind])}
    return _ROUNDED[model.kind](**own, widths=widths) if widths else _SHARP[model.kind](**own)
